//! Finds the moment at which a process failed, which may be well before its end: by then a handler
//! has reported the crash, a panic has unwound the stack, or `main` has returned.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use ttd_symbols::{CodePoint, Frame, Program, SourceLocation, Symbol};
use ttd_text::Untrusted;
use ttd_trace_format::{Address, Ending, Event, Position, SignalCause, ThreadId, Verdict};

use super::error::{Missing, Result};
use super::handlers::SignalDelivery;
use super::{Arrival, Breakpoint, Direction, FailedAssertion, Session, rust_panic};
use crate::recording::{describe_ending, signal_name};
use crate::worker::search::SearchTarget;

const PANIC_STATUS: u8 = 101;
const THROW: &str = "__cxa_throw";
const END_OF_CATCH: &str = "__cxa_end_catch";
const PERSONALITY: &str = "__gxx_personality_v0";
const TERMINATIONS: &[&str] = &["std::terminate", "__gnu_cxx::__verbose_terminate_handler"];
/// One of these is on the stack of a terminate handler, whichever way it was called.
const BELOW_TERMINATION: &[&str] = &["std::terminate", PERSONALITY];
const ASSERTIONS: &[&str] = &["__assert_fail", "__glibcxx_assert_fail"];
/// The runtime's own frames lie within this many of the top of a stack.
const RUNTIME_FRAMES: usize = 64;
/// How many characters of a message a sentence has room for.
const MESSAGE_SHOWN: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Signal {
        number: u8,
        /// The one that an instruction faulted on.
        address: Option<Address>,
        /// Where it came. The failure's own position is earlier if the stack is smashed by then.
        position: Position,
        /// If a handler caught it, how the process then ended.
        reported: Option<Ending>,
    },
    /// C's `assert`, which aborts.
    Assertion,
    /// An assertion of a test framework.
    Test(Arc<FailedAssertion>),
    Exception,
    /// A test framework caught it, and said this of it. That is not yet safe to print.
    ExceptionInTest(Option<Arc<str>>),
    /// With its message, if that is text. It is not yet safe to print.
    Panic(Option<Arc<str>>),
    Exit(u8),
    ReturnFromMain(u8),
    Deadlock,
    Timeout,
    /// The record ends for some other reason.
    Other(Ending),
}

/// The ways in which a program leaves many calls at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwinding {
    Throw,
    /// Rust's or Go's.
    Panic,
}

impl Failure {
    /// A word for scripts.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Signal { .. } => "signal",
            Self::Assertion | Self::Test(_) => "assertion",
            Self::Exception | Self::ExceptionInTest(_) => "exception",
            Self::Panic(_) => "panic",
            Self::Exit(_) | Self::ReturnFromMain(_) => "exit",
            Self::Deadlock => "deadlock",
            Self::Timeout => "timeout",
            Self::Other(_) => "incomplete",
        }
    }

    /// What the program itself said of it. It is not yet safe to print.
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Panic(message) | Self::ExceptionInTest(message) => message.as_deref(),
            Self::Test(assertion) => assertion.message.as_deref(),
            _ => None,
        }
    }

    /// Whether no one thread is to blame.
    pub fn concerns_all_threads(&self) -> bool {
        matches!(self, Self::Deadlock | Self::Timeout | Self::Other(_))
    }
}

/// A phrase that follows the program's name, on one line and safe to print.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Signal { number, address, reported, .. } => {
                let name = signal_name(number);
                let other_ending = reported.filter(|&ending| ending != Ending::Signalled(number));
                match (address, other_ending) {
                    (Some(address), _) => write!(f, "crashed with {name} at address {address}")?,
                    (None, Some(_)) => write!(f, "crashed with {name}")?,
                    (None, None) => f.write_str(&describe_ending(Ending::Signalled(number)))?,
                }
                match other_ending.map(describe_ending) {
                    Some(ending) => write!(f, "; its handler ran, and then it {ending}"),
                    None => Ok(()),
                }
            }
            Self::Assertion => f.write_str("failed an assertion"),
            Self::Exception => f.write_str("threw an exception that nothing caught"),
            Self::Test(_) => write_with(f, "failed an assertion", self.message()),
            Self::ExceptionInTest(_) => {
                write_with(f, "threw an exception that failed a test", self.message())
            }
            Self::Panic(_) => write_with(f, "panicked", self.message()),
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

/// Writes a phrase, and then the lines of a message as one.
fn write_with(f: &mut fmt::Formatter<'_>, phrase: &str, message: Option<&str>) -> fmt::Result {
    let mut line = String::new();
    for part in message.iter().flat_map(|it| it.lines()).map(str::trim).filter(|it| !it.is_empty())
    {
        if !line.is_empty() {
            line.push_str(if line.ends_with(':') { " " } else { "; " });
        }
        line.push_str(part);
    }
    match line.char_indices().nth(MESSAGE_SHOWN) {
        _ if line.is_empty() => f.write_str(phrase),
        Some((cut, _)) => write!(f, "{phrase}: {}…", Untrusted::from(&line[..cut])),
        None => write!(f, "{phrase}: {}", Untrusted::from(&line)),
    }
}

/// Whether a line is in the file that a program names, by the path that its compiler was given.
pub(super) fn is_in_file(line: &SourceLocation, file: &str) -> bool {
    let is_step = |part: &Component<'_>| matches!(part, Component::CurDir | Component::ParentDir);
    let tail: Vec<_> = Path::new(file).components().rev().take_while(|it| !is_step(it)).collect();
    Path::new(&*line.file).ends_with(PathBuf::from_iter(tail.into_iter().rev()))
}

pub(super) fn is_named(full: &str, name: &str) -> bool {
    let full = full.split('(').next().unwrap_or(full);
    full.strip_suffix(name).is_some_and(|path| path.is_empty() || path.ends_with("::"))
}

/// By the symbol tables alone, since reading all of a program's debug info takes long.
pub(super) fn entries_of(program: &Program, names: &[&str]) -> Vec<CodePoint> {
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
        self.replay.recording.image(self.start().image).map_or(Ending::Lost, |image| image.ending)
    }

    /// It is hit wherever one begins, whether or not that is then caught.
    pub fn breakpoint_at(&self, unwinding: Unwinding) -> Result<Breakpoint> {
        let names = match unwinding {
            Unwinding::Throw => vec![THROW, "__cxa_rethrow"],
            Unwinding::Panic => [rust_panic::BEGINNINGS, &["runtime.gopanic"]].concat(),
        };
        Breakpoint::on(
            &self.replay.image_index.sites(|program| Ok(entries_of(program, &names)))?,
            None,
        )
    }

    /// How the process ended, unless it exited or went on to another program.
    pub(super) fn abrupt_end(&self) -> Option<Failure> {
        Some(match self.ending() {
            Ending::Exited(_) | Ending::Executed => return None,
            Ending::Signalled(number) => match self.last_event().and_then(SignalDelivery::of) {
                Some(fatal) if fatal.number == number => self.failure_by(&fatal, None),
                _ => {
                    Failure::Signal { number, address: None, position: self.end(), reported: None }
                }
            },
            Ending::Deadlocked => Failure::Deadlock,
            Ending::TimedOut => Failure::Timeout,
            other => Failure::Other(other),
        })
    }

    fn failure_by(&self, signal: &SignalDelivery, reported: Option<Ending>) -> Failure {
        let SignalDelivery { event, number, code, address, cause } = *signal;
        let is_access = cause == SignalCause::Fault
            && [libc::SIGSEGV, libc::SIGBUS].contains(&number.into())
            && code != libc::SI_KERNEL;
        let position = Position { tick: event.tick, pc: event.pc, ..self.start() };
        Failure::Signal { number, address: is_access.then_some(address), position, reported }
    }

    /// The event that is about to happen at the cursor, if it is the last or is a signal.
    pub fn decisive_event(&self) -> Result<Option<Event>> {
        let (here, mut found) = (self.position(), None);
        if here == self.end() {
            return Ok(self.last_event().copied());
        }
        self.replay.recording.scan_events(
            self.replay.recording.image(here.image)?,
            |event, _| {
                let is_here = (event.tick, event.pc) == (here.tick, here.pc);
                found = SignalDelivery::of(event).filter(|_| is_here).map(|signal| signal.event);
                event.tick < here.tick
            },
        )?;
        Ok(found)
    }

    /// Also selects the thread and the frame that failed.
    pub(super) fn go_to_failure(&mut self) -> Result<Arrival> {
        let ending = self.ending();
        let has_passed = self.replay.recording.run().verdict() == Verdict::Pass;
        let has_not_failed = |session: &Self| {
            let program = session.replay.recording.program_name(session.start().image);
            Err(Missing::Failure { program, name: session.replay.recording.name(), ending }.into())
        };
        let ended_well = ending == Ending::Exited(0) && has_passed;
        if ended_well
            || ending == Ending::Executed && !self.replay.image_index.handlers.may_be_in_crash()
        {
            return has_not_failed(self);
        }
        if let Some(arrival) = self.go_to_failed_test()? {
            return Ok(arrival);
        }
        self.go_to(self.end(), None)?;
        let reported = self.reported_signal(ending)?;
        if ending == Ending::Executed && reported.is_none() {
            return has_not_failed(self);
        }
        let abrupt = reported.map(|it| self.failure_by(&it, Some(ending))).or(self.abrupt_end());
        let (position, is_abort) = match abrupt {
            Some(Failure::Signal { number, position, .. }) => {
                (position.clamp(self.start(), self.end()), i32::from(number) == libc::SIGABRT)
            }
            _ => (self.end(), false),
        };
        self.go_to(position, None)?;
        if let Some(arrival) = self.go_to_panic(abrupt.is_none())? {
            return Ok(arrival);
        }
        self.go_to(position, None)?;
        let failure = if is_abort && self.stack_holds(ASSERTIONS)? {
            Failure::Assertion
        } else if (is_abort || self.stack_holds(BELOW_TERMINATION)?) && self.go_to_throw()? {
            Failure::Exception
        } else {
            self.go_to(position, None)?;
            self.go_to_own_code_before(ending, abrupt)?
        };
        self.select_own_frame()?;
        Ok(failure.into())
    }

    fn go_to_own_code_before(
        &mut self,
        ending: Ending,
        abrupt: Option<Failure>,
    ) -> Result<Failure> {
        match (abrupt, ending) {
            (None, Ending::Exited(status)) => self.go_to_cause_of_exit(status),
            (Some(failure), _) if failure.concerns_all_threads() => {
                self.select_thread_in_own_code().map(|()| failure)
            }
            (failure, _) => {
                // A smashed stack or a wild jump leaves no frame to show.
                if !self.select_own_frame()? {
                    let target = SearchTarget { thread: Some(self.thread), ..self.own_code() };
                    self.go_back_to(&target)?;
                }
                Ok(failure.unwrap_or(Failure::Other(ending)))
            }
        }
    }

    /// A panic that aborts, or whose hook ends the process, is still on the stack.
    fn go_to_panic(&mut self, has_exited: bool) -> Result<Option<Arrival>> {
        if self.stack_holds(rust_panic::BEGINNINGS)? {
            self.go_back_to_call(rust_panic::BEGINNINGS, Some(self.thread))?;
            self.go_to_first_panic().map(Some)
        } else if has_exited && self.ending() == Ending::Exited(PANIC_STATUS) {
            self.go_to_fatal_panic()
        } else {
            Ok(None)
        }
    }

    /// From the end of `terminate`. False, with the cursor anywhere, if no exception led there.
    fn go_to_throw(&mut self) -> Result<bool> {
        let thread = Some(self.thread);
        // A handler may throw and catch again, in order to print. For `noexcept` the unwinder
        // calls it with no `terminate` between, so its caller is found by the stack.
        let has_terminated = self.go_back_to_call_on_stack(PERSONALITY)?
            || self.go_back_to_call(TERMINATIONS, thread)?;
        // `terminate` is also called with no exception in flight, as for a thread never joined.
        Ok(has_terminated
            && self.go_back_to_call(&[THROW, END_OF_CATCH], thread)?
            && self.innermost_functions()?.first().is_some_and(|name| name.ends_with(THROW)))
    }

    fn go_to_cause_of_exit(&mut self, status: u8) -> Result<Failure> {
        if self.select_own_frame()? {
            return Ok(Failure::Exit(status));
        }
        let program = self.cursor.program();
        let mains = entries_of(program, &["main"]).into_iter();
        let own_code = &self.replay.recording.options().own_code;
        let statements = mains.flat_map(|entry| program.statements_of_function(entry.address));
        let own = statements.filter(|statement| own_code.contains(&statement.location.file));
        let addresses =
            own.filter(|it| !self.closes_block(it.address, &it.location)).map(|own| own.address);
        let in_main = SearchTarget {
            addresses: addresses.collect(),
            thread: Some(self.thread),
            ..SearchTarget::default()
        };
        if self.go_back_to(&in_main)? {
            return Ok(Failure::ReturnFromMain(status));
        }
        let anywhere = self.own_code();
        self.go_back_to(&anywhere).map(|_| Failure::Exit(status))
    }

    /// Whether a line is only a closing brace, where compilers put the epilogue and destructors.
    pub(super) fn closes_block(&self, address: Address, at: &SourceLocation) -> bool {
        let source = self.source_at(address, &at.file);
        let line = source.as_ref().and_then(|source| source.line(at.line));
        line.is_some_and(|line| line.split("//").next().is_some_and(|code| code.trim() == "}"))
    }

    fn select_thread_in_own_code(&mut self) -> Result<()> {
        let running = self.thread;
        let others: Vec<ThreadId> = self.cursor.threads().iter().map(|thread| thread.id).collect();
        // A harness's `main` only waits for the thread of its test.
        for allows_harness in [false, true] {
            for &thread in [running].iter().chain(&others) {
                self.select_thread(thread)?;
                if self.select_own_frame()? && (allows_harness || !self.is_harness_main()?) {
                    return Ok(());
                }
            }
        }
        self.select_thread(running)
    }

    /// Whether the selected frame is the `main` that the compiler writes for Rust's tests.
    fn is_harness_main(&self) -> Result<bool> {
        let is_main = self.frame()?.function.is_some_and(|name| is_named(&name, "main"));
        Ok(is_main && self.stack_holds(&["test::test_main_static"])?)
    }

    pub(super) fn innermost_functions(&self) -> Result<Vec<String>> {
        Ok(self.view()?.frames().take(RUNTIME_FRAMES).filter_map(|frame| frame.function).collect())
    }

    pub(super) fn stack_holds(&self, names: &[&str]) -> Result<bool> {
        let functions = self.innermost_functions()?;
        Ok(functions.iter().any(|function| names.iter().any(|name| is_named(function, name))))
    }

    pub(super) fn go_back_to_call(
        &mut self,
        names: &[&str],
        thread: Option<ThreadId>,
    ) -> Result<bool> {
        let sites = self.replay.image_index.sites(|program| Ok(entries_of(program, names)))?;
        let probes = Breakpoint::on(&sites, None)?.probes;
        Ok(!probes.is_empty()
            && self.go_back_to(&SearchTarget { probes, thread, ..SearchTarget::default() })?)
    }

    /// Goes to the entry of a call that has not returned, past later calls of the same function.
    fn go_back_to_call_on_stack(&mut self, name: &str) -> Result<bool> {
        let view = self.view()?;
        let is_it = |frame: &Frame| frame.function.as_ref().is_some_and(|it| is_named(it, name));
        let call = view.frames().take(RUNTIME_FRAMES).find(is_it).and_then(|frame| frame.cfa);
        while call.is_some() && self.go_back_to_call(&[name], Some(self.thread))? {
            if self.frame()?.cfa == call {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn go_back_to(&mut self, target: &SearchTarget) -> Result<bool> {
        let hit = self.nearest(target, self.position(), Direction::Backward)?;
        hit.map_or(Ok(false), |(hit, _)| self.go_to(hit.position, None).map(|()| true))
    }
}
