//! Finds the test in a failing run: the *check* at which the program decided that it had failed,
//! the code that made the expected value, and the functions that are tests. Changing any of those
//! would make the run pass too, and say nothing about the bug.

use rustc_hash::FxHashSet;
use ttd_replayer::machine::{Alteration, Intervention};
use ttd_replayer::session::{Failure, Session};
use ttd_symbols::TargetRegister;
use ttd_trace_format::{Address, Position};

use super::evidence::Sign;
use super::experiments::WhatIfRuns;
use super::gatherer::{FailurePoint, Gatherer};
use super::reason::Reason;
use crate::Error;
use crate::code::source_line;
use crate::dataflow::slice::SliceQuestion;
use crate::paths::coverage::CoveredDirection;

/// So many of the last branches before the failure are flipped, to see which declared it.
const LAST_BRANCHES: usize = 12;
/// An attribute stands at most this far above its function.
const ATTRIBUTE_LINES: u32 = 3;

/// Where the failure was declared.
#[derive(Clone, Copy)]
pub struct Check {
    pub position: Position,
    line: usize,
    pub kind: CheckKind,
}

#[derive(Clone, Copy)]
pub enum CheckKind {
    Branch {
        is_taken: bool,
    },
    /// A framework's assertion, whose branch may lie in the framework. Its code begins at `start`.
    Assertion {
        start: Address,
    },
}

impl Gatherer<'_> {
    /// The lines of the statement that a line is part of.
    pub fn statement_of(&self, line: usize) -> Vec<usize> {
        let site = &self.executed()[line];
        let Some(((file, number), source)) = site.statement.line().zip(self.source(line)) else {
            return vec![line];
        };
        let numbers = source_line::statement_around(&source, number);
        numbers.filter_map(|number| self.line_of(Some((file.clone(), number)))).collect()
    }

    fn asserts(&self, line: usize) -> bool {
        let texts = self.statement_of(line).into_iter().filter_map(|line| self.text(line));
        texts.chain(self.place(line).function).any(|text| source_line::speaks_of_asserting(&text))
    }

    /// Whether a line's assertion also runs when it holds. `assert.Fail(t)` runs only to fail.
    fn asserts_condition(&self, line: usize) -> bool {
        self.text(line).is_some_and(|text| {
            let code = source_line::without_literals(&text);
            source_line::speaks_of_asserting(&code)
                && !code.contains("(false)")
                && !source_line::words(&code).any(|word| word.starts_with("Fail"))
        })
    }

    /// `None` for a crash, and for a failure that no branch declared.
    pub fn find_check(
        &self,
        failure: &FailurePoint,
        runs: &mut WhatIfRuns<'_>,
    ) -> Result<Option<Check>, Error> {
        let is_test = matches!(failure.kind, Failure::Test(_));
        if let Some(line) = failure.line.filter(|&line| is_test && self.asserts_condition(line)) {
            let start = self.counted_runs[0].execution_counts.first[line].pc;
            let kind = CheckKind::Assertion { start };
            return Ok(Some(Check { position: failure.position, line, kind }));
        }
        let ways = self.counted_runs[0].execution_counts.branches.iter().zip(&self.directions);
        let is_before = |way: &CoveredDirection| {
            way.last.image == failure.position.image && way.last < failure.position
        };
        let mut ways = Vec::from_iter(ways.filter(|(way, _)| is_before(way)));
        ways.sort_by_key(|(way, _)| std::cmp::Reverse(way.last));
        let check = |way: &CoveredDirection| Check {
            position: way.last,
            line: way.site,
            kind: CheckKind::Branch { is_taken: way.taken },
        };
        let own_statement = failure.line.map(|line| self.statement_of(line)).unwrap_or_default();
        if failure.line.is_some_and(|line| self.asserts(line))
            && let Some((way, _)) = ways.iter().find(|(way, _)| own_statement.contains(&way.site))
        {
            return Ok(Some(check(way)));
        }
        // The check of an overflow or an index is the compiler's, and its line may well be the fault.
        let is_implicit = |way: &CoveredDirection| {
            matches!(failure.kind, Failure::Panic(_)) && Some(way.site) == failure.line
        };
        ways.retain(|(way, tally)| !tally.is_common_to_passing_runs() && !is_implicit(way));
        let earlier = ways
            .iter()
            .skip(LAST_BRANCHES)
            .filter(|(way, tally)| way.count == 1 && tally.passed == 0);
        let asserting = earlier
            .take(50 * LAST_BRANCHES)
            .filter(|(way, _)| self.asserts(way.site))
            .take(LAST_BRANCHES);
        let candidates =
            Vec::from_iter(ways.iter().take(LAST_BRANCHES).chain(asserting).map(|it| check(it.0)));
        let flip = |it: &Check| Intervention::once(it.position, vec![Alteration::FlipBranch]);
        let outcomes = runs.run(&Vec::from_iter(candidates.iter().map(flip)), &[])?;
        let passes = candidates
            .into_iter()
            .zip(outcomes)
            .filter(|it| it.1.as_ref().is_some_and(|it| runs.oracle.is_met(it)));
        let passes = Vec::from_iter(passes.map(|it| it.0));
        let saw_failure = |it: &&Check| {
            self.place(it.line).function.is_some_and(|it| failure.functions.contains(&it))
        };
        Ok(passes
            .iter()
            .find(|it| self.asserts(it.line))
            .or(passes.iter().find(saw_failure))
            .copied())
    }

    /// Marks the lines that compare, and those that make the expected value.
    pub fn mark_check(
        &mut self,
        session: &mut Session,
        failure: &FailurePoint,
        check: Option<Check>,
    ) -> Result<(), Error> {
        let is_exit = matches!(failure.kind, Failure::Exit(_) | Failure::ReturnFromMain(_));
        let (line, position, question) = match (check, failure.line) {
            (Some(check), _) => {
                (check.line, check.position, SliceQuestion::Register(TargetRegister::Flags))
            }
            (None, Some(line)) if is_exit => {
                (line, session.end(), SliceQuestion::Register(TargetRegister::RDI))
            }
            _ => return Ok(()),
        };
        self.date_from(Some(check.map_or(failure.position, |it| it.position)));
        let compares = |gatherer: &Self, lines: &[usize]| {
            lines
                .iter()
                .any(|&line| gatherer.text(line).is_some_and(|text| source_line::compares(&text)))
        };
        let (mut lines, mut compared_at) =
            (self.statement_of(line), check.map_or(failure.position, |it| it.position));
        // As in `ok = got == wanted; if (!ok)`.
        for (source, when) in self.sources(session, position, line, &question)?.into_iter().take(3)
        {
            if !compares(self, &lines) && self.function_of(source) == self.function_of(line) {
                lines.extend(self.statement_of(source));
                compared_at = when;
            }
        }
        let texts = Vec::from_iter(lines.iter().filter_map(|&line| self.text(line)));
        let mentions = texts.iter().flat_map(|text| source_line::mentions(text));
        let names = mentions.filter_map(|mention| mention.variables().first().cloned());
        let (expected, actual): (Vec<_>, Vec<_>) =
            names.partition(|name| source_line::speaks_of_expecting(name));
        let constants = actual.iter().filter_map(|name| self.constant_for_check(name, &lines));
        for line in Vec::from_iter(constants) {
            self.lines[line].add(Sign::InTest, 1.0, Some(Reason::MakesExpectedValue));
        }
        let mut origins = [FxHashSet::default(), FxHashSet::default()];
        for (names, origins) in
            [&expected, &actual].into_iter().zip(&mut origins).filter(|_| !expected.is_empty())
        {
            for name in names {
                let sources = self.sources(
                    session,
                    compared_at,
                    line,
                    &SliceQuestion::Expression(name.clone()),
                )?;
                origins.extend(sources.into_iter().map(|it| it.0));
            }
        }
        let functions = self.lines_by_function();
        for &line in origins[0].difference(&origins[1]) {
            // A shared function may have made the expected value, and may still be the fault.
            let makers = match self.place(line).function {
                _ if self.function_of(line) == self.function_of(lines[0]) => &vec![line],
                Some(name) if source_line::speaks_of_expecting(&name) => {
                    let Some(whole) = functions.iter().find(|it| it.contains(&line)) else {
                        continue;
                    };
                    whole
                }
                _ => continue,
            };
            for &line in makers {
                self.lines[line].add(Sign::InTest, 1.0, Some(Reason::MakesExpectedValue));
            }
        }
        lines
            .into_iter()
            .for_each(|line| self.lines[line].add(Sign::IsTheCheck, 1.0, Some(Reason::IsTheCheck)));
        Ok(())
    }

    /// The line that gives a variable a literal, if nothing in its function but the check uses it.
    fn constant_for_check(&self, name: &str, check: &[usize]) -> Option<usize> {
        let function = self.lines_by_function().into_iter().find(|it| it.contains(&check[0]))?;
        let mut uses = function.into_iter().filter(|it| !check.contains(it)).filter_map(|line| {
            let text = self.text(line)?;
            let uses_it = source_line::words(&text).any(|word| word == name);
            uses_it.then_some((line, text))
        });
        let (line, text) = uses.next().filter(|_| uses.next().is_none())?;
        // What starts at 0 is likelier a count that was never raised.
        let value = text.split_once('=')?.1.trim_start();
        let is_literal = value.starts_with(|it| matches!(it, '1'..='9' | '"' | '\''));
        (is_literal && source_line::mentions(value).is_empty()).then_some(line)
    }

    /// Marks the lines of a test framework that is compiled with the program. Its tests are then in
    /// files of their own too, and have usually returned by the time that it reports a failure.
    pub fn mark_frameworks(&mut self) {
        let has_file = |line: usize, is: fn(&str) -> bool| {
            let place = self.place(line);
            place.file().is_some_and(|path| path.rsplit('/').next().is_some_and(is))
        };
        let mut lines = Vec::from_iter(
            (0..self.lines.len()).filter(|&it| has_file(it, source_line::is_of_test_framework)),
        );
        if !lines.is_empty() {
            let in_test_files =
                (0..self.lines.len()).filter(|&it| has_file(it, source_line::speaks_of_testing));
            let asserting = (0..self.lines.len())
                .filter(|&it| self.text(it).is_some_and(|it| source_line::uses_test_macro(&it)));
            lines.extend(in_test_files.chain(asserting));
        }
        lines
            .into_iter()
            .for_each(|it| self.lines[it].add(Sign::InTest, 1.0, Some(Reason::InTest)));
    }

    /// Marks the lines of the test functions that were on the stack at the failure.
    pub fn mark_tests(&mut self, failure: &FailurePoint) {
        for lines in self.lines_by_function() {
            let (first, place) = (lines[0], self.place(lines[0]));
            let Some(function) =
                place.function.as_ref().filter(|it| failure.functions.contains(it))
            else {
                continue;
            };
            let has_attribute = || {
                let (Some(source), Some(number)) = (self.source(first), place.line()) else {
                    return false;
                };
                let above = (number.saturating_sub(ATTRIBUTE_LINES)..=number)
                    .rev()
                    .filter_map(|it| source.line(it));
                let mut own = above
                    .enumerate()
                    .take_while(|(up, text)| *up == 0 || !text.trim_end().ends_with('}'));
                own.any(|(_, text)| text.contains("#[test]") || text.contains("::test]"))
            };
            let file = place.file().map(|path| Vec::from_iter(path.rsplit('/').take(2)).join(" "));
            let is_only_failing = self.lines[first].has(Sign::Exclusive);
            if source_line::speaks_of_testing(function)
                || has_attribute()
                || is_only_failing && file.is_some_and(|it| source_line::speaks_of_testing(&it))
            {
                lines.iter().for_each(|&line| {
                    self.lines[line].add(Sign::InTest, 1.0, Some(Reason::InTest))
                });
            }
        }
    }
}
