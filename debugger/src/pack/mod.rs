//! One small file for a bug report, with all the input that the runs do not need overwritten.
//!
//! The `selection` says which runs go in. Their `inputs` are gathered and searched for
//! `credentials`. A `plan` says what overwrites each part, and the `search` for it accepts only
//! what a `proof` by replay allows. The result is `assemble`d as a `draft`, checked, and published.

mod amend;
mod assemble;
mod compressor;
mod credentials;
mod debug_info;
mod decide;
mod derived;
mod draft;
mod filler;
mod inputs;
mod inventory;
mod made_keys;
mod outcome;
mod plan;
mod programs;
mod proof;
mod refusal;
mod report;
mod search;
mod selection;
mod session_keys;
mod words;

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ttd_replayer::monitor::Monitor;
use ttd_replayer::recording::{Library, Recording, describe_ending};
use ttd_trace_format::{Chunk, StoredMonitor, limits};

use self::assemble::Recipe;
use self::credentials::Credentials;
pub use self::credentials::SHORTEST_FINDABLE;
use self::decide::{Decision, decide};
use self::draft::Destination;
use self::inputs::{Inputs, Source, is_meant};
pub use self::inventory::{Inventory, Sizes};
pub use self::outcome::InputOutcome;
use self::outcome::Outcome;
pub use self::report::{Emphasis, Report};
use self::selection::Selected;
use crate::documents::note::Notes;
use crate::documents::pack::{Pack, PackedRun, Secrets};

/// What to pack, and how. `ttd pack --help` describes each field.
pub struct Options {
    pub traces: Vec<PathBuf>,
    pub output: PathBuf,
    pub notes: Vec<String>,
    pub monitors: Vec<PathBuf>,
    pub redact: Vec<String>,
    pub keep: Vec<String>,
    pub allow_changed_output: bool,
    pub time: Option<Duration>,
    pub with_sources: bool,
    pub process: Option<String>,
    pub branch_budget: u64,
    pub level: Option<i32>,
}

impl Options {
    /// The defaults of `ttd pack`.
    pub fn usual(traces: Vec<PathBuf>, output: PathBuf) -> Self {
        let (notes, monitors, redact, keep, allow_changed_output, time, process, level) =
            Default::default();
        let (with_sources, branch_budget) = (true, 1 << 20);
        Self {
            traces,
            output,
            notes,
            monitors,
            redact,
            keep,
            allow_changed_output,
            time,
            with_sources,
            process,
            branch_budget,
            level,
        }
    }
}

/// Writes the pack, and says what is in it. On an error, nothing is written.
pub fn pack(library: &Library, options: &Options, warn: &dyn Fn(&str)) -> Result<Pack> {
    if let Some(name) = options.redact.iter().find(|name| options.keep.contains(name)) {
        bail!("{name} is given to both --redact and --keep; drop one");
    }
    let destination = Destination::new(&options.output, library.clone())?;
    let select = |(run, role)| Selected::new(run, role, options.process.as_deref());
    let runs = ttd_analysis::roles(library, &options.traces)?.into_iter().map(select);
    let mut runs = runs.collect::<Result<Vec<_>>>()?;
    if let Some(late) = runs.iter().find(|run| run.recording.run().starts_late()) {
        bail!(
            "{} starts in the middle of its run, so it holds the program's memory, in which pack cannot \
             tell a secret from other data. Nothing was written. Record the run from its start, or send \
             this trace as it is to someone who may see all that the program held",
            late.recording.name()
        );
    }
    let mut warnings: Vec<_> = runs.iter().flat_map(|run| run.recording.warnings()).collect();
    warnings.dedup();
    warnings.iter().for_each(|warning| warn(warning));
    selection::digest_large_logs(&mut runs, options.branch_budget);
    let (notes, monitors) = (notes(&runs, &options.notes)?, monitors(&runs, &options.monitors)?);

    let mut inputs = Inputs::of(&runs, &options.redact)?;
    let on_moments = runs.iter().flat_map(|run| &run.recording.run().notes).map(|it| &*it.text);
    let all_notes = Vec::from_iter(notes.iter().map(String::as_str).chain(on_moments));
    inputs.add(Source::Note, all_notes.join("\n").into_bytes(), false);
    for run in &runs {
        if let Some(expected) = run.recording.expected_output()? {
            inputs.add(Source::ExpectedOutput, expected, false);
        }
    }
    add_redacted_variables(&mut inputs, &options.redact, warn)?;
    let Decision { plan, amendments, changes_what_is_written } =
        decide(&runs, &mut inputs, options)?;
    let is_input = |name: &&String| ![decide::MADE_KEYS, decide::SESSION_KEYS].contains(&&name[..]);
    for name in plan.unknown_kept.iter().filter(is_input) {
        warn(&format!("--keep {name} keeps nothing: no run has that input"));
    }
    let packed = destination.draft(Recipe {
        plan: &plan,
        notes: &notes,
        monitors: &monitors,
        amendments: &amendments,
        with_sources: options.with_sources,
        level: options.level.unwrap_or_else(|| level_for(&runs)),
    })?;
    for (original, packed) in runs.iter().zip(&packed.runs) {
        decide::check(&plan, &original.recording, packed)?;
    }
    let outcome = Outcome::of(&plan);
    let contents = Inventory::of(&packed.runs, outcome.variables())?;
    destination.publish(packed.runs[0].trace())?;
    let run = |run: &Recording| PackedRun {
        role: run.run().verdict().into(),
        // A credential that was kept goes in the pack, and not in the log of whatever made it.
        command: plan.credentials.hidden_in(&run.command_line()).into(),
        ending: describe_ending(run.run().ending()).into(),
    };
    let Outcome { inputs, overwritten, too_short, kept } = outcome;
    Ok(Pack {
        trace: packed.runs[0].path().to_string_lossy().into(),
        runs: packed.runs.iter().map(run).collect(),
        notes: packed.runs[0].notes().map(Into::into).collect(),
        moment_notes: packed
            .runs
            .iter()
            .flat_map(|run| Notes::of(&run.run().notes).notes)
            .collect(),
        monitors: monitors.iter().map(|monitor| monitor.path.as_str().into()).collect(),
        contents,
        inputs,
        secrets: Secrets { overwritten, too_short, kept, in_files: packed.scrubbed.clone() },
        output_was_changed: changes_what_is_written,
    })
}

/// Copies a pack that was written somewhere else, so that its sender could first see what it holds.
pub fn publish(draft: &Path, output: &Path) -> Result<()> {
    crate::trace_output::TraceOutput::new(Some(output))?
        .publish(&ttd_trace_format::Trace::open(draft)?)
}

/// Gives a function that puts an `x` for each character of a credential, in a report on these runs.
pub fn credential_hider(runs: &[&Recording]) -> Result<impl Fn(&str) -> String + use<>> {
    let runs = Vec::from_iter(runs.iter().map(|&run| Selected::whole(run.clone())));
    let credentials = Credentials::find(&runs, &Inputs::of(&runs, &[])?, &[], &BTreeSet::new())?;
    Ok(move |report: &str| credentials.hidden_in(report))
}

fn without_repeats<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}

/// Those that the traces have already, and then the new ones.
fn notes(runs: &[Selected], new: &[String]) -> Result<Vec<String>> {
    let old = runs.iter().flat_map(|run| run.recording.notes());
    let all = old.chain(new.iter().map(String::as_str)).filter(|note| !note.trim().is_empty());
    let notes = without_repeats(all);
    ensure!(notes.len() <= limits::NOTES, "a trace holds at most {} notes", limits::NOTES);
    Ok(notes.into_iter().map(String::from).collect())
}

fn monitors(runs: &[Selected], words: &[PathBuf]) -> Result<Vec<StoredMonitor>> {
    let read = |word: &PathBuf| {
        let contents = Monitor::file_named(word)?;
        Monitor::parse(&word.to_string_lossy(), &contents)?;
        // Its folder would only give a name away.
        let path = Path::new(word.file_name().unwrap_or_default()).display().to_string();
        Ok(StoredMonitor { binary: None, path, contents })
    };
    let new = words.iter().map(read).collect::<Result<Vec<_>>>()?;
    let old = runs.iter().flat_map(|run| run.recording.trace().monitors_of(run.recording.run()));
    let all = old.filter(|monitor| monitor.binary.is_none()).chain(&new);
    Ok(without_repeats(all).into_iter().cloned().collect())
}

/// A name given to `--redact` that no run has is looked for in this environment, as a run may have
/// read the value from a file.
fn add_redacted_variables(
    inputs: &mut Inputs,
    names: &[String],
    warn: &dyn Fn(&str),
) -> Result<()> {
    for name in names {
        if inputs.all.iter().any(|input| is_meant(name, &input.source.name())) {
            continue;
        }
        ensure!(!name.contains('='), "--redact takes a variable's name alone, with no value");
        match std::env::var_os(name) {
            Some(value) => _ = inputs.add(Source::Variable(name.clone()), value.into_vec(), true),
            None => warn(&format!(
                "--redact {name} overwrites nothing: no run has that input, and it is not set here"
            )),
        }
    }
    Ok(())
}

/// The highest that gets through these runs in about ten seconds, within reason.
fn level_for(runs: &[Selected]) -> i32 {
    let mut counted = BTreeSet::new();
    let mut total = 0;
    for run in runs {
        let files = run.files().filter(|file| counted.insert(file.contents));
        total +=
            files.filter_map(|file| run.recording.trace().blob_length(file.contents)).sum::<u64>();
        let chunks = run.images().flat_map(|(_, chunks)| chunks);
        total += chunks.map(Chunk::events_size).map(|size| size.unpacked).sum::<u64>();
    }
    match total >> 20 {
        ..48 => 19,
        48..384 => 12,
        384..2048 => 7,
        _ => 3,
    }
}
