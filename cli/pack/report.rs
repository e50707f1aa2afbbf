//! Tells the sender what they are about to send.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Write};

use serde_json::{Value, json};
use ttd_replayer::printable;
use ttd_replayer::recording::{Recording, describe_ending};
use ttd_trace_format::Verdict;

use super::inventory::Inventory;
use super::secrets::SHORTEST_FINDABLE;
use crate::size::describe as bytes;
use crate::terminal::{FAILING, FAINT, HEADING, PASSING, paint};

const WIDTH: usize = 100;
const INDENT: usize = 15;
/// Without `--all`.
const MOST_LISTED: usize = 60;
/// Files below these came with the system, and are only counted if there are many.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/", "/lib/", "/sys/", "/nix/store/"];

pub struct Report<'a> {
    pub runs: &'a [Recording],
    pub inventory: Inventory,
    pub monitors: Vec<String>,
    pub overwritten: Vec<String>,
    /// Those of `overwritten` whose copies could not be looked for.
    pub too_short: Vec<String>,
    pub kept: Vec<String>,
    pub scrubbed_files: &'a BTreeSet<String>,
    pub output_was_changed: bool,
    pub lists_all: bool,
}

fn role(recording: &Recording) -> &'static str {
    if recording.run().verdict() == Verdict::Fail { "failing" } else { "passing" }
}

impl Report<'_> {
    pub fn json(&self) -> Value {
        let run = |run: &Recording| json!({ "role": role(run), "command": run.command_line() });
        json!({
            "trace": self.runs[0].path().to_string_lossy(),
            "runs": self.runs.iter().map(run).collect::<Vec<_>>(),
            "notes": self.runs[0].notes().collect::<Vec<_>>(),
            "monitors": self.monitors,
            "contents": self.inventory,
            "secrets": {
                "overwritten": self.overwritten,
                "too_short": self.too_short,
                "kept": self.kept,
                "in_files": self.scrubbed_files,
            },
        })
    }

    /// Leaves out a row that has no items.
    fn row(
        &self,
        out: &mut impl Write,
        name: &str,
        items: impl IntoIterator<Item = impl Display>,
    ) -> fmt::Result {
        let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
        if items.len() > MOST_LISTED && !self.lists_all {
            let more = items.split_off(MOST_LISTED).len();
            items.push(format!("and {more} more, which --all lists"));
        }
        let last = items.len().saturating_sub(1);
        let items = items.iter().enumerate();
        wrap(
            out,
            name,
            items.map(|(at, item)| format!("{item}{}", if at < last { "," } else { "" })),
        )
    }

    /// The user's own paths come first.
    fn paths(&self, paths: impl Iterator<Item = String>) -> Vec<String> {
        let (systems, own): (Vec<_>, Vec<_>) =
            paths.partition(|path| SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)));
        match systems.len() {
            count @ 13.. if !self.lists_all => {
                [own, vec![format!("{count} of the system's, which --all lists")]].concat()
            }
            _ => [own, systems].concat(),
        }
    }

    fn contents(&self, out: &mut impl Write) -> fmt::Result {
        let inventory = &self.inventory;
        let sized = |files: &BTreeMap<String, u64>| {
            self.paths(files.iter().map(|(path, size)| format!("{path} ({})", bytes(*size))))
        };
        self.row(out, "programs", sized(&inventory.programs))?;
        self.row(out, "mapped", sized(&inventory.mapped_files))?;
        match inventory.sources.is_empty() {
            true => self.row(out, "sources", ["none"])?,
            false => self.row(out, "sources", sized(&inventory.sources))?,
        }
        self.row(out, "files read", self.paths(inventory.files_read.iter().cloned()))?;
        self.row(out, "folders read", self.paths(inventory.folders_listed.iter().cloned()))?;
        wrap(out, "environment", &inventory.environment)?;
        let sizes = &inventory.sizes;
        let parts = [
            ("binaries", sizes.binaries),
            ("debug files", sizes.debug_files),
            ("sources", sizes.sources),
            ("events", sizes.events),
            ("branches", sizes.branches),
        ];
        let parts = parts.iter().filter(|(_, size)| *size > 0);
        let digests =
            sizes.has_digests.then(|| "digests of branches that replay regenerates".into());
        self.row(
            out,
            "sizes",
            parts.map(|(part, size)| format!("{part} {}", bytes(*size))).chain(digests),
        )
    }

    fn privacy(&self, out: &mut impl Write) -> fmt::Result {
        let say = |out: &mut _, name, text: String| wrap(out, name, text.split(' '));
        let proof = match self.output_was_changed {
            true => "Replay proves that nothing but the output has changed.",
            false => "Replay proves that nothing has changed.",
        };
        match &self.overwritten[..] {
            [] => {
                say(out, "overwritten", "nothing; --redact NAME marks a variable as secret".into())?
            }
            names => say(out, "overwritten", format!("{}. {proof}", names.join(", ")))?,
        }
        self.row(out, "also within", self.scrubbed_files)?;
        if !self.too_short.is_empty() {
            let names = self.too_short.join(", ");
            let text = format!(
                "{names}: too short to find safely (under {SHORTEST_FINDABLE} bytes), so \
                 overwritten in the environment alone. Any copy elsewhere remains."
            );
            say(out, "too short", text)?;
        }
        if !self.kept.is_empty() {
            say(
                out,
                "kept",
                format!("{}: anyone with the file can read it.", self.kept.join(", ")),
            )?;
        }
        let inventory = &self.inventory;
        let sockets = if inventory.used_sockets { ", pipes and sockets" } else { " and pipes" };
        let text = format!(
            "All else that the program saw may be private, and is in the trace: the other \
             variables' values, the command lines, names of users, hosts and folders, the files \
             above, {} of standard input, and {} from files{sockets}. So is any secret in another \
             form, such as base64.",
            bytes(inventory.standard_input_bytes),
            bytes(inventory.other_input_bytes),
        );
        say(out, "still there", text)
    }
}

fn wrap(
    out: &mut impl Write,
    name: &str,
    words: impl IntoIterator<Item = impl AsRef<str>>,
) -> fmt::Result {
    let mut column = 0;
    for word in words {
        let word = printable(word.as_ref());
        let length = word.chars().count() + 1;
        if column == 0 {
            write!(out, "  {:<1$}", paint(FAINT, name), INDENT - 3)?;
            column = INDENT;
        } else if column + length > WIDTH {
            write!(out, "\n{:1$}", "", INDENT - 1)?;
            column = INDENT;
        }
        write!(out, " {word}")?;
        column += length;
    }
    if column > 0 { writeln!(out) } else { Ok(()) }
}

impl Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.runs[0].path().to_string_lossy();
        let size = bytes(self.inventory.sizes.total);
        writeln!(out, "{}: {size}, replayed and checked", paint(HEADING, printable(&name)))?;
        let shown = if self.lists_all { usize::MAX } else { MOST_LISTED / 4 };
        for run in self.runs.iter().take(shown) {
            let style = if run.run().verdict() == Verdict::Fail { FAILING } else { PASSING };
            let ending = paint(FAINT, format!("({})", describe_ending(run.run().ending())));
            writeln!(out, "  {:<12} {} {ending}", paint(style, role(run)), run.command_line())?;
        }
        if let more @ 1.. = self.runs.len().saturating_sub(shown) {
            wrap(out, "", [format!("and {more} more runs, which --all lists")])?;
        }
        for note in self.runs[0].notes() {
            wrap(out, "note", note.split_whitespace())?;
        }
        self.row(out, "monitors", &self.monitors)?;
        writeln!(out, "\n{}", paint(HEADING, "Inside"))?;
        self.contents(out)?;
        writeln!(out, "\n{}", paint(HEADING, "Before you send it"))?;
        self.privacy(out)
    }
}
