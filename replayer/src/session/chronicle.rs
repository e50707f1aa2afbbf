//! What one reading of an image's events says about its whole life: where it starts and ends, when
//! each thread ran, and which binaries were loaded when.

use std::ops::Range;
use std::sync::OnceLock;

use ttd_symbols::{LoadBias, LoadedModule, Program};
use ttd_trace_format::{
    Address, Backing, BlobHash, Effect, Event, EventKind, ImageId, Mapping, Mappings, Position,
    ThreadId, Tick,
};

use super::handlers::Handlers;
use super::logged_calls::CallLog;
use crate::recording::{Error, Layout, LoadedBinary, Recording};

const FOREVER: Tick = Tick(u64::MAX);

pub struct Chronicle {
    /// Just after the event that made the image.
    pub start: Position,
    /// Just before the event that ended it, if one did.
    pub end: Position,
    pub last_event: Option<Event>,
    pub(super) handlers: Handlers,
    /// In order of creation.
    pub threads: Vec<ThreadId>,
    /// Each position from which another thread ran.
    turns: Vec<(Position, ThreadId)>,
    residents: Vec<Resident>,
    /// In order of time.
    eras: Vec<Era>,
    pub call_log: CallLog,
}

/// One binary at one address.
pub struct Resident {
    pub loaded: LoadedBinary,
    pub stays: Vec<Range<Tick>>,
}

/// A time in which no binary came or went.
struct Era {
    from: Tick,
    residents: Vec<usize>,
    program: OnceLock<Program>,
}

impl Chronicle {
    pub fn read(recording: &Recording, id: ImageId) -> Result<Self, Error> {
        let image = recording.image(id)?;
        let at = |tick, pc| Position { image: id, tick, pc };
        let nowhere = at(image.first_tick(), Address(0));
        let mut chronicle = Self {
            start: nowhere,
            end: nowhere,
            last_event: None,
            handlers: Handlers::default(),
            threads: vec![image.start.process],
            turns: vec![(nowhere, image.start.process)],
            residents: Vec::new(),
            eras: Vec::new(),
            call_log: CallLog::new(recording),
        };
        let mut layout = match image.first_tick() {
            Tick(0) => Layout::new(recording.clone(), Mappings::default()),
            _ => recording.layout_at(nowhere)?,
        };
        chronicle.begin_era(Tick(0), layout.binaries()?);
        let mut trouble = None;
        recording.scan_events(image, |event, effects| {
            if chronicle.last_event.replace(*event).is_none() {
                chronicle.start = at(event.tick + 1, event.resume);
            }
            if let EventKind::Switch { to, .. } = event.kind {
                chronicle.turns.push((at(event.tick + 1, event.resume), to));
            }
            chronicle.handlers.note(event, effects);
            let mut code_has_moved = false;
            for effect in effects {
                if let Effect::Spawn { thread, .. } = *effect {
                    chronicle.threads.push(thread);
                }
                code_has_moved |= has_stored_code(&layout.mappings, effect);
                layout.mappings.apply(effect);
                code_has_moved |= has_stored_code(&layout.mappings, effect);
            }
            if code_has_moved {
                trouble =
                    layout.binaries().map(|now| chronicle.begin_era(event.tick + 1, now)).err();
            }
            trouble.is_none()
        })?;
        trouble.map_or(Ok(()), Err)?;
        let Some(last) = chronicle.last_event else {
            let missing = format!("anything that image {id} did");
            return Err(recording.error(ttd_trace_format::Error::Missing(missing)));
        };
        let cut = image.chunks.last().and_then(|chunk| chunk.summary.end);
        let end = cut.map_or(at(last.tick, last.pc), |cut| at(image.end_tick(), cut.pc));
        chronicle.end = end.max(chronicle.start);
        chronicle.last_event.take_if(|_| cut.is_some());
        Ok(chronicle)
    }

    fn begin_era(&mut self, from: Tick, binaries: Vec<LoadedBinary>) {
        let key = |loaded: &LoadedBinary| (loaded.binary.hash(), loaded.bias);
        let before = self.eras.last().map(|era| era.residents.clone()).unwrap_or_default();
        let mut residents = Vec::new();
        for loaded in binaries {
            let known = self.residents.iter().position(|other| key(&other.loaded) == key(&loaded));
            let index = known.unwrap_or_else(|| {
                self.residents.push(Resident { loaded, stays: Vec::new() });
                self.residents.len() - 1
            });
            if !before.contains(&index) {
                self.residents[index].stays.push(from..FOREVER);
            }
            residents.push(index);
        }
        for &gone in before.iter().filter(|index| !residents.contains(index)) {
            if let Some(stay) = self.residents[gone].stays.last_mut() {
                stay.end = from;
            }
        }
        if residents != before || self.eras.is_empty() {
            self.eras.push(Era { from, residents, program: OnceLock::new() });
        }
    }

    fn era_at(&self, tick: Tick) -> &Era {
        &self.eras[self.eras.partition_point(|era| era.from <= tick).saturating_sub(1)]
    }

    fn program_of<'a>(&self, era: &'a Era) -> &'a Program {
        let module = |&index: &usize| {
            let LoadedBinary { binary, bias, .. } = &self.residents[index].loaded;
            let module = binary.shared_module()?.clone();
            Some(LoadedModule { name: binary.name().into(), module, bias: *bias })
        };
        era.program.get_or_init(|| Program::new(era.residents.iter().filter_map(module).collect()))
    }

    pub fn program_at(&self, tick: Tick) -> &Program {
        self.program_of(self.era_at(tick))
    }

    pub fn residents_at(&self, tick: Tick) -> impl Iterator<Item = &Resident> {
        self.era_at(tick).residents.iter().map(|&index| &self.residents[index])
    }

    /// Each binary once for every address that it was ever loaded at.
    pub fn ever_loaded(&self) -> impl Iterator<Item = &LoadedBinary> {
        self.residents.iter().map(|resident| &resident.loaded)
    }

    pub fn resident_at(&self, tick: Tick, address: Address) -> Option<&Resident> {
        self.residents_at(tick).find(|Resident { loaded, .. }| {
            loaded.binary.portable_module().is_some_and(|elf| elf.loads(loaded.to_file(address)))
        })
    }

    /// When a binary was loaded with that bias.
    pub fn stays_of(&self, binary: BlobHash, bias: LoadBias) -> &[Range<Tick>] {
        let is_it = |it: &&Resident| (it.loaded.binary.hash(), it.loaded.bias) == (binary, bias);
        self.residents.iter().find(is_it).map_or(&[], |it| &it.stays)
    }

    /// A few ticks whose programs, between them, hold every binary that was ever loaded.
    pub fn fullest_ticks(&self) -> Vec<Tick> {
        let mut seen = vec![false; self.residents.len()];
        let mut ticks = Vec::new();
        for (index, era) in self.eras.iter().enumerate() {
            let all_stay =
                |next: &Era| era.residents.iter().all(|one| next.residents.contains(one));
            let has_unseen = era.residents.iter().any(|&one| !seen[one]);
            if has_unseen && !self.eras.get(index + 1).is_some_and(all_stay) {
                era.residents.iter().for_each(|&one| seen[one] = true);
                ticks.push(era.from);
            }
        }
        ticks
    }

    /// The latest position up to `bound` that a thread had just been running before.
    pub fn end_of_turn(&self, thread: ThreadId, bound: Position) -> Option<Position> {
        let begun = &self.turns[..self.turns.partition_point(|(from, _)| *from < bound)];
        let index = begun.iter().rposition(|&(_, running)| running == thread)?;
        Some(begun.get(index + 1).map_or(bound, |&(next, _)| next))
    }
}

/// Whether an effect's range holds executable code from a file.
fn has_stored_code(mappings: &Mappings, effect: &Effect<'_>) -> bool {
    let (Effect::Map { span, .. }
    | Effect::Unmap { span }
    | Effect::Protect { span, .. }
    | Effect::Move { span, .. }) = *effect
    else {
        return false;
    };
    let is_code =
        |mapping: Mapping| mapping.protection.executable() && mapping.backing != Backing::Zeros;
    mappings.within(span).any(|(_, mapping)| is_code(mapping))
}
