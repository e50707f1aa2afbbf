//! Fetches exact versions of crates, for the benchmarks that build real programs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

pub struct Release<'a> {
    pub package: &'a str,
    pub version: &'a str,
    pub features: &'a [String],
    /// The versions to use of its dependencies.
    pub pins: &'a BTreeMap<String, String>,
}

impl Release<'_> {
    /// Makes `project` a package, with its dependencies under `vendor/`. Returns this crate's folder.
    pub fn vendor(&self, project: &Path) -> Result<PathBuf> {
        let Self { package, version, features, pins } = self;
        let mut manifest = format!(
            "[workspace]\n[package]\nname = \"driver\"\nedition = \"2021\"\n\
             [[bin]]\nname = \"driver\"\npath = \"main.rs\"\n[dependencies]\n{package} = \
             {{ version = \"={version}\", default-features = false, features = {features:?} }}\n"
        );
        for (name, pin) in *pins {
            manifest += &format!("{name} = {{ version = \"={pin}\", default-features = false }}\n");
        }
        fs::write(project.join("Cargo.toml"), manifest)?;
        run(project, "cargo", &["vendor", "--quiet", "--respect-source-config"])?;
        Ok(project.join("vendor").join(package))
    }
}

pub fn run(folder: &Path, program: &str, arguments: &[&str]) -> Result<()> {
    let mut command = Command::new(program);
    let status = command.args(arguments).current_dir(folder).stdout(Stdio::null()).status()?;
    ensure!(status.success(), "`{program} {}` ended with {status}", arguments.join(" "));
    Ok(())
}
