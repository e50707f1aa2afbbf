//! Fetches a library and builds it with its driver, again and again with one file changed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::crates_io::Release;
use crate::mutation::Source;
use crate::program::{Language, Program};

/// C lets these through, but nobody would overlook the warning.
const TYPE_ERRORS: [&str; 3] = [
    "-Werror=incompatible-pointer-types",
    "-Werror=int-conversion",
    "-Werror=implicit-function-declaration",
];

/// The compiler's messages, if it refused.
pub type Compiled = std::result::Result<(), String>;

/// A folder with `src/`, `objects/` and `prog`.
pub struct Build<'a> {
    program: &'a Program,
    pub folder: PathBuf,
    /// Those of the library that faults may go in.
    pub files: Vec<Source>,
    pub headers: Vec<Source>,
}

/// The paths of the files below `folder`, from there, sorted.
pub fn files_below(folder: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            files.extend(files_below(&entry.path())?.iter().map(|it| format!("{name}/{it}")));
        } else {
            files.push(name);
        }
    }
    files.sort();
    Ok(files)
}

pub fn write_with_parents(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().context("a file has no folder")?)?;
    Ok(fs::write(path, contents)?)
}

impl<'a> Build<'a> {
    /// Builds the program without a fault, in a folder that does not exist yet.
    pub fn new(program: &'a Program, folder: PathBuf) -> Result<Self> {
        let mut build = Self { program, folder, files: Vec::new(), headers: Vec::new() };
        fs::create_dir_all(build.folder.join("objects"))?;
        build.fetch()?;
        let mut steps = Vec::new();
        if program.language != Language::Rust {
            let driver = build.c_compiler(program.driver(), "driver", &["-Wall", "-Werror"]);
            steps.extend((0..build.files.len()).map(|file| build.compiler(file)).chain([driver]));
        } else {
            steps.push(build.compiler(0));
        }
        steps.push(build.linker());
        if let Err(messages) = run_all(steps)? {
            bail!("cannot build it:\n{messages}");
        }
        Ok(build)
    }

    fn fetch(&mut self) -> Result<()> {
        let Program { package, version, language, units, .. } = self.program;
        let project = tempfile::tempdir()?;
        let release = Release { package, version, features: &[], pins: &BTreeMap::new() };
        let library = release.vendor(project.path())?.join(&self.program.sources);
        for path in files_below(&library)? {
            let is_unit = match path.rsplit('.').next() {
                Some("c" | "cc" | "cpp" | "rs") => units.is_empty() || units.contains(&path),
                Some("h") => false,
                _ => continue,
            };
            let text = String::from_utf8_lossy(&fs::read(library.join(&path))?).into_owned();
            write_with_parents(&self.source_path(&path), &text)?;
            if is_unit {
                self.files.push(Source::new(path, *language, text));
            } else if path.ends_with(".h") {
                self.headers.push(Source::new(path, *language, text));
            }
        }
        for header in &self.program.empty_headers {
            fs::write(self.source_path(header), "")?;
        }
        let driver = self.program.driver();
        fs::copy(self.program.folder.join(driver), self.source_path(driver))?;
        Ok(())
    }

    fn source_path(&self, path: &str) -> PathBuf {
        self.folder.join("src").join(path)
    }

    /// The paths of `files`, as the debug information has them.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(|file| self.source_path(&file.path)).collect()
    }

    /// Builds `prog` with `text` for one of `files`. The sources are left as they were.
    pub fn with_changed(&self, file: usize, text: &str, flags: &[&str]) -> Result<Compiled> {
        let (path, object) = (self.source_path(&self.files[file].path), self.object(file));
        let (kept, mut compiler) = (object.with_extension("kept"), self.compiler(file));
        compiler.args(flags);
        fs::rename(&object, &kept)?;
        fs::write(&path, text)?;
        let compiled = run_all([compiler, self.linker()]);
        fs::write(&path, &self.files[file].text)?;
        fs::rename(&kept, &object)?;
        compiled
    }

    fn object(&self, file: usize) -> PathBuf {
        self.folder.join(match self.program.language {
            Language::Rust => "objects/liblibrary.rlib".into(),
            _ => format!("objects/{file}.o"),
        })
    }

    fn tool(&self) -> Command {
        let (tool, flags): (_, &[&str]) = match self.program.language {
            Language::C => ("cc", &["-g", "-O0"]),
            Language::Cpp => ("c++", &["-g", "-O0"]),
            Language::Rust => ("rustc", &["-g", "-Cincremental=../objects", "-Cembed-bitcode=no"]),
        };
        let mut command = Command::new(tool);
        command.args(flags).current_dir(self.folder.join("src"));
        command.env("PWD", self.folder.join("src")).env("LC_ALL", "C");
        command
    }

    fn c_compiler(&self, source: &str, object: &str, warnings: &[&str]) -> Command {
        let mut command = self.tool();
        command.args(&self.program.flags).args(warnings);
        command.args(["-I.", "-c", source, "-o", &format!("../objects/{object}.o")]);
        command
    }

    fn crate_name(&self) -> String {
        self.program.package.replace('-', "_")
    }

    fn compiler(&self, file: usize) -> Command {
        let (source, object) = (&self.files[file].path, &file.to_string());
        match self.program.language {
            Language::C => self.c_compiler(source, object, &TYPE_ERRORS),
            Language::Cpp => self.c_compiler(source, object, &[]),
            Language::Rust => {
                let mut command = self.tool();
                command.args(&self.program.flags).args([
                    "lib.rs",
                    "--crate-name",
                    &self.crate_name(),
                ]);
                command
                    .args(["--crate-type=rlib", "--cap-lints=allow", "-o"])
                    .arg(self.object(file));
                command
            }
        }
    }

    fn linker(&self) -> Command {
        let mut command = self.tool();
        if self.program.language == Language::Rust {
            let library = format!("{}={}", self.crate_name(), self.object(0).display());
            command.args(["driver.rs", "--edition=2024", "-Dwarnings", "--extern", &library]);
        } else {
            command.args((0..self.files.len()).map(|file| self.object(file)));
            command.args(["../objects/driver.o", "-lm"]);
        }
        command.args(["-o", "../prog"]);
        command
    }
}

fn run_all(commands: impl IntoIterator<Item = Command>) -> Result<Compiled> {
    for mut command in commands {
        let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
        if !output.status.success() {
            return Ok(Err(String::from_utf8_lossy(&output.stderr).into_owned()));
        }
    }
    Ok(Ok(()))
}
