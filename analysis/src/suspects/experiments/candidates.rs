//! The changes that are worth a what-if run.

use rustc_hash::FxHashSet;
use ttd_replayer::flow::BlockExit;
use ttd_replayer::machine::{Alteration, Intervention};
use ttd_replayer::session::{Session, SessionError};
use ttd_trace_format::{Address, Position};

use super::PassingRun;
use crate::Error;
use crate::code::source_line;
use crate::code::statement::Statement;
use crate::paths::executed_code::{ExecutedBlock, ExecutedCode};
use crate::runs::side::Side;
use crate::suspects::evidence::Sign;
use crate::suspects::gatherer::Gatherer;
use crate::suspects::mutation::{Change, Code, Mutator, StackVariables};
use crate::suspects::values::UnusualValue;

/// Of all the flips of one way of a branch together, and of a value from a passing run.
const FLIP_PLAUSIBILITY: f64 = 0.8;
const VALUE_PLAUSIBILITY: f64 = 1.0;
/// Only so plausible changes are made to several instructions at once, and at most so many of a line.
const LEAST_JOINED: f64 = 0.25;
const MOST_JOINED: usize = 1000;
/// Each takes a seek.
const MOST_ODD_VALUES: usize = 12;

#[derive(Clone, Copy)]
pub struct ExecutedInstruction<'a> {
    pub address: Address,
    /// The block that ran it first, and its index there.
    pub executed: &'a ExecutedBlock,
    index: usize,
}

#[derive(Clone)]
pub struct Candidate {
    /// The statement, by its index in the failing run's table of counts.
    pub line: usize,
    /// Of the instructions that it changes.
    pub addresses: Vec<Address>,
    pub change: Change,
    pub plausibility: f64,
    pub column: u16,
    pub intervention: Intervention,
    /// How many of the passing runs that can be changed executed that instruction.
    pub passing_runs: usize,
}

impl Candidate {
    /// When it would first matter to a run.
    pub fn start_in(&self, code: &ExecutedCode) -> Option<Position> {
        self.addresses.iter().filter_map(|&address| code.before_first(address)).min()
    }
}

/// One token can be several instructions, if it is inlined, generic or optimised. These candidates
/// change them all at once.
fn joined(of_line: &[Candidate], passing_runs: &[PassingRun<'_>]) -> Vec<Candidate> {
    let is_usable =
        |it: &&Candidate| it.plausibility >= LEAST_JOINED && it.intervention.repetition.is_none();
    let mut groups: Vec<Candidate> = Vec::new();
    for candidate in of_line.iter().filter(is_usable).take(MOST_JOINED) {
        let is_alike = |it: &&mut Candidate| {
            it.column == candidate.column && it.change.is_like(&candidate.change)
        };
        match groups.iter_mut().find(is_alike) {
            Some(group) if !group.addresses.contains(&candidate.addresses[0]) => {
                group.addresses.extend(&candidate.addresses);
                group.intervention.at = group.intervention.at.min(candidate.intervention.at);
                group
                    .intervention
                    .alterations
                    .extend(candidate.intervention.alterations.iter().cloned());
            }
            Some(_) => {}
            None => groups.push(candidate.clone()),
        }
    }
    groups.retain(|group| group.addresses.len() > 1);
    for group in &mut groups {
        group.passing_runs =
            passing_runs.iter().filter(|it| group.start_in(&it.code).is_some()).count();
    }
    groups
}

impl Gatherer<'_> {
    pub(super) fn instructions_by_line<'c>(
        &self,
        code: &'c ExecutedCode,
    ) -> Vec<Vec<ExecutedInstruction<'c>>> {
        let program = self.counted_runs[0].peer.pairing.program(Side::Failing);
        let (mut by_line, mut seen) = (vec![Vec::new(); self.lines.len()], FxHashSet::default());
        for executed in &code.blocks {
            let (loaded, block) = (&code.binaries[executed.binary], executed.block);
            let Some(own) = program.find(loaded.binary.hash()) else { continue };
            let is_branch = !matches!(block.exit, BlockExit::Onward | BlockExit::Event);
            let whole =
                Statement::Code { binary: own.binary.hash(), address: loaded.to_file(block.last) };
            let instructions =
                Code(loaded).from(block.start).take_while(|it| it.address() < block.end);
            for (index, decoded) in instructions.enumerate() {
                let line = match own.lines() {
                    Some(table) => {
                        let row = table
                            .row_at(loaded.to_file(decoded.address()))
                            .filter(|it| own.owns_row(it));
                        row.and_then(|row| {
                            self.line_of(Some((table.path(row.file).clone(), row.line)))
                        })
                    }
                    None => self.counted_runs[0]
                        .coverage
                        .indexes
                        .get(&whole)
                        .copied()
                        .filter(|_| is_branch),
                };
                if let Some(line) = line.filter(|_| seen.insert(decoded.address())) {
                    by_line[line].push(ExecutedInstruction {
                        address: decoded.address(),
                        executed,
                        index,
                    });
                }
            }
        }
        by_line
    }

    /// Those of the likeliest lines, until there are `most`.
    pub(super) fn candidates(
        &self,
        session: &Session,
        code: &ExecutedCode,
        by_line: &[Vec<ExecutedInstruction<'_>>],
        passing_runs: &[PassingRun<'_>],
        most: usize,
    ) -> Vec<Candidate> {
        let starts = FxHashSet::from_iter(code.blocks.iter().map(|it| it.block.start));
        let mut stack_variables = StackVariables::new(session.snapshot().program());
        let mut candidates = Vec::new();
        for line in self.likeliest() {
            let evidence = &self.lines[line];
            if candidates.len() >= most {
                break;
            } else if evidence.is_blameless() || evidence.has(Sign::Punctuation) {
                continue;
            }
            let prints = self.text(line).is_some_and(|text| source_line::prints(&text));
            let (mut variables, first_of_line) = (None, candidates.len());
            for &ExecutedInstruction { address, executed, index } in &by_line[line] {
                let loaded = &code.binaries[executed.binary];
                let block = Vec::from_iter(Code(loaded).from(executed.block.start).take(index + 1));
                let linked = loaded.to_file(address);
                let passing_runs = passing_runs
                    .iter()
                    .filter(|it| it.code.before_first(address).is_some())
                    .count();
                let entry = loaded.binary.function_around(linked).map(|function| function.start);
                let body = entry
                    .zip(loaded.binary.portable_module())
                    .map(|(entry, elf)| elf.after_prologue(entry));
                let is_prologue = evidence.has(Sign::OpensFunction) && Some(linked) < body;
                // Only a passing run can tell a mended answer from one that is merely printed differently.
                let Some(at) = code
                    .before_first(address)
                    .filter(|_| !is_prologue && (!prints || passing_runs > 0))
                else {
                    continue;
                };
                let entry = loaded.to_runtime(entry.unwrap_or(linked));
                let ways = code.ways_of(address);
                let mutator = Mutator {
                    code: Code(loaded),
                    block: &block,
                    index,
                    variables: variables.get_or_insert_with(|| stack_variables.at(entry, address)),
                    ways: ways.map_or([false; 2], |ways| ways.each_ref().map(|way| way.count > 0)),
                    is_before_join: starts.contains(&block[index].next()),
                    found: Vec::new(),
                };
                candidates.extend(mutator.mutate().into_iter().map(|it| Candidate {
                    line,
                    addresses: vec![address],
                    change: it.change,
                    plausibility: it.plausibility,
                    column: it.column,
                    intervention: Intervention {
                        at,
                        alterations: it.alterations,
                        repetition: it.repetition,
                    },
                    passing_runs,
                }));
                for way in ways.into_iter().flatten().filter(|way| way.count > 0 && !prints) {
                    let last = Some(way.last).filter(|last| way.sample.last() != Some(last));
                    for (number, tick) in way.sample.iter().copied().chain(last).enumerate() {
                        let position = Position { tick, pc: address, ..at };
                        let is_end = number == 0 || tick == way.last;
                        let rivals = if is_end {
                            (way.count as f64).sqrt().min(4.0)
                        } else {
                            way.count as f64
                        };
                        candidates.push(Candidate {
                            line,
                            addresses: vec![address],
                            change: Change::Flip(position),
                            plausibility: FLIP_PLAUSIBILITY / rivals,
                            column: 0,
                            intervention: Intervention::once(
                                position,
                                vec![Alteration::FlipBranch],
                            ),
                            passing_runs,
                        });
                    }
                }
            }
            let joined = joined(&candidates[first_of_line..], passing_runs);
            candidates.extend(joined);
        }
        candidates
    }

    /// Puts the values of passing runs in the place of the oddest ones.
    pub(super) fn value_candidates(
        &self,
        session: &mut Session,
        odd_values: &[UnusualValue],
    ) -> Result<Vec<Candidate>, Error> {
        let odd_values = odd_values.iter().filter(|it| !self.lines[it.line].is_blameless());
        let (mut odd_values, mut candidates) =
            (Vec::from_iter(odd_values.take(MOST_ODD_VALUES)), Vec::new());
        odd_values.sort_by_key(|it| it.position);
        for UnusualValue { line, position, odd, usual, .. } in odd_values {
            session.seek(*position)?;
            let value = match session.view()?.evaluate(&session.frame()?, &odd.name) {
                Err(SessionError::Expression { .. }) => continue,
                value => value?,
            };
            let Some(memory) = value.memory().filter(|_| value.bit_field().is_none()) else {
                continue;
            };
            candidates.extend(usual.iter().map(|(bits, text)| {
                let bytes = bits
                    .to_le_bytes()
                    .into_iter()
                    .take((memory.end - memory.start) as usize)
                    .collect();
                Candidate {
                    line: *line,
                    addresses: vec![position.pc],
                    change: Change::Value {
                        name: odd.name.clone(),
                        value: text.clone(),
                        position: *position,
                    },
                    plausibility: VALUE_PLAUSIBILITY,
                    column: 0,
                    intervention: Intervention::once(
                        *position,
                        vec![Alteration::Write { address: memory.start, bytes }],
                    ),
                    passing_runs: 0,
                }
            }));
        }
        Ok(candidates)
    }
}
