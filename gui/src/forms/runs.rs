//! The forms that ask about the open runs.

use std::sync::Arc;

use ttd_analysis::{Place, Side};
use ttd_debugger::cursor::{Move, StopConditions};
use ttd_debugger::documents::Question;
use ttd_debugger::task::{Task, TaskError, TaskResult};
use ttd_debugger::what_if::{Redirection, WhatIfOptions, try_change};
use ttd_debugger::{ThreadNumbers, notes};
use ttd_replayer::session::{Direction, Step, When, Where};

use super::Form;
use crate::model::breakpoints::site_of;
use crate::model::hits::{self, HitQuestion};
use crate::model::{Action, AppState};
use crate::opening::CHANGED_TRACE;

fn open_runs(app: Option<&AppState>) -> TaskResult<&AppState> {
    app.ok_or_else(|| TaskError::failed("the runs have been closed"))
}

pub fn condition(app: &AppState, side: Side, place: Place) -> Option<Form> {
    let (site, known) = (site_of(&place)?, app.breakpoint_at(side, &place, None));
    let text = known.map(|index| app.breakpoints[index].condition.clone()).unwrap_or_default();
    let form =
        Form::new(format!("Stop at {place} only if")).field("Condition", "n > 3 && !done", text);
    Some(form.on("Set", move |texts, _, app| {
        let (site, place, text) = (site.clone(), place.clone(), texts[0].clone());
        let session_thread = &open_runs(app)?.run(side).session_thread;
        Ok(session_thread.ask_in_full("Checking the condition", move |session, _| {
            session.breakpoint(&site, Some(&*text).filter(|it| !it.is_empty()))?;
            Ok(Action::SetCondition(side, place, text))
        }))
    }))
}

pub fn hits(app: &AppState) -> Form {
    let (side, run) = (app.active, app.run(app.active));
    let shown = run.shown.clone().filter(|place| place.source.is_some());
    let is_variable =
        |name: &str| run.moment.iter().flat_map(|it| &it.variables).any(|it| it.label == name);
    let read = shown
        .as_ref()
        .map(|place| ttd_analysis::values_read(&run.sources.text(place), is_variable));
    let form = Form::new("List every hit").field(
        "Expressions",
        "count, item->name, $return",
        read.unwrap_or_default().join(", "),
    );
    let name = shown.as_ref().map(ToString::to_string).unwrap_or_default();
    form.field("Line or function", "parse.c:40", name).on("List", move |texts, _, app| {
        let (app, title) = (open_runs(app)?, texts[1].clone());
        let places = match shown.as_ref().filter(|place| place.to_string() == title) {
            Some(place) => app.sites(side, place, None),
            None => title
                .parse::<Where>()
                .map(|it| [Some(it.clone()), Some(it)])
                .map_err(TaskError::failed)?,
        };
        let expressions = texts[0].split(',').map(str::trim).filter(|it| !it.is_empty());
        let question =
            HitQuestion { title, places, expressions: expressions.map(Into::into).collect() };
        Ok(app.run(side).query_thread().ask_in_full(
            "Checking the expressions",
            move |session, _| {
                let first = |place| hits::read(session, place, &question.expressions, 1);
                question.places[side].as_ref().map(first).transpose()?;
                Ok(Action::ListHits(question))
            },
        ))
    })
}

/// Makes a changed copy of a run, from its cursor or else from the nearest hit of `line`.
fn what_if(
    app: &AppState,
    side: Side,
    line: Option<Place>,
    assignments: Vec<String>,
) -> TaskResult<Task<Action>> {
    let run = app.run(side);
    let is_elsewhere = |place: &&Place| run.line_heading_for() != place.source;
    let way = match line.as_ref().filter(is_elsewhere) {
        Some(place) => Move::NearestHit(place.clone()),
        // By then the failing line has read its values.
        None if run.cursor().is_some_and(|it| it.failure.is_some()) => {
            Move::Step(Step::Over, Direction::Backward)
        }
        None => Move::Stay,
    };
    let (cursor, name) = (run.cursor().cloned(), run.recording.name());
    let folder = Arc::new(tempfile::Builder::new().prefix("ttd-changed-").tempdir()?);
    Ok(run.query_thread().ask_in_full("Running the changed copy", move |session, job| {
        let cursor = way.make(session, cursor, &StopConditions::default())?.cursor;
        let thread = u32::try_from(ThreadNumbers::of(session).number(cursor.thread)).ok();
        let question = Question {
            when: &When::At(cursor.position),
            expressions: &[],
            thread,
            frame: Some(cursor.frame),
        };
        let (output, redirection) =
            (folder.path().join(CHANGED_TRACE), line.map(|_| Redirection::Flip));
        let options = WhatIfOptions {
            assignments: &assignments,
            redirection,
            ticks: None,
            output: Some(&output),
        };
        let tried = try_change(session, &question, &options, job.progress())?;
        let change = assignments
            .first()
            .map_or("the condition reversed".into(), |it| it.replacen('=', " = ", 1));
        let outcome = match (&tried.reason, &tried.recorded) {
            (Some(reason), _) => format!("has no verdict, since {reason}"),
            (None, same) if same.same_ending && same.same_stdout => {
                "ends as before, with the same output".into()
            }
            (None, same) if same.same_ending => "ends as before, with other output".into(),
            (None, _) => "ends in another way".into(),
        };
        let words = format!(
            "With {change} at {}, the run {outcome}. Shift+O leaves the changed run.",
            tried.location.short().unwrap_or_default()
        );
        Ok(Action::OpenChanged(name.into(), folder, words))
    }))
}

pub fn flip(side: Side, place: Place) -> Form {
    let form = Form::new(format!("What if the condition at {place} went the other way?"));
    form.on("Try it", move |_, _, app| {
        what_if(open_runs(app)?, side, Some(place.clone()), Vec::new())
    })
}

pub fn set_value(app: &AppState) -> Form {
    let side = app.chosen.as_ref().map_or(app.active, |it| it.side);
    let name = app.chosen.as_ref().map(|it| it.expression.clone()).unwrap_or_default();
    let form = Form::new("What if it had another value here?");
    match name.is_empty() {
        true => form.field("Change", "count = 10", "").on("Try it", move |texts, _, app| {
            what_if(open_runs(app)?, side, None, vec![texts[0].replacen(" = ", "=", 1)])
        }),
        false => Form { title: format!("What if {name} had another value here?"), ..form }
            .field("New value", "a number or an expression", "")
            .on("Try it", move |texts, _, app| {
                what_if(open_runs(app)?, side, None, vec![format!("{name}={}", texts[0])])
            }),
    }
}

pub fn note(app: &AppState) -> Option<Form> {
    let (side, run) = (app.active, app.run(app.active));
    let form =
        Form::new(format!("A note at {}", run.moment.as_ref()?.call().place)).field("Note", "", "");
    Some(form.on("Add", move |texts, work, app| {
        let app = open_runs(app)?;
        let (recording, note) = (app.run(side).recording.clone(), app.new_note(side, &texts[0]));
        Ok(work.start("Saving the note", move |_| {
            let changed = notes::change(&recording, |all| {
                all.extend(note);
                Ok(())
            });
            changed.map(|notes| Action::TakeNotes(side, notes)).map_err(TaskError::in_full)
        }))
    }))
}
