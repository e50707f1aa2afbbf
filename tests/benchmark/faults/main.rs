//! `cargo bench --bench faults [-- STAGE]`: how `ttd diff` ranks faults planted in real programs.
//!
//! `README.md` has the method. Neither a miss nor a time fails the benchmark.

mod answer;
mod case;
#[path = "../crates_io.rs"]
mod crates_io;
mod diagnose;
mod fit;
mod logit;
mod mutation;
mod plant;
mod program;
mod ranks;
mod report;
mod suites;
mod table;
mod weights_file;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};

use answer::{Answer, EvidenceNames};
use case::Case;
use fit::Tuning;
use program::Half;

const WEIGHTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/analysis/src/suspects/weights.toml");

/// Without a stage, plants, diagnoses and reports.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    stage: Option<Stage>,
    /// Where the cases and their answers are kept
    #[arg(long, global = true, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/faults"))]
    folder: PathBuf,
    /// Only the programs of this half
    #[arg(long, global = true)]
    half: Option<Half>,
    /// Only these programs or cases, such as `lua,zlib-03`
    #[arg(long, global = true, value_delimiter = ',', value_name = "NAMES")]
    only: Vec<String>,
    /// Decides the inputs and the faults
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    /// The name of a set of answers, so that several can be kept
    #[arg(long, global = true, default_value = "latest")]
    label: String,
    /// Another --folder, whose tuning half is fitted to as well
    #[arg(long, global = true, value_name = "FOLDER")]
    also: Vec<PathBuf>,
    /// The strength of the L2 regularisation
    #[arg(long, global = true, default_value_t = 1.5)]
    penalty: f64,
    #[command(flatten)]
    diagnose: diagnose::Options,
    /// Cargo passes this to every benchmark.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Stage {
    /// Builds the faulty programs that are not there yet
    Plant,
    /// Records and diffs each case, and keeps the answer
    Diagnose,
    /// Runs `ttd test` on the cases that have a suite, and prints its ranks beside those of `diagnose`
    Suites,
    /// Prints Markdown tables of the answers
    Report {
        /// Also a row for each case
        #[arg(long)]
        cases: bool,
    },
    /// Fits the weights of the evidence to the answers of the tuning half
    Fit {
        /// Rewrites the weights in FILE [default: those of the ranking]
        #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = WEIGHTS)]
        write: Option<PathBuf>,
    },
}

fn main() -> Result<()> {
    let options = Options::parse();
    ensure!(options.penalty > 0.0, "--penalty must be above zero");
    match &options.stage {
        Some(Stage::Plant) => options.plant(),
        Some(Stage::Diagnose) => options.diagnose(),
        Some(Stage::Suites) => suites::compare(
            &options.chosen_cases()?,
            &options.folder,
            &options.label,
            &options.diagnose,
        ),
        Some(Stage::Report { cases }) => options.report(*cases),
        Some(Stage::Fit { write }) => options.fit(write.as_deref()),
        None => {
            options.plant().and_then(|()| options.diagnose()).and_then(|()| options.report(false))
        }
    }
}

impl Options {
    fn is_in_half(&self, half: Half) -> bool {
        self.half.is_none_or(|chosen| chosen == half)
    }

    fn is_chosen(&self, case: &Case) -> bool {
        let is_named = |name: &String| *name == case.name || *name == case.program;
        self.is_in_half(case.half) && (self.only.is_empty() || self.only.iter().any(is_named))
    }

    fn chosen_cases(&self) -> Result<Vec<Case>> {
        let mut cases = case::all(&self.folder)?;
        cases.retain(|case| self.is_chosen(case));
        for name in &self.only {
            let exists = cases.iter().any(|case| [&case.name, &case.program].contains(&name));
            ensure!(exists, "{name} is not among the planted cases of the chosen half");
        }
        ensure!(!cases.is_empty(), "no such cases have been planted");
        Ok(cases)
    }

    fn plant(&self) -> Result<()> {
        let mut programs = program::all()?;
        programs.retain(|program| {
            let is_named = |name: &String| {
                *name == program.name
                    || name.rsplit_once('-').is_some_and(|it| it.0 == program.name)
            };
            self.is_in_half(program.half)
                && (self.only.is_empty() || self.only.iter().any(is_named))
        });
        ensure!(!programs.is_empty(), "there is no such program");
        fs::create_dir_all(&self.folder)?;
        let folder = fs::canonicalize(&self.folder)?;
        programs.iter().try_for_each(|program| {
            plant::plant(program, &folder, self.seed)
                .with_context(|| format!("cannot plant faults in {}", program.name))
        })
    }

    fn diagnose(&self) -> Result<()> {
        diagnose::diagnose(&self.chosen_cases()?, &self.label, &self.diagnose)
    }

    fn answers(&self, cases: Vec<Case>, names: &mut EvidenceNames) -> Result<Vec<Answer>> {
        let count = cases.len();
        let answers =
            cases.into_iter().filter_map(|it| Answer::load(it, &self.label, names).transpose());
        let answers = answers.collect::<Result<Vec<_>>>()?;
        if answers.len() < count {
            eprintln!(
                "{} of {count} cases have no answer, and are left out.",
                count - answers.len()
            );
        }
        for answer in &answers {
            if let Some(error) = &answer.attempt.error {
                eprintln!("{} counts as a miss: {error}", answer.case.name);
            }
        }
        Ok(answers)
    }

    fn further_tuning_cases(&self) -> Result<Vec<Case>> {
        let folders =
            self.also.iter().map(|folder| case::all(folder)).collect::<Result<Vec<_>>>()?;
        Ok(folders.into_iter().flatten().filter(|case| case.half == Half::Tuning).collect())
    }

    fn report(&self, lists_cases: bool) -> Result<()> {
        let mut names = EvidenceNames::default();
        let answers = self.answers(self.chosen_cases()?, &mut names)?;
        ensure!(!answers.is_empty(), "there are no answers: run `diagnose` first");
        // Whatever is reported on, weights are fitted to the whole tuning half.
        let mut others = case::all(&self.folder)?;
        others.retain(|case| case.half == Half::Tuning && !self.is_chosen(case));
        others.extend(self.further_tuning_cases()?);
        let others = self.answers(others, &mut names)?;
        report::print_summary(
            &answers,
            &Tuning::new(answers.iter().chain(&others), &names, self.penalty),
        );
        if lists_cases {
            report::print_cases(&answers);
        }
        Ok(())
    }

    fn fit(&self, write_to: Option<&Path>) -> Result<()> {
        let (mut cases, mut names) = (self.chosen_cases()?, EvidenceNames::default());
        cases.retain(|case| case.half == Half::Tuning);
        cases.extend(self.further_tuning_cases()?);
        let answers = self.answers(cases, &mut names)?;
        fit::fit(&Tuning::new(&answers, &names, self.penalty), write_to)
    }
}
