//! What it takes for a changed run to count as passing.

use ttd_replayer::machine::{ExpectedOutput, WhatIfEnding, WhatIfOutcome};
use ttd_replayer::recording::Recording;
use ttd_replayer::session::Failure;
use ttd_trace_format::{Ending, Position, Span};

use super::gatherer::Gatherer;
use crate::Error;
use crate::compare::neighbours::CountedRun;
use crate::dataflow::slice::OutputOfRun;

/// A worker is sent the expected output in one message.
pub const LONGEST_EXPECTED_OUTPUT: u64 = 32 << 20;

enum RightStatus {
    Exactly(u8),
    /// Any that the process exits with, or any but this one.
    Any {
        except: Option<u8>,
    },
}

pub struct Oracle {
    status: RightStatus,
    /// What the failing image should have printed. It decides only if `required` is set.
    pub output: Option<ExpectedOutput>,
    /// The system call that wrote the first wrong byte, and where that byte was.
    pub wrong_byte: Option<(Position, Span)>,
}

impl Oracle {
    /// The error says why nothing tells a good end from a bad one, and what would.
    pub fn of(
        gatherer: &Gatherer<'_>,
        failure: Option<&Failure>,
    ) -> Result<Result<Self, String>, Error> {
        let failing = &gatherer.comparison.failing;
        let recording = &failing.recording;
        let twin = gatherer.comparison.neighbours.first().filter(|it| it.is_twin);
        let mut passing_runs = gatherer.counted_runs.iter().filter(|it| !it.peer.has_failed);
        let twin = twin
            .and_then(|it| passing_runs.nth(it.index))
            .filter(|it| gatherer.is_worth_replaying(it));
        let ending_of = |run: &CountedRun| {
            Ok::<_, Error>(run.peer.scope.recording.image(run.peer.scope.focus)?.ending)
        };
        let had_status =
            if let Ending::Exited(status) = failing.ending { Some(status) } else { None };

        let given = gatherer.options.expected_output.as_deref().map(<[u8]>::to_vec);
        if let Some(expected) =
            given.map_or_else(|| recording.expected_output(), |it| Ok(Some(it)))?
        {
            let mut oracle = Self::by_status(RightStatus::Any { except: None });
            if let Err(problem) = oracle.require(recording, failing.image, &expected, true)? {
                return Ok(Err(problem));
            }
            if oracle.output.as_ref().is_some_and(|it| it.required == Some(u64::MAX)) {
                if had_status == Some(0) {
                    return Ok(Err(
                        "the failing run printed the expected output, and exited with 0".into(),
                    ));
                }
                oracle.status = RightStatus::Any { except: had_status };
            }
            return Ok(Ok(oracle));
        }
        if let Some(twin) = twin
            && let Ending::Exited(status) = ending_of(twin)?
        {
            let mut oracle = Self::by_status(RightStatus::Exactly(status));
            let expected = OutputOfRun::read(&twin.peer.scope.recording, LONGEST_EXPECTED_OUTPUT)?;
            let decides = had_status == Some(status);
            let is_usable = match expected {
                Some(expected) => {
                    oracle.require(recording, failing.image, &expected.bytes, decides)?.is_ok()
                }
                None => false,
            };
            if !decides
                || is_usable
                    && oracle.output.as_ref().is_some_and(|it| it.required < Some(u64::MAX))
            {
                return Ok(Ok(oracle));
            }
        }
        // A run of another input says how this program reports success only if they all exit with 0.
        let passing_runs = gatherer.counted_runs.iter().filter(|it| !it.peer.has_failed);
        let endings = passing_runs.map(ending_of).collect::<Result<Vec<_>, _>>()?;
        let is_zero_success = endings.iter().all(|ending| *ending == Ending::Exited(0));
        Ok(match (had_status, failure) {
            (Some(1..) | None, _) if is_zero_success => {
                Ok(Self::by_status(RightStatus::Exactly(0)))
            }
            (None, _) | (_, Some(Failure::Panic(_))) => {
                Ok(Self::by_status(RightStatus::Any { except: had_status }))
            }
            _ => Err("nothing in the traces says what the failing run should have done".into()),
        })
    }

    fn by_status(status: RightStatus) -> Self {
        Self { status, output: None, wrong_byte: None }
    }

    /// Takes the image's part of what the whole run should have printed. If that is what it did
    /// print, `required` is `u64::MAX`.
    fn require(
        &mut self,
        recording: &Recording,
        image: ttd_trace_format::ImageId,
        expected: &[u8],
        decides: bool,
    ) -> Result<Result<(), String>, Error> {
        let had = OutputOfRun::read(recording, LONGEST_EXPECTED_OUTPUT)?;
        let Some(had) = had.filter(|_| expected.len() as u64 <= LONGEST_EXPECTED_OUTPUT) else {
            return Ok(Err(format!("the output is over {} MiB", LONGEST_EXPECTED_OUTPUT >> 20)));
        };
        let own = had.part_of(image).and_then(|own| {
            let rest = expected.strip_prefix(&had.bytes[..own.start])?;
            Some((rest.strip_suffix(&had.bytes[own.end..])?, own))
        });
        let Some((wanted, own)) = own else {
            return Ok(Err(
                "other processes wrote some of the wrong output; choose one with --process".into(),
            ));
        };
        let wrong = had.first_wrong_offset(expected);
        self.wrong_byte = wrong
            .and_then(|offset| had.write_near(offset))
            .filter(|it| decides && it.0.image == image);
        let required = wrong
            .map_or(u64::MAX, |offset| offset.saturating_sub(own.start).min(wanted.len()) as u64);
        self.output =
            Some(ExpectedOutput { bytes: wanted.to_vec(), required: decides.then_some(required) });
        Ok(Ok(()))
    }

    pub fn judges_output(&self) -> bool {
        self.output.as_ref().is_some_and(|output| output.required.is_some())
    }

    pub fn has_exact_output(&self, outcome: &WhatIfOutcome) -> bool {
        self.output.as_ref().is_some_and(|expected| outcome.output.is_all_of(&expected.bytes))
    }

    pub fn is_met(&self, outcome: &WhatIfOutcome) -> bool {
        let WhatIfEnding::Exited(status) = outcome.ending else { return false };
        let is_right = match self.status {
            RightStatus::Exactly(right) => status == right,
            RightStatus::Any { except } => Some(status) != except,
        };
        is_right && (!self.judges_output() || self.has_exact_output(outcome))
    }
}
