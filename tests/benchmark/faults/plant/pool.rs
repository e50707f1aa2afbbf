//! A program's inputs with their right outputs, and the draw of a case's runs from them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::build::{Build, write_with_parents};
use super::coverage::Coverage;
use super::grammar::Grammar;
use super::line_table::Line;
use super::run::{Outcome, run};
use crate::program::{Judge, Program};

pub const INPUTS: usize = 80;
const PASSING_RUNS: usize = 20;
/// How often the failing run must fail again in the same way.
const REPEATS: usize = 8;

pub type Variables<'a> = [(&'a str, &'a OsStr)];

const MOST_ATTEMPTS: usize = 4;

pub struct Pool {
    folder: PathBuf,
    judge: Judge,
    expected: Vec<Vec<u8>>,
    /// For each line with code, the inputs that execute it without a fault.
    pub inputs_of_line: BTreeMap<Line, Vec<usize>>,
}

pub struct Draw {
    pub failing: usize,
    pub failure: Outcome,
    pub passing: Vec<usize>,
}

/// The files of an input, and of its right output.
pub fn files(input: usize) -> [String; 2] {
    [format!("inputs/{input:02}"), format!("expected/{input:02}")]
}

impl Pool {
    /// `build` must hold the program without a fault.
    pub fn new(program: &Program, build: &Build, rng: &mut Rng) -> Result<Self> {
        let grammar = fs::read_to_string(program.folder.join("inputs.grammar"))?;
        let (grammar, folder) = (Grammar::parse(&grammar)?, &build.folder);
        let coverage = Coverage::new(folder, &build.paths())?;
        let mut pool = Self {
            folder: folder.clone(),
            judge: program.judge,
            expected: Vec::new(),
            inputs_of_line: coverage
                .lines_with_code()
                .into_iter()
                .map(|it| (it, Vec::new()))
                .collect(),
        };
        for input in 0..INPUTS {
            let [file, expected] = files(input);
            // A grammar may now and then generate an input that the program rightly refuses.
            let mut attempts = 0;
            let output = loop {
                write_with_parents(&folder.join(&file), grammar.generate(rng)?)?;
                let Outcome { status, output } =
                    run(folder, &["./prog".into(), file.clone()], &[])?;
                attempts += 1;
                if status.success() {
                    break output;
                }
                ensure!(attempts < MOST_ATTEMPTS, "without a fault, {file} ends with {status}");
            };
            write_with_parents(&folder.join(expected), &output)?;
            pool.expected.push(output);
            let (again, lines) = coverage.measure(&pool.command(input), |_| true)?;
            ensure!(pool.passes(input, &again), "without a fault, {file} fails its second run");
            for line in lines {
                pool.inputs_of_line.entry(line).or_default().push(input);
            }
        }
        let outputs = BTreeSet::from_iter(&pool.expected).len();
        ensure!(outputs >= INPUTS * 3 / 4, "the inputs have only {outputs} different outputs");
        Ok(pool)
    }

    pub fn command(&self, input: usize) -> Vec<String> {
        let [file, expected] = files(input);
        let expected = Some(expected).filter(|_| self.judge == Judge::Assertions);
        ["./prog".into(), file].into_iter().chain(expected).collect()
    }

    /// The input's line in a list for `ttd record --each`.
    pub fn list_line(&self, input: usize) -> String {
        let separator = if self.judge == Judge::Output { " => " } else { " " };
        files(input).join(separator) + "\n"
    }

    fn passes(&self, input: usize, outcome: &Outcome) -> bool {
        outcome.status.success()
            && (self.judge == Judge::Assertions || outcome.output == self.expected[input])
    }

    /// Draws a failing input and the passing ones for the `prog` that is built now, if there are
    /// such and none that was tried hangs. Only the inputs that are `reaching` the fault can fail.
    pub fn draw(
        &self,
        reaching: &[usize],
        variables: &Variables,
        mut rng: Rng,
    ) -> Result<Option<Draw>> {
        let run = |input| run(&self.folder, &self.command(input), variables);
        let (mut reaching, mut all) = (reaching.to_vec(), Vec::from_iter(0..INPUTS));
        rng.shuffle(&mut reaching);
        rng.shuffle(&mut all);
        let mut first_failure = None;
        for input in reaching {
            let outcome = run(input)?;
            if !self.passes(input, &outcome) {
                first_failure = Some((input, outcome));
                break;
            }
        }
        let Some((failing, failure)) = first_failure.filter(|(_, it)| !it.hung()) else {
            return Ok(None);
        };
        let mut passing = Vec::new();
        for input in all {
            let outcome = run(input)?;
            if outcome.hung() {
                break;
            }
            passing.extend(self.passes(input, &outcome).then_some(input));
            if passing.len() == PASSING_RUNS {
                return Ok(Some(Draw { failing, failure, passing }));
            }
        }
        Ok(None)
    }

    /// Whether each run ends as it did, wherever the stack and the heap are.
    pub fn repeats(&self, draw: &Draw) -> Result<bool> {
        let run = |input, shift: usize| {
            let padding = "x".repeat(shift * 200);
            run(&self.folder, &self.command(input), &[("PADDING", padding.as_ref())])
        };
        for shift in 1..=REPEATS {
            if run(draw.failing, shift)? != draw.failure {
                return Ok(false);
            }
        }
        for (&input, shift) in draw.passing.iter().flat_map(|input| [(input, 1), (input, 2)]) {
            if !self.passes(input, &run(input, shift)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
