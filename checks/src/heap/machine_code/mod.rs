//! Runs each passage's [`Operation`]s as machine code, which reads the transcript by itself.
//!
//! `emit` writes the usual case of each operation, and leaves out what `liveness` finds that nothing
//! reads. For anything unusual, such as an error, the code has `unusual` carry out the whole operation.
#![allow(unsafe_code)]

mod emit;
mod liveness;
mod unusual;

use std::alloc::{Layout, handle_alloc_error};
use std::arch::{asm, naked_asm};

use ttd_engine::host;
use ttd_engine::transcript::CUT;
use ttd_trace_format::{Address, Span};

use super::HeapChecker;
use super::blocks::Bounds;
use super::operation::Operation;
use crate::follow::{DecodedPassage, Now};

const SEGMENT_LENGTH: u64 = 16 << 20;
/// `rbx` points this far into the lanes, so that one signed byte reaches each general register's.
const LANES_BIAS: i32 = 128;

/// An operation that the code may hand to Rust.
#[derive(Clone, Copy)]
struct Site {
    operation: Operation,
    pc: Address,
    note_count: u16,
}

/// Where a passage's code begins, for a caller that has found its notes.
pub struct Entry(u64);

/// What the code finds at `rbp`.
#[repr(C)]
struct Context {
    now: Now,
    bounds: *const Bounds,
    bounds_count: usize,
    /// For each whole passage by its number, the code that finds its own notes.
    entries: *const u64,
    entry_count: usize,
    hand_over: unsafe extern "C" fn(),
    checker: *mut HeapChecker,
}

#[derive(Default)]
pub struct MachineCode {
    /// The part of the latest segment that is not yet used. A segment lasts as long as the worker.
    room: Option<Span>,
    entries: Vec<u64>,
    sites: Vec<Site>,
    /// The notes of a passage that is run alone.
    notes: Vec<u64>,
}

fn new_segment(least: u64) -> Span {
    let executable = host::allocate(SEGMENT_LENGTH.max(least)).and_then(|segment| {
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        // SAFETY: it was allocated just now.
        unsafe { host::protect(segment, protection) }.map(|()| segment)
    });
    executable
        .unwrap_or_else(|_| handle_alloc_error(Layout::new::<[u8; SEGMENT_LENGTH as usize]>()))
}

impl MachineCode {
    /// Whole passages must come in the order of their numbers.
    pub fn add(&mut self, passage: &DecodedPassage, operations: &[(Operation, Address)]) -> Entry {
        let (bytes, alone) = emit::emit(passage, operations, &mut self.sites);
        let length = (bytes.len() as u64).next_multiple_of(16);
        let room =
            self.room.filter(|it| it.length >= length).unwrap_or_else(|| new_segment(length));
        self.room = Some(Span::between(room.start + length, room.end()));
        // SAFETY: that much of the segment is writable, and nothing has used it.
        unsafe { (room.start.0 as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.entries.extend(passage.is_whole.then_some(room.start.0));
        Entry(room.start.0 + alone as u64)
    }
}

/// Called with the site's index in `esi`.
#[unsafe(naked)]
unsafe extern "C" fn hand_over() {
    naked_asm!("mov rdi, rbp", "mov rdx, r12", "mov rcx, r14", "jmp {}", sym run_site)
}

unsafe extern "C" fn run_site(context: &Context, site: u32, notes: *const u64, address: u64) {
    // SAFETY: `enter_code` has given up its borrow of the checker until the code returns.
    let checker = unsafe { &mut *context.checker };
    let Site { operation, pc, note_count } = checker.machine_code.sites[site as usize];
    // SAFETY: the passage's code, or else `run_passage`, has made sure of that many notes.
    let notes = unsafe { std::slice::from_raw_parts(notes, note_count.into()) };
    checker.run_unusual(operation, pc, address, notes, &context.now);
}

impl HeapChecker {
    pub(super) fn run_passage(&mut self, entry: &Entry, notes: &[u64], now: &Now) {
        let mut words = std::mem::take(&mut self.machine_code.notes);
        words.clear();
        // The code stops at the cut, where it looks for the next passage.
        words.push(CUT);
        words.extend_from_slice(notes);
        // SAFETY: the entry is this checker's, and its notes begin at the second word.
        unsafe { self.enter_code(entry.0, &words, 1, &mut { *now }) };
        self.machine_code.notes = words;
    }

    /// As [`Checker::run_many`](crate::follow::Checker::run_many).
    pub(super) fn run_passages(&mut self, words: &[u64], now: &mut Now) -> usize {
        match words.last().and_then(|&number| self.machine_code.entries.get(number as usize)) {
            // SAFETY: that code reads no word before the first, whatever the words are.
            Some(&entry) => unsafe { self.enter_code(entry, words, words.len(), now) },
            None => words.len(),
        }
    }

    /// Returns the index that the code has come down to.
    ///
    /// # Safety
    /// `code` must be an entry that expects `r12` to point to the word at `index`.
    unsafe fn enter_code(
        &mut self,
        code: u64,
        words: &[u64],
        index: usize,
        now: &mut Now,
    ) -> usize {
        let (bounds, entries) = (self.blocks.bounds(), &self.machine_code.entries);
        let mut context = Context {
            now: *now,
            bounds: bounds.as_ptr(),
            bounds_count: bounds.len(),
            entries: entries.as_ptr(),
            entry_count: entries.len(),
            hand_over,
            checker: self,
        };
        let (first, mut cursor) = (words.as_ptr(), words.as_ptr().wrapping_add(index));
        // SAFETY: the code touches only the lanes, the shadow, the words and the context. No operation
        // adds a block or a passage, so those tables stay where they are.
        unsafe {
            asm!(
                "push rbx",
                "push rbp",
                "sub rsp, 8",
                "lea rbx, [rdi + {bias}]",
                "mov rbp, rsi",
                "call rax",
                "add rsp, 8",
                "pop rbp",
                "pop rbx",
                bias = const LANES_BIAS,
                in("rax") code,
                in("rdi") &raw mut (*context.checker).thread.lanes,
                in("rsi") &raw mut context,
                inout("r12") cursor,
                in("r13") first,
                out("r14") _,
                in("r15") &raw mut *(*context.checker).memory.cache,
                clobber_abi("C"),
            );
        }
        *now = context.now;
        (cursor.addr() - first.addr()) / 8
    }
}
