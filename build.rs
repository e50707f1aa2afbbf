//! Compiles the program of `ttd demo`, which is embedded so that the demo needs no compiler.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=samples/tomorrow.c");
    println!("cargo::rerun-if-env-changed=CC");
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let samples = Path::new("samples").canonicalize().expect("the samples folder is missing");
    // CC may hold several words, as in `ccache gcc`.
    let compiler = env::var("CC").unwrap_or_default();
    let mut words = compiler.split_whitespace();
    let status = Command::new(words.next().unwrap_or("cc"))
        .args(words)
        // The debug info names the source by a relative path, so the demo can run in any folder.
        .arg(format!("-fdebug-prefix-map={}=.", samples.display()))
        .args(["-g", "-O0", "tomorrow.c", "-o"])
        .arg(output.join("tomorrow"))
        .current_dir(&samples)
        .env("PWD", &samples)
        .status();
    match status {
        Ok(status) if status.success() => {}
        Ok(status) => panic!("compiling samples/tomorrow.c ended with {status}"),
        Err(error) => panic!("cannot run the C compiler ({error}); install gcc, or set CC"),
    }
}
