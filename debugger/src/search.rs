//! Saves what a search for an input has found, and describes it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ttd_replayer::recording::describe_ending;
use ttd_symbolic::drive::{DriveReport, DrivenRun, Environment, input_line};
use ttd_symbolic::explain::{CandidateOutcome, FailureExplanation};
use ttd_symbolic::reach::{self, ReachGoal};
use ttd_symbolic::reduce::Reduction;
use ttd_symbolic::{SearchJob, Trial, VariedInput, VariedSource};
use ttd_text::{Untrusted, counted};

use crate::documents::search::{
    Bound, Branch, Candidate, DriveVerdict, Driven, Explained, PairOfTraces, Reached, Reduced,
    ReducedFailure, SavedInput, Signal, Traces, Verdict,
};
use crate::documents::{AsText, Location};

/// Where the input and the traces go.
pub struct OutputFolder {
    path: PathBuf,
    /// The file that the given standard input came from.
    stdin: Option<PathBuf>,
}

impl OutputFolder {
    /// Make it before the search, so that a bad one costs nothing.
    pub fn create(path: &Path, stdin: Option<&Path>) -> Result<Self> {
        std::fs::create_dir_all(path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(Self { path: path.into(), stdin: stdin.map(Into::into) })
    }

    pub fn save_explanation(
        &self,
        job: &SearchJob,
        program: &OsString,
        found: &FailureExplanation,
    ) -> Result<Explained> {
        let failing = self.save_trace(&found.new, "failing.ttd")?;
        let old = found.old.as_ref().map(|it| self.save_trace(it, "old.ttd")).transpose()?;
        let best = found.best();
        let passes = best.is_some_and(|it| it.outcome == CandidateOutcome::Passes);
        let name = if passes { "passing.ttd" } else { "nearest.ttd" };
        let nearest = best.map(|it| self.save_trace(&it.new, name)).transpose()?;
        let candidates = found.candidates.iter().map(|it| Candidate {
            branch: Branch::of(&it.branch, it.method),
            outcome: it.outcome.into(),
            bytes_changed: it.input.distance(&job.seed),
        });
        Ok(Explained {
            input: best.map(|it| self.save_input(job, program, &it.input)).transpose()?,
            branch: best
                .map(|it| Branch::of(found.decisive.as_ref().unwrap_or(&it.branch), it.method)),
            outcome: best.map(|it| it.outcome.into()),
            traces: Traces { failing, passing: nearest.clone().filter(|_| passes), nearest, old },
            candidates: candidates.collect(),
            effort: (&found.effort).into(),
        })
    }

    pub fn save_reach(
        &self,
        job: &SearchJob,
        program: &OsString,
        goal: &ReachGoal,
        report: &reach::ReachReport,
    ) -> Result<Reached> {
        let bounds = job.sources.iter().zip(&job.longest).zip(&report.kept);
        let bound = bounds.map(|((source, &bytes), &kept)| Bound {
            source: source.to_string().into(),
            bytes,
            kept,
        });
        let mut reached = Reached {
            verdict: Verdict::Unknown,
            input: None,
            trace: None,
            position: None,
            reason: None,
            bound: bound.collect(),
            paths: report.paths,
            effort: (&report.effort).into(),
        };
        match &report.verdict {
            reach::Reachability::Reached(run) => {
                reached.verdict = Verdict::Reached;
                reached.input = Some(self.save_input(job, program, &run.input)?);
                reached.trace = Some(self.save_trace(&run.trial, "reached.ttd")?);
                reached.position = Some(AsText(run.position));
            }
            reach::Reachability::Unreachable => {
                reached.verdict = Verdict::Unreachable;
                reached.reason = Some(why_unreachable(&reached, goal).into());
            }
            reach::Reachability::Unknown(reason) => reached.reason = Some(reason.into()),
        }
        Ok(reached)
    }

    pub fn save_reduction(
        &self,
        job: &SearchJob,
        program: &OsString,
        found: Option<&Reduction>,
    ) -> Result<Reduced> {
        let bytes_before = job.seed.size();
        let Some(Reduction { failure, failing, passing, effort, .. }) = found else {
            return Ok(Reduced {
                bytes_before,
                bytes: bytes_before,
                runs: 1,
                complete: true,
                ..Reduced::default()
            });
        };
        let apart = Self { path: self.path.join("passing"), stdin: self.stdin.clone() };
        Ok(Reduced {
            input: Some(self.save_input(job, program, &failing.input)?),
            passing: passing
                .as_ref()
                .map(|it| apart.save_input(job, program, &it.input))
                .transpose()?,
            traces: PairOfTraces {
                failing: Some(self.save_trace(&failing.trial, "failing.ttd")?),
                passing: passing
                    .as_ref()
                    .map(|it| self.save_trace(&it.trial, "passing.ttd"))
                    .transpose()?,
            },
            failure: Some(ReducedFailure {
                location: Location::new(failure.function.as_deref(), failure.location.as_ref()),
                ending: match failure.ending {
                    ttd_trace_format::Ending::Exited(0) => "was refused by the check".into(),
                    ending => describe_ending(ending).into(),
                },
            }),
            bytes_before,
            bytes: failing.input.size(),
            runs: effort.runs,
            complete: !effort.ran_out_of_time,
        })
    }

    /// The inputs of each run go into a file beside its trace, which the program can be given again.
    pub fn save_drive(
        &self,
        environment: &Environment,
        seed: u64,
        report: &DriveReport,
    ) -> Result<Driven> {
        let DriveReport { failing, passing, .. } = report;
        let save = |name: &str, DrivenRun { steps, trial, .. }: &DrivenRun| {
            let lines = steps.iter().map(|it| input_line(&it[..environment.input_count()]));
            let path = self.path.join(format!("{name}.txt"));
            std::fs::write(&path, String::from_iter(lines))
                .with_context(|| format!("cannot write {}", path.display()))?;
            self.save_trace(trial, &format!("{name}.ttd"))
        };
        // It must not take the place of an earlier failure's neighbour.
        let name = if failing.is_some() { "passing" } else { "passed" };
        let traces = PairOfTraces {
            failing: failing.as_ref().map(|it| save("failing", it)).transpose()?,
            passing: passing.as_ref().map(|it| save(name, it)).transpose()?,
        };
        let signals = |run: &DrivenRun| {
            let signal = |(index, name): (usize, &String)| Signal {
                name: name.into(),
                is_wide: environment.is_wide_input(index),
                is_input: index < environment.input_count(),
                values: run.steps.iter().filter_map(|step| step.get(index).copied()).collect(),
            };
            environment.names().iter().enumerate().map(signal).collect()
        };
        Ok(Driven {
            verdict: if failing.is_some() { DriveVerdict::Fail } else { DriveVerdict::Pass },
            step: failing.as_ref().map(|it| it.steps.len()),
            steps: report.first_length,
            reason: failing.as_ref().and_then(|it| Some(it.violation.as_ref()?.to_string().into())),
            seed,
            sequence: failing.as_ref().map(signals).unwrap_or_default(),
            traces,
            runs: report.runs,
            complete: !report.ran_out_of_time,
        })
    }

    fn save_trace(&self, trial: &Trial, name: &str) -> Result<Untrusted> {
        let path = self.path.join(name);
        trial.save(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path.to_string_lossy().into())
    }

    fn save_input(
        &self,
        job: &SearchJob,
        program: &OsString,
        input: &VariedInput,
    ) -> Result<SavedInput> {
        let stdin = job.standard_input(input).map(|it| self.write(job, Path::new("stdin"), it));
        let (stdin, mut files) = (stdin.transpose()?, Vec::new());
        for (number, (source, bytes)) in (1..).zip(job.sources.iter().zip(&input.0)) {
            files.push(match source {
                VariedSource::File(path) => {
                    let name = Path::new(&format!("file{number}"))
                        .join(path.file_name().unwrap_or_default());
                    Some(self.write(job, &name, bytes)?)
                }
                VariedSource::Argument(number) => {
                    self.write(job, Path::new(&format!("arg{number}")), bytes).map(|_| None)?
                }
                VariedSource::StandardInput => None,
            });
        }
        let arguments = job.arguments(input, |index| files[index].clone());
        Ok(SavedInput::new(
            program,
            &arguments,
            stdin,
            &Vec::from_iter(files.into_iter().flatten()),
        ))
    }

    /// The given input may be the result of an earlier search, and is not written over.
    fn write(&self, job: &SearchJob, name: &Path, bytes: &[u8]) -> Result<PathBuf> {
        let files = job.sources.iter().filter_map(|it| match it {
            VariedSource::File(path) => Some(path),
            _ => None,
        });
        let given =
            Vec::from_iter(self.stdin.iter().chain(files).filter_map(|it| it.canonicalize().ok()));
        let mut path = self.path.join(name);
        while path.canonicalize().is_ok_and(|it| given.contains(&it)) {
            path.as_mut_os_string().push(".new");
        }
        let written = std::fs::create_dir_all(path.parent().unwrap_or(&self.path))
            .and_then(|()| std::fs::write(&path, bytes));
        written.with_context(|| format!("cannot write {}", path.display())).map(|()| path)
    }
}

fn why_unreachable(reached: &Reached, goal: &ReachGoal) -> String {
    let each = reached.bound.iter().map(|Bound { source, bytes, kept }| {
        let start =
            if *kept > 0 { format!(" that begins with the same {kept}") } else { String::new() };
        format!("{source} of up to {}{start}", counted(*bytes, "byte"))
    });
    let assuming = if goal.assumptions.is_empty() { "" } else { ", under the assumptions" };
    let paths = counted(reached.paths as usize, "path");
    format!("for any {}{assuming}: {paths}, all closed", Vec::from_iter(each).join(" and "))
}
