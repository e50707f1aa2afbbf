//! What each command does to the runs, and when it can.

use ttd_analysis::{Comparison, Side};
use ttd_debugger::cursor::Move;
use ttd_debugger::cursor::linked::{self, DivergenceTarget};
use ttd_debugger::documents::blocks::Block;
use ttd_debugger::task::{Fetch, TaskResult};
use ttd_replayer::session::{Direction, When};
use ttd_trace_format::MomentNote;

use super::run::MoveRequest;
use super::{Action, AppState, ChosenValue, StatusMessage};
use crate::command::WindowCommand;

impl AppState {
    pub fn can(&self, command: WindowCommand) -> bool {
        let run = self.run(self.active);
        let moment = run.moment.as_ref();
        match command {
            WindowCommand::Divergence(_) => self.compared.region_count() > 0,
            WindowCommand::FirstDivergence | WindowCommand::OtherRun | WindowCommand::Link => {
                self.is_pair()
            }
            WindowCommand::Visited(Direction::Backward) => self.can_go_back(),
            WindowCommand::Visited(Direction::Forward) => self.can_go_forward(),
            WindowCommand::Caller => moment.is_some_and(|it| it.cursor.frame + 1 < it.stack.len()),
            WindowCommand::Callee => moment.is_some_and(|it| it.cursor.frame > 0),
            WindowCommand::LeaveWhatIf => self.is_what_if,
            WindowCommand::Cause => self.cause().is_some(),
            WindowCommand::Change(_) => {
                self.compared.changes.get().is_some_and(|all| !all.is_empty())
            }
            WindowCommand::ToggleBreakpoint
            | WindowCommand::EditCondition
            | WindowCommand::OtherHit(_)
            | WindowCommand::Flip => run.shown.as_ref().is_some_and(|place| place.source.is_some()),
            WindowCommand::ClearBreakpoints => !self.breakpoints.is_empty(),
            WindowCommand::Why
            | WindowCommand::Calls
            | WindowCommand::Hits
            | WindowCommand::Note
            | WindowCommand::Bookmark
            | WindowCommand::SetValue => moment.is_some(),
            WindowCommand::Plot | WindowCommand::Watch | WindowCommand::LastWrite => {
                self.chosen.is_some()
            }
            WindowCommand::ShowMemory => self.chosen.as_ref().is_some_and(|it| it.memory.is_some()),
            _ => true,
        }
    }

    pub(super) fn run_command(&mut self, command: WindowCommand) {
        let side = self.active;
        let frame = self.run(side).cursor().map_or(0, |cursor| cursor.frame);
        let way = match command {
            WindowCommand::Step(step, direction) => Move::Step(step, direction),
            WindowCommand::Continue(direction) => Move::Resume(direction),
            WindowCommand::Start => Move::Visit(When::Start),
            WindowCommand::Failure => Move::Failure,
            WindowCommand::Caller => Move::Frame(frame + 1),
            WindowCommand::Callee => Move::Frame(frame.saturating_sub(1)),
            WindowCommand::OtherHit(direction) if let Some(place) = &self.run(side).shown => {
                Move::OtherHit(place.clone(), direction)
            }
            WindowCommand::Cause if let Some(cause) = self.cause() => {
                return self.go(Side::Failing, cause.way);
            }
            _ => return self.run_other_command(command),
        };
        self.apply(Action::Go(side, way));
    }

    fn run_other_command(&mut self, command: WindowCommand) {
        let side = self.active;
        match (command, self.chosen.clone()) {
            (WindowCommand::FirstDivergence, _) => self.go_to_first_divergence(),
            (WindowCommand::Divergence(direction), _) => {
                let from = self.run(side).heading_for().map(|position| (side, position));
                let current = self.divergence_here();
                self.go_to_divergence(move |comparison| {
                    linked::neighbouring_region(comparison, current, from, direction)
                });
            }
            (WindowCommand::Change(direction), _) => {
                let count = self.compared.changes.get().map_or(1, Vec::len);
                let index = match direction {
                    Direction::Forward => self.change.map_or(0, |it| it + 1),
                    Direction::Backward => self.change.unwrap_or(0) + count - 1,
                };
                self.apply(Action::Change(index % count));
            }
            (WindowCommand::Calls, _) => self.list_selected_call(),
            (WindowCommand::Bookmark, _) if let Some(note) = self.new_note(side, "") => self
                .change_notes(side, move |all| {
                    let is_it = |it: &mut MomentNote| {
                        it.position() == note.position() && it.text.is_empty()
                    };
                    if all.extract_if(.., is_it).count() == 0 {
                        all.push(note);
                    }
                }),
            (WindowCommand::Visited(direction), _) => self.revisit(direction),
            (WindowCommand::OtherRun, _) => self.active = side.other(),
            (WindowCommand::Link, _) => {
                self.is_linked = !self.is_linked;
                self.lead_from(side);
            }
            (WindowCommand::ToggleBreakpoint, _) => {
                if let Some(place) = self.run(side).shown.clone() {
                    self.apply(Action::ToggleBreakpoint(side, place, None));
                }
            }
            (WindowCommand::Cancel, _) => {
                // As in the status line, the newest is the one that the user is waiting for.
                self.work.running().last().inspect(|job| job.cancel());
                self.chosen = None;
            }
            (WindowCommand::Retry, _) => {
                self.compared.retry();
                self.calls.retry();
                for run in &mut self.runs {
                    run.journal.retry();
                    run.findings.retry();
                    run.failure_findings.retry();
                    run.output_lines.retry();
                }
            }
            (WindowCommand::ClearBreakpoints, _) => self.breakpoints.clear(),
            (WindowCommand::Disassembly, _) => self.inspection.wants_disassembly ^= true,
            (WindowCommand::LastWrite, Some(ChosenValue { side, expression, .. })) => {
                self.apply(Action::Go(side, Move::LastWrite(expression)));
            }
            (WindowCommand::Why, chosen) => {
                let whole = ChosenValue { side, expression: String::new(), memory: None };
                self.ask_why(chosen.unwrap_or(whole));
            }
            (WindowCommand::Plot, Some(quantity)) => self.ask_plot(quantity.expression),
            (WindowCommand::Watch, Some(quantity)) => {
                self.apply(Action::Watch(quantity.expression))
            }
            (WindowCommand::ShowMemory, Some(quantity)) => {
                self.apply(Action::ShowMemory(format!("&({})", quantity.expression), 0));
            }
            _ => {}
        }
    }

    /// Whether a cursor has moved on from the divergence that it was last sent to.
    pub fn has_left_divergence(&self) -> bool {
        let targets = self.compared.latest().into_iter().flat_map(|it| &it.targets);
        self.runs.iter().zip(targets).any(|(run, target)| {
            target.as_ref().is_some_and(|(position, _)| run.heading_for() != Some(*position))
        })
    }

    pub fn divergence_here(&self) -> Option<u64> {
        self.compared.latest()?.index.filter(|_| !self.has_left_divergence())
    }

    pub(super) fn go_to_first_divergence(&mut self) {
        match self.compared.first().filter(|_| self.is_pair()) {
            Some(divergence) => self.go_to_divergence_target(divergence),
            None => self.run_mut(Side::Failing).go(MoveRequest { way: Move::Opening, leads: true }),
        }
    }

    pub(super) fn go_to_divergence(
        &mut self,
        choose: impl FnOnce(&Comparison) -> TaskResult<Option<u64>> + Send + 'static,
    ) {
        let Some(comparison) = self.compared.comparison().cloned() else { return };
        self.compared.wanted = Fetch::Waiting(self.work.start("Finding a divergence", move |_| {
            choose(&comparison)?.map(|index| DivergenceTarget::at(&comparison, index)).transpose()
        }));
    }

    fn go_to_divergence_target(&mut self, divergence: DivergenceTarget) {
        self.go_both(divergence.targets.clone());
        self.compared.set_latest(divergence);
    }

    fn revisit(&mut self, direction: Direction) {
        let visit = match direction {
            Direction::Backward => self.visits.back(self.here()),
            Direction::Forward => self.visits.forward(self.here()),
        };
        (self.following, self.message) = (None, None);
        let visit = visit.unwrap_or_default();
        let leads = visit.iter().any(|(cursor, _)| cursor.is_none());
        for (run, (cursor, shown)) in self.runs.iter_mut().zip(visit) {
            // A visit from an earlier window has only its cursors.
            run.shown = None;
            shown.into_iter().for_each(|place| run.show(place));
            cursor.into_iter().for_each(|it| run.go(MoveRequest { way: Move::Return(it), leads }));
        }
    }

    fn ask_plot(&mut self, expression: String) {
        let series = self.runs.iter().map(|run| {
            let Some(cursor) = run.cursor().cloned() else { return Fetch::Unasked };
            let expression = expression.clone();
            Fetch::Waiting(run.session_thread.ask(
                format!("Following {expression}"),
                move |session, _| {
                    cursor.restore(session)?;
                    session.series(&expression)
                },
            ))
        });
        let series = series.collect();
        self.plot = Some((expression, series));
    }

    fn ask_why(&mut self, quantity: ChosenValue) {
        let run = self.run(quantity.side);
        let Some(cursor) = run.cursor().cloned() else { return };
        let expression = quantity.expression.clone();
        let task = run.session_thread.ask("Tracing the value back", move |session, job| {
            cursor.restore(session)?;
            let blocks = Block::of(session, &expression, job.progress())?;
            Ok(super::why::explain(session, &expression, cursor.failure)?.after(&blocks))
        });
        self.why = Some((quantity, Fetch::Waiting(task)));
    }

    pub(super) fn poll_questions(&mut self) {
        self.poll_filing();
        self.calls.poll();
        self.hits.iter_mut().flat_map(|(_, hits)| hits).for_each(|it| _ = it.poll());
        self.why.iter_mut().for_each(|(_, answer)| _ = answer.poll());
        self.plot.iter_mut().flat_map(|(_, series)| series).for_each(|it| _ = it.poll());
        if self.compared.wanted.poll() {
            match std::mem::take(&mut self.compared.wanted) {
                Fetch::Ready(Some(divergence)) => self.go_to_divergence_target(divergence),
                Fetch::Failed(trouble) => self.show_trouble(&trouble),
                _ => {
                    self.message =
                        Some(StatusMessage::Remark("There is no divergence that way.".into()))
                }
            }
        }
        // Runs that take one path open on the first value that differs, unless the user has left.
        if self.compared.take_news_of_value() && self.is_untouched {
            self.go_to_first_divergence();
        }
    }
}
