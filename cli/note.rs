//! `ttd note`.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use ttd_debugger::documents::note::Notes;
use ttd_debugger::documents::{Question, When};
use ttd_debugger::notes;
use ttd_text::{Untrusted, counted};
use ttd_trace_format::MomentNote;

use crate::asking::{Asking, at_terminal};
use crate::terminal::{self, FAINT, HEADING, paint};
use crate::travel_arguments::{TravelOptions, conclude};

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// The moment to add a note at: start, end, failure, WHERE#N, WHERE#last or a position
    #[arg(requires = "text")]
    when: Option<When>,
    /// What to say. An empty text makes a bookmark
    text: Option<String>,
    /// Remove the note that has this number in the list
    #[arg(long, value_name = "N", conflicts_with = "when")]
    remove: Option<usize>,
    /// Write one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    travel: TravelOptions,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    conclude(at_terminal(|asking| arguments.changed_notes(asking)).and_then(|notes| {
        match arguments.json {
            true => terminal::print_json(&Notes::of(&notes)),
            false => terminal::print(report(&Notes::of(&notes))),
        }
    }))
}

impl Arguments {
    fn changed_notes(&self, asking: &mut Asking<'_>) -> Result<Vec<MomentNote>> {
        if let Some((when, text)) = self.when.as_ref().zip(self.text.as_ref()) {
            let session = self.travel.session(&self.trace, Some(when), asking)?;
            let (arrival, _) =
                Question { when, expressions: &[], thread: None, frame: None }.go(session)?;
            let frame = session.frame()?;
            let line = arrival.line.or(frame.location);
            let note = notes::new_note(
                session.position(),
                line.as_ref().map(|at| (&*at.file, at.line)),
                frame.function,
                text,
            );
            return notes::change(session.recording(), |all| {
                all.push(note);
                Ok(())
            });
        }
        let recording = asking.open_one(&self.travel.code, &self.trace)?;
        let Some(number) = self.remove else { return Ok(recording.run().notes.clone()) };
        notes::change(&recording, |all| {
            ensure!(
                (1..=all.len()).contains(&number),
                "there is no note {number}; it has {}",
                counted(all.len(), "note")
            );
            all.remove(number - 1);
            Ok(())
        })
    }
}

fn report(Notes { notes }: &Notes) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        for (number, note) in (1..).zip(notes) {
            writeln!(
                f,
                "{number}  {}  {}",
                paint(HEADING, note.place()),
                paint(FAINT, note.position)
            )?;
            note.text
                .raw()
                .lines()
                .try_for_each(|line| writeln!(f, "   {}", Untrusted::from(line)))?;
        }
        if notes.is_empty() { writeln!(f, "This run has no notes.") } else { Ok(()) }
    })
}
