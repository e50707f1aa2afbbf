//! Turns guest code into code for the cache. This is safe code: it only makes bytes.
//!
//! Most instructions are copied. `r11` holds the log pointer, and the guest's own is swapped in
//! around the few instructions that name it. No translation touches the flags or the stack except
//! as its instruction does, and wherever one can fault, a [`FaultSite`] says how to get back to the
//! state just before the guest instruction.

mod branch;
mod instrument;
mod ordinary;
mod qemu;
mod relocate;
mod shared_access;
mod transcribe;

use iced_x86::{
    Decoder, DecoderError, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic,
};
use rustc_hash::FxHashSet;
use ttd_trace_format::{Address, InputKind, Span};

pub(crate) use branch::landing_pad;
pub(crate) use ordinary::Ordinary;
pub(crate) use qemu::IS_EMULATED;

use crate::assembler::{Assembler, MemoryOperand};
use crate::classify::{InstructionFlow, flow_of, needs_of};
use crate::cpu::reg::{R11, RAX, RCX};
use crate::features::Unused;
use crate::layout::{STUBS, slot};
use crate::reciprocals::{self, Reciprocals};
use crate::space::Fetched;
use crate::transcript::{Passage, ReadingOrder};

/// The most guest code that one block covers.
pub(crate) const BLOCK_BYTES: usize = 256;
/// The most for code that is compared before it runs, since all of it is, however little runs.
const VOLATILE_BLOCK_BYTES: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TranslationVariant {
    Normal,
    /// Without the probes of its first instruction, which have just been reported.
    PastProbe,
    /// One instruction, with no probes, and then an exit.
    Step,
    /// A step whose memory operand is the operand buffer.
    Redirected,
    /// A step that executes an input instruction, to learn its result.
    Sample,
}

impl TranslationVariant {
    pub fn is_step(self) -> bool {
        matches!(self, Self::Step | Self::Redirected | Self::Sample)
    }
}

/// Why translated code returned to Rust, with the guest about to execute `pc`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TranslatedExit {
    pub pc: Address,
    pub reason: ExitReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExitReason {
    /// Go on at `pc`.
    Continue,
    /// The code at `pc` is no longer what was translated.
    Stale,
    Syscall,
    Input(InputKind),
    Probe,
    /// The instruction before `pc` was `pause`.
    Paused,
    /// The instruction may touch memory that is watched or shared.
    Access,
    /// The engine deals with the instruction itself, or it cannot run.
    Special,
}

/// From `host` up to the next site, a fault belongs to the guest instruction at `pc`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FaultSite {
    pub host: u32,
    pub pc: Address,
    /// The instructions here are copies, so `pc` advances with `host`.
    pub linear: bool,
    pub r11_is_guest: bool,
    pub spilled: SpilledRegisters,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SpilledRegisters {
    Nothing,
    RaxAndRcx,
    Scratch(u8),
    /// All three. The fault may be at another address than the guest's, so it is not reported.
    SharedAccess(u8),
}

/// What translations look out for.
#[derive(Default)]
pub(crate) struct Instrumentation {
    pub probes: FxHashSet<Address>,
    pub watched: Vec<Span>,
    pub watch_reads: bool,
    /// Instructions that have faulted on shared memory.
    pub shared_users: FxHashSet<Address>,
    pub summarise: bool,
    pub stops_after_pause: bool,
    /// While a transcript is kept: the passages translated for it so far.
    pub passages: Option<Vec<Passage>>,
    pub reading_order: ReadingOrder,
    /// While recording, the features that no instruction has used yet.
    pub unused: Unused,
    /// While recording: stop before each instruction that shows the guest its flags.
    pub stops_at_flag_reads: bool,
    /// While replaying, the recorded processor's reciprocals, if this one's differ.
    pub reciprocals: Option<Reciprocals>,
}

/// Where the parts of a translation will be put.
#[derive(Clone, Copy)]
pub(crate) struct TranslationPlacement {
    pub code: u32,
    pub stubs: u32,
    pub first_exit: u32,
    pub literals: u32,
    pub marks: u32,
}

/// The last translation made. Its buffers are reused.
#[derive(Default)]
pub(crate) struct Translation {
    pub code: Assembler,
    /// Its rare paths.
    pub stubs: Assembler,
    /// How many guest bytes it covers.
    pub length: usize,
    /// Jump displacements to be pointed at guest addresses.
    pub links: Vec<(u32, Address)>,
    /// The code ends with an unconditional jump, which is the last link.
    pub ends_in_link: bool,
    pub exits: Vec<TranslatedExit>,
    pub sites: Vec<FaultSite>,
    pub literals: Vec<u8>,
    /// The guest code that each mark stands for.
    pub stretches: Vec<Span>,
    /// Writes to fixed addresses, by the mark of the stretch that makes them.
    pub fixed_writes: Vec<(u32, Span)>,
    pub passages: Vec<Passage>,
    /// The [`crate::switch::carry`] bits that it needs.
    pub state: u64,
    /// Its first instruction, if that is the first to use some feature.
    pub novelty: Option<Instruction>,
    /// Only for a [`crate::listing`]: where the code of each guest instruction, or of each run of
    /// copied ones, begins.
    pub starts: Option<Vec<(u32, Address)>>,
}

pub(crate) struct Translator<'a> {
    out: &'a mut Translation,
    factory: &'a mut InstructionInfoFactory,
    instrumentation: &'a Instrumentation,
    placement: TranslationPlacement,
    variant: TranslationVariant,
    r11_is_guest: bool,
    /// Where the current linear site would next have the code and the guest be.
    linear_at: Option<(u32, Address)>,
    in_stretch: bool,
    /// How many more pushes the last mark of the stack covers.
    pushes_marked: u8,
    passage: Option<transcribe::OpenPassage>,
}

impl<'a> Translator<'a> {
    pub fn new(
        out: &'a mut Translation,
        factory: &'a mut InstructionInfoFactory,
        instrumentation: &'a Instrumentation,
        placement: TranslationPlacement,
        variant: TranslationVariant,
    ) -> Self {
        out.code.restart(placement.code);
        out.stubs.restart(placement.stubs);
        out.links.clear();
        out.exits.clear();
        out.sites.clear();
        out.literals.clear();
        out.stretches.clear();
        out.fixed_writes.clear();
        out.passages.clear();
        (out.state, out.novelty) = (0, None);
        let (r11_is_guest, linear_at, in_stretch) = (false, None, false);
        Self {
            out,
            factory,
            instrumentation,
            placement,
            variant,
            r11_is_guest,
            linear_at,
            in_stretch,
            pushes_marked: 0,
            passage: None,
        }
    }

    /// Translates from `pc`, whose bytes are `source`, through conditional branches not taken and
    /// up to the first instruction that cannot fall through.
    pub fn block(
        mut self,
        ordinary: &mut Ordinary,
        pc: Address,
        mut source: &[u8],
        fetched: Fetched,
    ) {
        if let Some(distance) = fetched.volatile {
            source = &source[..self.volatile_length(pc, source)];
            self.compare_source(pc, pc + distance, source);
        }
        let mut decoder = Decoder::with_ip(64, source, pc.0, DecoderOptions::NONE);
        let mut instruction = Instruction::default();
        let is_plain = !self.is_step() && self.instrumentation.is_off();
        loop {
            let mut offset = decoder.position();
            self.note_start(pc + offset as u64);
            if offset > 0 && self.is_step() {
                self.out.length = offset;
                break self.go_to(pc + offset as u64);
            }
            let start = offset;
            loop {
                decoder.decode_out(&mut instruction);
                if !is_plain || !ordinary.holds(&instruction, self.instrumentation) {
                    break;
                }
                offset = decoder.position();
            }
            if offset > start {
                self.linear_site(pc + start as u64, offset - start);
                self.out.code.raw(&source[start..offset]);
                self.note_start(pc + offset as u64);
            }
            let at = pc + offset as u64;
            if offset > 0 && decoder.last_error() == DecoderError::NoMoreBytes {
                self.out.length = offset;
                break self.go_to(at);
            }
            // A block runs on through branches, and only its first instruction is sure to execute.
            if self.instrumentation.unused.meets(&instruction) {
                if offset > 0 {
                    self.out.length = offset;
                    break self.go_to(at);
                }
                self.out.novelty = Some(instruction);
            }
            self.out.length = decoder.position();
            let probed = offset > 0 || self.variant == TranslationVariant::Normal;
            if !self.instruction(&instruction, &source[offset..decoder.position()], probed) {
                break;
            }
        }
        let end = self.out.code.here();
        self.out.ends_in_link = self.out.links.last().is_some_and(|link| link.0 + 4 == end);
    }

    /// Returns whether the next instruction follows in this block.
    fn instruction(&mut self, instruction: &Instruction, bytes: &[u8], probed: bool) -> bool {
        let pc = Address(instruction.ip());
        let flow = flow_of(instruction);
        if self.instrumentation.summarise {
            self.mark_stretch(instruction, flow);
        }
        if probed && self.instrumentation.probes.contains(&pc) {
            self.exit(pc, ExitReason::Probe);
            return false;
        }
        if self.instrumentation.follows_memory() && !self.follow_memory(instruction, probed) {
            return false;
        }
        let to_note = match self.instrumentation.passages {
            Some(_) => self.transcribe(instruction, bytes, flow),
            None => Vec::new(),
        };
        match flow {
            InstructionFlow::Straight
                if self.instrumentation.reciprocals.is_some()
                    && reciprocals::covers(instruction)
                    || self.instrumentation.stops_at_flag_reads
                        && instruction.mnemonic() == Mnemonic::Lahf =>
            {
                self.exit(pc, ExitReason::Special);
                return false;
            }
            InstructionFlow::Straight
                if self.instrumentation.stops_after_pause
                    && instruction.mnemonic() == Mnemonic::Pause
                    && !self.is_step() =>
            {
                self.exit(Address(instruction.next_ip()), ExitReason::Paused);
                return false;
            }
            InstructionFlow::Input(_) if self.variant == TranslationVariant::Sample => {
                self.straight(instruction, bytes);
                return true;
            }
            InstructionFlow::Straight => {
                self.straight(instruction, bytes);
                if !to_note.is_empty() {
                    self.write_notes(&to_note);
                }
            }
            InstructionFlow::Conditional(target) => self.conditional(instruction, target),
            InstructionFlow::Counted(target) => self.counted(pc, bytes, target),
            InstructionFlow::Jump(target) => self.direct(pc, None, target),
            InstructionFlow::Call(target) => {
                self.direct(pc, Some(Address(instruction.next_ip())), target)
            }
            InstructionFlow::IndirectJump
            | InstructionFlow::IndirectCall
            | InstructionFlow::Return => {
                self.indirect(instruction, flow);
            }
            InstructionFlow::Syscall => self.exit(pc, ExitReason::Syscall),
            InstructionFlow::Input(kind) => self.exit(pc, ExitReason::Input(kind)),
            InstructionFlow::Emulated
            | InstructionFlow::Trap
            | InstructionFlow::Illegal
            | InstructionFlow::Unsupported(_) => {
                self.exit(pc, ExitReason::Special);
            }
        }
        matches!(
            flow,
            InstructionFlow::Straight
                | InstructionFlow::Conditional(_)
                | InstructionFlow::Counted(_)
        )
    }

    fn straight(&mut self, instruction: &Instruction, bytes: &[u8]) {
        let pc = Address(instruction.ip());
        let needs = needs_of(instruction);
        self.out.state |= needs.state;
        if needs.registers & 1 << R11 != 0 {
            self.swap_in_guest_r11();
        }
        self.keep_flags_across_fault(instruction);
        if self.variant == TranslationVariant::Redirected {
            self.redirect(instruction);
        } else if instruction.is_ip_rel_memory_operand() {
            self.relocate(instruction, bytes, needs.registers);
        } else if self.is_step()
            || !self.instrumentation.shared_users.contains(&pc)
            || !self.shared_access(instruction)
        {
            self.linear_site(pc, bytes.len());
            self.out.code.raw(bytes);
        }
    }

    #[inline]
    fn note_start(&mut self, pc: Address) {
        if let Some(starts) = &mut self.out.starts {
            starts.push((self.out.code.here(), pc));
        }
    }

    fn is_step(&self) -> bool {
        self.variant.is_step()
    }

    fn swap_in_guest_r11(&mut self) {
        if !std::mem::replace(&mut self.r11_is_guest, true) {
            self.out.code.spill(slot::OUTCOME_CURSOR, R11);
            self.out.code.reload(R11, slot::R11);
        }
    }

    fn swap_in_log(&mut self) {
        if std::mem::take(&mut self.r11_is_guest) {
            self.out.code.spill(slot::R11, R11);
            self.out.code.reload(R11, slot::OUTCOME_CURSOR);
        }
    }

    /// The next thing emitted stands for the instruction at `pc`, and takes `length` bytes if it
    /// is a copy.
    fn linear_site(&mut self, pc: Address, length: usize) {
        let host = self.out.code.here();
        if self.linear_at != Some((host, pc)) {
            let (r11_is_guest, spilled) = (self.r11_is_guest, SpilledRegisters::Nothing);
            self.out.sites.push(FaultSite { host, pc, linear: true, r11_is_guest, spilled });
        }
        self.linear_at = Some((host + length as u32, pc + length as u64));
    }

    fn site(&mut self, pc: Address, spilled: SpilledRegisters) {
        let (host, r11_is_guest) = (self.out.code.here(), self.r11_is_guest);
        self.out.sites.push(FaultSite { host, pc, linear: false, r11_is_guest, spilled });
        self.linear_at = None;
    }

    fn spill_rax_and_rcx(&mut self) {
        self.out.code.spill(slot::RAX, RAX);
        self.out.code.spill(slot::RCX, RCX);
    }

    fn add_exit(&mut self, pc: Address, reason: ExitReason) -> u32 {
        self.out.exits.push(TranslatedExit { pc, reason });
        self.placement.first_exit + self.out.exits.len() as u32 - 1
    }

    fn exit(&mut self, pc: Address, reason: ExitReason) {
        self.swap_in_log();
        let number = self.add_exit(pc, reason);
        exit_stub(&mut self.out.code, number);
    }

    fn go_to(&mut self, target: Address) {
        if self.is_step() {
            return self.exit(target, ExitReason::Continue);
        }
        self.swap_in_log();
        let site = self.out.code.jump(None, STUBS);
        self.out.links.push((site, target));
    }
}

/// The first thing in the stub arena: a jump to the exit routine, which is out of direct reach.
pub(crate) const LEAVE: u32 = STUBS;
/// The stub that an indirect branch reaches when no landing pad matches.
pub(crate) const MISS: u32 = STUBS + 16;

pub(crate) fn exit_stub(code: &mut Assembler, number: u32) {
    code.store_dword(MemoryOperand::absolute(slot::EXIT), number);
    code.jump(None, LEAVE);
}
