//! Recording one test on a save with a fault and on one without it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ttd_children::ChildRecording;

use super::checkout::remove;
use super::recipe::{BuildRecipe, TestCommand, TestSuite};
use super::scratch::ScratchCopy;
use super::visit::TreeJudging;
use super::{Judge, JudgeEvent, TRACES};
use crate::edit::{HunkId, SaveEdit};
use crate::error::{Attempt, Error, Result};
use crate::results::FaultKind;
use crate::store::{FOLDER, SaveId};
use crate::tree::{Digest, Tree};

/// A recorded test gets this many times its usual time.
const SLOWDOWN: u32 = 10;
/// A hang is recorded for this many times as long as the passing run took, and a moment more.
/// Longer would only make the diff slow.
const OF_A_HANG: (u32, Duration) = (3, Duration::from_millis(100));
/// For the recorder to finish its file.
const WRITING: Duration = Duration::from_secs(120);
/// For a makefile to build its tests, before one that hangs.
const COMPILING: Duration = Duration::from_secs(10);
/// Marks a pair whose runs ended as they were judged to.
const CHECKED: &str = ".checked";

pub struct RecordedPair {
    pub failing: PathBuf,
    pub passing: PathBuf,
}

/// One of the two recordings.
struct TestRecording<'t> {
    label: &'t str,
    tree: &'t Tree,
    trace: &'t Path,
    /// For the failing one: its kind, the passing trace, and how long that took to record.
    after: Option<(FaultKind, &'t Path, Duration)>,
}

impl Judge {
    /// Records `test` with `ttd`, on the saves `good` and `bad`. With `only`, the failing run is of
    /// the good save with just those hunks. A pair that is there already is not made again.
    pub fn record(
        &mut self,
        ttd: &Path,
        (test, kind): (&str, FaultKind),
        [good, bad]: [SaveId; 2],
        only: Option<(&SaveEdit, &[HunkId])>,
        report: &mut dyn FnMut(JudgeEvent<'_>),
    ) -> Result<RecordedPair> {
        let listed = self.listed(bad, test)?;
        let good_tree = self.tree_for(good, test)?;
        let (label, bad_tree) = match only {
            Some((edit, hunks)) => {
                (format!("{bad}-narrowed"), self.partly_edited(&good_tree, edit, hunks)?)
            }
            None => (bad.to_string(), self.tree_for(bad, test)?),
        };
        let borrowed = BuildRecipe::of(&bad_tree, &self.store, &self.project)?.borrowed;
        let key = (good, &label, bad_tree.digest(), borrowed, test);
        let folder = self.project.join(FOLDER).join(TRACES).join(Digest::of_json(&key).short());
        let pair = RecordedPair {
            failing: folder.join(format!("save-{label}.ttd")),
            passing: folder.join(format!("save-{good}.ttd")),
        };
        let mut scratch = self.scratch(report)?;
        let mark = folder.join(CHECKED);
        if [&mark, &pair.failing, &pair.passing].iter().all(|file| file.exists()) {
            return Ok(pair);
        }
        remove(&folder)?;
        std::fs::create_dir_all(&folder).to("create", &folder)?;
        let mut is_as_judged = true;
        let mut record = |recording: TestRecording<'_>| {
            report(JudgeEvent::Status(format!("recording the test on save {}", recording.label)));
            let (passed, time) =
                self.record_one(ttd, (test, listed.as_ref()), &recording, &mut scratch)?;
            if passed != recording.after.is_none() {
                is_as_judged = false;
                let (now, label) = (if passed { "passed" } else { "failed" }, recording.label);
                report(JudgeEvent::Warning(format!(
                    "the test {now} on save {label} when it was recorded; it may be flaky, or \
                     depend on stray memory"
                )));
            }
            Ok::<_, Error>(time)
        };
        let (good, trace) = (good.to_string(), &pair.passing);
        let time = record(TestRecording { label: &good, tree: &good_tree, trace, after: None })?;
        let after = Some((kind, &*pair.passing, time));
        record(TestRecording { label: &label, tree: &bad_tree, trace: &pair.failing, after })?;
        if is_as_judged {
            std::fs::write(&mark, "").to("write", &mark)?;
        }
        Ok(pair)
    }

    /// Returns whether the test passed, and how long it took.
    fn record_one(
        &mut self,
        ttd: &Path,
        (name, listed): (&str, Option<&TestCommand>),
        &TestRecording { label, tree, trace, after }: &TestRecording<'_>,
        scratch: &mut ScratchCopy,
    ) -> Result<(bool, Duration)> {
        let recipe = BuildRecipe::of(tree, &self.store, &self.project)?;
        let compiles = matches!(recipe.suite, TestSuite::Make(_));
        let mut visit =
            TreeJudging::begin(&mut self.store, scratch, &mut self.includes, tree, recipe)?;
        let Some(test) = visit.test(name).or(listed.cloned()).filter(|_| visit.is_built()) else {
            return Err(Error::Refused(format!(
                "save {label} no longer builds that test; try `ttd history --rejudge`"
            )));
        };
        let limit = match after {
            Some((FaultKind::Timeout, _, usual)) => usual * OF_A_HANG.0 + OF_A_HANG.1,
            _ => test.timeout * SLOWDOWN,
        };
        if compiles {
            // The compiler's work would otherwise be recorded too.
            visit.run(&TestCommand {
                timeout: test.timeout.min(limit + COMPILING),
                ..test.clone()
            })?;
            visit.forget_test_output();
        }
        let like = after.map(|(_, passing, _)| passing);
        let recording = ChildRecording {
            ttd,
            trace,
            timeout: limit,
            like,
            confine_to: None,
            verdict_flags: &[],
        };
        let started = Instant::now();
        let finished = visit
            .run_under(&recording.words(), &TestCommand { timeout: limit + WRITING, ..test })?;
        let time = started.elapsed();
        visit.end()?;
        recording.outcome().map_err(|cause| {
            Error::Refused(format!("cannot record the test on save {label}: {cause}"))
        })?;
        Ok((finished.status == Some(0), time))
    }
}
