//! Follows a replay inside its worker, and shows a [`Checker`] all that the program does.
//!
//! The program runs with a transcript, which is read each time that it stops. It stops for each event,
//! and at the entry of each routine, so a checker sees the true registers and memory at those.

mod passage;

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_engine::transcript::CUT;
use ttd_engine::{memory, reg};
use ttd_replayer::machine::{Change, Failure, Happening, Machine, Outside, Pause};
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{ImageReplay, SessionError, SessionOptions};
use ttd_trace_format::{Address, Backing, ImageId, Position, Span, ThreadId, Tick};

use self::passage::Outline;
pub use self::passage::{DecodedPassage, NO_NOTE, OperandAddress, note, note_of};
use crate::Moment;
use crate::code_map::{CodeMap, CodeOwner, RoutineEntry};
use crate::routines::Routine;

/// Few enough that the transcript stays in the processor's cache, and enough that a stop is cheap.
const TICKS_BETWEEN_READINGS: u64 = 1 << 14;
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// A handler that jumps out never returns, so only the latest few are remembered.
const DEEPEST_HANDLERS: usize = 16;
const ARGUMENT_REGISTERS: [usize; 6] = [reg::RDI, reg::RSI, reg::RDX, reg::RCX, reg::R8, reg::R9];

/// The replay that a job follows.
#[derive(Serialize, Deserialize)]
pub struct Course {
    pub code_map: CodeMap,
    /// The forks that lead to the image that is checked, each with its tick in its parent.
    forks: Vec<(Tick, ImageId)>,
    /// The first tick of that image which is not followed.
    end: Tick,
}

impl Course {
    /// A forked image has its parent's memory, so the job must be run in the replay that this returns:
    /// that of the ancestor which began with `execve`.
    pub fn to(
        recording: &Recording,
        image: ImageId,
        options: &SessionOptions,
    ) -> Result<(Self, ImageReplay), SessionError> {
        recording.image(image)?;
        let lineage = recording.run().lineage(image);
        let replays = lineage.iter().map(|it| ImageReplay::open(recording, it.id(), options));
        let mut replays = replays.collect::<Result<Vec<_>, _>>()?;
        let forks = lineage.iter().skip(1).map(|child| (child.first_tick(), child.id())).collect();
        Ok((
            Self { code_map: CodeMap::of(&replays), forks, end: Tick(u64::MAX) },
            replays.swap_remove(0),
        ))
    }

    pub fn until(self, last: Tick) -> Self {
        Self { end: last + 1, ..self }
    }
}

/// Where the running thread is.
#[derive(Clone, Copy)]
pub struct Now {
    pub image: ImageId,
    pub tick: Tick,
    pub thread: ThreadId,
    pub fs_base: Address,
    /// The last instruction of the program's own sources that it came to. Findings there are repeats of each other.
    pub own_pc: Address,
    /// Whose code it last ran, outside any hidden call.
    pub owner: CodeOwner,
}

impl Now {
    pub fn at(&self, pc: Address) -> Moment {
        Moment {
            position: Position { image: self.image, tick: self.tick, pc },
            thread: self.thread,
        }
    }
}

/// A call of a routine.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub routine: Routine,
    pub name: &'a str,
    pub arguments: [u64; 6],
    /// At its first instruction.
    pub moment: Moment,
    pub stack_pointer: u64,
    /// Whose code made it, if that is known.
    pub caller: CodeOwner,
}

/// What a checker wants of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    /// It is code like any other.
    Ignore,
    /// None of its instructions, or of the calls that it makes. Memory has moved on by the time of [`Checker::leave`].
    Hide,
    /// The same, with memory as it is at the return.
    HideAndStop,
    /// Its instructions, and its return with memory as it then is.
    FollowAndStop,
}

pub trait Checker {
    /// What it makes of a passage, to run each time that the passage does.
    type Code;
    /// Without them it is shown only calls and events, at little more than the cost of a replay.
    /// It must then stop at each return that it wants to see.
    const READS_INSTRUCTIONS: bool = true;

    fn compile(&mut self, passage: &DecodedPassage) -> Self::Code;
    fn run(&mut self, code: &Self::Code, notes: &[u64], now: &Now);
    /// Runs any number of whole passages from the end of a transcript's words, and keeps `now` up to
    /// date. It stops short of a cut and of the last passage. Returns how many words are left.
    fn run_many(&mut self, words: &[u64], _now: &mut Now) -> usize {
        words.len()
    }
    fn enter(&mut self, call: &Call<'_>, machine: &Machine, now: &Now) -> Treatment;
    /// There is no result if the call was unwound.
    fn leave(&mut self, call: &Call<'_>, result: Option<u64>, now: &Now);
    /// `open` is the hidden call that the thread is in, if it is in one.
    fn before_event(
        &mut self,
        happening: &Happening,
        open: Option<&Call<'_>>,
        machine: &mut Machine,
        now: &Now,
    );
    fn after_event(&mut self, happening: &Happening, machine: &Machine);
    /// The next event is that of a child, which has only the running thread.
    fn forked(&mut self, machine: &Machine);
}

struct OpenCall<'a> {
    call: Call<'a>,
    is_hidden: bool,
    /// It only returns the address of this routine.
    resolves: Option<&'a RoutineEntry>,
}

#[derive(Default)]
struct ThreadCalls<'a> {
    open: Vec<OpenCall<'a>>,
    /// Those of whatever each signal handler has interrupted.
    interrupted: Vec<Vec<OpenCall<'a>>>,
    own_pc: Address,
}

struct Follower<'a, C: Checker> {
    map: &'a CodeMap,
    checker: &'a mut C,
    /// By a passage's number.
    passages: Vec<(Outline, C::Code, CodeOwner)>,
    cut_passages: FxHashMap<(usize, Address), (Outline, C::Code, CodeOwner)>,
    /// With whether the address is the routine's resolver.
    entries: FxHashMap<Address, (&'a RoutineEntry, bool)>,
    resolved: Vec<(Address, &'a RoutineEntry)>,
    calls: ThreadCalls<'a>,
    other_threads: FxHashMap<ThreadId, ThreadCalls<'a>>,
    now: Now,
}

fn spoilt() -> Failure {
    Failure::System("the program overwrote the transcript of its check".into())
}

/// Runs from the start of the replay to the end of the course's image.
pub fn follow<C: Checker>(
    course: &Course,
    checker: &mut C,
    machine: &mut Machine,
    outside: &mut dyn Outside,
) -> Result<(), Failure> {
    if C::READS_INSTRUCTIONS {
        machine
            .engine
            .transcribe_forward()
            .map_err(|errno| Failure::System(format!("cannot map a transcript: {errno}")))?;
    }
    let (passages, cut_passages, entries, resolved, calls, other_threads) = Default::default();
    let (map, now) = (&course.code_map, now_of(machine, Address(0), CodeOwner::Generated));
    let mut follower = Follower {
        map,
        checker,
        passages,
        cut_passages,
        entries,
        resolved,
        calls,
        other_threads,
        now,
    };
    follower.find_routines(Span::new(Address(0), u64::MAX >> 1), machine);
    let (mut forks, mut reported) = (&course.forks[..], Instant::now());
    loop {
        let next_fork = forks.first().map_or(course.end, |fork| fork.0);
        let pause = machine.run(next_fork.min(machine.engine.tick() + TICKS_BETWEEN_READINGS))?;
        follower.catch_up(machine, pause)?;
        match pause {
            Pause::End => return Ok(()),
            _ if forks.is_empty() && machine.engine.tick() >= course.end => return Ok(()),
            Pause::Probe => follower.enter(machine),
            Pause::Event => follower.pass_event(machine, outside)?,
            Pause::Limit if machine.engine.tick() >= next_fork => {
                machine.follow_fork(forks[0].1)?;
                forks = &forks[1..];
                follower.other_threads.clear();
                follower.now = now_of(machine, follower.now.own_pc, follower.now.owner);
                follower.checker.forked(machine);
            }
            Pause::Limit => {}
        }
        if pause != Pause::Probe && reported.elapsed() >= REPORT_INTERVAL {
            outside.report(machine.position());
            reported = Instant::now();
        }
    }
}

fn now_of(machine: &Machine, own_pc: Address, owner: CodeOwner) -> Now {
    let Position { image, tick, .. } = machine.position();
    Now { image, tick, thread: machine.thread, fs_base: machine.cpu.fs_base, own_pc, owner }
}

impl<'a, C: Checker> Follower<'a, C> {
    /// Replaces the routines that are known in a span which has just been mapped.
    fn find_routines(&mut self, span: Span, machine: &mut Machine) {
        let code =
            machine.engine.space.mappings.within(span).filter(|it| it.1.protection.executable());
        for (part, mapping) in Vec::from_iter(code) {
            self.entries.retain(|address, _| !part.contains(*address));
            let Backing::File { id, base } = mapping.backing else { continue };
            for entry in self.map.binary(id).iter().flat_map(|binary| &binary.routines) {
                if part.contains(base + entry.offset) {
                    self.entries.insert(base + entry.offset, (entry, entry.is_resolver));
                    machine.engine.add_probe(base + entry.offset);
                }
            }
        }
    }

    /// Shows the checker what has run since the last pause.
    fn catch_up(&mut self, machine: &mut Machine, pause: Pause) -> Result<(), Failure> {
        if C::READS_INSTRUCTIONS {
            self.read_transcript(machine)?;
        }
        self.now = now_of(machine, self.now.own_pc, self.now.owner);
        if !C::READS_INSTRUCTIONS && pause == Pause::Probe {
            let registers = machine.cpu.general;
            self.leave_calls(registers[reg::RSP].wrapping_sub(8), registers[reg::RAX]);
        }
        for (address, entry) in self.resolved.drain(..) {
            self.entries.entry(address).or_insert((entry, false));
            machine.engine.add_probe(address);
        }
        Ok(())
    }

    /// For a return whose address was at `stack_pointer`. The calls below it have been unwound.
    fn leave_calls(&mut self, stack_pointer: u64, result: u64) {
        while let Some(open) =
            self.calls.open.pop_if(|open| open.call.stack_pointer <= stack_pointer)
        {
            let result = (open.call.stack_pointer == stack_pointer).then_some(result);
            match open.resolves {
                Some(entry) => {
                    self.resolved.extend(result.map(|address| (Address(address), entry)))
                }
                None => self.checker.leave(&open.call, result, &self.now),
            }
        }
    }

    fn read_transcript(&mut self, machine: &mut Machine) -> Result<(), Failure> {
        let engine = &machine.engine;
        for passage in &engine.passages()[self.passages.len()..] {
            let decoded = DecodedPassage::of(passage, None, self.map, &engine.space.mappings);
            self.passages.push((decoded.outline, self.checker.compile(&decoded), decoded.owner));
        }
        let mappings = std::mem::take(&mut machine.engine.space.mappings);
        let read = machine
            .engine
            .take_transcript()
            .and_then(|(words, all)| self.read_words(words, all, &mappings));
        machine.engine.space.mappings = mappings;
        read.ok_or_else(spoilt)
    }

    fn read_words(
        &mut self,
        mut words: &[u64],
        all: &[ttd_engine::transcript::Passage],
        mappings: &ttd_trace_format::Mappings,
    ) -> Option<()> {
        let mut is_hidden = self.calls.open.last().is_some_and(|open| open.is_hidden);
        loop {
            if self.calls.open.is_empty() {
                words = &words[..self.checker.run_many(words, &mut self.now)];
            }
            let Some((&number, rest)) = words.split_last() else { return Some(()) };
            if number & CUT != 0 {
                words = rest;
                continue;
            }
            let mut compiled = self.passages.get(number as usize)?;
            let notes;
            (words, notes) =
                rest.split_at_checked(rest.len().checked_sub(compiled.0.note_count.into())?)?;
            if let Some(end) =
                words.last().filter(|&&next| next & CUT != 0).map(|cut| Address(cut & !CUT))
            {
                let passage = &all[number as usize];
                if Span::new(passage.start, passage.code.len() as u64).contains(end) {
                    compiled =
                        self.cut_passages.entry((number as usize, end)).or_insert_with(|| {
                            let decoded =
                                DecodedPassage::of(passage, Some(end), self.map, mappings);
                            (decoded.outline, self.checker.compile(&decoded), decoded.owner)
                        });
                }
            }
            let (outline, code, owner) = compiled;
            if !is_hidden {
                (self.now.own_pc, self.now.owner) =
                    (outline.own_pc.unwrap_or(self.now.own_pc), *owner);
                self.checker.run(code, notes, &self.now);
            }
            self.now.tick.0 += u64::from(outline.ticks);
            if let Some([stack_pointer, result]) =
                outline.returns.filter(|_| !self.calls.open.is_empty())
            {
                self.leave_calls(note(notes, stack_pointer), note(notes, result));
                is_hidden = self.calls.open.last().is_some_and(|open| open.is_hidden);
            }
        }
    }

    fn enter(&mut self, machine: &mut Machine) {
        let is_hidden = self.calls.open.last().is_some_and(|open| open.is_hidden);
        let (pc, registers) = (machine.cpu.pc, machine.cpu.general);
        let Some(&(entry, is_resolver)) = self.entries.get(&pc).filter(|it| it.1 || !is_hidden)
        else {
            return;
        };
        // The loader jumps to a routine that it has just bound for another caller.
        let caller = match self.now.owner {
            CodeOwner::Loader => {
                let back = Address(memory::read_word(Address(registers[reg::RSP])).unwrap_or(0));
                self.map.owner(CodeMap::locate(&machine.engine.space.mappings, back))
            }
            owner => owner,
        };
        let call = Call {
            routine: entry.routine,
            name: &entry.name,
            arguments: ARGUMENT_REGISTERS.map(|register| registers[register]),
            moment: self.now.at(pc),
            stack_pointer: registers[reg::RSP],
            caller,
        };
        let treatment = if is_resolver {
            Treatment::FollowAndStop
        } else {
            self.checker.enter(&call, machine, &self.now)
        };
        if matches!(treatment, Treatment::HideAndStop | Treatment::FollowAndStop) {
            memory::read_word(Address(call.stack_pointer))
                .into_iter()
                .for_each(|it| machine.engine.add_probe(Address(it)));
        }
        if treatment != Treatment::Ignore {
            let is_hidden = is_hidden || treatment != Treatment::FollowAndStop;
            self.calls.open.push(OpenCall {
                call,
                is_hidden,
                resolves: is_resolver.then_some(entry),
            });
        }
    }

    fn pass_event(
        &mut self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
    ) -> Result<(), Failure> {
        let happening = machine.happening()?.ok_or_else(spoilt)?;
        let open = self.calls.open.last().filter(|open| open.is_hidden).map(|open| &open.call);
        self.checker.before_event(&happening, open, machine, &self.now);
        machine.step(outside)?;
        // The part of an instruction that ran before its fault or its signal.
        machine.engine.take_transcript();
        for change in &happening.changes {
            match *change {
                Change::Renew(span) => self.find_routines(span, machine),
                Change::EnterHandler => {
                    self.calls.interrupted.push(std::mem::take(&mut self.calls.open));
                    self.calls
                        .interrupted
                        .drain(..self.calls.interrupted.len().saturating_sub(DEEPEST_HANDLERS));
                }
                Change::LeaveHandler => {
                    self.calls.open = self.calls.interrupted.pop().unwrap_or_default()
                }
                _ => {}
            }
        }
        if machine.thread != self.now.thread {
            let next = self.other_threads.remove(&machine.thread).unwrap_or_default();
            let last =
                ThreadCalls { own_pc: self.now.own_pc, ..std::mem::replace(&mut self.calls, next) };
            self.other_threads.extend(
                machine.threads.contains_key(&self.now.thread).then_some((self.now.thread, last)),
            );
            self.now.own_pc = self.calls.own_pc;
        }
        self.now = now_of(machine, self.now.own_pc, self.now.owner);
        self.checker.after_event(&happening, machine);
        Ok(())
    }
}
