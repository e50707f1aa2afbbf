//! What is to be overwritten, and the edits that follow from that.
//!
//! A *unit* is overwritten everywhere or nowhere. It is a credential, or a word of the inputs. So
//! copies of a value stay equal to each other, in every process and every run. A short word is
//! likely to mean different things in different places, and is a unit only within one column of one
//! input.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::Range;

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use ttd_replayer::machine::{Edit, EditedPart};
use ttd_trace_format::{BlobHash, ImageId, Tick};

use super::credentials::{Credentials, Occurrence};
use super::filler::{FOR_CREDENTIALS, Filler, PLAIN, is_end, is_filled};
use super::inputs::{InputId, Inputs, RunImage, Source, is_installed, name_to_keep};
use super::selection::Selected;
use super::words;

/// A word this long is one unit wherever it occurs.
const LONG_WORD: usize = 6;
/// A line this long that the output or a path repeats is taken to have been copied there.
const LONG_LINE: usize = 4;
/// A shorter word that the program decodes stays, rather than become another plausible value.
const LONG_VALUE: usize = 8;

/// An index into [`Plan::units`]. The credentials come first, with their own indexes.
pub type UnitId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    Overwritten(Filler),
    /// The runs depend on it, or it is in the output or in a path anyway.
    Needed,
    /// `--keep` names it.
    Kept,
    /// Time ran out before it was told apart from one that is needed.
    Unexamined,
}

pub struct Unit {
    pub treatment: Treatment,
    /// Those to try, in order.
    pub fillers: &'static [Filler],
}

/// Where a unit lies in an input.
pub struct Stretch {
    pub range: Range<usize>,
    pub unit: UnitId,
    pub field: u8,
}

pub struct Plan<'a> {
    pub runs: &'a [Selected],
    pub inputs: &'a Inputs,
    pub credentials: Credentials,
    pub units: Vec<Unit>,
    /// For each input.
    pub stretches: Vec<Vec<Stretch>>,
    /// The words given to `--keep` that name nothing.
    pub unknown_kept: Vec<String>,
    /// The copies of credentials anywhere in the items of each chunk, by its first tick.
    copies_in_events: BTreeMap<RunImage, Vec<(Tick, Occurrence)>>,
    copies_in_programs: FxHashMap<BlobHash, Vec<Occurrence>>,
}

/// The parts of an input that hold no credential.
fn between(credentials: &[Occurrence], length: usize) -> Vec<Range<usize>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (range, _) in credentials {
        parts.push(start..range.start.max(start));
        start = start.max(range.end);
    }
    parts.push(start..length);
    parts
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| is_end(byte))
}

impl<'a> Plan<'a> {
    /// At first every unit is to be overwritten, but for those that plainly stay.
    pub fn new(
        runs: &'a [Selected],
        inputs: &'a Inputs,
        credentials: Credentials,
        keep: &[String],
    ) -> Result<Self> {
        let input_names = Vec::from_iter(inputs.all.iter().map(|input| input.source.name()));
        let names = credentials.all.iter().flat_map(|it| &it.names).chain(&input_names);
        let names = names.map(String::as_str).collect();
        let (mut kept, mut unknown_kept) = (BTreeSet::new(), Vec::new());
        for word in keep {
            match name_to_keep(word, &names)? {
                Some(name) => _ = kept.insert(name.to_owned()),
                None => unknown_kept.push(word.clone()),
            }
        }
        let units = credentials.all.iter().map(|credential| {
            let is_kept = !credential.names.is_disjoint(&kept);
            let treatment =
                if is_kept { Treatment::Kept } else { Treatment::Overwritten(Filler::Whole) };
            Unit { treatment, fillers: &FOR_CREDENTIALS }
        });
        let (stretches, copies_in_events, copies_in_programs) = Default::default();
        let units = units.collect();
        let mut plan = Self {
            runs,
            inputs,
            credentials,
            units,
            stretches,
            unknown_kept,
            copies_in_events,
            copies_in_programs,
        };
        plan.cut_inputs();
        plan.mark_what_stays(&kept);
        if plan.credentials.all.iter().any(|credential| !credential.is_short()) {
            plan.find_copies()?;
        }
        Ok(plan)
    }

    fn cut_inputs(&mut self) {
        let private = self.inputs.all.iter().filter(|input| input.is_private);
        let least = words::least_length(private.map(|input| input.bytes.len()));
        let mut known = FxHashMap::default();
        for (input, credentials) in self.inputs.all.iter().zip(&self.credentials.in_inputs) {
            let stretch = |(range, unit): &Occurrence| Stretch {
                range: range.clone(),
                unit: *unit,
                field: 0,
            };
            let mut stretches = Vec::from_iter(credentials.iter().map(stretch));
            let bytes = &input.bytes[..];
            let parts = between(credentials, bytes.len()).into_iter().filter(|_| input.is_private);
            let (is_binary, contents) = (words::is_binary(bytes), FxBuildHasher.hash_one(bytes));
            for word in
                parts.flat_map(|part| words::words(bytes, part, is_binary, least(bytes.len())))
            {
                let text = &bytes[word.range.clone()];
                if is_filled(text) {
                    continue;
                }
                let scope = (text.len() < LONG_WORD).then_some((contents, word.field));
                let unit = *known.entry((text, scope)).or_insert_with(|| {
                    let fillers: &[_] = match is_binary {
                        true => &[Filler::Whole],
                        false if text.len() < LONG_VALUE && text.is_ascii() => &[PLAIN],
                        false => &[PLAIN, Filler::SameKinds],
                    };
                    self.units
                        .push(Unit { treatment: Treatment::Overwritten(fillers[0]), fillers });
                    self.units.len() - 1
                });
                stretches.push(Stretch { range: word.range, unit, field: word.field });
            }
            self.stretches.push(stretches);
        }
    }

    /// Whoever gets the pack sees its output and its paths, so their words need no replay to decide.
    fn mark_what_stays(&mut self, kept: &BTreeSet<String>) {
        let (mut shown_words, mut shown_lines) = (FxHashSet::default(), FxHashSet::default());
        for (input, credentials) in self.inputs.all.iter().zip(&self.credentials.in_inputs) {
            if matches!(input.source, Source::Output | Source::Paths) {
                let (bytes, parts) = (&input.bytes, between(credentials, input.bytes.len()));
                let all = parts.into_iter().flat_map(|part| words::words(bytes, part, false, 0));
                shown_words
                    .extend(all.map(|it| &bytes[it.range]).filter(|it| it.len() >= LONG_WORD));
                shown_lines.extend(lines(bytes).filter(|line| line.len() >= LONG_LINE));
            }
        }
        for (input, stretches) in self.inputs.all.iter().zip(&self.stretches) {
            let is_kept = kept.contains(&input.source.name());
            let (mut lines, mut line_end, mut is_line_shown) = (lines(&input.bytes), 0, false);
            for Stretch { range, unit, .. } in stretches {
                if *unit < self.credentials.all.len() {
                    continue;
                }
                while line_end <= range.start
                    && let Some(line) = lines.next()
                {
                    line_end += line.len() + 1;
                    is_line_shown = shown_lines.contains(line);
                }
                let is_shown = is_line_shown && range.end < line_end
                    || shown_words.contains(&input.bytes[range.clone()]);
                match &mut self.units[*unit].treatment {
                    treatment if is_kept => *treatment = Treatment::Kept,
                    treatment @ Treatment::Overwritten(_) if is_shown => {
                        *treatment = Treatment::Needed
                    }
                    _ => {}
                }
            }
        }
    }

    /// A credential may also lie in a path, in the name of a listed file, or in a program.
    fn find_copies(&mut self) -> Result<()> {
        for (index, run) in self.runs.iter().enumerate() {
            let (trace, damaged) = (run.recording.trace(), |cause| run.recording.error(cause));
            for (image, chunks) in run.images() {
                let all = self.copies_in_events.entry((index, image.id())).or_default();
                for chunk in chunks {
                    let copies =
                        self.credentials.copies(&trace.events(chunk).map_err(damaged)?.items);
                    all.extend(copies.into_iter().map(|copy| (chunk.summary.first_tick, copy)));
                }
            }
            for file in run.files().filter(|file| !is_installed(&file.path)) {
                let hash = file.contents;
                if !self.inputs.stored.contains_key(&hash)
                    && !self.copies_in_programs.contains_key(&hash)
                {
                    let copies = self.credentials.copies(&trace.blob(hash).map_err(damaged)?);
                    self.copies_in_programs.insert(hash, copies);
                }
            }
        }
        Ok(())
    }

    pub fn credential_units(&self) -> Range<UnitId> {
        0..self.credentials.all.len()
    }

    pub fn filler(&self, unit: UnitId) -> Option<Filler> {
        if let Treatment::Overwritten(filler) = self.units[unit].treatment {
            Some(filler)
        } else {
            None
        }
    }

    /// The inputs that reached an image before this tick.
    pub fn inputs_of(&self, image: RunImage, end: Tick) -> BTreeSet<InputId> {
        let places = self.inputs.places.get(&image).into_iter().flatten();
        let stored = self.files_of(image).filter_map(|hash| self.inputs.stored.get(&hash).copied());
        places.filter(|place| place.tick < end).map(|place| place.input).chain(stored).collect()
    }

    /// The credentials of which an image has a copy, in an input or not.
    pub fn copies_in(&self, image: RunImage) -> impl Iterator<Item = UnitId> {
        let in_events = self.copies_in_events.get(&image).into_iter().flatten().map(|(_, it)| it);
        let programs = self.files_of(image).filter_map(|hash| self.copies_in_programs.get(&hash));
        in_events.chain(programs.flatten()).map(|(_, unit)| *unit)
    }

    fn files_of(&self, (run, image): RunImage) -> impl Iterator<Item = BlobHash> {
        self.runs[run].recording.run().files_mapped_by(image).map(|file| file.contents)
    }

    /// An input as the pack is to hold it, with only the units below `end` overwritten. `None` if
    /// none is.
    fn overwritten(&self, input: InputId, end: UnitId) -> Option<Vec<u8>> {
        let (original, mut bytes) = (&self.inputs.all[input].bytes, None);
        for Stretch { range, unit, .. } in &self.stretches[input] {
            if let Some(filler) = self.filler(*unit).filter(|_| *unit < end) {
                let bytes = bytes.get_or_insert_with(|| original.clone());
                filler.write(&original[range.clone()], &mut bytes[range.clone()]);
            }
        }
        bytes
    }

    pub fn packed_input(&self, input: InputId) -> Vec<u8> {
        let bytes = self.overwritten(input, self.units.len());
        bytes.unwrap_or_else(|| self.inputs.all[input].bytes.clone())
    }

    fn edit_of_copy(&self, part: EditedPart, (range, unit): &Occurrence) -> Option<Edit> {
        let bytes = self.filler(*unit)?.applied_to(&self.credentials.all[*unit].value);
        Some(Edit { part, offset: range.start, bytes })
    }

    /// Those that overwrite the units below `end` in an image's events.
    pub fn event_edits(&self, image: RunImage, end: UnitId) -> Vec<Edit> {
        let copies = self.copies_in_events.get(&image).into_iter().flatten();
        let copies =
            copies.filter_map(|(chunk, it)| self.edit_of_copy(EditedPart::Events(*chunk), it));
        let (mut edits, mut inputs) = (Vec::from_iter(copies), FxHashMap::default());
        for place in self.inputs.places.get(&image).into_iter().flatten() {
            let bytes =
                inputs.entry(place.input).or_insert_with(|| self.overwritten(place.input, end));
            if let Some(bytes) = bytes {
                let (part, bytes) =
                    (EditedPart::Events(place.chunk), bytes[place.part.clone()].to_vec());
                edits.push(Edit { part, offset: place.offset, bytes });
            }
        }
        edits
    }

    /// The same for a stored file. `part` is only passed on.
    pub fn file_edits(&self, contents: BlobHash, part: EditedPart, end: UnitId) -> Vec<Edit> {
        let data =
            self.inputs.stored.get(&contents).and_then(|&input| self.overwritten(input, end));
        let copies = self.copies_in_programs.get(&contents).into_iter().flatten();
        let copies = copies.filter_map(|copy| self.edit_of_copy(part, copy));
        copies.chain(data.map(|bytes| Edit { part, offset: 0, bytes })).collect()
    }

    /// Both, for a replay.
    pub fn edits(&self, run: usize, image: ImageId, end: UnitId) -> Vec<Edit> {
        let files = self.runs[run].recording.run().files_mapped_by(image);
        let files = files.flat_map(|it| self.file_edits(it.contents, EditedPart::File(it.id), end));
        files.chain(self.event_edits((run, image), end)).collect()
    }

    /// Overwrites the credentials in a text that no replay reads, and says whether there was any.
    pub fn overwrite_credentials(&self, text: &mut [u8]) -> bool {
        let mut was_any = false;
        for (range, unit) in self.credentials.copies(text) {
            if let Some(filler) = self.filler(unit) {
                filler.write(&self.credentials.all[unit].value, &mut text[range]);
                was_any = true;
            }
        }
        was_any
    }
}
