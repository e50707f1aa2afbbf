//! `ttd record --each`: one run for each line of a list, all in one trace.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use ttd_recorder::{Exit, Notice, Options, TraceFile};
use ttd_text::counted;
use ttd_trace_format::Verdict;

use super::list::{self, ListedRun};
use super::standard_input::StandardInput;
use super::verdict_rule::VerdictRule;

/// Reads a list, and checks that the files which it names are there.
pub fn read_list(path: &Path) -> Result<Vec<ListedRun>> {
    let name = path.display();
    let mut contents = Vec::new();
    match path == Path::new("-") {
        true => std::io::stdin().read_to_end(&mut contents),
        false => File::open(path).and_then(|mut file| file.read_to_end(&mut contents)),
    }
    .with_context(|| format!("cannot read the list {name}"))?;
    let entries =
        list::parse(&contents).map_err(|(line, problem)| anyhow!("{name}:{line}: {problem}"))?;
    ensure!(!entries.is_empty(), "{name} lists no run; give it one line of arguments for each");
    for entry in &entries {
        for (sign, file) in [("<", &entry.input), ("=>", &entry.expected)] {
            let Some(file) = file else { continue };
            let (line, shown) = (entry.line, file.display());
            let found = file.metadata().with_context(|| {
                format!("{name}:{line}: cannot read {shown}, counting from the current folder")
            })?;
            ensure!(
                !found.is_dir(),
                "{name}:{line}: {shown} is a folder, and `{sign}` takes a file"
            );
        }
    }
    Ok(entries)
}

pub struct Series<'a> {
    pub options: Options,
    pub verdict_rule: &'a VerdictRule,
    pub notify: super::Notify,
    /// Whether each run gets the random bytes and clock readings of those before it.
    pub shares_chance: bool,
}

impl Series<'_> {
    pub fn record(mut self, entries: &[ListedRun], file: TraceFile) -> Result<Exit> {
        let mut verdicts = Vec::new();
        let status = self.record_into(entries, &file, &mut verdicts);
        if file.is_empty() {
            file.discard();
            return status;
        }
        (self.notify)(Notice::Note(&summary(&verdicts, entries.len(), &file.finish()?)));
        status
    }

    fn record_into(
        &mut self,
        entries: &[ListedRun],
        file: &TraceFile,
        verdicts: &mut Vec<Verdict>,
    ) -> Result<Exit> {
        let (command, input) = (self.options.command.clone(), StandardInput::remember());
        let mut exit = Exit::Status(0);
        for entry in entries {
            match &entry.input {
                Some(path) => StandardInput::redirect(path)
                    .with_context(|| format!("cannot read {}", path.display()))?,
                None => input.restore(),
            }
            self.options.command = [&command[..], &entry.arguments].concat();
            let own_rule = entry.expected.as_deref().map(VerdictRule::expecting).transpose()?;
            let rule = own_rule.as_ref().unwrap_or(self.verdict_rule);
            let outcome = rule.record(
                &self.options,
                verdicts.len() + 1,
                entry.input.as_deref(),
                file,
                self.notify,
            )?;
            verdicts.push(outcome.verdict);
            if let Some(exit) = super::end_of_series(&outcome) {
                return Ok(exit);
            }
            if outcome.is_damaged {
                exit = Exit::FAILED;
            }
            if self.shares_chance && verdicts.len() < entries.len() {
                file.add_readings_to(&mut self.options.earlier_readings)?;
            }
        }
        Ok(exit)
    }
}

fn summary(verdicts: &[Verdict], wanted: usize, path: &Path) -> String {
    const MOST_NAMED: usize = 8;
    let path = path.display();
    let failed = (1..).zip(verdicts).filter(|(_, verdict)| **verdict == Verdict::Fail);
    let failed: Vec<String> = failed.map(|(number, _)| format!("{number}")).collect();
    let runs = match verdicts.len() == wanted {
        true => counted(wanted, "run"),
        false => format!("only {} of {}", verdicts.len(), counted(wanted, "run")),
    };
    let how = match failed.len() {
        0 => "none failed".to_owned(),
        all if all == verdicts.len() => "none passed".to_owned(),
        1 => format!("run {} failed; try `ttd diff {path}`", failed[0]),
        2..=MOST_NAMED => format!("runs {} failed; try `ttd diff {path}`", failed.join(", ")),
        many => format!("{many} failed; try `ttd diff {path}`"),
    };
    format!("recorded {runs} in {path}: {how}")
}
