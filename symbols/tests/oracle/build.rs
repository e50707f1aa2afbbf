//! Compiles the programs in `samples/`, and runs the tools that serve as oracles.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;
use ttd_symbols::Module;

pub struct Built {
    pub folder: TempDir,
    pub source: PathBuf,
    pub binary: PathBuf,
    /// The command line, for failure messages.
    pub recipe: String,
}

pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(name)
}

/// `recipe` is a compiler and its flags.
pub fn build(name: &str, recipe: &str) -> Built {
    let folder = TempDir::new().expect("a temporary folder");
    let (source, binary) = (sample(name), folder.path().join("program"));
    let mut words = recipe.split_whitespace();
    let compiler = words.next().expect("a compiler");
    run(Command::new(compiler).arg(&source).args(words).arg("-o").arg(&binary));
    Built { folder, source, binary, recipe: format!("{recipe} {name}") }
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn open(path: &Path) -> Module {
    Module::new(Arc::new(fs::read(path).expect("a readable file"))).expect("an ELF file")
}

impl Built {
    /// The number of the line that ends in `// marker`.
    pub fn line(&self, marker: &str) -> u32 {
        let text = fs::read_to_string(&self.source).expect("the sample's source");
        let index = text.lines().position(|line| line.ends_with(&format!("// {marker}")));
        index.unwrap_or_else(|| panic!("no marker {marker}")) as u32 + 1
    }

    pub fn gdb(&self, commands: &[String]) -> String {
        let mut gdb = Command::new("gdb");
        gdb.args(["-batch", "-nx", "-iex", "set debuginfod enabled off"]);
        gdb.args(["-iex", "set auto-load off", "-iex", "set debug-file-directory"]);
        for command in commands {
            gdb.arg("-ex").arg(command);
        }
        run(gdb.arg(&self.binary).current_dir(self.folder.path()))
    }
}
