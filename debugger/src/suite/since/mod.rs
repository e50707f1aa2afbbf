//! `--since REV`: runs the failed tests on an older revision, and finds the hunks that break them.
//!
//! The revision is written to a scratch `tree`, where a `build` makes its programs. Each trial of the
//! search makes some of the hunks there, builds again, and runs the test natively.

mod build;
mod git;
mod tree;

use std::time::Duration;

use anyhow::{Context, Result};
use ttd_history::{HunkId, minimise};
use ttd_replayer::recording::Recording;
use ttd_suites::{TestProgram, TestVerdict};

use self::build::ScratchBuild;
pub(super) use self::git::Revision;
use self::tree::ScratchTree;
use super::recorder::{duration, has_failed};
use super::{Case, Work};
use crate::documents::test::Change;

/// Each is a build.
const MOST_TRIALS: usize = 60;
const MOST_NARROWED: usize = 3;

struct OlderBuilds<'a> {
    work: &'a Work<'a>,
    revision: &'a Revision,
    tree: ScratchTree,
    build: ScratchBuild<'a>,
}

/// A case whose test passes on the revision.
struct Regression<'a> {
    case: &'a mut Case,
    /// The hunks that the revision was given so as to have the test.
    base: Vec<HunkId>,
    usual: Duration,
}

impl Work<'_> {
    pub(super) fn compare_with(&self, revision: &Revision, cases: &mut [Case]) -> Result<()> {
        let is_wanted = |case: &&mut Case| !case.lines.is_empty() && case.passing.is_empty();
        let mut left = Vec::from_iter(cases.iter_mut().filter(is_wanted));
        let Some(first) = left.first() else { return Ok(()) };
        self.progress.announce(format!("building {}", revision.name));
        let tree = ScratchTree::new(revision, self.run.launcher.scratch_path("since"))?;
        anyhow::ensure!(!tree.hunks().is_empty(), "no file differs from {}", revision.name);
        let build = ScratchBuild::new(self.run, self.program_of(first.test), &tree)?;
        let mut older = OlderBuilds { work: self, revision, tree, build };

        let (mut regressions, mut trouble) = (Vec::new(), None);
        for base in older.tree.bases() {
            if left.is_empty() {
                break;
            }
            older.tree.apply(&base)?;
            for case in std::mem::take(&mut left) {
                match older.record(case) {
                    Ok(Some(run)) if has_failed(&run) => {
                        case.notes.push(format!(
                            "It fails on {} too, so give an older --since.",
                            revision.name
                        ));
                    }
                    Ok(Some(run)) => {
                        let usual = duration(&run);
                        case.passing.push((revision.name.clone(), run));
                        regressions.push(Regression { case, base: base.clone(), usual });
                    }
                    lack => {
                        trouble = trouble.or(lack.err());
                        left.push(case);
                    }
                }
            }
        }
        for case in left {
            case.notes.push(match &trouble {
                Some(error) => format!("It cannot be built on {}: {error:#}.", revision.name),
                None => format!("{} has no such test.", revision.name),
            });
        }
        for _ in 0..MOST_NARROWED {
            older.narrow(&mut regressions)?;
        }
        Ok(())
    }
}

impl OlderBuilds<'_> {
    /// The program of a case's test in the tree as it is now, if it has that test.
    fn program(&mut self, case: &Case) -> Result<Option<TestProgram>> {
        let (test, launcher) = (&self.work.run.suite.tests[case.test], &self.work.run.launcher);
        let Some(program) = self.build.program(&self.tree, &test.program)? else { return Ok(None) };
        Ok(program.has_test(launcher, &test.name)?.then_some(program))
    }

    fn record(&mut self, case: &Case) -> Result<Option<Recording>> {
        let Some(program) = self.program(case)? else { return Ok(None) };
        let mut attempt = self
            .work
            .attempt(&program, program.only(&[&self.work.run.suite.tests[case.test].name]));
        attempt.timeout = attempt
            .timeout
            .min(self.work.limit(case.failing.as_ref().map_or(Duration::MAX / 64, duration)));
        let run = self.work.record_one(attempt, case.failing.as_ref())?;
        run.map(Some).map_err(anyhow::Error::msg).context("it cannot be recorded")
    }

    /// `None` if the tree with those hunks cannot be built, or lacks the test.
    fn verdict(
        &mut self,
        regression: &Regression<'_>,
        hunks: &[HunkId],
    ) -> Result<Option<TestVerdict>> {
        self.tree.apply(&[&regression.base, hunks].concat())?;
        let Ok(Some(program)) = self.program(regression.case) else { return Ok(None) };
        let command = program.only(&[&self.work.run.suite.tests[regression.case.test].name]);
        self.work
            .run
            .launcher
            .judge(&program, &command, self.work.limit(regression.usual))
            .map(Some)
    }

    /// Narrows the change for the first of `regressions`, and takes out each that the same hunks break.
    fn narrow(&mut self, regressions: &mut Vec<Regression<'_>>) -> Result<()> {
        let Some(first) = regressions.first() else { return Ok(()) };
        let all =
            Vec::from_iter(self.tree.hunks().into_iter().filter(|it| !first.base.contains(it)));
        let (mut trials, progress) = (0, self.work.progress);
        let (hunks, minimal) = minimise(all.clone(), |hunks| {
            if trials == MOST_TRIALS {
                return anyhow::Ok(None);
            }
            trials += 1;
            progress.announce(format!(
                "trying {} of the {} hunks (trial {trials})",
                hunks.len(),
                all.len()
            ));
            Ok(Some(self.verdict(first, hunks)?.is_some_and(TestVerdict::has_failed)))
        })?;
        let mut broken = Vec::new();
        for (index, regression) in std::mem::take(regressions).into_iter().enumerate() {
            match self.verdict(&regression, &hunks)?.is_some_and(TestVerdict::has_failed) {
                true => broken.push(regression),
                false if index == 0 => regression.case.notes.push(format!(
                    "It passes on {}, and also with all the changes since, when built afresh. The cause may \
                     be a file that git ignores, a submodule or a stale build.",
                    self.revision.name
                )),
                false => regressions.push(regression),
            }
        }
        let change = Change {
            revision: (&self.revision.name).into(),
            hunks: self.tree.describe(&hunks),
            all_hunks: all.len(),
            minimal,
            trials,
        };
        // With only those hunks left out, a run differs from the failing one in nothing else.
        let rest = Vec::from_iter(self.tree.hunks().into_iter().filter(|it| !hunks.contains(it)));
        self.tree.apply(&rest)?;
        for Regression { case, .. } in broken {
            case.change = Some(change.clone());
            let undone =
                (hunks.len() < all.len()).then(|| self.record(case).ok().flatten()).flatten();
            if let Some(run) = undone.filter(|run| !has_failed(run)) {
                case.passing.insert(0, ("undone".into(), run));
            }
        }
        Ok(())
    }
}
