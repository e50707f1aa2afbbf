//! `ttd try`: changes a run at one moment, lets it go on in the sandbox, and says what came of it.

mod alterations;
mod output;

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use ttd_replayer::ReplayError;
use ttd_replayer::machine::{Alteration, Experiment, Intervention, WhatIfEnding};
use ttd_replayer::recording::{Library, Recording};
use ttd_replayer::session::{Session, SessionError, SessionOptions};
use ttd_replayer::what_if::record_what_if;
use ttd_symbols::{BitHolder, Format, ReturnError, SourceLocation, Value};
use ttd_text::{Untrusted, grouped};
use ttd_trace_format::{Ending, Position};

use self::output::{RunOutput, difference};
use crate::Progress;
use crate::documents::what_if::{MadeChange, RecordedOutcome, Tried, TriedEnding};
use crate::documents::{AsText, Location, Question};
use crate::trace_output::TraceOutput;

/// By default a changed run may take this many ticks, and so many times what the recorded one had left.
const LEAST_TICKS: u64 = 500_000_000;
const MOST_SLOWDOWN: u64 = 10;
/// After values are set, a branch to flip must come within this many.
const TICKS_TO_BRANCH: u64 = 50_000_000;

/// What to change. `ttd try --help` describes each field.
pub struct WhatIfOptions<'a> {
    /// Each is `EXPR=VALUE`.
    pub assignments: &'a [String],
    pub redirection: Option<Redirection<'a>>,
    pub ticks: Option<u64>,
    pub output: Option<&'a Path>,
}

/// A change to where the run goes next. It comes after the assignments.
#[derive(Clone, Copy, PartialEq)]
pub enum Redirection<'a> {
    Flip,
    Return(Option<&'a str>),
}

/// Makes the changed runs of one recording.
struct ChangedRuns<'a> {
    recording: Recording,
    destination: TraceOutput,
    name: &'a Path,
    progress: &'a Progress,
}

impl ChangedRuns<'_> {
    fn record(&self, intervention: Intervention, ticks: u64) -> Result<(Recording, WhatIfEnding)> {
        let experiment = Experiment::new(intervention, ticks);
        let (trace, ending) = self.destination.draft(|file| {
            let reporter = self.progress.replay_reporter();
            record_what_if(&self.recording, &experiment, file, reporter).map_err(
                |error| match error {
                    ReplayError::Output(cause) => self.destination.unwritable(cause),
                    other => other.into(),
                },
            )
        })?;
        let runs = Library::new(self.recording.options().clone()).runs_of(trace, self.name);
        Ok((runs.into_iter().next().ok_or_else(|| anyhow!("the changed run is empty"))?, ending))
    }
}

/// Moves the session's cursor to the moment, and tries the change there.
pub fn try_change(
    session: &mut Session,
    question: &Question<'_>,
    options: &WhatIfOptions<'_>,
    progress: &Progress,
) -> Result<Tried> {
    let runs = ChangedRuns {
        recording: session.recording().clone(),
        destination: TraceOutput::new(options.output)?,
        name: options.output.unwrap_or(Path::new("the changed run")),
        progress,
    };
    let (arrival, remarks) = question.go(session)?;
    let (position, frame) = (session.position(), session.frame()?);
    let line = arrival.line.or(frame.location.clone());
    let left = session.end().tick - position.tick;
    let ticks =
        options.ticks.unwrap_or(LEAST_TICKS.saturating_add(left.saturating_mul(MOST_SLOWDOWN)));

    let (mut intervention, mut changes) = write_values(session, options)?;
    if options.redirection == Some(Redirection::Flip) {
        changes.push(add_flip(session, line.as_ref(), &mut intervention, &runs)?);
    }
    let (changed, ending) = runs.record(intervention, ticks)?;
    let whole = RunOutput::of(&changed, None)?;
    runs.destination.publish(changed.trace())?;

    // The other processes do not go on in a changed run, so their output says nothing.
    let (recorded, image) = (&runs.recording, position.image);
    let is_alone = recorded.run().processes() == 1;
    let ours = if is_alone { whole.clone() } else { RunOutput::of(&changed, Some(image))? };
    let theirs = RunOutput::of(recorded, Some(image))?;
    let [stdout_difference, stderr_difference] =
        [0, 1].map(|index| difference(&theirs.streams[index], &ours.streams[index]));
    let last_image = recorded.images_of_process(image).last().copied().unwrap_or(image);
    let recorded_ending = recorded.image(last_image)?.ending;
    let (kind, status, reason) = describe(ending, ticks);
    let new_ending = changed.image(image)?.ending;
    let [stdout, stderr] = whole.streams.map(Untrusted::from_bytes);
    Ok(Tried {
        ending: kind,
        status,
        reason,
        stdout,
        stderr,
        output_cut_short: whole.is_cut_short,
        position: AsText(position),
        location: Location::new(frame.function.as_deref(), line.as_ref()),
        changes,
        recorded: RecordedOutcome {
            same_ending: new_ending == recorded_ending && new_ending != Ending::Stopped,
            same_stdout: stdout_difference.is_none() && !ours.is_cut_short,
            same_stderr: stderr_difference.is_none() && !ours.is_cut_short,
            ending: recorded_ending,
            differences: [stdout_difference, stderr_difference],
        },
        trace: options.output.map(|path| path.to_string_lossy().into_owned()),
        has_other_processes: !is_alone,
        is_optimised: session.snapshot().program().is_optimised(frame.point.address),
        remarks,
    })
}

fn describe(ending: WhatIfEnding, ticks: u64) -> (TriedEnding, Option<u8>, Option<Untrusted>) {
    let reason = match ending {
        WhatIfEnding::Exited(status) => return (TriedEnding::Exited, Some(status), None),
        WhatIfEnding::Signalled(number) => return (TriedEnding::Signal, Some(number), None),
        WhatIfEnding::OutOfTicks | WhatIfEnding::WrongOutput => format!(
            "it was still running after {} ticks, and may never end; --ticks raises that limit",
            grouped(ticks)
        ),
        WhatIfEnding::Deadlocked => "it deadlocked: every thread was waiting for another".into(),
        WhatIfEnding::Inconclusive(what) => {
            format!("it needed {what}, which the sandbox cannot give")
        }
    };
    (TriedEnding::Inconclusive, None, Some(reason.into()))
}

/// The assignments and any return, at the cursor.
fn write_values(
    session: &Session,
    options: &WhatIfOptions<'_>,
) -> Result<(Intervention, Vec<MadeChange>)> {
    let (view, frame) = (session.view()?, session.frame()?);
    let program = view.program();
    let print = |value: &Value| Untrusted::from(value.text(program, &view, &Format::brief()));
    let bad = |text: &str, error| SessionError::Expression { text: text.into(), error };
    let (mut writes, mut changes) = (Vec::new(), Vec::new());
    for text in options.assignments {
        let new = program.new_value(&view, &frame, text).map_err(|error| bad(text, error))?;
        let (before, after) = (print(&new.before), print(&new.after));
        changes.push(MadeChange::Set { expression: new.target.into(), before, after });
        writes.extend(new.writes);
    }
    let returns = matches!(options.redirection, Some(Redirection::Return(_)));
    if let Some(Redirection::Return(text)) = options.redirection {
        let early = program.early_return(&view, &frame, text).map_err(|error| match error {
            ReturnError::Refused(why) => anyhow!(why),
            ReturnError::Value(error) => bad(text.unwrap_or_default(), error).into(),
        })?;
        changes.push(MadeChange::Return { value: early.result.as_ref().map(print) });
        writes.extend(early.writes);
    }
    ensure!(
        view.state.id == session.snapshot().running()
            || writes.iter().all(|it| matches!(it.holder, BitHolder::Memory(_))),
        "that thread is not running at this moment, so its registers cannot be changed; give a \
         moment at which it runs, such as FILE:LINE#N with --thread"
    );
    let alterations = alterations::alterations(&view, &writes, returns)?;
    session.snapshot().check()?;
    Ok((Intervention::once(session.position(), alterations), changes))
}

fn add_flip(
    session: &mut Session,
    line: Option<&SourceLocation>,
    intervention: &mut Intervention,
    runs: &ChangedRuns<'_>,
) -> Result<MadeChange> {
    let (view, frame, program) = (session.view()?, session.frame()?, session.snapshot().program());
    let (thread, index) = (view.state.id, session.frame_index());
    let branches = program.branches_of_line(&view, &frame, line);
    let columns = Vec::from_iter(
        branches
            .iter()
            .map(|&it| program.location_at(it).map(|at| at.column).filter(|column| *column > 0)),
    );
    let place = Location::new(None, line).short().unwrap_or("this function".into());
    if branches.is_empty() {
        bail!(
            "{place} has no conditional branch to flip; give a line with a condition, or use --set"
        );
    }
    let next_branch = |session: &mut Session| -> Result<Position> {
        ensure!(
            session.go_to_next_of(&branches)?,
            "this call does not come to a conditional branch of {place} again; give an earlier moment"
        );
        Ok(session.position())
    };
    let position = if intervention.alterations.is_empty() {
        *intervention = Intervention::once(next_branch(session)?, vec![Alteration::FlipBranch]);
        intervention.at
    } else {
        // The new values may change the way to the branch, so a run with only those finds it.
        let at = intervention.at;
        let (unflipped, _) = runs.record(intervention.clone(), TICKS_TO_BRANCH)?;
        let mut scout = Session::open(&unflipped, at.image, &SessionOptions::default())?;
        scout.return_to(at, thread, index)?;
        let position = next_branch(&mut scout)?;
        intervention.alterations.push(Alteration::FlipLaterBranch(position));
        position
    };
    let index = branches.iter().position(|it| *it == position.pc).unwrap_or(0);
    Ok(MadeChange::Flip {
        position: AsText(position),
        branch: index + 1,
        branches: branches.len(),
        column: columns[index],
    })
}
