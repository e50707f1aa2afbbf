//! `ttd ask`.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use ttd_debugger::Progress;
use ttd_debugger::ask::{Judge, inquire};
use ttd_debugger::diagnosis::{DiffRequest, ShownOperands};
use ttd_debugger::documents::ask::{Answer, AskedCall, Inquiry, Outcome, ShownCall};
use ttd_text::{clipped, counted};

use crate::progress;
use crate::terminal::{self, FAILING, FAINT, HEADING, next_command, paint};
use crate::travel_arguments::TravelOptions;

const WIDEST: usize = 300;
const MOST_CHANGES: usize = 12;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// A run of the same input on a build that is right, which answers in your place
    #[arg(long, value_name = "TRACE")]
    reference: Option<PathBuf>,
    /// Passing runs. The suspects that they give are asked about sooner
    #[arg(long, value_name = "TRACE")]
    passing: Vec<PathBuf>,
    /// Write one JSON document, and ask on standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    travel: TravelOptions,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let inquiry = progress::show_during(|progress| arguments.inquire(progress))?;
    match arguments.json {
        true => terminal::print_json(&inquiry)?,
        false => terminal::print(arguments.report(&inquiry))?,
    }
    Ok(inquiry.blamed.is_none().into())
}

impl Arguments {
    fn inquire(&self, progress: &Progress) -> Result<Inquiry> {
        let session = self.travel.open(&self.trace, None, progress)?;
        let traces = Vec::from_iter([&self.trace].into_iter().chain(&self.passing).cloned());
        let mut request = DiffRequest {
            library: self.travel.code.library()?,
            traces,
            options: Default::default(),
        };
        request.options.comparison.process = self.travel.process.process.clone();
        let checked = (!self.passing.is_empty())
            .then(|| request.diagnose(ShownOperands::FirstAndLast, progress, &|_| {}))
            .transpose()?;
        let suspects = checked.as_ref().map_or(&[][..], |it| &it.diagnosis.ranking().suspects);
        let mut ask = |call: &ShownCall| self.ask(call);
        let judge = match &self.reference {
            Some(trace) => Judge::Reference(self.travel.open(trace, None, progress)?.into()),
            None => Judge::User(&mut ask),
        };
        inquire(session, judge, suspects, &|text| terminal::warn(text))
    }

    fn ask(&self, call: &ShownCall) -> Result<Answer> {
        progress::hidden_during(|| {
            let mut question = format!("{}Is that right? [y, n or ?] ", describe(call));
            loop {
                let mut output: Box<dyn Write> = if self.json {
                    Box::new(anstream::stderr())
                } else {
                    Box::new(anstream::stdout())
                };
                output.write_all(question.as_bytes()).and_then(|()| output.flush())?;
                let mut line = String::new();
                if io::stdin().read_line(&mut line)? == 0 {
                    bail!(
                        "the input ended before an answer; give y, n or ? on each line, or use --reference"
                    );
                }
                let answer = match line.trim().to_lowercase().as_str() {
                    "y" | "yes" => Answer::Right,
                    "n" | "no" => Answer::Wrong,
                    "?" => Answer::Unknown,
                    _ => {
                        question = "Type y if the call did right by what it was given, n if not, or ? if you cannot tell: ".into();
                        continue;
                    }
                };
                return Ok(writeln!(output).map(|()| answer)?);
            }
        })
    }

    fn report(&self, Inquiry { blamed, unjudged, questions }: &Inquiry) -> String {
        let mut text = String::new();
        for AskedCall { call, answer, expected } in
            questions.iter().filter(|_| self.reference.is_some())
        {
            let _ = match (answer, expected) {
                (Answer::Right, _) => writeln!(text, "{}Right.\n", describe(call)),
                (_, Some(expected)) => writeln!(
                    text,
                    "{}{} In the reference run it\n{}",
                    describe(call),
                    paint(FAILING, "Wrong."),
                    outcome(expected)
                ),
                _ => writeln!(text, "{}The reference run has no such call.\n", describe(call)),
            };
        }
        let count = counted(questions.len(), "question");
        let Some(call) = blamed else {
            return format!("{text}After {count}, no call is known to be wrong.\n");
        };
        let name = call.location.function.clone().unwrap_or("??".into());
        let _ = write!(
            text,
            "{}, after {count}. This call is wrong, and none that it made is known to be:\n{}",
            paint(HEADING, format!("The fault is in {name}")),
            describe(call)
        );
        if !unjudged.is_empty() {
            let names = Vec::from_iter(unjudged.iter().map(ToString::to_string));
            let names = names.join(" or ");
            let _ = match self.reference {
                Some(_) => writeln!(
                    text,
                    "It called {names} with values that the reference run never had. If it did not make them itself, an earlier call changed something that ttd cannot see."
                ),
                None => writeln!(text, "It may also be in {names}, which you could not judge."),
            };
        }
        text + &next_command(&[
            b"ttd",
            b"show".as_slice(),
            self.trace.as_os_str().as_encoded_bytes(),
            call.position.to_string().as_bytes(),
        ])
    }
}

fn describe(ShownCall { location, position, arguments, outcome: done }: &ShownCall) -> String {
    let name = location.function.as_ref().map_or("??".into(), |it| it.clipped(WIDEST));
    let place = paint(FAINT, format!("{}  {position}", location.short().unwrap_or_default()));
    format!(
        "{}({})  {place}\n{}",
        paint(HEADING, name),
        clipped(&arguments.to_string(), 2 * WIDEST),
        outcome(done)
    )
}

fn outcome(Outcome { returned, result, changed, printed }: &Outcome) -> String {
    let changes = changed.iter().take(MOST_CHANGES).map(|it| match it.before == it.after {
        true => format!("changed {}", it.name),
        false => format!(
            "changed {} from {} to {}",
            it.name,
            it.before.clipped(WIDEST),
            it.after.clipped(WIDEST)
        ),
    });
    let more = (changed.len() > MOST_CHANGES)
        .then(|| format!("changed {} more", changed.len() - MOST_CHANGES));
    let printed =
        (!printed.raw().is_empty()).then(|| format!("printed \"{}\"", printed.clipped(WIDEST)));
    let ending = match result {
        Some(result) => format!("returned {}", result.clipped(WIDEST)),
        None if *returned => "returned".into(),
        None => "did not return".into(),
    };
    changes.chain(more).chain(printed).chain([ending]).map(|line| format!("  {line}\n")).collect()
}
