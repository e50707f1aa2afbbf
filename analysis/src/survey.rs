//! One walk over a whole run, which keeps the statements that it executed and a trail of hashes
//! for each strand. A trail takes 8 bytes for every [`STRIDE`] marks, so two runs of any length
//! can be surveyed apart, and their threads compared whatever order they ran in.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use ttd_trace_format::Tick;

use crate::Error;
use crate::marks::{Mark, Marker, Site};
use crate::pairing::Pairing;
use crate::scope::Scope;
use crate::statement::{Side, Statement};
use crate::walk::{Observer, Strand, StrandName, Walk};

pub const STRIDE: u64 = 4096;

#[derive(Clone, Default, PartialEq)]
pub struct Trail {
    /// How many marks had keys.
    pub length: u64,
    hash: u64,
    /// The same for any order of the same marks.
    pub sum: u64,
    milestones: Vec<u64>,
}

impl Trail {
    /// A number of marks that both trails share, fewer than [`STRIDE`] short of all they share.
    pub fn shared_length(&self, other: &Self) -> u64 {
        let milestones = self.milestones.iter().zip(&other.milestones);
        milestones.take_while(|(ours, theirs)| ours == theirs).count() as u64 * STRIDE
    }
}

pub struct Survey {
    /// In the order in which they first ran.
    pub executed: Vec<Site>,
    pub strands: BTreeMap<StrandName, (Strand, Trail)>,
}

#[derive(Default)]
struct Surveyor {
    trails: Vec<Trail>,
    /// By site. A site is made when its block is about to run, so their order is that of time.
    has_run: Vec<bool>,
}

impl Observer for Surveyor {
    fn begin(&mut self, _: &Strand) {
        self.trails.push(Trail::default());
    }

    #[inline(always)]
    fn mark(&mut self, strand: usize, mark: Mark, _: Tick) {
        let site = mark.site.0 as usize;
        if site >= self.has_run.len() {
            self.has_run.resize(site + 1, false);
        }
        self.has_run[site] |= mark.kind.begins_statement();
        let Some(key) = mark.key else { return };
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let trail = &mut self.trails[strand];
        trail.hash = (trail.hash.rotate_left(23) ^ key.get()).wrapping_mul(ODD);
        trail.sum = trail.sum.wrapping_add(key.get());
        trail.length += 1;
        if trail.length.is_multiple_of(STRIDE) {
            trail.milestones.push(trail.hash);
        }
    }

    fn is_satisfied(&self) -> bool {
        false
    }
}

impl Survey {
    pub fn of(scope: &Scope, pairing: &Pairing, side: Side) -> Result<Self, Error> {
        let walk = Walk::run(scope, Marker::new(pairing, side), Surveyor::default())?;
        let sites = walk.marker.sites.into_iter().zip(walk.observer.has_run);
        let strands = walk.strands.into_iter().zip(walk.observer.trails);
        Ok(Self {
            executed: sites.filter_map(|(site, has_run)| has_run.then_some(site)).collect(),
            strands: strands.map(|(strand, trail)| (strand.name, (strand, trail))).collect(),
        })
    }

    /// What ran, by the failing build's names. Changed statements of another build are left out.
    pub fn coverage(&self, pairing: &Pairing, side: Side) -> Coverage {
        let name = |site: &Site| match side {
            Side::Failing => Some(site.statement.clone()),
            Side::Passing => pairing.counterpart(side, site.binary.hash(), &site.statement),
        };
        let names = self.executed.iter().enumerate();
        let indexes = names.filter_map(|(index, site)| Some((name(site)?, index))).collect();
        Coverage { indexes, total: self.executed.len() }
    }
}

pub struct Coverage {
    /// Into [`Survey::executed`].
    pub indexes: FxHashMap<Statement, usize>,
    /// With the changed statements.
    pub total: usize,
}

impl Coverage {
    pub fn contains(&self, statement: &Statement) -> bool {
        self.indexes.contains_key(statement)
    }
}
