//! Finds the first mark at which two runs differ. Their trails say which strands differ and about
//! where; a second walk collects the marks of just those stretches.

use std::collections::{BTreeMap, BTreeSet};

use ttd_trace_format::{Ending, ImageId, Position, Tick};

use crate::marks::{Mark, Marker, Site};
use crate::pairing::Pairing;
use crate::scope::{Scope, Seat};
use crate::survey::{STRIDE, Survey, Trail};
use crate::walk::{Observer, Strand, StrandName, Walk};
use crate::{Error, Side, parallel};

/// Marks kept past a stretch, to tell where each run went next.
const LOOKAHEAD: u64 = 256;
/// Of a longer series of marks without keys, only the beginning and the end are kept.
const LONGEST_SILENCE: usize = 256;

#[derive(Clone, Copy)]
pub struct Visit {
    pub mark: Mark,
    pub tick: Tick,
}

/// One run's side of a parting.
#[derive(Default)]
pub struct Excerpt {
    /// `None` if the run had no such thread or process.
    pub strand: Option<Strand>,
    pub visits: Vec<Visit>,
    /// The first visit that differs, or the number of visits if the strand ends instead.
    pub differs_at: usize,
    pub sites: Vec<Site>,
}

impl Excerpt {
    pub fn position(&self, visit: &Visit) -> Option<Position> {
        self.strand.map(|strand| Position {
            image: strand.image,
            tick: visit.tick,
            pc: visit.mark.pc,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.differs_at == self.visits.len()
    }
}

#[derive(Default)]
struct Collection {
    /// How many keys come before the wanted ones. `None` if the strand is not wanted.
    skipped: Option<u64>,
    seen: u64,
    silence: usize,
    visits: Vec<Visit>,
}

struct Collector<'a> {
    wanted: &'a BTreeMap<StrandName, u64>,
    collections: Vec<Collection>,
    unfilled: usize,
}

impl Observer for Collector<'_> {
    fn begin(&mut self, strand: &Strand) {
        let skipped = self.wanted.get(&strand.name).copied();
        self.collections.push(Collection { skipped, ..Collection::default() });
    }

    #[inline(always)]
    fn mark(&mut self, strand: usize, mark: Mark, tick: Tick) {
        let it = &mut self.collections[strand];
        let Some(skipped) = it.skipped else { return };
        let end = skipped + STRIDE + LOOKAHEAD;
        it.seen += u64::from(mark.key.is_some());
        // The last shared mark is kept too: the runs may part right after it.
        if it.seen < skipped || it.seen > end {
            return;
        }
        it.silence = if mark.key.is_some() { 0 } else { it.silence + 1 };
        if it.silence > LONGEST_SILENCE {
            let middle = it.visits.len() - LONGEST_SILENCE / 2;
            it.visits.drain(middle - LONGEST_SILENCE / 4..middle + LONGEST_SILENCE / 4);
            it.silence -= LONGEST_SILENCE / 2;
        }
        it.visits.push(Visit { mark, tick });
        self.unfilled -= usize::from(it.seen == end && mark.key.is_some());
    }

    fn is_satisfied(&self) -> bool {
        self.unfilled == 0
    }
}

/// The parting that best deserves to be called the first. `None` if the runs took the same path.
pub fn find(
    scopes: [&Scope; 2],
    surveys: &[Survey; 2],
    pairing: &Pairing,
) -> Result<Option<[Excerpt; 2]>, Error> {
    let empty = Trail::default();
    let names: BTreeSet<_> = surveys.iter().flat_map(|survey| survey.strands.keys()).collect();
    let differing = names.into_iter().filter_map(|name| {
        let [ours, theirs] =
            surveys.each_ref().map(|it| it.strands.get(name).map_or(&empty, |(_, trail)| trail));
        (ours != theirs).then(|| (*name, ours.shared_length(theirs)))
    });
    let wanted: BTreeMap<StrandName, u64> = differing.collect();
    if wanted.is_empty() {
        return Ok(None);
    }
    let mut walks = parallel::both(|side| {
        let collector =
            Collector { wanted: &wanted, collections: Vec::new(), unfilled: wanted.len() };
        let walk = Walk::run(scopes[side as usize], Marker::new(pairing, side), collector)?;
        let names = walk.strands.iter().map(|strand| strand.name);
        let collections: BTreeMap<_, _> = names.zip(walk.observer.collections).collect();
        Ok::<_, Error>((collections, walk.marker.sites))
    })?;
    let partings = wanted.keys().filter_map(|name| {
        let mut excerpts = [0, 1].map(|side| Excerpt {
            strand: surveys[side].strands.get(name).map(|(strand, _)| *strand),
            visits: walks[side].0.remove(name).unwrap_or_default().visits,
            ..Excerpt::default()
        });
        locate_difference(&mut excerpts);
        Some((precedence(name, &excerpts, scopes)?, excerpts))
    });
    let mut first = partings.min_by_key(|(precedence, _)| *precedence).map(|(_, it)| it);
    for (excerpt, (_, sites)) in first.iter_mut().flatten().zip(walks) {
        excerpt.sites = sites;
    }
    Ok(first)
}

fn locate_difference(excerpts: &mut [Excerpt; 2]) {
    let keyed = |side: usize| {
        let visits = excerpts[side].visits.iter().enumerate();
        visits.filter_map(|(index, visit)| Some((index, visit.mark.key?)))
    };
    let shared = keyed(0).zip(keyed(1)).take_while(|(ours, theirs)| ours.1 == theirs.1).count();
    let indexes = [0, 1].map(|side| keyed(side).nth(shared).map(|(index, _)| index));
    for (excerpt, index) in excerpts.iter_mut().zip(indexes) {
        excerpt.differs_at = index.unwrap_or(excerpt.visits.len());
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    /// A thread chose another way.
    Decision,
    /// A thread or a signal that only one run has. Its cause, if the program's own code has one,
    /// is a decision elsewhere.
    Consequence,
    /// The failing run was stopped while it was doing the same as the passing one.
    FailingCutOff,
    PassingCutOff,
}

/// Lower comes first. `None` for a thread that merely had got further when its process ended.
fn precedence(
    name: &StrandName,
    excerpts: &[Excerpt; 2],
    scopes: [&Scope; 2],
) -> Option<impl Ord + Copy + use<>> {
    let ending = |side: Side| -> Option<Ending> {
        let (scope, strand) = (scopes[side as usize], excerpts[side as usize].strand);
        Some(scope.recording.image(strand.map_or(scope.focus, |it| it.image)).ok()?.ending)
    };
    let is_cut_off = |side: Side| {
        let excerpt = &excerpts[side as usize];
        let has_exited = || matches!(ending(side), Some(Ending::Exited(_) | Ending::Executed));
        excerpt.has_ended() && !excerpt.strand.map_or_else(has_exited, |it| it.is_finished)
    };
    let is_absent = |it: &Excerpt| it.strand.is_none() || name.signal.is_some() && it.has_ended();
    let strength = match Side::BOTH.into_iter().find(|&side| is_cut_off(side)) {
        Some(_) if ending(Side::Failing) == ending(Side::Passing) => return None,
        Some(_) if Side::BOTH.iter().all(|&it| matches!(ending(it), Some(Ending::Exited(_)))) => {
            return None;
        }
        Some(Side::Failing) => Strength::FailingCutOff,
        Some(Side::Passing) => Strength::PassingCutOff,
        None if excerpts.iter().any(is_absent) => Strength::Consequence,
        None => Strength::Decision,
    };
    let failing = &excerpts[0];
    let visit = failing.visits.get(failing.differs_at).or(failing.visits.last());
    let tick = visit.map_or(Tick(u64::MAX), |visit| visit.tick);
    // Processes have no common clock. What led up to the failing one is known to come first.
    let lineage = scopes[0].recording.run().lineage(scopes[0].focus);
    let forks = lineage.iter().skip(1).map(|child| child.first_tick()).chain([Tick(u64::MAX)]);
    let mut stretches = lineage.iter().zip(forks);
    let leads_to_focus =
        stretches.any(|(image, end)| name.seat == Seat::Failing(image.id()) && tick <= end);
    // Among the rest, a fork carries on its parent's clock, which gives a rough order.
    let started = failing.strand.and_then(|strand| {
        scopes[0].recording.run().lineage(strand.image).first().map(|first| first.id())
    });
    Some((strength, !leads_to_focus, started.unwrap_or(ImageId(u32::MAX)), tick))
}
