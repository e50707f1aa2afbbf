//! The course that one run took through the program's own code, in a form that can be read from
//! any point, one strand at a time.
//!
//! The `scribe` turns each block that runs into a token of the `lexicon`, which grows only with the
//! code. A strand's tokens form a `tape`, whose pages are compressed onto a `shelf`.

mod lexicon;
mod reader;
mod scribe;
mod shelf;
mod tape;
mod waypoints;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_trace_format::{ImageId, Position, Tick};

pub use lexicon::{Atom, Lexicon, TokenId};
pub use reader::{Reader, Spot};
pub use scribe::{Passage, Scribe, Usage, Use};
pub use shelf::Shelf;
pub use tape::{OUTERMOST, Tape, TapeWriter};
pub use waypoints::Waypoints;

use crate::Error;
use crate::code::pairing::Pairing;
use crate::paths::coverage::Survey;
use crate::paths::marks::{Marker, Plan, Site};
use crate::paths::walk::{Strand, StrandName, Walk};
use crate::runs::progress::Progress;
use crate::runs::scope::Scope;
use crate::runs::side::Side;

/// What the tokens of one run mean.
pub struct Legend {
    pub sites: Vec<Site>,
    pub plans: Vec<Plan>,
    pub lexicon: Lexicon,
}

pub struct Course {
    pub legend: Arc<Legend>,
    pub strands: BTreeMap<StrandName, (Strand, Tape)>,
    /// For each image, the strands that ran and from when.
    pub turns: FxHashMap<ImageId, Vec<(Tick, u32)>>,
    /// By the numbers in `turns`.
    pub names: Vec<StrandName>,
    pub shelf: Shelf,
    pub waypoints: Arc<Waypoints>,
}

impl Course {
    /// Without `keeps_tapes`, only the survey is of use.
    pub fn trace(
        scope: &Scope,
        pairing: &Pairing,
        side: Side,
        keeps_tapes: bool,
        progress: &Progress,
    ) -> Result<(Self, Survey), Error> {
        let (marker, scribe) = (Marker::new(pairing, side), Scribe::new(keeps_tapes));
        let Walk { marker, scribe, strands, .. } = Walk::run(scope, marker, scribe, progress)?;
        let written = scribe.finish()?;
        let legend = Legend { sites: marker.sites, plans: marker.plans, lexicon: written.lexicon };
        let survey = Survey::from_usage(&legend, &written.usage);
        let course = Self {
            legend: legend.into(),
            names: strands.iter().map(|strand| strand.name).collect(),
            strands: strands.into_iter().zip(written.tapes).map(|it| (it.0.name, it)).collect(),
            turns: written.turns,
            shelf: written.shelf,
            waypoints: written.waypoints.into(),
        };
        Ok((course, survey))
    }

    /// At the start of a strand, or at the end of nothing if the run lacks it.
    pub fn reader(&self, name: &StrandName) -> Result<Reader<'_>, Error> {
        let tape = self.strands.get(name).map_or(Tape::EMPTY, |(_, tape)| tape);
        Reader::new(&self.legend.lexicon, &self.shelf, tape)
    }

    pub fn reader_at(&self, name: &StrandName, spot: Spot) -> Result<Reader<'_>, Error> {
        let tape = self.strands.get(name).map_or(Tape::EMPTY, |(_, tape)| tape);
        Reader::at(&self.legend.lexicon, &self.shelf, tape, spot)
    }

    pub fn strand_at(&self, position: Position) -> Option<StrandName> {
        let turns = self.turns.get(&position.image)?;
        let begun = turns.partition_point(|(from, _)| *from <= position.tick);
        turns.get(begun.saturating_sub(1)).map(|&(_, strand)| self.names[strand as usize])
    }
}
