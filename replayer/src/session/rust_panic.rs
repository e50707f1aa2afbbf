//! Finds the Rust panic that a process failed by, with its message and its line.
//!
//! Both are read from the program's memory, since a hook or a test harness may keep them from the
//! output. The standard library has no debug info for its types, so their shapes are relied on.

use std::sync::Arc;

use ttd_engine::reg;
use ttd_symbols::{Frame, SourceLocation};
use ttd_trace_format::{Address, Span, ThreadId};

use super::error::Result;
use super::failure::{entries_of, is_in_file, is_named};
use super::{Arrival, Direction, Failure, Session};
use crate::worker::search::{Probe, SearchTarget};

/// Every panic begins here, with the stack still whole, by the names of newer and older releases.
pub(super) const BEGINNINGS: &[&str] = &["panic_with_hook", "rust_panic_with_hook"];
/// Unwinding begins here. `resume_unwind` calls only this.
const UNWINDING: &str = "rust_panic";
/// It takes the payload as its argument.
const RESUMPTION: &str = "resume_unwind";
/// Unwinding ends here. Its argument is the exception, which holds the payload.
const CATCH: &str = "__rust_panic_cleanup";
/// It formats the message for the hook, and returns it as a `&dyn Any`.
const GET_PAYLOAD: &[&str] = &["PanicPayload>::get", "BoxMeUp>::get"];
/// The standard library's and Tokio's words in a panic that only passes on an earlier one.
const ECHOES: &[&str] = &[
    ": Any { .. }",
    ": PoisonError { .. }",
    ": JoinError::Panic(",
    "a scoped thread panicked",
    "instance has previously been poisoned",
];
/// Those in a panic on a closed channel, which is an echo if a panic ended another thread.
const CLOSED_CHANNELS: &[&str] = &[": RecvError", ": SendError"];
const LONGEST_MESSAGE: u64 = 1 << 16;
const LONGEST_PATH: u64 = 4096;
/// A panic's line, and its test's function, lie within this many frames of it.
pub(super) const MOST_FRAMES: usize = 10_000;

impl Session {
    /// Goes back to the panic that made the process exit. `None`, with the cursor anywhere, if no
    /// panic did.
    pub(super) fn go_to_fatal_panic(&mut self) -> Result<Option<Arrival>> {
        let (failed, end) = (self.failed_rust_tests()?, self.position());
        if !failed.is_empty()
            && let Some(arrival) = self.go_to_first_failed_rust_test(&failed)?
        {
            return Ok(Some(arrival));
        }
        if failed.is_empty()
            && !self.select_own_frame()?
            && self.go_back_to_uncaught(Some(self.thread))?
        {
            return self.go_to_first_panic().map(Some);
        }
        self.go_to(end, None)?;
        if !self.go_back_to_call(BEGINNINGS, None)? {
            let has_unwound = self.go_back_to_call(&[UNWINDING], None)?;
            self.select_own_frame()?;
            return Ok(has_unwound.then(|| Failure::Panic(None).into()));
        }
        self.go_to_first_panic().map(Some)
    }

    /// From the beginning of a panic, goes back past those that only follow from an earlier one.
    pub(super) fn go_to_first_panic(&mut self) -> Result<Arrival> {
        loop {
            let (position, thread) = (self.position(), Some(self.thread));
            // A destructor panicked during unwinding, and this is the abort that follows.
            if self.stack_holds(&["panic_in_cleanup"])?
                && self.go_back_to_call(BEGINNINGS, thread)?
            {
                self.go_back_to_call(BEGINNINGS, thread)?;
                continue;
            }
            let follows = self.stack_holds(&["panic_cannot_unwind"])? || self.is_in_hook()?;
            if follows && self.go_back_to_call(BEGINNINGS, thread)? {
                continue;
            }
            let message = self.panic_message(self.thread)?;
            self.go_to(position, None)?;
            let says = |words: &[&str]| {
                message.as_ref().is_some_and(|text| words.iter().any(|it| text.contains(it)))
            };
            // Tokio catches a task's panic, and its code counts as the program's own.
            let seeks_thread = says(CLOSED_CHANNELS) || says(ECHOES) && !says(&[": JoinError"]);
            if seeks_thread && self.go_back_to_uncaught(None)? {
                continue;
            }
            self.go_to(position, None)?;
            if !says(ECHOES) || !self.go_back_to_call(BEGINNINGS, None)? {
                let line = self.select_frame_that_panicked()?;
                return Ok(Arrival { failure: Some(Failure::Panic(message)), line });
            }
        }
    }

    /// Goes to the beginning of the latest panic that unwound a whole thread, even if it was caught and
    /// resumed on the way. False, with the cursor anywhere, if there is none.
    fn go_back_to_uncaught(&mut self, thread: Option<ThreadId>) -> Result<bool> {
        loop {
            if !self.go_back_to_call(&[UNWINDING], thread)? {
                return Ok(false);
            } else if !self.will_be_caught_by_own_code()? {
                break;
            }
        }
        while !self.stack_holds(BEGINNINGS)? {
            if !self.go_back_to_resumed_unwinding()? {
                return Ok(false);
            }
        }
        self.go_back_to_call(BEGINNINGS, Some(self.thread))
    }

    /// The standard library catches what reaches the top of a thread, above all own code.
    fn will_be_caught_by_own_code(&self) -> Result<bool> {
        let view = self.view()?;
        let catches =
            |frame: &Frame| frame.function.as_ref().is_some_and(|it| it.contains("::catch_unwind"));
        let frames = view.frames().take(MOST_FRAMES);
        Ok(frames.skip_while(|frame| !catches(frame)).any(|frame| self.is_own(&frame)))
    }

    /// From an unwinding that `resume_unwind` began, to the one that its payload was caught from.
    fn go_back_to_resumed_unwinding(&mut self) -> Result<bool> {
        if !self.go_back_to_call(&[RESUMPTION], Some(self.thread))? {
            return Ok(false);
        }
        let payload = self.view()?.registers().general[reg::RDI];
        while self.go_back_to_call(&[CATCH], None)? {
            let exception = self.cursor.words::<12>(self.view()?.registers().general[reg::RDI])?;
            if exception.is_some_and(|words| words.contains(&payload)) {
                return self.go_back_to_call(&[UNWINDING], Some(self.thread));
            }
        }
        Ok(false)
    }

    /// Whether the panic that begins here is inside another's hook.
    fn is_in_hook(&self) -> Result<bool> {
        let functions = self.innermost_functions()?;
        let is_beginning = |it: &&String| BEGINNINGS.iter().any(|name| is_named(it, name));
        Ok(functions.iter().filter(is_beginning).count() > 1)
    }

    /// Runs on until the message has been formatted. `None` if the payload is not text.
    fn panic_message(&mut self, thread: ThreadId) -> Result<Option<Arc<str>>> {
        let program = self.cursor.program();
        let [getters, later] = [GET_PAYLOAD, &[BEGINNINGS, &[UNWINDING]].concat()]
            .map(|names| Vec::from_iter(entries_of(program, names).iter().map(|it| it.address)));
        let go_on_to = |session: &mut Self, wanted: &[Address]| -> Result<bool> {
            let probes = wanted.iter().chain(&later).map(|&address| Probe::at(address)).collect();
            let target = SearchTarget { probes, thread: Some(thread), ..SearchTarget::default() };
            match session.nearest(&target, session.position(), Direction::Forward)? {
                Some((hit, finder)) if wanted.contains(&hit.position.pc) => {
                    session.go_to(hit.position, finder).map(|()| true)
                }
                _ => Ok(false),
            }
        };
        if !go_on_to(self, &getters)? {
            return Ok(None);
        }
        let Some([caller]) = self.cursor.words(self.view()?.registers().general[reg::RSP])? else {
            return Ok(None);
        };
        if !go_on_to(self, &[Address(caller)])? {
            return Ok(None);
        }
        let general = self.view()?.registers().general;
        let (payload, vtable) = (general[reg::RAX], general[reg::RDX]);
        let text = match self.cursor.words(vtable)? {
            // A `&str` needs no drop.
            Some([0, 16]) => self.cursor.words::<2>(payload)?,
            // The order of a `String`'s fields varies, but not that length <= capacity < pointer.
            Some([1..=u64::MAX, 24]) => self.cursor.words::<3>(payload)?.map(|mut fields| {
                fields.sort();
                [fields[2], fields[0]]
            }),
            _ => None,
        };
        let Some([start, length]) = text else { return Ok(None) };
        let bytes = self.cursor.read(Span::new(Address(start), length.min(LONGEST_MESSAGE)))?;
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        Ok(match length > LONGEST_MESSAGE {
            true => (!text.is_empty()).then(|| format!("{text}…").into()),
            false => (text.len() as u64 == length).then(|| text.into()),
        })
    }

    /// The file and the line of the `Location` among the arguments of a panic's beginning. Which
    /// argument it is varies with the release, and with link-time optimisation.
    fn panic_location(&self) -> Result<Option<(String, u32)>> {
        let general = self.view()?.registers().general;
        for address in [reg::RDX, reg::RSI, reg::RCX, reg::R8, reg::RDI].map(|it| general[it]) {
            if self.cursor.binary_at(Address(address)).is_some()
                && let Some([file, length @ 0..LONGEST_PATH, line_and_column]) =
                    self.cursor.words(address)?
                && let Ok(file) =
                    String::from_utf8(self.cursor.read(Span::new(Address(file), length))?)
                && file.ends_with(".rs")
            {
                return Ok(Some((file, line_and_column as u32)));
            }
        }
        Ok(None)
    }

    /// Selects the frame of the line that Rust names: under `#[track_caller]`, a caller's. Returns
    /// that line, which the debug info may not give where optimised checks share one call.
    fn select_frame_that_panicked(&mut self) -> Result<Option<SourceLocation>> {
        self.select_own_frame()?;
        let Some((file, line)) = self.panic_location()? else { return Ok(None) };
        let view = self.view()?;
        let is_in_file = |at: &SourceLocation| is_in_file(at, &file);
        let (mut innermost, mut nearest) = (None, None);
        for (index, frame) in view.frames().take(MOST_FRAMES).enumerate() {
            let location = match &frame.location {
                Some(at) if self.is_own(&frame) => Some(at.clone()),
                // A call that several lines share has no line, but the rest of its function has.
                None if innermost.is_none() && !is_standard(&frame) => {
                    let statements = view.program().statements_of_function(frame.point.address);
                    let at = statements.into_iter().map(|it| it.location).find(is_in_file);
                    let mut located = frame.clone();
                    located.location = at.map(|at| SourceLocation { line, ..at });
                    located.location.clone().filter(|_| self.is_own(&located))
                }
                _ => None,
            };
            let Some(at) = location else { continue };
            let first = *innermost.get_or_insert(index);
            if is_in_file(&at) && at.line == line {
                nearest = Some((index, at));
                break;
            } else if is_in_file(&at) && nearest.is_none() {
                nearest = Some((first, SourceLocation { line, column: 0, ..at }));
            }
        }
        Ok(nearest.map(|(index, at)| {
            self.frame = index;
            at
        }))
    }
}

fn is_standard(frame: &Frame) -> bool {
    let name = frame.function.as_deref().unwrap_or_default().trim_start_matches('<');
    ["std::", "core::", "alloc::"].iter().any(|library| name.starts_with(library))
}
