//! Which source files are the program's own, as opposed to the compiler's and the C library's.
//!
//! The answer depends on the path alone, so it is the same on every machine that reads a trace.
//! Dependencies (a cargo registry, vendored code) are the program's own: bugs hide there too.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::source_path;

const TOOLCHAIN_PREFIXES: &[&str] = &[
    "/usr/include/",
    "/rustc/",
    "/rust/deps/",
    "/usr/src/rustc-",
    "/usr/lib/go/",
    "/usr/lib/go-",
    "/usr/lib/golang/",
    "/usr/share/go/",
    "/usr/share/go-",
    "/usr/local/go/",
    "$GOROOT/",
    "/usr/src/debug/gcc",
    "/usr/src/debug/glibc",
    "/usr/src/glibc/",
    "/build/glibc",
];

/// Folders that belong to a toolchain wherever it is installed or was built.
const TOOLCHAIN_FOLDERS: &[&str] = &[
    "/lib/gcc/",
    "/lib/gcc-cross/",
    "/lib64/gcc/",
    "/lib/clang/",
    "/lib64/clang/",
    "/include/c++/",
    "/sysroot/usr/include/",
    "/lib/rustlib/",
    "/libgcc/",
    "/libstdc++-v3/",
    "/libsanitizer/",
    "/libbacktrace/",
    "/libiberty/",
    "/libgomp/",
    "/compiler-rt/lib/",
    "/libcxx/include/",
    "/libcxx/src/",
    "/libcxxabi/src/",
    "/go/src/runtime/",
    "/go/src/internal/",
    "/golang.org/toolchain@",
];

/// The top-level folders of glibc, which distributions build as `./malloc` and so on.
const GLIBC_FOLDERS: &str = "argp assert bits build-tree catgets crypt csu ctype debug dirent dlfcn \
    elf gmon grp gshadow hesiod iconv iconvdata include inet intl io libio locale login malloc math \
    mathvec misc nis nptl nptl_db nscd nss posix pwd resolv resource rt setjmp shadow signal socket \
    soft-fp stdio-common stdlib string sunrpc sysdeps sysvipc termios time wcsmbs wctype";

/// What `go build -trimpath` and Rust's own build leave of their libraries' paths.
const TRIMMED_GO_FOLDERS: &str = "bufio bytes context crypto encoding errors fmt internal io iter \
    maps math net os path reflect runtime slices sort strconv strings sync syscall time unicode";
const TRIMMED_RUST_CRATES: &str = "alloc backtrace core panic_abort panic_unwind std stdarch test";

/// Whether a path from a line table belongs to a compiler, its runtime or the C library.
pub fn is_toolchain_source(path: &str) -> bool {
    let name = source_path::file_name(path);
    let starts_in = |folders: &str, path: &str| {
        let top = path.split_once('/').map(|(top, _)| top);
        folders.split(' ').any(|folder| Some(folder) == top)
    };
    (name.starts_with('<') && name != "<stdin>")
        || TOOLCHAIN_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
        || TOOLCHAIN_FOLDERS.iter().any(|at| path.contains(at) || path.starts_with(&at[1..]))
        || path.strip_prefix("./").is_some_and(|rest| starts_in(GLIBC_FOLDERS, rest))
        || path.trim_start_matches("../").starts_with("sysdeps/")
        || path.strip_prefix("library/").is_some_and(|rest| starts_in(TRIMMED_RUST_CRATES, rest))
        || (name.ends_with(".go") || name.ends_with(".s")) && starts_in(TRIMMED_GO_FOLDERS, path)
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{glob}` is not a valid glob: {reason}")]
pub struct GlobError {
    pub glob: String,
    pub reason: String,
}

/// The program's own code: every source but the toolchain's, changed by `--only` and `--skip`.
///
/// A glob matches any run of whole path components, so `*.c`, `src/*.c` and `vendor` do what they
/// do in a `.gitignore`. `--only` brings in toolchain sources only through a glob that spells their
/// path from its start, such as `/usr/include/c++`: `--only src` should not mean Rust's `core/src`.
#[derive(Debug, Clone, Default)]
pub struct OwnCode {
    only: GlobSet,
    only_from_start: GlobSet,
    skip: GlobSet,
}

impl OwnCode {
    pub fn new(only: &[impl AsRef<str>], skip: &[impl AsRef<str>]) -> Result<OwnCode, GlobError> {
        let anywhere = |glob: &str| match glob.trim_start_matches("./").trim_start_matches("../") {
            absolute if absolute.starts_with('/') => Some(absolute.to_owned()),
            relative => Some(format!("**/{relative}")),
        };
        let from_start =
            |glob: &str| (glob.starts_with('/') || glob.starts_with("./")).then(|| glob.to_owned());
        Ok(OwnCode {
            only: glob_set(only, anywhere)?,
            only_from_start: glob_set(only, from_start)?,
            skip: glob_set(skip, anywhere)?,
        })
    }

    pub fn contains(&self, path: &str) -> bool {
        if self.skip.is_match(path) {
            false
        } else if is_toolchain_source(path) {
            self.only_from_start.is_match(path)
        } else {
            self.only.is_empty() || self.only.is_match(path)
        }
    }
}

fn glob_set(
    globs: &[impl AsRef<str>],
    anchor: impl Fn(&str) -> Option<String>,
) -> Result<GlobSet, GlobError> {
    let describe = |glob: &str, error: globset::Error| GlobError {
        glob: glob.to_owned(),
        reason: error.kind().to_string(),
    };
    let mut set = GlobSetBuilder::new();
    for glob in globs.iter().map(AsRef::as_ref) {
        let Some(anchored) = anchor(glob) else { continue };
        let file = anchored.trim_end_matches('/');
        for pattern in [file, &format!("{file}/**")] {
            let built = GlobBuilder::new(pattern).literal_separator(true).build();
            set.add(built.map_err(|error| describe(glob, error))?);
        }
    }
    set.build()
        .map_err(|error| describe(&error.glob().map(String::from).unwrap_or_default(), error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_toolchain_from_the_program() {
        for path in [
            "/usr/include/c++/12/bits/stl_vector.h",
            "/usr/lib/llvm-14/lib/clang/14.0.6/include/emmintrin.h",
            "/rustc/59807616e/library/core/src/option.rs",
            "./malloc/malloc.c",
            "../sysdeps/x86_64/start.S",
            "/build/gcc-12/src/libsanitizer/asan/asan_rtl.cpp",
            "/usr/lib/go-1.19/src/fmt/print.go",
            "/home/a/<built-in>",
        ] {
            assert!(is_toolchain_source(path), "{path}");
        }
        for path in [
            "/home/a/malloc/malloc.c",
            "io/read.c",
            "/home/a/.cargo/registry/src/index/jiff-0.1.0/src/lib.rs",
            "/home/a/go/src/app/main.go",
            "/usr/src/app/main.c",
        ] {
            assert!(!is_toolchain_source(path), "{path}");
        }
    }

    #[test]
    fn globs_match_names_tails_and_folders() {
        let own =
            OwnCode::new(&["src", "*.h", "/usr/include/c++"], &["vendor/", "gen_*.c"]).unwrap();
        assert!(own.contains("/p/src/deep/a.c"));
        assert!(own.contains("/p/a.h"));
        assert!(own.contains("/usr/include/c++/12/vector"));
        assert!(!own.contains("/usr/include/stdio.h"));
        assert!(!own.contains("/rustc/0/library/core/src/lib.rs"));
        assert!(!own.contains("/p/tests/a.c"));
        assert!(!own.contains("/p/src/vendor/z/a.c"));
        assert!(!own.contains("/p/src/gen_table.c"));
        assert_eq!(OwnCode::new(&["a["], &[""; 0]).unwrap_err().glob, "a[");
    }
}
