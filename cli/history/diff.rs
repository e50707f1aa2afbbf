//! `ttd history diff`: from a fault to the hunks that matter, and to the diff of two recordings.

use std::io::IsTerminal;

use anyhow::Context;
use clap::Args;
use ttd_debugger::diagnosis::DiffRequest;
use ttd_debugger::documents::diff::Diff;
use ttd_debugger::fault::{
    ExaminedFault, FailingTest, FaultOptions, FaultStep, NarrowingChoice, SaveOrFault,
};
use ttd_history::{Fault, Narrowing, RecordedPair, SaveEdit, SaveId};
use ttd_text::{counted, shell_words};

use super::source::{HistoryChoice, with_status};
use super::words;
use crate::diff::{diagnose, print_report};
use crate::terminal::{self, FAINT, HEADING, paint};
use crate::trace_arguments::CodeOptions;

const EDIT_LINES: usize = 60;

#[derive(Args)]
pub struct Arguments {
    /// A fault, such as F2, or a save that has one, such as 7 [default: the latest fault]
    #[arg(value_name = "FAULT")]
    subject: Option<SaveOrFault>,
    /// Which of its tests, by a part of the name [default: the first]
    #[arg(long, value_name = "TEXT")]
    test: Option<String>,
    /// Do not narrow the edit, which takes a build for each trial
    #[arg(long)]
    no_narrow: bool,
    /// Record the good save with only the hunks that matter, in place of the whole bad save
    #[arg(long, conflicts_with = "no_narrow")]
    narrowed: bool,
    /// Open the two runs side by side [default: on a terminal with a display]
    #[arg(long, conflicts_with_all = ["no_window", "json"])]
    window: bool,
    /// Only print their diff
    #[arg(long)]
    no_window: bool,
    /// Show all of a long edit, and of the diff
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: HistoryChoice,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let store = arguments.source.judged()?;
    let text = arguments.test.as_deref().unwrap_or_default();
    let failing = FailingTest::choose(&store, arguments.subject, text)?;
    let fault = Fault { tests: vec![failing.test.clone()], ..failing.fault.clone() };
    let title = format!("F{}, {}", fault.number, fault.kind);
    let symptom = words::symptom(&store, &fault);
    arguments.say(format_args!("{}: {}\n\n", paint(HEADING, title), symptom))?;
    let is_exported = store.project().is_none();
    let ttd = &std::env::current_exe().context("cannot find ttd itself")?;
    let narrowing = match (arguments.no_narrow, arguments.narrowed) {
        (true, _) => NarrowingChoice::Skip,
        (false, false) => NarrowingChoice::Report,
        (false, true) => NarrowingChoice::Record,
    };
    let ExaminedFault { mut document, recordings } = with_status(|progress, warn| {
        let options = FaultOptions { ttd, narrowing, progress, warn };
        failing.examine(store, &options, &mut |step| match step {
            FaultStep::Edit(saves, edit) => arguments.show_edit(saves, edit),
            FaultStep::Narrowed(edit, narrowing) => arguments.show_narrowing(edit, narrowing),
        })
    })?;
    if is_exported {
        arguments.say("Nothing in an exported history is run, so this is all.\n")?;
    }
    let request = recordings.as_ref().map(diff_request).transpose()?;
    if !arguments.json {
        return request.map_or(Ok(()), |request| arguments.show_diff(request));
    }
    if let Some(request) = request {
        document.diff = Some(Diff::of(&diagnose(&request, false, true)?, false)?);
    }
    terminal::print_json(&document)
}

/// The traces are named as the user would type them.
fn diff_request(pair: &RecordedPair) -> anyhow::Result<DiffRequest> {
    let here = std::env::current_dir()?;
    let traces =
        [&pair.failing, &pair.passing].map(|it| it.strip_prefix(&here).unwrap_or(it).into());
    let library = CodeOptions::default().library()?;
    Ok(DiffRequest { library, traces: traces.into(), options: Default::default() })
}

impl Arguments {
    fn say(&self, text: impl std::fmt::Display) -> anyhow::Result<()> {
        if self.json { Ok(()) } else { terminal::print(text) }
    }

    fn most(&self) -> usize {
        if self.all { usize::MAX } else { EDIT_LINES }
    }

    fn show_edit(&self, [good, bad]: [SaveId; 2], edit: &SaveEdit) -> anyhow::Result<()> {
        let size = counted(edit.hunks().len(), "hunk");
        let heading = match good < bad {
            true => format!("The edit from save {good}, the last good one, to save {bad} ({size})"),
            false => {
                format!("No earlier save is good. The mending in save {good}, undone ({size})")
            }
        };
        let lines = words::edit(edit, |_| true, self.most());
        self.say(format_args!("{}\n{lines}\n", paint(HEADING, heading)))
    }

    fn show_narrowing(&self, edit: &SaveEdit, narrowing: &Narrowing) -> anyhow::Result<()> {
        let Narrowing { hunks, is_minimal, trials } = narrowing;
        let (some, all, trials) = (hunks.len(), edit.hunks().len(), counted(*trials, "trial"));
        let (heading, lines) = match (some, is_minimal) {
            _ if all <= 1 => return Ok(()),
            (_, true) if some == all => {
                (format!("All {all} hunks are needed for it ({trials})"), false)
            }
            (1, _) => (format!("Only this hunk matters ({trials})"), true),
            (_, true) => (format!("Only these {some} hunks matter ({trials})"), true),
            (_, false) => (format!("These {some} hunks are enough (stopped after {trials})"), true),
        };
        let lines = words::edit(edit, |hunk| lines && hunks.contains(&hunk), self.most());
        self.say(format_args!("{}\n{lines}\n", paint(HEADING, heading)))
    }

    fn show_diff(&self, request: DiffRequest) -> anyhow::Result<()> {
        let &Self { all, window, no_window, .. } = self;
        let words = request.traces.iter().map(|path| path.as_os_str().as_encoded_bytes());
        let typed = shell_words(&Vec::from_iter(words));
        let announce = |command| {
            self.say(format_args!("{}\n", paint(FAINT, format_args!("$ ttd {command} {typed}"))))
        };
        if !window {
            announce(if all { "diff --all" } else { "diff" })?;
            print_report(&diagnose(&request, all, false)?, all)?;
        }
        let is_interactive = std::io::stdout().is_terminal() && crate::gui::is_available();
        if window || is_interactive && !no_window {
            announce("gui")?;
            match crate::gui::open(request) {
                // The window was not asked for, so the command has done its job without it.
                Err(error) if !window => terminal::error(format_args!("{error:#}")),
                result => _ = result?,
            }
        }
        Ok(())
    }
}
