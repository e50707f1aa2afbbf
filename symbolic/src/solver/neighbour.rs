//! Tries changing one byte, by working the terms out. That answers most questions, with an input that
//! none is nearer than, and takes no longer for arithmetic that would keep a solver busy for minutes.

use rustc_hash::FxHashMap;

use super::{SolverQuestion, classes};
use crate::VariedInput;
use crate::term::{InputVariable, Term, TermNode, TermShape, evaluate};

/// How many terms may be worked out for one question.
const BUDGET: usize = 10_000_000;

struct TermValues<'a> {
    nodes: &'a [TermNode],
    values: Vec<u128>,
}

impl TermValues<'_> {
    fn update(&mut self, term: Term) -> u128 {
        let TermNode { shape, bits, .. } = self.nodes[term.0 as usize];
        let value = evaluate(shape, bits, |it| {
            (self.values[it.0 as usize], self.nodes[it.0 as usize].bits)
        });
        self.values[term.0 as usize] = value.unwrap_or(self.values[term.0 as usize]);
        self.values[term.0 as usize]
    }
}

/// `cone` has the nodes of the `kept` terms, which must have those values, and of the one to change.
pub fn find(
    question: &SolverQuestion<'_>,
    cone: &[Term],
    kept: &FxHashMap<Term, u128>,
) -> Option<VariedInput> {
    let SolverQuestion { job, formula, input, change, .. } = *question;
    let (nodes, (index, refused)) = (&formula.path.nodes[..], change?);
    let changed = formula.path.decisions[index].term;
    let is_right = |term: Term, value: u128| {
        kept.get(&term).is_none_or(|it| *it == value)
            && !(term == changed && refused.contains(&value))
    };
    let mut now = TermValues { nodes, values: nodes.iter().map(|it| it.value).collect() };
    for &term in cone {
        now.values[term.0 as usize] = match nodes[term.0 as usize].shape {
            TermShape::Variable(InputVariable::Byte { source, index }) => {
                input.byte(source.into(), index as usize).into()
            }
            TermShape::Variable(InputVariable::Length { source }) => {
                input.0[usize::from(source)].len() as u128
            }
            _ => now.update(term),
        };
        (term == changed || is_right(term, now.values[term.0 as usize])).then_some(())?;
    }
    let (original, mut work) = (now.values.clone(), 0);
    let mut best: Option<(usize, VariedInput)> = None;
    for variable in formula.variables_of(changed).into_iter().rev() {
        let InputVariable::Byte { source, index } = variable else { continue };
        let (source, index) = (usize::from(source), index as usize);
        let Some(&old) = input.0[source].get(index).filter(|_| index >= job.kept[source]) else {
            continue;
        };
        let (mut depends, mut dependents) = (vec![false; nodes.len()], Vec::new());
        for &term in cone {
            let shape = nodes[term.0 as usize].shape;
            depends[term.0 as usize] = shape == TermShape::Variable(variable)
                || shape.operands().any(|it| depends[it.0 as usize]);
            dependents.extend(depends[term.0 as usize].then_some(term));
        }
        work += cone.len();
        let rank = |new: u8| classes(old).rev().take_while(|it| it.contains(&new)).count();
        let mut candidates =
            Vec::from_iter((u8::from(job.is_argument(source))..=255).filter(|it| *it != old));
        candidates.retain(|it| best.as_ref().is_none_or(|best| rank(*it) > best.0));
        candidates.sort_by_key(|it| (std::cmp::Reverse(rank(*it)), it.abs_diff(old), *it < old));
        let mut works = |new: &u8| {
            dependents.iter().all(|&term| {
                work += 1;
                now.values[term.0 as usize] = (*new).into();
                work < BUDGET && is_right(term, now.update(term))
            })
        };
        if let Some(new) = candidates.into_iter().find(&mut works) {
            let mut found = input.clone();
            found.0[source][index] = new;
            best = Some((rank(new), found));
        }
        if work >= BUDGET {
            break;
        }
        dependents.iter().for_each(|it| now.values[it.0 as usize] = original[it.0 as usize]);
    }
    best.map(|it| it.1)
}
