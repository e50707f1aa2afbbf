//! Spends the budget on finding the first difference in values.
//!
//! A short run is examined at every statement. In a long one, changed statements come first, then a
//! sparse sample of all. A difference found so is narrowed down among the executions of its
//! statement. What is left of the budget goes to every statement, from the start on.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::session::Direction;
use ttd_trace_format::{Address, ImageId, Position, Tick};

use super::difference::{self, Difference};
use super::noise::{NoiseEvidence, ValueClassifier, ValueRelevance};
use super::probe::{Prober, StatementProbe};
use super::reading::{self, VariablesReading};
use super::replays::{Replays, try_seek};
use super::sampling::{self, SampledRow, SamplingRule};
use super::{Holder, Noise, ValueDivergence, ValueFindings};
use crate::Error;
use crate::code::source_line::{Mention, mentions};
use crate::compare::comparison::Comparison;
use crate::paths::marks::StatementSite;
use crate::runs::progress::Progress;
use crate::runs::side::Side;

/// The points that are read between two looks at what they gave.
const BATCH: usize = 96;
/// A search among the executions of one statement looks at this many at a time.
const WAYS: u64 = 8;
const MOST_NOISE: usize = 8;
/// What opening another process costs of the budget.
const COST_OF_PROCESS: u64 = 50;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ReadingPoint {
    Before,
    After,
    Result,
}

pub struct DifferenceSearch<'a, 'b> {
    comparison: &'a Comparison,
    replays: &'b mut Replays<'a>,
    observations: &'b mut ValueFindings,
    judge: ValueClassifier,
    progress: &'a Progress,
    reach: u64,
    left: u64,
    /// The rows that have been examined.
    seen: FxHashSet<u64>,
    /// The row at which `observations.value` was found.
    culprit: Option<SampledRow>,
}

impl<'a, 'b> DifferenceSearch<'a, 'b> {
    pub fn new(
        comparison: &'a Comparison,
        replays: &'b mut Replays<'a>,
        observations: &'b mut ValueFindings,
        reach: u64,
        progress: &'a Progress,
    ) -> Result<Self, Error> {
        let (judge, left, seen) =
            (ValueClassifier::new(comparison)?, observations.budget, FxHashSet::default());
        Ok(Self {
            comparison,
            replays,
            observations,
            judge,
            progress,
            reach,
            left,
            seen,
            culprit: None,
        })
    }

    pub fn run(mut self) -> Result<(), Error> {
        let focus = [self.comparison.failing.image, self.comparison.passing.image];
        self.judge.outputs_differ = self.observations.output.is_some();
        let mut processes: BTreeMap<(bool, [ImageId; 2]), Vec<usize>> = BTreeMap::new();
        for (index, pair) in self.comparison.alignment.pairs.iter().enumerate() {
            if let [Some(ours), Some(theirs)] = pair.strands {
                let images = [ours.image, theirs.image];
                processes.entry((images != focus, images)).or_default().push(index);
            }
        }
        for (index, ((_, images), pairs)) in processes.into_iter().enumerate() {
            self.left = self.left.saturating_sub(if index > 0 { COST_OF_PROCESS } else { 0 });
            // What a process wrote is its first difference, unless one of its values is earlier.
            let written = self.observations.output.clone();
            self.observations.value =
                written.filter(|it| it.positions[Side::Failing].image == images[Side::Failing]);
            self.search_process(images, &pairs)?;
            if self.observations.value.is_some() {
                break;
            }
        }
        self.observations.value = self.observations.value.take().or(self.observations.output.clone());
        self.observations.parting_noise = self.judge_parting();
        Ok(())
    }

    fn judge_parting(&self) -> Option<Noise> {
        let divergence = self.comparison.divergence.as_ref()?;
        let positions = [divergence.failing.position?, divergence.passing.position?];
        let mentions =
            mentions(&self.comparison.failing.text(&divergence.place).unwrap_or_default());
        let (during, texts) = (positions.map(|at| at..at), ["one way", "another"]);
        match self.judge.judge(&NoiseEvidence {
            during,
            mentions: &mentions,
            numbers: Vec::new(),
            texts,
        }) {
            ValueRelevance::Noise(noise) => Some(noise),
            ValueRelevance::Real | ValueRelevance::Nothing => None,
        }
    }

    fn search_process(&mut self, images: [ImageId; 2], pairs: &[usize]) -> Result<(), Error> {
        let binaries = &self.comparison.pairing.program(Side::Failing).binaries;
        if binaries.iter().all(|own| own.lines().is_none()) {
            return Ok(());
        }
        let at = |tick| Position { image: images[Side::Failing], tick: Tick(tick), pc: Address(0) };
        let whole = at(0)..at(self.reach);
        let (samples, mut is_all) =
            self.choose(pairs, whole.clone(), SamplingRule::Every, self.left)?;
        if is_all {
            self.examine(images, samples)?;
        } else {
            if self.comparison.ran_changed_code() {
                self.sweep(images, pairs, whole.clone(), SamplingRule::Changed, self.left / 2)?;
            }
            self.sweep(images, pairs, whole.clone(), SamplingRule::Sparse, self.left * 2 / 3)?;
            self.narrow(images, pairs)?;
            is_all = self.sweep(images, pairs, whole.clone(), SamplingRule::Every, self.left)?;
        }
        let length = self.comparison.failing.recording.image(images[Side::Failing])?.end_tick();
        let is_cut_short = self.observations.value.is_none() && length > whole.end.tick;
        self.observations.ran_out |= !is_all || is_cut_short;
        Ok(())
    }

    /// Looks between the culprit and the execution of its statement that was last found equal.
    fn narrow(&mut self, images: [ImageId; 2], pairs: &[usize]) -> Result<(), Error> {
        while let Some(culprit) = self.culprit {
            let Some((gap, earlier)) = culprit.gap else { break };
            let Some(start) = self.comparison.alignment.position(culprit.pair, 0, earlier) else {
                break;
            };
            let window = start..Position { tick: culprit.spots[0].tick, ..start };
            if gap == 0 {
                return self
                    .sweep(images, pairs, window, SamplingRule::Every, self.left / 2)
                    .map(drop);
            }
            let choice =
                SamplingRule::Steps { statement: culprit.statement(), step: gap.div_ceil(WAYS) };
            let (samples, _) = self.choose(&[culprit.pair], window, choice, 4 * WAYS)?;
            let again = samples.iter().find(|sample| sample.row == culprit.row).copied();
            self.culprit = again.filter(|it| it.gap.is_some_and(|(less, _)| less < gap));
            self.examine(images, samples)?;
        }
        Ok(())
    }

    /// Returns whether it examined all that it chose before the difference found so far.
    fn sweep(
        &mut self,
        images: [ImageId; 2],
        pairs: &[usize],
        window: Range<Position>,
        choice: SamplingRule,
        allowance: u64,
    ) -> Result<bool, Error> {
        let end = self
            .observations
            .value
            .as_ref()
            .map_or(window.end, |it| it.positions[Side::Failing].min(window.end));
        let limit = allowance.saturating_add(self.seen.len() as u64);
        let (mut samples, is_all) = self.choose(pairs, window.start..end, choice, limit)?;
        samples.retain(|sample| !self.seen.contains(&sample.row));
        let is_all = is_all && samples.len() as u64 <= allowance;
        samples.truncate(allowance as usize);
        let last = samples.last().map(|sample| sample.spots[0].tick);
        self.examine(images, samples)?;
        Ok(is_all
            || self
                .observations
                .value
                .as_ref()
                .is_some_and(|it| Some(it.positions[Side::Failing].tick) < last))
    }

    fn choose(
        &self,
        pairs: &[usize],
        window: Range<Position>,
        choice: SamplingRule,
        limit: u64,
    ) -> Result<(Vec<SampledRow>, bool), Error> {
        let limit = limit.min(u32::MAX.into()) as usize;
        sampling::choose(&self.comparison.alignment, pairs, window, choice, limit, self.progress)
    }

    /// Reads the samples' points in order of time, until it is past a difference.
    fn examine(&mut self, images: [ImageId; 2], samples: Vec<SampledRow>) -> Result<(), Error> {
        let mut prober = Prober::new(self.comparison);
        let mut samples = samples.into_iter().peekable();
        let mut probes: FxHashMap<u64, (StatementProbe, Option<[VariablesReading; 2]>)> =
            FxHashMap::default();
        let mut points: BTreeMap<(Position, u64, ReadingPoint), [Position; 2]> = BTreeMap::new();
        loop {
            let mut batch = Vec::new();
            while batch.len() < BATCH {
                let due = points.first_key_value().map(|((at, ..), _)| at.tick);
                if let Some(sample) =
                    samples.next_if(|it| due.is_none_or(|due| it.spots[0].tick <= due))
                {
                    if self.left == 0 || !self.seen.insert(sample.row) {
                        continue;
                    }
                    self.left -= 1;
                    let Some(probe) = prober.probe(sample)? else { continue };
                    let result = probe.result.map(|at| (at, ReadingPoint::Result));
                    for (at, point) in
                        [(probe.before, ReadingPoint::Before), (probe.after, ReadingPoint::After)]
                            .into_iter()
                            .chain(result)
                    {
                        points.insert((at[0], sample.row, point), at);
                    }
                    probes.insert(sample.row, (probe, None));
                    continue;
                }
                let is_in_time = |at: Position| {
                    self.observations.value.as_ref().is_none_or(|it| at <= it.positions[Side::Failing])
                };
                match points.pop_first().filter(|(_, at)| is_in_time(at[0])) {
                    Some(((_, row, point), at)) => batch.push((row, point, at)),
                    None => break,
                }
            }
            if batch.is_empty() {
                return Ok(());
            }
            let readings = self.read(images, &batch, &probes)?;
            for ((row, point, at), readings) in batch.into_iter().zip(readings) {
                let (Some((probe, before)), Some(readings)) = (probes.get_mut(&row), readings)
                else {
                    continue;
                };
                let differences = match (point, before.take()) {
                    (ReadingPoint::Before, _) => {
                        *before = Some(readings);
                        continue;
                    }
                    (ReadingPoint::After, Some(before)) => {
                        self.observations.examined += 1;
                        self.progress.advance(1)?;
                        difference::made_by(probe, &before, &readings, |line| {
                            self.is_initialised(probe, line)
                        })
                    }
                    (ReadingPoint::After, None) => continue,
                    (ReadingPoint::Result, _) => Vec::from_iter(difference::in_result(&readings)),
                };
                differences.into_iter().try_for_each(|it| self.weigh(probe, at, it))?;
            }
        }
    }

    /// `None` for a point that one of the runs cannot be stopped at.
    fn read(
        &mut self,
        images: [ImageId; 2],
        batch: &[(u64, ReadingPoint, [Position; 2])],
        probes: &FxHashMap<u64, (StatementProbe, Option<[VariablesReading; 2]>)>,
    ) -> Result<Vec<Option<[VariablesReading; 2]>>, Error> {
        let globals = self.replays.globals.clone();
        let [ours, theirs] = self.replays.both(images, |side, session| {
            let side = side as usize;
            let mut order: Vec<usize> = (0..batch.len()).collect();
            order.sort_by_key(|&index| batch[index].2[side]);
            let mut readings: Vec<Option<VariablesReading>> = batch.iter().map(|_| None).collect();
            for index in order {
                let (row, point, at) = batch[index];
                let (probe, before) = &probes[&row];
                if try_seek(session, at[side])? {
                    let in_batch =
                        batch.iter().position(|it| (it.0, it.1) == (row, ReadingPoint::Before));
                    let earlier = in_batch
                        .map_or(before.as_ref().map(|it| &it[side]), |it| readings[it].as_ref());
                    readings[index] = Some(match point {
                        ReadingPoint::Result => reading::result(session)?,
                        _ => reading::around(session, &globals[side], probe, earlier)?,
                    });
                }
            }
            Ok(readings)
        })?;
        Ok(ours.into_iter().zip(theirs).map(|(ours, theirs)| Some([ours?, theirs?])).collect())
    }

    fn is_initialised(&self, probe: &StatementProbe, line: u32) -> bool {
        let site = &probe.statements[0].0;
        let source = site
            .statement
            .line()
            .and_then(|(file, _)| self.comparison.failing.source_in(site.binary.hash(), file));
        let text = source.as_ref().and_then(|source| source.line(line)).unwrap_or_default().trim();
        !(text.starts_with("let ") && text.ends_with(';') && !text.contains('='))
    }

    fn weigh(
        &mut self,
        probe: &StatementProbe,
        at: [Position; 2],
        difference: Difference,
    ) -> Result<(), Error> {
        let Difference { holder, name, leaves, values } = difference;
        let names = |(_, mentions): &&(StatementSite, Vec<Mention>)| {
            mentions.iter().any(|it| it.name() == name)
        };
        let mut statements = probe.statements.iter().rev();
        let (site, _) =
            statements.find(names).or(probe.statements.last()).unwrap_or(&probe.statements[0]);
        let (mut site, mut row, mut mentions) = (site, probe.sample.row, probe.mentions.clone());
        if let (Holder::Argument(_), Some((caller, call))) = (&holder, self.caller(probe, &holder)?)
        {
            mentions = self.mentions_of(call);
            (site, row) =
                if call.key.is_none() { (call, caller) } else { (&probe.statements[0].0, row) };
        }
        let bits =
            leaves.each_ref().map(|leaf| leaf.bits.and_then(|bits| u64::try_from(bits).ok()));
        let words = leaves.each_ref().map(|leaf| leaf.word);
        let numbers = [bits, words].into_iter().filter_map(|[ours, theirs]| Some([ours?, theirs?]));
        let evidence = NoiseEvidence {
            during: [0, 1].map(|side| probe.before[side]..at[side]),
            mentions: &mentions,
            numbers: numbers.collect(),
            texts: [&values[0], &values[1]],
        };
        let verdict = self.judge.judge(&evidence);
        if let ValueRelevance::Noise(noise) = verdict {
            self.judge.taint(&name, &values, noise);
        }
        let (place, row) = (site.place(), Some(row));
        if self.report(
            ValueDivergence {
                place,
                stored_by: None,
                row,
                positions: at,
                holder,
                values: values.map(Into::into),
                noise: None,
            },
            verdict,
        ) {
            self.culprit = Some(probe.sample);
        }
        Ok(())
    }

    /// For an argument: the row and the statement that made the call.
    fn caller(
        &self,
        probe: &StatementProbe,
        holder: &Holder,
    ) -> Result<Option<(u64, &'a StatementSite)>, Error> {
        let alignment = &self.comparison.alignment;
        let depth = probe.sample.spots[0].depth.checked_sub(crate::paths::own_path::OUTERMOST + 1);
        let Some(depth) = depth.filter(|_| matches!(holder, Holder::Argument(_))) else {
            return Ok(None);
        };
        let rows = alignment.rows(probe.sample.row, Direction::Backward, 4, Some(depth))?;
        let call =
            rows.iter().rev().find_map(|row| Some((row.index, row.cells[Side::Failing]?.site)));
        Ok(call.map(|(row, site)| {
            (row, &alignment.own_paths[0].token_meanings.sites[site.0 as usize])
        }))
    }

    fn mentions_of(&self, site: &StatementSite) -> Vec<Mention> {
        mentions(&self.comparison.subject(Side::Failing).text_of(site).unwrap_or_default())
    }

    /// Returns whether it is now the first difference.
    fn report(&mut self, found: ValueDivergence, verdict: ValueRelevance) -> bool {
        let ValueFindings { value, noise, .. } = self.observations;
        let moment = |it: &ValueDivergence| (it.positions[Side::Failing], it.row);
        if value.as_ref().is_some_and(|first| moment(first) <= moment(&found)) {
            return false;
        }
        match verdict {
            ValueRelevance::Real => {
                noise.retain(|it| moment(it) <= moment(&found));
                *value = Some(found);
            }
            ValueRelevance::Noise(kind) => {
                let is_alike = |it: &ValueDivergence| {
                    it.place.source == found.place.source || it.values == found.values
                };
                if noise.len() < MOST_NOISE && !noise.iter().any(is_alike) {
                    noise.push(ValueDivergence { noise: Some(kind), ..found });
                }
            }
            ValueRelevance::Nothing => {}
        }
        verdict == ValueRelevance::Real
    }
}
