//! A folder of a test's own, removed afterwards, in which its commands run.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Invocation, Outcome, TTD, repository_path};

pub struct Scratch {
    folder: tempfile::TempDir,
}

impl Scratch {
    /// A fresh folder. With `TTD_KEEP_SCRATCH` set it stays, and a failing test prints its path.
    pub fn new() -> Self {
        let keep = std::env::var_os("TTD_KEEP_SCRATCH").is_some();
        let parent = std::env::temp_dir().canonicalize().unwrap();
        let mut builder = tempfile::Builder::new();
        let folder = builder.prefix("ttd-test-").disable_cleanup(keep).tempdir_in(parent).unwrap();
        if keep {
            eprintln!("scratch folder: {}", folder.path().display());
        }
        Self { folder }
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file, and any folders that lead to it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Writes a file that can be executed.
    pub fn write_executable(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        // Executing a file that this process wrote fails with ETXTBSY if another test's thread
        // forked while it was open, so a child does the writing.
        let staged = self.write(&format!("{name}.staged"), contents);
        fs::set_permissions(&staged, fs::Permissions::from_mode(0o755)).unwrap();
        self.command("cp").arg(&staged).arg(name).run().success();
        fs::remove_file(staged).unwrap();
        self.path(name)
    }

    /// Copies in a file of the repository, such as `samples/figure3.c`, under its last name.
    pub fn copy_in(&self, relative: &str) -> PathBuf {
        let source = repository_path(relative);
        let target = self.path(source.file_name().unwrap());
        fs::copy(&source, &target).unwrap_or_else(|e| panic!("cannot copy {relative}: {e}"));
        target
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|e| panic!("cannot read {name}: {e}"))
    }

    #[track_caller]
    pub fn remove(&self, name: impl AsRef<Path>) {
        let path = self.path(name);
        let removed =
            if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        removed.unwrap_or_else(|error| panic!("cannot remove {}: {error}", path.display()));
    }

    /// Compiles a C, C++ or Rust file with debug info. `a.c` becomes `a` in this folder.
    #[track_caller]
    pub fn compile(&self, source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
        let source = source.as_ref();
        self.compile_as(source.file_stem().unwrap(), source, flags)
    }

    /// Like [`Self::compile`], with a name for the result.
    #[track_caller]
    pub fn compile_as(
        &self,
        output: impl AsRef<Path>,
        source: impl AsRef<Path>,
        flags: &[&str],
    ) -> PathBuf {
        let (output, source) = (self.path(output), source.as_ref());
        let (compiler, language_flag) = match source.extension().and_then(OsStr::to_str) {
            Some("c") => ("gcc", "-pthread"),
            Some("cc" | "cpp") => ("g++", "-pthread"),
            Some("rs") => ("rustc", "--edition=2024"),
            _ => panic!("no compiler for {}", source.display()),
        };
        let command = self.command(compiler).args([language_flag, "-g", "-o"]).arg(&output);
        command.arg(source).args(flags).run().success();
        output
    }

    /// A command that runs in this folder. A name with a slash is relative to it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Invocation {
        Invocation::new(program, self.root())
    }

    /// `ttd ARGUMENTS`.
    pub fn ttd(&self, arguments: &[&str]) -> Invocation {
        self.command(TTD).args(arguments)
    }

    /// `ttd record -o TRACE -- COMMAND`.
    pub fn record(&self, trace: &str, command: &[&str]) -> Invocation {
        self.ttd(&["record", "-o", trace, "--"]).args(command)
    }

    /// Replays a trace, which must match its record.
    #[track_caller]
    pub fn replay(&self, trace: &str) -> Outcome {
        self.ttd(&["replay", trace]).run().success()
    }

    /// What `ttd info --json` says about the one run in a trace.
    #[track_caller]
    pub fn run_info(&self, trace: &str) -> serde_json::Value {
        let info = self.ttd(&["info", "--json", trace]).run().success().json();
        assert_eq!(info["runs"].as_array().map(Vec::len), Some(1), "{info}");
        info["runs"][0].clone()
    }
}
