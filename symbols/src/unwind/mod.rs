//! Walking a thread's stack, recovering each caller's registers on the way.
//!
//! A register that the callee was free to overwrite is unknown in the caller, never stale. The walk
//! ends even on a smashed stack, because the stack pointer may fall only so many times. Where call
//! frame information is missing, the branch log says who the caller is.

pub mod call_frames;
mod frame_address;
mod guess;

use crate::machine::{BytecodeOperation, Operations};
use crate::storage::BitHolder;
use crate::target::read_word;
use crate::variables::entry_values;
use crate::{Address, CodePoint, Program, SourceLocation, Target, TargetRegister};

const CALLEE_SAVED: [usize; 6] = [3, 5, 12, 13, 14, 15];
const RSP: usize = 4;
const RBP: usize = 5;
const MOST_STACK_SWITCHES: u32 = 256;
const MOST_FRAMES: u32 = 1 << 22;

/// One call in progress, with the registers that it will have when it next runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Activation {
    pub pc: Address,
    general: [Option<u64>; 16],
    /// How many are inside it.
    depth: usize,
    /// Stopped by the debugger or a signal, so `pc` is not a return address.
    pub interrupted: bool,
}

pub(crate) struct UnwindStep {
    pub cfa: Option<Address>,
    pub caller: Option<Activation>,
    is_signal_frame: bool,
}

impl Activation {
    fn innermost(target: &dyn Target) -> Option<Activation> {
        let register = |index| Some(target.register(TargetRegister::General(index as u8))? as u64);
        let pc = Address(target.register(TargetRegister::Rip)? as u64);
        let general = std::array::from_fn(register);
        Some(Activation { pc, general, depth: 0, interrupted: true })
    }

    /// A return address may lie in the next line, or even the next function.
    pub fn code_address(&self) -> Address {
        Address(self.pc.0.wrapping_sub(u64::from(!self.interrupted)))
    }

    pub fn step(&self, program: &Program, thread: &dyn Target) -> UnwindStep {
        let view = FrameView { program, thread, activation: self, depth: 0 };
        let rules = program.unwind_rules(self.code_address());
        let rules =
            rules.or_else(|| guess::evident_rules(program, &view, self.pc, self.interrupted));
        if rules.is_none()
            && let Some(step) = self.step_by_log(program, thread)
        {
            return step;
        }
        let rules = rules.unwrap_or_else(|| guess::likely_rules(&view, self.pc, self.interrupted));
        let is_signal_frame = rules.is_signal_frame;
        let Ok(cfa) = rules.cfa.run_for_word(&view) else {
            let stuck = UnwindStep { cfa: None, caller: None, is_signal_frame };
            return self.step_by_log(program, thread).unwrap_or(stuck);
        };
        let mut general = [None; 16];
        CALLEE_SAVED.iter().for_each(|&index| general[index] = self.general[index]);
        general[RSP] = Some(cfa);
        let mut pc = None;
        for (register, rule) in rules.saved {
            let value =
                rule.and_then(|rule| Operations::constant(cfa).then(rule).run_for_word(&view).ok());
            match register {
                TargetRegister::General(index) => general[usize::from(index)] = value,
                TargetRegister::Rip => pc = value,
                _ => {}
            }
        }
        let caller = pc.filter(|&pc| pc != 0 || is_signal_frame).map(|pc| Activation {
            pc: Address(pc),
            general,
            depth: self.depth + 1,
            interrupted: is_signal_frame,
        });
        UnwindStep { cfa: Some(Address(cfa)), caller, is_signal_frame }
    }

    /// `None` if the log does not lead to this call, as after a switch of stacks.
    fn step_by_log(&self, program: &Program, thread: &dyn Target) -> Option<UnwindStep> {
        let log = thread.logged_calls()?;
        let inner = self.depth.checked_sub(1).map(|depth| log.calls.get(depth));
        if inner.is_some_and(|call| call.is_none_or(|call| call.return_address != self.pc)) {
            return None;
        }
        let Some(call) = log.calls.get(self.depth) else {
            return log.is_whole.then_some(UnwindStep {
                cfa: None,
                caller: None,
                is_signal_frame: false,
            });
        };
        let mut general = [None; 16];
        general[RSP] = call.cfa.map(|cfa| cfa.0);
        let (pc, depth) = (call.return_address, self.depth + 1);
        let mut caller = Activation { pc, general, depth, interrupted: false };
        // What the callee saved is lost. But a frame pointer is at a known distance from its CFA.
        let rule = program.unwind_rules(caller.code_address()).and_then(|rules| rules.simple_cfa);
        if let Some((TargetRegister::RBP, distance)) = rule {
            let cfa = log.calls.get(depth).and_then(|call| call.cfa);
            caller.general[RBP] = cfa.map(|cfa| cfa.0.wrapping_sub(distance as u64));
        }
        Some(UnwindStep { cfa: call.cfa, caller: Some(caller), is_signal_frame: false })
    }
}

/// A thread as one of its frames sees it.
pub(crate) struct FrameView<'a> {
    pub program: &'a Program,
    pub thread: &'a dyn Target,
    pub activation: &'a Activation,
    /// How many callers have been asked for entry values on the way here.
    pub depth: u32,
}

impl Target for FrameView<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        self.thread.read(address, buffer)
    }

    fn register(&self, register: TargetRegister) -> Option<u128> {
        match register {
            TargetRegister::General(index) => {
                Some((*self.activation.general.get(usize::from(index))?)?.into())
            }
            TargetRegister::Rip => Some(self.activation.pc.0.into()),
            TargetRegister::FsBase | TargetRegister::GsBase => self.thread.register(register),
            _ => (self.activation.depth == 0).then(|| self.thread.register(register))?,
        }
    }

    fn register_on_entry(&self, register: TargetRegister) -> Option<u128> {
        entry_values::from_caller(self, register)
    }
}

/// One line of a backtrace. Inlined calls have frames too, which share their caller's registers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    /// The next instruction: in all but the innermost frame, usually a return address.
    pub pc: Address,
    /// Constant during a call, and greater in callers, so it identifies the call.
    pub cfa: Option<Address>,
    pub return_address: Option<Address>,
    pub function: Option<String>,
    pub location: Option<SourceLocation>,
    /// Whether the function was inlined into that of the next frame.
    pub inlined: bool,
    /// The kernel's frame between a signal handler and the code that it interrupted.
    pub is_signal_frame: bool,
    /// Where names are looked up. Set its `returned_from` after a `finish`, for `$return`.
    pub point: CodePoint,
    pub(crate) activation: Activation,
}

/// A call in progress, without the names and lines of a [`Frame`]. Needs no debug info.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UnwoundCall {
    pub pc: Address,
    pub cfa: Option<Address>,
    pub return_address: Option<Address>,
}

impl Program {
    fn activations<'a>(
        &'a self,
        thread: &'a dyn Target,
    ) -> impl Iterator<Item = (Activation, UnwindStep)> + 'a {
        let mut next = Activation::innermost(thread);
        let (mut switches, has_go) = (0, self.go_module().is_some());
        let walk = std::iter::from_fn(move || {
            let current = next.take()?;
            let step = current.step(self, thread);
            // Go makes every goroutine seem to have been called from the second byte of this.
            let is_outermost = || {
                has_go
                    && self.symbol_at(current.pc).is_some_and(|(it, offset)| {
                        offset == 1 && it.linkage_name().starts_with("runtime.goexit")
                    })
            };
            next = step.caller.clone().filter(|_| !is_outermost()).filter(|caller| {
                let stacks = caller.general[RSP].zip(current.general[RSP]);
                switches += u32::from(stacks.is_some_and(|(outer, inner)| outer <= inner));
                let repeats =
                    caller.pc == current.pc && stacks.is_some_and(|(outer, inner)| outer == inner);
                !repeats && switches <= MOST_STACK_SWITCHES
            });
            Some((current, step))
        });
        walk.take(MOST_FRAMES as usize)
    }

    /// The thread's real calls, innermost first. The first is all that stepping needs.
    pub fn calls<'a>(&'a self, thread: &'a dyn Target) -> impl Iterator<Item = UnwoundCall> + 'a {
        self.activations(thread).map(|(activation, step)| UnwoundCall {
            pc: activation.pc,
            cfa: step.cfa,
            return_address: step.caller.map(|caller| caller.pc),
        })
    }

    /// The thread's backtrace, innermost first, unwound as it is consumed.
    pub fn frames<'a>(&'a self, thread: &'a dyn Target) -> impl Iterator<Item = Frame> + 'a {
        self.activations(thread).flat_map(|(activation, step)| {
            let address = activation.code_address();
            let mut sources = self.frames_at(address);
            if step.is_signal_frame {
                let function = Some("<signal handler called>".to_owned());
                sources = vec![crate::SourceFrame { function, ..Default::default() }];
            }
            sources.into_iter().enumerate().map(move |(inline_depth, source)| Frame {
                pc: activation.pc,
                cfa: step.cfa,
                return_address: step.caller.as_ref().map(|caller| caller.pc),
                function: source.function,
                location: source.location,
                inlined: source.inlined,
                is_signal_frame: step.is_signal_frame,
                point: CodePoint { address, inline_depth, returned_from: None },
                activation: activation.clone(),
            })
        })
    }

    /// Where a frame's register is: still in the register, or where a callee has saved it.
    pub(crate) fn holder_of(
        &self,
        thread: &dyn Target,
        frame: &Frame,
        register: TargetRegister,
    ) -> Option<BitHolder> {
        let mut holder = BitHolder::Register(register);
        for (activation, step) in self.activations(thread).take(frame.activation.depth) {
            let rules = self.unwind_rules(activation.code_address());
            let mut saved = rules.filter(|_| register != TargetRegister::RSP)?.saved.into_iter();
            if let Some((_, rule)) = saved.find(|(it, _)| *it == register) {
                let mut rule = rule?;
                rule.0.pop_if(|last| *last == BytecodeOperation::Load(8))?;
                let view = FrameView { program: self, thread, activation: &activation, depth: 0 };
                let address = Operations::constant(step.cfa?.0).then(rule).run_for_word(&view);
                holder = BitHolder::Memory(Address(address.ok()?));
            }
        }
        Some(holder)
    }

    /// What the stack pointer and the callee-saved registers hold at a frame's `ret`.
    pub(crate) fn registers_for_return(
        &self,
        thread: &dyn Target,
        frame: &Frame,
    ) -> Option<Vec<(TargetRegister, u64)>> {
        let step = frame.activation.step(self, thread);
        let (caller, top) = (step.caller?, step.cfa?.0.wrapping_sub(8));
        if step.is_signal_frame || read_word(thread, top, 0).ok()? != caller.pc.0 {
            return None;
        }
        let saved =
            |index: usize| Some((TargetRegister::General(index as u8), caller.general[index]?));
        CALLEE_SAVED.into_iter().map(saved).chain([Some((TargetRegister::RSP, top))]).collect()
    }

    pub(crate) fn view<'a>(&'a self, thread: &'a dyn Target, frame: &'a Frame) -> FrameView<'a> {
        FrameView { program: self, thread, activation: &frame.activation, depth: 0 }
    }
}
