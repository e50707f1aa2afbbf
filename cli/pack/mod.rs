//! `ttd pack`: one small file for a bug report.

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
mod outcome;
mod plan;
mod proof;
mod refusal;
mod report;
mod search;
mod selection;
mod words;

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ttd_replayer::monitor::Monitor;
use ttd_replayer::recording::Recording;
use ttd_trace_format::{Chunk, StoredMonitor, limits};

use self::assemble::Recipe;
use self::credentials::Credentials;
use self::decide::{Decision, decide};
use self::draft::Destination;
use self::inputs::{Inputs, Source, is_meant};
use self::inventory::Inventory;
use self::outcome::Outcome;
use self::report::Report;
use self::selection::Selected;
use crate::terminal;
use crate::trace_arguments::CodeOptions;

#[derive(clap::Args)]
pub struct Arguments {
    /// The runs, as for diff: the failing one first, or a trace or a folder of several
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Say what went wrong. `ttd gui` opens on it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Vec<String>,
    /// Include a stateful breakpoint, which `ttd monitor` then uses: a file, or a ready one's name
    #[arg(long, value_name = "FILE")]
    monitor: Vec<PathBuf>,
    /// Treat this as a credential: a variable, a file, stdin or arg:N
    #[arg(long, value_name = "NAME")]
    redact: Vec<String>,
    /// Send this as it is, even if it is a credential: a variable, a file, FILE:LINE, stdin or arg:N
    #[arg(long, value_name = "NAME")]
    keep: Vec<String>,
    /// Overwrite a credential even if the program printed it, so that the output changes too
    #[arg(long)]
    allow_changed_output: bool,
    /// How long to look for input that is not needed. Credentials are always decided
    /// [default: 10, or the time of ten replays]
    #[arg(long, value_name = "SECONDS", value_parser = crate::record::seconds)]
    time: Option<Duration>,
    /// Leave the source files out
    #[arg(long, conflicts_with = "sources")]
    no_sources: bool,
    /// Keep one process of each run: its number, its id or its program's name
    #[arg(long, value_name = "WHICH")]
    process: Option<String>,
    /// Keep branch logs up to this size in all. The rest shrink to digests, from which replay
    /// regenerates them
    #[arg(long, value_name = "SIZE", default_value = "1M", value_parser = crate::size::parse)]
    branch_budget: u64,
    /// The zstd level [default: 19, or less for a very large trace]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..=22))]
    level: Option<i32>,
    /// List every run and file
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    code: CodeOptions,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    if let Some(name) = arguments.redact.iter().find(|name| arguments.keep.contains(name)) {
        bail!("{name} is given to both --redact and --keep; drop one");
    }
    let library = arguments.code.library()?;
    let destination = Destination::new(&arguments.output, library.clone())?;
    let select = |(run, role)| Selected::new(run, role, arguments.process.as_deref());
    let runs = ttd_analysis::roles(&library, &arguments.traces)?.into_iter().map(select);
    let mut runs = runs.collect::<Result<Vec<_>>>()?;
    let mut warnings: Vec<_> = runs.iter().flat_map(|run| run.recording.warnings()).collect();
    warnings.dedup();
    warnings.into_iter().for_each(terminal::warn);
    selection::digest_large_logs(&mut runs, arguments.branch_budget);
    let (notes, monitors) = (notes(&runs, &arguments.note)?, monitors(&runs, &arguments.monitor)?);

    let mut inputs = Inputs::of(&runs, &arguments.redact)?;
    inputs.add(Source::Note, notes.join("\n").into_bytes(), false);
    add_redacted_variables(&mut inputs, &arguments.redact)?;
    let Decision { plan, amendments, changes_what_is_written } =
        decide(&runs, &mut inputs, &arguments)?;
    for name in plan.unknown_kept.iter().filter(|name| *name != decide::MADE_KEYS) {
        terminal::warn(format_args!("--keep {name} keeps nothing: no run has that input"));
    }
    let packed = destination.draft(Recipe {
        plan: &plan,
        notes: &notes,
        monitors: &monitors,
        amendments: &amendments,
        with_sources: !arguments.no_sources,
        level: arguments.level.unwrap_or_else(|| level_for(&runs)),
    })?;
    for (original, packed) in runs.iter().zip(&packed.runs) {
        decide::check(&plan, &original.recording, packed)?;
    }
    let outcome = Outcome::of(&plan);
    let report = Report {
        runs: &packed.runs,
        inventory: Inventory::of(&packed.runs, outcome.variables())?,
        monitors: monitors.into_iter().map(|monitor| monitor.path).collect(),
        credentials: &plan.credentials,
        outcome,
        scrubbed_files: &packed.scrubbed,
        output_was_changed: changes_what_is_written,
        lists_all: arguments.all,
    };
    destination.publish(packed.runs[0].trace())?;
    match arguments.json {
        true => terminal::print_json(&report.json())?,
        false => terminal::print(report)?,
    }
    Ok(0)
}

/// A report on these runs, with an `x` for each character of a credential.
pub fn hide_credentials(runs: [&Recording; 2], report: &str) -> Result<String> {
    let runs = runs.map(|run| Selected::whole(run.clone()));
    Ok(Credentials::find(&runs, &Inputs::of(&runs, &[])?, &[], &BTreeSet::new())?.hidden_in(report))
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
fn add_redacted_variables(inputs: &mut Inputs, names: &[String]) -> Result<()> {
    for name in names {
        if inputs.all.iter().any(|input| is_meant(name, &input.source.name())) {
            continue;
        }
        ensure!(!name.contains('='), "--redact takes a variable's name alone, with no value");
        match std::env::var_os(name) {
            Some(value) => _ = inputs.add(Source::Variable(name.clone()), value.into_vec(), true),
            None => terminal::warn(format_args!(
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
