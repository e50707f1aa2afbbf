//! `ttd monitor`.

use std::fmt::Write;
use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::path::PathBuf;

use serde_json::{Map, Value, json};
use ttd_replayer::monitor::{Match, MatchedEvent, Monitor, Report, Search};
use ttd_replayer::recording::Recording;
use ttd_text::{printable, shell_words};

use crate::terminal::{self, FAILING, FAINT, HEADING, paint};
use crate::trace_arguments::{CodeOptions, images_of_process};
use crate::travel_arguments::{clear_progress, progress_line};

const MATCHED: u8 = 1;
const MOST_PRINTED: usize = 20;
const MOST_IN_JSON: usize = 100_000;

#[derive(clap::Args)]
#[command(after_help = ready_monitors())]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    #[arg(required_unless_present = "print")]
    trace: Option<PathBuf>,
    /// Monitor files, or names of ready monitors [default: those in the trace, or else all the
    /// ready ones]
    #[arg(value_name = "FILE.toml|NAME")]
    monitors: Vec<PathBuf>,
    /// Watch one process: its number, its id or its program's name [default: all of them]
    #[arg(long, value_name = "WHICH")]
    process: Option<String>,
    /// Stop after this many matches [default: 20, or 100000 with --json]
    #[arg(long, value_name = "N")]
    limit: Option<std::num::NonZeroUsize>,
    /// Print the file of a ready monitor, to start your own from
    #[arg(long, value_name = "NAME", exclusive = true)]
    print: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    code: CodeOptions,
}

fn ready_monitors() -> String {
    let rows = Monitor::ready().unwrap_or_default().into_iter();
    rows.fold(paint(HEADING.underline(), "Ready monitors:").to_string(), |text, monitor| {
        format!("{text}\n  {:21}{}", monitor.origin, monitor.name)
    })
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let Some(trace) = &arguments.trace else {
        let name = arguments.print.unwrap_or_default();
        let Some((_, text)) = Monitor::ready_files().iter().find(|(known, _)| *known == name)
        else {
            anyhow::bail!("no ready monitor is named {name}; `ttd monitor --help` lists them");
        };
        return terminal::print(text).map(|()| 0);
    };
    let recording = arguments.code.open_one(trace)?;
    let mut monitors = arguments
        .monitors
        .iter()
        .map(|word| Monitor::named(word))
        .collect::<Result<Vec<_>, _>>()?;
    if monitors.is_empty() {
        monitors = Monitor::stored(&recording)?;
    }
    if monitors.is_empty() {
        monitors = Monitor::ready()?;
    }
    let chosen =
        arguments.process.map(|process| recording.choose_image(Some(&process))).transpose()?;
    let images = chosen.map(|image| images_of_process(&recording, image));
    let default_limit = if arguments.json { MOST_IN_JSON } else { MOST_PRINTED };
    let most_matches = arguments.limit.map_or(default_limit, Into::into);
    let search = Search {
        recording: &recording,
        monitors: &monitors,
        images: images.as_deref(),
        most_matches,
    };
    let mut show = progress_line();
    let report = search.run(&mut |progress| match io::stderr().is_terminal() {
        true => show(progress),
        false => ControlFlow::Continue(()),
    });
    clear_progress();
    let mut report = report?;
    report.find_own_frames(&recording)?;
    report.warnings.iter().for_each(terminal::warn);
    if !report.is_complete {
        terminal::note(format_args!("stopped after {most_matches} matches; --limit allows more"));
    }
    match arguments.json {
        true => terminal::print_json(&document(&recording, &monitors, &report))?,
        false => terminal::print(text(&recording, &monitors, &report)?)?,
    }
    Ok(if report.matches.is_empty() { 0 } else { MATCHED })
}

fn document(recording: &Recording, monitors: &[Monitor], report: &Report) -> Value {
    let event = |event: &MatchedEvent| {
        json!({
            "label": event.label,
            "position": event.position.to_string(),
            "file": event.frame.location.as_ref().map(|at| &*at.file),
            "line": event.frame.location.as_ref().map(|at| at.line),
            "function": event.frame.function,
            "thread": event.thread.0,
        })
    };
    let matches = report.matches.iter().map(|found| {
        let bindings = found.bindings.iter().map(|(name, value)| (name.clone(), json!(value)));
        json!({
            "monitor": monitors[found.monitor].name,
            "position": found.position.to_string(),
            "program": recording.program_name(found.position.image),
            "bindings": Map::from_iter(bindings),
            "events": Vec::from_iter(found.events.iter().map(event)),
            "omitted_events": found.omitted,
        })
    });
    json!({
        "monitors": Vec::from_iter(monitors.iter().map(|it| json!({ "name": it.name, "origin": it.origin }))),
        "matches": Vec::from_iter(matches),
        "complete": report.is_complete,
    })
}

fn text(
    recording: &Recording,
    monitors: &[Monitor],
    report: &Report,
) -> Result<String, std::fmt::Error> {
    let Some(first) = report.matches.first() else {
        let origins: Vec<_> = monitors.iter().map(|monitor| printable(&monitor.origin)).collect();
        return Ok(format!("No match for {}.\n", origins.join(", ")));
    };
    let mut text = String::new();
    for found in &report.matches {
        write!(text, "{}", paint(FAILING.bold(), printable(&monitors[found.monitor].name)))?;
        let bindings: Vec<_> =
            found.bindings.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        if !bindings.is_empty() {
            write!(text, ": {}", printable(&bindings.join(", ")))?;
        }
        if recording.run().images.len() > 1 {
            write!(text, " (in {})", recording.program_name(found.position.image))?;
        }
        writeln!(text)?;
        write_events(&mut text, found)?;
        writeln!(text)?;
    }
    let next = shell_words(&["ttd", "gdb", &recording.name(), "--at", &first.position.to_string()]);
    writeln!(text, "{} {next}", paint(FAINT, "To stop there:"))?;
    Ok(text)
}

fn write_events(text: &mut String, found: &Match) -> std::fmt::Result {
    let row = |event: &MatchedEvent| {
        let function = event.frame.function.as_deref().unwrap_or("code with no name");
        let place = event.frame.location.as_ref().map_or_else(
            || function.to_owned(),
            |at| {
                format!(
                    "{}:{} in {function}",
                    at.file.rsplit('/').next().unwrap_or_default(),
                    at.line
                )
            },
        );
        [&event.label, &place].map(|cell| printable(cell).into_owned())
    };
    let rows: Vec<_> = found.events.iter().map(row).collect();
    let [labels, places] =
        [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let has_threads = found.events.windows(2).any(|pair| pair[0].thread != pair[1].thread);
    for (index, ([label, place], event)) in rows.iter().zip(&found.events).enumerate() {
        if found.omitted > 0 && index + 1 == rows.len() {
            writeln!(text, "  ... and {} more", found.omitted)?;
        }
        let thread = if has_threads { format!("thread {}  ", event.thread) } else { String::new() };
        writeln!(
            text,
            "  {label:labels$}  {place:places$}  {thread}{}",
            paint(FAINT, event.position)
        )?;
    }
    Ok(())
}
