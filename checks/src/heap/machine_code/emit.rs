//! Writes the machine code of one passage.
//!
//! | Register | Holds |
//! |---|---|
//! | `rbx` | The lanes |
//! | `rbp` | The [`Context`] |
//! | `r12` | The passage's notes. Between passages, the end of the words that are not yet read |
//! | `r13` | The first word of the transcript |
//! | `r14` | The guest's address that the operation is about |
//! | `r15` | The cache of the shadow's pieces |
//! | `rsi` | Where that address's unwritten bits are. Its tag is [`TAGS`] further on |
//!
//! An operation changes nothing until it knows that its case is the usual one.
#![allow(clippy::useless_conversion, reason = "dynasm converts each register's number")]

use std::mem::offset_of;

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi, VecAssembler, dynasm};
use ttd_trace_format::Address;

use super::liveness::Half::{self, Tag, Unwritten};
use super::liveness::{Halves, live_after_each};
use super::{Context, LANES_BIAS, Site};
use crate::follow::{DecodedPassage, NO_NOTE, OperandAddress};
use crate::heap::blocks::Bounds;
use crate::heap::compile::kept_by;
use crate::heap::frames::{FRESH_BELOW_CALL, GUARD_TAG, RED_ZONE};
use crate::heap::operation::{Access, FLAGS, Lane, Operation, PLAIN, SCRAMBLE};
use crate::heap::shadow::{CACHED_PIECES, PIECE_BITS, mask};

const TAGS: i32 = 1 << PIECE_BITS;
const RAX: u8 = 0;
const RDX: u8 = 2;
/// A larger frame is marked by Rust.
const LARGEST_FRAME: u32 = 2048;

macro_rules! code {
    ($emitter:ident $($instructions:tt)*) => {
        dynasm!($emitter.out ; .arch x64 $($instructions)*)
    };
}

macro_rules! context {
    ($($field:tt)*) => {
        offset_of!(Context, $($field)*) as i32
    };
}

struct Emitter {
    out: VecAssembler<X64Relocation>,
    /// After the present operation.
    live: Halves,
    zeros: Halves,
    /// The lanes that have been used in an address since they were last set.
    checked: Halves,
    /// Where the present operation goes in an unusual case, if it has one.
    unusual: Option<DynamicLabel>,
}

/// Returns the code, and the offset of the entry at which `r12` is at the notes already.
pub fn emit(
    passage: &DecodedPassage,
    operations: &[(Operation, Address)],
    sites: &mut Vec<Site>,
) -> (Vec<u8>, usize) {
    let (live, zeros, checked, unusual) = Default::default();
    let mut this = Emitter { out: VecAssembler::new(0), live, zeros, checked, unusual };
    for (lane, half) in [(PLAIN, Unwritten), (PLAIN, Tag), (FLAGS, Tag)] {
        this.zeros.set(lane, half, true);
    }
    let (outline, leave) = (passage.outline, this.out.new_dynamic_label());
    // The word below the notes must exist, and must not be a cut.
    code!(this
        ; lea rax, [r12 - 8 * (i32::from(outline.note_count) + 2)]
        ; cmp rax, r13
        ; jb =>leave
        ; cmp BYTE [rax + 7], 0
        ; js =>leave
        ; lea r12, [rax + 8]
        ; mov BYTE [rbp + context!(now.owner)], passage.owner as i8
    );
    if let Some(pc) = outline.own_pc {
        code!(this ; mov rax, QWORD pc.0 as i64 ; mov [rbp + context!(now.own_pc)], rax);
    }
    let (alone, mut hand_overs) = (this.out.offset().0, Vec::new());
    for (&(operation, pc), live) in operations.iter().zip(live_after_each(operations)) {
        this.live = live;
        this.operation(operation);
        if let Some(unusual) = this.unusual.take() {
            let done = this.out.new_dynamic_label();
            code!(this ; =>done);
            hand_overs.push((unusual, sites.len() as i32, done));
            sites.push(Site { operation, pc, note_count: outline.note_count });
        }
    }
    if outline.ticks {
        code!(this ; inc QWORD [rbp + context!(now.tick)]);
    }
    code!(this
        ; mov rax, [r12 - 8]
        ; cmp rax, [rbp + context!(entry_count)]
        ; jae =>leave
        ; mov rcx, [rbp + context!(entries)]
        ; jmp QWORD [rcx + rax * 8]
        ; =>leave
        ; ret
    );
    for (unusual, site, done) in hand_overs {
        code!(this ; =>unusual ; mov esi, site ; call QWORD [rbp + context!(hand_over)] ; jmp =>done);
    }
    (this.out.finalize().unwrap_or_else(|_| unreachable!("every label is placed")), alone)
}

fn place(lane: Lane, half: Half) -> i32 {
    16 * i32::from(lane) + 8 * half as i32 - LANES_BIAS
}

/// Operations on lanes.
impl Emitter {
    fn operation(&mut self, operation: Operation) {
        match operation {
            Operation::Load { to, access } => self.load(to, &access),
            Operation::Store { from, access } => self.store(from, &access),
            Operation::MarkWritten { address, .. } => {
                self.address(&address);
                self.always_unusual();
            }
            Operation::Move { to, from } => {
                self.set_unwritten(to, 0, |this| this.read(RAX, from, Unwritten));
                self.set_tag(to, [(from, 1)]);
            }
            Operation::Bits { to, from, rotation, kept, taken, factor } => {
                self.set_unwritten(to, kept, |this| {
                    let may_be_set = taken != 0 && this.read(RAX, from, Unwritten);
                    if may_be_set && rotation != 0 {
                        code!(this ; rol rax, rotation as i8);
                    }
                    may_be_set && this.keep_bits(RAX, taken)
                });
                self.set_tag(to, [(from, factor)]);
            }
            Operation::Sum { to, from, size, factors } => {
                self.set_unwritten(to, kept_by(size), |this| {
                    this.read_either(from) && this.keep_bits(RAX, mask(size))
                });
                self.set_tag(to, [(from[0], factors[0]), (from[1], factors[1])]);
            }
            Operation::Logic { to, from, size } => {
                self.set_unwritten(to, kept_by(size), |this| {
                    if from.iter().any(|&lane| this.zeros.has(lane, Unwritten)) {
                        return false;
                    }
                    this.read(RAX, from[0], Unwritten);
                    code!(this ; and rax, [rbx + place(from[1], Unwritten)]);
                    this.keep_bits(RAX, mask(size))
                });
                self.set_tag(to, [(from[0], SCRAMBLE[0]), (from[1], SCRAMBLE[1])]);
            }
            Operation::Mix { to, from, size } => {
                self.set_unwritten(to, kept_by(size), |this| {
                    if !this.read_either(from) {
                        return false;
                    }
                    code!(this ; neg al ; sbb rax, rax);
                    this.keep_bits(RAX, mask(size))
                });
                self.set_tag(to, [(from[0], SCRAMBLE[0]), (from[1], SCRAMBLE[1])]);
            }
            Operation::Select { to, from, size, note } => self.select(to, from, size, note),
            Operation::Decide { from, .. } if self.zeros.has(from, Unwritten) => {}
            Operation::Decide { from, by_sign } => {
                let (unusual, at) = (self.unusual(), place(from, Unwritten));
                match by_sign {
                    true => code!(self ; cmp BYTE [rbx + at], -1 ; je =>unusual),
                    false => code!(self ; cmp BYTE [rbx + at], 0 ; jne =>unusual),
                }
            }
            Operation::Call { note } => self.push_frame(note),
            Operation::Return { note } => self.pop_frame(note),
            Operation::Reserve { notes, length } => self.extend_frame(notes, length),
            Operation::LoadCanary { to } => {
                self.set_unwritten(to, 0, |_| false);
                code!(self ; mov eax, GUARD_TAG as i32);
                self.write(to, Tag, Some(RAX));
            }
            Operation::Repeat { .. } => self.always_unusual(),
        }
    }

    fn unusual(&mut self) -> DynamicLabel {
        *self.unusual.get_or_insert_with(|| self.out.new_dynamic_label())
    }

    fn always_unusual(&mut self) {
        let unusual = self.unusual();
        code!(self ; jmp =>unusual);
    }

    /// False, with nothing read, if it is known to be 0.
    fn read(&mut self, register: u8, lane: Lane, half: Half) -> bool {
        let may_be_set = !self.zeros.has(lane, half);
        if may_be_set {
            code!(self ; mov Rq(register), [rbx + place(lane, half)]);
        }
        may_be_set
    }

    /// Writes a register, or else 0, if anything will read it.
    fn write(&mut self, lane: Lane, half: Half, register: Option<u8>) {
        let (at, is_live) = (place(lane, half), self.live.has(lane, half));
        match register {
            _ if !is_live => return self.forget(lane, half),
            Some(register) => code!(self ; mov [rbx + at], Rq(register)),
            None if self.zeros.has(lane, half) => {}
            None => code!(self ; mov QWORD [rbx + at], 0),
        }
        self.forget(lane, half);
        self.zeros.set(lane, half, register.is_none());
    }

    fn forget(&mut self, lane: Lane, half: Half) {
        self.checked.set(lane, half, false);
        self.zeros.set(lane, half, (lane, half) == (FLAGS, Tag));
    }

    /// Leaves in `rax` the bits that are unwritten in either. False if there can be none.
    fn read_either(&mut self, [first, second]: [Lane; 2]) -> bool {
        if !self.read(RAX, first, Unwritten) {
            return self.read(RAX, second, Unwritten);
        }
        if !self.zeros.has(second, Unwritten) && second != first {
            code!(self ; or rax, [rbx + place(second, Unwritten)]);
        }
        true
    }

    /// False if that leaves none.
    fn keep_bits(&mut self, register: u8, bits: u64) -> bool {
        match (bits, i32::try_from(bits as i64)) {
            (u64::MAX, _) => {}
            (0xffff_ffff, _) => code!(self ; mov Rd(register), Rd(register)),
            (_, Ok(short)) => code!(self ; and Rq(register), short),
            _ => code!(self ; mov rcx, QWORD bits as i64 ; and Rq(register), rcx),
        }
        bits != 0
    }

    /// `compute` leaves the new bits in `rax`, or else says that there are none.
    fn set_unwritten(&mut self, to: Lane, kept: u64, compute: impl FnOnce(&mut Self) -> bool) {
        if !self.live.has(to, Unwritten) {
            return self.forget(to, Unwritten);
        }
        let has_new = compute(self);
        let has_old = kept != 0 && self.read(RDX, to, Unwritten) && self.keep_bits(RDX, kept);
        if has_new && has_old {
            code!(self ; or rax, rdx);
        }
        self.write(to, Unwritten, if has_new { Some(RAX) } else { has_old.then_some(RDX) });
    }

    /// Leaves in `rax` the sum of these lanes' tags, each times its factor. False if it must be 0.
    fn sum_tags(&mut self, terms: impl IntoIterator<Item = (Lane, u64)>) -> bool {
        let mut has_sum = false;
        for (lane, factor) in terms {
            if factor == 0 || self.zeros.has(lane, Tag) {
                continue;
            }
            let (register, at) = (if has_sum { RDX } else { RAX }, place(lane, Tag));
            match i32::try_from(factor as i64) {
                Ok(1) => code!(self ; mov Rq(register), [rbx + at]),
                Ok(short) => code!(self ; imul Rq(register), [rbx + at], short),
                Err(_) => code!(self
                    ; mov Rq(register), QWORD factor as i64
                    ; imul Rq(register), [rbx + at]
                ),
            }
            if std::mem::replace(&mut has_sum, true) {
                code!(self ; add rax, rdx);
            }
        }
        has_sum
    }

    fn set_tag(&mut self, to: Lane, terms: impl IntoIterator<Item = (Lane, u64)>) {
        let has_sum = self.live.has(to, Tag) && self.sum_tags(terms);
        self.write(to, Tag, has_sum.then_some(RAX));
    }

    fn select(&mut self, to: Lane, from: Lane, size: u8, note: u16) {
        let choose = |this: &mut Self, half| {
            if !this.read(RAX, to, half) {
                code!(this ; xor eax, eax);
            }
            if !this.read(RDX, from, half) {
                code!(this ; xor edx, edx);
            }
            code!(this ; cmp BYTE [r12 + 8 * i32::from(note)], 0 ; cmovne rax, rdx);
        };
        self.set_unwritten(to, kept_by(size), |this| {
            choose(this, Unwritten);
            // All is unwritten if the condition is.
            code!(this
                ; movzx edx, BYTE [rbx + place(FLAGS, Unwritten)]
                ; add dl, 1
                ; sbb rdx, rdx
                ; or rax, rdx
            );
            this.keep_bits(RAX, mask(size))
        });
        if self.live.has(to, Tag) {
            choose(self, Tag);
        }
        self.write(to, Tag, Some(RAX));
    }
}

/// Operations on memory.
impl Emitter {
    fn read_note(&mut self, note: u16) {
        match note {
            NO_NOTE => code!(self ; xor r14d, r14d),
            _ => code!(self ; mov r14, [r12 + 8 * i32::from(note)]),
        }
    }

    fn address(&mut self, address: &OperandAddress) {
        self.read_note(address.base);
        if address.index != NO_NOTE {
            code!(self ; mov rax, [r12 + 8 * i32::from(address.index)]);
            match address.scale {
                1 => code!(self ; add r14, rax),
                2 => code!(self ; lea r14, [r14 + rax * 2]),
                4 => code!(self ; lea r14, [r14 + rax * 4]),
                _ => code!(self ; lea r14, [r14 + rax * 8]),
            }
        }
        match i32::try_from(address.displacement as i64) {
            Ok(0) => {}
            Ok(short) => code!(self ; add r14, short),
            Err(_) => code!(self ; mov rax, QWORD address.displacement as i64 ; add r14, rax),
        }
        if address.is_thread_local {
            code!(self ; add r14, [rbp + context!(now.fs_base)]);
        }
    }

    /// Sets `rsi` for the bytes from `offset` after the address on. They must lie in one piece.
    fn find_shadow(&mut self, offset: i32, length: i32) {
        const { assert!(PIECE_BITS == 16) };
        let unusual = self.unusual();
        // The entry of the first byte's piece cannot be that of the next piece.
        code!(self
            ; lea ecx, [r14 + offset]
            ; lea rax, [r14 + offset + length - 1]
            ; movzx esi, cx
            ; shr ecx, 12
            ; shr rax, 16
            ; and ecx, 16 * (CACHED_PIECES as i32 - 1)
            ; cmp rax, [r15 + rcx]
            ; jne =>unusual
            ; add rsi, [r15 + rcx + 8]
        );
    }

    fn require_alignment(&mut self, size: u8) {
        let unusual = self.unusual();
        if size > 1 {
            code!(self ; test r14b, size as i8 - 1 ; jnz =>unusual);
        }
    }

    /// Sets `r14` and `rsi`, if the pointer was written and the access is within its block.
    fn check_access(&mut self, access: &Access) {
        let (unusual, size) = (self.unusual(), i32::from(access.size));
        self.address(&access.address);
        if !access.size.is_power_of_two() {
            self.always_unusual();
        }
        for lane in [access.base, access.index] {
            if !self.zeros.has(lane, Unwritten) && !self.checked.has(lane, Unwritten) {
                code!(self ; cmp BYTE [rbx + place(lane, Unwritten)], 0 ; jne =>unusual);
                self.checked.set(lane, Unwritten, true);
            }
        }
        if self.sum_tags([(access.base, 1), (access.index, access.address.scale.into())]) {
            const { assert!(size_of::<Bounds>() == 24) };
            let allowed = self.out.new_dynamic_label();
            code!(self
                ; mov ecx, eax
                ; cmp rcx, [rbp + context!(bounds_count)]
                ; jae =>allowed
                ; mov rdx, [rbp + context!(bounds)]
                ; lea rcx, [rcx + rcx * 2]
                ; cmp rax, [rdx + rcx * 8 + offset_of!(Bounds, tag) as i32]
                ; jne =>allowed
                ; mov rax, r14
                ; sub rax, [rdx + rcx * 8 + offset_of!(Bounds, start) as i32]
                ; jb =>unusual
                ; add rax, size
                ; cmp rax, [rdx + rcx * 8 + offset_of!(Bounds, usable) as i32]
                ; ja =>unusual
                ; =>allowed
            );
        }
        self.find_shadow(0, size);
    }

    fn load(&mut self, to: Lane, access: &Access) {
        self.check_access(access);
        let unusual = self.unusual();
        for (lane, offset, size) in access.lanes(to) {
            let at = i32::from(offset);
            match size {
                1 => code!(self ; movzx eax, BYTE [rsi + at]),
                2 => code!(self ; movzx eax, WORD [rsi + at]),
                4 => code!(self ; mov eax, [rsi + at]),
                _ => code!(self ; mov rax, [rsi + at]),
            }
            if offset == 0 {
                code!(self ; test al, al ; jnz =>unusual);
            }
            self.write(lane, Unwritten, Some(RAX));
            let has_tag = size == 8 && self.live.has(lane, Tag);
            if has_tag {
                code!(self ; xor eax, eax ; test r14b, 7 ; cmovz rax, [rsi + at + TAGS]);
            }
            self.write(lane, Tag, has_tag.then_some(RAX));
        }
    }

    fn store(&mut self, from: Lane, access: &Access) {
        self.check_access(access);
        self.require_alignment(access.size.min(8));
        let unusual = self.unusual();
        if access.size < 8 {
            // A page of tags that has never held one must stay unwritten.
            let has_no_tag = self.out.new_dynamic_label();
            code!(self ; mov rdx, rsi ; and rdx, -8 ; cmp QWORD [rdx + TAGS], 0 ; je =>has_no_tag);
            if !access.is_in_frame {
                code!(self ; cmp DWORD [rdx + TAGS], GUARD_TAG as i32 ; je =>unusual);
            }
            code!(self ; mov QWORD [rdx + TAGS], 0 ; =>has_no_tag);
        } else if !access.is_in_frame {
            for (_, offset, _) in access.lanes(from) {
                let at = i32::from(offset) + TAGS;
                code!(self ; cmp DWORD [rsi + at], GUARD_TAG as i32 ; je =>unusual);
            }
        }
        for (lane, offset, size) in access.lanes(from) {
            let at = i32::from(offset);
            if !self.read(RAX, lane, Unwritten) {
                code!(self ; xor eax, eax);
            }
            match size {
                1 => code!(self ; mov [rsi + at], al),
                2 => code!(self ; mov [rsi + at], ax),
                4 => code!(self ; mov [rsi + at], eax),
                _ => {
                    code!(self ; mov [rsi + at], rax);
                    if !self.read(RDX, lane, Tag) {
                        code!(self ; xor edx, edx);
                    }
                    let is_stored = self.out.new_dynamic_label();
                    // Vectors are mostly numbers, whose pages of tags can stay unwritten.
                    if access.size > 8 && !access.is_in_frame {
                        code!(self ; cmp [rsi + at + TAGS], rdx ; je =>is_stored);
                    }
                    code!(self ; mov [rsi + at + TAGS], rdx ; =>is_stored);
                }
            }
        }
    }

    /// Marks whole words from `rsi` on.
    fn mark_unwritten(&mut self, length: i32) {
        if length % 16 == 8 {
            code!(self ; mov QWORD [rsi + length - 8], -1 ; mov QWORD [rsi + length - 8 + TAGS], 0);
        }
        if length >= 16 {
            let again = self.out.new_dynamic_label();
            code!(self
                ; pcmpeqd xmm0, xmm0
                ; pxor xmm1, xmm1
                ; mov ecx, length / 16 * 16 - 16
                ; =>again
                ; movups [rsi + rcx], xmm0
                ; movups [rsi + rcx + TAGS], xmm1
                ; sub ecx, 16
                ; jae =>again
            );
        }
    }

    /// These three are the usual cases of the functions in `frames` that have their names.
    fn push_frame(&mut self, stack_pointer: u16) {
        let fresh = FRESH_BELOW_CALL as i32;
        self.read_note(stack_pointer);
        self.require_alignment(8);
        self.find_shadow(-8 - fresh, fresh + 8);
        self.mark_unwritten(fresh);
        code!(self
            ; mov eax, GUARD_TAG as i32
            ; mov QWORD [rsi + fresh], 0
            ; mov [rsi + fresh + TAGS], rax
        );
    }

    fn pop_frame(&mut self, stack_pointer: u16) {
        let unusual = self.unusual();
        self.read_note(stack_pointer);
        self.require_alignment(8);
        self.find_shadow(0, 8);
        code!(self
            ; mov eax, GUARD_TAG as i32
            ; cmp rax, [rsi + TAGS]
            ; jne =>unusual
            ; mov QWORD [rsi], 0
            ; mov QWORD [rsi + TAGS], 0
        );
    }

    fn extend_frame(&mut self, [stack_pointer, more]: [u16; 2], length: u32) {
        self.read_note(stack_pointer);
        if more != NO_NOTE || !length.is_multiple_of(8) || !(1..=LARGEST_FRAME).contains(&length) {
            return self.always_unusual();
        }
        self.require_alignment(8);
        self.find_shadow(-(length as i32) - RED_ZONE as i32, length as i32);
        self.mark_unwritten(length as i32);
    }
}
