//! The `suites` stage: gives `ttd test` a whole suite, and lets it choose the runs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::answer::{Answer, Attempt, EvidenceNames, Files};
use crate::case::Case;
use crate::crates_io::{self, Release};
use crate::diagnose::{Options, output_of};
use crate::program::{self, Judge, Language, Program};
use crate::ranks;
use crate::table::{print_head, print_row};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suite {
    /// Each of the program's inputs is a test under ctest.
    Inputs,
    /// The tests that are published with the crate, under `cargo test`.
    Own,
}

impl Suite {
    fn name(self) -> &'static str {
        match self {
            Self::Inputs => "inputs",
            Self::Own => "own",
        }
    }

    /// The folder to run in, and the command. `None` if the program has no such suite.
    fn prepare(
        self,
        case: &Case,
        program: &Program,
        folder: &Path,
    ) -> Result<Option<(PathBuf, &'static [&'static str])>> {
        Ok(match self {
            Self::Inputs if program.judge == Judge::Assertions => {
                let pool = folder.join("build").join(format!("{}-00", program.name));
                let mut names = Vec::from_iter(
                    pool.join("inputs").read_dir()?.flatten().map(|it| it.file_name()),
                );
                names.sort();
                let (pool, tests) = (pool.display(), case.folder.join("ctest"));
                let line = |name: &std::ffi::OsString| {
                    let name = name.display();
                    format!(
                        "add_test(input-{name} ../prog \"{pool}/inputs/{name}\" \"{pool}/expected/{name}\")\n"
                    )
                };
                fs::create_dir_all(&tests)?;
                fs::write(
                    tests.join("CTestTestfile.cmake"),
                    String::from_iter(names.iter().map(line)),
                )?;
                Some((tests, &["ctest"]))
            }
            Self::Own if program.language == Language::Rust => {
                let Some(copy) = passing_copy(program, folder)? else { return Ok(None) };
                let sources = folder.join("build").join(format!("{}-00", program.name));
                // An earlier case's fault is taken out, and only the files that differ are written.
                for file in crate::plant::files_below(&sources.join("src"))?
                    .iter()
                    .map(|it| format!("src/{it}"))
                {
                    let wanted = fs::read(
                        if file == case.fault.file { &case.folder } else { &sources }.join(&file),
                    )?;
                    if fs::read(copy.join(&file)).is_ok_and(|now| now != wanted) {
                        fs::write(copy.join(&file), wanted)?;
                    }
                }
                crates_io::run(&copy, "cargo", &["test", "--quiet", "--tests", "--no-run"])?;
                Some((copy, &["cargo", "test", "--tests"]))
            }
            _ => None,
        })
    }
}

/// A copy of the crate, unless its tests fail as they are published.
fn passing_copy(program: &Program, folder: &Path) -> Result<Option<PathBuf>> {
    let home = folder.join("suites").join(&program.name);
    let (copy, passes) = (home.join("crate"), home.join("passes"));
    if !copy.exists() {
        let project = tempfile::tempdir_in(folder)?;
        let release = Release {
            package: &program.package,
            version: &program.version,
            features: &[],
            pins: &BTreeMap::new(),
        };
        fs::create_dir_all(&home)?;
        fs::rename(release.vendor(project.path())?, &copy)?;
        let manifest = fs::read_to_string(copy.join("Cargo.toml"))?;
        fs::write(
            copy.join("Cargo.toml"),
            manifest + "\n[workspace]\n[lints.rust]\nwarnings = \"allow\"\n",
        )?;
        match crates_io::run(&copy, "cargo", &["test", "--quiet", "--tests"]) {
            Ok(()) => fs::write(&passes, "")?,
            Err(_) => {
                eprintln!("The published tests of {} do not pass, and are left out.", program.name)
            }
        }
    }
    Ok(passes.exists().then_some(copy))
}

/// Keeps the diagnosis that the report begins with. A case that fails no test gets no answer.
fn diagnose(ttd: &Path, folder: &Path, command: &[&str], files: Files) -> Result<()> {
    let (mut test, start) = (Command::new(ttd), Instant::now());
    test.args(["test", "--json", "--suspects", "1000000", "--timeout", "10", "--"]).args(command);
    let report =
        output_of(&mut test, folder).and_then(|json| Ok(serde_json::from_slice::<Value>(&json)?));
    let attempt = Attempt {
        seconds: start.elapsed().as_secs_f64(),
        error: report.as_ref().err().map(|it| format!("{it:#}")),
    };
    let first = report.map(|mut report| report["failures"].get_mut(0).map(Value::take));
    if let Ok(None) = first {
        fs::remove_file(files.attempt).ok();
        return Ok(());
    }
    fs::write(files.diff, first.ok().flatten().unwrap_or_default().to_string())?;
    Ok(fs::write(files.attempt, serde_json::to_vec(&attempt)?)?)
}

pub fn compare(cases: &[Case], folder: &Path, label: &str, options: &Options) -> Result<()> {
    let (ttd, folder) = (fs::canonicalize(&options.ttd)?, fs::canonicalize(folder)?);
    let (programs, mut names) = (program::all()?, EvidenceNames::default());
    let mut groups: BTreeMap<_, Vec<[Answer; 2]>> = BTreeMap::new();
    for (suite, case) in [Suite::Inputs, Suite::Own]
        .into_iter()
        .flat_map(|it| cases.iter().map(move |case| (it, case)))
    {
        let program =
            programs.iter().find(|it| it.name == case.program).context("a case has no program")?;
        let suite_label = format!("{label}.{}", suite.name());
        let files = Files::of(case, &suite_label);
        if !options.resume || !files.attempt.exists() {
            let Some((place, command)) = suite.prepare(case, program, &folder)? else { continue };
            diagnose(&ttd, &place, command, files)?;
        }
        let Some(chosen) = Answer::load(case.clone(), &suite_label, &mut names)? else { continue };
        let given =
            Answer::load(case.clone(), label, &mut names)?.context("run `diagnose` first")?;
        let [ours, theirs] = [&chosen, &given].map(ranks::as_listed);
        eprintln!(
            "{} ({}): rank {ours} in {:.1} s, and {theirs} with runs given",
            case.name,
            suite.name(),
            chosen.attempt.seconds
        );
        groups.entry((case.half, suite)).or_default().push([chosen, given]);
    }
    print_head(
        &["Half", "Suite", "Runs"],
        &[&["Cases"], &ranks::COLUMNS[..], &["Median time"]].concat(),
    );
    for ((half, suite), pairs) in groups {
        for (index, runs) in ["chosen by `ttd test`", "given"].into_iter().enumerate() {
            let each = |figure: fn(&Answer) -> f64| {
                Vec::from_iter(pairs.iter().map(|pair| figure(&pair[index])))
            };
            let mut row = vec![
                format!("{half:?}").to_lowercase(),
                suite.name().into(),
                runs.into(),
                pairs.len().to_string(),
            ];
            row.extend(ranks::cells(&each(ranks::as_listed)));
            row.push(format!("{:.1} s", ranks::median(&each(|it| it.attempt.seconds))));
            print_row(row);
        }
    }
    Ok(())
}
