//! The commands of the debug console, for what the protocol has no request for.

use std::fmt::Write;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::json;
use ttd_analysis::dataflow::slice::Budget;
use ttd_debugger::cursor::{Cursor, Move};
use ttd_debugger::documents::diff::{Confidence, Diff, Divergence};
use ttd_debugger::documents::why::{self, Step as WhyStep};
use ttd_debugger::documents::{Location, Question};
use ttd_debugger::{ThreadNumbers, choose_image};
use ttd_replayer::session::{Direction, Step, When};

use super::moves::ONLY_THREADS_MOVE;
use super::sources::SourceLine;
use super::stack::FrameChoice;
use super::{Adapter, Answer};

const HELP: &str = "\
EXPR              Print a value. Put it in brackets if it begins like a command
why [EXPR]        Say where a value came from, or what led here
last-write EXPR   Go back to where it was last written
goto WHEN         Go to start, end, failure, FILE:LINE#N, FUNCTION#last or a position
back [in|out]     Step back over a line, into the last call, or out to the caller
when              Print this position, which every ttd command takes
process WHICH     Go to another process, by its number or its program's name";
const MOST_INPUTS: usize = 6;
const MOST_SUSPECTS: usize = 5;

fn result(text: &str) -> serde_json::Value {
    json!({"result": ttd_text::printable_page(text, &[]), "variablesReference": 0})
}

fn place(location: &Location) -> String {
    let function = location.function.clone().unwrap_or("??".into());
    location.short().map_or_else(|| function.to_string(), |at| format!("{at} in {function}"))
}

fn step_text(step: &WhyStep) -> String {
    let with = if step.operands.0.is_empty() { "" } else { ", with " };
    format!("{}: {}{with}{}  {}", place(&step.location), step.outcome, step.operands, step.position)
}

/// Each line, with the place that it is about.
fn explanation(answer: &why::Answer) -> Vec<(String, Option<Location>)> {
    let title = match (&answer.subject, &answer.value) {
        (None, _) => "What led here".into(),
        (Some(subject), Some(value)) => format!("Why {subject} is {value}"),
        (Some(subject), None) => format!("Where {subject} came from"),
    };
    let findings = answer.findings.iter().filter(|it| it.leads_to_failure).map(|it| &it.finding);
    let mut lines = Vec::from_iter(findings.map(|it| {
        (format!("{}: {}", it.kind, it.text), it.events.first().map(|it| it.location.clone()))
    }));
    lines.extend(answer.blocks.iter().map(|block| (block.describe(), None)));
    lines.push((format!("{title}, latest first:"), None));
    let steps = answer.chain.iter().chain(&answer.conditions);
    lines.extend(steps.map(|step| (format!("  {}", step_text(step)), Some(step.location.clone()))));
    // What only decided that the lines ran, such as a test harness's flags, is no part of a value.
    let is_part = |it: &&why::Input| answer.subject.is_none() || !it.route.is_by_branch();
    let inputs = answer.inputs.iter().filter(|it| !it.is_remote).filter(is_part).take(MOST_INPUTS);
    lines.extend(inputs.map(|it| {
        (
            format!(
                "  input {}, from byte {}: \"{}\"",
                it.source,
                it.offset,
                it.preview.escape_ascii()
            ),
            None,
        )
    }));
    let notes = [
        (answer.chain.is_empty() && answer.subject.is_some(), "  No line of yours wrote it."),
        (answer.leaves_recording, "  The trail leaves the recording."),
        (
            !answer.complete,
            "  The budget ran out, so steps may be missing; `ttd why --budget` raises it.",
        ),
    ];
    lines
        .extend(notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| (note.into(), None)));
    lines
}

fn comparison(diff: &Diff) -> Vec<(String, Option<Location>)> {
    let mut lines = vec![(diff.summary.to_string(), None)];
    if let Some(Divergence::Branch(first)) = &diff.first_divergence {
        let location = &first.statement.location;
        lines.push((
            format!("First divergence: {}  {}", place(location), first.failing_position),
            Some(location.clone()),
        ));
    }
    let confidence = match diff.confidence {
        Confidence::High => "high",
        Confidence::Medium => "medium",
        Confidence::Low => "low",
    };
    for (rank, suspect) in (1..).zip(diff.suspects.iter().take(MOST_SUSPECTS)) {
        let mut text = format!("Suspect {rank}: {}", place(&suspect.statement.location));
        let _ = write!(
            text,
            "{}",
            if rank == 1 { format!(", with {confidence} confidence") } else { String::new() }
        );
        suspect
            .fix
            .iter()
            .chain(&suspect.reasons)
            .take(1)
            .for_each(|it| _ = write!(text, ": {it}"));
        lines.push((text, Some(suspect.statement.location.clone())));
    }
    lines
}

impl Adapter {
    /// `None` if the text is no command, and so is an expression.
    pub(super) fn console_command(
        &mut self,
        frame: &FrameChoice,
        text: &str,
        wants_links: bool,
    ) -> Result<Option<Answer>> {
        let (word, rest) = text
            .split_once(char::is_whitespace)
            .map_or((text, ""), |(word, rest)| (word, rest.trim()));
        let selected = || frame.selected().context(ONLY_THREADS_MOVE);
        let (from, how) = match (word, rest) {
            ("help", "") => return Ok(Some(result(HELP).into())),
            ("when", "") => return Ok(Some(result(&frame.cursor.position.to_string()).into())),
            ("why", _) => return self.why(selected()?, rest, wants_links).map(Some),
            ("goto" | "last-write" | "process", "") => {
                bail!("`{word}` needs a word after it; see `help`")
            }
            ("goto", _) => (
                frame.cursor.clone(),
                Move::Visit(rest.parse().map_err(|why: String| anyhow!(why))?),
            ),
            ("last-write", _) => (selected()?, Move::LastWrite(rest.into())),
            ("back", "") => (selected()?, Move::Step(Step::Over, Direction::Backward)),
            ("back", "in") => (selected()?, Move::Step(Step::Into, Direction::Backward)),
            ("back", "out") => (selected()?, Move::Step(Step::Out, Direction::Backward)),
            ("process", _) => {
                let (launched, client) = self.run()?;
                let image = choose_image(&launched.processes.recording, Some(rest), None)?;
                (launched.processes.cursor(client, image)?, Move::Stay)
            }
            _ => return Ok(None),
        };
        let announce = self.make_move(from, how, "goto")?;
        let position = self.frame(None)?.cursor.position;
        Ok(Some(Answer::and_then(result(&position.to_string()), |adapter| {
            // An editor that has asked for no move keeps what it has read, unless it hears of one.
            adapter
                .client
                .sender
                .event("continued", json!({"threadId": 1, "allThreadsContinued": true}));
            announce(adapter);
        })))
    }

    fn why(&mut self, cursor: Cursor, expression: &str, wants_links: bool) -> Result<Answer> {
        let expressions = Vec::from_iter((!expression.is_empty()).then(|| expression.to_owned()));
        let (launched, client) = self.run()?;
        let answer = launched.processes.ask(
            client,
            cursor.position.image,
            "Following it back",
            move |session, progress| {
                let when = if cursor.failure.is_some() {
                    When::Failure
                } else {
                    When::At(cursor.position)
                };
                let thread = u32::try_from(ThreadNumbers::of(session).number(cursor.thread)).ok();
                let question = Question {
                    when: &when,
                    expressions: &expressions,
                    thread,
                    frame: Some(cursor.frame),
                };
                Ok(why::Answer::find(
                    session,
                    &question,
                    None,
                    Budget::default(),
                    progress,
                    &|_| {},
                ))
            },
        )??;
        let lines = explanation(&answer);
        // Only output can link to its lines.
        Ok(match wants_links {
            true => Answer::and_then(result(""), |adapter| adapter.print_with_links(lines)),
            false => {
                result(&Vec::from_iter(lines.iter().map(|(text, _)| &**text)).join("\n")).into()
            }
        })
    }

    fn print_with_links(&mut self, lines: Vec<(String, Option<Location>)>) {
        let Ok((launched, client)) = self.run() else { return };
        let places = Vec::from_iter(
            lines.iter().map(|(_, it)| it.as_ref().and_then(|it| it.file.clone().zip(it.line))),
        );
        let found = launched.processes.ask(
            client,
            launched.processes.present,
            "Finding sources",
            move |session, _| {
                let find = |(file, line): (ttd_text::Untrusted, u32)| {
                    SourceLine::find(session, file.raw(), line)
                };
                Ok(Vec::from_iter(places.into_iter().map(|it| it.map(find))))
            },
        );
        let mut found = found.unwrap_or_default().into_iter();
        for (text, _) in lines {
            let place =
                found.next().flatten().and_then(|line| launched.sources.place(client, &line));
            client.print("console", &text, place);
        }
    }

    /// Of the work that goes on in the background.
    pub(super) fn print_finished_work(&mut self) {
        self.print_owed_output();
        let Some(launched) = self.launched.as_mut().filter(|_| self.is_configured) else { return };
        let Some(outcome) = launched.comparison.as_ref().and_then(|task| task.poll()) else {
            return;
        };
        launched.comparison = None;
        match outcome {
            Ok(diff) => self.print_with_links(comparison(&diff)),
            Err(error) => {
                self.client.say(&format!("The runs cannot be compared: {}", error.text()))
            }
        }
    }
}
