//! `ttd events`.

use std::fmt::Write;
use std::path::PathBuf;

use serde::Serialize;
use ttd_analysis::runs::events::{Description, Waiting, describe, describe_unfinished};
use ttd_trace_format::{Position, ThreadId};

use crate::terminal::{self, FAINT, paint};
use crate::trace_arguments::{CodeOptions, ProcessChoice, images_of_process};

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    #[command(flatten)]
    process: ProcessChoice,
    /// List the events of every process, in the order in which they happened
    #[arg(long, conflicts_with = "process")]
    all: bool,
    /// List only the thread with this id
    #[arg(long, value_name = "ID")]
    thread: Option<u32>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed {
    #[serde(serialize_with = "as_text")]
    position: Position,
    process: u32,
    thread: u32,
    #[serde(flatten)]
    description: Description,
}

fn as_text<S: serde::Serializer>(position: &Position, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(position)
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let recording = CodeOptions::default().open_one(&arguments.trace)?;
    let images = match arguments.all {
        true => recording.run().images.keys().copied().collect(),
        false => images_of_process(&recording, arguments.process.image(&recording)?),
    };
    let mut events = Vec::new();
    for &id in &images {
        let image = recording.image(id)?;
        let mut waiting = Waiting::default();
        let mut add = |event: &ttd_trace_format::Event, description| {
            let position = Position { image: id, tick: event.tick, pc: event.pc };
            let ThreadId(thread) = event.thread;
            events.push(Listed { position, process: image.start.process.0, thread, description });
        };
        recording.scan_events(image, |event, effects| {
            waiting.follow(event);
            describe(event, effects).into_iter().for_each(|description| add(event, description));
            true
        })?;
        waiting.unfinished().iter().for_each(|event| add(event, describe_unfinished(event)));
    }
    events.sort_by_key(|listed| listed.description.sequence);
    if let Some(thread) = arguments.thread {
        events.retain(|listed| listed.thread == thread);
        anyhow::ensure!(
            !events.is_empty(),
            "thread {thread} has no events here; without --thread, each line names its thread"
        );
    }
    let processes = recording.run().processes();
    if !arguments.all && arguments.process.process.is_none() && processes > 1 {
        let name = images.last().map(|&image| recording.program_name(image)).unwrap_or_default();
        terminal::note(format_args!(
            "listing {name}, one of {processes} processes; --all lists them all"
        ));
    }
    if arguments.json {
        #[derive(Serialize)]
        struct Document {
            events: Vec<Listed>,
        }
        terminal::print_json(&Document { events })?;
    } else {
        print(&events)?;
    }
    Ok(0)
}

fn print(events: &[Listed]) -> anyhow::Result<()> {
    let width = events.iter().map(|listed| listed.position.to_string().len()).max().unwrap_or(0);
    let several_threads = events.windows(2).any(|pair| pair[0].thread != pair[1].thread);
    for batch in events.chunks(4096) {
        let mut text = String::new();
        for listed in batch {
            let thread =
                if several_threads { format!("[{}] ", listed.thread) } else { String::new() };
            writeln!(
                text,
                "{:<width$}  {thread}{}",
                paint(FAINT, listed.position),
                listed.description.text
            )?;
        }
        terminal::print(text)?;
    }
    Ok(())
}
