//! `ctest`, by its JUnit report and its listing in JSON.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::ctest_settings::OwnSettings;
use super::program::{Results, add_tests, run_program};
use super::{BuildTool, Detail, NoVerdict, Runner, failed_otherwise};
use crate::arguments::{Options, value_of};
use crate::relay::OutputReader;
use crate::{Harness, Invocation, Launcher, PassRule, Suite, Test, TestProgram, TestVerdict, xml};

/// Those that would make a listing overwrite a file or do other work.
const RUN_OPTIONS: Options = Options {
    flags: &["--rerun-failed", "-Q", "--quiet", "-V", "-VV", "--verbose", "--extra-verbose"],
    with_value: &[
        "--output-junit",
        "-O",
        "--output-log",
        "-T",
        "--test-action",
        "-D",
        "--dashboard",
    ],
};

/// So many failed tests are looked into for their parts, each at the cost of running it again.
const MOST_SPLIT: usize = 20;

pub struct Ctest;

#[derive(Deserialize)]
struct Listing {
    tests: Vec<ListedTest>,
}

#[derive(Deserialize)]
struct ListedTest {
    name: String,
    /// There is none if its program has not been built.
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

impl ListedTest {
    fn property(&self, name: &str) -> &Value {
        self.properties.iter().find(|it| it.name == name).map_or(&Value::Null, |it| &it.value)
    }

    fn list(&self, name: &str) -> Vec<String> {
        let items = self.property(name).as_array().into_iter().flatten();
        items.filter_map(|item| item.as_str().map(String::from)).collect()
    }

    fn program(&self, ctest: &Invocation) -> Option<TestProgram> {
        let mut command = ctest.with_words(Some(&self.command).filter(|it| !it.is_empty())?);
        command.folder = self.property("WORKING_DIRECTORY").as_str()?.into();
        for (name, value) in self.list("ENVIRONMENT").iter().filter_map(|it| it.split_once('=')) {
            command = command.with_variable(name, value);
        }
        for change in self.list("ENVIRONMENT_MODIFICATION") {
            let (name, change) = change.split_once('=')?;
            let (operation, value) = change.split_once(':')?;
            let old = command.variable(name).unwrap_or_default().to_string_lossy().into_owned();
            let (kind, end) = operation.rsplit_once('_').unwrap_or(("", operation));
            let between = match kind {
                "path_list" if !old.is_empty() => ":",
                "cmake_list" if !old.is_empty() => ";",
                _ => "",
            };
            command = match end {
                "set" => command.with_variable(name, value),
                "append" => command.with_variable(name, [&old, between, value].concat()),
                "prepend" => command.with_variable(name, [value, between, &old].concat()),
                _ => command.with_inserted(0, ["env", "-u", name]),
            };
        }
        let pass_rule = PassRule {
            required: self.list("PASS_REGULAR_EXPRESSION"),
            forbidden: self.list("FAIL_REGULAR_EXPRESSION"),
            is_inverted: self.property("WILL_FAIL") == true,
        };
        Some(TestProgram { harness: Harness::None, command, pass_rule })
    }
}

fn test_folder(command: &Invocation) -> PathBuf {
    command.folder.join(value_of(&command.words, &["--test-dir"]).unwrap_or_default())
}

/// Reads the folder of the tests from ctest's first line, since a preset may have chosen it.
struct TestFolder(Option<PathBuf>);

impl OutputReader for TestFolder {
    fn read(&mut self, line: &str) {
        self.0 = self.0.take().or_else(|| line.strip_prefix("Test project ").map(PathBuf::from));
    }
}

fn list(launcher: &Launcher, command: &Invocation, folder: &Path) -> Result<Vec<ListedTest>> {
    // Some releases of CMake empty the suite's log when they list its tests.
    let log = folder.join("Testing/Temporary/LastTest.log");
    let kept = std::fs::read(&log);
    let listing = command.with_words(RUN_OPTIONS.remove_from(&command.words));
    // A preset's own report would be overwritten with an empty one.
    let report = launcher.scratch_path("listing.xml");
    let options = ["--show-only=json-v1".as_ref(), "--output-junit".as_ref(), report.as_os_str()];
    let json = launcher.output_of(&listing.with_inserted(1, options))?;
    kept.and_then(|contents| std::fs::write(&log, contents)).ok();
    let start = json.find('{').unwrap_or(0);
    let listing = serde_json::from_str::<Listing>(&json[start..]);
    Ok(listing.context("cannot read ctest's list of tests")?.tests)
}

fn read_report(report: &[u8]) -> Vec<(String, Option<TestVerdict>)> {
    let cases = xml::cases(report, "testcase").into_iter().map(|case| {
        let message = |child| case.child(child).map(|it| it.get("message"));
        let verdict = match (case.element.get("status"), message("failure"), message("skipped")) {
            (_, Some("Timeout"), _) => Some(TestVerdict::Hung),
            ("fail", ..) => Some(TestVerdict::Failed),
            ("run", ..) => Some(TestVerdict::Passed),
            (_, _, Some(why)) if why.starts_with("Unable to find") => None,
            _ => Some(TestVerdict::Skipped),
        };
        (case.element.get("name").to_owned(), verdict)
    });
    cases.collect()
}

/// The commands that set up the fixtures of the failed tests, and those that clear them up.
fn add_fixtures(suite: &mut Suite, listed: &[ListedTest], is_for_all: bool) {
    let failed = suite.tests.iter().filter(|test| test.verdict.has_failed());
    let failed: HashSet<&str> = failed.map(|test| &*test.name).collect();
    let mut needed = HashSet::new();
    let serves = |test: &ListedTest, role, needed: &HashSet<String>| {
        test.list(role).iter().any(|fixture| needed.contains(fixture))
    };
    // A fixture's own setup may need another.
    loop {
        let users = listed.iter().filter(|it| {
            is_for_all || failed.contains(&*it.name) || serves(it, "FIXTURES_SETUP", &needed)
        });
        let more: HashSet<String> = users.flat_map(|it| it.list("FIXTURES_REQUIRED")).collect();
        if std::mem::replace(&mut needed, more).len() == needed.len() {
            break;
        }
    }
    let commands = |role| {
        let members =
            listed.iter().filter(|it| !it.list(role).is_empty() && !failed.contains(&*it.name));
        // None of them is a test to compare with, since it would undo the others' fixture.
        let members = members.filter_map(|it| Some((it, suite.programs.remove(&it.name)?)));
        Vec::from_iter(members.filter(|it| serves(it.0, role, &needed)).map(|it| it.1.command))
    };
    suite.fixtures = ["FIXTURES_SETUP", "FIXTURES_CLEANUP"].map(commands);
}

/// Where a failed test is a whole program of some framework, adds that program's tests as its parts.
fn add_parts(launcher: &Launcher, suite: &mut Suite, index: usize) -> Result<()> {
    let name = suite.tests[index].name.clone();
    let Some(whole) = suite.programs.get(&name).filter(|it| it.pass_rule == PassRule::default())
    else {
        return Ok(());
    };
    let (command, harness) = (whole.command.clone(), Harness::of(&whole.command));
    if harness.list(launcher, &command).unwrap_or_default().len() < 2 {
        return Ok(());
    }
    let Results { status, tests } = run_program(launcher, harness, &command, false)?;
    let (mut parts, program) = (Suite::default(), parts_name(&name));
    parts.programs.insert(
        program.clone(),
        TestProgram::new(harness, harness.without_suite_options(&command)),
    );
    add_tests(launcher, &mut parts, &program, tests, status.is_none())?;
    if parts.has_failure() {
        suite.tests[index].has_parts = true;
        suite.tests.extend(parts.tests);
        suite.programs.extend(parts.programs);
    }
    Ok(())
}

fn parts_name(test: &str) -> String {
    format!("in {test}")
}

impl Runner for Ctest {
    fn run(&self, launcher: &Launcher, command: &Invocation, detail: Detail) -> Result<Suite> {
        let OwnSettings { has_timeout, mut reports } =
            OwnSettings::of(command, &test_folder(command));
        let mut running = command.clone();
        if reports.is_empty() {
            reports.push(launcher.scratch_path("report.xml"));
            running = running.with_inserted(1, ["--output-junit".as_ref(), reports[0].as_os_str()]);
        }
        if !has_timeout {
            running = running
                .with_inserted(1, ["--timeout", &launcher.timeout.as_secs_f64().to_string()]);
        }
        // The file system's clock is a little behind the real one.
        let start = launcher.scratch_path("start");
        let start = std::fs::File::create(start)?.metadata()?.modified()?;
        let mut folder = TestFolder(None);
        let has_passed = launcher.show(&running, &mut folder)? == Some(0);
        let folder = folder.0.unwrap_or(test_folder(command));
        let is_new = |path: &PathBuf| {
            path.metadata().and_then(|it| it.modified()).is_ok_and(|it| it >= start)
        };
        let report = reports.iter().map(|report| folder.join(report)).find(is_new);
        let results = report.map(std::fs::read).transpose()?.map(|it| read_report(&it));
        if results.is_none() && !list(launcher, command, &folder).unwrap_or_default().is_empty() {
            bail!("ctest wrote no report that ttd could find");
        }
        let results = results.unwrap_or_default();
        let mut suite = Suite::default();
        let missing = results.iter().find(|it| it.1.is_none()).map(|it| it.0.clone());
        let results = results
            .into_iter()
            .map(|(name, it)| Test::new(&name, &name, it.unwrap_or(TestVerdict::Skipped)));
        suite.tests.extend(results);
        match missing {
            _ if suite.has_failure() => {}
            Some(name) => {
                let remedy = "build the project, then run this again";
                bail!(NoVerdict(format!("the test {name} has no program; {remedy}")))
            }
            None if !has_passed
                && suite.tests.is_empty()
                && list(launcher, command, &folder).is_ok() => {}
            None if !has_passed => return Err(failed_otherwise("ctest", !suite.tests.is_empty())),
            None => {}
        }
        if !suite.has_failure() && detail < Detail::Programs {
            return Ok(suite);
        }
        let listed = list(launcher, command, &folder)?;
        let programs = listed.iter().filter_map(|it| Some((it.name.clone(), it.program(command)?)));
        let mut programs: HashMap<String, TestProgram> = programs.collect();
        suite
            .programs
            .extend(suite.tests.iter().filter_map(|test| programs.remove_entry(&test.name)));
        add_fixtures(&mut suite, &listed, detail == Detail::Programs);
        let failed =
            (0..suite.tests.len()).filter(|&index| suite.tests[index].verdict.has_failed());
        let failed = Vec::from_iter(failed.take(MOST_SPLIT));
        launcher.within_fixtures(&suite.fixtures.clone(), || {
            failed.into_iter().try_for_each(|index| add_parts(launcher, &mut suite, index))
        })?;
        Ok(suite)
    }

    fn find_program(
        &self,
        launcher: &Launcher,
        command: &Invocation,
        name: &str,
    ) -> Result<Option<TestProgram>> {
        let listed = list(launcher, command, &test_folder(command))?;
        let found = listed.iter().find(|test| test.name == name || parts_name(&test.name) == name);
        Ok(found.and_then(|test| {
            let whole = test.program(command)?;
            let harness = Harness::of(&whole.command);
            let parts = || TestProgram::new(harness, harness.without_suite_options(&whole.command));
            Some(if test.name == name { whole.clone() } else { parts() })
        }))
    }

    fn build_tool(&self, command: &Invocation) -> BuildTool {
        BuildTool::Separate(test_folder(command))
    }

    fn debug_info_remedy(&self) -> &'static str {
        "configure the project with -DCMAKE_BUILD_TYPE=Debug, and build it again"
    }
}
