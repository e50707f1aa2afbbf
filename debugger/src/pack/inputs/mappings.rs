//! The mappings of an image whose contents come in events, and not from a stored file.

use rangemap::{RangeMap, RangeSet};
use ttd_syscalls::Sysno;
use ttd_trace_format::{Address, Backing, Effect, Role, Span, ThreadId};

use super::Source;
use super::calls::Call;
use super::descriptors::{Descriptors, OpenFileId};

#[derive(Clone, Default)]
pub struct Mappings {
    files: RangeMap<Address, OpenFileId>,
    /// The memory through which the program can write a file, but for what the file put there.
    output: RangeSet<Address>,
    /// The same with what is not writable yet, as a large mapping's pages are not until touched.
    possible_output: RangeSet<Address>,
}

impl Mappings {
    /// An event writes this memory. Returns the file that is mapped there.
    pub fn write(&mut self, span: Span) -> Option<OpenFileId> {
        let file = self.files.get(&span.start).copied().filter(|_| span.start < span.end())?;
        self.output.remove(span.range());
        self.possible_output.remove(span.range());
        Some(file)
    }

    /// Returns the memory that went to a file and can be written no more.
    pub fn protect(&mut self, span: Span, is_writable: bool) -> Vec<Span> {
        if is_writable {
            self.output.extend(parts_in(&self.possible_output, span).iter().map(|it| it.range()));
            return Vec::new();
        }
        let closed = parts_in(&self.output, span);
        closed.iter().for_each(|part| self.output.remove(part.range()));
        closed
    }

    /// The memory that is still mapped and goes to a file.
    pub fn output(&self) -> Vec<Span> {
        self.output.iter().map(|range| Span::between(range.start, range.end)).collect()
    }

    /// Follows an effect of a call. Returns the memory that it takes away and that went to a file.
    pub fn follow(
        &mut self,
        descriptors: &mut Descriptors,
        thread: ThreadId,
        call: Call,
        effect: &Effect<'_>,
    ) -> Vec<Span> {
        let [old_address, _, _, flags, descriptor, _] = call.arguments;
        let (mut is_output, mut is_writable) = (false, false);
        let (span, file) = match *effect {
            Effect::Map { span, mapping } if mapping.backing == Backing::Zeros => {
                let file = match call.name {
                    Sysno::mmap if flags as i32 & libc::MAP_ANONYMOUS == 0 => {
                        Some(descriptors.get(thread, descriptor))
                    }
                    Sysno::mremap => self.files.get(&Address(old_address)).copied(),
                    _ => None,
                };
                is_output = file.is_some_and(|file| descriptors.files[file].is_stored())
                    && (call.name == Sysno::mremap || flags as i32 & libc::MAP_SHARED != 0);
                is_writable = mapping.protection.writable();
                let is_shared = mapping.role == Role::Shared;
                (span, file.or(is_shared.then(|| descriptors.other(Source::SharedMemory))))
            }
            Effect::Map { span, .. } | Effect::Unmap { span } => (span, None),
            Effect::Move { span, to } => {
                (Span::new(to, span.length), self.files.get(&span.start).copied())
            }
            _ => return Vec::new(),
        };
        if span.start >= span.end() {
            return Vec::new();
        }
        let replaced = self.protect(span, false);
        match file {
            Some(file) => self.files.insert(span.range(), file),
            // `mremap` unmaps the old place before it maps the new one.
            None if call.name == Sysno::mremap && matches!(effect, Effect::Unmap { .. }) => {}
            None => self.files.remove(span.range()),
        }
        match is_output {
            true => self.possible_output.insert(span.range()),
            false => self.possible_output.remove(span.range()),
        }
        self.protect(span, is_writable);
        replaced
    }
}

fn parts_in(set: &RangeSet<Address>, span: Span) -> Vec<Span> {
    let parts = set.overlapping(span.range());
    let parts = parts.map(|it| Span::between(it.start, it.end).intersection(span));
    parts.filter(|part| !part.is_empty()).collect()
}
