//! Tests causes directly: sends one branch of the failing run the other way, and sees whether the
//! run then passes.
//!
//! A run can also pass by dodging its test. So a flip counts only if the run still does most of what
//! every passing run does, and still comes to the *check*: the branch that declares the failure.

use std::ops::ControlFlow;

use ttd_replayer::machine::{WhatIfEnding, WhatIfOutcome, WhatIfRequest};
use ttd_replayer::session::Session;
use ttd_trace_format::{Address, Effect, Ending, OutputBytes, Position, Stream, Tick};

use super::Gatherer;
use crate::Error;
use crate::code::source_line;
use crate::compare::neighbours::CountedRun;

/// The ticks that all the what-if runs of one ranking may take between them.
const TICKS_IN_ALL: u64 = 400_000_000;
/// A what-if run may take this many, and twice what the failing run had left.
const SPARE_TICKS: u64 = 300_000;
/// An assertion is taken to do its work within so many ticks of the check, and frames.
const NEAR: u64 = 1000;
const ASSERTION_FRAMES: usize = 4;
const MOST_LANDMARKS: usize = 48;
/// The share of the landmarks after it that a what-if run must reach.
const ENOUGH: f64 = 0.6;
const LONGEST_OUTPUT: usize = 1 << 20;

/// One execution of a branch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flip {
    pub position: Position,
    /// The statement, by its index in the failing run's table of counts.
    pub line: usize,
}

#[derive(Default)]
pub struct Findings {
    /// The flips that mend the run, in order of time.
    pub cures: Vec<Flip>,
    /// From here on, the run only reports its failure.
    pub check: Option<Flip>,
    pub tried: usize,
    /// For each inconclusive run, what it did.
    pub inconclusive: Vec<String>,
}

/// How a mended run would end.
pub struct Goal {
    status: u8,
    /// Where the status says nothing.
    output: Option<Outputs>,
}

struct Outputs {
    wanted: Vec<u8>,
    had: Vec<u8>,
    /// Of what the failing run had, after each tick that added to it.
    lengths: Vec<(Tick, usize)>,
}

impl Goal {
    /// `None` if nothing in the traces tells a good end from a bad one.
    pub fn of(gatherer: &Gatherer<'_>) -> Result<Option<Self>, Error> {
        let (failing, passing) = (&gatherer.comparison.failing, &gatherer.comparison.passing);
        let Ending::Exited(status) = passing.ending else { return Ok(None) };
        if failing.ending != passing.ending {
            return Ok(Some(Self { status, output: None }));
        }
        let twin = gatherer.comparison.neighbours.first().filter(|it| it.is_twin);
        let mut passing_runs = gatherer.counted_runs.iter().filter(|it| !it.peer.has_failed);
        let Some(twin) = twin.and_then(|it| passing_runs.nth(it.index)).filter(|it| it.is_short())
        else {
            return Ok(None);
        };
        let (wanted, had) = (output_of(twin)?, output_of(&gatherer.counted_runs[0])?);
        let mut lengths = vec![(Tick(0), 0)];
        failing.recording.scan_events(
            failing.recording.image(failing.image)?,
            |event, effects| {
                for effect in effects {
                    if let Effect::Output { stream: Stream::Output, bytes, .. } = effect {
                        let length = match bytes {
                            OutputBytes::Memory { span, .. } => span.length as usize,
                            OutputBytes::Stored(bytes) => bytes.len(),
                        };
                        lengths.push((event.tick, lengths[lengths.len() - 1].1 + length));
                    }
                }
                true
            },
        )?;
        let can_tell = wanted != had && wanted.len() < LONGEST_OUTPUT;
        Ok(can_tell.then_some(Self { status, output: Some(Outputs { wanted, had, lengths }) }))
    }

    fn is_met(&self, flip: Position, outcome: &WhatIfOutcome) -> bool {
        outcome.ending == WhatIfEnding::Exited(self.status)
            && self.output.as_ref().is_none_or(|Outputs { wanted, had, lengths }| {
                let before =
                    lengths.iter().rfind(|(tick, _)| *tick < flip.tick).map_or(0, |it| it.1);
                had.get(..before).and_then(|start| wanted.strip_prefix(start))
                    == Some(&outcome.output)
            })
    }
}

fn output_of(run: &CountedRun) -> Result<Vec<u8>, Error> {
    let mut output = Vec::new();
    ttd_replayer::replay(
        &run.peer.scope.recording,
        Some(&[run.peer.scope.focus]),
        &mut |stream, bytes| {
            if stream == Stream::Output && output.len() < LONGEST_OUTPUT {
                output.extend(bytes);
            }
            Ok(())
        },
    )
    .map_err(ttd_replayer::session::SessionError::from)?;
    Ok(output)
}

pub struct Experiment<'a> {
    pub gatherer: &'a Gatherer<'a>,
    pub goal: Goal,
    /// The functions that were on the stack when the run failed. Empty for a crash, which has no check.
    pub failed_in: &'a [String],
}

impl Experiment<'_> {
    /// `flips` come likeliest first, and are tried as far as the budget goes.
    pub fn run(&self, session: &mut Session, mut flips: Vec<Flip>) -> Result<Findings, Error> {
        let end = session.end().tick;
        let allowance = |flip: Position| 2 * (end - flip.tick.min(end)) + SPARE_TICKS;
        let mut left = TICKS_IN_ALL;
        flips.retain(|flip| {
            left.checked_sub(allowance(flip.position)).map(|rest| left = rest).is_some()
        });
        flips.sort();
        let milestones = self.milestones(flips.first().map_or(end, |first| first.position.tick));
        let mut branches: Vec<Address> = flips.iter().map(|flip| flip.position.pc).collect();
        branches.sort();
        branches.dedup();
        let landmarks: Vec<_> = milestones.iter().map(|it| it.pc).chain(branches.clone()).collect();

        let (mut findings, mut passes) = (Findings::default(), Vec::new());
        let positions: Vec<Position> = flips.iter().map(|flip| flip.position).collect();
        let trial = |flip| WhatIfRequest { ticks: allowance(flip), landmarks: landmarks.clone() };
        session.replay_mut().what_if(&positions, trial, |index, outcome| {
            let flip = flips[index];
            findings.tried += 1;
            let ahead = milestones.iter().zip(&outcome.reached).filter(|it| *it.0 > flip.position);
            let (reached, all) =
                ahead.fold((0, 0), |sum, it| (sum.0 + u32::from(*it.1), sum.1 + 1));
            let does_the_work = f64::from(reached) >= ENOUGH * f64::from(all);
            if let WhatIfEnding::Inconclusive(what) = outcome.ending {
                findings.inconclusive.push(what);
            } else if self.goal.is_met(flip.position, &outcome) && does_the_work {
                passes.push((flip, outcome.reached[milestones.len()..].to_vec()));
            }
            ControlFlow::Continue(())
        })?;

        findings.check = self.check_among(&passes.iter().map(|it| it.0).collect::<Vec<_>>());
        if let Some(check) = findings.check {
            let mut kept = Vec::new();
            for pass in passes {
                let is_near =
                    check.position.tick - pass.0.position.tick.min(check.position.tick) < NEAR;
                if !(is_near && is_within_assertion(session, pass.0.position)?) {
                    kept.push(pass);
                }
            }
            passes = kept;
        }
        let mends = |(flip, reached): &&(Flip, Vec<bool>)| {
            findings.check.is_none_or(|check| {
                let comes_to_check =
                    branches.binary_search(&check.position.pc).is_ok_and(|it| reached[it]);
                flip.position < check.position && flip.line != check.line && comes_to_check
            })
        };
        findings.cures = passes.iter().filter(mends).map(|it| it.0).collect();
        Ok(findings)
    }

    /// A spread of the statements that every passing run executed, where the failing run first did.
    fn milestones(&self, after: Tick) -> Vec<Position> {
        let failing = &self.gatherer.counted_runs[0];
        let common =
            failing.execution_counts.first.iter().zip(&self.gatherer.line_evidences).filter(
                |(first, line_evidence)| {
                    first.image == failing.peer.scope.focus
                        && first.tick > after
                        && line_evidence.line.is_common_to_passing_runs()
                },
            );
        let common: Vec<Position> = common.map(|(first, _)| *first).collect();
        common.iter().step_by(common.len().div_ceil(MOST_LANDMARKS).max(1)).copied().collect()
    }

    /// The first that is an assertion, or else the last in a function that saw the failure. Where
    /// the output is what is wrong, the program checks nothing.
    fn check_among(&self, passes: &[Flip]) -> Option<Flip> {
        let function = |flip: &Flip| self.gatherer.place(flip.line).function.unwrap_or_default();
        let asserts = |flip: &&Flip| {
            let texts = [function(flip), self.gatherer.text(flip.line).unwrap_or_default()];
            texts.iter().any(|text| source_line::speaks_of_asserting(text))
        };
        let last = || passes.iter().rfind(|flip| self.failed_in.contains(&function(flip)));
        passes.iter().find(asserts).or_else(last).copied().filter(|_| self.goal.output.is_none())
    }
}

/// Whether a function that asserts is at work there, as an interpreter's `assert` may be.
fn is_within_assertion(session: &mut Session, position: Position) -> Result<bool, Error> {
    session.seek(position)?;
    let view = session.view()?;
    let mut functions = view.frames().take(ASSERTION_FRAMES).filter_map(|frame| frame.function);
    Ok(functions.any(|function| source_line::speaks_of_asserting(&function)))
}
