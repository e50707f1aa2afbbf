//! What a history keeps to itself. Every secret here is made up.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Project, column, faults, stop};

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nbWFkZSB1cA==\n";

fn mode(project: &Project, name: &str) -> u32 {
    fs::metadata(project.path(name)).unwrap().permissions().mode() & 0o7777
}

/// All the frames of a history file, unpacked.
fn unpacked(project: &Project, name: &str) -> String {
    let (file, mut text) = (fs::read(project.path(name)).unwrap(), String::new());
    let mut rest = &file[16..];
    while !rest.is_empty() {
        let length = u32::from_le_bytes(rest[1..5].try_into().unwrap()) as usize;
        text += &String::from_utf8_lossy(&zstd::decode_all(&rest[49..49 + length]).unwrap());
        rest = &rest[49 + length..];
    }
    text
}

#[test]
fn modes_are_kept_and_an_export_is_its_owners_alone() {
    let stage = "[[stage]]\ntests = 'list'";
    let list = "test $(stat -c %a own/notes) = 600";
    let project = Project::new(&[("ttd.toml", stage), ("list", list)]);
    let modes = [("own/notes", 0o600), ("run", 0o750), ("fixed/data", 0o444), ("shared", 0o666)];
    let chmod = |name, bits| fs::set_permissions(project.path(name), Permissions::from_mode(bits));
    modes.iter().for_each(|(name, _)| project.write(name, name));
    let modes = [&modes[..], &[("own", 0o700), ("fixed", 0o555)]].concat();
    modes.iter().for_each(|&(name, bits)| chmod(name, bits).unwrap());
    chmod("run", 0o4750).unwrap();
    let watcher = project.watch("watch --no-judge");
    for (name, bits) in [("own/notes", 0o640), ("own", 0o750)] {
        chmod(name, bits).unwrap();
        project.await_save(&watcher);
    }
    stop(watcher);
    assert_eq!(faults(&project.json("history")), ["wrong answer 2 null"]);

    let script = "umask 0; \"$0\" history export ../all.ttdh && umask 077 && \
        \"$0\" history export 1 ../one -C ../all.ttdh && umask 0 && \"$0\" history export 3 ../three";
    project.command("sh").args(["-c", script, crate::harness::TTD]).run().success();
    for (name, bits) in modes {
        assert_eq!(mode(&project, &format!("../one/{name}")), bits, "{name}");
    }
    let names = ["../all.ttdh", ".ttd", "../three", "../three/own", "../three/own/notes"];
    assert_eq!(names.map(|name| mode(&project, name)), [0o600, 0o700, 0o700, 0o750, 0o640]);
    for name in ["fixed", "../one/fixed", "../three/fixed"] {
        chmod(name, 0o700).unwrap();
    }
}

#[test]
fn credentials_are_stored_only_if_git_tracks_them_or_they_are_asked_for() {
    let secrets = [
        ".env",
        "api/.env.local",
        ".netrc",
        ".aws/config",
        "id_ed25519",
        "tls/site.KEY",
        "site.key.bak",
        "secrets/db_password",
    ];
    let project = Project::new(&secrets.map(|name| (name, "hunter2")));
    project.write("deploy", KEY);
    project.write(
        "staging",
        &format!("The key of the staging server:\n{KEY}-----END OPENSSH PRIVATE KEY-----\n"),
    );
    project.write("account.json", &json!({"private_key": KEY}).to_string());
    let source = format!("char *key = {KEY:?};");
    let kept = [".env.example", "credentials/key.c", "id_ed25519.pub", "test.pem"];
    kept.iter().for_each(|name| project.write(name, &source));
    project.git("init -q");
    project.git("add test.pem");
    let watcher = project.watch("watch --no-judge");
    watcher.wait_for_stderr(".netrc is left out of snapshots: it looks like a credential");
    assert_eq!(project.names(1), kept);

    // The index is read again as it changes.
    project.git("rm -q --cached test.pem");
    project.write("test.pem", "hunter2");
    project.await_save(&watcher);
    assert_eq!(project.names(2), kept[..3]);
    let stored = unpacked(&project, ".ttd/history");
    assert!(stored.contains("char *key") && !stored.contains("hunter2"));
    project.write(".ttdignore", "!.netrc");
    project.await_save(&watcher);
    assert!(project.names(3).contains(&".netrc".into()));
}

#[test]
fn an_export_has_nothing_of_what_is_ignored_now_and_keeps_every_result() {
    let settings = "[[stage]]\ntests = 'list'\n[[analyser]]\ncommand = 'grep -Hnr [h]unter .'";
    let project = Project::new(&[
        ("ttd.toml", settings),
        ("list", "cat local.cfg; grep -q 1 local.cfg"),
        ("local.cfg", "hunter1"),
        ("notes/gone", "hunter3"),
    ]);
    let watcher = project.watch("watch --no-judge");
    project.edit(&watcher, "local.cfg", &[("1", "2")]);
    project.edit(&watcher, "local.cfg", &[("2", "1")]);
    stop(watcher);
    fs::remove_dir_all(project.path("notes")).unwrap();
    project.write(".gitignore", "*.cfg\n/notes/\n");
    project
        .ttd("history export ../all.ttdh")
        .run()
        .success()
        .expect_stderr("local.cfg, notes/gone");

    let [own, exported] = [".ttd/history", "../all.ttdh"].map(|name| unpacked(&project, name));
    let hash = blake3::hash(b"hunter2").to_string();
    for trace in ["hunter", "notes", &hash] {
        assert!(own.contains(trace) && !exported.contains(trace), "{trace} in {exported}");
    }
    project.ttd("history export ../again.ttdh -C .ttd/history").run().success();
    assert!(!unpacked(&project, "../again.ttdh").contains("hunter"));
    let history = project.json("history ../all.ttdh");
    assert_eq!(faults(&history), ["wrong answer 2 3"]);
    assert_eq!(column(&history["snapshots"], "id"), json!([1, 2, 3]));
    project
        .ttd("history show 2 --all -C ../all.ttdh")
        .run()
        .success()
        .expect_stdout("not exported");
    project.ttd("history export 2 ../two -C ../all.ttdh").run().success().expect_stderr("2 files");
    // The owner can still have it back.
    assert!(project.files(2).contains(&"local.cfg:hunter2".into()));
}
