//! Code added before an instruction, to see what it is about to do. None of it ticks or leaves a
//! trace in the guest's state, so a recording replays the same under any instrumentation.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, Register, UsedMemory};
use ttd_trace_format::{Address, Span};

use super::{
    ExitReason, Instrumentation, SpilledRegisters, Translator, VOLATILE_BLOCK_BYTES, exit_stub,
};
use crate::access::{plain_size, reads, used_memory, writes};
use crate::assembler::{Assembler, JRCXZ, MemoryOperand};
use crate::classify::{InstructionFlow, flow_of};
use crate::cpu::reg::{R11, RAX, RCX, RSP};
use crate::layout::{EXACT_FILTER, FILTER, WRITTEN, slot};
use crate::summary::can_read_fs_base;

/// Where an access goes, as far as code before the instruction can tell.
#[derive(Clone, Copy)]
enum AccessTarget {
    Fixed(Span),
    Computed(MemoryOperand, usize),
    /// Only the engine can work it out.
    Intricate,
}

fn target(instruction: &Instruction, used: &[UsedMemory], memory: &UsedMemory) -> AccessTarget {
    use Mnemonic::*;
    let on_stack = memory.base() == Register::RSP && memory.index() == Register::None;
    if on_stack
        && matches!(instruction.mnemonic(), Push | Pop | Call | Ret)
        && !(used.len() > 1 && instruction.mnemonic() == Pop)
    {
        return AccessTarget::Computed(MemoryOperand::at(RSP, memory.displacement() as i32), 8);
    }
    let explicit = match instruction.mnemonic() {
        Push | Call => std::slice::from_ref(memory),
        _ => used,
    };
    let Some(size) = plain_size(instruction, explicit) else { return AccessTarget::Intricate };
    match instruction.segment_prefix() {
        Register::FS if can_read_fs_base() => {}
        Register::FS | Register::GS => return AccessTarget::Intricate,
        _ if memory.base() == Register::None && memory.index() == Register::None => {
            return AccessTarget::Fixed(Span::new(Address(memory.displacement()), size as u64));
        }
        _ => {}
    }
    MemoryOperand::of(instruction)
        .map_or(AccessTarget::Intricate, |operand| AccessTarget::Computed(operand, size))
}

fn may_move_stack(instruction: &Instruction) -> bool {
    let is_stack_pointer =
        |operand| instruction.op_register(operand).full_register() == Register::RSP;
    instruction.is_stack_instruction() || (0..instruction.op_count()).any(is_stack_pointer)
}

impl Instrumentation {
    /// Whether translations are the same as in any other image of the run.
    pub fn is_off(&self) -> bool {
        !self.follows_memory() && self.probes.is_empty() && self.passages.is_none()
    }

    pub(super) fn follows_memory(&self) -> bool {
        self.summarise || !self.watched.is_empty() || !self.shared_users.is_empty()
    }
}

impl Translator<'_> {
    /// Returns false if the block has ended with an exit before the instruction.
    pub(super) fn follow_memory(&mut self, instruction: &Instruction, probed: bool) -> bool {
        let pc = Address(instruction.ip());
        let Instrumentation { watched, watch_reads, shared_users, summarise, .. } =
            self.instrumentation;
        let uses_shared = shared_users.contains(&pc);
        if !uses_shared && !summarise && watched.is_empty() {
            return true;
        }
        let used = used_memory(self.factory, instruction);
        let mut targets = [None; 2];
        for (slot, memory) in targets.iter_mut().zip(used) {
            *slot = Some((target(instruction, used, memory), reads(memory), writes(memory)));
        }
        // `enter` alone has more than two.
        let mut must_exit = used.len() > targets.len();
        let is_push = matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Call)
            && instruction.stack_pointer_increment() == -8;
        if !is_push && may_move_stack(instruction) {
            self.pushes_marked = 0;
        }
        for (target, reads, writes) in targets.into_iter().flatten() {
            let watching = probed && !watched.is_empty() && (writes || reads && *watch_reads);
            match target {
                AccessTarget::Fixed(span) => {
                    must_exit |=
                        uses_shared || watching && watched.iter().any(|watch| watch.overlaps(span));
                    if *summarise && writes {
                        self.out.fixed_writes.push((self.current_mark(), span));
                    }
                }
                AccessTarget::Computed(operand, size) => {
                    if *summarise && writes && is_push {
                        self.mark_pushed();
                    } else if *summarise && writes {
                        self.mark_written(operand, size);
                    }
                    if watching {
                        self.filter(pc, operand, size);
                    }
                }
                AccessTarget::Intricate => must_exit |= watching || *summarise && writes,
            }
        }
        if must_exit && probed {
            self.exit(pc, ExitReason::Access);
        }
        !(must_exit && probed)
    }

    /// Spills `rcx`, and loads it with an operand's address. Its only segment may be `fs`.
    fn address_into_rcx(&mut self, operand: MemoryOperand) {
        const RDFSBASE_RAX: &[u8] = &[0xf3, 0x48, 0x0f, 0xae, 0xc0];
        if operand.uses(R11) {
            self.swap_in_guest_r11();
        }
        let code = &mut self.out.code;
        code.spill(slot::RCX, RCX);
        code.load_address(RCX, MemoryOperand { segment: None, ..operand });
        if operand.segment.is_some() {
            code.spill(slot::RAX, RAX);
            code.raw(RDFSBASE_RAX);
            code.load_address(
                RCX,
                MemoryOperand { index: Some((RAX, 0)), ..MemoryOperand::at(RCX, 0) },
            );
            code.reload(RAX, slot::RAX);
        }
    }

    /// Exits if the filter marks bits 0 to 15 of the operand's address.
    fn filter(&mut self, pc: Address, operand: MemoryOperand, size: usize) {
        const MOVZX_ECX_CX: &[u8] = &[0x0f, 0xb7, 0xc9];
        self.address_into_rcx(operand);
        self.swap_in_log();
        let exit = self.add_exit(pc, ExitReason::Access);
        let code = &mut self.out.code;
        code.raw(MOVZX_ECX_CX);
        let exact = MemoryOperand::at(RCX, EXACT_FILTER as i32);
        match size {
            1 => code.load_byte(RCX, exact),
            2 => code.load_word(RCX, exact),
            4 => code.load_dword(RCX, exact),
            8 => code.load(RCX, exact),
            _ => code.load_byte(RCX, MemoryOperand::at(RCX, FILTER as i32)),
        }
        code.skip(JRCXZ, |code| {
            code.reload(RCX, slot::RCX);
            exit_stub(code, exit);
        });
        code.reload(RCX, slot::RCX);
    }

    /// Pushes come in runs, so one mark covers several. What it claims too much is free stack.
    fn mark_pushed(&mut self) {
        const RUN: u8 = 8;
        if self.pushes_marked == 0 {
            self.mark_written(MemoryOperand::at(RSP, -8 * i32::from(RUN)), 8 * usize::from(RUN));
            self.pushes_marked = RUN;
        }
        self.pushes_marked -= 1;
    }

    /// Marks the granule in which a write starts, and as many more as it fills.
    fn mark_written(&mut self, operand: MemoryOperand, size: usize) {
        const MOV_CL_0: &[u8] = &[0xb1, 0];
        let rorx_ecx = |code: &mut Assembler, by: u8| code.raw(&[0xc4, 0xe3, 0x7b, 0xf0, 0xc9, by]);
        self.address_into_rcx(operand);
        let code = &mut self.out.code;
        // Bits 3 to 26 of the address, without touching the flags.
        rorx_ecx(code, 27);
        code.raw(MOV_CL_0);
        rorx_ecx(code, 8);
        let (granules, mark) =
            (size.div_ceil(8) as u32, |at| MemoryOperand::at(RCX, (WRITTEN + at) as i32));
        for four in 0..granules / 4 {
            code.store_dword(mark(4 * four), 0x0101_0101);
        }
        for granule in granules / 4 * 4..granules {
            code.store_byte(mark(granule), 1);
        }
        code.reload(RCX, slot::RCX);
    }

    fn current_mark(&self) -> u32 {
        self.placement.marks + self.out.stretches.len() as u32 - 1
    }

    /// A stretch runs up to a branch, so all of it runs if its first instruction does.
    pub(super) fn mark_stretch(&mut self, instruction: &Instruction, flow: InstructionFlow) {
        if !self.in_stretch {
            self.out.stretches.push(Span::new(Address(instruction.ip()), 0));
            let mark = MemoryOperand::absolute(self.current_mark());
            self.out.code.store_byte(mark, 1);
        }
        if let Some(stretch) = self.out.stretches.last_mut() {
            stretch.length += instruction.len().max(1) as u64;
        }
        self.in_stretch = flow == InstructionFlow::Straight;
    }

    /// How much of some writable code one block may cover. It ends after any write that might
    /// change what follows.
    pub(super) fn volatile_length(&mut self, pc: Address, source: &[u8]) -> usize {
        let mut decoder = Decoder::with_ip(64, source, pc.0, DecoderOptions::NONE);
        loop {
            let instruction = decoder.decode();
            let off_the_stack =
                |memory: &UsedMemory| writes(memory) && memory.base() != Register::RSP;
            if self.is_step()
                || decoder.position() >= VOLATILE_BLOCK_BYTES
                || !matches!(
                    flow_of(&instruction),
                    InstructionFlow::Straight | InstructionFlow::Conditional(_)
                )
                || used_memory(self.factory, &instruction).iter().any(off_the_stack)
            {
                return decoder.position();
            }
        }
    }

    /// Exits unless the memory at `live` still holds `source`.
    pub(super) fn compare_source(&mut self, pc: Address, live: Address, source: &[u8]) {
        const SAVE_FLAGS_IN_AX: &[u8] = &[0x9f, 0x0f, 0x90, 0xc0]; // lahf; seto al
        const RESTORE_FLAGS: &[u8] = &[0x04, 0x7f, 0x9e]; // add al, 127; sahf
        const NOT_EQUAL: u8 = 5;
        let restore = |code: &mut Assembler| {
            code.raw(RESTORE_FLAGS);
            code.reload(RAX, slot::RAX);
            code.reload(RCX, slot::RCX);
        };
        self.spill_rax_and_rcx();
        self.site(pc, SpilledRegisters::RaxAndRcx);
        let exit = self.add_exit(pc, ExitReason::Stale);
        let stale = self.out.stubs.here();
        restore(&mut self.out.stubs);
        exit_stub(&mut self.out.stubs, exit);
        let code = &mut self.out.code;
        code.raw(SAVE_FLAGS_IN_AX);
        code.set(RCX, live.0);
        let mut offset = 0;
        while offset < source.len() {
            // Aligned, since the guest may have the alignment check on: the JVM does, to tell a 486.
            let fits = |width: &usize| {
                offset + width <= source.len() && (live.0 as usize + offset).is_multiple_of(*width)
            };
            let width = [4, 2].into_iter().find(fits).unwrap_or(1);
            code.compare_and_set_flags(
                MemoryOperand::at(RCX, offset as i32),
                &source[offset..][..width],
            );
            code.jump(Some(NOT_EQUAL), stale);
            offset += width;
        }
        restore(code);
    }
}
