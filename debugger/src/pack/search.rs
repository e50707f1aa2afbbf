//! Finds the units that the runs need, so that all the others can be overwritten.
//!
//! Each tree of images is replayed with all of them overwritten. If that changes it, they are tried
//! in groups, and a group that changes it is split: by the kind of input, by input, by the look of
//! its words, by column, and last in halves. Those replays end soon after the point of the change.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;
use ttd_replayer::edited::ReplayRange;

use super::filler::Filler;
use super::inputs::Source;
use super::plan::{Plan, Stretch, Treatment, UnitId};
use super::proof::{Change, Prover, Terms, Tree};

/// What a leg costs besides its ticks, and the least that is worth cutting a replay short for.
const TICKS_OF_LEG: u64 = 1 << 20;
const SHORT_REPLAY: u64 = 1 << 26;
/// Once time has run out, so many needed credentials are enough to refuse with.
const ENOUGH_CREDENTIALS: usize = 5;
/// So many groups of whole inputs are tried for each change, even once time has run out.
const GROUPS_OF_INPUTS: usize = 16;
/// Of a needed word this long, an end is overwritten if at least so much of it can be.
const LONG_WORD: usize = 10;
const SHORTEST_END: usize = 4;
/// No tree takes more than this share of the time that is left, unless fewer trees remain.
const SHARES: usize = 4;

/// By what groups are split, in order: the indexes into a [`Member`]'s keys.
const KIND: usize = 0;
const INPUT: usize = 1;
const LOOK: usize = 2;
const HALVES: usize = 4;
/// The first key of a variable's words.
const VARIABLES: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    keys: [usize; HALVES],
    unit: UnitId,
    length: usize,
}

/// A credential that a run needs.
pub struct Needed {
    pub unit: UnitId,
    pub run: usize,
    pub change: Change,
}

/// A replay of a tree's first legs, in which one unit has another filler.
#[derive(Clone, Copy)]
struct Trial {
    terms: Terms,
    tree: usize,
    ranges: usize,
    unit: UnitId,
}

pub struct Search<'a, 'r> {
    plan: &'a mut Plan<'r>,
    prover: &'a mut Prover<'r>,
    deadline: Instant,
    /// For each tree, its units, and their fillers in its last replay that was unchanged.
    proved: Vec<(Vec<UnitId>, Vec<Option<Filler>>)>,
    needed: Vec<Needed>,
}

/// Words that look like secrets are told apart first.
fn look(word: &[u8]) -> usize {
    let digits = word.iter().filter(|byte| byte.is_ascii_digit()).count();
    match (word.len() >= 8, digits) {
        (true, 1..) if digits < word.len() => 0,
        (true, _) => 1,
        (false, 0) => 2,
        (false, _) => 3,
    }
}

/// The units that reach these legs of a tree.
fn members(plan: &Plan<'_>, run: usize, ranges: &[ReplayRange]) -> Vec<Member> {
    let ends = BTreeMap::from_iter(ranges.iter().map(|leg| ((run, leg.image), leg.to)));
    let inputs = BTreeSet::from_iter(ends.iter().flat_map(|(&it, &end)| plan.inputs_of(it, end)));
    let copies = ends.keys().flat_map(|&image| plan.copies_in(image));
    let mut members =
        Vec::from_iter(copies.map(|unit| Member { keys: [0; HALVES], unit, length: 0 }));
    for id in inputs {
        let input = &plan.inputs.all[id];
        let kind = match input.source {
            Source::Variable(_) => VARIABLES,
            Source::Argument { .. } => 1,
            _ => 2,
        };
        members.extend(plan.stretches[id].iter().map(|Stretch { range, unit, field }| {
            let keys = [kind, id, look(&input.bytes[range.clone()]), usize::from(*field)];
            Member { keys, unit: *unit, length: range.len() }
        }));
    }
    let mut seen = FxHashSet::default();
    members.retain(|member| seen.insert(member.unit));
    members
}

/// How many legs to replay, to learn the cause of a change that showed after this one.
fn legs_to_replay(ranges: &[ReplayRange], changed: usize) -> usize {
    let costs = ranges.iter().scan(0u64, |total, leg| {
        *total = total.saturating_add(leg.to - leg.from).saturating_add(TICKS_OF_LEG);
        Some(*total)
    });
    let costs = Vec::from_iter(costs);
    let most = costs[changed].saturating_mul(4).max(SHORT_REPLAY);
    costs.partition_point(|&cost| cost <= most)
}

/// Splits sorted members where they first differ. Returns by what, and the parts.
fn split(members: &[Member], group: Range<usize>) -> (usize, Vec<Range<usize>>) {
    let (first, last) = (members[group.start].keys, members[group.end - 1].keys);
    let level = (0..HALVES).find(|&level| first[level] != last[level]).unwrap_or(HALVES);
    let differs =
        |&at: &usize| level == HALVES || members[at].keys[level] != members[at - 1].keys[level];
    let mut cuts = Vec::from_iter((group.start + 1..group.end).filter(differs));
    if cuts.len() > 3 {
        cuts = vec![cuts[cuts.len() / 2]];
    }
    let starts = [group.start].into_iter().chain(cuts.clone());
    (level, starts.zip(cuts.into_iter().chain([group.end])).map(|(from, to)| from..to).collect())
}

impl<'a, 'r> Search<'a, 'r> {
    pub fn new(plan: &'a mut Plan<'r>, prover: &'a mut Prover<'r>, time: Duration) -> Self {
        let unedited = |Tree { run, ranges, .. }: &Tree| {
            let units =
                Vec::from_iter(members(plan, *run, ranges).iter().map(|member| member.unit));
            let fillers = vec![None; units.len()];
            (units, fillers)
        };
        let proved = prover.trees.iter().map(unedited).collect();
        Self { plan, prover, deadline: Instant::now() + time, proved, needed: Vec::new() }
    }

    /// Overwrites the credentials alone, and returns those that are needed. What a program writes to
    /// its files is no reason to send one.
    pub fn credentials(&mut self, output_may_change: bool) -> Result<Vec<Needed>> {
        let units = self.plan.credential_units();
        self.settle(
            units.start,
            Terms { end: units.end, output_may_change, files_may_change: true },
        )?;
        Ok(std::mem::take(&mut self.needed))
    }

    /// Call once no credential is needed, and the prover has accepted what those change.
    pub fn words(&mut self) -> Result<()> {
        let (first, end) = (self.plan.credential_units().end, self.plan.units.len());
        self.settle(first, Terms { end, output_may_change: false, files_may_change: false })
    }

    fn has_enough(&self) -> bool {
        self.needed.len() >= ENOUGH_CREDENTIALS && Instant::now() > self.deadline
    }

    /// Decides the units from `first` on. What one tree needs stays in the others too, and so those
    /// are replayed again.
    fn settle(&mut self, first: UnitId, terms: Terms) -> Result<()> {
        let (count, mut tree, mut unchanged) = (self.proved.len(), 0, 0);
        while unchanged < count && !self.has_enough() {
            let (units, proved) = &mut self.proved[tree];
            let filler = |&unit: &UnitId| self.plan.filler(unit).filter(|_| unit < terms.end);
            let fillers = Vec::from_iter(units.iter().map(filler));
            if fillers != *proved
                && let Some((leg, change)) = self.prover.replay(self.plan, terms, tree, None)?
            {
                self.narrow(first, terms, tree, (leg, change))?;
                unchanged = 0;
                continue;
            }
            *proved = fillers;
            (tree, unchanged) = ((tree + 1) % count, unchanged + 1);
        }
        Ok(())
    }

    /// Takes back as few units as it can, so that the change after this leg goes.
    fn narrow(
        &mut self,
        first: UnitId,
        terms: Terms,
        tree: usize,
        (leg, change): (usize, Change),
    ) -> Result<()> {
        let Tree { run, ranges, .. } = &self.prover.trees[tree];
        let (run, length) = (*run, legs_to_replay(ranges, leg));
        let mut members = members(self.plan, run, &ranges[..length]);
        members.retain(|it| {
            (first..terms.end).contains(&it.unit) && self.plan.filler(it.unit).is_some()
        });
        members.sort();
        ensure!(!members.is_empty(), "two replays differed, which is a bug in ttd");
        let wanted =
            Vec::from_iter(members.iter().map(|member| self.plan.units[member.unit].treatment));
        let set = |plan: &mut Plan<'_>, group: &Range<usize>, treatment: Option<Treatment>| {
            for at in group.clone() {
                plan.units[members[at].unit].treatment = treatment.unwrap_or(wanted[at]);
            }
        };
        let (now, shares) = (Instant::now(), SHARES.min(self.proved.len() - tree) as u32);
        let deadline = now + self.deadline.saturating_duration_since(now) / shares;
        let are_credentials = terms.end == self.plan.credential_units().end;

        // The whole group has been tried already.
        let (mut groups, mut known, mut tried) = (BinaryHeap::new(), Some(change), 0);
        groups.push(Reverse(([0; 4], 0, members.len())));
        set(self.plan, &(0..members.len()), Some(Treatment::Unexamined));
        while let Some(Reverse(([level, kind, _, depth], start, end))) = groups.pop() {
            tried += 1;
            let is_owed = are_credentials
                || level == KIND
                || level == INPUT && (kind == VARIABLES || tried <= GROUPS_OF_INPUTS);
            if self.has_enough() || !is_owed && Instant::now() > deadline {
                continue;
            }
            let group = start..end;
            set(self.plan, &group, None);
            let change = match known.take() {
                None => self.prover.replay(self.plan, terms, tree, Some(length))?.map(|it| it.1),
                known => known,
            };
            let Some(change) = change else { continue };
            if group.len() == 1 {
                let Member { unit, length: bytes, .. } = members[start];
                let trial = Trial { terms, tree, ranges: length, unit };
                match self.try_other_fillers(trial, change)? {
                    Some(change) if are_credentials => {
                        self.needed.push(Needed { unit, run, change })
                    }
                    Some(_) if bytes >= LONG_WORD => {
                        self.overwrite_ends(trial, bytes, wanted[start])?
                    }
                    _ => {}
                }
                continue;
            }
            set(self.plan, &group, Some(Treatment::Unexamined));
            let (level, parts) = split(&members, group);
            for part in parts {
                let keys = members[part.start].keys;
                let look = if level >= LOOK { keys[LOOK] } else { 0 };
                // Any one credential that is needed is an answer, so those go depth first.
                let order =
                    if are_credentials { [0; 4] } else { [level, keys[KIND], look, depth + 1] };
                groups.push(Reverse((order, part.start, part.end)));
            }
        }
        let is_taken_back = |(member, treatment): (&Member, &Treatment)| {
            self.plan.units[member.unit].treatment != *treatment
        };
        ensure!(
            members.iter().zip(&wanted).any(is_taken_back),
            "two replays differed, which is a bug in ttd"
        );
        Ok(())
    }

    fn try_filler(&mut self, trial: Trial, filler: Filler) -> Result<Option<Change>> {
        self.plan.units[trial.unit].treatment = Treatment::Overwritten(filler);
        let change = self.prover.replay(self.plan, trial.terms, trial.tree, Some(trial.ranges))?;
        Ok(change.map(|(_, change)| change))
    }

    /// Tries the fillers after the unit's present one. If none will do, returns a change: one of the
    /// output alone if there was such, since the user can allow that.
    fn try_other_fillers(&mut self, trial: Trial, mut change: Change) -> Result<Option<Change>> {
        let (tried, fillers) = (self.plan.filler(trial.unit), self.plan.units[trial.unit].fillers);
        for &filler in fillers.iter().skip_while(|&&filler| Some(filler) != tried).skip(1) {
            match self.try_filler(trial, filler)? {
                None => return Ok(None),
                Some(_) if matches!(change, Change::Output) => {}
                Some(last) => change = last,
            }
        }
        self.plan.units[trial.unit].treatment = Treatment::Needed;
        Ok(Some(change))
    }

    /// Of a needed word, overwrites as much of its end and then of its start as is not needed. The
    /// fields of a record in a binary file make one word, for example.
    fn overwrite_ends(&mut self, trial: Trial, length: usize, before: Treatment) -> Result<()> {
        // What another tree needs of it must stay as well.
        let (first, last) = match before {
            Treatment::Overwritten(Filler::Around { start, end }) => (Some(start), end),
            _ => (None, 1),
        };
        let cut = self.longest_cut(trial, length - last, |cut| (0, length - cut))?;
        let end = length - cut;
        let start = self.longest_cut(trial, first.unwrap_or(end - 1), |cut| (cut, end))?;
        if end - start < length {
            self.plan.units[trial.unit].treatment =
                Treatment::Overwritten(Filler::Around { start, end });
        }
        Ok(())
    }

    /// How many bytes, up to `most`, can be overwritten so that those from `left` stay.
    fn longest_cut(
        &mut self,
        trial: Trial,
        most: usize,
        left: impl Fn(usize) -> (usize, usize),
    ) -> Result<usize> {
        let (mut good, mut bad, mut next) = (0, most + 1, SHORTEST_END);
        while good < next && next < bad {
            let (start, end) = left(next);
            match self.try_filler(trial, Filler::Around { start, end })? {
                None => good = next,
                Some(_) if good == 0 => break,
                Some(_) => bad = next,
            }
            next = good.midpoint(bad);
        }
        self.plan.units[trial.unit].treatment = Treatment::Needed;
        Ok(good)
    }
}
