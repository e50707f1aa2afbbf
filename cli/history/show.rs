//! `ttd history show`: one save's edit and results.

use std::fmt::Write;

use anyhow::Context;
use clap::Args;
use ttd_debugger::documents::history::SaveDetails;
use ttd_debugger::fault::SaveOrFault;
use ttd_history::{Digest, Save, SaveEdit, SaveTimeline, Store, ToolMessage, clock};
use ttd_text::{Untrusted, counted};

use super::source::HistoryChoice;
use super::words::{self, level_style};
use crate::terminal::{self, FAILING, FAINT, HEADING, paint};

const EDIT_LINES: usize = 60;
/// Of errors, of a stage's failing tests, and of an analyser's warnings.
const LISTED: usize = 8;

#[derive(Args)]
pub struct Arguments {
    /// A save, such as 7, or the one that brought in a fault, such as F2 [default: the latest]
    #[arg(value_name = "SAVE")]
    subject: Option<SaveOrFault>,
    /// Leave nothing out, and add the full output of the build, failing tests and analysers
    #[arg(long, visible_alias = "output")]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: HistoryChoice,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let store = arguments.source.judged()?;
    let timeline = SaveTimeline::of(&store);
    let id = match arguments.subject {
        Some(subject) => subject.save(&store, &timeline.faults)?,
        None => timeline.saves.last().map_or(0, |save| save.id),
    };
    let save =
        timeline.saves.iter().find(|save| save.id == id).context("there are no saves yet")?;
    let edit = SaveEdit::of(&store, id)?;
    if arguments.json {
        return terminal::print_json(&SaveDetails::of(&store, save, &edit)?);
    }
    let mut page = SaveReport { store: &store, all: arguments.all, text: String::new() };
    page.heading(save, &timeline)?;
    match store.previous(id) {
        Some(_) => page.text += &words::edit(&edit, |_| true, page.most(EDIT_LINES)),
        None => writeln!(
            page.text,
            "  The first save: {}",
            counted(store.tree(id)?.files().count(), "file")
        )?,
    }
    page.results(save)?;
    terminal::print(page.text)
}

struct SaveReport<'p> {
    store: &'p Store,
    all: bool,
    text: String,
}

impl SaveReport<'_> {
    fn most(&self, usual: usize) -> usize {
        if self.all { usize::MAX } else { usual }
    }

    fn heading(&mut self, save: &Save, timeline: &SaveTimeline) -> anyhow::Result<()> {
        let title = format!("Save {}", save.id);
        let level = paint(level_style(&save.level), &save.level);
        writeln!(self.text, "{}, at {}: {level}", paint(HEADING, title), clock::moment(save.time))?;
        for fault in &timeline.faults {
            let what = match save.id {
                id if fault.introduced == Some(id) => "brought in",
                id if fault.removed == Some(id) => "removed",
                _ => continue,
            };
            writeln!(self.text, "It {what} F{} ({}).", fault.number, fault.kind)?;
        }
        Ok(writeln!(self.text)?)
    }

    fn results(&mut self, save: &Save) -> anyhow::Result<()> {
        let store = self.store;
        let Some(judgement) = store.judgement(save.id) else { return Ok(()) };
        writeln!(self.text)?;
        if let Some(build) = &judgement.build {
            self.section(
                &build.command,
                &if build.succeeded { "built".into() } else { build.summary() },
            )?;
            self.list(build.errors.iter().map(|(_, error)| error).collect())?;
            self.output(build.output)?;
        }
        for stage in &judgement.stages {
            self.section(&stage.name, &stage.summary().into())?;
            let failing: Vec<_> =
                stage.tests.iter().filter(|t| t.outcome.fault().is_some()).collect();
            for test in failing.iter().take(self.most(LISTED)) {
                let (name, detail) = (&test.name, &test.detail);
                let outcome = paint(FAILING, test.outcome);
                writeln!(self.text, "  {outcome}  {name}  {}", paint(FAINT, detail))?;
                test.output.into_iter().try_for_each(|output| self.output(output))?;
            }
            self.more(failing.len())?;
        }
        for analyser in store.analysers() {
            let Some(analysis) = store.analysis(save.id, analyser) else { continue };
            self.section(&analyser.name, &analysis.summary())?;
            self.list(analysis.warnings.iter().collect())?;
            self.output(analysis.output)?;
        }
        Ok(())
    }

    fn section(&mut self, name: &str, summary: &Untrusted) -> std::fmt::Result {
        writeln!(self.text, "{}: {}", paint(HEADING, Untrusted::from(name)), summary)
    }

    fn list(&mut self, lines: Vec<&ToolMessage>) -> std::fmt::Result {
        for line in lines.iter().take(self.most(LISTED)) {
            writeln!(self.text, "  {line}")?;
        }
        self.more(lines.len())
    }

    fn more(&mut self, length: usize) -> std::fmt::Result {
        match length.saturating_sub(self.most(LISTED)) {
            0 => Ok(()),
            more => {
                writeln!(self.text, "  {}", paint(FAINT, format!("{more} more; --all lists them")))
            }
        }
    }

    fn output(&mut self, digest: Digest) -> anyhow::Result<()> {
        if self.all {
            for line in self.store.text(digest)?.lines() {
                writeln!(
                    self.text,
                    "    {} {}",
                    paint(FAINT, '|'),
                    Untrusted::from(&line.replace('\t', "    "))
                )?;
            }
        }
        Ok(())
    }
}
