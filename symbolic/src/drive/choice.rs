//! Chooses the inputs of one step. Random draws nearly always find some. Where they do not, all the
//! values are tried, or if there are too many, the solver is asked.

use std::time::Instant;

use fastrand::Rng;

use super::environment::{Environment, InputRange};
use super::rule::{Rule, StepTerms, StepValues, variable_of};
use crate::Error;
use crate::solver::Solver;
use crate::term::{self, InputVariable, TermNode, TermOperator, TermShape};

const DRAWS: usize = 100;
const MOST_TO_TRY_ALL: u128 = 1 << 12;

pub struct Chooser<'a> {
    pub environment: &'a Environment,
    pub random: Rng,
    pub solver: Solver,
    pub deadline: Instant,
}

fn is_true(nodes: &[TermNode], inputs: &[i64]) -> bool {
    let mut values = Vec::<u128>::with_capacity(nodes.len());
    for node in nodes {
        values.push(match node.shape {
            TermShape::Variable(InputVariable::Length { source }) => {
                inputs[usize::from(source)].cast_unsigned().into()
            }
            shape => term::evaluate(shape, node.bits, |it| {
                (values[it.0 as usize], nodes[it.0 as usize].bits)
            })
            .unwrap_or(node.value),
        });
    }
    values.last() == Some(&1)
}

impl Chooser<'_> {
    /// `None` if no inputs meet the constraints. With a `wish`, they are near it. Otherwise they are random.
    pub fn choose(
        &mut self,
        earlier: &[StepValues],
        wish: Option<&[i64]>,
    ) -> Result<Option<Vec<i64>>, Error> {
        let mut choices = Vec::from_iter(&self.environment.choices);
        if wish.is_some() || choices.is_empty() {
            let any = Vec::from_iter(choices.iter().map(|it| &it.1));
            return self.meet(&self.formula(earlier, &any), earlier, wish);
        }
        while !choices.is_empty() {
            let mut lot = self.random.u64(..choices.iter().map(|it| u64::from(it.0)).sum::<u64>());
            let is_drawn =
                |it: &&(u32, Rule)| lot.checked_sub(it.0.into()).map(|rest| lot = rest).is_none();
            let (_, drawn) = choices.remove(choices.iter().position(is_drawn).unwrap_or(0));
            if let Some(inputs) = self.meet(&self.formula(earlier, &[drawn]), earlier, None)? {
                return Ok(Some(inputs));
            }
        }
        Ok(None)
    }

    /// The ranges, the constraints, and one of `any` if there are some. The last node is the whole.
    fn formula(&self, earlier: &[StepValues], any: &[&Rule]) -> Vec<TermNode> {
        let mut step = StepTerms::new(earlier, &[]);
        let mut whole = step.terms.constant(any.is_empty().into(), 1);
        let rules = any
            .iter()
            .map(|it| (TermOperator::Or, *it))
            .chain(self.environment.constraints.iter().map(|it| (TermOperator::And, it)));
        for (operator, rule) in rules {
            let truth = step.truth_of(rule);
            whole = step.terms.binary(operator, whole, truth);
        }
        for (index, range) in self.environment.inputs.iter().enumerate() {
            let (value, from, to) =
                (step.unknown(index), step.number(range.from), step.number(range.to));
            for (low, high) in [(from, value), (value, to)] {
                let is_outside = step.terms.binary(TermOperator::SignedLess, high, low);
                let is_inside = step.terms.not(is_outside);
                whole = step.terms.binary(TermOperator::And, whole, is_inside);
            }
        }
        step.terms.export([&mut whole].into_iter())
    }

    /// Half the time anywhere in the range, and otherwise near its value in one of `centres` or at an end.
    fn draw(&mut self, centres: &[&[i64]]) -> Vec<i64> {
        let random = &mut self.random;
        let value = |(index, &InputRange { from, to, .. }): (usize, &InputRange)| match (
            random.u8(..16),
            random.choice(centres),
        ) {
            (0, _) => {
                if random.bool() {
                    from
                } else {
                    to
                }
            }
            (1..8, Some(centre)) => {
                let radius = 1 << random.u32(..=to.abs_diff(from).max(1).ilog2().min(62));
                centre[index].saturating_add(random.i64(-radius..=radius)).clamp(from, to)
            }
            _ => random.i64(from..=to),
        };
        self.environment.inputs.iter().enumerate().map(value).collect()
    }

    fn meet(
        &mut self,
        formula: &[TermNode],
        earlier: &[StepValues],
        wish: Option<&[i64]>,
    ) -> Result<Option<Vec<i64>>, Error> {
        if let Some(wish) = wish.filter(|it| is_true(formula, it)) {
            return Ok(Some(wish.into()));
        }
        let centres = Vec::from_iter(earlier.last().map(Vec::as_slice).into_iter().chain(wish));
        let drawn = (0..DRAWS).map(|_| self.draw(&centres)).filter(|it| is_true(formula, it));
        let mut found = Vec::from_iter(drawn.take(if wish.is_some() { DRAWS } else { 1 }));
        let ranges = &self.environment.inputs;
        let count = ranges
            .iter()
            .fold(1u128, |count, it| count.saturating_mul(u128::from(it.to.abs_diff(it.from)) + 1));
        if found.is_empty() && count > MOST_TO_TRY_ALL {
            let near = wish.map_or_else(|| self.draw(&centres), Vec::from);
            let near = Vec::from_iter(
                near.iter().enumerate().map(|(index, it)| (variable_of(index), it.cast_unsigned())),
            );
            let values = self.solver.satisfy(formula, &near, self.deadline)?;
            return Ok(values.map(|all| all.into_iter().map(u64::cast_signed).collect()));
        }
        if found.is_empty() {
            let nth = |mut number: i64| {
                let digit = |it: &InputRange| {
                    let (size, value) = (it.to - it.from + 1, number);
                    number /= size;
                    it.from + value % size
                };
                Vec::from_iter(ranges.iter().map(digit))
            };
            found.extend((0..count as i64).map(nth).filter(|it| is_true(formula, it)));
        }
        let distance = |inputs: &Vec<i64>| {
            inputs
                .iter()
                .zip(wish.unwrap_or_default())
                .map(|(a, b)| u128::from(a.abs_diff(*b)))
                .sum::<u128>()
        };
        Ok(if wish.is_some() {
            found.into_iter().min_by_key(distance)
        } else {
            self.random.choice(found)
        })
    }
}
