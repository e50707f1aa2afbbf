//! `ttd events`.

use std::fmt::Write;
use std::path::PathBuf;

use ttd_debugger::documents::events::{Event, Events};

use crate::asking::{Asking, at_terminal};
use crate::mcp::tool::{self, Page, Tool, ToolAnswer};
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
    let (events, note) = at_terminal(|asking| arguments.list(asking))?;
    note.into_iter().for_each(terminal::note);
    match arguments.json {
        true => terminal::print_json(&Events { events })?,
        false => print(&events)?,
    }
    Ok(0)
}

impl Arguments {
    /// Also says which process they are of, if that is not evident.
    fn list(&self, asking: &mut Asking<'_>) -> anyhow::Result<(Vec<Event>, Option<String>)> {
        let recording = asking.open_one(&CodeOptions::default(), &self.trace)?;
        let images = match self.all {
            true => recording.run().images.keys().copied().collect(),
            false => recording.images_of_process(self.process.image(&recording)?),
        };
        let Events { mut events } = Events::read(&recording, &images)?;
        if let Some(thread) = self.thread {
            events.retain(|event| event.thread == thread);
            anyhow::ensure!(
                !events.is_empty(),
                "thread {thread} has no events here; without --thread, each line names its thread"
            );
        }
        let processes = recording.run().processes();
        let note = (!self.all && self.process.process.is_none() && processes > 1).then(|| {
            let name =
                images.last().map(|&image| recording.program_name(image)).unwrap_or_default();
            format!("listing {name}, one of {processes} processes; --all lists them all")
        });
        Ok((events, note))
    }
}

impl Tool for Arguments {
    fn answer(&self, asking: &mut Asking<'_>, page: Page) -> anyhow::Result<ToolAnswer> {
        let (mut events, note) = self.list(asking)?;
        let (count, end) = (events.len(), page.offset + page.limit);
        events.truncate(end);
        let events = events.split_off(page.offset.min(events.len()));
        let rows = events
            .iter()
            .map(|it| format!("{}  [{}] {}", it.position, it.thread, it.text))
            .collect();
        let report = format!(
            "{}{}\n",
            ttd_text::counted(count, "event"),
            note.map(|it| format!("; {it}")).unwrap_or_default()
        );
        let next = (end < count).then(|| serde_json::json!({"offset": end}));
        Ok(ToolAnswer {
            rows,
            next,
            skipped: page.offset,
            ..tool::answer(&Events { events }, "events", report)?
        })
    }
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
