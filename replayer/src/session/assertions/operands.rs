//! The operands of a failed comparison, narrowed to the first part in which they differ.

use ttd_symbols::{Frame, SourceLocation};
use ttd_trace_format::{Address, Span};

use super::{FailedAssertion, Framework};
use crate::session::error::{Result, SessionError};
use crate::session::{Breakpoint, Direction, Failure, Session, Where};
use crate::worker::search::SearchTarget;

/// One operand, or the part of it that differs.
#[derive(Clone, Debug)]
pub enum ComparedPart {
    /// All of it, as the selected frame names it.
    Expression(String),
    Memory {
        /// The way from the operand to the part, such as `[2].width`. Empty if that is not known.
        path: String,
        span: Span,
        /// It is not yet safe to print.
        text: String,
    },
}

/// A template of a C++ framework, which is compiled with the test and so has its debug info.
pub struct Comparator {
    pub function: &'static str,
    /// As expressions in its frame. A matcher has only one.
    pub operands: &'static [&'static str],
}

impl Session {
    /// From a failure that [`Self::visit`] has just found, goes to a moment and a frame in which the
    /// operands of its comparison can be read. Gives none, with the cursor where it was, if there
    /// was no comparison or optimisation has hidden it.
    pub fn go_to_comparison(&mut self, failure: &Failure) -> Result<Vec<ComparedPart>> {
        self.attempt(|session| {
            let (position, thread, frame) = (session.position(), session.thread, session.frame);
            let parts = match failure {
                Failure::Panic(Some(message)) if message.starts_with("assertion") => {
                    session.rust_operands()?
                }
                Failure::Test(assertion) => {
                    session.go_to(assertion.reported_at, None)?;
                    match assertion.framework {
                        Framework::Googletest => session.googletest_operands(assertion)?,
                        Framework::Catch2 => session.catch2_operands(assertion)?,
                        Framework::Doctest => session.doctest_operands(assertion)?,
                        Framework::GoTesting => session.go_operands()?,
                        Framework::Libtest => Vec::new(),
                    }
                }
                _ => Vec::new(),
            };
            if parts.is_empty() {
                session.go_to(position, None)?;
                (session.thread, session.frame) = (thread, frame);
            }
            Ok(parts)
        })
    }

    /// From the report, tries the nearest call of each comparator that the assertion made.
    pub(super) fn go_to_comparator(
        &mut self,
        assertion: &FailedAssertion,
        comparators: &[Comparator],
        direction: Direction,
    ) -> Result<Vec<ComparedPart>> {
        let image_index = self.replay.image_index.clone();
        let (thread, call) = (Some(self.thread), self.innermost_own_frame()?.map(|it| it.pc));
        for Comparator { function, operands } in comparators {
            let sites = match image_index.sites_of(&Where::Function((*function).into())) {
                Err(SessionError::Lookup(_)) => continue,
                sites => sites?,
            };
            let probes = Breakpoint::on(&sites, None)?.probes;
            let calls = SearchTarget { probes, thread, ..SearchTarget::default() };
            let Some((hit, finder)) = self.nearest(&calls, assertion.reported_at, direction)?
            else {
                continue;
            };
            self.go_to(hit.position, finder)?;
            // Optimised assertions may share one call, which then has the line of another.
            let is_in_report = direction == Direction::Forward
                && self.innermost_own_frame()?.map(|frame| frame.pc) == call;
            if is_in_report || self.is_on_line_of(assertion)? {
                let here = sites.iter().find(|site| site.point.address == hit.position.pc);
                self.frame = here.map_or(0, |site| site.point.inline_depth);
                let parts = self.compared_parts(operands)?;
                if !parts.is_empty() {
                    return Ok(parts);
                }
            }
        }
        Ok(Vec::new())
    }

    pub(super) fn is_on_line_of(&self, assertion: &FailedAssertion) -> Result<bool> {
        let line = |at: &SourceLocation| (at.file.clone(), at.line);
        let wanted = assertion.line.as_ref().map(line);
        let is_there = |frame: &Frame| frame.location.as_ref().map(line) == wanted;
        Ok(wanted.is_some() && self.innermost_frames()?.iter().any(is_there))
    }

    /// Of one or two expressions in the selected frame. Empty unless all have a value.
    pub(super) fn compared_parts(&self, operands: &[&str]) -> Result<Vec<ComparedPart>> {
        let (view, frame) = (self.view()?, self.frame()?);
        let names = view.program().local_names(frame.point);
        let mut values = Vec::new();
        for text in operands {
            let name = text.trim_start_matches('*').split("->").next().unwrap_or(text);
            if !names.iter().any(|local| local == name) {
                return Ok(Vec::new());
            }
            match view.evaluate(&frame, text) {
                Ok(value) if view.print(&value, &ttd_symbols::Format::brief())?.is_available => {
                    values.push(value);
                }
                Ok(_) | Err(SessionError::Expression { .. }) => return Ok(Vec::new()),
                Err(error) => return Err(error),
            }
        }
        let difference = match &values[..] {
            [left, right] => left.first_difference(right, view.program(), &view),
            _ => None,
        };
        let part = |(side, text): (usize, &&str)| {
            let narrowed = difference.as_ref().and_then(|difference| {
                let part = difference.parts[side].clone()?;
                let span = Span::new(part.memory.start, part.memory.end - part.memory.start);
                Some(ComparedPart::Memory { path: difference.path.clone(), span, text: part.text })
            });
            narrowed.unwrap_or_else(|| ComparedPart::Expression((*text).into()))
        };
        Ok(operands.iter().enumerate().map(part).collect())
    }

    /// Of two texts, each a start and a length. Empty if one only begins the other.
    pub(super) fn first_differing_bytes(&self, texts: [[u64; 2]; 2]) -> Result<Vec<ComparedPart>> {
        let [left, right] = texts.map(|[start, length]| self.cursor.bytes_at(start, length));
        let pairs = left?.into_iter().flatten().zip(right?.into_iter().flatten());
        let Some((index, bytes)) = (0u64..).zip(pairs).find(|(_, (left, right))| left != right)
        else {
            return Ok(Vec::new());
        };
        let part = |([start, _], byte): ([u64; 2], u8)| ComparedPart::Memory {
            path: format!("[{index}]"),
            span: Span::new(Address(start) + index, 1),
            text: format!("'{}'", byte.escape_ascii()),
        };
        Ok(texts.into_iter().zip(<[u8; 2]>::from(bytes)).map(part).collect())
    }
}
