//! A solver that speaks SMT-LIB on its standard streams, and is killed if it takes too long.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Instant;

use ttd_children::Lifeline;

use crate::{Error, refuse};

const PREAMBLE: &str = "(set-option :print-success false)(set-option :produce-models true)\
    (set-option :produce-unsat-assumptions true)(set-logic QF_BV)\n";

pub struct SolverProcess {
    name: String,
    _lifeline: Lifeline,
    child: Child,
    input: ChildStdin,
    answers: Receiver<String>,
}

impl SolverProcess {
    /// A bare name that is known gets the flags that make it read commands one by one.
    pub fn start(command: &str) -> Result<Self, Error> {
        let mut words = command.split_whitespace();
        let name = words.next().unwrap_or_default();
        let flags = match (name.rsplit('/').next(), Vec::from_iter(words)) {
            (Some("z3"), flags) if flags.is_empty() => vec!["-in"],
            (Some("cvc4" | "cvc5"), flags) if flags.is_empty() => {
                vec!["--incremental", "--lang=smt2"]
            }
            (Some("yices-smt2"), flags) if flags.is_empty() => vec!["--incremental"],
            (_, flags) => flags,
        };
        let (lifeline, mut solver) = (Lifeline::new()?, Command::new(name));
        ttd_recorder::with_inherited_signals(&mut solver).args(flags);
        solver.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = lifeline.spawn(&mut solver).or_else(|error| {
            refuse(format!(
                "cannot start the solver {name} ({error}); install z3, as with `apt install z3`, or name \
                 another with --solver"
            ))
        })?;
        log::info!("the solver started as process {}", child.id());
        let (input, output) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::Error::other("no pipes"))?;
        let (sender, answers) = mpsc::channel();
        std::thread::spawn(move || {
            let mut answer = String::new();
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                answer = answer + " " + &line;
                if answer.matches('(').count() <= answer.matches(')').count()
                    && !answer.trim().is_empty()
                {
                    let _ = sender.send(std::mem::take(&mut answer).trim().to_owned());
                }
            }
        });
        let mut process = Self { name: name.into(), _lifeline: lifeline, child, input, answers };
        process.tell(PREAMBLE);
        Ok(process)
    }

    /// If it has died, the next question says so.
    pub fn tell(&mut self, commands: &str) {
        let _ = self.input.write_all(commands.as_bytes());
    }

    /// `None` if there was no answer in time. The process is then of no further use.
    pub fn ask(&mut self, command: &str, deadline: Instant) -> Result<Option<String>, Error> {
        self.tell(&format!("{command}\n"));
        match self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(answer) if answer.starts_with("(error") => {
                refuse(format!("the solver {} says {answer}", self.name))
            }
            Ok(answer) => Ok(Some(answer)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => refuse(format!(
                "the solver {} ended without an answer; --solver takes a command that reads SMT-LIB on its standard input",
                self.name
            )),
        }
    }
}

impl Drop for SolverProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
