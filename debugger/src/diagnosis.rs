//! From the names of traces to what `diff` and `regress` find in them.

use std::path::{Path, PathBuf};

use ttd_analysis::regress::Suite;
use ttd_analysis::{Diagnosis, DiagnosisOptions, Error, Progress, Runs};
use ttd_replayer::recording::Library;

use ttd_trace_format::Verdict;

use crate::documents::diff::OPERAND_REGIONS;
use crate::documents::failure_findings::FailureFinding;

/// Which regions a front end will show with their operands. Reading those takes a replay.
#[derive(Clone, Copy)]
pub enum ShownOperands {
    FirstAndLast,
    /// Those that the JSON document has by default.
    Listed,
    /// As many as the value budget allows.
    All,
}

/// The runs to compare, and how.
pub struct DiffRequest {
    pub library: Library,
    /// As `ttd diff` takes them.
    pub traces: Vec<PathBuf>,
    pub options: DiagnosisOptions,
}

/// A comparison, and what the checks found in its failing run.
pub struct CheckedDiagnosis {
    pub diagnosis: Diagnosis,
    pub findings: Vec<FailureFinding>,
}

impl CheckedDiagnosis {
    fn of(
        runs: &Runs,
        options: &DiagnosisOptions,
        progress: &Progress,
        warn: &dyn Fn(&str),
    ) -> Result<Self, Error> {
        let diagnosis = ttd_analysis::diagnose(runs, options, progress)?;
        let (failing, asked) = (&diagnosis.failing, &options.comparison);
        let findings = match !diagnosis.is_same()
            && asked.call.is_none()
            && asked.value_budget > 0
            && failing.recording.run().verdict() == Verdict::Fail
        {
            true => FailureFinding::all(&failing.recording, failing.image, progress, warn),
            false => Vec::new(),
        };
        Ok(Self { diagnosis, findings })
    }
}

impl DiffRequest {
    /// `warn` hears of the runs' warnings before the long work, and of what limited it afterwards.
    pub fn diagnose(
        &self,
        shown: ShownOperands,
        progress: &Progress,
        warn: &dyn Fn(&str),
    ) -> Result<CheckedDiagnosis, Error> {
        let runs = match (&self.options.comparison.call, &self.traces[..]) {
            (Some(_), [trace]) => Runs::alone(self.library.open(trace)?.first_failing().clone()),
            (_, traces) => Runs::open(&self.library, traces)?,
        };
        runs.warnings().iter().for_each(|warning| warn(warning));
        let mut options = self.options.clone();
        if let Some(name) = runs.interpreter(options.comparison.process.as_deref()) {
            warn(&format!(
                "{name} has no debug info, so this compares the interpreter and not the script that it runs"
            ));
        }
        options.comparison.operand_regions = match shown {
            ShownOperands::FirstAndLast => 1,
            ShownOperands::Listed => OPERAND_REGIONS,
            ShownOperands::All => options.comparison.value_budget,
        };
        let checked = CheckedDiagnosis::of(&runs, &options, progress, warn)?;
        let diagnosis = &checked.diagnosis;
        diagnosis.warnings.iter().for_each(|warning| warn(warning));
        if let Some(trouble) = &diagnosis.observations().trouble {
            warn(&format!("values were not compared in full: {trouble}"));
        }
        diagnosis.ranking().notes.iter().for_each(|note| warn(note));
        Ok(checked)
    }
}

/// The runs of the same tests on two versions. Each is a trace of several runs, or a folder.
pub fn open_suite(
    library: &Library,
    [base, new]: [&Path; 2],
    compares_output: bool,
    process: Option<&str>,
    warn: &dyn Fn(&str),
) -> Result<Suite, Error> {
    let (base, new) = (library.open(base)?, library.open(new)?);
    let runs = base.runs().iter().chain(new.runs());
    let mut warnings = Vec::from_iter(runs.flat_map(|run| run.warnings()));
    warnings.dedup();
    warnings.iter().for_each(|warning| warn(warning));
    Suite::new(base.runs(), new.runs(), compares_output, process)
}
