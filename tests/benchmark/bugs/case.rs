//! A real bug of `tests/bugs`, and how to build it from the exact versions on crates.io.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::crates_io::{Release, run};

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    pub kind: String,
    #[serde(rename = "crate")]
    package: String,
    bad_version: String,
    /// Only a regression has one.
    good_version: Option<String>,
    #[serde(default)]
    features: Vec<String>,
    #[serde(default)]
    pins: BTreeMap<String, String>,
    /// For a C library that the crate bundles.
    sources: Option<Sources>,
    pub failing: Vec<String>,
    pub passing: Vec<Vec<String>>,
    pub fault: Fault,
    /// What `ttd explain` may change: all the input but the expected result.
    #[serde(default)]
    pub vary: Vec<String>,
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Deserialize)]
struct Sources {
    dir: String,
    files: Vec<String>,
    cflags: Vec<String>,
}

#[derive(Deserialize)]
pub struct Fault {
    /// A tail of the path.
    pub file: String,
    pub lines: Vec<u64>,
    /// The end of its name. For a regression, also its callers in the program's own code, and what it calls.
    pub function: String,
    #[serde(default)]
    pub callers: Vec<String>,
    #[serde(default)]
    pub callees: Vec<String>,
}

pub fn all() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bugs"))? {
        let folder = entry?.path();
        let case: Case = serde_json::from_slice(&fs::read(folder.join("case.json"))?)?;
        cases.push(Case { folder, ..case });
    }
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(cases)
}

impl Case {
    /// The bad program, and then the good one if there is one. What `folder` holds is reused.
    pub fn build(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let versions = [("bad", Some(&self.bad_version)), ("good", self.good_version.as_ref())];
        let mut programs = Vec::new();
        for (role, version) in versions {
            let Some(version) = version else { continue };
            let program = folder.join(&self.name).join(role);
            if !program.exists() {
                eprintln!("building {} {version}", self.package);
                self.build_version(version, &program).context("cannot build it")?;
            }
            programs.push(program);
        }
        Ok(programs)
    }

    fn build_version(&self, version: &str, program: &Path) -> Result<()> {
        let sources = PathBuf::from(format!("{}-src", program.display()));
        let (scratch, program) = (tempfile::tempdir()?, program.to_string_lossy());
        let Self { package, features, pins, .. } = self;
        let release = Release { package, version, features, pins };
        fs::create_dir_all(&sources)?;
        let Some(Sources { dir, files, cflags }) = &self.sources else {
            fs::copy(self.folder.join("main.rs"), sources.join("main.rs"))?;
            release.vendor(&sources)?;
            let script = r#"cargo build --quiet --offline --target-dir "$1" \
                --config 'source.crates-io.replace-with="vendor"' \
                --config 'source.vendor.directory="vendor"' && cp "$1/debug/driver" "$2""#;
            let target = scratch.path().to_string_lossy();
            return run(&sources, "sh", &["-c", script, "sh", &target, &program]);
        };
        let bundled = release.vendor(scratch.path())?;
        fs::copy(self.folder.join("driver.c"), sources.join("driver.c"))?;
        let (files, cflags) = (files.join(" "), cflags.join(" "));
        let script = format!(
            r#"(cd "$1"/{dir} && cp {files} "$OLDPWD") && cc -O0 -g -o "$2" "$PWD"/*.c {cflags}"#
        );
        run(&sources, "sh", &["-c", &script, "sh", &bundled.to_string_lossy(), &program])
    }
}
