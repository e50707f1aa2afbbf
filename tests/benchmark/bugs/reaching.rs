//! `ttd reach` on error branches of the `httparse` crate, from one valid request, and on the paper's node.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{timed_json, ttd};

const MANIFEST: &str = "[workspace]\n[package]\nname = \"driver\"\nedition = \"2021\"\n\
    [[bin]]\nname = \"driver\"\npath = \"main.rs\"\n[dependencies]\nhttparse = \"=1.8.0\"\n";
const DRIVER: &str = "fn main() {
    let mut text = Vec::new();
    std::io::Read::read_to_end(&mut std::io::stdin(), &mut text).unwrap();
    let mut headers = [httparse::EMPTY_HEADER; 2];
    println!(\"{:?}\", httparse::Request::new(&mut headers).parse(&text));
}";
const BUILD: &str = r#"cargo vendor --quiet --respect-source-config && cargo build --quiet --offline --target-dir target \
    --config 'source.crates-io.replace-with="vendor"' --config 'source.vendor.directory="vendor"' &&
    cc -g -o maintain "$1/samples/maintain.c""#;
const REQUEST: &str = "GET /index.html HTTP/1.1\r\nHost: example.org\r\n\r\n";
/// The first line that has each of these is a goal.
const ERRORS: [&str; 3] = [
    "_ => Err(Error::Version)",
    "return Err(Error::Token);",
    "handle_invalid_char!(bytes, b, HeaderValue);",
];

pub fn print_table(folder: &Path) -> Result<()> {
    let project = folder.join("reach");
    fs::create_dir_all(&project)?;
    for (name, text) in [
        ("Cargo.toml", MANIFEST),
        ("main.rs", DRIVER),
        ("request", REQUEST),
        ("steps", "7T6T5F8T"),
        ("nothing", ""),
    ] {
        fs::write(project.join(name), text)?;
    }
    let built = Command::new("sh")
        .args(["-c", BUILD, "sh", env!("CARGO_MANIFEST_DIR")])
        .current_dir(&project)
        .status()?;
    ensure!(built.success(), "building httparse ended with {built}");
    println!("\n| Program | Goal | Verdict | Input | Paths | Time |\n|---|---|---|---|--:|--:|");
    let row = |name: &str, goal: &str, words: &[&str]| -> Result<()> {
        let (report, seconds) =
            timed_json(ttd(&project, "reach").args(["--json", "-o", "found"]).args(words))?;
        let input =
            report["input"]["stdin"].as_str().map(|it| fs::read(project.join(it))).transpose()?;
        let input = input.map_or(String::new(), |it| format!("`{}`", it.escape_ascii()));
        let verdict = report["verdict"].as_str().unwrap_or_default();
        println!(
            "| {name} | {goal} | {verdict} | {input} | {} | {seconds:.1} s |",
            report["paths"]
        );
        Ok(())
    };
    let source = fs::read_to_string(project.join("vendor/httparse/src/lib.rs"))?;
    for error in ERRORS {
        let line = 1 + source.lines().position(|it| it.contains(error)).context(error)?;
        row(
            "httparse 1.8.0",
            &format!("`{error}`"),
            &[
                &format!("httparse/src/lib.rs:{line}"),
                "--stdin",
                "request",
                "--",
                "target/debug/driver",
            ],
        )?;
    }
    for (goal, flags) in [
        ("`m`, from no input", &["--if", "m", "--stdin", "nothing"][..]),
        ("`m`, from step 4", &["--if", "m", "--stdin", "steps", "--from", "maintain.c:21#4"]),
        (
            "`m && cpt < 5`, in 8 steps",
            &["--if", "m && cpt < 5", "--stdin", "steps", "--max-input", "16"],
        ),
    ] {
        row(
            "maintain",
            goal,
            &[&["maintain.c:21", "--assume", "n >= 5"], flags, &["--", "./maintain"]].concat(),
        )?;
    }
    Ok(())
}
