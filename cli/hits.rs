//! `ttd hits`. Hits are written as they are found, so there may be any number of them.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Context;
use ttd_debugger::documents::hits::{self, Hit};
use ttd_debugger::{Progress, ThreadNumbers};
use ttd_replayer::session::{HitQuery, Where};
use ttd_symbols::Format;

use crate::progress;
use crate::terminal::{self, FAINT, HEADING, paint};
use crate::travel_arguments::{TravelOptions, conclude};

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
    conclude(progress::show_during(|progress| list(&arguments, progress)))
}

fn list(arguments: &Arguments, progress: &Progress) -> anyhow::Result<()> {
    let mut session = arguments.travel.open(&arguments.trace, None, progress)?;
    let numbers = ThreadNumbers::of(&session);
    session.folded_at(&arguments.place)?.into_iter().for_each(terminal::warn);
    let query = HitQuery {
        place: &arguments.place,
        condition: arguments.condition.as_deref(),
        thread: numbers.choose(arguments.thread)?,
        expressions: &arguments.expressions,
        format: Format::default(),
    };
    let mut listing = HitWriter {
        arguments,
        has_threads: numbers.count() > 1,
        position_width: session.end().to_string().len(),
        output: BufWriter::new(anstream::stdout()),
        is_watched: io::stdout().is_terminal(),
        count: 0,
    };
    let mut written = Ok(());
    let searched = hits::each(&mut session, &query, |hit| {
        written = listing.add(hit);
        match written.is_err() || arguments.first == Some(listing.count) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    // After an error the document is left open, so that no script takes it for the whole list.
    let written = written.and_then(|()| if searched.is_ok() { listing.finish() } else { Ok(()) });
    match written.and_then(|()| progress::hidden_during(|| listing.output.flush())) {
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

struct HitWriter<'a> {
    arguments: &'a Arguments,
    has_threads: bool,
    position_width: usize,
    output: BufWriter<anstream::Stdout>,
    is_watched: bool,
    count: u64,
}

impl HitWriter<'_> {
    fn add(&mut self, hit: &Hit) -> io::Result<()> {
        self.count += 1;
        if self.arguments.json {
            self.entry(hit)?
        } else {
            self.line(hit)?
        }
        if self.is_watched { progress::hidden_during(|| self.output.flush()) } else { Ok(()) }
    }

    fn entry(&mut self, hit: &Hit) -> io::Result<()> {
        let before = if self.count == 1 { "{\"hits\": [\n" } else { ",\n" };
        write!(self.output, "{before}  {}", ttd_text::printable_json(&serde_json::to_string(hit)?))
    }

    fn line(&mut self, hit: &Hit) -> io::Result<()> {
        let (output, width) = (&mut self.output, self.position_width);
        write!(output, "{:<4} {:width$}", self.count, paint(FAINT, hit.position))?;
        if self.has_threads {
            write!(output, "  thread {}", hit.thread)?;
        }
        hit.location.short().iter().try_for_each(|location| write!(output, "  {location}"))?;
        match &hit.location.function {
            Some(function) => write!(output, "  {function}")?,
            None => write!(output, "  ??")?,
        }
        for value in &hit.values.0 {
            write!(output, "  {} = {}", value.name, paint(HEADING, &value.text))?;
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
