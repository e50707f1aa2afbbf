//! What the window knows and is finding out, with nothing on how it looks. Views read an
//! [`AppState`] and answer with [`Action`]s, which are applied after the frame.

mod actions;
pub mod breakpoints;
pub mod calls;
mod cause;
mod chart;
mod commands;
pub mod compared;
pub mod hits;
pub mod monitors;
pub mod outline;
pub mod run;
pub mod sources;
mod visits;
pub mod why;
pub mod workspace;

pub use actions::{Action, ChosenValue};
use ttd_analysis::Side;
use ttd_debugger::cursor::{Move, StopConditions};
use ttd_debugger::moment::Inspection;
use ttd_debugger::task::{Fetch, Task, TaskError, Work};
use ttd_replayer::monitor::{Monitor, MonitorTable};
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{Direction, SampleSeries, Step};

use self::breakpoints::UserBreakpoint;
use self::compared::Compared;
use self::monitors::Monitors;
use self::run::{MoveRequest, ShownRun};
use self::visits::{VisitedView, Visits};
use crate::opening::OpenedTraces;

pub struct AppState {
    pub work: Work,
    /// By side: the failing run and the passing run, or one run alone.
    pub runs: Vec<ShownRun>,
    pub compared: Compared,
    /// The run that steps and searches act on.
    pub active: Side,
    pub is_linked: bool,
    pub inspection: Inspection,
    pub breakpoints: Vec<UserBreakpoint>,
    pub monitors: Monitors,
    /// The value that the Value commands act on.
    pub chosen: Option<ChosenValue>,
    pub plot: Option<(String, Vec<Fetch<SampleSeries>>)>,
    pub calls: calls::CallList,
    /// What they are hits of, and by side, the hits.
    pub hits: Option<(String, Vec<Fetch<hits::Hits>>)>,
    /// The change between the builds that was last gone to.
    pub change: Option<usize>,
    /// Of all the traces that were given.
    pub failing_runs: Vec<Recording>,
    /// The second run is a changed copy of the first.
    pub is_what_if: bool,
    pub why: Option<(ChosenValue, Fetch<why::Chain>)>,
    /// What came with the traces: the note of a bug report, and warnings.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// The remark on a lone run's opening, such as how it failed, or else what came of a what-if run.
    pub verdict: Option<String>,
    pub message: Option<StatusMessage>,
    visits: Visits,
    /// By side, those that were on show at the last frame.
    images: Vec<ttd_trace_format::ImageId>,
    /// The user has asked for nothing since the runs were opened.
    is_untouched: bool,
    has_gone_to_cause: bool,
    /// The name of the program's workspace, and what that has of other runs and files.
    unshown: (String, workspace::Workspace),
    /// A run, and the move that will take it to the moment that the other has gone to.
    following: Option<(Side, Task<Option<Move>>)>,
    filing: Fetch<actions::Filed>,
}

pub enum StatusMessage {
    Remark(String),
    Problem(String),
}

impl AppState {
    pub fn new(work: &Work, opened: OpenedTraces) -> Self {
        let OpenedTraces { subjects, compared, notes, warnings, failing_runs, what_if, workspace } =
            opened;
        let is_what_if = what_if.is_some();
        let runs = subjects.iter().zip(Side::BOTH);
        let runs =
            runs.map(|((recording, image), side)| ShownRun::new(work, side, recording, *image));
        let mut app = Self {
            work: work.clone(),
            runs: runs.collect(),
            compared,
            active: Side::Failing,
            is_linked: true,
            inspection: Inspection::default(),
            breakpoints: Vec::new(),
            monitors: Monitors::default(),
            chosen: None,
            plot: None,
            calls: Default::default(),
            hits: None,
            change: None,
            failing_runs,
            is_what_if,
            why: None,
            notes,
            warnings,
            verdict: what_if,
            message: None,
            visits: Visits::default(),
            images: Vec::new(),
            is_untouched: true,
            has_gone_to_cause: is_what_if,
            unshown: Default::default(),
            following: None,
            filing: Fetch::Unasked,
        };
        app.go_to_first_divergence();
        match Monitor::stored(&app.runs[0].recording) {
            Ok(stored) => stored.into_iter().for_each(|monitor| {
                let table = MonitorTable::from(&monitor);
                app.monitors.add(table, None).arm(work, monitor, app.runs.iter());
            }),
            Err(error) => app.warnings.push(error.to_string()),
        }
        app.restore(workspace);
        app
    }

    pub fn is_pair(&self) -> bool {
        self.runs.len() > 1
    }

    pub fn run(&self, side: Side) -> &ShownRun {
        &self.runs[side as usize]
    }

    pub fn run_mut(&mut self, side: Side) -> &mut ShownRun {
        &mut self.runs[side as usize]
    }

    pub fn title_of(&self, side: Side) -> &'static str {
        match self.is_pair() {
            true if self.is_what_if => ["Recorded run", "Changed run"][side],
            true => ["Failing run", "Passing run"][side],
            false => "Run",
        }
    }

    pub fn can_go_back(&self) -> bool {
        self.visits.can_go_back()
    }

    pub fn can_go_forward(&self) -> bool {
        self.visits.can_go_forward()
    }

    fn here(&self) -> VisitedView {
        self.runs.iter().map(|run| (run.cursor().cloned(), run.shown.clone())).collect()
    }

    fn show_trouble(&mut self, trouble: &TaskError) {
        self.message = Some(match trouble {
            TaskError::Cancelled => StatusMessage::Remark(trouble.text().into()),
            TaskError::Failed(text) => StatusMessage::Problem(text.clone()),
        });
    }

    /// Takes in the answers that have come, and sends out the questions that are due.
    pub fn poll(&mut self) {
        let is_settled = self.runs.iter().all(ShownRun::is_idle);
        if let Some(trouble) = self.compared.poll(&self.work, is_settled) {
            self.show_trouble(&trouble);
        }
        if let Some(text) = self.monitors.poll() {
            self.message = Some(StatusMessage::Problem(text));
        }
        self.forget_other_process();
        self.poll_questions();
        for index in 0..self.breakpoints.len() {
            let side = self.breakpoints[index].side;
            if self.breakpoints[index].poll(&self.runs[side as usize]) {
                self.settle_breakpoint(index);
            }
        }
        for side in Side::BOTH.into_iter().take(self.runs.len()) {
            match self.run_mut(side).finish_move() {
                Some((order, Ok(remark))) => self.after_move(side, &order, remark),
                Some((_, Err(trouble))) => self.show_trouble(&trouble),
                None => {}
            }
        }
        self.poll_following();
        self.open_on_cause();
        // A continue must not run past a match that has yet to be found.
        let is_searching = self.monitors.is_searching();
        for run in self.runs.iter_mut().filter(|run| !(is_searching && run.is_about_to_continue()))
        {
            let side = run.side;
            run.start_next_move(&self.inspection, || {
                let enabled = self.breakpoints.iter().filter(|it| it.is_enabled);
                let sites =
                    enabled.filter_map(|it| Some((it.sites[side].clone()?, it.condition())));
                StopConditions {
                    breakpoints: sites.collect(),
                    matches: self.monitors.matches(side).clone(),
                    ..StopConditions::default()
                }
            });
        }
        if self.runs.iter().all(ShownRun::is_idle) && self.following.is_none() {
            self.runs.iter_mut().for_each(|run| run.use_idle_time(self.compared.comparison()));
        }
    }

    /// The calls, the hits and the plot are of the processes that were on show.
    fn forget_other_process(&mut self) {
        let images = Vec::from_iter(self.runs.iter().map(|run| run.image));
        if std::mem::replace(&mut self.images, images) != self.images {
            (self.calls, self.hits, self.plot, self.chosen) = Default::default();
        }
    }

    /// Whether the other run is in the same call, so that it can leave it too and have a result.
    fn finishes_together(&self, side: Side, way: &Move) -> bool {
        let call = |run: &ShownRun| {
            let moment = run.moment.as_ref().filter(|_| run.is_idle())?;
            Some((moment.call().place.function.clone(), moment.stack.len() - moment.cursor.frame))
        };
        let other = self.runs.get(side.other() as usize).filter(|_| self.is_linked);
        matches!(way, Move::Step(Step::Out, Direction::Forward))
            && other.and_then(call).is_some_and(|theirs| Some(theirs) == call(self.run(side)))
    }

    fn after_move(&mut self, side: Side, order: &MoveRequest, remark: Option<String>) {
        match (&order.way, remark) {
            (Move::Opening, remark) if !self.is_pair() => self.verdict = remark,
            (_, Some(remark)) if side == self.active => {
                self.message = Some(StatusMessage::Remark(remark))
            }
            _ => {}
        }
        if order.leads {
            self.lead_from(side);
        }
    }

    /// Sends the other cursor to the moment that matches this one's.
    fn lead_from(&mut self, side: Side) {
        let moment = self.run(side).moment.as_ref().filter(|_| self.is_pair() && self.is_linked);
        let Some((moment, comparison)) = moment.zip(self.compared.comparison().cloned()) else {
            return;
        };
        let own = moment.stack.iter().find(|call| call.is_own).unwrap_or(moment.call());
        let (position, place) = (moment.cursor.position, own.place.clone());
        let find = move |_: &_| {
            ttd_debugger::cursor::linked::following(&comparison, side, position, &place)
        };
        self.following = Some((side.other(), self.work.start("Matching the other run", find)));
    }

    fn poll_following(&mut self) {
        let Some((side, task)) = &self.following else { return };
        let (side, Some(outcome)) = (*side, task.poll()) else { return };
        self.following = None;
        match outcome {
            Ok(Some(way)) => self.run_mut(side).go(MoveRequest { way, leads: false }),
            Ok(None) => {}
            Err(trouble) => self.show_trouble(&trouble),
        }
    }
}
