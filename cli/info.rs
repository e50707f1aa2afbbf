//! `ttd info`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use serde_json::{Value, json};
use ttd_replayer::recording::{Process, Recording, describe_ending};
use ttd_text::{printable, printable_bytes, shell_words};
use ttd_trace_format::{CpuModel, Image, Verdict};

use crate::size::describe as bytes;
use crate::terminal::{self, FAILING, FAINT, HEADING, PASSING, paint};
use crate::trace_arguments::CodeOptions;

/// Beyond this many, only the processes that failed or that commands choose are listed.
const MOST_PROCESSES_LISTED: usize = 20;
/// A trace up to this size is checked for damage throughout, which then takes no time to speak of.
const LARGEST_CHECKED: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// List only this process: its number, its id or its program's name
    #[arg(long, value_name = "WHICH")]
    process: Option<String>,
    /// List every process and every stored file
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let opened = CodeOptions::default().library()?.open(&arguments.trace)?;
    let mut text = String::new();
    let (mut runs, mut notes, mut last_trace) = (Vec::new(), Vec::new(), None);
    for recording in opened.runs() {
        recording.warnings().into_iter().for_each(terminal::warn);
        let is_first_of_trace = last_trace.replace(recording.path()) != Some(recording.path());
        if is_first_of_trace && recording.trace().size() <= LARGEST_CHECKED {
            recording.check().unwrap_or_else(terminal::warn);
        }
        for note in recording.notes().filter(|_| is_first_of_trace) {
            notes.push(note);
            note.lines()
                .try_for_each(|line| writeln!(text, "{} {}", paint(FAINT, ">"), printable(line)))?;
        }
        let asked = arguments.process.as_deref();
        let chosen = if asked.is_some() {
            Some(recording.choose_image(asked)?)
        } else {
            recording.choose_image(None).ok()
        };
        let mut processes = recording.processes();
        let chosen = processes
            .iter()
            .find(|process| chosen.is_some_and(|image| process.images.contains(&image)))
            .map(|process| process.number);
        processes.retain(|process| asked.is_none() || Some(process.number) == chosen);
        match arguments.json {
            true => runs.push(run_as_json(recording, &processes, chosen)),
            false => describe_run(&mut text, recording, &processes, chosen, arguments.all)?,
        }
    }
    let format = opened.runs().iter().map(|recording| recording.trace().format()).max();
    match arguments.json {
        true => terminal::print_json(&json!({ "format": format, "notes": notes, "runs": runs }))?,
        false => terminal::print(text)?,
    }
    Ok(0)
}

fn verdict(recording: &Recording) -> &'static str {
    if recording.run().verdict() == Verdict::Pass { "pass" } else { "fail" }
}

fn images<'a>(recording: &'a Recording, process: &'a Process) -> impl Iterator<Item = &'a Image> {
    process.images.iter().filter_map(|image| recording.run().images.get(image))
}

fn arguments_of<'a>(recording: &'a Recording, process: &Process) -> &'a [Vec<u8>] {
    recording.run().images.get(&process.last_image()).map_or(&[], |image| &image.start.arguments)
}

/// The size of each stored binary or mapped file, and of each stored source, by path.
fn stored(recording: &Recording) -> [BTreeMap<String, u64>; 2] {
    let (trace, mapped) = (recording.trace(), || recording.run().files.values());
    let size = |hash| trace.blob_length(hash).unwrap_or(0);
    let sources =
        mapped().filter_map(|file| trace.debug_info(file.contents)).flat_map(|info| &info.sources);
    [
        mapped()
            .map(|file| (String::from_utf8_lossy(&file.path).into_owned(), size(file.contents)))
            .collect(),
        sources.map(|source| (source.path.clone(), size(source.contents))).collect(),
    ]
}

fn run_as_json(recording: &Recording, processes: &[Process], chosen: Option<usize>) -> Value {
    let run = recording.run();
    let words = |words: &[Vec<u8>]| -> Vec<String> {
        words.iter().map(|word| String::from_utf8_lossy(word).into_owned()).collect()
    };
    let process = |process: &Process| {
        json!({
            "number": process.number,
            "pid": process.pid.0,
            "parent": process.parent.map(|index| index + 1),
            "command": words(arguments_of(recording, process)),
            "ending": describe_ending(process.ending),
            "branches": images(recording, process).map(Image::branches).sum::<u64>(),
        })
    };
    let [files, sources] = stored(recording).map(|sizes| sizes.into_keys().collect::<Vec<_>>());
    json!({
        "trace": recording.name(),
        "command": words(&run.start.command),
        "directory": String::from_utf8_lossy(&run.start.directory),
        "verdict": verdict(recording),
        "ending": describe_ending(run.ending()),
        "complete": run.is_complete(),
        "branches": run.branches(),
        "events": run.images.values().map(Image::events).sum::<u64>(),
        "processes": run.processes(),
        "threads": run.threads(),
        "seconds": run.end.as_ref().map(|end| end.milliseconds as f64 / 1000.0),
        "chaos_seed": run.start.chaos_seed,
        "cpu_features": run.cpu_use.features,
        "redacted": run.packing.as_ref().map_or(&[][..], |packing| &packing.redacted),
        "warnings": run.end.iter().flat_map(|end| &end.warnings).collect::<Vec<_>>(),
        "default_process": chosen,
        "process_list": processes.iter().map(process).collect::<Vec<_>>(),
        "files": files,
        "sources": sources,
    })
}

fn describe_run(
    text: &mut String,
    recording: &Recording,
    processes: &[Process],
    chosen: Option<usize>,
    all: bool,
) -> std::fmt::Result {
    let run = recording.run();
    let style = if run.verdict() == Verdict::Pass { PASSING } else { FAILING };
    let gap = if text.is_empty() { "" } else { "\n" };
    let trace = recording.trace();
    let file = format!("(format {}, {})", trace.format(), bytes(trace.size()));
    writeln!(text, "{gap}{} {}", paint(HEADING, printable(&recording.name())), paint(FAINT, file))?;
    let mut row =
        |name: &str, value: &dyn std::fmt::Display| writeln!(text, "  {name:<10} {value}");
    row("command", &recording.command_line())?;
    row("folder", &printable_bytes(&run.start.directory))?;
    let time = run
        .end
        .as_ref()
        .map(|end| format!(" after {:.2} s", end.milliseconds as f64 / 1000.0))
        .unwrap_or_default();
    let whole = if run.is_complete() { "" } else { "; incomplete" };
    row(
        "verdict",
        &format_args!(
            "{}: it {}{time}{whole}",
            paint(style, verdict(recording)),
            describe_ending(run.ending())
        ),
    )?;
    let events = run.images.values().map(Image::events).sum();
    let counts = [
        count(run.branches(), "branch", "es"),
        count(events, "event", "s"),
        count(run.processes() as u64, "process", "es"),
        count(run.threads(), "thread", "s"),
    ];
    row("recorded", &counts.join(", "))?;
    let chaos = run.start.chaos_seed.map(|seed| format!("--chaos --seed {seed}"));
    let flags: Vec<_> = chaos
        .into_iter()
        .chain((run.start.cpu == CpuModel::Native).then(|| "--cpu native".into()))
        .collect();
    if !flags.is_empty() {
        row("with", &flags.join(" "))?;
    }
    if !run.cpu_use.features.is_empty() {
        row("CPU used", &printable(&run.cpu_use.features.join(" ")))?;
    }
    if let Some(packing) = run.packing.as_ref().filter(|packing| !packing.redacted.is_empty()) {
        row("redacted", &printable(&packing.redacted.join(" ")))?;
    }
    let [files, sources] = stored(recording);
    let total = |sizes: &BTreeMap<String, u64>, what| {
        format!("{} ({})", count(sizes.len() as u64, what, "s"), bytes(sizes.values().sum()))
    };
    row(
        "stored",
        &format_args!("{}, {}", total(&files, "mapped file"), total(&sources, "source file")),
    )?;
    for (path, size) in files.iter().chain(&sources).filter(|_| all) {
        writeln!(text, "    {:>9}  {}", bytes(*size), printable(path))?;
    }
    if run.processes() > 1 {
        list_processes(text, recording, processes, chosen, all)?;
    }
    Ok(())
}

fn list_processes(
    text: &mut String,
    recording: &Recording,
    processes: &[Process],
    chosen: Option<usize>,
    all: bool,
) -> std::fmt::Result {
    const LONGEST_COMMAND: usize = 60;
    let is_chosen = |process: &Process| Some(process.number) == chosen;
    let matters = |process: &&Process| {
        all || processes.len() <= MOST_PROCESSES_LISTED
            || process.parent.is_none()
            || is_chosen(process)
            || recording.image_failed(process.last_image())
    };
    writeln!(text, "\n  {}", paint(FAINT, "  number  parent       id  command"))?;
    let listed: Vec<_> = processes.iter().filter(matters).collect();
    for process in &listed {
        let mut command = shell_words(arguments_of(recording, process));
        if let Some((cut, _)) = command.char_indices().nth(LONGEST_COMMAND).filter(|_| !all) {
            command.replace_range(cut.., "...");
        }
        let (mark, parent) = (
            if is_chosen(process) { '*' } else { ' ' },
            process.parent.map(|index| (index + 1).to_string()).unwrap_or_default(),
        );
        let ending = paint(FAINT, format!("({})", describe_ending(process.ending)));
        writeln!(
            text,
            "  {mark} {:>6}  {parent:>6}  {:>7}  {command} {ending}",
            process.number, process.pid
        )?;
    }
    if listed.len() < processes.len() {
        writeln!(text, "    and {} more, which --all lists", processes.len() - listed.len())?;
    }
    writeln!(
        text,
        "  {}",
        paint(FAINT, "* is the one that commands choose; --process picks another")
    )
}

fn count(number: u64, noun: &str, plural: &str) -> String {
    format!("{} {noun}{}", ttd_text::grouped(number), if number == 1 { "" } else { plural })
}
