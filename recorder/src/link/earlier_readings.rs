//! The random bytes and clock readings of earlier runs, for a new run to be given again.
//!
//! A reading is matched by the image that asks, its source and its turn. So a run that asks for
//! something extra of one kind still gets the same answers of every other kind.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use ttd_trace_format::{
    Address, Effect, Error, Event, EventKind, ImageId, InputKind, Run, Span, Trace,
};

pub const NANOSECONDS: i64 = 1_000_000_000;
/// The most that is kept of one source in one image.
const LONGEST_SUPPLY: usize = 16 << 20;

/// Names an image by how it came about, which unlike its id is the same in another run.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Ancestry(u64);

impl Ancestry {
    /// The image that this one made after making `elders` others.
    pub fn child(self, elders: u64) -> Self {
        Self(rustc_hash::FxBuildHasher.hash_one((self.0.wrapping_add(1), elders)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    /// A request for this many random bytes.
    Random(u64),
    /// `rdrand` or `rdseed`.
    Processor,
    /// Each clock reading is 8 bytes of nanoseconds since 1970.
    Time,
    TimeOfDay,
    Clock(i32),
}

impl Source {
    pub fn of_clock(clock: i32) -> Option<Self> {
        let is_wall = [libc::CLOCK_REALTIME, libc::CLOCK_REALTIME_COARSE].contains(&clock);
        is_wall.then_some(Self::Clock(clock))
    }

    fn is_clock(self) -> bool {
        !matches!(self, Self::Random(_) | Self::Processor)
    }
}

pub fn true_time() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64)
}

#[derive(Clone, Debug, Default)]
pub struct EarlierReadings(BTreeMap<(Ancestry, Source), Vec<u8>>);

/// The [`EarlierReadings`], as the runtimes of one run get them.
#[derive(Default, Serialize, Deserialize)]
pub struct Supplies<'a> {
    /// How far the program's wall clock starts behind the true one, in nanoseconds.
    pub lag: i64,
    #[serde(borrow)]
    pub supplies: Vec<(Ancestry, Source, &'a [u8])>,
}

impl EarlierReadings {
    /// Takes from a run whatever it was given beyond what is here already.
    pub fn learn(&mut self, trace: &Trace, run: &Run) -> Result<(), Error> {
        // With how many images each has made so far. A creator's id is below its children's.
        let mut family: BTreeMap<ImageId, (Ancestry, u64)> = BTreeMap::new();
        for image in run.images.values() {
            let creator = image.start.origin.creator().and_then(|it| family.get_mut(&it.image));
            let ancestry = creator.map_or_else(Ancestry::default, |(parent, children)| {
                *children += 1;
                parent.child(*children - 1)
            });
            family.insert(image.id(), (ancestry, 0));
            let mut given: BTreeMap<Source, Vec<u8>> = BTreeMap::new();
            for chunk in image.chunks.iter().filter(|chunk| chunk.summary.events > 0) {
                let events = trace.events(chunk)?;
                let mut reader = events.reader();
                while let Some(event) = reader.next_event()? {
                    if let Some((source, bytes)) = reading(&event, reader.effects()) {
                        let supply = given.entry(source).or_default();
                        if supply.len() + bytes.len() <= LONGEST_SUPPLY {
                            supply.extend(bytes);
                        }
                    }
                }
            }
            for (source, bytes) in given {
                let known = self.0.entry((ancestry, source)).or_default();
                known.extend(bytes.get(known.len()..).unwrap_or_default());
            }
        }
        Ok(())
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let clocks = self.0.iter().filter(|((_, source), _)| source.is_clock());
        let firsts =
            clocks.filter_map(|(_, bytes)| Some(i64::from_le_bytes(*bytes.first_chunk()?)));
        let supplies = Supplies {
            lag: firsts.min().map_or(0, |earliest| true_time().saturating_sub(earliest)),
            supplies: self.0.iter().map(|(key, bytes)| (key.0, key.1, &bytes[..])).collect(),
        };
        postcard::to_stdvec(&supplies).unwrap_or_default()
    }
}

/// What an event gave the program, if that was left to chance.
fn reading(event: &Event, effects: &[Effect<'_>]) -> Option<(Source, Vec<u8>)> {
    let written = |span: Span| {
        effects.iter().find_map(|effect| match *effect {
            Effect::Write { address, bytes } if address <= span.start => {
                bytes.get((span.start - address) as usize..)?.get(..span.length as usize)
            }
            _ => None,
        })
    };
    let instant = |source, seconds: i64, fraction: i64| {
        let time = seconds.checked_mul(NANOSECONDS)?.checked_add(fraction)?;
        Some((source, time.to_le_bytes().to_vec()))
    };
    let stored = |source, at: u64, unit: i64| {
        let [seconds, fraction] = written(Span::new(Address(at), 16))?.as_chunks().0 else {
            return None;
        };
        let fraction = i64::from_le_bytes(*fraction).checked_mul(unit)?;
        instant(source, i64::from_le_bytes(*seconds), fraction)
    };
    match (event.kind, effects) {
        (_, [.., Effect::Random { span }]) => {
            Some((Source::Random(span.length), written(*span)?.to_vec()))
        }
        (
            EventKind::Input(InputKind::Rdrand | InputKind::Rdseed),
            [Effect::SetRegister { value, .. }, ..],
        ) => Some((Source::Processor, value.to_le_bytes().to_vec())),
        (EventKind::Syscall { number, arguments, result: result @ 0.., .. }, _) => {
            match number.into() {
                libc::SYS_time => instant(Source::Time, result, 0),
                libc::SYS_gettimeofday => stored(Source::TimeOfDay, arguments[0], 1000),
                libc::SYS_clock_gettime => {
                    stored(Source::of_clock(arguments[0] as i32)?, arguments[1], 1)
                }
                _ => None,
            }
        }
        _ => None,
    }
}
