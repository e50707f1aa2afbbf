//! `cargo bench --bench suite`: what `ttd test` costs on a crate of 200 quick tests, when they all pass and
//! when one fails. Only a wrong result fails the benchmark, never a time.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;

const TTD: &str = env!("CARGO_BIN_EXE_ttd");
const SUITE: &[&str] = &["cargo", "test"];
const ROUNDS: usize = 21;
const MODULES: usize = 20;
const FAULTY_MODULE: usize = 7;

/// A function with ten tests, of which one is at the limit of its discount.
fn module(number: usize, is_faulty: bool) -> String {
    let (limit, comparison) = (number + 5, if is_faulty { ">" } else { ">=" });
    let test = |count: usize| {
        let total = count * 50 * if count >= limit { 8 } else { 10 } / 10;
        format!(
            "    #[test]\n    fn buys_{count}() {{\n        assert_eq!(super::total(&[\"50\"; {count}].join(\",\")), {total});\n    }}\n"
        )
    };
    format!(
        "pub fn total(order: &str) -> usize {{
    let prices = Vec::from_iter(order.split(',').map(|it| it.parse::<usize>().unwrap()));
    let mut sum = prices.iter().sum();
    if prices.len() {comparison} {limit} {{
        sum = sum * 8 / 10;
    }}
    sum
}}

#[cfg(test)]
mod tests {{\n{}}}\n",
        String::from_iter((limit - 4..limit + 6).map(test))
    )
}

fn seconds(folder: &Path, before: &[&str], should_pass: bool) -> Result<(f64, Vec<u8>)> {
    let (words, start) = ([before, SUITE].concat(), Instant::now());
    let mut command = Command::new(words[0]);
    command
        .args(&words[1..])
        .current_dir(folder)
        .env_remove("CARGO_TARGET_DIR")
        .stdin(Stdio::null());
    let output = command.output()?;
    ensure!(
        output.status.success() == should_pass,
        "{words:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok((start.elapsed().as_secs_f64(), output.stdout))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, sources) = (folder.path(), folder.path().join("src"));
    fs::create_dir(&sources)?;
    fs::write(folder.join("Cargo.toml"), "[package]\nname = \"shop\"\nedition = \"2024\"\n")?;
    fs::write(
        sources.join("lib.rs"),
        String::from_iter((0..MODULES).map(|it| format!("pub mod shop{it};\n"))),
    )?;
    let write = |number, is_faulty| {
        fs::write(sources.join(format!("shop{number}.rs")), module(number, is_faulty))
    };
    (0..MODULES).try_for_each(|number| write(number, false))?;
    seconds(folder, &[], true)?;

    println!("| Suite | Alone | With `ttd test` | Trace |\n|---|--:|--:|--:|");
    let (mut alone, mut ratios) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let native = seconds(folder, &[], true)?.0;
        alone.push(native);
        ratios.push(seconds(folder, &[TTD, "test", "--"], true)?.0 / native);
    }
    println!("| All pass | {:.2} s | {:.2} times as long | none |", median(alone), median(ratios));

    write(FAULTY_MODULE, true)?;
    seconds(folder, &[], false)?;
    let native = seconds(folder, &[], false)?.0;
    let (time, report) = seconds(folder, &[TTD, "test", "--json", "--"], false)?;
    let first = &serde_json::from_slice::<Value>(&report)?["failures"][0]["suspects"][0];
    let is_in_module =
        first["file"].as_str().is_some_and(|it| it.ends_with(&format!("shop{FAULTY_MODULE}.rs")));
    ensure!(is_in_module && first["line"] == 4, "the first suspect is {first}");
    let size = fs::metadata(folder.join("tests.ttd"))?.len() as f64 / 1e6;
    println!("| One fails | {native:.2} s | {:.1} s more | {size:.1} MB |", time - native);
    Ok(())
}
