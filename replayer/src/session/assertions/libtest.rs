//! Rust's test harness. A test fails by panicking, by returning an error, or by not panicking when
//! it should. Only the list that the harness prints at its end says which tests failed.

use ttd_engine::reg;
use ttd_symbols::{Frame, Program};
use ttd_trace_format::{Address, Position, Span, Stream};

use super::operands::ComparedPart;
use super::{Framework, Report};
use crate::session::error::Result;
use crate::session::failure::entries_of;
use crate::session::rust_panic::BEGINNINGS;
use crate::session::{Arrival, Breakpoint, OutputLine, Session};
use crate::worker::search::SearchTarget;

const HARNESS: &[&str] = &["test::test_main_static", "test::console::run_tests_console"];
/// It prints the error that a test returned.
const PRINT_ERROR: &str = "attempt_print_to_stderr";
const NO_PANIC: &str = "note: test did not panic as expected";
/// `assert_eq!` and `assert_ne!` call it with their kind and a reference to each operand.
const ASSERT_FAILED: &str = "core::panicking::assert_failed";
const IN_CALL: &[&str] = &["*left", "*right"];
/// The names that those macros, and the libraries that copy them, give the operands.
const IN_MACRO: &[&str] = &["*left_val", "*right_val"];

pub struct FailedTest {
    /// Without its crate.
    name: String,
    /// What the harness printed under its name.
    lines: Vec<String>,
}

impl FailedTest {
    fn lacks_panic(&self) -> bool {
        self.lines.iter().any(|line| line.starts_with(NO_PANIC))
    }

    /// Whether a function is the test, or a closure in it.
    fn holds(&self, function: &str) -> bool {
        let path = function.split("::{").next().unwrap_or_default();
        path.split_once("::").is_some_and(|(_crate, name)| name == self.name)
    }
}

fn listed_failures(output: &[OutputLine]) -> Vec<FailedTest> {
    let lines = output.iter().filter(|line| line.stream == Stream::Output);
    let lines = Vec::from_iter(lines.map(|line| line.text.as_str()));
    let Some(heading) = lines.iter().rposition(|line| *line == "failures:") else {
        return Vec::new();
    };
    let test = |name: &str| {
        let title = format!("---- {name} stdout ----");
        let own = lines[..heading].iter().skip_while(|line| **line != title).skip(1);
        let own = own.take_while(|line| !line.ends_with(" stdout ----"));
        FailedTest { name: name.into(), lines: own.map(|line| line.to_string()).collect() }
    };
    lines[heading + 1..].iter().map_while(|line| line.strip_prefix("    ")).map(test).collect()
}

impl Session {
    /// Empty unless this is a test binary.
    pub(in crate::session) fn failed_rust_tests(&mut self) -> Result<Vec<FailedTest>> {
        if entries_of(self.cursor.program(), HARNESS).is_empty() {
            return Ok(Vec::new());
        }
        Ok(listed_failures(&self.replay.output_lines()?.lines))
    }

    /// `None`, with the cursor anywhere, if no stack names one of the tests.
    pub(in crate::session) fn go_to_first_failed_rust_test(
        &mut self,
        tests: &[FailedTest],
    ) -> Result<Option<Arrival>> {
        let (calm, others): (Vec<_>, Vec<_>) = tests.iter().partition(|test| test.lacks_panic());
        let mut endings = Vec::from_iter(self.first_panic_or_error(&others)?);
        for test in calm {
            self.go_to(self.end(), None)?;
            if self.go_back_to_end_of(test)? {
                endings.push((self.position(), test));
            }
        }
        let Some((position, test)) = endings.into_iter().min_by_key(|it| it.0) else {
            return Ok(None);
        };
        self.go_to(position, None)?;
        let message = if test.lacks_panic() {
            Some("the test should have panicked, and did not".into())
        } else if self.stack_holds(BEGINNINGS)? {
            return self.go_to_first_panic().map(Some);
        } else {
            let error = self.returned_error(test)?;
            self.go_back_to_end_of(test)?;
            Some(error.map_or("the test returned an error".into(), |error| {
                format!("the test returned the error {error}")
            }))
        };
        let is_test = |frame: &Frame| frame.function.as_ref().is_some_and(|it| test.holds(it));
        self.frame = self.innermost_frames()?.iter().position(is_test).unwrap_or(0);
        let report = Report { message, ..Report::default() };
        self.arrive_in_selected_frame(Framework::Libtest, report, self.position(), None).map(Some)
    }

    /// For the first of the tests to panic or to return an error, the last time that it did so. A
    /// test may catch a panic, and one that passes may panic too.
    fn first_panic_or_error<'a>(
        &mut self,
        tests: &[&'a FailedTest],
    ) -> Result<Option<(Position, &'a FailedTest)>> {
        let names = [BEGINNINGS, &[PRINT_ERROR]].concat();
        let sites = self.replay.image_index.sites(|program| Ok(entries_of(program, &names)))?;
        let probes = Breakpoint::on(&sites, None)?.probes;
        let mut calls = SearchTarget { probes, ..SearchTarget::default() };
        let mut is_found = !tests.is_empty() && self.go_to_first(&calls)?;
        while is_found {
            if let Some(test) = self.running_test(tests)? {
                calls.thread = Some(self.thread);
                self.go_to(self.end(), None)?;
                while self.go_back_to(&calls)? && self.running_test(&[test])?.is_none() {}
                return Ok(Some((self.position(), test)));
            }
            is_found = self.go_on_to(&calls)?;
        }
        Ok(None)
    }

    fn running_test<'a>(&self, tests: &[&'a FailedTest]) -> Result<Option<&'a FailedTest>> {
        let view = self.view()?;
        let frames = view.frames().take(crate::session::rust_panic::MOST_FRAMES);
        let mut functions = frames.filter_map(|frame| frame.function);
        Ok(functions.find_map(|function| tests.iter().copied().find(|it| it.holds(&function))))
    }

    /// At the call that prints it. The harness keeps that from the output, unless it is told not to.
    fn returned_error(&mut self, test: &FailedTest) -> Result<Option<String>> {
        let (now, output) = (self.position(), self.replay.output_lines()?.lines);
        let printed = output.iter().filter(|it| it.stream == Stream::Error && it.position > now);
        let mut lines = test.lines.iter().rev().chain(printed.map(|line| &line.text));
        Ok(lines.find_map(|line| line.strip_prefix("Error: ")).map(Into::into))
    }

    /// Goes to the test's last instruction that is not on a closing brace.
    fn go_back_to_end_of(&mut self, test: &FailedTest) -> Result<bool> {
        let addresses = self.code_of_statements(self.cursor.program(), test);
        Ok(!addresses.is_empty()
            && self.go_back_to(&SearchTarget { addresses, ..SearchTarget::default() })?)
    }

    fn code_of_statements(&self, program: &Program, test: &FailedTest) -> Vec<Address> {
        let copies = program.find_function(&test.name).unwrap_or_default();
        let mut addresses = Vec::new();
        for copy in copies.iter().filter(|copy| test.holds(&copy.name)) {
            let mut code = program.frame_code_at(copy.entry.address).into_iter();
            for range in code.nth(copy.entry.inline_depth).unwrap_or_default() {
                let mut start = range.start;
                while start < range.end {
                    let end = program.line_at(start).map_or(start, |line| line.code.end);
                    let end = end.clamp(start + 1, range.end);
                    let frames = program.frames_at(start).into_iter();
                    let mut own = frames.filter(|it| it.function.as_ref() == Some(&copy.name));
                    let line = own.next().and_then(|frame| frame.location);
                    if line.is_some_and(|line| !self.closes_block(start, &line)) {
                        addresses.extend((start.0..end.0).map(Address));
                    }
                    start = end;
                }
            }
        }
        addresses
    }

    /// From the beginning of a panic, with the frame that panicked selected.
    pub(super) fn rust_operands(&mut self) -> Result<Vec<ComparedPart>> {
        let is_comparator = |name: &str| {
            name.strip_prefix(ASSERT_FAILED).is_some_and(|rest| !rest.starts_with('_'))
        };
        let frames = self.innermost_frames()?;
        let caller = frames.get(..self.frame).unwrap_or_default().iter().rev();
        let mut callees = caller.filter(|it| it.function.as_deref().is_some_and(is_comparator));
        let comparator = callees.find(|frame| !frame.inlined);
        let parts = self.compared_parts(IN_MACRO)?;
        let symbol = comparator.and_then(|it| self.cursor.program().symbol_at(it.point.address));
        let Some(((symbol, offset), frame)) = symbol.zip(comparator).filter(|_| parts.is_empty())
        else {
            return Ok(parts);
        };
        let (entry, name) = (frame.point.address - offset, symbol.name().to_owned());
        let (panic, thread) = (self.position(), Some(self.thread));
        let at = |address| SearchTarget { addresses: vec![address], thread, ..Default::default() };
        if self.go_back_to(&at(self.cursor.program().after_prologue(entry)))? {
            let parts = self.compared_parts(IN_CALL)?;
            if !parts.is_empty() {
                return Ok(parts);
            }
        }
        self.go_to(panic, None)?;
        if self.go_back_to(&at(entry))? { self.integers_named_in(&name) } else { Ok(Vec::new()) }
    }

    /// The standard library has its own copies of the function for some integers, with no types.
    fn integers_named_in(&self, function: &str) -> Result<Vec<ComparedPart>> {
        let name = function.strip_suffix('>').and_then(|it| it.rsplit([' ', '<']).next());
        let Some((sign @ ("i" | "u"), width)) = name.and_then(|it| it.split_at_checked(1)) else {
            return Ok(Vec::new());
        };
        let width = if width == "size" { Ok(64) } else { width.parse() };
        let Ok(width @ (8u64 | 16 | 32 | 64)) = width else { return Ok(Vec::new()) };
        let mut parts = Vec::new();
        for register in [reg::RSI, reg::RDX] {
            let span = Span::new(Address(self.register(register)?), width / 8);
            let Some(bits) = self.cursor.number_at(span.start.0, span.length)? else {
                return Ok(Vec::new());
            };
            let signed = (bits << (64 - width)) as i64 >> (64 - width);
            let text = if sign == "i" { signed.to_string() } else { bits.to_string() };
            parts.push(ComparedPart::Memory { path: String::new(), span, text });
        }
        Ok(parts)
    }
}
