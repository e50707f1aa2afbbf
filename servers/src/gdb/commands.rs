//! gdb's `monitor` commands: where the cursor is, going elsewhere, and stateful breakpoints.

use std::error::Error;
use std::path::Path;

use ttd_replayer::monitor::{Match, Monitor};
use ttd_trace_format::Position;

use super::GdbSession;
use super::resume::Jump;

/// No program can have memory here. While a `goto` waits for gdb to resume, this word reads as
/// the `pc` of the frame to select afterwards, and otherwise as -1. The script acts on that.
pub const PENDING_JUMP: u64 = 0x7474_6400_0000_0000;

const HELP: &str = "\
monitor when             Print the position
monitor goto WHEN        Go to start, end, failure, WHERE#N, WHERE#last or a position
monitor break FILE|NAME  Stop at the matches of a monitor file or a ready monitor, in both directions
monitor matches          List those matches
monitor delete           Stop at them no more";

/// A stateful breakpoint.
pub struct Armed {
    name: String,
    pub matches: Vec<Match>,
}

type Outcome = Result<String, Box<dyn Error>>;

impl GdbSession<'_> {
    pub(super) fn obey(&mut self, line: &str) {
        let (command, argument) =
            line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        let (outcome, _) = self.interruptibly(|this| match (command, argument.trim()) {
            ("when" | "position", "") => Ok(this.server.session.position().to_string()),
            ("goto" | "seek", when) if !when.is_empty() => this.plan_jump(when),
            ("break", monitor) if !monitor.is_empty() => this.arm(monitor),
            ("matches", "") => Ok(match this.describe_matches(None) {
                text if text.is_empty() => "No match.".into(),
                text => text,
            }),
            ("delete", "") => {
                Ok(format!("Deleted {} stateful breakpoint(s).", this.armed.drain(..).count()))
            }
            ("help" | "", _) => Ok(HELP.into()),
            _ => Err(format!("`{}` is not a command. They are:\n{HELP}", line.trim()).into()),
        });
        self.connection.say(&outcome.unwrap_or_else(|error| format!("ttd: {error}")));
    }

    /// gdb keeps registers and frames until it resumes, so the cursor must not move before then.
    fn plan_jump(&mut self, when: &str) -> Outcome {
        let (origin, thread) = (self.server.session.position(), self.server.selected_thread());
        self.server.session.visit(&when.parse()?, None)?;
        let jump = Jump {
            position: self.server.session.position(),
            thread: self.server.selected_thread(),
            frame_pc: self.server.session.frame()?.pc,
        };
        self.server.session.on_progress(None);
        self.server.session.seek(origin)?;
        self.server.session.select_thread(thread)?;
        self.resume_state.jump = Some(jump);
        Ok(format!("Going to {} as soon as gdb continues.", jump.position))
    }

    fn arm(&mut self, word: &str) -> Outcome {
        let monitor = Monitor::named(Path::new(word))?;
        let mut report =
            self.server.session.replay_mut().monitor(std::slice::from_ref(&monitor))?;
        report.find_own_frames(self.server.session.recording())?;
        let mut text: String =
            report.warnings.iter().map(|it| format!("ttd: warning: {it}\n")).collect();
        let more = if report.is_complete { "" } else { ", and more that will not stop" };
        text += &format!(
            "Stateful breakpoint \"{}\": {} match(es){more}.",
            monitor.name,
            report.matches.len()
        );
        self.armed.push(Armed { name: monitor.name, matches: report.matches });
        Ok(text)
    }

    /// The matches that end at a position, or all of them.
    pub(super) fn describe_matches(&self, at: Option<Position>) -> String {
        let mut text = String::new();
        for Armed { name, matches } in &self.armed {
            for found in matches.iter().filter(|found| at.is_none_or(|at| at == found.position)) {
                text += name;
                for (index, (parameter, value)) in found.bindings.iter().enumerate() {
                    text +=
                        &format!("{} {parameter} = {value}", if index == 0 { ':' } else { ',' });
                }
                text += "\n";
                for event in &found.events {
                    let place = event.frame.location.as_ref().map(ToString::to_string);
                    let place = place.or(event.frame.function.clone()).unwrap_or_default();
                    text += &format!("  {}  {place}  {}\n", event.label, event.position);
                }
            }
        }
        text
    }
}
