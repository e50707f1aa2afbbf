//! `ttd events`.

use std::fmt::Write;
use std::path::PathBuf;

use ttd_debugger::documents::events::{Event, Events};

use crate::terminal::{self, FAINT, paint};
use crate::trace_arguments::{CodeOptions, ProcessChoice};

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

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let recording = CodeOptions::default().open_one(&arguments.trace)?;
    let images = match arguments.all {
        true => recording.run().images.keys().copied().collect(),
        false => recording.images_of_process(arguments.process.image(&recording)?),
    };
    let Events { mut events } = Events::read(&recording, &images)?;
    if let Some(thread) = arguments.thread {
        events.retain(|event| event.thread == thread);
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
        terminal::print_json(&Events { events })?;
    } else {
        print(&events)?;
    }
    Ok(0)
}

fn print(events: &[Event]) -> anyhow::Result<()> {
    let width = events.iter().map(|event| event.position.to_string().len()).max().unwrap_or(0);
    let several_threads = events.windows(2).any(|pair| pair[0].thread != pair[1].thread);
    for batch in events.chunks(4096) {
        let mut text = String::new();
        for event in batch {
            let thread =
                if several_threads { format!("[{}] ", event.thread) } else { String::new() };
            writeln!(text, "{:<width$}  {thread}{}", paint(FAINT, event.position), event.text)?;
        }
        terminal::print(text)?;
    }
    Ok(())
}
