//! Puts the runs that are needed in one trace, each under its test's name.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;
use ttd_replayer::recording::Recording;
use ttd_trace_format::{EncodedFrame, RunName, Trace, Writer};

use super::{Case, Work};
use crate::trace_output::TraceOutput;

impl Work<'_> {
    /// The name of one of the runs in which a case's test passes.
    pub(super) fn passing_name(&self, case: &Case, ending: &str) -> String {
        format!("{}@{ending}", self.run.names[case.test])
    }

    /// There is no trace if no test was recorded failing.
    pub(super) fn store(
        &self,
        cases: &[Case],
        passing: &[(usize, Recording)],
    ) -> Result<Option<PathBuf>> {
        let names = &self.run.names;
        let recorded = || cases.iter().filter_map(|case| Some((case, case.failing.as_ref()?)));
        let failing = recorded().map(|(case, run)| (names[case.test].clone(), run));
        let own = recorded().flat_map(|(case, _)| {
            case.passing.iter().map(|(ending, run)| (self.passing_name(case, ending), run))
        });
        let runs = Vec::from_iter(
            failing.chain(own).chain(passing.iter().map(|(test, run)| (names[*test].clone(), run))),
        );
        if runs.is_empty() {
            return Ok(None);
        }
        let path = self.trace_path()?;
        let output = TraceOutput::new(Some(&path))?;
        let (trace, ()) = output.draft(|file| {
            let unwritable = |cause| output.unwritable(cause);
            let (mut writer, mut files) =
                (Writer::new(file).map_err(unwritable)?, FxHashSet::default());
            let mut written = Ok(());
            let mut append = |frame: std::io::Result<EncodedFrame>| {
                if written.is_ok() {
                    written = frame.and_then(|frame| writer.append(frame));
                }
            };
            for (id, (name, run)) in (0..).zip(runs) {
                let copied = run.trace().copy_run(
                    run.run_index(),
                    id,
                    |hash| files.insert(hash),
                    &mut append,
                );
                copied.map_err(|cause| run.error(cause))?;
                append(EncodedFrame::run_name(&RunName { run: id, name }));
            }
            written.and_then(|()| writer.finish()).map(drop).map_err(unwritable)
        })?;
        self.set_aside_if_noted(&path)?;
        output.publish(&trace)?;
        Ok(Some(path))
    }

    /// A trace can be recorded again, but its notes cannot. It gets a second name, such as `tests-noted-1.ttd`.
    fn set_aside_if_noted(&self, path: &Path) -> Result<()> {
        if Trace::open(path).is_ok_and(|old| old.runs().iter().any(|run| !run.notes.is_empty())) {
            let mut names =
                (1..).map(|number| path.with_file_name(format!("tests-noted-{number}.ttd")));
            let free = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
            let kept =
                std::fs::hard_link(path, &free).or_else(|_| std::fs::copy(path, &free).map(drop));
            kept.with_context(|| format!("cannot keep the notes of {}", path.display()))?;
        }
        Ok(())
    }
}
