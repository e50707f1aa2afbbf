//! `ttd hits`. Hits are written as they are found, so there may be any number of them.

use std::fmt::{self, Display, Formatter};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::{Bound, ControlFlow};
use std::path::PathBuf;

use anyhow::Context;
use ttd_debugger::ThreadNumbers;
use ttd_debugger::documents::Location;
use ttd_debugger::documents::hits::{self, Hit};
use ttd_replayer::session::{HitQuery, Session, Undecided, When, Where};

use crate::asking::{Asking, at_terminal};
use crate::mcp::tool::{self, Page, Tool, ToolAnswer};
use crate::progress;
use crate::terminal::{self, FAINT, HEADING, paint};
use crate::travel_arguments::{TravelOptions, conclude};

const MOST_CALLERS: usize = 128;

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
    /// Only the hits after this moment
    #[arg(long, value_name = "WHEN")]
    after: Option<When>,
    /// Also print the callers of each hit, in your own code
    #[arg(long)]
    stack: bool,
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
    conclude(at_terminal(|asking| list(&arguments, asking)))
}

impl Arguments {
    /// A session for the search, and the search.
    fn prepare<'a>(
        &'a self,
        asking: &'a mut Asking<'_>,
    ) -> anyhow::Result<(&'a mut Session, HitQuery<'a>)> {
        let warn = asking.warn;
        let session = self.travel.session(&self.trace, self.after.as_ref(), asking)?;
        session.folded_at(&self.place)?.iter().for_each(|folded| warn(&folded.to_string()));
        let after =
            self.after.as_ref().map(|when| session.visit(when, None).map(|_| session.position()));
        let query = HitQuery {
            condition: self.condition.as_deref(),
            thread: ThreadNumbers::of(session).choose(self.thread)?,
            expressions: &self.expressions,
            callers: if self.stack { MOST_CALLERS } else { 0 },
            within: (
                after.transpose()?.map_or(Bound::Unbounded, Bound::Excluded),
                Bound::Unbounded,
            ),
            ..HitQuery::new(&self.place)
        };
        Ok((session, query))
    }
}

fn undecided_text(undecided: Undecided) -> String {
    let Undecided { count, first, why } = undecided;
    format!(
        "the condition had no value at {count} hits, which are left out; first at {first} ({why})"
    )
}

fn no_hit_text(query: &HitQuery<'_>) -> String {
    let verb = if query.is_at_returns() { "returned" } else { "ran" };
    let narrowed = if query.condition.is_some() { " with that condition true" } else { "" };
    let later = if query.within.0 == Bound::Unbounded { "" } else { " after that moment" };
    format!("{} never {verb}{narrowed}{later}", query.place)
}

/// All of a hit's line but its number and its position, and then a line for each caller.
fn details(hit: &Hit, has_threads: bool) -> impl Display {
    let place = |f: &mut Formatter<'_>, location: &Location| {
        location.short().iter().try_for_each(|location| write!(f, "  {location}"))?;
        write!(f, "  {}", location.function.clone().unwrap_or("??".into()))
    };
    fmt::from_fn(move |f| {
        if has_threads {
            write!(f, "  thread {}", hit.thread)?;
        }
        place(f, &hit.location)?;
        hit.values
            .0
            .iter()
            .try_for_each(|it| write!(f, "  {} = {}", it.name, paint(HEADING, &it.text)))?;
        hit.stack
            .iter()
            .flatten()
            .try_for_each(|caller| write!(f, "\n       from").and_then(|()| place(f, caller)))
    })
}

impl Tool for Arguments {
    fn answer(&self, asking: &mut Asking<'_>, page: Page) -> anyhow::Result<ToolAnswer> {
        let warn = asking.warn;
        let (session, query) = self.prepare(asking)?;
        let has_threads = ThreadNumbers::of(session).count() > 1;
        let (mut count, mut hits, mut rows, mut last, mut next) =
            (0, Vec::new(), Vec::new(), None, None);
        let undecided = hits::each(session, &query, |hit| {
            count += 1;
            if hits.len() == page.limit {
                let left = self.first.map(|first| first + 1 - count as u64);
                next = last.map(
                    |position| serde_json::json!({"after": position, "offset": 0, "first": left}),
                );
            } else if count > page.offset {
                hits.push(serde_json::json!(hit));
                // After a position, the count is not that of the hit in the run.
                let number =
                    if self.after.is_some() { String::new() } else { format!("{count}  ") };
                rows.push(tool::plain(format_args!(
                    "{number}{}{}",
                    hit.position,
                    details(hit, has_threads)
                )));
                last = Some(hit.position);
            }
            if next.is_some() || self.first == Some(count as u64) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        undecided.into_iter().for_each(|it| warn(&undecided_text(it)));
        let report = if count == 0 { no_hit_text(&query) } else { String::new() };
        Ok(ToolAnswer {
            rows,
            next,
            skipped: page.offset.min(count),
            ..tool::answer(&serde_json::json!({"hits": hits}), "hits", report)?
        })
    }
}

fn list(arguments: &Arguments, asking: &mut Asking<'_>) -> anyhow::Result<()> {
    let (session, query) = arguments.prepare(asking)?;
    let mut listing = HitWriter {
        arguments,
        has_threads: ThreadNumbers::of(session).count() > 1,
        position_width: session.end().to_string().len(),
        output: BufWriter::new(anstream::stdout()),
        is_watched: io::stdout().is_terminal(),
        count: 0,
    };
    let mut written = Ok(());
    let searched = hits::each(session, &query, |hit| {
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
        terminal::warn(undecided_text(undecided));
    } else if listing.count == 0 && !arguments.json {
        terminal::note(no_hit_text(&query));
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
        let (position, width) = (paint(FAINT, hit.position), self.position_width);
        writeln!(
            self.output,
            "{:<4} {position:width$}{}",
            self.count,
            details(hit, self.has_threads)
        )
    }

    fn finish(&mut self) -> io::Result<()> {
        match (self.arguments.json, self.count) {
            (false, _) => Ok(()),
            (true, 0) => writeln!(self.output, "{{\"hits\": []}}"),
            (true, _) => writeln!(self.output, "\n]}}"),
        }
    }
}
