//! A history of each released format must open whole, and a project must be able to go on with it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::{Project, column, faults, stop};
use crate::harness::{TTD, repository_path};

/// Returns its format.
fn check(file: &Path) -> u64 {
    let project = Project::new(&[]);
    fs::copy(file, project.path("../old.ttdh")).unwrap();
    let history = project.json("history ../old.ttdh");
    assert_eq!(faults(&history), ["compile error 2 3", "wrong answer 3 4"]);
    assert_eq!(history["analysers"][0]["found"], 1);
    let shown = project.ttd("history show 3 --all -C ../old.ttdh").run().success();
    shown.expect_stdout("$1 * 3").expect_stdout("got 6");
    project.ttd("history export 4 . -C ../old.ttdh").run().success();
    assert_eq!(project.command("./link").arg("4").run().success().stdout, "8\n");
    let mode = |name| fs::metadata(project.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode("private"), 0o600);

    // Only the edit counts as one, though the older format had no modes.
    fs::create_dir(project.path(".ttd")).unwrap();
    fs::copy(project.path("../old.ttdh"), project.path(".ttd/history")).unwrap();
    fs::set_permissions(project.path(".ttd/history"), PermissionsExt::from_mode(0o600)).unwrap();
    project.write("private", "changed");
    project.saves.set(4);
    stop(project.watch("watch --no-judge"));
    let later = project.json("history");
    assert_eq!((faults(&later), &later["format"]), (faults(&history), &json!(2)));
    assert_eq!(column(&later["snapshots"], "changed")[4], json!(["private"]));
    assert!(project.files(1).contains(&"private:notes".into()));
    history["format"].as_u64().unwrap()
}

#[test]
fn every_format_has_a_stored_history_that_opens() {
    let project = Project::new(&[]);
    let make = project.command("sh").arg(repository_path("tests/stored/make-history"));
    make.args([TTD, "."]).run().success();
    let made = fs::read_dir(project.path("")).unwrap().next().unwrap().unwrap().path();
    for format in 1..=check(&made) {
        assert_eq!(check(&repository_path(format!("tests/stored/format-{format}.ttdh"))), format);
    }
}
