//! Lists of the other runs and processes that can be put on show.

use ttd_analysis::Side;
use ttd_debugger::cursor::Move;
use ttd_debugger::task::Placeholder;
use ttd_replayer::recording::describe_ending;
use ttd_text::{counted, grouped};
use ttd_trace_format::Ending;

use super::{List, ListEntry};
use crate::marker::Marker;
use crate::model::run::{short_command, short_name};
use crate::model::{Action, AppState};

pub struct Processes;

impl List for Processes {
    fn title(&self) -> &'static str {
        "Processes"
    }

    fn is_offered(&self, app: &AppState) -> bool {
        app.runs.iter().any(|run| run.processes.len() > 1)
    }

    fn caption(&self, app: &AppState, side: Side) -> Option<String> {
        app.is_pair().then(|| app.title_of(side).into())
    }

    fn length(&self, app: &AppState, side: Side) -> Result<usize, Placeholder> {
        Ok(app.run(side).processes.len())
    }

    fn when_empty(&self) -> &'static str {
        "The run has no process."
    }

    fn entry(&self, app: &AppState, side: Side, index: usize) -> Option<ListEntry> {
        let run = app.run(side);
        let (depth, process) = run.processes.get(index)?;
        Some(ListEntry {
            marker: (process.ending != Ending::Exited(0)).then_some(Marker::Failure),
            lead: process.number.to_string(),
            text: "  ".repeat((*depth).min(12))
                + &short_command(&run.recording, process.last_image()),
            detail: describe_ending(process.ending).into(),
            click: Some(Action::Go(side, Move::Process(process.last_image()))),
            ..ListEntry::default()
        })
    }

    fn current(&self, app: &AppState, side: Side) -> Option<usize> {
        let run = app.run(side);
        run.processes.iter().position(|(_, process)| process.images.contains(&run.image))
    }
}

pub struct FailingRunList;

impl List for FailingRunList {
    fn title(&self) -> &'static str {
        "Failing runs"
    }

    fn is_offered(&self, app: &AppState) -> bool {
        app.failing_runs.len() > 1
    }

    fn caption(&self, _: &AppState, _: Side) -> Option<String> {
        Some("Click one to look for its cause.".into())
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        Ok(app.failing_runs.len())
    }

    fn when_empty(&self) -> &'static str {
        "No run failed."
    }

    fn entry(&self, app: &AppState, side: Side, index: usize) -> Option<ListEntry> {
        let run = app.failing_runs.get(index)?;
        Some(ListEntry {
            text: short_name(run),
            detail: run.typed_arguments(),
            click: (self.current(app, side) != Some(index))
                .then(|| Action::Explain(run.name().into())),
            ..ListEntry::default()
        })
    }

    fn current(&self, app: &AppState, _: Side) -> Option<usize> {
        let shown = app.run(Side::Failing).recording.name();
        app.failing_runs.iter().position(|it| it.name() == shown)
    }
}

pub struct PassingRunList;

impl List for PassingRunList {
    fn title(&self) -> &'static str {
        "Passing runs"
    }

    fn is_offered(&self, app: &AppState) -> bool {
        app.is_pair() && !app.is_what_if
    }

    fn caption(&self, _: &AppState, _: Side) -> Option<String> {
        Some("Nearest first. Click one to compare with it.".into())
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        Ok(app.compared.comparison().map_or(0, |it| it.neighbours.len()))
    }

    fn when_empty(&self) -> &'static str {
        "Two calls of one run are compared."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, side: Side, index: usize) -> Option<ListEntry> {
        let run = app.compared.comparison()?.neighbours.get(index)?;

        let twin = if run.is_twin { "another build with the same input; " } else { "" };
        let (failing, passing) =
            (counted(run.only_failing, "statement"), grouped(run.only_passing as u64));
        Some(ListEntry {
            text: format!("{}  {}", short_name(&run.recording), run.recording.typed_arguments()),
            detail: format!("{twin}{failing} only failing, {passing} only passing"),
            click: (self.current(app, side) != Some(index))
                .then_some(Action::CompareWith(run.index)),
            ..ListEntry::default()
        })
    }

    fn current(&self, app: &AppState, _: Side) -> Option<usize> {
        let shown = app.run(Side::Passing).recording.name();
        app.compared.comparison()?.neighbours.iter().position(|it| it.recording.name() == shown)
    }
}
