//! Steps and continues in both directions, and the stops that the editor is told of.
//!
//! The end of a recording is a stop like any other, so that the user can go back from it.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use ttd_debugger::cursor::{Cursor, Move, MoveResult, StopConditions};
use ttd_replayer::recording::describe_ending;
use ttd_replayer::session::{Direction, Step, StopReason, When};
use ttd_text::Untrusted;
use ttd_trace_format::Position;

use super::breakpoints::Cause;
use super::client::CANCELLED;
use super::processes::Listed;
use super::stack::FrameChoice;
use super::{Adapter, Answer};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    thread_id: usize,
    granularity: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FrameArguments {
    frame_id: usize,
}

pub const ONLY_THREADS_MOVE: &str =
    "a goroutine that waits cannot be moved; set a breakpoint in it and continue";

impl Adapter {
    pub(super) fn resume(&mut self, arguments: Arguments, direction: Direction) -> Result<Answer> {
        let frame = self.first_frame(arguments.thread_id)?;
        let from = frame.selected().unwrap_or(frame.cursor);
        Ok(Answer::and_then(json!({"allThreadsContinued": true}), move |it| {
            it.travel(from, Move::Resume(direction))
        }))
    }

    pub(super) fn step(
        &mut self,
        arguments: Arguments,
        step: Step,
        direction: Direction,
    ) -> Result<Answer> {
        let mut frame = self.first_frame(arguments.thread_id)?;
        let step = match (arguments.granularity.as_deref(), step, direction) {
            (Some("instruction"), Step::Over, Direction::Forward) => Step::InstructionOver,
            (Some("instruction"), Step::Over | Step::Into, _) => Step::Instruction,
            _ => step,
        };
        if matches!(step, Step::Instruction | Step::InstructionOver) {
            frame.index = 0;
        }
        Self::step_from(&frame, step, direction)
    }

    /// It goes back to where the frame's function was called.
    pub(super) fn restart_frame(
        &mut self,
        FrameArguments { frame_id }: FrameArguments,
    ) -> Result<Answer> {
        Self::step_from(&self.frame(Some(frame_id))?, Step::Out, Direction::Backward)
    }

    fn step_from(frame: &FrameChoice, step: Step, direction: Direction) -> Result<Answer> {
        let from = frame.selected().context(ONLY_THREADS_MOVE)?;
        Ok(Answer::and_then(Value::Null, move |it| it.travel(from, Move::Step(step, direction))))
    }

    /// For a request that has been answered already. A move that fails ends where it began.
    fn travel(&mut self, from: Cursor, how: Move) {
        self.client.is_moving = true;
        let moved = self.make_move(from, how, "step");
        self.client.is_moving = false;
        match moved {
            Ok(announce) => announce(self),
            Err(error) if error.to_string() == CANCELLED => {
                self.announce_stop("pause", None, None, None)
            }
            Err(error) => self.announce_stop("pause", Some(format!("{error:#}")), None, None),
        }
    }

    /// Returns what tells the editor of the stop, which has the `usual` reason unless something cut the move short.
    pub(super) fn make_move(
        &mut self,
        from: Cursor,
        how: Move,
        usual: &'static str,
    ) -> Result<impl FnOnce(&mut Self) + use<>> {
        let image = how.target().map_or(from.position.image, |position| position.image);
        let may_stop = matches!(how, Move::Step(..) | Move::Resume(_));
        let placed = if may_stop { self.placed(image)? } else { Default::default() };
        let (launched, client) = self.run()?;
        let (origin, conditions) = (from.position, placed.clone());
        let MoveResult { cursor, remark, reason, undecided } =
            launched.processes.ask(client, image, "Replaying", move |session, _| {
                let moved = how.make(session, Some(from), &conditions.stops)?;
                let is_at_failure = Some(moved.cursor.position) == conditions.failure;
                match moved.reason {
                    Some(StopReason::Mark(_) | StopReason::End) if is_at_failure => {
                        Move::Visit(When::Failure).make(session, None, &StopConditions::default())
                    }
                    _ => Ok(moved),
                }
            })?;
        let ending = launched
            .processes
            .recording
            .image(image)
            .map(|it| describe_ending(it.ending))
            .unwrap_or_default();
        let ((reason, id), remark): (Cause, _) = match reason {
            Some(StopReason::Breakpoint(index)) => (placed.causes[index], None),
            Some(StopReason::Watchpoint { index, .. }) => {
                (("data breakpoint", Some(placed.data_ids[index])), remark)
            }
            Some(StopReason::Mark(index)) => {
                (("exception", None), Some(placed.stops.matches[index].1.clone()))
            }
            Some(StopReason::Start) => (("entry", None), remark),
            Some(StopReason::End) => {
                (("pause", None), Some(format!("The recording ends here: the process {ending}.")))
            }
            Some(StopReason::Stepped) | None => ((usual, None), remark),
        };
        let undecided =
            undecided.filter(|it| remark.as_ref().is_none_or(|said| !said.contains(it)));
        let remark =
            remark.into_iter().chain(undecided).reduce(|first, second| format!("{first} {second}"));
        let is_other_process = launched.processes.present != image;
        launched.processes.arrive(cursor);
        Ok(move |adapter: &mut Self| {
            if is_other_process {
                adapter.place_pending_breakpoints();
            }
            adapter.print_log_points(&placed, origin);
            adapter.announce_stop(reason, remark, id, Some(origin));
        })
    }

    /// At the cursor of the present process, which came there from `origin`, or else from the start.
    pub(super) fn announce_stop(
        &mut self,
        reason: &str,
        remark: Option<String>,
        breakpoint: Option<usize>,
        origin: Option<Position>,
    ) {
        if origin.is_some() || reason == "entry" {
            self.print_output(origin);
        }
        let Ok(FrameChoice { cursor, .. }) = self.frame(None) else { return };
        let Ok((launched, client)) = self.run() else { return };
        launched.frames.forget_all();
        launched.variables.forget_all();
        remark.iter().for_each(|remark| client.say(remark));
        let remark = remark.map(|it| Untrusted::from(it).to_string());
        client.sender.event("stopped", json!({
            "reason": if cursor.failure.is_some() && reason != "pause" { "exception" } else { reason },
            "description": remark,
            "text": remark,
            "threadId": launched.processes.id(cursor.position.image, Listed::Thread(cursor.thread)),
            "allThreadsStopped": true,
            "hitBreakpointIds": breakpoint.map(|id| [id]),
        }));
    }

    pub(super) fn describe_exception(&mut self) -> Result<Value> {
        Ok(match self.frame(None)?.cursor.failure {
            Some(failure) => {
                json!({"exceptionId": failure.kind(), "description": format!("The program {failure}"), "breakMode": "unhandled"})
            }
            None => {
                json!({"exceptionId": "exception", "description": "The program throws, panics or gets a signal here", "breakMode": "always"})
            }
        })
    }
}
