//! `ttd monitor`.

use std::fmt::Write;
use std::path::PathBuf;

use ttd_debugger::documents::monitor::{Match, MatchedEvent, Matches};
use ttd_replayer::monitor::Monitor;
use ttd_replayer::recording::Recording;
use ttd_text::{Untrusted, shell_words};

use crate::progress;
use crate::terminal::{self, FAILING, FAINT, HEADING, paint};
use crate::trace_arguments::CodeOptions;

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
    let default_limit = if arguments.json { MOST_IN_JSON } else { MOST_PRINTED };
    let most_matches = arguments.limit.map_or(default_limit, Into::into);
    let found = progress::show_during(|progress| {
        let process = arguments.process.as_deref();
        Matches::find(&recording, &arguments.monitors, process, most_matches, progress)
    })?;
    found.warnings.iter().for_each(terminal::warn);
    if !found.complete {
        terminal::note(format_args!("stopped after {most_matches} matches; --limit allows more"));
    }
    match arguments.json {
        true => terminal::print_json(&found)?,
        false => terminal::print(text(&recording, &found)?)?,
    }
    Ok(if found.matches.is_empty() { 0 } else { MATCHED })
}

fn text(recording: &Recording, report: &Matches) -> Result<String, std::fmt::Error> {
    let Some(first) = report.matches.first() else {
        let origins = Vec::from_iter(report.monitors.iter().map(|it| it.origin.to_string()));
        return Ok(format!("No match for {}.\n", origins.join(", ")));
    };
    let mut text = String::new();
    for found in &report.matches {
        write!(text, "{}", paint(FAILING.bold(), &found.monitor))?;
        if !found.bindings.0.is_empty() {
            write!(text, ": {}", found.bindings)?;
        }
        if recording.run().images.len() > 1 {
            write!(text, " (in {})", found.program)?;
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
    let row = |MatchedEvent { label, location, .. }: &MatchedEvent| {
        let function = location.function.clone().unwrap_or("code with no name".into());
        let place = match location.file.as_ref().zip(location.line) {
            Some((file, line)) => {
                format!(
                    "{}:{line} in {function}",
                    Untrusted::from(ttd_symbols::file_name(file.raw()))
                )
            }
            None => function.to_string(),
        };
        [label.to_string(), place]
    };
    let rows: Vec<_> = found.events.iter().map(row).collect();
    let [labels, places] =
        [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let has_threads = found.events.windows(2).any(|pair| pair[0].thread != pair[1].thread);
    for (index, ([label, place], event)) in rows.iter().zip(&found.events).enumerate() {
        if found.omitted_events > 0 && index + 1 == rows.len() {
            writeln!(text, "  ... and {} more", found.omitted_events)?;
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
