//! Finds the first failed assertion of a test binary, long before its framework exits with an error.
//!
//! Each framework has a function that every failure passes through. It is found by its symbol, and
//! its arguments are read by their layout, so the framework needs no debug info.

mod calls;
mod catch2;
mod doctest;
mod go_testing;
mod googletest;
mod libtest;
mod operands;
mod texts;
mod thrown;

use std::sync::Arc;

use ttd_symbols::{Frame, SourceLocation};
use ttd_trace_format::{Position, Span};

pub use self::operands::ComparedPart;
use super::error::{Result, SessionError};
use super::failure::is_in_file;
use super::lines::CALL_LENGTHS;
use super::{Arrival, Breakpoint, Failure, Session, Where};
use crate::worker::search::SearchTarget;

/// An assertion's frame lies within this many of the function that reports it.
const MOST_FRAMES: usize = 1000;
/// What the C++ frameworks say in the place of a value that they cannot print.
const UNPRINTED: [&str; 2] = ["{?}", "-byte object <"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Framework {
    Googletest,
    Catch2,
    Doctest,
    GoTesting,
    Libtest,
}

/// An assertion that made a test fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedAssertion {
    /// It is not yet safe to print.
    pub message: Option<Arc<str>>,
    /// When the framework was told. The failure's own position is earlier if the assertion's line
    /// had been left by then, as that of a mock's expectation has.
    pub reported_at: Position,
    /// The flag in which the framework then kept the outcome, if no branch led to the report.
    pub outcome: Option<Span>,
    line: Option<SourceLocation>,
    framework: Framework,
}

/// What a framework knows of a failure at the moment when it reports it.
#[derive(Default)]
struct Report {
    message: Option<String>,
    /// A path as the compiler was given it, and a line.
    place: Option<(String, u32)>,
    outcome: Option<Span>,
}

/// Whether a function is the body of a test, by the name that a C++ framework's macro gives it.
pub fn is_test_body(function: &str) -> bool {
    const PARTS: [&str; 5] = [
        "::TestBody",
        "C_A_T_C_H_T_E_S_T_",
        "C_A_T_C_H____T_E_S_T____",
        "CATCH2_INTERNAL_TE",
        "DOCTEST_ANON_",
    ];
    PARTS.iter().any(|part| function.contains(part))
}

impl Session {
    /// `None`, with the cursor anywhere, if no test failed or the first to do so crashed. Rust's
    /// tests are not looked for here, since they fail by panicking.
    pub(super) fn go_to_failed_test(&mut self) -> Result<Option<Arrival>> {
        for find in [
            Self::go_to_googletest_failure,
            Self::go_to_catch2_failure,
            Self::go_to_doctest_failure,
            Self::go_to_go_failure,
        ] {
            if let Some(mut arrival) = find(self)? {
                if let Some(failure) = &mut arrival.failure {
                    self.add_unprinted_values(failure)?;
                }
                return Ok(Some(arrival));
            }
        }
        Ok(None)
    }

    /// A framework cannot print a type that has no printer, but the debug info describes it.
    fn add_unprinted_values(&mut self, failure: &mut Failure) -> Result<()> {
        if !failure.message().is_some_and(|text| UNPRINTED.iter().any(|it| text.contains(it))) {
            return Ok(());
        }
        let (position, thread, frame) = (self.position(), self.thread, self.frame);
        let parts = self.go_to_comparison(failure)?;
        self.go_to(position, None)?;
        (self.thread, self.frame) = (thread, frame);
        if let Failure::Test(assertion) = failure
            && let [
                ComparedPart::Memory { path, text: left, .. },
                ComparedPart::Memory { text: right, .. },
            ] = &parts[..]
            && let Some(message) = &mut Arc::make_mut(assertion).message
        {
            *message =
                format!("{message}\nthey first differ at {path}: {left} against {right}").into();
        }
        Ok(())
    }

    /// From the moment of a report, selects the frame of its assertion.
    fn arrive_at_assertion(&mut self, framework: Framework, report: Report) -> Result<Arrival> {
        let (mut reported_at, mut line) = (self.position(), None);
        let frames = self.innermost_frames()?;
        let named = report.place.as_ref().and_then(|(file, line)| {
            let is_there = |at: &SourceLocation| at.line == *line && is_in_file(at, file);
            frames.iter().position(|frame| frame.location.as_ref().is_some_and(is_there))
        });
        if let Some((file, number)) = report.place.clone().filter(|_| named.is_none()) {
            line = self.go_back_to_line(file, number)?;
        }
        if line.is_none() {
            let body =
                frames.iter().position(|it| it.function.as_deref().is_some_and(is_test_body));
            let own = frames.iter().position(|frame| self.is_own(frame));
            let unnamed = if report.place.is_some() { own.or(body) } else { body.or(own) };
            self.frame = named.or(unnamed).unwrap_or(0);
            if named.is_some() && report.outcome.is_none() {
                self.go_back_to_call_by_own_code(&frames, None)?;
                reported_at = self.position();
            }
        }
        self.arrive_in_selected_frame(framework, report, reported_at, line)
    }

    fn arrive_in_selected_frame(
        &self,
        framework: Framework,
        Report { message, outcome, .. }: Report,
        reported_at: Position,
        line: Option<SourceLocation>,
    ) -> Result<Arrival> {
        let assertion = FailedAssertion {
            message: message.map(|text| text.trim().into()),
            reported_at,
            outcome,
            line: line.clone().or(self.frame()?.location),
            framework,
        };
        Ok(Arrival { failure: Some(Failure::Test(assertion.into())), line })
    }

    /// Leaves the framework for the instruction that called it, and keeps the selected frame. What
    /// led there is then the test's own branch, and nothing that the framework did afterwards.
    fn go_back_to_call_by_own_code(
        &mut self,
        frames: &[Frame],
        only_if: Option<&str>,
    ) -> Result<()> {
        let Some(own) = frames.iter().position(|frame| self.is_own(frame)) else { return Ok(()) };
        let (caller, selected) = (&frames[own], self.frame);
        let calls = CALL_LENGTHS.map(|length| (caller.pc - length).into());
        let calls = Vec::from_iter(calls);
        let image_index = self.replay.image_index.clone();
        let mut calls = Breakpoint::on(&image_index.sites(|_| Ok(calls.clone()))?, None)?;
        calls = match only_if {
            Some(text) => {
                let condition = self.cursor.program().compile_condition(caller.point, text);
                calls.only_if(Some(condition.map_err(SessionError::in_expression(text))?))
            }
            None => calls.only_in(self.thread),
        };
        let target = SearchTarget { probes: calls.probes, ..SearchTarget::default() };
        if selected >= own && self.go_back_to(&target)? {
            self.frame = selected - own + caller.point.inline_depth;
        }
        Ok(())
    }

    /// `None`, with the cursor where it was, if the line has no code or has not run.
    fn go_back_to_line(&mut self, file: String, line: u32) -> Result<Option<SourceLocation>> {
        let image_index = self.replay.image_index.clone();
        let sites = match image_index.sites_of(&Where::Line { file, line }) {
            Err(SessionError::Lookup(_)) => return Ok(None),
            sites => sites?,
        };
        let found = sites.first().and_then(|site| site.source().location);
        let target = Breakpoint::on(&sites, None)?.probes;
        let target = SearchTarget { probes: target, ..SearchTarget::default() };
        if found.as_ref().is_none_or(|at| at.line != line) || !self.go_back_to(&target)? {
            return Ok(None);
        }
        let here = sites.iter().find(|site| site.point.address == self.position().pc);
        self.frame = here.map_or(0, |site| site.point.inline_depth);
        Ok(found)
    }

    fn innermost_frames(&self) -> Result<Vec<Frame>> {
        Ok(self.view()?.frames().take(MOST_FRAMES).collect())
    }

    fn innermost_own_frame(&self) -> Result<Option<Frame>> {
        Ok(self.view()?.frames().take(MOST_FRAMES).find(|frame| self.is_own(frame)))
    }
}
