//! Writes the workloads' input files, the same on every run.

use std::fs;
use std::io::Result;
use std::path::Path;

const SCRIPTS: [(&str, &str); 4] = [
    ("work.js", include_str!("inputs/work.js")),
    ("work.lua", include_str!("inputs/work.lua")),
    ("work.py", include_str!("inputs/work.py")),
    ("work.sql", include_str!("inputs/work.sql")),
];

pub fn write_all(folder: &Path) -> Result<()> {
    for (name, text) in SCRIPTS {
        fs::write(folder.join(name), text)?;
    }
    fs::write(folder.join("text.txt"), prose())?;
    let unit: String = (0..250).map(|number| c_function(number, number % 7 + 2)).collect();
    fs::write(folder.join("unit.c"), unit)?;
    write_tree(&folder.join("tree"))?;
    write_project(&folder.join("project"))
}

/// 3.5 million words, drawn from 8,000 with the frequencies of Zipf's law.
fn prose() -> Vec<u8> {
    const LETTERS: &[u8] = b"etaoinshrdlucmfw";
    let mut random = fastrand::Rng::with_seed(1);
    let mut total_weight = 0.0;
    let mut vocabulary = Vec::new();
    for rank in 1..=8000 {
        let letters = (0..random.usize(2..=9)).map(|_| LETTERS[random.usize(..LETTERS.len())]);
        total_weight += 1.0 / f64::from(rank);
        vocabulary.push((total_weight, letters.collect::<Vec<u8>>()));
    }
    let mut text = Vec::new();
    for _ in 0..3_500_000 {
        let drawn = random.f64() * total_weight;
        text.extend(&vocabulary[vocabulary.partition_point(|(up_to, _)| *up_to < drawn)].1);
        text.push(b' ');
    }
    text
}

fn c_function(number: u32, step: u32) -> String {
    include_str!("inputs/function.c.in")
        .replace("@NUMBER@", &number.to_string())
        .replace("@STEP@", &step.to_string())
}

/// 30,000 files, half of them empty.
fn write_tree(root: &Path) -> Result<()> {
    for folder in (0..200).map(|number| root.join(format!("d{number}"))) {
        fs::create_dir_all(&folder)?;
        for number in 0..150 {
            fs::write(folder.join(format!("f{number}")), "x".repeat(number % 2))?;
        }
    }
    Ok(())
}

/// 80 small C files, each of which takes a driver, a compiler and an assembler process.
fn write_project(root: &Path) -> Result<()> {
    fs::create_dir_all(root)?;
    fs::write(root.join("Makefile"), "all: $(patsubst %.c,%.o,$(wildcard *.c))\n")?;
    for number in 0..80 {
        let source = format!("#include <stdio.h>\n{}", c_function(number, 3));
        fs::write(root.join(format!("m{number}.c")), source)?;
    }
    Ok(())
}
