//! Which source files are the program's own, as opposed to the compiler's and the C library's.
//!
//! The answer depends on the binary alone, so it is the same on every machine that reads a trace.
//! No folder's name settles it, since a program may have a `math` or a `libiberty` of its own: a
//! path must show where a toolchain is installed, or the layout of its source tree.
//! Dependencies (a cargo registry, vendored code) are the program's own: bugs hide there too. A test
//! framework is not, wherever it is installed or copied to, and nor is a well-known async runtime.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::source_path;

const GLIBC_ROOT: &str = "$GLIBC/";
const GO_ROOT: &str = "$GOROOT/";
const MUSL_ROOT: &str = "$MUSL/";

const TOOLCHAIN_PREFIXES: &[&str] = &[
    GLIBC_ROOT,
    MUSL_ROOT,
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
    GO_ROOT,
    "/usr/src/debug/gcc",
    "/usr/src/debug/glibc",
    "/usr/src/glibc/",
    "/build/glibc-",
    "/build/glibc/",
];

const GCC_RUNTIMES: &[&str] =
    &["libgcc", "libstdc++-v3", "libsanitizer", "libbacktrace", "libiberty", "libgomp"];
const LLVM_TREES: &[&str] = &["llvm", "llvm-project", "llvm-toolchain"];
const LLVM_RUNTIMES: &[&str] = &["compiler-rt", "libcxx", "libcxxabi"];

/// What `go build -trimpath` leaves of its library's paths. No other package may have such a name.
const TRIMMED_GO_PACKAGES: &str = "archive bufio bytes cmp compress container context crypto \
    database debug embed encoding errors expvar flag fmt go hash html image index internal io iter log \
    maps math mime net os path reflect regexp runtime slices sort strconv strings sync syscall testing \
    text time unicode unique vendor weak";

/// What to put before the relative paths of a unit, if it is a C library's. Distributions build
/// glibc as `./malloc/malloc.c`, just as they build any program, so only the flags that its own
/// makefiles add tell it apart.
pub(crate) fn c_library_root(producer: &str, name: &str) -> Option<&'static str> {
    let has_all =
        |flags: &[&str]| flags.iter().all(|flag| producer.split(' ').any(|it| it == *flag));
    let is_glibc_assembly = producer.starts_with("GNU AS")
        && ["../sysdeps/x86", "../sysdeps/unix/"].iter().any(|start| name.starts_with(start));
    if is_glibc_assembly || has_all(&["-fgnu89-inline", "-fmerge-all-constants", "-frounding-math"])
    {
        return Some(GLIBC_ROOT);
    }
    let musl = ["-std=c99", "-ffreestanding", "-fexcess-precision=standard", "-frounding-math"];
    has_all(&musl).then_some(MUSL_ROOT)
}

fn is_go(name: &str) -> bool {
    name.ends_with(".go") || name.ends_with("_amd64.s") || name == "asm.s"
}

/// Whether these folders begin the layout of an installed toolchain, or of its source tree.
fn begins_toolchain(folders: &[&str], name: &str) -> bool {
    let is_version = |name: &str| name.starts_with(|it: char| it.is_ascii_digit());
    let holds = |rest: &[&str], names: &[&str]| rest.iter().any(|folder| names.contains(folder));
    let is_tree_of = |folder: &str, projects: &[&str]| {
        let mut rests = projects.iter().filter_map(|project| folder.strip_prefix(project));
        rests.any(|rest| rest.is_empty() || is_version(rest.trim_start_matches(['-', '_'])))
    };
    match *folders {
        ["lib" | "lib64", "gcc" | "gcc-cross", _, version, ..] => is_version(version),
        ["lib" | "lib64", "clang", version, "include", ..] => is_version(version),
        ["include", "c++", version, ..] => is_version(version) || version == "v1",
        ["sysroot", "usr", "include", ..] => name.ends_with(".h") || !name.contains('.'),
        ["lib", "rustlib", "src", "rust", ..] => true,
        ["go", "src", "runtime", ..] => is_go(name) || folders.contains(&"cgo"),
        ["go", "src", "internal", "abi" | "bytealg" | "cpu" | "poll" | "runtime", ..] => {
            is_go(name)
        }
        ["golang.org", module, ..] => module.starts_with("toolchain@"),
        [tree, ref rest @ ..] if is_tree_of(tree, &["gcc"]) => holds(rest, GCC_RUNTIMES),
        [tree, ref rest @ ..] if is_tree_of(tree, LLVM_TREES) => holds(rest, LLVM_RUNTIMES),
        _ => false,
    }
}

/// Whether a path from a line table belongs to a compiler, its runtime or the C library.
pub fn is_toolchain_source(path: &str) -> bool {
    let name = source_path::file_name(path);
    let mut folders = Vec::from_iter(path.split('/'));
    folders.pop();
    (name.starts_with('<') && name != "<stdin>")
        || TOOLCHAIN_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
        || (0..folders.len()).any(|first| begins_toolchain(&folders[first..], name))
        || is_go(name) && TRIMMED_GO_PACKAGES.split(' ').any(|it| folders.first() == Some(&it))
}

/// Whether a path is that of a part of googletest, Catch2, doctest, testify or Go's test harness.
fn is_test_framework_source(path: &str) -> bool {
    let name = source_path::file_name(path);
    let is_in = |folders: &[&str]| path.split('/').any(|folder| folders.contains(&folder));
    match name.split(['.', '-', '_']).next() {
        Some("gtest" | "gmock") => {
            is_in(&["gtest", "gmock", "googletest", "googlemock"]) || name.contains("-all.")
        }
        Some("catch") => {
            is_in(&["catch2"]) || name == "catch.hpp" || name.starts_with("catch_amalgamated.")
        }
        Some("doctest") => ["doctest.h", "doctest.cpp", "doctest_fwd.h"].contains(&name),
        _ => name == "_testmain.go" || path.contains("github.com/stretchr/testify"),
    }
}

/// Crates that only run other code: async runtimes, thread pools and test harnesses.
const RUNTIME_CRATES: &str = "actix-rt async-executor async-global-executor async-io async-std async-task \
    criterion futures-core futures-executor futures-lite futures-task futures-util libtest-mimic mio \
    pollster proptest quickcheck rayon-core smol tokio";

/// Whether a path is in one of those, as cargo unpacks it. A checkout of one is its developer's own.
fn is_runtime_source(path: &str) -> bool {
    let unpacked = path.split_once("/registry/src/").and_then(|(_, rest)| rest.split('/').nth(1));
    let version =
        |folder: &'_ str, name| folder.strip_prefix(name)?.strip_prefix('-')?.chars().next();
    unpacked.is_some_and(|folder| {
        RUNTIME_CRATES
            .split(' ')
            .any(|name| version(folder, name).is_some_and(|it| it.is_ascii_digit()))
    })
}

/// The folder that holds Go's library, if this is the path of a file that every Go program has.
pub(crate) fn go_root_of(path: &str) -> Option<&str> {
    path.strip_suffix("src/runtime/proc.go").filter(|root| root.ends_with('/'))
}

/// A path in Go's library shows that it is one, wherever Go was installed.
pub(crate) fn marked_if_in_go_root(path: String, root: &str) -> String {
    match path.strip_prefix(root).filter(|rest| rest.starts_with("src/")) {
        Some(rest) if !TOOLCHAIN_PREFIXES.iter().any(|known| root.starts_with(known)) => {
            format!("{GO_ROOT}{rest}")
        }
        _ => path,
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{glob}` is not a valid glob: {reason}")]
pub struct GlobError {
    pub glob: String,
    pub reason: String,
}

/// The program's own code: every source but the toolchain's, a test framework's and a runtime's, changed
/// by `--only` and `--skip`.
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
        let from_start = |glob: &str| {
            (glob.starts_with(['/', '$']) || glob.starts_with("./")).then(|| glob.to_owned())
        };
        Ok(OwnCode {
            only: glob_set(only, anywhere)?,
            only_from_start: glob_set(only, from_start)?,
            skip: glob_set(skip, anywhere)?,
        })
    }

    pub fn contains(&self, path: &str) -> bool {
        if self.skip.is_match(path) {
            false
        } else if is_toolchain_source(path)
            || is_test_framework_source(path)
            || is_runtime_source(path)
        {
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
            "$GLIBC/malloc/malloc.c",
            "/opt/x/lib/gcc/x86_64-linux-gnu/12/include/stddef.h",
            "/build/gcc-12/src/libsanitizer/asan/asan_rtl.cpp",
            "/usr/lib/go-1.19/src/fmt/print.go",
            "/home/a/<built-in>",
        ] {
            assert!(is_toolchain_source(path), "{path}");
        }
        for path in [
            "/home/a/malloc/malloc.c",
            "io/read.c",
            "./math/add.c",
            "sysdeps/linux/trace.c",
            "library/test/src/lib.rs",
            "/home/a/binutils/libiberty/xmalloc.c",
            "/home/a/tool/lib/clang/driver.cc",
            "/home/a/include/c++/list.h",
            "/home/a/.cargo/registry/src/index/jiff-0.1.0/src/lib.rs",
            "/home/a/go/src/app/main.go",
            "/usr/src/app/main.c",
            "/home/a/gcc-plugin/libbacktrace/main.c",
            "/home/a/llvm-demo/libcxx/main.cc",
            "/home/a/go/src/runtime/main.c",
            "/home/a/sysroot/usr/include/main.c",
        ] {
            assert!(!is_toolchain_source(path), "{path}");
        }
    }

    #[test]
    fn a_test_framework_is_not_the_programs_own() {
        let own = OwnCode::default();
        for path in [
            "/p/build/_deps/googletest-src/googletest/src/gtest-port.cc",
            "/opt/include/gmock/gmock-matchers.h",
            "/p/extern/Catch2/src/catch2/internal/catch_run_context.cpp",
            "/p/third_party/doctest.h",
            "/home/a/go/pkg/mod/github.com/stretchr/testify@v1.9.0/assert/assertions.go",
            "_testmain.go",
            "/home/a/.cargo/registry/src/index/tokio-1.40.0/src/runtime/park.rs",
        ] {
            assert!(!own.contains(path), "{path}");
        }
        for path in [
            "/p/gtest_failure.cpp",
            "/p/gtest/price.cc",
            "/p/catch_errors.cc",
            "/p/doctest.rs",
            "/p/tokio/src/lib.rs",
            "/c/registry/src/index/tokio-rustls-0.26.0/src/lib.rs",
        ] {
            assert!(own.contains(path), "{path}");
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
