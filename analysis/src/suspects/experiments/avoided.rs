//! Evidence from the ways that runs did not go.
//!
//! A cure need not touch the fault: it may only lead the run around it, as by turning off a fast path.
//! That is the usual kind where code is missing. The fault is then among what the failing run did and
//! the mended runs did not.

use rustc_hash::FxHashMap;
use ttd_replayer::machine::{Intervention, Landmark};
use ttd_trace_format::Address;

use super::candidates::ExecutedInstruction;
use super::signs::Cure;
use super::{PassingRun, WhatIfRuns};
use crate::Error;
use crate::paths::executed_code::ExecutedCode;
use crate::suspects::evidence::Sign;
use crate::suspects::gatherer::Gatherer;
use crate::suspects::reason::Reason;
use crate::suspects::spectrum::Tally;

const MOST_CURES: usize = 32;
const MOST_LINES: usize = 1500;
/// Each visit to a landmark costs a stop, so a line that ran more often has none.
const BUSY_LINE: u64 = 1000;
/// The share of the budget that the runs for this may take.
const SHARE: f64 = 0.05;

/// For each indirect jump, the places that it led to.
fn targets_by_jump(code: &ExecutedCode) -> FxHashMap<Address, Vec<Address>> {
    let mut targets = FxHashMap::<_, Vec<_>>::default();
    code.dispatches
        .keys()
        .for_each(|&(jump, target)| targets.entry(jump).or_default().push(target));
    targets
}

impl Gatherer<'_> {
    /// Scores each target of a `switch` as a way that a branch went.
    pub(super) fn note_dispatches(
        &mut self,
        code: &ExecutedCode,
        instructions: &[Vec<ExecutedInstruction<'_>>],
        passing_runs: &[PassingRun<'_>],
    ) {
        let targets = targets_by_jump(code);
        for (line, instructions) in
            instructions.iter().enumerate().filter(|_| !passing_runs.is_empty())
        {
            for &ExecutedInstruction { address, .. } in instructions {
                for &target in targets.get(&address).into_iter().flatten() {
                    let runs = [&self.counted_runs[0]]
                        .into_iter()
                        .chain(passing_runs.iter().map(|it| it.run));
                    let tally = Tally::of(runs, |run| {
                        run == 0
                            || passing_runs[run - 1]
                                .code
                                .dispatches
                                .contains_key(&(address, target))
                    });
                    let reason = (tally.passed < self.tallies[line].passed)
                        .then_some(Reason::BranchDirection(tally));
                    self.lines[line].add(
                        Sign::BranchCoverage,
                        tally.score(self.options.formula),
                        reason,
                    );
                }
            }
        }
    }

    pub(super) fn note_avoided_code(
        &mut self,
        runs: &mut WhatIfRuns<'_>,
        code: &ExecutedCode,
        instructions: &[Vec<ExecutedInstruction<'_>>],
        cures: &[Cure],
    ) -> Result<(), Error> {
        let mut cures = Vec::from_iter(cures);
        cures.sort_by(|a, b| {
            a.candidate.line.cmp(&b.candidate.line).then(b.weight().total_cmp(&a.weight()))
        });
        cures.dedup_by_key(|cure| cure.candidate.line);
        let affordable = runs.budget.work_in(SHARE) / (8 * runs.experimenter.control.cost).max(1);
        cures.sort_by(|a, b| {
            self.lines[b.candidate.line].total().total_cmp(&self.lines[a.candidate.line].total())
        });
        cures.truncate((affordable as usize).clamp(2, MOST_CURES));

        let (targets, hits) = (targets_by_jump(code), &self.counted_runs[0].execution_counts.hits);
        let mut landmarks: Vec<(usize, Landmark)> = Vec::new();
        for line in
            self.likeliest().into_iter().filter(|&line| hits[line] <= BUSY_LINE).take(MOST_LINES)
        {
            landmarks.extend(instructions[line].first().map(|first| (line, first.address.into())));
            for &ExecutedInstruction { address, .. } in &instructions[line] {
                let ways = code.ways_of(address).into_iter().flatten().filter(|way| way.count > 0);
                let nexts = ways
                    .map(|way| way.next)
                    .chain(targets.get(&address).into_iter().flatten().copied());
                landmarks.extend(nexts.map(|next| (line, Landmark { address, next: Some(next) })));
            }
        }
        let pair = |cure: &&Cure| {
            [
                Intervention::none(cure.candidate.intervention.at),
                cure.candidate.intervention.clone(),
            ]
        };
        let outcomes = runs.run(
            &Vec::from_iter(cures.iter().flat_map(pair)),
            &Vec::from_iter(landmarks.iter().map(|it| it.1)),
        )?;

        // For each landmark: how many cures came before it, and how much of it they avoided.
        let mut sums = vec![[0.0; 2]; landmarks.len()];
        for (cure, outcomes) in cures.iter().zip(outcomes.chunks(2)) {
            let [Some(unchanged), Some(mended)] = outcomes else { continue };
            let share = |(&before, &after): (&u32, &u32)| {
                (before > 0).then(|| f64::from(before.saturating_sub(after)) / f64::from(before))
            };
            let shares = unchanged.visits.iter().zip(&mended.visits).map(share);
            for ((line, _), (sum, share)) in landmarks.iter().zip(sums.iter_mut().zip(shares)) {
                if let Some(share) = share.filter(|_| *line != cure.candidate.line) {
                    *sum = [sum[0] + 1.0, sum[1] + share];
                }
            }
        }
        for ((line, landmark), [earlier, avoided]) in landmarks.into_iter().zip(sums) {
            let (evidence, strength) = (&mut self.lines[line], avoided / (earlier + 0.5));
            let sign = if landmark.next.is_some() { Sign::AvoidedWay } else { Sign::AvoidedLine };
            let reason = Reason::Avoided { is_way: landmark.next.is_some(), by: earlier as usize };
            evidence.add(sign, strength, (avoided == earlier).then_some(reason));
        }
        Ok(())
    }
}
