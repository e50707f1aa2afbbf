//! The stretches of source in which two builds differ, whether or not they ran.

use std::collections::BTreeMap;
use std::ops::Range;

use ttd_symbols::FileAddress;

use super::comparison::Comparison;
use crate::code::statement::Place;
use crate::runs::side::Side;

/// Lines of one build or of both that stand in one place.
#[derive(Clone, Default)]
pub struct ChangedLines {
    /// By side: the first line, or the one before the gap if that build has none.
    pub places: [Option<Place>; 2],
    pub lines: [Range<u32>; 2],
}

impl Comparison {
    /// In the order of their files and lines.
    pub fn changes(&self) -> Vec<ChangedLines> {
        // By the unchanged line before each, as the failing build has it.
        let mut all = BTreeMap::<_, ChangedLines>::new();
        for side in Side::BOTH.into_iter().filter(|_| self.builds_differ()) {
            let binaries = &self.pairing.program(side).binaries;
            for own in binaries.iter().filter(|own| !self.pairing.is_shared(own.binary.hash())) {
                for file in own.lines().into_iter().flat_map(|table| table.files()) {
                    let hash = own.binary.hash();
                    let is_own = self.failing.recording.options().own_code.contains(file);
                    let Some(text) =
                        is_own.then(|| self.subject(side).source_in(hash, file)).flatten()
                    else {
                        continue;
                    };
                    let changed = Vec::from_iter(
                        (1..=text.line_count())
                            .filter(|&line| self.is_changed(side, hash, file, line)),
                    );
                    for lines in changed.chunk_by(|line, next| line + 1 == *next) {
                        let (source, binary) =
                            (Some((file.clone(), lines[0])), Some(own.binary.clone()));
                        let place = Place {
                            source,
                            function: None,
                            binary,
                            address: FileAddress(0),
                            is_changed: true,
                        };
                        let facing = self.counterpart(side, &place);
                        let before = match (side, &facing) {
                            (Side::Passing, Some(Place { source: Some(line), .. })) => line.clone(),
                            _ => (file.clone(), lines[0] - 1),
                        };
                        let change = all.entry(before).or_default();
                        change.places[side.other()] = change.places[side.other()].take().or(facing);
                        (change.places[side], change.lines[side]) =
                            (Some(place), lines[0]..lines[0] + lines.len() as u32);
                    }
                }
            }
        }
        all.into_values().collect()
    }
}
