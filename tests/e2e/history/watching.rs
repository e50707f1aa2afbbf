//! What becomes a snapshot.

use std::fs;
use std::io::Write;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{Project, column, stop};
use crate::harness::{Scratch, wait_until};

#[test]
fn any_way_of_saving_is_one_snapshot() {
    let project = Project::new(&[("a.txt", "1")]);
    let watcher = project.watch("watch --no-judge");
    let rename = |from, to| fs::rename(project.path(from), project.path(to)).unwrap();
    project.write("a.txt.tmp", "2");
    rename("a.txt.tmp", "a.txt");
    project.await_save(&watcher);
    rename("a.txt", "a.txt~");
    project.write("a.txt", "3");
    project.await_save(&watcher);
    // Neither is a save that changes nothing, nor a file that is half written.
    project.write("a.txt", "3");
    let mut slow = fs::File::create(project.path("a.txt")).unwrap();
    slow.write_all(b"4").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(150));
    slow.write_all(b"4").unwrap();
    drop(slow);
    project.await_save(&watcher);
    project.write("new/deep/b.txt", "5");
    project.await_save(&watcher);
    rename("new", "moved");
    project.await_save(&watcher);
    project.write("moved/deep/b.txt", "6");
    project.await_save(&watcher);
    fs::remove_file(project.path("a.txt")).unwrap();
    project.await_save(&watcher);
    let saves: Vec<String> = (1..=8).map(|save| project.files(save).join(" ")).collect();
    let expected = [
        "a.txt:1",
        "a.txt:2",
        "a.txt:3",
        "a.txt:44",
        "a.txt:44 new/deep/b.txt:5",
        "a.txt:44 moved/deep/b.txt:5",
        "a.txt:44 moved/deep/b.txt:6",
        "moved/deep/b.txt:6",
    ];
    assert_eq!(saves, expected);
    project.ttd("watch").run().expect_status(2).expect_stderr("another `ttd watch` is running");
    stop(watcher);
}

#[test]
fn git_is_obeyed_and_left_alone() {
    let project = Project::new(&[
        (".gitignore", "*.log\r\nout/\r\n"),
        ("sub/.gitignore", "!kept.log"),
        ("sub/kept.log", "k"),
        ("a.log", "x"),
        ("out/made", "x"),
        ("out/tracked", "t"),
        ("program", "\x7fELF"),
        (".a.c.swp", "x"),
    ]);
    let git = |words: &str| project.git(words);
    git("init -q");
    git("add -f out/tracked");
    let state = || (git("status --porcelain"), fs::read(project.path(".git/index")).unwrap());
    let before = state();
    let watcher = project.watch("watch");
    assert_eq!(state(), before);
    let names = |save| {
        let files = project.files(save).into_iter().filter(|line| !line.contains("ignore"));
        files.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names(1), "out/tracked:t sub/kept.log:k");
    project.write("a.log", "y");
    project.write("out/made", "y");
    project.write(".gitignore", "out/\nsub/\n");
    project.await_save(&watcher);
    assert_eq!(names(2), "a.log:y out/tracked:t");
    project.write("sub/kept.log", "no longer");
    project.write(".ttdignore", "!program");
    project.await_save(&watcher);
    assert_eq!(names(3), "a.log:y out/tracked:t program:\x7fELF");
}

#[test]
fn a_kill_in_a_burst_loses_no_finished_snapshot() {
    let project = Project::new(&[("a.txt", "start")]);
    let mut random = fastrand::Rng::with_seed(1);
    let last = || project.json("history --no-judge")["snapshots"].as_array().unwrap().len() as u32;
    for round in 0..4 {
        let watcher = project.ttd("watch").spawn();
        watcher.wait_for_stderr("watching");
        for save in 0..random.u32(5..20) {
            project.write("a.txt", &format!("{round}.{save}."));
            std::thread::sleep(std::time::Duration::from_millis(random.u64(0..30)));
        }
        watcher.signal(Signal::SIGKILL);
        let announced = watcher.wait().stdout.lines().last().map(String::from).unwrap_or_default();
        assert!(announced.split(' ').nth(3).map_or(0, |id| id.parse().unwrap()) <= last());
    }
    // As if the kill had come in the middle of a frame.
    let (path, whole) = (project.path(".ttd/history"), last());
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 7]).unwrap();
    assert!(last() >= whole - 1);

    project.write("a.txt", "while nobody watched");
    let watcher = project.ttd("watch").spawn();
    watcher.wait_for_stdout("a.txt");
    assert_eq!(project.files(last()), ["a.txt:while nobody watched"]);
    (0..200).for_each(|save| project.write("a.txt", &format!("burst {save}.")));
    wait_until("the burst is stored", || project.files(last()) == ["a.txt:burst 199."]);
    stop(watcher);
    for save in 2..=last() {
        let files = project.files(save).join(" ");
        assert!(files.ends_with('.') || files.ends_with("watched"), "save {save} is {files:?}");
    }
    assert_eq!(project.ttd("history").run().success().stderr, "");
}

#[test]
fn pruning_frees_space_under_a_running_watcher() {
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(100_000).collect();
    let project = Project::new(&[("a.txt", &noise), ("b.txt", "b")]);
    let watcher = project.watch("watch");
    let size = || fs::metadata(project.path(".ttd/history")).unwrap().len();
    for text in ["2", "3"] {
        project.write("a.txt", text);
        project.await_save(&watcher);
    }
    project.ttd("history prune").run().success().expect_stderr("pruned 0 saves");
    assert!(size() > 50_000);
    project.ttd("history prune --keep 2").run().success().expect_stderr("pruned 1 save");
    assert!(size() < 5000);
    project.write("a.txt", &noise);
    project.await_save(&watcher);
    assert_eq!(column(&project.json("history")["snapshots"], "id"), json!([2, 3, 4]));
    assert_eq!(project.files(2), ["a.txt:2", "b.txt:b"]);
    assert_eq!(project.files(4), [format!("a.txt:{noise}"), "b.txt:b".into()]);
    project.ttd("history show 1").run().expect_status(2).expect_stderr("the saves are 2 to 4");
}

#[test]
fn a_save_that_inotify_does_not_report_is_still_stored() {
    let (project, elsewhere) = (Project::new(&[("a.txt", "1")]), Scratch::new());
    fs::hard_link(project.path("a.txt"), elsewhere.path("link")).unwrap();
    let watcher = project.watch("watch --no-judge");
    fs::write(elsewhere.path("link"), "2").unwrap();
    project.await_save(&watcher);
    assert_eq!(project.files(2), ["a.txt:2"]);
    stop(watcher);
}
