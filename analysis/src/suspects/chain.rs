//! Explains a cure. The mended run is a passing run of the very same input, so whatever differs
//! between the two comes of the cure. The differences that the failure depends on lead from the
//! cause to the failure (Sumner and Zhang's dual slicing).

use std::fmt;

use ttd_replayer::machine::WhatIfEnding;
use ttd_replayer::recording::{Recording, describe_ending};
use ttd_replayer::session::{Session, SessionError};
use ttd_replayer::what_if::record_what_if;
use ttd_symbols::Format;
use ttd_trace_format::Position;

use super::experiments::Cure;
use super::gatherer::Gatherer;
use super::oracle::LONGEST_EXPECTED_OUTPUT;
use crate::Error;
use crate::code::source_line::{self, Globals};
use crate::code::statement::Place;
use crate::compare::comparison::{Comparison, ComparisonOptions};
use crate::dataflow::slice::{Dependence, OutputOfRun, SlicedLine};
use crate::runs::parallel;
use crate::runs::roles::Runs;
use crate::runs::side::Side;

/// Between the cause and the failure, how many lines are read and how many steps are kept.
const MOST_READ: usize = 24;
const MOST_STEPS: usize = 5;
const LONGEST_OUTPUT_LINE: usize = 120;

/// One thing that differs between the failing run and the mended one. Its texts come from the
/// trace, and are not yet safe to print.
#[derive(Clone)]
pub struct CausalStep {
    pub place: Place,
    /// In the failing run.
    pub position: Position,
    pub subject: StepSubject,
    /// By [`Side`], where the mended run is the passing one.
    pub values: [String; 2],
}

#[derive(Clone, PartialEq)]
pub enum StepSubject {
    /// What the line is about to read.
    Variable(String),
    /// The values say where each run went on.
    Branch,
    /// The first line of standard output that differs.
    Output,
    Ending,
}

/// A phrase that follows the step's place. It is not yet safe to print.
impl fmt::Display for CausalStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [failing, mended] = &self.values;
        match &self.subject {
            StepSubject::Variable(name) => write!(f, "{name} is {failing}, not {mended}"),
            StepSubject::Output => write!(f, "the output has {failing}, not {mended}"),
            StepSubject::Branch | StepSubject::Ending => {
                write!(f, "the run {failing}; mended, it {mended}")
            }
        }
    }
}

/// A few that are spread evenly, with the first and the last.
fn spread<T>(items: Vec<T>, most: usize) -> Vec<T> {
    let count = items.len();
    let is_kept =
        |index: usize| count <= most || (0..most).any(|n| n * (count - 1) / (most - 1) == index);
    items.into_iter().enumerate().filter(|(index, _)| is_kept(*index)).map(|it| it.1).collect()
}

impl Gatherer<'_> {
    /// In order of time. `slice` is that of the failure.
    pub fn chain(
        &self,
        session: &mut Session,
        cure: &Cure,
        slice: &[SlicedLine],
    ) -> Result<Vec<CausalStep>, Error> {
        let failing = &self.comparison.failing;
        let file = tempfile::tempfile().map_err(Error::Scratch)?;
        let written = file.try_clone().map_err(Error::Scratch)?;
        let ending =
            record_what_if(&failing.recording, &cure.experiment, written, self.progress.callback());
        let has_ended = matches!(ending.map_err(SessionError::from)?, WhatIfEnding::Exited(_));
        let mended = failing.recording.open_beside(file, "the mended run")?;
        let runs = Runs { failing: vec![failing.recording.clone()], passing: vec![mended.clone()] };
        let process =
            (failing.recording.processes().len() > 1).then(|| failing.process.to_string());
        let comparison = Comparison::align(
            &runs,
            &ComparisonOptions { process, ..Default::default() },
            self.progress,
        )?;

        let since = cure.candidate.intervention.at;
        let later =
            slice.iter().filter(|it| it.position.image == since.image && it.position >= since);
        let mut later = Vec::from_iter(later.filter_map(|it| Some((it, self.line_in_slice(it)?))));
        // Those that the wrong value came through are enough, if there are any.
        let direct = later.iter().filter(|it| it.0.route == Dependence::Value).count();
        let first_direct =
            later.iter().filter(|it| it.0.route == Dependence::Value).map(|it| it.0.position).min();
        later.retain(|it| {
            direct < 2 || it.0.route == Dependence::Value || Some(it.0.position) < first_direct
        });
        later.sort_by_key(|it| it.0.position);
        let mut steps = self.differing_values(session, &comparison, spread(later, MOST_READ))?;
        if let Some(divergence) = &comparison.divergence {
            let values = Side::BOTH.map(|side| divergence.describe_way(side));
            let position = divergence.departure(Side::Failing).position.unwrap_or(since);
            steps.push(CausalStep {
                place: divergence.place.clone(),
                position,
                subject: StepSubject::Branch,
                values,
            });
        }
        steps.sort_by_key(|step| step.position);
        steps.dedup_by(|later, earlier| later.values == earlier.values);
        let mut steps = spread(steps, MOST_STEPS);
        let last_place =
            slice.iter().find_map(|it| self.line_in_slice(it)).unwrap_or(cure.candidate.line);
        if has_ended {
            steps.extend(last_step(session.end(), self.place(last_place), &comparison, &mended)?);
        }
        Ok(steps)
    }

    fn differing_values(
        &self,
        session: &mut Session,
        comparison: &Comparison,
        lines: Vec<(&SlicedLine, usize)>,
    ) -> Result<Vec<CausalStep>, Error> {
        let globals = Globals::of(self.counted_runs[0].peer.pairing.program(Side::Failing));
        let mut readings = Vec::new();
        for (sliced, line) in lines {
            let alignment = &comparison.alignment;
            let row = alignment
                .row_at(Side::Failing, sliced.position)?
                .map(|it| alignment.row(it))
                .transpose()?;
            let Some([Some(ours), Some(theirs)]) = row.flatten().map(|row| row.cells) else {
                continue;
            };
            // After a call, the latest statement that began is the callee's.
            let Some(line) = self
                .line_of(alignment.line(Side::Failing, ours.site).map(|it| (it.0.clone(), it.1)))
                .or(Some(line))
                .filter(|_| !ours.begins_call)
            else {
                continue;
            };
            let locals = session.replay().local_names(ours.position);
            let exists = |name: &str| locals.iter().any(|it| it == name) || globals.contains(name);
            let names = source_line::values_read(&self.text(line).unwrap_or_default(), exists);
            readings.extend((!names.is_empty()).then_some((
                line,
                [ours.position, theirs.position],
                names,
            )));
        }
        let read = |session: &mut Session, side: Side| {
            let mut texts = Vec::new();
            for (_, positions, names) in &readings {
                session.seek(positions[side])?;
                let (view, frame) = (session.view()?, session.frame()?);
                texts.push(Vec::from_iter(names.iter().map(|name| {
                    let value =
                        view.evaluate(&frame, name).ok().filter(|it| it.fault().is_none())?;
                    Some((value.text(view.program(), &view, &Format::brief()), value.is_pointer()))
                })));
            }
            Ok::<_, Error>(texts)
        };
        let (ours, theirs) = std::thread::scope(|scope| {
            let mended = scope.spawn(|| {
                read(&mut comparison.passing.scope.session(self.progress)?, Side::Passing)
            });
            (read(session, Side::Failing), parallel::join(mended))
        });
        let steps = readings.iter().zip(ours?.into_iter().zip(theirs?)).filter_map(
            |((line, positions, names), (ours, theirs))| {
                let pairs = names
                    .iter()
                    .zip(ours.into_iter().zip(theirs))
                    .filter_map(|(name, (a, b))| Some((name, a?, b?)));
                // A pointer is the least telling.
                let (name, ours, theirs) =
                    pairs.filter(|(_, a, b)| a.0 != b.0).min_by_key(|(_, a, _)| a.1)?;
                let subject = StepSubject::Variable(name.clone());
                Some(CausalStep {
                    place: self.place(*line),
                    position: positions[Side::Failing],
                    subject,
                    values: [ours.0, theirs.0],
                })
            },
        );
        Ok(steps.collect())
    }
}

/// The ending if that differs, or else the first line of output that does.
fn last_step(
    position: Position,
    place: Place,
    comparison: &Comparison,
    mended: &Recording,
) -> Result<Option<CausalStep>, Error> {
    let endings =
        Side::BOTH.map(|side| describe_ending(comparison.subject(side).ending).into_owned());
    if endings[0] != endings[1] {
        return Ok(Some(CausalStep {
            place,
            position,
            subject: StepSubject::Ending,
            values: endings,
        }));
    }
    let recordings = [&comparison.failing.recording, mended];
    let [Some(had), Some(right)] =
        parallel::both(|side| OutputOfRun::read(recordings[side], LONGEST_EXPECTED_OUTPUT))?
    else {
        return Ok(None);
    };
    Ok(had.first_wrong_offset(&right.bytes).map(|offset| {
        let line_start =
            had.bytes[..offset].iter().rposition(|byte| *byte == b'\n').map_or(0, |it| it + 1);
        let start = line_start.max(offset.saturating_sub(LONGEST_OUTPUT_LINE / 2));
        let values = [&had, &right].map(|output| {
            let line = output.bytes[start..]
                .iter()
                .take_while(|byte| **byte != b'\n')
                .take(LONGEST_OUTPUT_LINE);
            format!("\"{}\"", String::from_utf8_lossy(&Vec::from_iter(line.copied())))
        });
        let position = had.write_near(offset).map_or(position, |it| it.0);
        CausalStep { place, position, subject: StepSubject::Output, values }
    }))
}
