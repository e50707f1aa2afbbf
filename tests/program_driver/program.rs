//! Finding the test programs and building them.
//!
//! A build is cached under a hash of all that went into it: the source, the shared headers, the
//! flags and the compiler's version. It appears there by rename, so parallel runs can share it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use crate::directives::Directives;
use crate::harness::{Invocation, repository_path};

/// Holds headers, not programs.
const INCLUDE: &str = "include";

/// Every program in these areas also runs under hostile scheduling.
const CHAOS_AREAS: [&str; 3] = ["signals", "threads", "traps"];

/// Some distributions turn on fortification, which forbids `longjmp` between stacks.
const C_FLAGS: &[&str] = &["-g", "-O1", "-Wall", "-pthread", "-U_FORTIFY_SOURCE", "-I", INCLUDE];
const RUST_FLAGS: &[&str] = &["-g", "--edition=2024"];

pub struct Program {
    /// Such as `cpu/red_zone`.
    pub name: String,
    pub directives: Directives,
    source: PathBuf,
    text: String,
    built: OnceLock<Vec<(String, PathBuf)>>,
}

fn root() -> PathBuf {
    repository_path("tests/programs")
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()).collect();
    paths.sort();
    paths
}

impl Program {
    pub fn find_all() -> Vec<Self> {
        let areas = entries(&root()).into_iter().filter(|area| !area.ends_with(INCLUDE));
        areas.flat_map(|area| entries(&area)).map(|path| Self::read(&path)).collect()
    }

    fn read(path: &Path) -> Self {
        let source = path.strip_prefix(root()).unwrap().to_owned();
        let name = source.with_extension("").to_str().unwrap().to_owned();
        let text = fs::read_to_string(path).unwrap();
        let mut directives: Directives = text.parse().unwrap_or_else(|e| panic!("{name}: {e}"));
        directives.chaos |= CHAOS_AREAS.iter().any(|area| source.starts_with(area));
        Self { name, directives, source, text, built: OnceLock::new() }
    }

    /// The executable's name in the folder where it runs.
    pub fn file_name(&self) -> &str {
        self.source.file_stem().unwrap().to_str().unwrap()
    }

    /// The executable and its libraries: the name each runs under, and where to copy it from.
    pub fn files(&self) -> &[(String, PathBuf)] {
        self.built.get_or_init(|| {
            let mut files = vec![(self.file_name().to_owned(), self.build(&self.directives.flags))];
            for library in &self.directives.libraries {
                let flags = [&["-shared".into(), "-fPIC".into()], &library.flags[..]].concat();
                files.push((library.name.clone(), self.build(&flags)));
            }
            files
        })
    }

    fn build(&self, flags: &[String]) -> PathBuf {
        let (compiler, base_flags) = match self.source.extension().and_then(|e| e.to_str()) {
            Some("c") => ("gcc", C_FLAGS),
            Some("cc") => ("g++", C_FLAGS),
            Some("rs") => ("rustc", RUST_FLAGS),
            Some("sh") => return root().join(&self.source),
            _ => panic!("{} is not a .c, .cc, .rs or .sh file", self.source.display()),
        };
        let inputs = format!("{:?}", (&self.source, &self.text, base_flags, flags, &*TOOLCHAIN));
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs");
        let cached = cache.join(&blake3::hash(inputs.as_bytes()).to_hex()[..32]);
        if !cached.exists() {
            fs::create_dir_all(&cache).unwrap();
            let staging = tempfile::tempdir_in(&cache).unwrap();
            let output = staging.path().join(self.file_name());
            let compile = Invocation::new(compiler, &root()).args(base_flags).arg(&self.source);
            compile.args(flags).arg("-o").arg(&output).run().success();
            fs::rename(output, &cached).unwrap();
        }
        cached
    }
}

/// A digest of the compilers' versions and the shared headers.
static TOOLCHAIN: LazyLock<blake3::Hash> = LazyLock::new(|| {
    let mut hasher = blake3::Hasher::new();
    for compiler in ["gcc", "g++", "rustc"] {
        let version = Invocation::new(compiler, &root()).arg("--version").run().success();
        hasher.update(&version.stdout_bytes);
    }
    for header in entries(&root().join(INCLUDE)) {
        hasher.update(&fs::read(header).unwrap());
    }
    hasher.finalize()
});
