//! The first divergence in the user's terms: where it was decided, under which calls, and the way
//! that each run went.

use ttd_replayer::flow::{FlowFrame, FrameKind};
use ttd_replayer::recording::{MappedBinaries, Recording};
use ttd_symbols::FileAddress;
use ttd_trace_format::{Address, Ending, ImageId, Position, ThreadId};

use crate::Error;
use crate::code::pairing::Pairing;
use crate::code::program::RunProgram;
use crate::code::statement::Place;
use crate::compare::excerpt::{PathExcerpt, TimedMark};
use crate::paths::marks::{MarkKind, StatementSite};
use crate::runs::parallel;
use crate::runs::scope::RunScope;
use crate::runs::side::Side;

/// Runaway recursion is shown by its innermost frames.
const DEEPEST_SHOWN: usize = 256;

pub struct Divergence {
    pub cause: DivergenceCause,
    /// Where it was decided, in the run of `side`.
    pub place: Place,
    /// The failing one, unless only the passing run has the thread.
    pub side: Side,
    pub failing: Departure,
    pub passing: Departure,
    /// The passing run decided in another function. With changed code in between, two builds can
    /// be far apart by the time that they next run something that they share.
    pub(crate) is_apart: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DivergenceCause {
    /// A branch of the program's own, or one in library code that was inlined or that threw.
    Branch,
    /// A library, entered by the named function, called the program back in only one run.
    Callback { library: Option<String> },
    /// One run's thread ended, crashed or was stopped, or never existed.
    End,
}

/// One run's side of a divergence.
pub struct Departure {
    /// `None`, like the place, if the run has no such thread, or it ran none of the program's code.
    pub position: Option<Position>,
    pub place: Option<Place>,
    /// `None` for a process's first thread.
    pub thread: Option<ThreadId>,
    /// Innermost first.
    pub stack: Vec<StackFrame>,
    /// The stack was too deep to keep, and lacks its outer frames.
    pub is_stack_cut: bool,
    pub way: DepartureWay,
}

pub struct StackFrame {
    pub place: Place,
    pub is_own: bool,
}

pub enum DepartureWay {
    WentTo(Place),
    Called(Place),
    /// It ran more of the same line, as a loop or a second condition does.
    Stayed,
    /// All that can be told is the way of the branch instruction.
    Branched {
        taken: bool,
    },
    /// It left the call that its test had made, by returning or else by being unwound.
    LeftCall {
        has_returned: bool,
    },
    /// The process ended like this, or the thread alone did.
    Ended(Option<Ending>),
    NeverRan,
}

impl DepartureWay {
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::WentTo(place) | Self::Called(place) => Some(place),
            _ => None,
        }
    }
}

/// The calls at one moment, and the address space that gives them meaning.
struct StackAtPosition {
    position: Position,
    frames: Vec<FlowFrame>,
    layout: MappedBinaries,
}

/// What one run was doing just before and just after the parting.
struct AroundDivergence<'a> {
    excerpt: &'a PathExcerpt<'a>,
    recording: &'a Recording,
    program: &'a RunProgram,
    /// An index into the excerpt's visits.
    decision: Option<usize>,
    before: Option<StackAtPosition>,
    /// If what differs is a call from a library: the own frames under it, and the library's entry.
    callback: Option<(usize, Option<String>)>,
}

impl Divergence {
    pub(crate) fn explain(
        excerpts: &[PathExcerpt<'_>; 2],
        scopes: [&RunScope; 2],
        pairing: &Pairing,
    ) -> Result<Self, Error> {
        let scenes = parallel::both(|side| {
            AroundDivergence::new(&excerpts[side], &scopes[side].recording, pairing.program(side))
        })?;
        let has_crashed =
            |it: &PathExcerpt<'_>| kind_at(it, it.differs_at) == Some(MarkKind::Crash);
        let callback = scenes.iter().find_map(|scene| scene.callback.clone());
        let callback = callback.filter(|_| !excerpts.iter().any(has_crashed));
        let own_depth = callback.as_ref().map(|(depth, _)| *depth);
        let cause = match callback {
            Some((depth, library)) if depth > 0 => DivergenceCause::Callback { library },
            _ if excerpts.iter().any(|it| it.has_ended() || has_crashed(it)) => {
                DivergenceCause::End
            }
            _ => DivergenceCause::Branch,
        };
        let [mut failing, mut passing] =
            [scenes[0].departure(own_depth)?, scenes[1].departure(own_depth)?];
        let next_sites = scenes.each_ref().map(|scene| scene.next().map(|it| scene.site_of(it)));
        let rejoin_at_once = match next_sites {
            [Some(ours), Some(theirs)] => {
                let name =
                    pairing.counterpart(Side::Passing, theirs.binary.hash(), &theirs.statement);
                name.as_ref() == Some(&ours.statement)
            }
            [None, None] => true,
            _ => false,
        };
        if rejoin_at_once && cause == DivergenceCause::Branch {
            for (departure, scene) in [&mut failing, &mut passing].into_iter().zip(&scenes) {
                scene.look_closer(&mut departure.way, scenes.iter().any(AroundDivergence::stays));
            }
        }
        let side = if failing.place.is_some() { Side::Failing } else { Side::Passing };
        let place = [&failing, &passing][side].place.clone().ok_or_else(|| {
            Error::Incomparable("bug in ttd: two runs differ, but in none of their code".into())
        })?;
        // A strand that differs from its very first mark was decided nowhere.
        let is_decided = excerpts.iter().all(|it| it.is_decided);
        let is_apart = match (&failing.place, &passing.place) {
            (Some(ours), Some(theirs)) => is_decided && ours.function != theirs.function,
            _ => false,
        };
        Ok(Self { cause, place, side, failing, passing, is_apart })
    }

    pub fn departure(&self, side: Side) -> &Departure {
        [&self.failing, &self.passing][side]
    }
}

fn kind_at(excerpt: &PathExcerpt<'_>, index: usize) -> Option<MarkKind> {
    excerpt.visits.get(index).map(|visit| visit.mark.kind)
}

impl<'a> AroundDivergence<'a> {
    fn new(
        excerpt: &'a PathExcerpt<'a>,
        recording: &'a Recording,
        program: &'a RunProgram,
    ) -> Result<Self, Error> {
        let decision = (!excerpt.visits.is_empty()).then_some(0);
        let mut scene =
            Self { excerpt, recording, program, decision, before: None, callback: None };
        let position_at = |index: usize| excerpt.position(excerpt.visits.get(index)?);
        let Some(position) = decision.and_then(position_at) else { return Ok(scene) };
        let mut flow = excerpt.own_path.flow_copies.flow_at(recording, position)?;
        let mut snapshot = |position| {
            flow.advance_to(position)?;
            let (frames, layout) = (flow.stack().to_vec(), flow.layout().clone());
            Ok::<_, Error>(StackAtPosition { position, frames, layout })
        };
        scene.before = Some(snapshot(position)?);
        if kind_at(excerpt, excerpt.differs_at) == Some(MarkKind::Entry)
            && let Some(entry) = position_at(excerpt.differs_at)
        {
            let entry = snapshot(entry)?;
            let own = scene.own_frames(&entry)?;
            let called = own.last().map_or(0, |index| index + 1);
            if let Some(inner) = entry.frames.get(called) {
                let library = places_at(&entry.layout, inner.pc)?.pop().and_then(|it| it.function);
                scene.callback = Some((own.len(), library));
            }
        }
        Ok(scene)
    }

    /// The indexes of the calls that the program's own code made.
    fn own_frames(&self, snapshot: &StackAtPosition) -> Result<Vec<usize>, Error> {
        let mut known = rustc_hash::FxHashMap::default();
        let mut own = Vec::new();
        for (index, frame) in snapshot.frames.iter().enumerate() {
            let is_own = match known.get(&frame.pc) {
                Some(is_own) => *is_own,
                None => self.program.owns(&snapshot.layout, frame.pc)?,
            };
            known.insert(frame.pc, is_own);
            own.extend((is_own && frame.kind == FrameKind::Call).then_some(index));
        }
        Ok(own)
    }

    fn site_of(&self, visit: &TimedMark) -> &'a StatementSite {
        &self.excerpt.own_path.token_meanings.sites[visit.mark.site.0 as usize]
    }

    /// The first other statement after the decision.
    fn next(&self) -> Option<&'a TimedMark> {
        let (decision, visits) = (self.decision?, &self.excerpt.visits);
        let differing = visits.get(self.excerpt.differs_at)?;
        if decision == self.excerpt.differs_at && !differing.mark.kind.is_branch() {
            return Some(differing);
        }
        let later = || visits[decision + 1..].iter();
        let is_elsewhere = |visit: &&TimedMark| {
            visit.mark.site != visits[decision].mark.site || visit.mark.kind == MarkKind::Entry
        };
        // The optimiser scatters parts of lines about. The start of one says more, if it is near.
        let mut ahead =
            later().take_while(|visit| !visit.mark.kind.is_branch()).filter(is_elsewhere);
        let begun = ahead.find(|visit| visit.mark.kind.begins_statement());
        begun.filter(|_| differing.mark.kind.is_branch()).or_else(|| later().find(is_elsewhere))
    }

    /// Whether the decision is followed by another branch on the same line.
    fn stays(&self) -> bool {
        let Some((decision, later)) =
            self.excerpt.visits[self.decision.unwrap_or(0)..].split_first()
        else {
            return false;
        };
        let mut on_line = later.iter().take_while(|visit| visit.mark.site == decision.mark.site);
        on_line.any(|visit| visit.mark.kind.is_branch())
    }

    /// For when both runs reach the same line next, so that naming it would not tell them apart.
    fn look_closer(&self, way: &mut DepartureWay, either_stays: bool) {
        match self.decision.and_then(|index| kind_at(self.excerpt, index)) {
            _ if self.stays() => *way = DepartureWay::Stayed,
            _ if either_stays => {}
            Some(MarkKind::Taken) => *way = DepartureWay::Branched { taken: true },
            Some(MarkKind::NotTaken) => *way = DepartureWay::Branched { taken: false },
            _ => {}
        }
    }

    fn way(&self, before: &StackAtPosition) -> Result<DepartureWay, Error> {
        let kind = kind_at(self.excerpt, self.excerpt.differs_at);
        let next = self.next().filter(|_| kind != Some(MarkKind::Crash));
        if kind == Some(MarkKind::Dispatch) && next.is_none_or(|it| it.mark.kind != MarkKind::Entry)
        {
            let mut flow =
                self.excerpt.own_path.flow_copies.flow_at(self.recording, before.position)?;
            flow.step()?;
            let target = flow.position().pc;
            if !self.program.owns(flow.layout(), target)? {
                return Ok(places_at(flow.layout(), target)?
                    .pop()
                    .map_or(DepartureWay::Stayed, DepartureWay::Called));
            }
        }
        let crashes = self.excerpt.visits.last().is_some_and(|it| it.mark.kind == MarkKind::Crash);
        Ok(match next {
            Some(visit) if visit.mark.kind == MarkKind::Entry => {
                DepartureWay::Called(self.site_of(visit).place())
            }
            Some(visit) => DepartureWay::WentTo(self.site_of(visit).place()),
            None if self.excerpt.call_exit.is_some() && !crashes => DepartureWay::LeftCall {
                has_returned: self.excerpt.call_exit == Some(MarkKind::Return),
            },
            None if !self.excerpt.has_ended() && !crashes => DepartureWay::Stayed,
            None => {
                let image = self.recording.image(before.position.image)?;
                let is_alone = self.excerpt.strand.is_some_and(|strand| {
                    strand.is_finished
                        && (strand.thread != image.start.process || strand.name.signal.is_some())
                });
                DepartureWay::Ended((crashes || !is_alone).then_some(image.ending))
            }
        })
    }

    /// With `own_depth`, the place is the call that many own frames deep, if there is one.
    fn departure(&self, own_depth: Option<usize>) -> Result<Departure, Error> {
        let strand = self.excerpt.strand;
        let pid = |image: ImageId| self.recording.image(image).ok().map(|it| it.start.process);
        let thread = strand.filter(|it| Some(it.thread) != pid(it.image)).map(|it| it.thread);
        let (Some(before), Some(decision)) = (&self.before, self.decision) else {
            let (position, place, stack, is_stack_cut) = Default::default();
            let way = DepartureWay::NeverRan;
            return Ok(Departure { position, place, thread, stack, is_stack_cut, way });
        };
        let (mut position, mut frames) = (before.position, &before.frames[..]);
        let mut place = Some(self.site_of(&self.excerpt.visits[decision]).place());
        if let Some(call) = own_depth.and_then(|depth| depth.checked_sub(1))
            && let Some(&index) = self.own_frames(before)?.get(call)
        {
            let FlowFrame { pc, tick, .. } = frames[index];
            let lineage = self.recording.run().lineage(position.image);
            let image = lineage.iter().rfind(|image| image.first_tick() <= tick);
            position = Position { image: image.map_or(position.image, |it| it.id()), tick, pc };
            (frames, place) = (&frames[..index], None);
        }
        let callers = frames.iter().rev().filter(|frame| frame.kind != FrameKind::Handler);
        let mut stack = Vec::new();
        for pc in [position.pc].into_iter().chain(callers.map(|it| it.pc)).take(DEEPEST_SHOWN) {
            let owns = self.program.owns(&before.layout, pc)?;
            let filter = &self.recording.options().own_code;
            stack.extend(places_at(&before.layout, pc)?.into_iter().map(|place| StackFrame {
                is_own: owns && place.file().is_none_or(|file| filter.contains(file)),
                place,
            }));
        }
        let innermost = stack.iter_mut().find(|frame| frame.is_own).map(|frame| &mut frame.place);
        match (innermost, &mut place) {
            // Several statements can share an address, and a line has many addresses.
            (Some(frame), Some(place)) => {
                place.address = frame.address;
                *frame = place.clone();
            }
            (frame, place) => *place = place.take().or(frame.cloned()),
        }
        let (is_stack_cut, way) = (frames.len() >= DEEPEST_SHOWN, self.way(before)?);
        Ok(Departure { position: Some(position), place, thread, stack, is_stack_cut, way })
    }
}

/// The functions that an instruction is in, innermost first.
fn places_at(layout: &MappedBinaries, pc: Address) -> Result<Vec<Place>, Error> {
    let (source, function, is_changed) = (None, None, false);
    let bare = Place { source, function, binary: None, address: FileAddress(pc.0), is_changed };
    let Some(loaded) = layout.binary_at(pc)? else { return Ok(vec![bare]) };
    let places = loaded.frames_at(pc).into_iter().map(|frame| Place {
        source: frame.location.map(|at| (at.file, at.line)),
        function: frame.function,
        binary: Some(loaded.binary.clone()),
        address: loaded.to_file(pc),
        is_changed,
    });
    Ok(places.collect())
}
