//! Exported histories, which may be a stranger's or an old release's. Those here are written from
//! the description in `history/README.md`, so they also check that the format stays as it is.

use serde_json::{Value, json};

use super::{Project, column, faults};

struct HistoryFile(Vec<u8>);

impl HistoryFile {
    fn new(format: u32) -> Self {
        Self([&b"ttd history\n"[..], &format.to_le_bytes()].concat())
    }

    fn frame(&mut self, kind: u8, content: &[u8]) -> blake3::Hash {
        // A zstd frame of one raw block.
        let block = (1 + 8 * content.len() as u32).to_le_bytes();
        let packed = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38], &block[..3], content].concat();
        let lengths = [packed.len(), content.len()].map(|length| (length as u32).to_le_bytes());
        let hash = blake3::hash(content);
        let header = [&[kind], lengths.as_flattened(), hash.as_bytes()].concat();
        let check = blake3::hash(&[&self.0.len().to_le_bytes()[..], &header].concat());
        self.0.extend([&header, &check.as_bytes()[..8], &packed].concat());
        hash
    }

    fn record(&mut self, record: Value) {
        self.frame(b'R', record.to_string().as_bytes());
    }

    /// A save with all its entries, in order: a path, `file` or `link`, and the content.
    fn save(&mut self, id: u64, entries: &[(&str, &str, &str)]) -> String {
        let (mut changes, mut listing) = (Vec::new(), Vec::new());
        for &(path, kind, content) in entries {
            let hash = self.frame(b'B', content.as_bytes());
            changes.push(json!([path, {kind: hash.to_string()}]));
            listing.extend([path.as_bytes(), &[0, kind.as_bytes()[0]], hash.as_bytes()].concat());
        }
        let (content, time) = (blake3::hash(&listing).to_string(), id * 60_000);
        self.record(
            json!({"snapshot": {"id": id, "time": time, "content": content, "changes": changes}}),
        );
        content
    }
}

#[test]
fn format_1_opens_and_nothing_in_it_is_run() {
    let project = Project::new(&[]);
    let (run, mut file) = ("touch $LOG", HistoryFile::new(1));
    file.record(
        json!({"settings": {"analysers": [{"name": "lint", "command": run}], "added": []}}),
    );
    let settings = format!("build = '{run}'");
    for (id, outcome) in [(1, json!("pass")), (2, json!({"fail": "crash"}))] {
        let text = format!("\x1b]0;title\x07 {id}");
        let content = file.save(id, &[("a.c", "file", &text), ("ttd.toml", "file", &settings)]);
        let output = file.frame(b'B', b"\x1b[2J").to_string();
        let build = json!({"command": run, "succeeded": true, "errors": [], "output": output});
        let stages = json!([{"name": "\x1b[31m", "tests": [{"name": run, "outcome": outcome}]}]);
        file.record(json!({"judgement": {"content": content, "borrowed": [], "build": build, "stages": stages}}));
        let warnings = json!([{"file": "a.c", "line": 1, "text": "hm", "rule": null}]);
        file.record(json!({"analysis": {"content": content, "command": run, "trouble": null, "warnings": warnings, "output": output}}));
    }
    file.save(3, &[("a.c", "file", "never judged"), ("ttd.toml", "file", &settings)]);
    std::fs::write(project.path("old.ttdh"), &file.0).unwrap();

    let history = project.json("history old.ttdh");
    assert_eq!(faults(&history), ["crash 2 null"]);
    assert_eq!(history["analysers"][0]["false_alarms"], 1);
    for words in
        ["history old.ttdh --all", "history show 2 --all -C old.ttdh", "history diff -C old.ttdh"]
    {
        let shown = project.ttd(words).env("CLICOLOR_FORCE", "1").run().success().stdout;
        assert!(
            ["\x1b]", "\x1b[2J", "\x1b[31m:"].iter().all(|code| !shown.contains(code)),
            "{shown}"
        );
    }
    project.ttd("history old.ttdh --rejudge").run().expect_status(2).expect_stderr("is run");
    project.ttd("history export again.ttdh -C old.ttdh").run().success();
    let both = project.json("history old.ttdh again.ttdh");
    assert_eq!(both["histories"][1]["faults"], history["faults"]);
    let expected =
        json!({"snapshots": 6, "mean_interval": 60.0, "total_time": 240.0, "active_time": 240.0});
    assert_eq!(both["overview"], expected);
    assert!(!project.scratch.path("log").exists() && !project.scratch.path("cache").exists());

    std::fs::write(project.path("new.ttdh"), HistoryFile::new(3).0).unwrap();
    project.ttd("history new.ttdh").run().expect_status(2).expect_stderr("use a newer ttd");
}

#[test]
fn no_name_in_a_history_chooses_where_a_file_is_written() {
    let project = Project::new(&[("mine/keep", "mine")]);
    let outside = project.path("mine/escaped").display().to_string();
    for (index, entries) in [
        vec![("../mine/escaped", "file", "x")],
        vec![(outside.as_str(), "file", "x")],
        vec![("a/../../mine/escaped", "file", "x")],
        vec![(".git/config", "file", "x")],
        vec![("a", "link", "../mine"), ("a/escaped", "file", "x")],
        vec![("a", "link", "../mine/escaped"), ("a", "file", "x")],
    ]
    .into_iter()
    .enumerate()
    {
        let mut file = HistoryFile::new(1);
        file.save(1, &entries);
        std::fs::write(project.path("odd.ttdh"), file.0).unwrap();
        let outcome = project.ttd(&format!("history export 1 out{index} -C odd.ttdh")).run();
        assert_eq!(outcome.expect_status(2).stderr.lines().count(), 1);
        assert!(!project.path("mine/escaped").exists(), "{entries:?}");
    }
}

#[test]
fn damage_loses_only_what_it_touches() {
    let project = Project::new(&[("mine", "mine")]);
    let mut file = HistoryFile::new(1);
    file.save(1, &[("a", "file", "one")]);
    let second = file.0.len();
    file.save(2, &[("a", "file", "two")]);
    file.save(3, &[("a", "file", "three")]);
    file.0[second + 3] ^= 1;
    std::fs::write(project.path("bad.ttdh"), &file.0).unwrap();
    let outcome =
        project.ttd("history bad.ttdh --json").run().success().expect_stderr("is damaged");
    assert_eq!(column(&outcome.json()["snapshots"], "id"), json!([1, 2, 3]));
    project.ttd("history export 2 two -C bad.ttdh").run().expect_status(2).expect_stderr("is lost");
    project.ttd("history export 3 three -C bad.ttdh").run().success();
    for words in ["history export 3 three -C bad.ttdh", "history export mine -C bad.ttdh"] {
        project.ttd(words).run().expect_status(2).expect_stderr("give a new");
    }
    project.ttd("history mine").run().expect_status(2).expect_stderr("is not a history");
}
