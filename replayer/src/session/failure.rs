//! Finds the moment at which a process failed, which may be well before its end: by then a panic
//! has unwound the stack, or `main` has returned.

use std::fmt;

use ttd_symbols::{CodePoint, Program, Symbol};
use ttd_trace_format::{Address, Ending, EventKind, SignalCause, ThreadId, Verdict};

use super::error::{Result, SessionError};
use super::{Breakpoint, Direction, Session};
use crate::recording::{describe_ending, signal_name};
use crate::worker::search::Quarry;

const PANIC_STATUS: u8 = 101;
/// Every Rust panic that unwinds calls this, with the stack still whole.
const PANICS: &[&str] = &["rust_panic"];
/// Where a Rust program aborts because a panic met a frame that it may not unwind.
const FAILED_UNWINDS: &[&str] = &["panic_cannot_unwind", "panic_in_cleanup"];
const THROW: &str = "__cxa_throw";
const END_OF_CATCH: &str = "__cxa_end_catch";
const TERMINATIONS: &[&str] = &["std::terminate", "__gnu_cxx::__verbose_terminate_handler"];
const ASSERTIONS: &[&str] = &["__assert_fail", "__glibcxx_assert_fail"];
/// The runtime's own frames lie within this many of the top of a stack.
const RUNTIME_FRAMES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// `address` is the one that an instruction faulted on.
    Signal {
        number: u8,
        address: Option<Address>,
    },
    Assertion,
    Exception,
    Panic,
    Exit(u8),
    ReturnFromMain(u8),
    Deadlock,
    Timeout,
    /// The record ends for some other reason.
    Other(Ending),
}

impl Failure {
    /// A word for scripts.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Signal { .. } => "signal",
            Self::Assertion => "assertion",
            Self::Exception => "exception",
            Self::Panic => "panic",
            Self::Exit(_) | Self::ReturnFromMain(_) => "exit",
            Self::Deadlock => "deadlock",
            Self::Timeout => "timeout",
            Self::Other(_) => "incomplete",
        }
    }

    /// Whether no one thread is to blame.
    pub fn concerns_all_threads(self) -> bool {
        matches!(self, Self::Deadlock | Self::Timeout | Self::Other(_))
    }
}

/// A phrase that follows the program's name.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Signal { number, address: Some(address) } => {
                write!(f, "crashed with {} at address {address}", signal_name(number))
            }
            Self::Signal { number, .. } => f.write_str(&describe_ending(Ending::Signalled(number))),
            Self::Assertion => f.write_str("failed an assertion"),
            Self::Exception => f.write_str("threw an exception that nothing caught"),
            Self::Panic => f.write_str("panicked"),
            Self::Exit(status) => write!(f, "exited with status {status}"),
            Self::ReturnFromMain(status) => {
                write!(f, "returned from main, and exited with status {status}")
            }
            Self::Deadlock => f.write_str("deadlocked"),
            Self::Timeout => f.write_str("timed out"),
            Self::Other(ending) => f.write_str(&describe_ending(ending)),
        }
    }
}

fn is_named(full: &str, name: &str) -> bool {
    let full = full.split('(').next().unwrap_or(full);
    full.strip_suffix(name).is_some_and(|path| path.is_empty() || path.ends_with("::"))
}

/// By the symbol tables alone, since reading all of a program's debug info takes long.
fn entries_of(program: &Program, names: &[&str]) -> Vec<CodePoint> {
    let is_wanted = |symbol: &&Symbol| {
        names.iter().any(|name| {
            let last = name.rsplit("::").next().unwrap_or(name);
            symbol.linkage_name().contains(last) && is_named(symbol.name(), name)
        })
    };
    let entries = program.modules().iter().flat_map(|loaded| {
        let symbols = loaded.module.function_symbols().iter().filter(is_wanted);
        symbols.map(|symbol| loaded.bias.to_runtime(symbol.address).into())
    });
    entries.collect()
}

impl Session {
    fn ending(&self) -> Ending {
        self.recording.image(self.start().image).map_or(Ending::Lost, |image| image.ending)
    }

    /// How the process ended, unless it exited or went on to another program.
    pub(super) fn abrupt_end(&self) -> Option<Failure> {
        Some(match self.ending() {
            Ending::Exited(_) | Ending::Executed => return None,
            Ending::Signalled(number) => {
                let address = match self.last_event().map(|event| event.kind) {
                    Some(EventKind::Signal {
                        cause: SignalCause::Fault, address, code, ..
                    }) => {
                        let is_access = [libc::SIGSEGV, libc::SIGBUS].contains(&number.into());
                        (is_access && code != libc::SI_KERNEL).then_some(address)
                    }
                    _ => None,
                };
                Failure::Signal { number, address }
            }
            Ending::Deadlocked => Failure::Deadlock,
            Ending::TimedOut => Failure::Timeout,
            other => Failure::Other(other),
        })
    }

    pub(super) fn go_to_failure(&mut self) -> Result<Failure> {
        let ending = self.ending();
        let has_passed = self.recording.run().verdict() == Verdict::Pass;
        if ending == Ending::Executed || ending == Ending::Exited(0) && has_passed {
            let program = self.recording.program_name(self.start().image);
            return Err(SessionError::NotFound(format!(
                "{program} did not fail in {}: it {}. Try `end` in place of `failure`",
                self.recording.name(),
                describe_ending(ending)
            )));
        }
        self.go_to(self.end(), None)?;
        match (ending, self.abrupt_end()) {
            (Ending::Exited(status), _) => self.go_to_cause_of_exit(status),
            (_, Some(signal @ Failure::Signal { number, .. }))
                if i32::from(number) == libc::SIGABRT =>
            {
                Ok(self.go_to_cause_of_abort()?.unwrap_or(signal))
            }
            (_, Some(failure)) if failure.concerns_all_threads() => {
                self.select_thread_in_own_code()?;
                Ok(failure)
            }
            (_, failure) => {
                // A smashed stack or a wild jump leaves no frame to show.
                if !self.select_own_frame()? {
                    let quarry = Quarry { thread: Some(self.thread), ..self.own_code() };
                    self.go_back_to(&quarry)?;
                }
                Ok(failure.unwrap_or(Failure::Other(ending)))
            }
        }
    }

    fn go_to_cause_of_abort(&mut self) -> Result<Option<Failure>> {
        let thread = Some(self.thread);
        if self.stack_holds(ASSERTIONS)? {
            return Ok(Some(Failure::Assertion));
        }
        if self.stack_holds(FAILED_UNWINDS)? {
            self.go_back_to_call(PANICS, thread)?;
            return Ok(Some(Failure::Panic));
        }
        if self.stack_holds(&["rust_panic", "panic_fmt", "panic_nounwind_fmt"])? {
            return Ok(Some(Failure::Panic));
        }
        // `terminate` is also called with no exception in flight, as for a thread never joined.
        if self.go_back_to_call(TERMINATIONS, thread)?
            && self.go_back_to_call(&[THROW, END_OF_CATCH], thread)?
            && self
                .view()?
                .frames()
                .next()
                .and_then(|frame| frame.function)
                .is_some_and(|name| name.ends_with(THROW))
        {
            return Ok(Some(Failure::Exception));
        }
        self.go_to(self.end(), None).map(|()| None)
    }

    fn go_to_cause_of_exit(&mut self, status: u8) -> Result<Failure> {
        if status == PANIC_STATUS && self.go_back_to_call(PANICS, None)? {
            return Ok(Failure::Panic);
        }
        if self.select_own_frame()? {
            return Ok(Failure::Exit(status));
        }
        let program = self.cursor.program();
        let mains = entries_of(program, &["main"]).into_iter();
        let own_code = &self.recording.options().own_code;
        let statements = mains.flat_map(|entry| program.statements_of_function(entry.address));
        let own = statements.filter(|statement| own_code.contains(&statement.location.file));
        let addresses =
            own.filter(|statement| !self.closes_block(statement)).map(|own| Address(own.address.0));
        let in_main = Quarry {
            addresses: addresses.collect(),
            thread: Some(self.thread),
            ..Quarry::default()
        };
        if self.go_back_to(&in_main)? {
            return Ok(Failure::ReturnFromMain(status));
        }
        let anywhere = self.own_code();
        self.go_back_to(&anywhere).map(|_| Failure::Exit(status))
    }

    /// Whether its line is only a closing brace, where compilers put the epilogue and destructors.
    fn closes_block(&self, statement: &ttd_symbols::Statement) -> bool {
        let source = self.source_at(statement.address, &statement.location.file);
        let line = source.as_ref().and_then(|source| source.line(statement.location.line));
        line.is_some_and(|line| line.split("//").next().is_some_and(|code| code.trim() == "}"))
    }

    fn select_thread_in_own_code(&mut self) -> Result<()> {
        let running = self.thread;
        let others: Vec<ThreadId> = self.cursor.threads().iter().map(|thread| thread.id).collect();
        for thread in [running].into_iter().chain(others) {
            self.select_thread(thread)?;
            if self.select_own_frame()? {
                return Ok(());
            }
        }
        self.select_thread(running)
    }

    fn stack_holds(&self, names: &[&str]) -> Result<bool> {
        let view = self.view()?;
        let mut functions = view.frames().take(RUNTIME_FRAMES).filter_map(|frame| frame.function);
        Ok(functions.any(|function| names.iter().any(|name| is_named(&function, name))))
    }

    fn go_back_to_call(&mut self, names: &[&str], thread: Option<ThreadId>) -> Result<bool> {
        let sites = self.chronicle.sites(|program| Ok(entries_of(program, names)))?;
        let probes = Breakpoint::on(&sites, None)?.probes;
        self.go_back_to(&Quarry { probes, thread, ..Quarry::default() })
    }

    fn go_back_to(&mut self, quarry: &Quarry) -> Result<bool> {
        let hit = self.nearest(quarry, self.position(), Direction::Backward)?;
        hit.map_or(Ok(false), |(hit, _)| self.go_to(hit.position, None).map(|()| true))
    }
}
