//! A cursor, and the ways in which it moves.

pub mod linked;
pub mod nearby;
mod session_thread;

use std::num::NonZeroU64;
use std::sync::Arc;

use ttd_analysis::Place;
use ttd_replayer::session::{
    Breakpoint, Direction, Failure, Missing, OutputLine, Session, SessionError, Step, StopReason,
    Stops, WatchKind, Watchpoint, When, Where,
};
use ttd_trace_format::{Address, ImageId, Position, Span, ThreadId};

pub use self::session_thread::SessionThread;

type Result<T> = std::result::Result<T, SessionError>;

/// All that it takes to come back to a moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub position: Position,
    pub thread: ThreadId,
    pub frame: usize,
    /// The line that was asked for, where optimised code shares its address with another.
    pub line: Option<(Arc<str>, u32)>,
    /// Set if it was sent to the failure.
    pub failure: Option<Failure>,
}

impl Cursor {
    fn of(session: &Session) -> Result<Self> {
        let (position, frame) = (session.position(), session.frame_index());
        Ok(Self { position, thread: session.view()?.state.id, frame, line: None, failure: None })
    }

    pub fn restore(&self, session: &mut Session) -> Result<()> {
        if session.position() != self.position {
            session.seek(self.position)?;
        }
        session.select_thread(self.thread)?;
        if session.frame_index() != self.frame {
            session.select_frame(self.frame)?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub enum Move {
    /// Only reads the state again.
    Stay,
    Frame(usize),
    Thread(ThreadId),
    Step(Step, Direction),
    Resume(Direction),
    /// To the instruction that last wrote any part of what an expression names.
    LastWrite(String),
    Return(Cursor),
    /// With the statement that is meant there, if one is.
    Seek(Position, Option<Place>),
    /// To `guess` if the run was ever there. Otherwise to the `start` of a statement, and out of so
    /// many calls, which leads to `place`.
    Follow {
        guess: Option<Position>,
        start: Position,
        returns: usize,
        place: Option<Place>,
    },
    Visit(When),
    /// The failure, or in a run that has none, the first statement of `main`.
    Opening,
    /// The failure, or else the end.
    Failure,
    FirstHit(Place),
    LastHit(Place),
    /// The next, or if there is none the latest.
    NearestHit(Place),
    /// The next hit or the one before, as of a line in a loop.
    OtherHit(Place, Direction),
    Output(OutputLine),
    /// As [`Self::Opening`], in that image.
    Process(ImageId),
}

/// What stops a step or a continue, before it is turned into addresses.
#[derive(Clone, Default)]
pub struct StopConditions {
    /// Each with its condition.
    pub breakpoints: Vec<(Where, Option<String>)>,
    /// In order, each with the words for it.
    pub matches: Arc<[(Position, String)]>,
    /// Those that are addresses already. A [`StopReason`] counts these first.
    pub placed: Vec<Breakpoint>,
    pub watchpoints: Vec<Watchpoint>,
}

pub struct MoveResult {
    pub cursor: Cursor,
    /// Why it is there, if that is worth saying.
    pub remark: Option<String>,
    /// What ended a step or a continue.
    pub reason: Option<StopReason>,
    /// The part of `remark` that is about conditions which had no value on the way.
    pub undecided: Option<String>,
}

impl MoveResult {
    fn at(cursor: Cursor) -> Self {
        Self { cursor, remark: None, reason: None, undecided: None }
    }
}

impl Move {
    /// Whether it starts from the cursor, and so must wait for the move before it.
    pub fn is_relative(&self) -> bool {
        matches!(
            self,
            Self::Stay
                | Self::Frame(_)
                | Self::Thread(_)
                | Self::Step(..)
                | Self::Resume(_)
                | Self::LastWrite(_)
                | Self::NearestHit(_)
                | Self::OtherHit(..)
        )
    }

    /// Where it ends, as far as that is known beforehand.
    pub fn target(&self) -> Option<Position> {
        match self {
            Self::Seek(position, _) | Self::Follow { start: position, .. } => Some(*position),
            Self::Return(Cursor { position, .. }) | Self::Visit(When::At(position)) => {
                Some(*position)
            }
            _ => None,
        }
    }

    /// The image that it ends in, if it says so.
    pub fn image(&self) -> Option<ImageId> {
        match self {
            Self::Process(image) => Some(*image),
            Self::Output(line) => Some(line.position.image),
            _ => self.target().map(|position| position.image),
        }
    }

    pub fn make(
        self,
        session: &mut Session,
        from: Option<Cursor>,
        stop_conditions: &StopConditions,
    ) -> Result<MoveResult> {
        if let Some(from) = from.as_ref().filter(|_| self.is_relative()) {
            from.restore(session)?;
        }
        let keeps_frame = matches!(
            self,
            Self::Frame(_)
                | Self::Visit(When::Failure)
                | Self::Step(Step::Instruction | Step::InstructionOver, _)
        );
        let (mut remark, mut stop, mut line, mut failure) = (None, None, None, None);
        match self {
            Self::Stay => {
                let cursor = from.map_or_else(|| Cursor::of(session), Ok)?;
                return Ok(MoveResult::at(cursor));
            }
            Self::Return(cursor) => {
                return cursor.restore(session).map(|()| MoveResult::at(cursor));
            }
            Self::Frame(index) => session.select_frame(index)?,
            Self::Thread(thread) => session.select_thread(thread)?,
            Self::Step(mut step, direction) => {
                // The loader calls everything else, so a step over that call would pass the whole run.
                if step == Step::Over
                    && session.position() == session.start()
                    && !session.is_own(&session.frame()?)
                {
                    step = Step::Into;
                }
                stop = Some(session.step(step, direction, &stop_conditions.stops(session))?)
            }
            Self::Resume(direction) => {
                stop = Some(session.resume(direction, &stop_conditions.stops(session))?)
            }
            Self::LastWrite(name) => {
                let memory = session.view()?.evaluate(&session.frame()?, &name)?.memory();
                let memory = memory.ok_or_else(|| Missing::Address { expression: name.clone() })?;
                let span = Span::between(memory.start, memory.end);
                let watchpoints = vec![Watchpoint { span, kind: WatchKind::Write }];
                let stops = Stops { watchpoints, ..Stops::default() };
                if session.resume(Direction::Backward, &stops)?.reason == StopReason::Start {
                    return Err(Missing::Write { expression: name }.into());
                }
                remark = Some(format!("This is about to write {name}."));
            }
            Self::Seek(position, place) => {
                session.seek_near(position)?;
                line = place.map(|place| select_frame_of(session, &place)).transpose()?.flatten();
            }
            Self::Follow { guess, start, returns, place } => {
                match guess.map(|guess| session.seek(guess)) {
                    None | Some(Err(SessionError::Missing(_))) => {
                        session.seek_near(start)?;
                        for _ in 0..returns {
                            session.select_own_frame()?;
                            session.step(Step::Out, Direction::Forward, &Stops::default())?;
                        }
                    }
                    Some(result) => result?,
                }
                line = place.map(|place| select_frame_of(session, &place)).transpose()?.flatten();
            }
            Self::Opening | Self::Process(_) => {
                let main = When::Hit(Where::Function("main".into()), NonZeroU64::MIN);
                return first_of(session, [When::Failure, main], When::Start);
            }
            Self::Failure => return first_of(session, [When::Failure], When::End),
            Self::Visit(when) => {
                let arrival = session.visit(&when, None)?;
                let program = session.recording().program_name(session.start().image);
                remark = arrival.failure.as_ref().map(|failure| match failure.message() {
                    Some(_) => format!("{program} {failure}"),
                    None => format!("{program} {failure}."),
                });
                (line, failure) = (arrival.line.map(|at| (at.file, at.line)), arrival.failure);
            }
            Self::FirstHit(place) => {
                let when = When::Hit(where_is(session, &place), NonZeroU64::MIN);
                return Self::Visit(when).make(session, from, stop_conditions);
            }
            Self::LastHit(place) => {
                let when = When::LastHit(where_is(session, &place));
                return Self::Visit(when).make(session, from, stop_conditions);
            }
            Self::NearestHit(place) => {
                let breakpoints = vec![session.breakpoint(&where_is(session, &place), None)?];
                let stops = Stops { breakpoints, ..Stops::default() };
                if session.resume(Direction::Forward, &stops)?.reason == StopReason::End {
                    return Self::LastHit(place).make(session, from, stop_conditions);
                }
            }
            Self::OtherHit(place, direction) => {
                let breakpoints = vec![session.breakpoint(&where_is(session, &place), None)?];
                let stops = Stops { breakpoints, ..Stops::default() };
                let origin = Cursor::of(session)?;
                if !matches!(session.resume(direction, &stops)?.reason, StopReason::Breakpoint(_)) {
                    let way = if direction == Direction::Forward { "later" } else { "earlier" };
                    let remark = Some(format!("{place} has no {way} hit."));
                    return Ok(MoveResult { remark, ..MoveResult::at(from.unwrap_or(origin)) });
                }
            }
            Self::Output(output) => session.go_to_output(&output)?,
        }
        if !keeps_frame && !session.is_own(&session.frame()?) {
            session.select_own_frame()?;
        }
        let cursor = Cursor { line, failure, ..Cursor::of(session)? };
        let (reason, undecided) = (stop.map(|it| it.reason), stop.and_then(|it| it.undecided));
        let undecided = undecided.map(|it| {
            let times = ttd_text::counted(it.count as usize, "time");
            format!("A condition had no value {times} on the way: {}.", it.why)
        });
        let remarks = remark.into_iter().chain(reason.and_then(|it| stop_conditions.explain(it)));
        let remark =
            remarks.chain(undecided.clone()).reduce(|first, second| format!("{first} {second}"));
        Ok(MoveResult { cursor, remark, reason, undecided })
    }
}

/// Visits the first of these moments that the run has.
fn first_of<const N: usize>(
    session: &mut Session,
    tries: [When; N],
    last: When,
) -> Result<MoveResult> {
    let mut visit = |when| Move::Visit(when).make(session, None, &StopConditions::default());
    let is_absent =
        |it: &Result<_>| matches!(it, Err(SessionError::Missing(_) | SessionError::Lookup(_)));
    let found = tries.into_iter().map(&mut visit).find(|result| !is_absent(result));
    found.unwrap_or_else(|| visit(last))
}

/// Of the calls inlined at the cursor, selects the one that a statement is in, and gives its line.
fn select_frame_of(session: &mut Session, place: &Place) -> Result<Option<(Arc<str>, u32)>> {
    let view = session.view()?;
    let mut is_past = false;
    let mut here = view.frames().take_while(|it| !std::mem::replace(&mut is_past, !it.inlined));
    let index = here.position(|frame| {
        frame.function == place.function
            && frame.location.as_ref().map(|at| &*at.file) == place.file()
    });
    drop(here);
    let Some(index) = index else { return Ok(None) };
    session.select_frame(index).map(|()| place.source.clone())
}

fn where_is(session: &Session, place: &Place) -> Where {
    if let Some((file, line)) = &place.source {
        return Where::Line { file: file.to_string(), line: *line };
    }
    let hash = place.binary.as_ref().map(|binary| binary.hash());
    let loaded = session.snapshot().binaries().find(|it| Some(it.binary.hash()) == hash);
    let unmoved = Address(place.address.0);
    Where::Address(loaded.map_or(unmoved, |loaded| loaded.to_runtime(place.address)))
}

impl StopConditions {
    /// A breakpoint that cannot be placed stops nothing. Its row in the list says why.
    fn stops(&self, session: &Session) -> Stops {
        let placed = self
            .breakpoints
            .iter()
            .filter_map(|(place, condition)| session.breakpoint(place, condition.as_deref()).ok());
        let marks = self.matches.iter().map(|(position, _)| *position).collect();
        let breakpoints = self.placed.iter().cloned().chain(placed).collect();
        Stops { breakpoints, watchpoints: self.watchpoints.clone(), marks }
    }

    fn explain(&self, reason: StopReason) -> Option<String> {
        match reason {
            StopReason::Breakpoint(_) => Some("Stopped at a breakpoint.".into()),
            StopReason::Mark(index) => {
                Some(format!("Stopped at a match. {}", self.matches[index].1))
            }
            StopReason::Start => Some("This is the start of the run.".into()),
            StopReason::End => Some("This is the end of the run.".into()),
            StopReason::Stepped | StopReason::Watchpoint { .. } => None,
        }
    }
}
