//! What each command does to the runs, and when it can.

use ttd_analysis::{Comparison, Side};
use ttd_debugger::cursor::Move;
use ttd_debugger::cursor::linked::{self, DivergenceTarget};
use ttd_debugger::task::{Fetch, Outcome};
use ttd_replayer::session::{Direction, When};

use super::run::Order;
use super::{Action, AppState, Message, Quantity};
use crate::command::Command;

impl AppState {
    pub fn can(&self, command: Command) -> bool {
        let run = self.run(self.active);
        let moment = run.moment.as_ref();
        match command {
            Command::Divergence(_) => self.compared.region_count() > 0,
            Command::FirstDivergence | Command::OtherRun | Command::Link => self.is_pair(),
            Command::Visited(Direction::Backward) => self.can_go_back(),
            Command::Visited(Direction::Forward) => self.can_go_forward(),
            Command::Caller => moment.is_some_and(|it| it.cursor.frame + 1 < it.stack.len()),
            Command::Callee => moment.is_some_and(|it| it.cursor.frame > 0),
            Command::ToggleBreakpoint | Command::EditCondition => {
                run.shown.as_ref().is_some_and(|place| place.source.is_some())
            }
            Command::ClearBreakpoints => !self.breakpoints.is_empty(),
            Command::Why => moment.is_some(),
            Command::Plot | Command::Watch | Command::LastWrite => self.chosen.is_some(),
            Command::ShowMemory => self.chosen.as_ref().is_some_and(|it| it.memory.is_some()),
            _ => true,
        }
    }

    pub(super) fn run_command(&mut self, command: Command) {
        let side = self.active;
        let frame = self.run(side).cursor().map_or(0, |cursor| cursor.frame);
        let way = match command {
            Command::Step(step, direction) => Move::Step(step, direction),
            Command::Continue(direction) => Move::Resume(direction),
            Command::Start => Move::Visit(When::Start),
            Command::Failure => Move::Failure,
            Command::Caller => Move::Frame(frame + 1),
            Command::Callee => Move::Frame(frame.saturating_sub(1)),
            _ => return self.run_other_command(command),
        };
        self.apply(Action::Go(side, way));
    }

    fn run_other_command(&mut self, command: Command) {
        let side = self.active;
        match (command, self.chosen.clone()) {
            (Command::FirstDivergence, _) => self.go_to_first_divergence(),
            (Command::Divergence(direction), _) => {
                let from = self.run(side).heading_for().map(|position| (side, position));
                let current = self.divergence_here();
                self.go_to_divergence(move |comparison| {
                    linked::neighbouring_region(comparison, current, from, direction)
                });
            }
            (Command::Visited(direction), _) => self.revisit(direction),
            (Command::OtherRun, _) => self.active = side.other(),
            (Command::Link, _) => {
                self.is_linked = !self.is_linked;
                self.lead_from(side);
            }
            (Command::ToggleBreakpoint, _) => {
                if let Some(place) = self.run(side).shown.clone() {
                    self.apply(Action::ToggleBreakpoint(side, place, None));
                }
            }
            (Command::Cancel, _) => {
                // As in the status line, the newest is the one that the user is waiting for.
                self.work.running().last().inspect(|job| job.cancel());
                self.chosen = None;
            }
            (Command::Retry, _) => {
                self.compared.retry();
                for run in &mut self.runs {
                    run.journal.retry();
                    run.output_lines.retry();
                }
            }
            (Command::ClearBreakpoints, _) => self.breakpoints.clear(),
            (Command::Disassembly, _) => self.inspection.wants_disassembly ^= true,
            (Command::LastWrite, Some(Quantity { side, expression, .. })) => {
                self.apply(Action::Go(side, Move::LastWrite(expression)));
            }
            (Command::Why, chosen) => {
                let whole = Quantity { side, expression: String::new(), memory: None };
                self.ask_why(chosen.unwrap_or(whole));
            }
            (Command::Plot, Some(quantity)) => self.ask_plot(quantity.expression),
            (Command::Watch, Some(quantity)) => self.apply(Action::Watch(quantity.expression)),
            (Command::ShowMemory, Some(quantity)) => {
                self.apply(Action::ShowMemory(format!("&({})", quantity.expression), 0));
            }
            _ => {}
        }
    }

    /// The divergence that the cursor was sent to, if it has not moved on since.
    pub fn divergence_here(&self) -> Option<u64> {
        let divergence_target = self.compared.latest()?;
        let is_there = |side: Side| {
            let target = divergence_target.targets[side].as_ref();
            target.is_none_or(|(position, _)| self.run(side).heading_for() == Some(*position))
        };
        divergence_target
            .index
            .filter(|_| Side::BOTH.into_iter().take(self.runs.len()).all(is_there))
    }

    pub(super) fn go_to_first_divergence(&mut self) {
        match self.compared.first().filter(|_| self.is_pair()) {
            Some(divergence_target) => self.go_to_divergence_target(divergence_target),
            None => self.run_mut(Side::Failing).go(Order { way: Move::Opening, leads: true }),
        }
    }

    pub(super) fn go_to_divergence(
        &mut self,
        choose: impl FnOnce(&Comparison) -> Outcome<Option<u64>> + Send + 'static,
    ) {
        let Some(comparison) = self.compared.comparison().cloned() else { return };
        self.compared.wanted = Fetch::Waiting(self.work.start("Finding a divergence", move |_| {
            choose(&comparison)?.map(|index| DivergenceTarget::at(&comparison, index)).transpose()
        }));
    }

    fn go_to_divergence_target(&mut self, divergence_target: DivergenceTarget) {
        self.go_both(divergence_target.targets.clone());
        self.compared.set_latest(divergence_target);
    }

    fn revisit(&mut self, direction: Direction) {
        let visit = match direction {
            Direction::Backward => self.visits.back(self.here()),
            Direction::Forward => self.visits.forward(self.here()),
        };
        (self.following, self.message) = (None, None);
        for (run, (cursor, shown)) in self.runs.iter_mut().zip(visit.unwrap_or_default()) {
            shown.into_iter().for_each(|place| run.show(place));
            cursor.into_iter().for_each(|it| run.go(Order { way: Move::Return(it), leads: false }));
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

    fn ask_why(&mut self, quantity: Quantity) {
        let run = self.run(quantity.side);
        let Some(cursor) = run.cursor().cloned() else { return };
        let expression = quantity.expression.clone();
        let task = run.session_thread.ask("Tracing the value back", move |session, _| {
            cursor.restore(session)?;
            super::why::explain(session, &expression, cursor.failure)
        });
        self.why = Some((quantity, Fetch::Waiting(task)));
    }

    pub(super) fn poll_questions(&mut self) {
        self.poll_filing();
        self.why.iter_mut().for_each(|(_, answer)| _ = answer.poll());
        self.plot.iter_mut().flat_map(|(_, series)| series).for_each(|it| _ = it.poll());
        if self.compared.wanted.poll() {
            match std::mem::take(&mut self.compared.wanted) {
                Fetch::Ready(Some(divergence_target)) => {
                    self.go_to_divergence_target(divergence_target)
                }
                Fetch::Failed(trouble) => self.show_trouble(&trouble),
                _ => {
                    self.message = Some(Message::Remark("There is no divergence that way.".into()))
                }
            }
        }
        // Runs that take one path open on the first value that differs, unless the user has left.
        if self.compared.take_news_of_value() && !self.can_go_back() {
            self.go_to_first_divergence();
        }
    }
}
