//! The run loop: enters translated code, and deals with every exit that needs no outside help.

mod inheritance;
mod probes;
mod recover;
mod transcribing;
mod translations;

use iced_x86::{Decoder, DecoderError, DecoderOptions, Instruction, InstructionInfoFactory};
use rustc_hash::FxHashMap;
use ttd_trace_format::{Address, Branches, CodeVersion, FileId, InputKind, Span, Tick};

use crate::cache::{Cache, FAULT_EXIT, FileDigest, MISS_EXIT};
use crate::classify::{InstructionFlow, flow_of, shows_flags};
use crate::cpu::{Cpu, flag, reg};
use crate::fault::GuestFault;
use crate::features::{Feature, Unused};
use crate::host::Errno;
use crate::layout::{EngineMemory, OPERAND, RESERVED};
use crate::log::BranchLog;
use crate::page_table::PageTable;
use crate::reciprocals::{self, Reciprocals};
use crate::space::Space;
use crate::summary::Summariser;
use crate::translate::{ExitReason, Instrumentation, Ordinary, Translation, TranslationVariant};
use crate::xsave::XsaveFeatures;
use crate::{emulate, switch};

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("cannot reserve the code cache at {at} ({0}); raise `ulimit -v` if it is set", at = RESERVED.start)]
    Reserve(Errno),
    #[error("cannot make the code cache executable; a security policy forbids generated code")]
    NotExecutable,
}

/// Why the guest stopped. Unless said otherwise, it is about to execute the instruction at `pc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The instruction would tick, and the budget is spent or [`crate::interrupt`] was called.
    Tick,
    /// A step is done, or a run has just set the trap flag.
    Stepped,
    /// A run has just passed a `pause`. It comes only after [`Engine::stop_after_pauses`].
    Paused,
    Syscall,
    Input(InputKind),
    /// The instruction shows the guest its flags, some of which processors leave differently. Log
    /// an event, which holds them, and run again. See [`Engine::stop_at_flag_reads`].
    ReadsFlags,
    /// The instruction faulted. A repeated one keeps the progress that it made.
    Fault(GuestFault),
    /// The instruction traps, and the guest's handler must see `next` as its address.
    Trap {
        fault: GuestFault,
        next: Address,
    },
    /// The instruction has a probe, or will touch watched memory. The next run goes past it.
    Probe,
    /// The instruction may touch shared memory, and has not been tried.
    SharedAccess,
    /// The code lies in shared memory. Bring the shadow up to date, then run again.
    SharedCode,
    Unsupported(&'static str),
}

pub struct Engine {
    pub space: Space,
    /// What `xsave` and `xrstor` cover.
    pub features: XsaveFeatures,
    /// If set, gathers the code that runs and that no stored file holds.
    pub code_versions: Option<Vec<CodeVersion>>,
    /// After [`Self::note_features`], gathers each feature as the guest first uses it.
    pub new_features: Vec<Feature>,
    /// What the mapped files hold. Only the translations of these pass from one image to another.
    pub contents: FxHashMap<FileId, FileDigest>,
    inherited_blocks: usize,
    region: EngineMemory,
    cache: Cache,
    log: BranchLog,
    translation: Translation,
    factory: InstructionInfoFactory,
    ordinary: Ordinary,
    instrumentation: Instrumentation,
    summariser: Summariser,
    page_table: PageTable,
    /// Where a transcript is written, if one is.
    transcript: Option<Span>,
    /// The instruction whose probes were last reported.
    probed: Option<(Tick, Address)>,
    /// The code for which [`Stop::SharedCode`] was last returned.
    synchronised: Option<Address>,
    /// Where the guest stands after the event that the last [`Stop::ReadsFlags`] asked for.
    flags_logged: Option<(Tick, Address)>,
}

impl Engine {
    /// The caller must route the [`crate::FAULT_SIGNALS`] to [`crate::claim_fault`].
    pub fn new() -> Result<Self, SetupError> {
        let mut region = EngineMemory::map().map_err(SetupError::Reserve)?;
        switch::prepare(&mut region).map_err(SetupError::Reserve)?;
        let cache = Cache::new(&mut region).ok_or(SetupError::NotExecutable)?;
        Ok(Self {
            space: Space::default(),
            features: XsaveFeatures::AVX,
            code_versions: None,
            new_features: Vec::new(),
            contents: FxHashMap::default(),
            inherited_blocks: 0,
            region,
            cache,
            log: BranchLog::default(),
            translation: Translation::default(),
            factory: InstructionInfoFactory::new(),
            ordinary: Ordinary::default(),
            instrumentation: Instrumentation::default(),
            summariser: Summariser::default(),
            page_table: PageTable::default(),
            transcript: None,
            probed: None,
            synchronised: None,
            flags_logged: None,
        })
    }

    /// Call before anything runs.
    pub fn note_features(&mut self) {
        self.instrumentation.unused = Unused::all();
    }

    /// Call before anything runs.
    pub fn stop_after_pauses(&mut self) {
        self.instrumentation.stops_after_pause = true;
    }

    /// Asks for [`Stop::ReadsFlags`]. Call before anything runs.
    pub fn stop_at_flag_reads(&mut self) {
        self.instrumentation.stops_at_flag_reads = true;
    }

    /// Makes `rcpps` and its kin give another processor's results. Call before anything runs.
    pub fn use_reciprocals(&mut self, table: Reciprocals) {
        self.instrumentation.reciprocals = (!table.fits_this_processor()).then_some(table);
    }

    pub fn tick(&self) -> Tick {
        self.log.tick
    }

    /// Turns the clock back, for a caller that has put the guest back. The log is forgotten.
    pub fn set_clock(&mut self, tick: Tick) {
        self.branches().clear();
        (self.log.tick, self.probed) = (tick, None);
    }

    /// The targets of indirect branches so far, in the order of their ids.
    pub fn known_targets(&self) -> &[Address] {
        &self.log.targets
    }

    /// Goes on with the log of a stored state. Call before anything of the image runs.
    pub fn resume_log(
        &mut self,
        tick: Tick,
        targets: impl Iterator<Item = Address>,
        open: Branches,
    ) {
        self.log = BranchLog::resumed(tick, targets.collect(), open);
    }

    /// What has been logged since the caller last cleared it.
    pub fn branches(&mut self) -> &mut Branches {
        self.log.branches(&mut self.region)
    }

    /// Shows `take` the same, and clears it. The targets are those of its second argument.
    #[inline(always)]
    pub fn hand_over_branches(&mut self, take: impl FnOnce(&Branches, &[u8])) {
        self.log.hand_over(&mut self.region, take);
    }

    /// Advances the clock for an event.
    #[inline]
    pub fn count_event(&mut self) {
        self.log.count_event();
    }

    /// Runs for at most `budget` ticks, and perhaps stops with [`Stop::Tick`] sooner.
    pub fn run(&mut self, cpu: &mut Cpu, budget: u64) -> Stop {
        self.log.open(&mut self.region, budget);
        let passing = self.probed == Some((self.log.tick, cpu.pc));
        let stop = self.execute(
            cpu,
            if passing { TranslationVariant::PastProbe } else { TranslationVariant::Normal },
        );
        self.log.close(&mut self.region);
        self.transcribe_stop(stop, cpu.pc);
        stop
    }

    /// Runs one instruction, ignoring probes.
    pub fn step(&mut self, cpu: &mut Cpu) -> Stop {
        self.note_intricate_writes(cpu);
        self.step_as(cpu, TranslationVariant::Step)
    }

    /// Steps an instruction whose only access is its explicit operand, with `operand` in place of
    /// the memory at `address`. [`Stop::SharedAccess`] says that it has no such form.
    pub fn step_redirected(&mut self, cpu: &mut Cpu, address: Address, operand: &mut [u8]) -> Stop {
        // Keep the alignment, on which some instructions fault.
        let buffer = OPERAND + (address.0 % 64) as u32;
        self.region.slots().operand = buffer.into();
        self.region.put(buffer, operand);
        let stop = self.step_as(cpu, TranslationVariant::Redirected);
        operand.copy_from_slice(self.region.bytes(buffer, operand.len()));
        stop
    }

    /// Executes the instruction of a [`Stop::Input`] on this processor.
    pub fn sample(&mut self, cpu: &mut Cpu) -> Stop {
        self.step_as(cpu, TranslationVariant::Sample)
    }

    fn step_as(&mut self, cpu: &mut Cpu, variant: TranslationVariant) -> Stop {
        loop {
            self.log.open(&mut self.region, 1);
            let stop = self.execute(cpu, variant);
            self.log.close(&mut self.region);
            self.transcribe_stop(stop, cpu.pc);
            if stop != Stop::Tick {
                return stop;
            }
        }
    }

    /// The instruction at `pc`, or the fault that fetching it meets.
    pub fn instruction_at(&self, pc: Address) -> Result<Instruction, GuestFault> {
        let mut bytes = [0; 15];
        let fetched = self.space.fetch(pc, &mut bytes);
        let mut decoder =
            Decoder::with_ip(64, &bytes[..fetched.length], pc.0, DecoderOptions::NONE);
        let instruction = decoder.decode();
        match (decoder.last_error(), fetched.beyond) {
            (DecoderError::NoMoreBytes, Some(fault)) => Err(fault),
            _ => Ok(instruction),
        }
    }

    #[inline]
    fn execute(&mut self, cpu: &mut Cpu, mut variant: TranslationVariant) -> Stop {
        let stepping = variant.is_step();
        loop {
            let known = self.cache.find(cpu.pc, variant);
            let host = match known.map_or_else(|| self.translate(cpu.pc, variant), Ok) {
                Ok(host) => host,
                Err(stop) => return stop,
            };
            let number = switch::enter(&mut self.region, cpu, host);
            if number == FAULT_EXIT {
                return self.recover_from_fault(cpu);
            }
            self.take_back_r11(cpu);
            if !stepping {
                variant = TranslationVariant::Normal;
            }
            if number == MISS_EXIT {
                match self.follow_missed_branch(cpu, stepping) {
                    Some(stop) => return stop,
                    None => continue,
                }
            }
            let exit = self.cache.exit(number);
            cpu.pc = exit.pc;
            match exit.reason {
                ExitReason::Continue if stepping => return Stop::Stepped,
                ExitReason::Continue => {}
                ExitReason::Paused => return Stop::Paused,
                ExitReason::Syscall => return Stop::Syscall,
                ExitReason::Input(kind) => return Stop::Input(kind),
                ExitReason::Stale => {
                    self.retire_stale(exit.pc);
                    if !stepping && self.probed == Some((self.log.now(&mut self.region), exit.pc)) {
                        variant = TranslationVariant::PastProbe;
                    }
                }
                ExitReason::Access if stepping => return Stop::SharedAccess,
                ExitReason::Probe | ExitReason::Access => match self.examine(cpu) {
                    Some(stop) => return stop,
                    None => variant = TranslationVariant::PastProbe,
                },
                ExitReason::Special => match self.special(cpu) {
                    Stop::Stepped if !stepping && cpu.flags & flag::TRAP == 0 => {}
                    stop => return stop,
                },
            }
        }
    }

    /// After an exit at which `r11` was the log pointer.
    #[inline]
    fn take_back_r11(&mut self, cpu: &mut Cpu) {
        let slots = self.region.slots();
        slots.outcome_cursor = std::mem::replace(&mut cpu.general[reg::R11], slots.r11);
    }

    fn special(&mut self, cpu: &mut Cpu) -> Stop {
        let instruction = match self.instruction_at(cpu.pc) {
            Ok(instruction) => instruction,
            Err(fault) => return Stop::Fault(fault),
        };
        let next = Address(instruction.next_ip());
        let finish = |cpu: &mut Cpu, result: Result<(), GuestFault>| {
            result.map(|()| cpu.pc = next).map_or_else(Stop::Fault, |()| Stop::Stepped)
        };
        if let Some(table) = &self.instrumentation.reciprocals
            && reciprocals::covers(&instruction)
        {
            let result = table.execute(&instruction, cpu);
            return finish(cpu, result);
        }
        let flow = if shows_flags(&instruction) {
            InstructionFlow::Emulated
        } else {
            flow_of(&instruction)
        };
        if self.instrumentation.stops_at_flag_reads && shows_flags(&instruction) {
            let now = self.log.now(&mut self.region);
            if self.flags_logged != Some((now, cpu.pc)) {
                self.flags_logged = Some((now + 1, cpu.pc));
                return Stop::ReadsFlags;
            }
        }
        match flow {
            InstructionFlow::Emulated => {
                let result = emulate::execute(&instruction, cpu, self.features);
                finish(cpu, result)
            }
            InstructionFlow::Trap if instruction.mnemonic() == iced_x86::Mnemonic::Int1 => {
                Stop::Trap { fault: GuestFault::debug(next, false), next }
            }
            InstructionFlow::Trap
                if instruction.op_count() == 1 && instruction.immediate8() == 4 =>
            {
                Stop::Trap { fault: GuestFault::OVERFLOW, next }
            }
            InstructionFlow::Trap => Stop::Trap { fault: GuestFault::BREAKPOINT, next },
            InstructionFlow::Unsupported(what) => Stop::Unsupported(what),
            _ => Stop::Fault(GuestFault::illegal(cpu.pc)),
        }
    }
}
