//! Go's `testing` package, and Go's panics.
//!
//! Arguments are in `rax`, `rbx`, `rcx`, `rdi`, `rsi` and `r8`. A goroutine moves between threads, so
//! it is told by `r14`, which always points to it.

use std::ops::ControlFlow;

use rustc_hash::FxHashSet;
use ttd_engine::reg;
use ttd_symbols::Frame;
use ttd_trace_format::{Address, Span, Stream};

use super::calls::entries;
use super::operands::ComparedPart;
use super::{Framework, Report};
use crate::session::error::{Result, SessionError};
use crate::session::{Arrival, Failure, Session};
use crate::worker::search::SearchTarget;

/// It calls itself for the parent test. A `testing.T` that a test made to play with has none.
const FAIL: &str = "testing.(*common).Fail";
const FATAL_PANIC: &str = "runtime.fatalpanic";
const PANIC: &str = "runtime.gopanic";
/// A fault is made to look like a call of this.
const FAULT: &str = "runtime.sigpanic";
const HELPER: &str = "testing.(*common).Helper";
/// Each takes the message. Which one there is varies with the release.
const LOGS: &[&str] = &["testing.(*common).log", "testing.(*common).logDepth"];
const WITH_MESSAGE: [&str; 4] = ["Error", "Errorf", "Fatal", "Fatalf"];
/// It takes two `reflect.Value`s. Its last call for unequal values is for their first difference.
const DEEP_EQUAL: &str = "reflect.deepValueEqual";
const BYTES_EQUAL: &str = "runtime.memequal";
/// The flag of a `reflect.Value` that points to its data.
const IS_INDIRECT: u64 = 1 << 7;
/// A comparison is at most this many lines above the call that reports it.
const LINES_TO_REPORT: u32 = 3;
const RETURN_ADDRESS: &str = "*(unsigned long*)$rsp";

fn is_in(frame: &Frame, function: &str) -> bool {
    frame.function.as_deref() == Some(function)
}

impl Session {
    pub(super) fn go_to_go_failure(&mut self) -> Result<Option<Arrival>> {
        let calls = self.calls_of(&[FAIL, FATAL_PANIC], None)?;
        let mut is_found = self.go_to_first(&calls)?;
        while is_found {
            let frames = self.innermost_frames()?;
            if frames.iter().take(1).any(|it| is_in(it, FATAL_PANIC))
                || frames.get(1).is_some_and(|it| is_in(it, FAIL))
            {
                // A deferred function of the test's own may report a failure during a panic.
                let foreign = frames.iter().take_while(|frame| !self.is_own(frame));
                return match foreign.into_iter().any(|frame| is_in(frame, PANIC)) {
                    true => self.go_back_to_go_panic(&frames),
                    false => self.arrive_at_go_report(&frames).map(Some),
                };
            }
            is_found = self.go_on_to(&calls)?;
        }
        Ok(None)
    }

    fn is_this_goroutine(&self) -> Result<String> {
        Ok(format!("$r14 == {:#x}", self.register(reg::R14)?))
    }

    fn calls_by_goroutine(&self, names: &[&str], condition: &str) -> Result<SearchTarget> {
        self.calls_of(names, Some(&format!("{} && {condition}", self.is_this_goroutine()?)))
    }

    fn arrive_at_go_report(&mut self, frames: &[Frame]) -> Result<Arrival> {
        let (position, helpers) = (self.position(), self.go_helpers()?);
        let methods = frames.iter().map_while(|it| it.function.as_ref()?.strip_prefix("testing."));
        let has_message = Vec::from_iter(methods.filter_map(|name| name.rsplit('.').next()))
            .iter()
            .any(|method| WITH_MESSAGE.contains(method));
        let mut message = None;
        if has_message && self.go_back_to(&self.calls_by_goroutine(LOGS, "1")?)? {
            message = self.cursor.text_at(self.register(reg::RBX)?, self.register(reg::RCX)?)?;
            self.go_to(position, None)?;
        }
        let is_helper =
            |frame: &Frame| frame.function.as_ref().is_some_and(|it| helpers.contains(it));
        let test = frames.iter().position(|frame| self.is_own(frame) && !is_helper(frame));
        self.frame = test.or(frames.iter().rposition(|frame| self.is_own(frame))).unwrap_or(0);
        let report = Report { message: message.map(without_testify_labels), ..Report::default() };
        // A library of assertions compares for the test, and so has the branch that decided.
        let is_in_testing =
            |it: &Frame| it.function.as_ref().is_some_and(|it| it.starts_with("testing."));
        if frames.iter().take_while(|frame| !self.is_own(frame)).all(is_in_testing) {
            self.go_back_to_call_by_own_code(frames, Some(&self.is_this_goroutine()?))?;
        }
        self.arrive_in_selected_frame(Framework::GoTesting, report, self.position(), None)
    }

    /// The functions that have called `t.Helper` so far.
    fn go_helpers(&mut self) -> Result<FxHashSet<String>> {
        let mut calls = self.calls_of(&[HELPER], None)?;
        for probe in &mut calls.probes {
            let value = self.cursor.program().compile_value(probe.address.into(), RETURN_ADDRESS);
            probe.values.push(value.map_err(SessionError::in_expression(RETURN_ADDRESS))?.bytecode);
        }
        let mut callers = FxHashSet::default();
        self.each(&calls, self.start()..self.position(), |hit| {
            callers.extend(hit.values.into_iter().flatten());
            ControlFlow::Continue(())
        })?;
        let function = |caller: u128| {
            self.cursor.program().frames_at(Address(caller as u64) - 1).into_iter().next()?.function
        };
        Ok(callers.into_iter().filter_map(function).collect())
    }

    /// The stack still holds the panic, under any that followed from it. `None` for the runtime's
    /// own, as at a test's timeout.
    fn go_back_to_go_panic(&mut self, frames: &[Frame]) -> Result<Option<Arrival>> {
        let Some(first) = frames.iter().rposition(|frame| is_in(frame, PANIC)) else {
            return Ok(None);
        };
        let (callers, reported_at) = (&frames[first + 1..], self.position());
        let Some(caller) = callers.first().filter(|_| callers.iter().any(|it| self.is_own(it)))
        else {
            return Ok(None);
        };
        let from_caller = format!("{RETURN_ADDRESS} == {:#x}", caller.pc.0);
        let mut target = self.calls_by_goroutine(&[PANIC], &from_caller)?;
        if let Some(fault) = callers.iter().position(|frame| is_in(frame, FAULT))
            && let Some(faulted) = callers.get(fault + 1)
            && self.go_back_to(&target)?
        {
            let (addresses, thread) = (vec![faulted.pc], Some(self.thread));
            target = SearchTarget { addresses, thread, ..SearchTarget::default() };
        }
        self.go_back_to(&target)?;
        if self.select_own_frame()? && !callers.iter().any(|frame| is_in(frame, FAULT)) {
            let (frames, goroutine) = (self.innermost_frames()?, self.is_this_goroutine()?);
            self.go_back_to_call_by_own_code(&frames, Some(&goroutine))?;
        }
        // The runtime puts the value into words only as it prints it.
        let lines = self.replay.output_lines()?.lines;
        let mut printed =
            lines.iter().filter(|it| it.stream == Stream::Error && it.position > reported_at);
        let message = printed.find_map(|line| line.text.strip_prefix("panic: "));
        let message = message.and_then(|text| text.split(" [recovered").next());
        Ok(Some(Failure::Panic(message.map(Into::into)).into()))
    }

    /// A Go test compares for itself, so only a call of the library shows the operands.
    pub(super) fn go_operands(&mut self) -> Result<Vec<ComparedPart>> {
        let Some(reporter) = self.innermost_own_frame()? else { return Ok(Vec::new()) };
        let mut calls = self.calls_by_goroutine(&[DEEP_EQUAL], "1")?;
        if let Some((symbol, offset)) = self.cursor.program().symbol_at(reporter.pc) {
            let start = reporter.pc.0.wrapping_sub(offset);
            let from_reporter = format!("{RETURN_ADDRESS} - {start:#x} < {}", symbol.size);
            calls.probes.extend(self.calls_by_goroutine(&[BYTES_EQUAL], &from_reporter)?.probes);
        }
        if !self.go_back_to(&calls)? {
            return Ok(Vec::new());
        }
        let is_just_above = self.innermost_own_frame()?.is_some_and(|comparer| {
            let lines = reporter.location.zip(comparer.location);
            let distance = lines.and_then(|(below, above)| below.line.checked_sub(above.line));
            comparer.function == reporter.function
                && distance.is_some_and(|it| it <= LINES_TO_REPORT)
        });
        let general = self.view()?.registers().general;
        let [a, b, c, d, e, f] =
            [reg::RAX, reg::RBX, reg::RCX, reg::RDI, reg::RSI, reg::R8].map(|it| general[it]);
        let deep_equal = entries(self.cursor.program(), &[DEEP_EQUAL]);
        match deep_equal.iter().any(|entry| entry.address == self.position().pc) {
            _ if !is_just_above => Ok(Vec::new()),
            true if a == d && c & f & IS_INDIRECT != 0 => self.go_values_at([b, e], a, c & 31),
            true => Ok(Vec::new()),
            false => self.first_differing_bytes([[a, c], [b, c]]),
        }
    }

    /// Two values of a type, whose descriptor begins with their size, and of a `reflect.Kind`.
    fn go_values_at(
        &self,
        values: [u64; 2],
        descriptor: u64,
        kind: u64,
    ) -> Result<Vec<ComparedPart>> {
        const TRUTH: u64 = 1;
        const SIGNED: u64 = 2;
        const UNSIGNED: u64 = 7;
        const FLOAT32: u64 = 13;
        const FLOAT64: u64 = 14;
        const STRING: u64 = 24;
        let process = &self.cursor;
        if kind == STRING {
            let texts = process.words(values[0])?.zip(process.words(values[1])?);
            return texts.map_or(Ok(Vec::new()), |texts| self.first_differing_bytes(texts.into()));
        }
        let size = process.number_at(descriptor, 8)?;
        let (Some(size @ 1..=8), TRUTH..=FLOAT64) = (size, kind) else { return Ok(Vec::new()) };
        let numbers = process.number_at(values[0], size)?.zip(process.number_at(values[1], size)?);
        let Some((left, right)) = numbers.filter(|(left, right)| left != right) else {
            return Ok(Vec::new());
        };
        let text = |bits: u64| match kind {
            TRUTH => (bits != 0).to_string(),
            SIGNED..UNSIGNED => ((bits << (64 - 8 * size)) as i64 >> (64 - 8 * size)).to_string(),
            FLOAT32 => f32::from_bits(bits as u32).to_string(),
            FLOAT64 => f64::from_bits(bits).to_string(),
            _ => bits.to_string(),
        };
        let part = |(address, bits)| ComparedPart::Memory {
            path: String::new(),
            span: Span::new(Address(address), size),
            text: text(bits),
        };
        Ok(values.into_iter().zip([left, right]).map(part).collect())
    }
}

/// testify pads its lines, and adds the place and the test's name.
fn without_testify_labels(message: String) -> String {
    let Some((_, error)) = message.split_once("\tError Trace:") else { return message };
    let lines = error.lines().map(str::trim).skip_while(|line| !line.starts_with("Error:"));
    let lines = lines.filter(|line| !line.starts_with("Test:")).map(|line| {
        let unlabelled = line.strip_prefix("Error:").or(line.strip_prefix("Messages:"));
        unlabelled.unwrap_or(line).trim()
    });
    Vec::from_iter(lines).join("\n")
}
