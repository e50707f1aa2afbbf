//! What one reading of an image's events says about its whole life: where it starts and ends, when
//! each thread ran, and which binaries were loaded when.

use std::ops::Range;
use std::sync::OnceLock;

use ttd_symbols::{LoadBias, LoadedModule, Program};
use ttd_trace_format::{
    Address, Backing, BlobHash, Effect, Event, EventKind, ImageId, Mapping, Mappings, Origin,
    Position, ThreadId, Tick,
};

use super::handlers::Handlers;
use super::logged_calls::CallLog;
use crate::recording::{Error, LoadedBinary, MappedBinaries, Recording};

const FOREVER: Tick = Tick(u64::MAX);

pub struct ImageIndex {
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
    placed_binaries: Vec<PlacedBinary>,
    /// In order of time.
    periods: Vec<LayoutPeriod>,
    pub call_log: CallLog,
}

/// One binary at one address.
pub struct PlacedBinary {
    pub loaded: LoadedBinary,
    pub stays: Vec<Range<Tick>>,
}

/// A time in which no binary came or went.
struct LayoutPeriod {
    from: Tick,
    placed_binaries: Vec<usize>,
    program: OnceLock<Program>,
}

impl ImageIndex {
    pub fn read(recording: &Recording, id: ImageId) -> Result<Self, Error> {
        let image = recording.image(id)?;
        let at = |tick, pc| Position { image: id, tick, pc };
        let nowhere = at(image.first_tick(), Address(0));
        let mut image_index = Self {
            start: nowhere,
            end: nowhere,
            last_event: None,
            handlers: Handlers::default(),
            threads: vec![image.start.process],
            turns: vec![(nowhere, image.start.process)],
            placed_binaries: Vec::new(),
            periods: Vec::new(),
            call_log: CallLog::new(recording),
        };
        let mut layout = match image.start.origin {
            Origin::Fork(_) => recording.layout_at(nowhere)?,
            _ => MappedBinaries::new(recording.clone(), Mappings::default()),
        };
        image_index.begin_layout_period(Tick(0), layout.binaries()?);
        let mut trouble = None;
        recording.scan_events(image, |event, effects| {
            if image_index.last_event.replace(*event).is_none() {
                image_index.start = at(event.tick + 1, event.resume);
                image_index.turns[0].1 = event.thread;
            }
            if let EventKind::Switch { to, .. } = event.kind {
                image_index.turns.push((at(event.tick + 1, event.resume), to));
            }
            image_index.handlers.note(event, effects);
            let mut code_has_moved = false;
            for effect in effects {
                if let Effect::Spawn { thread, .. } = *effect {
                    image_index.threads.push(thread);
                }
                code_has_moved |= has_stored_code(&layout.mappings, effect);
                layout.mappings.apply(effect);
                code_has_moved |= has_stored_code(&layout.mappings, effect);
            }
            if code_has_moved {
                trouble = layout
                    .binaries()
                    .map(|now| image_index.begin_layout_period(event.tick + 1, now))
                    .err();
            }
            trouble.is_none()
        })?;
        trouble.map_or(Ok(()), Err)?;
        let Some(last) = image_index.last_event else {
            let missing = format!("anything that image {id} did");
            return Err(recording.error(ttd_trace_format::Error::Missing(missing)));
        };
        let cut = image.chunks.last().and_then(|chunk| chunk.summary.end);
        let end = cut.map_or(at(last.tick, last.pc), |cut| at(image.end_tick(), cut.pc));
        image_index.end = end.max(image_index.start);
        image_index.last_event.take_if(|_| cut.is_some());
        Ok(image_index)
    }

    fn begin_layout_period(&mut self, from: Tick, binaries: Vec<LoadedBinary>) {
        let key = |loaded: &LoadedBinary| (loaded.binary.hash(), loaded.bias);
        let before =
            self.periods.last().map(|period| period.placed_binaries.clone()).unwrap_or_default();
        let mut placed_binaries = Vec::new();
        for loaded in binaries {
            let known =
                self.placed_binaries.iter().position(|other| key(&other.loaded) == key(&loaded));
            let index = known.unwrap_or_else(|| {
                self.placed_binaries.push(PlacedBinary { loaded, stays: Vec::new() });
                self.placed_binaries.len() - 1
            });
            if !before.contains(&index) {
                self.placed_binaries[index].stays.push(from..FOREVER);
            }
            placed_binaries.push(index);
        }
        for &gone in before.iter().filter(|index| !placed_binaries.contains(index)) {
            if let Some(stay) = self.placed_binaries[gone].stays.last_mut() {
                stay.end = from;
            }
        }
        if placed_binaries != before || self.periods.is_empty() {
            self.periods.push(LayoutPeriod { from, placed_binaries, program: OnceLock::new() });
        }
    }

    fn layout_period_at(&self, tick: Tick) -> &LayoutPeriod {
        &self.periods[self.periods.partition_point(|period| period.from <= tick).saturating_sub(1)]
    }

    fn program_of<'a>(&self, period: &'a LayoutPeriod) -> &'a Program {
        let module = |&index: &usize| {
            let LoadedBinary { binary, bias, .. } = &self.placed_binaries[index].loaded;
            let module = binary.shared_module()?.clone();
            Some(LoadedModule { name: binary.name().into(), module, bias: *bias })
        };
        period.program.get_or_init(|| {
            Program::new(period.placed_binaries.iter().filter_map(module).collect())
        })
    }

    pub fn program_at(&self, tick: Tick) -> &Program {
        self.program_of(self.layout_period_at(tick))
    }

    pub fn placed_binaries_at(&self, tick: Tick) -> impl Iterator<Item = &PlacedBinary> {
        self.layout_period_at(tick)
            .placed_binaries
            .iter()
            .map(|&index| &self.placed_binaries[index])
    }

    /// Each binary once for every address that it was ever loaded at.
    pub fn ever_loaded(&self) -> impl Iterator<Item = &LoadedBinary> {
        self.placed_binaries.iter().map(|placed_binary| &placed_binary.loaded)
    }

    pub fn placed_binary_at(&self, tick: Tick, address: Address) -> Option<&PlacedBinary> {
        self.placed_binaries_at(tick).find(|PlacedBinary { loaded, .. }| {
            loaded.binary.portable_module().is_some_and(|elf| elf.loads(loaded.to_file(address)))
        })
    }

    /// When a binary was loaded with that bias.
    pub fn stays_of(&self, binary: BlobHash, bias: LoadBias) -> &[Range<Tick>] {
        let is_it =
            |it: &&PlacedBinary| (it.loaded.binary.hash(), it.loaded.bias) == (binary, bias);
        self.placed_binaries.iter().find(is_it).map_or(&[], |it| &it.stays)
    }

    /// A few ticks whose programs, between them, hold every binary that was ever loaded.
    pub fn fullest_ticks(&self) -> Vec<Tick> {
        let mut seen = vec![false; self.placed_binaries.len()];
        let mut ticks = Vec::new();
        for (index, period) in self.periods.iter().enumerate() {
            let all_stay = |next: &LayoutPeriod| {
                period.placed_binaries.iter().all(|one| next.placed_binaries.contains(one))
            };
            let has_unseen = period.placed_binaries.iter().any(|&one| !seen[one]);
            if has_unseen && !self.periods.get(index + 1).is_some_and(all_stay) {
                period.placed_binaries.iter().for_each(|&one| seen[one] = true);
                ticks.push(period.from);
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
