//! Other translators, which record nothing, for scale.

use std::path::{Path, PathBuf};

use crate::catalogue::Workload;
use crate::seconds;

fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|found| found.is_file())
}

/// One run under each, as the table's cells.
pub fn cells(workload: &Workload, folder: &Path, native_time: f64) -> [String; 2] {
    let under = |translator: &[&str]| {
        let (Some(_), Some(program)) = (find(translator[0]), find(workload.command[0])) else {
            return "not installed".into();
        };
        let program = program.to_string_lossy();
        match seconds(&[translator, &[&program], &workload.command[1..]].concat(), folder) {
            Ok(time) => format!("{:.1}", time / native_time),
            Err(_) => "fails".into(),
        }
    };
    [
        under(&["valgrind", "--tool=none", "--trace-children=yes"]),
        // It lets the programs that one executes run natively.
        if workload.executes_others { "–".into() } else { under(&["qemu-x86_64"]) },
    ]
}
