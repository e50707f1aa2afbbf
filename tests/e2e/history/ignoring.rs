//! Ignore rules are git's own, so git says which files a save should have.

use std::fs;

use super::{Project, stop};

/// All that git tracks or would add, with what is in the repositories inside.
fn listed_by_git(project: &Project, folder: &str) -> Vec<String> {
    let listing = project.git(&format!("-C ./{folder} ls-files -z -c -o --exclude-standard"));
    let mut names = Vec::new();
    for name in listing.split_terminator('\0').map(|name| format!("{folder}{name}")) {
        match project.path(&name).symlink_metadata().unwrap().is_dir() {
            true => {
                names.extend(listed_by_git(project, &format!("{}/", name.trim_end_matches('/'))))
            }
            false => names.push(name),
        }
    }
    names.sort();
    names
}

#[track_caller]
fn check_latest(project: &Project) {
    let (ours, gits) = (project.names(project.saves.get()), listed_by_git(project, ""));
    let only =
        |a: &[String], b: &[String]| Vec::from_iter(a.iter().filter(|it| !b.contains(it)).cloned());
    let differing = [only(&ours, &gits), only(&gits, &ours)];
    let rules = differing.iter().flatten().take(5).map(|name| {
        fs::read_to_string(project.path(name.split('/').next().unwrap()).join(".gitignore")).ok()
    });
    assert!(ours == gits, "only ours, only git's: {differing:?}\n{:?}", Vec::from_iter(rules));
}

#[test]
fn random_patterns_mean_what_they_do_to_git() {
    const NAMES: &str = "a|b|ab|A|a.b|{a,b}|{a|[a|a]|a b|a |a\t|!a|#a|a\\|*|1|\u{e9}|-";
    const PIECES: &str = "a|a|b|A|d|e|.|/|/|*|*|**|**/|/**|?|{a,b}|{|[ab]|[!a]|[^a]|[a-c]|[|]|[]a]|\
        [[:digit:]]|[[:upper:]]|[\\]]|\\|\\*|\\ | |\t|!|#|\\!|\\#|\u{e9}|??";
    let [names, pieces] = [NAMES, PIECES].map(|list| Vec::from_iter(list.split('|')));
    let (project, mut random) = (Project::new(&[]), fastrand::Rng::with_seed(1));
    for case in 0..150 {
        for folder in ["", "d/", "d/e/"] {
            for name in names.iter().filter(|_| random.u8(0..3) == 0) {
                project.write(&format!("{case}/{folder}{name}"), "");
            }
        }
        for folder in ["", "d/"] {
            let mut text = String::from(if case % 7 == 0 { "\u{feff}" } else { "" });
            for _ in 0..random.u8(1..8) {
                text += ["", "", "", "!"][random.usize(..4)];
                (0..random.u8(1..4)).for_each(|_| text += pieces[random.usize(..pieces.len())]);
                text += ["\n", "\r\n"][case % 2];
            }
            project.write(&format!("{case}/{folder}.gitignore"), &text);
        }
    }
    project.git("init -q");
    stop(project.watch("watch --no-judge"));
    check_latest(&project);
    assert!(project.git("ls-files -o -i --exclude-standard").lines().count() > 200);
}

#[test]
fn every_source_of_rules_counts_in_a_linked_worktree_and_as_it_changes() {
    let project = Project::new(&[]);
    project.git("init -q ../main");
    project.git("-C ../main -c user.name=A -c user.email=a@example.org commit -qm a --allow-empty");
    project.git("-C ../main worktree add -q ../project");
    let write = |name, text| drop(project.scratch.write(name, text));
    write("main/.git/info/exclude", "/by-info\n!unignored\n");
    write("home/.gitconfig", "[include]\npath = more\n");
    write("home/more", "[core]\n\texcludesFile = \"~/my ignores\" ; a comment\n");
    write("home/my ignores", "/by-user\nunignored\n");
    write("home/.config/git/ignore", "by-default\n");
    write("other", "by-other\n");
    project.git("init -q inner");
    project.write("inner/.git/info/exclude", "by-inner\n");
    project.write(".gitignore", "*.log\nout/\n");
    for folder in ["", "sub/", "inner/", "out/deep/"] {
        for name in "by-info by-user by-default by-other by-inner unignored a.log B.LOG".split(' ')
        {
            project.write(&format!("{folder}{name}"), "");
        }
    }
    std::os::unix::fs::symlink("../../other", project.path("sub/.gitignore")).unwrap();
    let watcher = project.watch("watch --no-judge");
    check_latest(&project);
    assert!(!project.names(1).contains(&"by-user".into()));
    for change in [
        "config core.excludesFile ../other",
        "config core.ignoreCase true",
        "add -f out/deep/a.log",
        "-C inner add -f by-inner",
        "rm -q --cached out/deep/a.log",
    ] {
        project.git(change);
        fs::rename(project.scratch.write("saved", change), project.path("saved")).unwrap();
        project.await_save(&watcher);
        check_latest(&project);
    }
}

#[test]
fn a_folder_of_a_repository_gets_the_rules_from_above_it() {
    let project = Project::new(&[("a", ""), ("b", ""), ("c", ""), ("sub/b", ""), ("sub/c", "")]);
    project.scratch.write(".gitignore", "/project/a\n");
    project.scratch.write("home/.config/git/ignore", "/b\nproject/c\n");
    project.git("init -q ..");
    stop(project.watch("watch --no-judge"));
    check_latest(&project);
    assert_eq!(project.names(1), ["b", "sub/b", "sub/c"]);
}
