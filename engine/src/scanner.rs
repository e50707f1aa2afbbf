//! Finds the pages of a guest that hold anything: for a stored state, and for the test mode's checksum.
#![allow(unsafe_code)]

use ttd_trace_format::{Address, Backing, Mappings, PAGE_SIZE, Role, Span, limits};
use twox_hash::XxHash3_64;

use crate::{Space, host, memory};

/// Larger mappings are reservations, such as a sanitizer's terabytes of shadow.
const LARGEST_CHECKSUMMED: u64 = 4 << 30;
/// For the same reason, a guest that could have written more than this has no state stored.
const MOST_SCANNED: u64 = 256 << 30;
/// The kernel is asked about this much at a time.
const WINDOW: u64 = 256 << 20;

pub type Page = [u8; PAGE_SIZE as usize];

#[derive(Clone, Copy)]
pub struct MemoryScanner {
    /// With no swap, an anonymous page that is not resident has never been written.
    absent_means_zero: bool,
}

/// Pages that may differ from what their mapping began with.
pub struct TouchedPages {
    spans: Vec<TouchedSpan>,
}

struct TouchedSpan {
    span: Span,
    /// How far away its bytes really are.
    distance: u64,
    is_hidden: bool,
    began_as_zeros: bool,
}

/// Pages in the pieces in which a state stores them.
#[derive(Default)]
pub struct PageBatch {
    pub spans: Vec<Span>,
    pub bytes: Vec<u8>,
}

pub fn pages_of(span: Span) -> impl Iterator<Item = Address> {
    let span = span.pages();
    (span.start.0..span.end().0).step_by(PAGE_SIZE as usize).map(Address)
}

/// Adds a page to spans that end at or before it.
pub fn push_page(spans: &mut Vec<Span>, page: Address) {
    match spans.last_mut() {
        Some(last) if last.end() == page => last.length += PAGE_SIZE,
        _ => spans.push(Span::new(page, PAGE_SIZE)),
    }
}

impl PageBatch {
    /// Returns whether it is now full.
    pub fn add(&mut self, address: Address, page: &Page) -> bool {
        push_page(&mut self.spans, address);
        self.bytes.extend_from_slice(page);
        self.bytes.len() as u64 >= limits::STATE_PAGES_BYTES / 4
    }
}

impl MemoryScanner {
    pub fn for_this_machine() -> Self {
        // SAFETY: all zeros is a valid `sysinfo`, and the call only fills it in.
        let absent_means_zero = unsafe {
            let mut info: libc::sysinfo = std::mem::zeroed();
            libc::sysinfo(&raw mut info) == 0 && info.totalswap == 0
        };
        Self { absent_means_zero }
    }

    /// The parts of some anonymous pages that may not be zeros.
    fn resident_parts(self, span: Span) -> Vec<Span> {
        if !self.absent_means_zero {
            return vec![span];
        }
        let mut parts = Vec::new();
        for start in (span.start.0..span.end().0).step_by(WINDOW as usize).map(Address) {
            let window = Span::new(start, WINDOW).intersection(span);
            let mut states = vec![1_u8; (window.length / PAGE_SIZE) as usize];
            let arguments = [start.0, window.length, states.as_mut_ptr() as u64];
            // SAFETY: `states` has a byte for each page. On failure, more pages are read.
            let _ = unsafe { host::syscall(libc::SYS_mincore, arguments) };
            let resident = pages_of(window).zip(states).filter(|(_, state)| state & 1 == 1);
            resident.for_each(|(page, _)| push_page(&mut parts, page));
        }
        parts
    }

    /// Of all private writable memory, with a measure of the work done. Pages of zeros add nothing.
    pub fn checksum(self, mappings: &Mappings) -> (u64, u64) {
        let (mut sum, mut work) = (0u64, 0);
        let mut page = [0; PAGE_SIZE as usize];
        for (span, mapping) in mappings.iter() {
            if !mapping.protection.writable()
                || mapping.role == Role::Shared
                || span.length > LARGEST_CHECKSUMMED
            {
                continue;
            }
            let is_anonymous = mapping.backing == Backing::Zeros;
            let parts = if is_anonymous { self.resident_parts(span) } else { vec![span] };
            work += 1 + span.length / PAGE_SIZE / 256;
            for address in parts.into_iter().flat_map(pages_of) {
                if memory::read(address, &mut page).is_ok() && page != [0; PAGE_SIZE as usize] {
                    sum = sum.wrapping_add(XxHash3_64::oneshot_with_seed(address.0, &page));
                }
                work += 1;
            }
        }
        (sum, work)
    }

    /// `None` if there is too much to look through.
    pub fn touched_pages(self, space: &Space) -> Option<TouchedPages> {
        let changeable = space.changeable();
        if changeable.iter().map(|(span, _)| span.length).sum::<u64>() > MOST_SCANNED {
            return None;
        }
        let mut spans = Vec::new();
        for (whole, mapping) in changeable {
            let began_as_zeros = mapping.backing == Backing::Zeros;
            for (span, view) in space.parts_by_view(whole) {
                let distance = view.map_or(0, |view| view.shadow);
                let is_hidden = view.is_none() && !mapping.protection.readable();
                let real = Span::new(span.start + distance, span.length);
                let parts = if began_as_zeros { self.resident_parts(real) } else { vec![real] };
                spans.extend(parts.into_iter().map(|part| {
                    let span = Span::new(part.start - distance, part.length);
                    TouchedSpan { span, distance, is_hidden, began_as_zeros }
                }));
            }
        }
        Some(TouchedPages { spans })
    }
}

impl TouchedPages {
    /// In bytes.
    pub fn size(&self) -> u64 {
        self.spans.iter().map(|it| it.span.length).sum()
    }

    /// Shows `visit` each that a whole state must hold, in order of address. The guest must not have
    /// run since they were found.
    pub fn read(self, mut visit: impl FnMut(Address, &Page)) {
        let mut page = [0; PAGE_SIZE as usize];
        for TouchedSpan { span, distance, is_hidden, began_as_zeros } in self.spans {
            let protect = |protection| {
                if is_hidden {
                    // SAFETY: the pages are the guest's, and get their protection back.
                    let _ = unsafe { host::protect(span, protection) };
                }
            };
            protect(libc::PROT_READ);
            for address in pages_of(span) {
                // A page past the end of its file cannot be read.
                if memory::read(address + distance, &mut page).is_ok()
                    && (!began_as_zeros || page != [0; PAGE_SIZE as usize])
                {
                    visit(address, &page);
                }
            }
            protect(libc::PROT_NONE);
        }
    }
}
