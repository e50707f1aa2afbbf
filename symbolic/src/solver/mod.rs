//! Finds the input nearest to a given one on which a decision of its path goes another way.
//!
//! One solver process takes question after question. Nearness is a list of wishes, such
//! as that a byte stays, or at least stays a digit. They are assumed, and given up one by one for as
//! long as the solver names some as the obstacle.

mod neighbour;
pub mod process;
mod slice;
pub mod text;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::RangeInclusive;
use std::time::Instant;

use self::process::SolverProcess;
use self::text::{bits_of, equality, literal, name_of};
use crate::path::{DecisionKind, Path};
use crate::term::{InputVariable, Term, TermNode, TermShape};
use crate::{Error, SearchJob, VariedInput};

/// After so many rounds, all the wishes that are in the way are given up at once.
const CAREFUL_ROUNDS: usize = 24;
const SECOND_CHANCES: usize = 96;

/// A path, after the rules that every input must obey.
pub struct ConstrainedPath {
    pub path: Path,
    /// How many of its decisions are rules.
    pub rules: usize,
}

impl ConstrainedPath {
    pub fn new<'a>(rules: &Path, paths: impl IntoIterator<Item = &'a Path>) -> Self {
        let mut path = rules.clone();
        paths.into_iter().for_each(|it| path.append(it));
        Self { path, rules: rules.decisions.len() }
    }

    pub fn variables_of(&self, term: Term) -> BTreeSet<InputVariable> {
        variables_in(&self.path, &slice::cone(&self.path, [term].into_iter()))
    }
}

#[derive(Clone, Copy)]
pub struct SolverQuestion<'a> {
    pub job: &'a SearchJob,
    pub formula: &'a ConstrainedPath,
    pub input: &'a VariedInput,
    /// A decision, and the values that it may not have. All before it keep theirs. Without it, the
    /// input only has to obey the rules.
    pub change: Option<(usize, &'a [u128])>,
    /// Addresses and sizes before it need not stay.
    pub ignores_pins: bool,
    /// Only changes of one byte are tried, which takes no solver.
    pub is_quick: bool,
}

pub enum SolverAnswer {
    Found(VariedInput),
    Impossible,
    /// The solver gave up, or ran out of time.
    Unknown,
}

pub struct Solver {
    command: String,
    process: Option<SolverProcess>,
}

struct SoftConstraint {
    /// The least is given up first.
    firmness: (u8, bool, std::cmp::Reverse<InputVariable>),
    text: String,
}

impl Solver {
    pub fn start(command: &str) -> Result<Self, Error> {
        Ok(Self { command: command.into(), process: Some(SolverProcess::start(command)?) })
    }

    /// It starts at its first question, if there is one.
    pub fn idle(command: &str) -> Self {
        Self { command: command.into(), process: None }
    }

    /// Values of some variables of 64 bits under which the last of `nodes` is true, or `None` if there are none.
    /// From the lowest up, each bit is as in `wish` if it can be.
    pub fn satisfy(
        &mut self,
        nodes: &[TermNode],
        wish: &[(InputVariable, u64)],
        deadline: Instant,
    ) -> Result<Option<Vec<u64>>, Error> {
        let mut process =
            self.process.take().map_or_else(|| SolverProcess::start(&self.command), Ok)?;
        let terms = (0..nodes.len() as u32).map(Term);
        let formula = text::bound(nodes, terms, &equality(nodes, Term(nodes.len() as u32 - 1), 1));
        let declarations =
            String::from_iter(wish.iter().map(|(variable, _)| text::declaration(*variable)));
        process.tell(&format!("(push 1){declarations}(assert {formula})"));
        let holds =
            |process: &mut SolverProcess| match process.ask("(check-sat)", deadline)?.as_deref() {
                Some("sat") => Ok(true),
                Some("unsat") => Ok(false),
                _ => crate::refuse(
                    "the solver could not tell in time whether the constraints can be met",
                ),
            };
        let mut values = holds(&mut process)?.then(|| Vec::from_iter(wish.iter().map(|it| it.1)));
        for ((variable, _), value) in wish.iter().zip(values.iter_mut().flatten()) {
            for bit in 0..64 {
                let fix = |value: u64| {
                    format!(
                        "(assert (= ((_ extract {bit} {bit}) {}) #b{}))",
                        text::name_of(*variable),
                        value >> bit & 1
                    )
                };
                process.tell(&format!("(push 1){}", fix(*value)));
                *value ^= u64::from(!holds(&mut process)?) << bit;
                process.tell(&format!("(pop 1){}", fix(*value)));
            }
        }
        process.tell("(pop 1)");
        self.process = Some(process);
        Ok(values)
    }

    pub fn solve(
        &mut self,
        question: SolverQuestion<'_>,
        deadline: Instant,
    ) -> Result<SolverAnswer, Error> {
        let SolverQuestion {
            formula: ConstrainedPath { path, rules }, change, ignores_pins, ..
        } = question;

        let holds = |index: &usize| {
            !matches!(
                (path.decisions[*index].kind, ignores_pins),
                (DecisionKind::Goal, _) | (DecisionKind::Pin, true)
            )
        };
        let wanted = Vec::from_iter((0..*rules).chain(change.map(|it| it.0)));
        let mut held =
            slice::related(path, &wanted, (*rules..change.map_or(0, |it| it.0)).filter(holds));
        held.extend(0..*rules);
        let term = |index: usize| path.decisions[index].term;
        let cone = slice::cone(path, held.iter().chain(&wanted).map(|it| term(*it)));
        let variables = variables_in(path, &cone);
        let required = held.iter().map(|it| &path.decisions[*it]).map(|decision| {
            (
                decision.term,
                if decision.kind == DecisionKind::Assumption { 1 } else { path.value_of(decision) },
            )
        });
        match neighbour::find(&question, &cone, &required.clone().collect()) {
            Some(input) => return Ok(SolverAnswer::Found(input)),
            None if question.is_quick => return Ok(SolverAnswer::Unknown),
            None => {}
        }
        let mut process =
            self.process.take().map_or_else(|| SolverProcess::start(&self.command), Ok)?;
        let kept = required.map(|(term, value)| equality(&path.nodes, term, value));
        let refused = change.into_iter().flat_map(|(index, values)| {
            values
                .iter()
                .map(move |it| format!("(not {})", equality(&path.nodes, term(index), *it)))
        });
        let all = format!("(and true true {})", String::from_iter(kept.chain(refused)));
        let mut script = "(push 1)".to_owned();
        script.extend(variables.iter().map(|it| text::declaration(*it)));
        let _ = writeln!(script, "(assert {})", text::bound(&path.nodes, cone.into_iter(), &all));
        script.extend(variables.iter().map(|it| format!("(assert {})\n", domain(&question, *it))));
        process.tell(&script);
        let own = change.map(|it| question.formula.variables_of(term(it.0))).unwrap_or_default();
        let constraints = Vec::from_iter(
            variables.iter().flat_map(|it| constraints(question.input, *it, own.contains(it))),
        );
        log::debug!(
            "asking the solver: variables {}, bytes of SMT-LIB {}",
            variables.len(),
            script.len()
        );
        let Some(values) = satisfy(&mut process, &variables, constraints, deadline)? else {
            log::info!("the solver gave up, or ran out of time");
            return Ok(SolverAnswer::Unknown);
        };
        log::debug!("the solver answered {}", if values.is_some() { "sat" } else { "unsat" });
        process.tell("(pop 1)\n");
        self.process = Some(process);
        Ok(values.map_or(SolverAnswer::Impossible, |it| {
            SolverAnswer::Found(changed(question.input, &variables, it))
        }))
    }
}

fn variables_in(path: &Path, cone: &[Term]) -> BTreeSet<InputVariable> {
    let variable = |term: &Term| {
        if let TermShape::Variable(it) = path.nodes[term.0 as usize].shape {
            Some(it)
        } else {
            None
        }
    };
    cone.iter().filter_map(variable).collect()
}

fn within(variable: InputVariable, least: usize, most: usize) -> String {
    let (name, [least, most]) =
        (name_of(variable), [least, most].map(|it| literal(it as u128, bits_of(variable))));
    format!("(and (bvule {least} {name}) (bvule {name} {most}))")
}

fn domain(
    SolverQuestion { job, input, .. }: &SolverQuestion<'_>,
    variable: InputVariable,
) -> String {
    let (least, most) = match variable {
        InputVariable::Length { source } => match usize::from(source) {
            source if job.is_argument(source) => (input.0[source].len(), input.0[source].len()),
            source => (job.kept[source], job.longest[source]),
        },
        InputVariable::Byte { source, index } => match (usize::from(source), index as usize) {
            (source, index) if index < job.kept[source] => {
                (input.byte(source, index).into(), input.byte(source, index).into())
            }
            (source, _) => (job.is_argument(source).into(), 255),
        },
    };
    within(variable, least, most)
}

/// The kinds of text that a byte belongs to, the narrowest first.
fn classes(byte: u8) -> impl DoubleEndedIterator<Item = RangeInclusive<u8>> {
    let kinds =
        [b'0'..=b'9', b'a'..=b'z', b'A'..=b'Z'].into_iter().filter(move |it| it.contains(&byte));
    let is_text = byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    kinds.chain([b' '..=b'~', b'\t'..=b'~'].into_iter().filter(move |_| is_text))
}

fn constraints(input: &VariedInput, variable: InputVariable, is_own: bool) -> Vec<SoftConstraint> {
    let ranges = match variable {
        InputVariable::Length { source } => {
            let length = input.0[usize::from(source)].len();
            Vec::from_iter(
                [0, 1, 2, 4, 8, 16, 64, 256].map(|it| (length.saturating_sub(it), length + it)),
            )
        }
        InputVariable::Byte { source, index } => {
            let byte = input.byte(source.into(), index as usize);
            let ranges = [byte..=byte].into_iter().chain(classes(byte));
            ranges.map(|it| ((*it.start()).into(), (*it.end()).into())).collect()
        }
    };
    let constraint = |(rank, (least, most))| SoftConstraint {
        firmness: (rank, !is_own, std::cmp::Reverse(variable)),
        text: within(variable, least, most),
    };
    (0..).zip(ranges).map(constraint).collect()
}

/// `None` if the solver does not know; `Some(None)` if there is no solution; or the variables' values.
fn satisfy(
    process: &mut SolverProcess,
    variables: &BTreeSet<InputVariable>,
    constraints: Vec<SoftConstraint>,
    deadline: Instant,
) -> Result<Option<Option<Vec<u128>>>, Error> {
    match process.ask("(check-sat)", deadline)?.as_deref() {
        Some("sat") if variables.is_empty() => return Ok(Some(Some(Vec::new()))),
        Some("sat") => {}
        Some("unsat") => return Ok(Some(None)),
        _ => return Ok(None),
    }
    let script = constraints.iter().enumerate().map(|(index, it)| {
        format!("(declare-fun w{index} () Bool)(assert (=> w{index} {}))\n", it.text)
    });
    process.tell(&script.collect::<String>());
    let mut standing = BTreeSet::from_iter(0..constraints.len());
    let check = |process: &mut SolverProcess, constraints: &BTreeSet<usize>| {
        let names = String::from_iter(constraints.iter().map(|it| format!("w{it} ")));
        // cvc5 refuses an empty list.
        let command = if names.is_empty() {
            "(check-sat)".into()
        } else {
            format!("(check-sat-assuming ({names}))")
        };
        process.ask(&command, deadline)
    };
    for round in 0.. {
        match check(process, &standing)?.as_deref() {
            Some("sat") => break,
            Some("unsat") => {}
            _ => return Ok(None),
        }
        let Some(core) = process.ask("(get-unsat-assumptions)", deadline)? else { return Ok(None) };
        let core = core.split([' ', '(', ')']).filter_map(|it| it.strip_prefix('w')?.parse().ok());
        let core = Vec::from_iter(core.filter(|it| standing.contains(it)));
        let Some(least) = core.iter().map(|&it| constraints[it].firmness).min() else {
            return Ok(None);
        };
        let is_given_up = |it: &&usize| {
            if round < CAREFUL_ROUNDS {
                constraints[**it].firmness == least
            } else {
                constraints[**it].firmness.0 == least.0
            }
        };
        core.iter().filter(is_given_up).for_each(|it| _ = standing.remove(it));
    }
    // A solver may name more obstacles than there are, so each that was given up gets a second chance.
    let mut lost = Vec::from_iter((0..constraints.len()).filter(|it| !standing.contains(it)));
    lost.sort_by_key(|&it| {
        (constraints[it].firmness.0, std::cmp::Reverse(constraints[it].firmness))
    });
    let mut is_solved = true;
    for constraint in lost.into_iter().take(SECOND_CHANCES) {
        standing.insert(constraint);
        let Some(answer) = check(process, &standing)? else { return Ok(None) };
        is_solved = answer == "sat";
        standing.retain(|it| is_solved || *it != constraint);
    }
    if !is_solved && check(process, &standing)?.as_deref() != Some("sat") {
        return Ok(None);
    }
    let names = String::from_iter(variables.iter().map(|it| name_of(*it) + " "));
    let values =
        process.ask(&format!("(get-value ({names}))"), deadline)?.map(|it| text::numbers(&it));
    Ok(values.filter(|it| it.len() == variables.len()).map(Some))
}

/// Lengths come first among the variables.
fn changed(
    input: &VariedInput,
    variables: &BTreeSet<InputVariable>,
    values: Vec<u128>,
) -> VariedInput {
    let mut input = input.clone();
    for (variable, value) in variables.iter().zip(values) {
        match *variable {
            InputVariable::Length { source } => {
                input = input.resized(source.into(), value as usize)
            }
            InputVariable::Byte { source, index } => {
                input.0[usize::from(source)]
                    .get_mut(index as usize)
                    .into_iter()
                    .for_each(|it| *it = value as u8);
            }
        }
    }
    input
}
