//! One tree's turn in the scratch copy: its build, its tests and its analysers.

use std::collections::HashMap;
use std::ffi::OsString;

use ttd_children::reaper::Finished;

use super::checkout::Includes;
use super::recipe::{BuildRecipe, TestCommand, TestStage, TestSuite};
use super::scratch::{ScratchCopy, without_colour};
use super::{cargo, verdict};
use crate::clock;
use crate::config::Analyser;
use crate::error::Result;
use crate::messages::sarif::{self, sarif};
use crate::messages::{self, ToolMessage, build_errors, has_compiler_error};
use crate::results::{Analysis, Build, FaultKind, Judgement, StageResult, TestOutcome, TestResult};
use crate::store::{Store, StoreRecord};
use crate::tree::{Digest, Tree};

/// After this many in a stage the rest are not run, or one endless loop would take hours to judge.
const MOST_TIMEOUTS: usize = 3;

pub struct TreeJudging<'v> {
    store: &'v mut Store,
    scratch: &'v mut ScratchCopy,
    tree: &'v Tree,
    recipe: BuildRecipe,
    pub build: Option<Build>,
    stages: Vec<TestStage>,
    /// Outputs that the next record names.
    outputs: Vec<String>,
    /// Something was killed that may have been writing a product.
    was_cut_short: bool,
}

impl<'v> TreeJudging<'v> {
    /// Fills the copy and builds it.
    pub fn begin(
        store: &'v mut Store,
        scratch: &'v mut ScratchCopy,
        includes: &mut Includes,
        tree: &'v Tree,
        recipe: BuildRecipe,
    ) -> Result<Self> {
        scratch.checkout.fill(store, tree, recipe.build.as_deref(), includes)?;
        let (build, stages, outputs) = (None, Vec::new(), Vec::new());
        let mut visit =
            Self { store, scratch, tree, recipe, build, stages, outputs, was_cut_short: false };
        if let Some(command) = visit.recipe.build.clone() {
            visit.run_build(&command, "")?;
        }
        if visit.is_built() {
            visit.stages = match &visit.recipe.suite {
                TestSuite::Listed(stages) => stages.clone(),
                TestSuite::Make(test) => {
                    vec![TestStage { name: "tests".into(), tests: vec![test.clone()] }]
                }
                &TestSuite::Cargo(timeout) => {
                    let artifacts = visit.run_build(cargo::BUILD, cargo::LIST_ARTIFACTS)?;
                    match visit.is_built() {
                        true => cargo::stages(&artifacts, visit.scratch, timeout)?,
                        false => Vec::new(),
                    }
                }
            };
            visit.scratch.checkout.note_built();
        }
        Ok(visit)
    }

    pub fn is_built(&self) -> bool {
        self.build.as_ref().is_none_or(|build| build.succeeded)
    }

    /// With `listing`, standard output is for `ttd` and not for people, and is returned.
    fn run_build(&mut self, command: &str, listing: &str) -> Result<String> {
        log::info!("running the build");
        let whole = format!("{command} {listing}");
        let Finished { status, streams: [listed, errors], mut output } =
            self.scratch.run(&TestCommand::shell(&whole, self.recipe.build_timeout))?;
        if !listing.is_empty() {
            output = self.scratch.shorten(&errors);
        }
        self.was_cut_short |= status.is_none();
        self.note_build(command, status, output);
        Ok(listed)
    }

    fn note_build(&mut self, command: &str, status: Option<i32>, output: String) {
        let succeeded = status == Some(0);
        let mut errors = if succeeded { Vec::new() } else { build_errors(&output) };
        if !succeeded && errors.is_empty() {
            let mut lines = output.lines().filter(|line| !line.trim().is_empty());
            let line = lines.clone().find(|line| line.starts_with("error")).or(lines.next_back());
            let (kind, text) = match (status, line) {
                (None, _) => ("timeout", "the build ran out of time"),
                (Some(_), line) => ("build script", line.unwrap_or("the build failed silently")),
            };
            errors.push((kind.into(), ToolMessage { text: text.into(), ..ToolMessage::default() }));
        }
        let output = self.keep(output);
        self.build = Some(Build { command: command.into(), succeeded, errors, output });
    }

    fn keep(&mut self, output: String) -> Digest {
        let digest = Digest::of(output.as_bytes());
        self.outputs.push(output);
        digest
    }

    fn store(&mut self, record: &StoreRecord) -> Result<()> {
        let mut writer = self.store.writer()?;
        for output in self.outputs.drain(..) {
            writer.blob(output.as_bytes())?;
        }
        writer.record(record)?;
        writer.finish()
    }

    pub fn test(&self, name: &str) -> Option<TestCommand> {
        self.stages.iter().flat_map(|stage| &stage.tests).find(|test| test.name == name).cloned()
    }

    pub fn run(&mut self, test: &TestCommand) -> Result<TestResult> {
        let finished = self.scratch.run(test)?;
        let (mut outcome, mut detail) =
            verdict::verdict(&finished, |file, line| self.source_line(file, line));
        if outcome == TestOutcome::Fail(FaultKind::Timeout) {
            detail = format!("ended after {}", clock::length(test.timeout.as_millis() as u64));
        }
        if let TestSuite::Make(_) = self.recipe.suite {
            self.was_cut_short |= finished.status.is_none();
            if outcome != TestOutcome::Pass && has_compiler_error(&finished.output) {
                self.note_build(&test.name, finished.status, finished.output.clone());
                outcome = TestOutcome::Fail(FaultKind::CompileError);
            }
        }
        log::debug!("the test's outcome is {outcome:?}");
        let output = (outcome != TestOutcome::Pass).then(|| self.keep(finished.output));
        Ok(TestResult { name: test.name.as_str().into(), outcome, detail: detail.into(), output })
    }

    pub fn run_under(&self, wrapper: &[OsString], test: &TestCommand) -> Result<Finished> {
        self.scratch.run_under(wrapper, test)
    }

    /// Runs every stage, and stores the judgement. A failing stage does not stop the next, whose
    /// faults would otherwise be blamed on the save that mended the first.
    pub fn judge(&mut self) -> Result<()> {
        let mut stages = Vec::new();
        let mut earlier: HashMap<String, TestResult> = HashMap::new();
        for stage in self.stages.clone() {
            log::info!("running stage {}, with {} tests", stages.len() + 1, stage.tests.len());
            let (mut tests, mut timeouts) = (Vec::new(), 0);
            for test in &stage.tests {
                let result = match earlier.get(&test.name) {
                    Some(result) => result.clone(),
                    None if timeouts >= MOST_TIMEOUTS => {
                        let (name, detail) = (test.name.clone(), String::new());
                        TestResult {
                            name: name.into(),
                            outcome: TestOutcome::NotRun,
                            detail: detail.into(),
                            output: None,
                        }
                    }
                    None => self.run(test)?,
                };
                timeouts += usize::from(result.outcome == TestOutcome::Fail(FaultKind::Timeout));
                if result.outcome != TestOutcome::NotRun {
                    earlier.insert(test.name.clone(), result.clone());
                }
                tests.push(result);
            }
            stages.push(StageResult { name: stage.name, tests });
        }
        stages.retain(|_| self.is_built());
        let (borrowed, build) = (self.recipe.borrowed.clone(), self.build.clone());
        let content = self.tree.digest();
        self.store(&StoreRecord::Judgement(Judgement { content, borrowed, build, stages }))
    }

    /// Runs an analyser, and stores its warnings about the project's files. Returns its trouble.
    pub fn analyse(&mut self, analyser: &Analyser) -> Result<Option<String>> {
        log::info!("running an analyser");
        let command = analyser.command.clone();
        let finished =
            self.scratch.run(&TestCommand::shell(&command, self.recipe.build_timeout))?;
        let whole = without_colour(&finished.streams.join("\n"));
        let read = |file: &str| self.store.blob(self.tree.resolve(file)?.1).ok();
        let logged = sarif(&whole, &sarif::Project { root: self.scratch.root(), read: &read });
        let has_log = logged.is_some();
        let sarif::SarifReport { warnings: found, failure } = logged.unwrap_or_else(|| {
            let messages = messages::plain(&whole).into_iter().map(|(_, message)| message);
            sarif::SarifReport { warnings: messages.collect(), failure: None }
        });
        let warnings: Vec<ToolMessage> = found.into_iter().filter_map(|m| self.locate(m)).collect();
        let complaint = finished.output.lines().find(|line| !line.trim().is_empty());
        let trouble = match (finished.status, complaint) {
            (None, _) => Some("it ran out of time".into()),
            (Some(1..), Some(line)) if warnings.is_empty() && !has_log => Some(line.into()),
            _ => failure.filter(|_| warnings.is_empty()),
        };
        let (content, output) = (self.tree.digest(), self.keep(finished.output));
        let analysis = Analysis { content, command, trouble: trouble.clone(), warnings, output };
        self.store(&StoreRecord::Analysis(analysis))?;
        Ok(trouble)
    }

    fn locate(&self, message: ToolMessage) -> Option<ToolMessage> {
        let file = self.tree.resolve(&self.scratch.shorten(&message.file))?.0.to_string();
        let source = self.source_line(&file, message.line).unwrap_or_default();
        let source = source.trim().chars().take(200).collect();
        Some(ToolMessage { file, source, ..message })
    }

    fn source_line(&self, file: &str, line: u32) -> Option<String> {
        let text = self.store.text(self.tree.resolve(file)?.1).ok()?;
        text.lines().nth((line as usize).checked_sub(1)?).map(String::from)
    }

    pub fn forget_test_output(&mut self) {
        self.scratch.checkout.remove_test_output();
    }

    pub fn store_ref(&self) -> &Store {
        self.store
    }

    /// Without this, the next visit starts afresh.
    pub fn end(self) -> Result<()> {
        if self.was_cut_short { Ok(()) } else { self.scratch.checkout.finish() }
    }
}
