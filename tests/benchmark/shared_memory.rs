//! Workloads that keep their data in shared memory or mapped files, and one whose threads wait by spinning.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;

use crate::catalogue::Workload;
use crate::run;

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "lmdb",
        stresses: "lookups in a mapped file",
        command: &["./lookups", "read", "1200000"],
        tenfold: &["./lookups", "read", "12000000"],
        executes_others: false,
        limit: 6.0,
        goal: 4.0,
    },
    Workload {
        name: "sqlite-mapped",
        stresses: "a join in a mapped file",
        command: &["sqlite3", "mapped.db", ".read mapped.sql"],
        tenfold: &["sh", "-c", "yes '.read mapped.sql' | head | sqlite3 mapped.db"],
        executes_others: false,
        limit: 6.0,
        goal: 4.0,
    },
    Workload {
        name: "postgres",
        stresses: "processes that write shared memory",
        command: &["sh", "postgres.sh", "2000"],
        tenfold: &["sh", "postgres.sh", "20000"],
        executes_others: true,
        limit: 10.0,
        goal: 6.0,
    },
    Workload {
        name: "openmp",
        stresses: "two threads that spin at barriers",
        command: &["./smoothing", "10000"],
        tenfold: &["./smoothing", "100000"],
        executes_others: false,
        limit: 10.0,
        goal: 4.0,
    },
];

const FILES: [(&str, &str); 4] = [
    ("lookups.c", include_str!("inputs/lookups.c")),
    ("mapped.sql", include_str!("inputs/mapped.sql")),
    ("postgres.sh", include_str!("inputs/postgres.sh")),
    ("smoothing.c", include_str!("inputs/smoothing.c")),
];

const PREPARATIONS: [&[&str]; 5] = [
    &["gcc", "-O2", "-o", "lookups", "lookups.c", "-llmdb"],
    &["gcc", "-O2", "-fopenmp", "-o", "smoothing", "smoothing.c"],
    &["./lookups", "write", "400000"],
    &["sqlite3", "mapped.db", ".read work.sql"],
    &["sh", "postgres.sh", "create"],
];

/// Builds the programs and fills the databases, in the folder of inputs.
pub fn prepare(folder: &Path) -> Result<()> {
    for (name, text) in FILES {
        fs::write(folder.join(name), text)?;
    }
    PREPARATIONS.iter().try_for_each(|words| run(words, folder, Stdio::piped).map(drop))
}
