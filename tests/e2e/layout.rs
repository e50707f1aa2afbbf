//! The layout that `ARCHITECTURE.md` describes is the one that the code has.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ANALYSIS_FOLDERS: [&str; 7] =
    ["runs", "code", "paths", "dataflow", "compare", "regress", "suspects"];

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// The first word of each path that starts at `crate::`.
fn names_used(code: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| path.trim_start().split(|c| !is_word(c)).next()).collect()
}

#[test]
fn each_folder_of_analysis_uses_only_earlier_ones() {
    let source = Path::new(ROOT).join("analysis/src");
    let entries = fs::read_dir(&source).unwrap().map(|it| it.unwrap().file_name());
    for name in entries.filter(|name| name != "lib.rs") {
        assert!(ANALYSIS_FOLDERS.iter().any(|folder| name == *folder), "{name:?} has no place");
    }
    let exports = fs::read_to_string(source.join("lib.rs")).unwrap();
    for (index, folder) in ANALYSIS_FOLDERS.into_iter().enumerate() {
        let mut forbidden = ANALYSIS_FOLDERS[index + 1..].to_vec();
        for later in &ANALYSIS_FOLDERS[index + 1..] {
            let start = format!("pub use {later}::");
            let lists = exports.split(&start).skip(1).map(|rest| rest.split(';').next().unwrap());
            let items =
                lists.flat_map(|list| list.rsplit("::").next().unwrap().split([',', '{', '}']));
            forbidden.extend(items.map(str::trim).filter(|item| !item.is_empty()));
        }
        for file in files_in(&source.join(folder)) {
            let text = fs::read_to_string(&file).unwrap();
            let code =
                Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//")));
            for name in names_used(&code.join("\n")) {
                assert!(!forbidden.contains(&name), "{} uses {name}", file.display());
            }
        }
    }
}

#[test]
fn each_crate_depends_only_on_those_above_it_in_the_architecture() {
    let architecture = fs::read_to_string(Path::new(ROOT).join("ARCHITECTURE.md")).unwrap();
    let table = architecture.split("\n## ").find(|section| section.starts_with("Crates")).unwrap();
    let folders = table.lines().filter_map(|row| row.strip_prefix("| `")?.split('/').next());
    let mut above = Vec::new();
    for folder in folders.take_while(|folder| *folder != "cli") {
        let manifest = fs::read_to_string(Path::new(ROOT).join(folder).join("Cargo.toml")).unwrap();
        for used in manifest.lines().filter_map(|line| line.strip_prefix("ttd-")?.split('.').next())
        {
            assert!(above.contains(&used), "{folder} depends on {used}");
        }
        above.push(folder);
    }
    let crates = fs::read_dir(ROOT).unwrap().map(|entry| entry.unwrap().path());
    for path in crates.filter(|path| path.join("src/lib.rs").exists() && !path.ends_with("fuzz")) {
        assert!(
            above.iter().any(|folder| path.ends_with(folder)),
            "{} is not listed",
            path.display()
        );
    }
}
