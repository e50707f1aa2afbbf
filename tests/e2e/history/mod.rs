//! `ttd watch` and `ttd history`, on projects that are edited while a real watcher runs.

mod exported;
mod ignoring;
mod judging;
mod kselect;
mod private;
mod stored;
mod watching;
#[cfg(feature = "gui")]
mod window;

use std::cell::Cell;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::{Invocation, Running, Scratch, repository_path};

/// A folder `project` in a scratch folder, which also holds the user's cache.
struct Project {
    scratch: Scratch,
    saves: Cell<u32>,
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let project = Self { scratch: Scratch::new(), saves: Cell::new(0) };
        std::fs::create_dir(project.path("")).unwrap();
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    fn kselect() -> Self {
        let project = Self::new(&[]);
        for name in ["kselect.c", "Makefile", "ttd.toml", "tests/easy.txt", "tests/all.txt"] {
            let sample = repository_path("samples/kselect").join(name);
            project.write(name, &std::fs::read_to_string(sample).unwrap());
        }
        project
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.scratch.path("project").join(name)
    }

    fn write(&self, name: &str, text: &str) {
        self.scratch.write(&format!("project/{name}"), text);
    }

    fn command(&self, program: &str) -> Invocation {
        let command = Invocation::new(program, &self.path(""));
        let command = command.env("XDG_CACHE_HOME", self.scratch.path("cache"));
        // git must not read the user's settings. rustup needs the real home.
        let command = match self.scratch.path("home").exists() {
            true => command.env("HOME", self.scratch.path("home")).env_remove("XDG_CONFIG_HOME"),
            false => {
                command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("XDG_CONFIG_HOME", "/dev/null")
            }
        };
        command.env("LOG", self.scratch.path("log")).env_remove("WAYLAND_DISPLAY")
    }

    fn ttd(&self, words: &str) -> Invocation {
        self.command(crate::harness::TTD).args(words.split(' '))
    }

    fn git(&self, words: &str) -> String {
        self.command("git").args(words.split(' ')).run().success().stdout
    }

    fn json(&self, words: &str) -> Value {
        self.ttd(words).arg("--json").run().success().json()
    }

    /// Starts a watcher, which finds something new to store.
    fn watch(&self, words: &str) -> Running {
        let watcher = self.ttd(words).spawn();
        self.await_save(&watcher);
        watcher
    }

    #[track_caller]
    fn await_save(&self, watcher: &Running) {
        self.saves.set(self.saves.get() + 1);
        watcher.wait_for_stdout(&format!("  save {}  ", self.saves.get()));
    }

    /// Saves a file once, with some replacements.
    #[track_caller]
    fn edit(&self, watcher: &Running, name: &str, replacements: &[(&str, &str)]) {
        let mut text = std::fs::read_to_string(self.path(name)).unwrap();
        for (old, new) in replacements {
            assert!(text.contains(old), "{name} lacks {old:?}");
            text = text.replacen(old, new, 1);
        }
        self.write(name, &text);
        self.await_save(watcher);
    }

    /// The paths of a save's files and links, in order.
    fn names(&self, save: u32) -> Vec<String> {
        let folder = tempfile::tempdir_in(self.scratch.root()).unwrap();
        self.ttd(&format!("history export {save}")).arg(folder.path()).run().success();
        let find =
            Invocation::new("find", folder.path()).args(["!", "-type", "d", "-printf", "%P\\0"]);
        let mut names = Vec::from_iter(find.run().stdout.split_terminator('\0').map(String::from));
        names.sort();
        names
    }

    /// The files of a save, each with its text.
    fn files(&self, save: u32) -> Vec<String> {
        let folder = tempfile::tempdir_in(self.scratch.root()).unwrap();
        self.ttd(&format!("history export {save}")).arg(folder.path()).run().success();
        let listing = Invocation::new("grep", folder.path()).args(["-a", "-r", ""]).run();
        let mut lines: Vec<String> = listing.stdout.lines().map(String::from).collect();
        lines.sort();
        lines
    }
}

fn stop(watcher: Running) {
    watcher.signal(Signal::SIGINT);
    watcher.wait().success();
}

/// One field of each element of a list.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}

/// Each fault once, as `KIND INTRODUCED REMOVED`.
fn faults(history: &Value) -> Vec<String> {
    let describe = |fault: &Value| {
        format!("{} {} {}", fault["kind"].as_str().unwrap(), fault["introduced"], fault["removed"])
    };
    let mut faults: Vec<String> =
        history["faults"].as_array().unwrap().iter().map(describe).collect();
    faults.dedup();
    faults
}
