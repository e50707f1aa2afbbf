//! `ttd test`: runs a suite, and diagnoses the tests that fail.

mod markdown;
mod report;
mod sarif;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use ttd_analysis::{DEFAULT_SUSPECTS, DiagnosisOptions};
use ttd_children::Cleanup;
use ttd_debugger::Library;
use ttd_debugger::documents::test::{TestReport, Verdict};
use ttd_debugger::pack::{self, credential_hider};
use ttd_debugger::suite::{Options, SuiteRun};

use crate::asking::Asking;
use crate::mcp::tool::{self, ToolAnswer};
use crate::record::seconds;
use crate::trace_arguments::CodeOptions;
use crate::{progress, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder in which to write tests.ttd [default: the current one]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Also run each failed test on this git revision, and find the hunks since then that break it
    #[arg(long, value_name = "REV")]
    since: Option<String>,
    /// The shell command that builds the tests for --since [default: as Cargo, Go, CMake or make would]
    #[arg(long, value_name = "COMMAND", requires = "since")]
    build: Option<String>,
    /// Look for flaky tests: run each up to N more times, with hostile scheduling
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// End a test that takes longer than this, and record where it hangs
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    /// Diagnose at most this many causes
    #[arg(long, value_name = "N", default_value_t = 5)]
    causes: usize,
    /// How long to try changes to a failed test, for each cause [default: a fixed amount of work]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time: Option<Duration>,
    /// How many suspects --json lists for each test
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SUSPECTS)]
    suspects: usize,
    /// Print one JSON document. The suite's own output then goes to standard error
    #[arg(long)]
    json: bool,
    /// Add the report to the end of FILE, in Markdown, for a job's summary
    #[arg(long, value_name = "FILE", help_heading = "For CI")]
    markdown: Option<PathBuf>,
    /// Write the suspects to FILE in SARIF, for annotations on their lines
    #[arg(long, value_name = "FILE", help_heading = "For CI")]
    sarif: Option<PathBuf>,
    /// If a test fails, write a copy of the trace that is fit to share, as `ttd pack` does
    #[arg(long, value_name = "FILE", help_heading = "For CI")]
    pack: Option<PathBuf>,
    #[command(flatten)]
    code: CodeOptions,
    /// The command that runs the suite, such as `cargo test`, `ctest` or `go test ./...`
    #[arg(required = true, trailing_var_arg = true, value_name = "RUNNER")]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let cleanup = Cleanup::on_interruption(progress::hide_without_waiting)?;
    let library = arguments.code.library()?;
    let suite = SuiteRun::run(arguments.options(), cleanup)?;
    let report = progress::show_during(|progress| suite.diagnose(&library, progress));
    match arguments.json {
        true => terminal::print_json(&report)?,
        false => terminal::print(report::Report(&report))?,
    }
    // A failed test is what a job must hear of, whatever else goes wrong.
    match arguments.write_files(&report, &library) {
        Err(error) if report.has_failed => terminal::error(format_args!("{error:#}")),
        written => written?,
    }
    Ok(u8::from(report.has_failed))
}

fn with_its_folder(path: &Path) -> Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(path)
}

impl Arguments {
    fn options(&self) -> Options {
        Options {
            command: self.command.clone(),
            folder: self.output.clone(),
            since: self.since.clone(),
            build: self.build.clone(),
            repeat: self.repeat,
            timeout: self.timeout,
            most_causes: self.causes,
            is_for_script: self.json,
            lists_tests: self.json || self.markdown.is_some(),
            diagnosis: DiagnosisOptions {
                time: self.time,
                suspects: Some(self.suspects),
                ..Default::default()
            },
        }
    }

    /// For an agent, which is given the trace by its whole path.
    pub fn answer(&self, asking: &mut Asking<'_>, cleanup: &Cleanup) -> Result<ToolAnswer> {
        let (library, progress) = (asking.library(&self.code)?, asking.progress);
        let folder = Some(std::path::absolute(self.output.as_deref().unwrap_or(".".as_ref()))?);
        let options = Options { folder, is_for_script: true, lists_tests: true, ..self.options() };
        progress.announce("running the suite");
        let mut report = cleanup.ending_children_if(
            || progress.is_cancelled(),
            || {
                SuiteRun::run(options, cleanup.clone())
                    .map(|suite| suite.diagnose(&library, progress))
            },
        )?;
        self.write_files(&report, &library)
            .unwrap_or_else(|error| (asking.warn)(&format!("{error:#}")));
        // A page then holds those that matter.
        report.tests.sort_by_key(|test| matches!(test.verdict, Verdict::Pass | Verdict::Skipped));
        tool::answer(&report, "failures", report::Report(&report))
    }

    fn write_files(&self, report: &TestReport, library: &Library) -> Result<()> {
        let trace = report.trace.as_ref().map(|path| PathBuf::from(path.raw()));
        if self.markdown.is_some() || self.sarif.is_some() {
            let opened = trace.as_deref().map(|path| library.open(path)).transpose()?;
            let runs = Vec::from_iter(opened.iter().flat_map(|it| it.runs()));
            // Its rules take longer to compile than a quick suite takes to pass.
            let has_text = !report.failures.is_empty() || !report.notes.is_empty();
            let hider = has_text.then(|| credential_hider(&runs)).transpose()?;
            let hide = |text: &str| hider.as_ref().map_or_else(|| text.into(), |hider| hider(text));
            if let Some(path) = &self.markdown {
                let pack = self.pack.as_ref().and_then(|path| path.file_name()?.to_str());
                let text = hide(&markdown::Markdown { report, pack }.to_string());
                let file =
                    std::fs::File::options().create(true).append(true).open(with_its_folder(path)?);
                file.and_then(|mut file| file.write_all(text.as_bytes()))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            if let Some(path) = &self.sarif {
                let json = serde_json::to_string_pretty(&sarif::log(report, &hide))? + "\n";
                std::fs::write(with_its_folder(path)?, json)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        if let Some((trace, output)) = trace.zip(self.pack.as_deref()) {
            let options = pack::Options::usual(vec![trace], with_its_folder(output)?.into());
            pack::pack(library, &options, &|text| terminal::warn(text))
                .context("there is no pack")?;
            terminal::note(format_args!("packed the trace as {}", output.display()));
        }
        Ok(())
    }
}
