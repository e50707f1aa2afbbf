//! `ttd hits`. Hits are written as they are found, so there may be any number of them.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Context;
use serde_json::{Map, Value, json};
use ttd_text::printable;
use ttd_replayer::session::{HitQuery, LoggedHit, Where};
use ttd_symbols::Format;
use ttd_trace_format::ThreadId;

use crate::show::{location_fields, short_location};
use crate::terminal::{self, FAINT, HEADING, paint};
use crate::travel_arguments::{TravelOptions, choose_thread, clear_progress, conclude};

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// FILE:LINE, FUNCTION or *0xADDRESS
    #[arg(value_name = "WHERE")]
    place: Where,
    /// What to print at each hit. With $return, a function is hit as it returns
    #[arg(value_name = "EXPR")]
    expressions: Vec<String>,
    /// Only the hits at which this holds
    #[arg(long = "if", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    /// Only the hits of one thread: its number or its id
    #[arg(long, value_name = "WHICH")]
    thread: Option<u32>,
    /// Stop after this many hits
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    first: Option<u64>,
    /// Write one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    travel: TravelOptions,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    conclude(list(&arguments))
}

fn list(arguments: &Arguments) -> anyhow::Result<()> {
    let mut session = arguments.travel.open(&arguments.trace, None)?;
    session.folded_at(&arguments.place)?.into_iter().for_each(terminal::warn);
    let query = HitQuery {
        place: &arguments.place,
        condition: arguments.condition.as_deref(),
        thread: choose_thread(&session, arguments.thread)?,
        expressions: &arguments.expressions,
        format: Format::default(),
    };
    let mut listing = Listing {
        arguments,
        threads: session.all_threads().to_vec(),
        position_width: session.end().to_string().len(),
        output: BufWriter::new(anstream::stdout()),
        is_watched: io::stdout().is_terminal(),
        count: 0,
    };
    let mut written = Ok(());
    let searched = session.replay_mut().hits(&query, |hit| {
        written = listing.add(&hit);
        match written.is_err() || arguments.first == Some(listing.count) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    clear_progress();
    // After an error the document is left open, so that no script takes it for the whole list.
    let written = written.and_then(|()| if searched.is_ok() { listing.finish() } else { Ok(()) });
    match written.and_then(|()| listing.output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        result => result.context("cannot write to standard output")?,
    }
    if let Some(undecided) = searched? {
        terminal::warn(format_args!(
            "the condition had no value at {} hits, which are left out; first at {} ({})",
            undecided.count, undecided.first, undecided.why
        ));
    } else if listing.count == 0 && !arguments.json {
        let narrowed = if query.condition.is_some() { " with that condition true" } else { "" };
        let verb = if query.is_at_returns() { "returned" } else { "ran" };
        terminal::note(format_args!("{} never {verb}{narrowed}", arguments.place));
    }
    Ok(())
}

struct Listing<'a> {
    arguments: &'a Arguments,
    threads: Vec<ThreadId>,
    position_width: usize,
    output: BufWriter<anstream::Stdout>,
    is_watched: bool,
    count: u64,
}

impl Listing<'_> {
    fn add(&mut self, hit: &LoggedHit<'_>) -> io::Result<()> {
        self.count += 1;
        let thread =
            self.threads.iter().position(|&id| id == hit.thread).map_or(0, |index| index + 1);
        if self.is_watched {
            clear_progress();
        }
        if self.arguments.json {
            self.entry(hit, thread)?
        } else {
            self.line(hit, thread)?
        }
        if self.is_watched { self.output.flush() } else { Ok(()) }
    }

    fn entry(&mut self, hit: &LoggedHit<'_>, thread: usize) -> io::Result<()> {
        let mut entry = Map::from_iter([("position".into(), json!(hit.position.to_string()))]);
        entry.extend(location_fields(hit.place.function.as_deref(), hit.place.location.as_ref()));
        let values = self
            .arguments
            .expressions
            .iter()
            .cloned()
            .zip(hit.values.iter().map(|text| json!(text)));
        entry.extend([("thread".into(), json!(thread)), ("values".into(), values.collect())]);
        let before = if self.count == 1 { "{\"hits\": [\n" } else { ",\n" };
        write!(self.output, "{before}  {}", terminal::safe_json(&Value::from(entry).to_string()))
    }

    fn line(&mut self, hit: &LoggedHit<'_>, thread: usize) -> io::Result<()> {
        let (output, width) = (&mut self.output, self.position_width);
        write!(output, "{:<4} {:width$}", self.count, paint(FAINT, hit.position))?;
        if self.threads.len() > 1 {
            write!(output, "  thread {thread}")?;
        }
        if let Some(location) = &hit.place.location {
            write!(output, "  {}", short_location(location))?;
        }
        write!(output, "  {}", printable(hit.place.function.as_deref().unwrap_or("??")))?;
        for (expression, value) in self.arguments.expressions.iter().zip(&hit.values) {
            write!(output, "  {} = {}", printable(expression), paint(HEADING, printable(value)))?;
        }
        writeln!(output)
    }

    fn finish(&mut self) -> io::Result<()> {
        match (self.arguments.json, self.count) {
            (false, _) => Ok(()),
            (true, 0) => writeln!(self.output, "{{\"hits\": []}}"),
            (true, _) => writeln!(self.output, "\n]}}"),
        }
    }
}
