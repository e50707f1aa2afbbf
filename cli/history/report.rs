//! A history, or a table of several, as text.

use std::fmt::{self, Display};

use anstyle::Style;
use ttd_debugger::documents::history::Summary;
use ttd_history::{Fault, FaultKind, Level, Overview, Score, clock};
use ttd_text::counted;

use super::words::{self, TextTable, level_style};
use crate::terminal::{FAILING, FAINT, HEADING, paint};

const SAVES_SHOWN: usize = 15;
const FAULTS_SHOWN: usize = 10;
const PLAIN: (usize, Style) = (0, Style::new());

pub fn history(summary: &Summary, all: bool) -> impl Display {
    fmt::from_fn(move |f| {
        let Summary { store, timeline, scores } = summary;
        let overview = timeline.overview();
        let name = store.name();
        write!(f, "{}: {}", paint(HEADING, name), counted(overview.snapshots, "save"))?;
        if let Some(mean) = overview.mean_interval() {
            let [total, mean] = [overview.total_time, mean].map(clock::length);
            write!(f, " in {total}, one every {mean}")?;
        }
        write!(f, "\n\n")?;
        saves(f, summary, all)?;
        writeln!(f)?;
        faults(f, summary, all)?;
        if !scores.is_empty() {
            writeln!(f)?;
            analysers(f, scores, all)?;
        }
        match ttd_debugger::fault::default_fault(&timeline.faults)
            .filter(|_| store.project().is_some())
        {
            Some(Fault { number, first, .. }) => {
                let hint = format!(
                    "`ttd history diff F{number}` debugs that fault, and `ttd history show {first}` \
                     shows a save."
                );
                write!(f, "\n{}\n", paint(FAINT, hint))
            }
            None => Ok(()),
        }
    })
}

fn left_out(f: &mut fmt::Formatter<'_>, number: usize, noun: &str) -> fmt::Result {
    match number {
        0 => Ok(()),
        _ => writeln!(
            f,
            "{}",
            paint(FAINT, format!("and {}; --all lists them", counted(number, noun)))
        ),
    }
}

fn saves(f: &mut fmt::Formatter<'_>, summary: &Summary, all: bool) -> fmt::Result {
    let Summary { store, timeline, .. } = summary;
    let hidden = if all { 0 } else { timeline.saves.len().saturating_sub(SAVES_SHOWN) };
    let mut table = TextTable::new(&["Save", "Time", "Level", "Result", "Edit"]);
    for save in &timeline.saves[hidden..] {
        let changed = store.differences([store.previous(save.id).unwrap_or(0), save.id]);
        let files = words::files(changed.iter().map(|(path, _)| path));
        let result = store.judgement(save.id).map(|judged| judged.summary()).unwrap_or_default();
        let cells: [&dyn Display; 5] =
            [&save.id, &clock::moment(save.time), &save.level, &result, &files];
        table.row(&cells, (2, level_style(&save.level)));
    }
    table.fmt(f)?;
    left_out(f, hidden, "earlier save")
}

fn faults(f: &mut fmt::Formatter<'_>, summary: &Summary, all: bool) -> fmt::Result {
    let Summary { store, timeline, .. } = summary;
    if timeline.faults.is_empty() {
        let is_at = |level| timeline.saves.iter().any(|save| save.level == level);
        return match (is_at(Level::Pending), is_at(Level::Passes)) {
            (true, _) => writeln!(f, "No faults so far; some saves are not judged yet."),
            (false, true) => writeln!(f, "No faults."),
            (false, false) => {
                writeln!(f, "No faults, but no tests either; see `ttd watch --help`.")
            }
        };
    }
    // Most faults are compile errors that were mended at once, and matter least.
    let mut shown: Vec<&Fault> = timeline.faults.iter().rev().collect();
    shown.sort_by_key(|fault| (fault.removed.is_some(), fault.kind == FaultKind::CompileError));
    shown.truncate(if all { usize::MAX } else { FAULTS_SHOWN });
    shown.sort_by_key(|fault| fault.number);
    let mut table = TextTable::new(&["Fault", "Kind", "Came in", "Removed", "Lived", "Test"]);
    for fault in &shown {
        let came = fault.arrival(store);
        let removed = match fault.removed {
            Some(id) if fault.was_dropped => format!("save {id}, with its test"),
            Some(id) => format!("save {id}"),
            None => "not yet".into(),
        };
        let test = match (fault.kind, fault.tests.len()) {
            (FaultKind::CompileError, _) => words::symptom(store, fault),
            (_, 1) => fault.tests[0].as_str().into(),
            (_, many) => format!("{} (and {} more)", fault.tests[0], many - 1).into(),
        };
        let (name, lived) = (format!("F{}", fault.number), clock::length(fault.lived));
        let style = if fault.removed.is_none() { FAILING } else { Style::new() };
        table.row(&[&name, &fault.kind, &came, &removed, &lived, &test], (3, style));
        for test in fault.tests.iter().skip(1).filter(|_| all) {
            table.row(&[&"", &"", &"", &"", &"", test], PLAIN);
        }
    }
    table.fmt(f)?;
    left_out(f, timeline.faults.len() - shown.len(), "other fault")
}

fn analysers(f: &mut fmt::Formatter<'_>, scores: &[Score], all: bool) -> fmt::Result {
    let listed = |numbers: Vec<usize>| match numbers.len() {
        1..=5 => {
            let names: Vec<String> = numbers.iter().map(|number| format!("F{number}")).collect();
            format!("{} ({})", names.len(), names.join(", "))
        }
        many => many.to_string(),
    };
    let mut table = TextTable::new(&["Analyser", "Found", "Missed", "False alarms", "Ran on"]);
    for score in scores {
        let found = listed(score.found.iter().map(|found| found.0).collect());
        let mut ran = counted(score.saves, "save");
        if score.failures > 0 {
            ran += &format!(", and failed on {}", score.failures);
        }
        let missed = listed(score.missed.clone());
        table.row(&[&score.name, &found, &missed, &score.false_alarms.len(), &ran], PLAIN);
    }
    table.fmt(f)?;
    for Score { name, found, false_alarms, .. } in scores.iter().filter(|_| all) {
        for (number, warning) in found {
            writeln!(f, "{name} found F{number}: {warning}")?;
        }
        for (id, warning) in false_alarms {
            writeln!(f, "{name}, false alarm in save {id}: {warning}")?;
        }
    }
    Ok(())
}

/// The paper's table 1, and each analyser's score over all the histories.
pub fn several(summaries: &[Summary]) -> String {
    let heading =
        ["History", "Snapshots", "Mean interval", "Total time", "Without breaks", "Faults"];
    let mut table = TextTable::new(&heading);
    let mut row = |name: &str, overview: Overview, faults: usize, style| {
        let mean = overview.mean_interval().map_or("-".into(), clock::length);
        let [total, active] = [overview.total_time, overview.active_time].map(clock::length);
        table.row(&[&name, &overview.snapshots, &mean, &total, &active, &faults], (0, style));
    };
    for Summary { store, timeline, .. } in summaries {
        row(store.name().raw(), timeline.overview(), timeline.faults.len(), Style::new());
    }
    let timelines = summaries.iter().map(|summary| &summary.timeline);
    let faults = timelines.clone().map(|timeline| timeline.faults.len()).sum();
    row("Total", timelines.map(|timeline| timeline.overview()).sum(), faults, HEADING);

    let mut totals = std::collections::BTreeMap::<&str, [usize; 3]>::new();
    for score in summaries.iter().flat_map(|summary| &summary.scores) {
        let counts = [score.found.len(), score.missed.len(), score.false_alarms.len()];
        totals
            .entry(score.name.raw())
            .or_default()
            .iter_mut()
            .zip(counts)
            .for_each(|(sum, n)| *sum += n);
    }
    let mut scores = TextTable::new(&["Analyser", "Found", "Missed", "False alarms"]);
    for (name, [found, missed, false_alarms]) in &totals {
        scores.row(&[name, found, missed, false_alarms], PLAIN);
    }
    if totals.is_empty() { table.to_string() } else { format!("{table}\n{scores}") }
}
