//! `ttd history diff`: from a fault to the hunks that matter, and to the diff of two recordings.

use std::io::IsTerminal;

use anyhow::Context;
use clap::Args;
use ttd_debugger::documents::diff::Diff;
use ttd_debugger::documents::history::{FaultDiff, Hunk, Narrowed};
use ttd_debugger::fault::{FailingTest, SaveOrFault};
use ttd_history::{Edit, Fault, FaultKind, Judge, Narrowing, Pair, SaveId, Store};
use ttd_text::{counted, printable, shell_words};

use super::source::{HistoryChoice, with_status};
use super::words;
use crate::diff::{RunArguments, print_report};
use crate::terminal::{self, FAINT, HEADING, paint};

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

/// Prints as it goes, since the later steps take a while.
struct FaultReport<'i> {
    arguments: &'i Arguments,
    failing: FailingTest,
    document: FaultDiff,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let store = arguments.source.judged()?;
    let text = arguments.test.as_deref().unwrap_or_default();
    let failing = FailingTest::choose(&store, arguments.subject, text)?;
    let document = FaultDiff::new(&failing.fault, &failing.test);
    let mut report = FaultReport { arguments: &arguments, failing, document };
    report.run(store)?;
    if arguments.json { terminal::print_json(&report.document) } else { Ok(()) }
}

impl FaultReport<'_> {
    fn say(&self, text: impl std::fmt::Display) -> anyhow::Result<()> {
        if self.arguments.json { Ok(()) } else { terminal::print(text) }
    }

    fn run(&mut self, store: Store) -> anyhow::Result<()> {
        let fault = Fault { tests: vec![self.failing.test.clone()], ..self.failing.fault.clone() };
        let title = format!("F{}, {}", fault.number, fault.kind);
        let symptom = words::symptom(&store, &fault);
        self.say(format_args!("{}: {}\n\n", paint(HEADING, title), printable(&symptom)))?;
        if store.project().is_none() {
            if let Some(saves) = self.failing.known_saves(&store) {
                self.show_edit(&store, saves)?;
            }
            return self.say("Nothing in an exported history is run, so this is all.\n");
        }
        let mut judge = Judge::new(store)?;
        let saves = with_status(|report| self.failing.find_saves(&mut judge, report))?;
        let edit = self.show_edit(judge.store(), saves)?;
        let narrowing = self.narrow(&mut judge, &edit)?;
        if fault.kind == FaultKind::CompileError {
            return Ok(());
        }
        let ttd = std::env::current_exe().context("cannot find ttd itself")?;
        let only = narrowing.as_ref().filter(|_| self.arguments.narrowed);
        let only = only.map(|narrowing| (&edit, &narrowing.hunks[..]));
        let test = (self.failing.test.as_str(), fault.kind);
        let pair = with_status(|report| judge.record(&ttd, test, saves, only, report))?;
        self.compare(&pair)
    }

    fn most(&self) -> usize {
        if self.arguments.all { usize::MAX } else { EDIT_LINES }
    }

    fn show_edit(&mut self, store: &Store, [good, bad]: [SaveId; 2]) -> anyhow::Result<Edit> {
        let edit = Edit::between(store, [good, bad])?;
        let hunks = edit.hunks();
        (self.document.good, self.document.bad) = (Some(good), Some(bad));
        self.document.hunks = Hunk::all(&edit, &hunks);
        let size = counted(hunks.len(), "hunk");
        let heading = match good < bad {
            true => format!("The edit from save {good}, the last good one, to save {bad} ({size})"),
            false => {
                format!("No earlier save is good. The mending in save {good}, undone ({size})")
            }
        };
        let lines = words::edit(&edit, |_| true, self.most());
        self.say(format_args!("{}\n{lines}\n", paint(HEADING, heading)))?;
        Ok(edit)
    }

    fn narrow(&mut self, judge: &mut Judge, edit: &Edit) -> anyhow::Result<Option<Narrowing>> {
        if self.arguments.no_narrow {
            return Ok(None);
        }
        let FailingTest { fault, test } = &self.failing;
        let narrowing = with_status(|report| judge.narrow(edit, fault, test, report))?;
        let Narrowing { hunks, is_minimal, trials } = &narrowing;
        self.document.narrowed =
            Some(Narrowed { hunks: Hunk::all(edit, hunks), minimal: *is_minimal, trials: *trials });
        let (some, all, trials) = (hunks.len(), edit.hunks().len(), counted(*trials, "trial"));
        let (heading, lines) = match (some, is_minimal) {
            _ if all <= 1 => return Ok(Some(narrowing)),
            (_, true) if some == all => {
                (format!("All {all} hunks are needed for it ({trials})"), false)
            }
            (1, _) => (format!("Only this hunk matters ({trials})"), true),
            (_, true) => (format!("Only these {some} hunks matter ({trials})"), true),
            (_, false) => (format!("These {some} hunks are enough (stopped after {trials})"), true),
        };
        let lines = words::edit(edit, |hunk| lines && hunks.contains(&hunk), self.most());
        self.say(format_args!("{}\n{lines}\n", paint(HEADING, heading)))?;
        Ok(Some(narrowing))
    }

    fn compare(&mut self, pair: &Pair) -> anyhow::Result<()> {
        let &Arguments { all, json, window, no_window, .. } = self.arguments;
        let here = std::env::current_dir()?;
        let traces =
            [&pair.failing, &pair.passing].map(|path| path.strip_prefix(&here).unwrap_or(path));
        let runs = RunArguments::of(traces[0], traces[1]);
        if json {
            self.document.failing = Some(pair.failing.to_string_lossy().into());
            self.document.passing = Some(pair.passing.to_string_lossy().into());
            self.document.diff = Some(Diff::of(&runs.diagnose(false, true)?, false)?);
            return Ok(());
        }
        let typed = shell_words(&traces.map(|path| path.as_os_str().as_encoded_bytes()));
        let announce = |command| {
            self.say(format_args!("{}\n", paint(FAINT, format_args!("$ ttd {command} {typed}"))))
        };
        if !window {
            announce(if all { "diff --all" } else { "diff" })?;
            print_report(&runs.diagnose(all, false)?, all)?;
        }
        let is_interactive = std::io::stdout().is_terminal() && crate::gui::is_available();
        if window || is_interactive && !no_window {
            announce("gui")?;
            match crate::gui::run(runs) {
                // The window was not asked for, so the command has done its job without it.
                Err(error) if !window => terminal::error(format_args!("{error:#}")),
                result => _ = result?,
            }
        }
        Ok(())
    }
}
