//! Finds the first written byte that differs by more than chance.
//!
//! A difference counts unless there is evidence that it is noise, and each word or number is judged
//! by itself, so a time stamp excuses nothing else on its line. The evidence is that it is a number
//! that each run drew, or that following its value back leads to draws that differ and to nothing else
//! that does. If the runs were given just the same and could not race, it is enough that they drew
//! anything.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use object::{Object, ObjectSection, SectionKind};
use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::recording::{Binary, Recording};
use ttd_trace_format::{Position, Span};

use super::contents::{self, ContentsPiece, FileContents, Mismatch};
use super::words::NearbyBytes;
use super::{DestinationPair, RunWrites};
use crate::Error;
use crate::compare::comparison::Comparison;
use crate::compare::values::{ADDRESSES, Noise, Replays, RunInputs, variable_name};
use crate::dataflow::slice::{self, InputOrigin, SlicedInput};
use crate::runs::parallel;
use crate::runs::side::Side;

/// How many words are followed back.
const MOST_TRACED: u32 = 512;
/// In runs that were given the same, the words of one role after so many are taken to be alike.
const TRACED_PER_ROLE: u32 = 2;
/// Where a draw excuses anything, so many words that do not lead to one are still followed back.
const MOST_EXCUSED: u32 = 6;
/// Smaller numbers are too likely to equal a drawn one by accident.
const LEAST_TELLING: u64 = 1000;
/// Of contents whose lines are matched in any order.
const LONGEST_REORDERED: u64 = 64 << 20;
/// A shell sets them afresh for each command.
const SHELL_VARIABLES: [&[u8]; 4] = [b"SHLVL", b"PWD", b"OLDPWD", b"_"];

/// Each is an offset by side.
#[derive(Default)]
pub struct ClassifiedOffsets {
    pub real: Option<[u64; 2]>,
    /// The first of each before that.
    pub noise: Option<([u64; 2], Noise)>,
    pub unknown: Option<[u64; 2]>,
    /// A difference that may be noise, with why that is not known. Nothing after it was compared.
    pub undecided: Option<([u64; 2], &'static str)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ByteCause {
    Chance(Noise),
    /// An address, padding, or the program's own name.
    Nothing,
    /// Something that the runs were given.
    Input,
    Unknown,
    /// Chance may be the cause, but for this reason that is not known.
    Undecided(&'static str),
}

/// What chance had to do with two runs.
struct Circumstances {
    inputs: [RunInputs; 2],
    /// What any difference must come from, if it is not found to come from an input.
    only_cause: Option<Noise>,
    were_given_the_same: bool,
    have_the_same_code: bool,
    order_is_chance: bool,
}

pub struct WriteClassifier<'a> {
    comparison: &'a Comparison,
    runs: &'a [RunWrites; 2],
    /// Worked out at the first difference.
    circumstances: OnceCell<Circumstances>,
    traced: u32,
    roles: FxHashMap<u64, (ByteCause, u32)>,
}

impl Circumstances {
    fn of(comparison: &Comparison, runs: &[RunWrites; 2]) -> Result<Self, Error> {
        let inputs = parallel::both(|side| RunInputs::of_whole_run(comparison.subject(side)))?;
        let [ours, theirs] = &inputs;
        let recorded = Side::BOTH.map(|side| comparison.subject(side).recording.run());
        // A shell or a script can look at any variable.
        let scope = &comparison.failing.scope;
        let runs_only_own_code = recorded[0].images.keys().all(|it| scope.images.contains_key(it));
        let binaries = parallel::both(|side| binaries_of(&comparison.subject(side).recording))?;
        let is_looked_up = |name: &[u8]| {
            binaries[0].iter().any(|it| memchr::memmem::find(it.bytes(), name).is_some())
        };
        let [our_code, their_code] = [0, 1].map(|side| {
            let own =
                binaries[side].iter().filter(|it| !inputs[1 - side].files.contains(&it.hash()));
            Vec::from_iter(own.map(|it| loaded_parts(it.bytes())))
        });
        let have_the_same_code = our_code == their_code;
        let settings = ours.first_environment.symmetric_difference(&theirs.first_environment);
        let mut settings = settings.filter_map(|entry| variable_name(entry));
        let were_given_the_same = ours.files == theirs.files
            && recorded[0].start.command.get(1..) == recorded[1].start.command.get(1..)
            && runs[0].plan.files.received == runs[1].plan.files.received
            && !runs[0].plan.files.has_unseen_input
            && !settings.any(|name| {
                !SHELL_VARIABLES.contains(&name) && (!runs_only_own_code || is_looked_up(name))
            });
        let drawn = [Noise::Random, Noise::Clock, Noise::Id];
        let drawn = drawn.into_iter().find(|kind| ours.draws.iter().any(|(_, it)| it == kind));
        let has_threads = recorded[0].threads() > recorded[0].processes() as u64;
        let has_processes = recorded[0].processes() > 1;
        let could_race = has_threads || has_processes && runs[0].plan.calls.shares_memory;
        Ok(Self {
            only_cause: drawn.filter(|_| were_given_the_same && !could_race),
            were_given_the_same,
            have_the_same_code,
            order_is_chance: were_given_the_same
                && comparison.other_ending().is_none()
                && (has_processes || has_threads && drawn.is_some()),
            inputs,
        })
    }

    /// Whether a process had read the clock twice by then.
    fn has_timed(&self, side: usize, until: Position) -> bool {
        let is_reading = |(at, noise): &&(Position, Noise)| {
            *noise == Noise::Clock && at.image == until.image && *at < until
        };
        self.inputs[side].draws.iter().filter(is_reading).nth(1).is_some()
    }

    fn drawn(&self, numbers: [u64; 2]) -> Option<Noise> {
        let [ours, theirs] = [0, 1].map(|it| self.inputs[it].lucky_numbers.get(&numbers[it]));
        ours.copied().filter(|_| theirs.is_some() && numbers.iter().all(|&it| it >= LEAST_TELLING))
    }
}

impl<'a> WriteClassifier<'a> {
    pub fn new(comparison: &'a Comparison, runs: &'a [RunWrites; 2]) -> Self {
        let (circumstances, traced, roles) = Default::default();
        Self { comparison, runs, circumstances, traced, roles }
    }

    fn circumstances(&self) -> Result<&Circumstances, Error> {
        match self.circumstances.get() {
            Some(known) => Ok(known),
            None => {
                let found = Circumstances::of(self.comparison, self.runs)?;
                Ok(self.circumstances.get_or_init(|| found))
            }
        }
    }

    /// Whether two paths differ only in numbers that were drawn, or else could only by chance.
    pub fn names_differ_by_chance(&self, names: [&[u8]; 2]) -> Result<bool, Error> {
        let circumstances = self.circumstances()?;
        let [ours, theirs] = names.map(|name| {
            Vec::from_iter(name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()))
        });
        let is_drawn = |words| parse(words, 10).and_then(|it| circumstances.drawn(it)).is_some();
        Ok(circumstances.only_cause.is_some()
            || ours.len() == theirs.len()
                && ours.into_iter().zip(theirs).all(|(a, b)| a == b || is_drawn([a, b])))
    }

    pub fn compare(
        &mut self,
        replays: &mut Replays<'_>,
        pair: DestinationPair<'_>,
    ) -> Result<ClassifiedOffsets, Error> {
        if let Some(Mismatch::Differs(first)) = next_mismatch(pair, [0; 2])?
            && self.circumstances()?.order_is_chance
            && let Some([ours, theirs]) = without_shared_lines(pair).map_err(Error::Scratch)?
        {
            let rest = self.compare_in_order(
                replays,
                DestinationPair { contents: [&ours, &theirs], ..pair },
            )?;
            if rest.real.is_none() && rest.undecided.is_none() {
                let is_reordered = [ours, theirs].iter().all(|rest| rest.length() == Some(0));
                let noise = rest.noise.map(|it| it.1).or(is_reordered.then_some(Noise::Schedule));
                return Ok(ClassifiedOffsets {
                    noise: noise.map(|it| (first, it)),
                    ..ClassifiedOffsets::default()
                });
            }
        }
        self.compare_in_order(replays, pair)
    }

    fn compare_in_order(
        &mut self,
        replays: &mut Replays<'_>,
        pair: DestinationPair<'_>,
    ) -> Result<ClassifiedOffsets, Error> {
        let (mut verdict, mut from, mut excused) = (ClassifiedOffsets::default(), [0; 2], 0);
        while let Some(mismatch) = next_mismatch(pair, from)? {
            let at = match mismatch {
                Mismatch::Differs(at) => at,
                Mismatch::Unknown(at, length) => {
                    verdict.unknown.get_or_insert(at);
                    from = at.map(|at| at + length);
                    continue;
                }
            };
            let around = NearbyBytes::read(pair, at, at[0] - from[0]).map_err(Error::Scratch)?;
            let (cause, lengths) = match around.is_text() {
                true => self.judge_text(replays, pair, at, &around, verdict.noise.is_some())?,
                false => self.judge_data(replays, pair, at, &around)?,
            };
            let noise = match (cause, self.circumstances()?.only_cause) {
                (ByteCause::Nothing, _) => None,
                (ByteCause::Chance(noise), _) | (ByteCause::Unknown, Some(noise)) => Some(noise),
                (ByteCause::Undecided(reason), _) => {
                    verdict.undecided = Some((at, reason));
                    break;
                }
                (ByteCause::Input | ByteCause::Unknown, _) => {
                    verdict.real = Some(at);
                    break;
                }
            };
            verdict.noise = verdict.noise.or(noise.map(|noise| (at, noise)));
            excused += u32::from(cause == ByteCause::Unknown);
            if cause == ByteCause::Unknown && (lengths == [0; 2] || excused > MOST_EXCUSED) {
                break;
            }
            from = [0, 1].map(|side| at[side].saturating_add(lengths[side] as u64));
        }
        Ok(verdict)
    }

    /// With how many bytes of each side that accounts for. Only for an unknown cause may it be none.
    fn judge_text(
        &mut self,
        replays: &mut Replays<'_>,
        pair: DestinationPair<'_>,
        at: [u64; 2],
        around: &NearbyBytes,
        follows_noise: bool,
    ) -> Result<(ByteCause, [usize; 2]), Error> {
        let lengths = |ends: [usize; 2]| [0, 1].map(|it| ends[it].saturating_sub(around.at[it]));
        let own_name = self.own_names().into_iter().find_map(|names| {
            Some((around.names(names)?, names.iter().any(|name| name.contains(&b'/'))))
        });
        let words = own_name.clone().map_or_else(|| around.words(), |(ranges, _)| ranges);
        let texts = [0, 1].map(|side| around.text(side, &words[side]));
        if texts[0] == texts[1] {
            let starts = words.map(|word| word.start);
            return Ok(
                match follows_noise && around.is_in_padding() && lengths(starts) != [0; 2] {
                    true => (ByteCause::Nothing, lengths(starts)),
                    false => (ByteCause::Unknown, [0; 2]),
                },
            );
        }
        let lengths = lengths(words.each_ref().map(|word| word.end));
        let digits = texts.map(|text| text.strip_prefix(b"0x").unwrap_or(text));
        let circumstances = self.circumstances()?;
        let drawn = [10, 16].into_iter().find_map(|base| circumstances.drawn(parse(digits, base)?));
        let cause = if lengths == [0; 2] {
            ByteCause::Unknown
        } else if own_name.is_some_and(|(_, is_path)| is_path)
            || parse(digits, 16).is_some_and(|numbers| self.are_addresses(numbers))
        {
            ByteCause::Nothing
        } else if let Some(noise) = drawn {
            ByteCause::Chance(noise)
        } else {
            let (role, is_alike) = (around.role(&words[0]), circumstances.were_given_the_same);
            match self.roles.get(&role).copied() {
                Some((cause, count))
                    if is_alike && count >= TRACED_PER_ROLE && cause != ByteCause::Unknown =>
                {
                    cause
                }
                known => {
                    let offsets = [0, 1].map(|it| offset_in(&words[it], around.at[it], at[it]));
                    let is_duration = (0..2).all(|side| around.is_duration(side, &words[side]));
                    let cause = self.trace(replays, pair, offsets, is_duration)?;
                    let count = known.filter(|known| known.0 == cause).map_or(0, |known| known.1);
                    self.roles.insert(role, (cause, count + 1));
                    cause
                }
            }
        };
        Ok((cause, lengths))
    }

    fn judge_data(
        &mut self,
        replays: &mut Replays<'_>,
        pair: DestinationPair<'_>,
        at: [u64; 2],
        around: &NearbyBytes,
    ) -> Result<(ByteCause, [usize; 2]), Error> {
        let rest_of = |size: usize| [size - (at[0] % size as u64) as usize; 2];
        if around.numbers(at[0], 8).is_some_and(|numbers| self.are_addresses(numbers)) {
            return Ok((ByteCause::Nothing, rest_of(8)));
        }
        for size in [8, 4] {
            if let Some(numbers) = around.numbers(at[0], size)
                && let Some(noise) = self.circumstances()?.drawn(numbers)
            {
                return Ok((ByteCause::Chance(noise), rest_of(size)));
            }
        }
        match around.numbers(at[0], 1) {
            Some(_) => Ok((self.trace(replays, pair, at.map(Some), false)?, [1; 2])),
            None => Ok((ByteCause::Unknown, [0; 2])),
        }
    }

    fn are_addresses(&self, numbers: [u64; 2]) -> bool {
        let is_mapped = |side: usize| self.runs[side].plan.calls.addresses.contains(&numbers[side]);
        (0..2).all(|side| ADDRESSES.contains(&numbers[side]) && is_mapped(side))
    }

    /// The program's paths and names, and its folder, where the runs have different ones.
    fn own_names(&self) -> Vec<[&'a [u8]; 2]> {
        let [ours, theirs] = Side::BOTH.map(|side| {
            let subject = self.comparison.subject(side);
            let (run, image) = (subject.recording.run(), subject.image);
            let start = run.images.get(&image).map(|image| &image.start);
            let called = start.and_then(|it| it.arguments.first()).map_or(&[][..], Vec::as_slice);
            let program = start.map_or(&[][..], |it| &it.program);
            let name = called.rsplit(|&byte| byte == b'/').next().unwrap_or(called);
            [program, called, &run.start.directory, name]
        });
        let pairs = ours.into_iter().zip(theirs).map(<[&[u8]; 2]>::from);
        pairs
            .filter(|names| names[0] != names[1] && names.iter().all(|it| !it.is_empty()))
            .collect()
    }

    /// Follows the value of a byte in each run back to the inputs that it was made from.
    fn trace(
        &mut self,
        replays: &mut Replays<'_>,
        pair: DestinationPair<'_>,
        offsets: [Option<u64>; 2],
        is_duration: bool,
    ) -> Result<ByteCause, Error> {
        self.traced += 1;
        if self.traced > MOST_TRACED {
            return Ok(match self.circumstances()?.only_cause {
                Some(_) => ByteCause::Unknown,
                None => ByteCause::Undecided("too many others differ to follow each one back"),
            });
        }
        let (mut inputs, mut is_timed) = ([Vec::new(), Vec::new()], false);
        for (index, side) in Side::BOTH.into_iter().enumerate() {
            let captured = &self.runs[index].captured;
            let origin = offsets[index].and_then(|at| captured.origin(pair.contents[index], at));
            if let Some((position, Some(address))) = origin.map(|it| (it.position, it.address)) {
                is_timed |= self.circumstances()?.has_timed(index, position);
                let session = replays.session(side, position.image)?;
                session.seek_near(position)?;
                inputs[index] = slice::inputs_of_value(session, Span::new(address, 1))?;
            }
        }
        let circumstances = self.circumstances()?;
        let may_differ = |source: &&InputOrigin| match source {
            _ if chance_behind(source).is_some() || is_own_name(source) => false,
            InputOrigin::Environment(_) | InputOrigin::Call(_) => true,
            // What was read is known to be equal, but for what the run itself had written.
            _ => !circumstances.were_given_the_same,
        };
        let [ours, theirs] = inputs.each_ref().map(|inputs| digests_by_source(inputs));
        let differs = |source: &&InputOrigin| ours.get(source) != theirs.get(source);
        let sources = || inputs.iter().flatten().map(|input| &input.source);
        Ok(match sources().filter(differs).find_map(chance_behind) {
            _ if sources().filter(may_differ).any(|it| differs(&it)) => ByteCause::Input,
            Some(_) if !circumstances.have_the_same_code => {
                ByteCause::Undecided("both the builds and what they drew differ")
            }
            Some(noise) => ByteCause::Chance(noise),
            None if sources().next().is_some() && sources().all(is_own_name) => ByteCause::Nothing,
            // Rounding picks the digits of a short time by branches, so no value leads to the clock.
            None if is_duration && is_timed && sources().next().is_none() => {
                ByteCause::Chance(Noise::Clock)
            }
            None => ByteCause::Unknown,
        })
    }
}

fn digests_by_source(inputs: &[SlicedInput]) -> BTreeMap<&InputOrigin, u64> {
    let mut digests = BTreeMap::<_, u64>::new();
    for input in inputs {
        let sum = digests.entry(&input.source).or_default();
        *sum = sum.wrapping_add(input.digest);
    }
    digests
}

/// The programs and libraries of a run, each once.
fn binaries_of(recording: &Recording) -> Result<Vec<Arc<Binary>>, Error> {
    let (mut binaries, mut seen) = (Vec::new(), FxHashSet::default());
    for file in recording.run().files.values().filter(|file| seen.insert(file.contents)) {
        binaries.push(recording.binary(file.id)?);
    }
    binaries.retain(|it| it.bytes().starts_with(&object::elf::ELFMAG));
    Ok(binaries)
}

/// Without its debug info and its build id, which any edit of a comment changes.
fn loaded_parts(binary: &[u8]) -> Vec<&[u8]> {
    let Ok(elf) = object::File::parse(binary) else { return vec![binary] };
    let loaded = elf.sections().filter(|it| it.address() != 0 && it.kind() != SectionKind::Note);
    let parts = Vec::from_iter(loaded.filter_map(|section| section.data().ok()));
    if parts.is_empty() { vec![binary] } else { parts }
}

fn next_mismatch(pair: DestinationPair<'_>, from: [u64; 2]) -> Result<Option<Mismatch>, Error> {
    contents::next_mismatch(pair.contents, pair.spools(), from).map_err(Error::Scratch)
}

fn parse(words: [&[u8]; 2], base: u32) -> Option<[u64; 2]> {
    let [ours, theirs] = words.map(|it| u64::from_str_radix(str::from_utf8(it).ok()?, base).ok());
    Some([ours?, theirs?])
}

/// That of the word's byte nearest to the difference, which has this index and this offset.
fn offset_in(word: &Range<usize>, index: usize, offset: u64) -> Option<u64> {
    let nearest = (!word.is_empty()).then(|| index.clamp(word.start, word.end - 1))?;
    Some(offset + nearest as u64 - index as u64)
}

fn is_own_name(source: &InputOrigin) -> bool {
    *source == InputOrigin::Argument(0)
}

fn chance_behind(source: &InputOrigin) -> Option<Noise> {
    match source {
        InputOrigin::Call(name) => match name.as_str() {
            "time" | "gettimeofday" | "clock_gettime" | "times" | "getrusage" | "sysinfo"
            | "rdtsc" => Some(Noise::Clock),
            "getpid" | "getppid" | "gettid" | "getpgrp" | "getpgid" | "getsid" | "getcpu"
            | "set_tid_address" | "fork" | "vfork" | "clone" | "clone3" => Some(Noise::Id),
            "getrandom" | "rdrand" => Some(Noise::Random),
            _ => None,
        },
        InputOrigin::File(path) if path == "/dev/urandom" || path == "/dev/random" => {
            Some(Noise::Random)
        }
        InputOrigin::File(path) if path.starts_with("/proc/") => Some(Noise::Id),
        _ => None,
    }
}

/// Each side's lines but for those that the other has too, in any order. `None` unless both
/// contents are known whole.
fn without_shared_lines(pair: DestinationPair<'_>) -> std::io::Result<Option<[FileContents; 2]>> {
    let read =
        |side: usize| pair.contents[side].read_known(pair.spools()[side], 0, LONGEST_REORDERED);
    let texts = [read(0)?, read(1)?];
    if (0..2).any(|side| {
        pair.contents[side].piece_at(texts[side].len() as u64).0 != ContentsPiece::PastEnd
    }) {
        return Ok(None);
    }
    let lines = |side: usize| texts[side].split_inclusive(|&byte| byte == b'\n');
    Ok(Some([0, 1].map(|side| {
        let mut others: FxHashMap<&[u8], u64> = FxHashMap::default();
        lines(1 - side).for_each(|line| *others.entry(line).or_default() += 1);
        let (mut rest, mut start) = (FileContents::empty(), 0);
        for line in lines(side) {
            let range = start..start + line.len() as u64;
            start = range.end;
            match others.get_mut(line).filter(|count| **count > 0) {
                Some(count) => *count -= 1,
                None => rest.append_from(pair.contents[side], range),
            }
        }
        rest
    })))
}
