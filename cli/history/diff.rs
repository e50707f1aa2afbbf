//! `ttd history diff`: from a fault to the hunks that matter, and to the diff of two recordings.

use std::io::IsTerminal;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use clap::Args;
use serde_json::{Value, json};
use ttd_history::{Edit, Fault, FaultKind, Judge, Narrowing, Pair, SaveId, Store, Timeline};
use ttd_text::{counted, printable, shell_words};

use super::json;
use super::source::{Source, Status};
use super::words::{self, Subject};
use crate::terminal::{self, FAINT, HEADING, paint};

const EDIT_LINES: usize = 60;

#[derive(Args)]
pub struct Arguments {
    /// A fault, such as F2, or a save that has one, such as 7 [default: the latest fault]
    #[arg(value_name = "FAULT")]
    subject: Option<Subject>,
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
    source: Source,
}

/// The latest, preferring one that a save brought in, is still there, and has runs to compare.
pub fn default_fault(faults: &[Fault]) -> Option<&Fault> {
    faults.iter().max_by_key(|fault| {
        (fault.introduced.is_some(), fault.removed.is_none(), fault.kind != FaultKind::CompileError)
    })
}

fn chosen<'f>(
    store: &Store,
    faults: &'f [Fault],
    arguments: &Arguments,
) -> anyhow::Result<(Fault, String)> {
    let text = arguments.test.as_deref().unwrap_or_default();
    let has_test = |fault: &&'f Fault| fault.tests.iter().any(|test| test.contains(text));
    let candidates: Vec<Fault> = faults.iter().filter(has_test).cloned().collect();
    let fault = match arguments.subject {
        Some(Subject::Fault(number)) => words::numbered(faults, number)?,
        Some(Subject::Save(id)) => {
            store.snapshot(id)?;
            let living = candidates.iter().filter(|fault| fault.lives_in(id));
            let latest = living.rev().max_by_key(|fault| fault.first);
            latest
                .with_context(|| format!("save {id} has no such fault; `ttd history` lists them"))?
        }
        None if faults.is_empty() => bail!("the history has no faults"),
        None => default_fault(&candidates)
            .with_context(|| format!("no test with `{text}` has failed"))?,
    };
    let exact = fault.tests.iter().find(|test| *test == text);
    let test = exact.or_else(|| fault.tests.iter().find(|test| test.contains(text)));
    let test = test.with_context(|| format!("F{} has no test with `{text}`", fault.number))?;
    Ok((fault.clone(), test.clone()))
}

/// Prints as it goes, since the later steps take a while.
struct FaultReport<'i> {
    arguments: &'i Arguments,
    fault: Fault,
    test: String,
    status: Status,
    document: Value,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let store = arguments.source.judged()?;
    let (fault, test) = chosen(&store, &Timeline::of(&store).faults, &arguments)?;
    let mut status = Status::new();
    status.as_lines = arguments.window && !std::io::stderr().is_terminal();
    let document =
        json!({"fault": json::fault(&fault, &test), "hunks": [], "narrowed": null, "diff": null});
    let mut report = FaultReport { arguments: &arguments, fault, test, status, document };
    report.run(store)?;
    if arguments.json { terminal::print_json(&report.document) } else { Ok(()) }
}

impl FaultReport<'_> {
    fn say(&mut self, text: impl std::fmt::Display) -> anyhow::Result<()> {
        self.status.clear();
        if self.arguments.json { Ok(()) } else { terminal::print(text) }
    }

    fn run(&mut self, store: Store) -> anyhow::Result<()> {
        let fault = Fault { tests: vec![self.test.clone()], ..self.fault.clone() };
        let title = format!("F{}, {}", fault.number, fault.kind);
        let symptom = words::symptom(&store, &fault);
        self.say(format_args!("{}: {}\n\n", paint(HEADING, title), printable(&symptom)))?;
        let known = fault.good_saves(&store, &self.test);
        if store.project().is_none() {
            if let Some(saves) = known[0].map(|good| [good, fault.first]) {
                self.show_edit(&store, saves)?;
            }
            return self.say("Nothing in an exported history is run, so this is all.\n");
        }
        let mut judge = Judge::new(store)?;
        let saves = match known {
            [Some(good), _] => [good, fault.first],
            [None, later] => {
                let report =
                    &mut |progress: ttd_history::Progress<'_>| self.status.report(progress);
                let earlier = judge.search_back(&self.test, fault.first, report)?;
                earlier.or(later.map(|good| [good, fault.last])).with_context(|| {
                    format!(
                        "no save was found on which it passes, so there is nothing to compare with; \
                         `ttd history show {} --all` has its output",
                        fault.first
                    )
                })?
            }
        };
        let edit = self.show_edit(judge.store(), saves)?;
        let narrowing = self.narrow(&mut judge, &edit)?;
        if fault.kind == FaultKind::CompileError {
            return Ok(());
        }
        let ttd = std::env::current_exe().context("cannot find ttd itself")?;
        let only = narrowing.as_ref().filter(|_| self.arguments.narrowed);
        let only = only.map(|narrowing| (&edit, &narrowing.hunks[..]));
        let report = &mut |progress: ttd_history::Progress<'_>| self.status.report(progress);
        let pair = judge.record(&ttd, (&self.test, fault.kind), saves, only, report)?;
        self.compare(&ttd, &pair)
    }

    fn most(&self) -> usize {
        if self.arguments.all { usize::MAX } else { EDIT_LINES }
    }

    fn show_edit(&mut self, store: &Store, [good, bad]: [SaveId; 2]) -> anyhow::Result<Edit> {
        let edit = Edit::between(store, [good, bad])?;
        let hunks = edit.hunks();
        (self.document["good"], self.document["bad"]) = (good.into(), bad.into());
        self.document["hunks"] = json::hunks(&edit, &hunks);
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
        let narrowing =
            judge.narrow(edit, &self.fault, &self.test, &mut |p| self.status.report(p))?;
        let Narrowing { hunks, is_minimal, trials } = &narrowing;
        self.document["narrowed"] =
            json!({"hunks": json::hunks(edit, hunks), "minimal": is_minimal, "trials": trials});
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

    fn compare(&mut self, ttd: &Path, pair: &Pair) -> anyhow::Result<()> {
        let here = std::env::current_dir()?;
        let traces =
            [&pair.failing, &pair.passing].map(|path| path.strip_prefix(&here).unwrap_or(path));
        let command = |words: &[&str]| {
            let mut command = Command::new(ttd);
            command.args(words).args(traces).stdin(Stdio::null()).stderr(Stdio::inherit());
            command
        };
        self.status.clear();
        if self.arguments.json {
            let output = command(&["diff", "--json"]).output().context("cannot run ttd again")?;
            self.document["failing"] = pair.failing.to_string_lossy().into();
            self.document["passing"] = pair.passing.to_string_lossy().into();
            self.document["diff"] =
                serde_json::from_slice(&output.stdout).context("`ttd diff` failed")?;
            return Ok(());
        }
        let typed = shell_words(&traces.map(|path| path.as_os_str().as_encoded_bytes()));
        let is_interactive = std::io::stdout().is_terminal() && crate::gui::is_available();
        let mut steps: Vec<&[&str]> = Vec::new();
        if !self.arguments.window {
            steps.push(if self.arguments.all { &["diff", "--all"] } else { &["diff"] });
        }
        if self.arguments.window || is_interactive && !self.arguments.no_window {
            steps.push(&["gui"]);
        }
        for words in steps {
            if words == ["gui"] && self.status.as_lines {
                terminal::note("showing the two runs in a window of their own");
            }
            self.say(format_args!(
                "{}\n",
                paint(FAINT, format_args!("$ ttd {} {typed}", words.join(" ")))
            ))?;
            let status = command(words).status().context("cannot run ttd again")?;
            // `gui` says for itself why it could not open, and was not asked for.
            if !matches!(status.code(), Some(0 | 1)) && (words != ["gui"] || self.arguments.window)
            {
                bail!("`ttd {}` ended with {status}", words[0]);
            }
        }
        Ok(())
    }
}
