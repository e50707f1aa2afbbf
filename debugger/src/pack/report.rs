//! Tells the sender what they are about to send.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Write};

use ttd_text::{Untrusted, byte_size as bytes};

use super::{InputOutcome, SHORTEST_FINDABLE};
use crate::documents::pack::{Pack, Role, Secrets};

const WIDTH: usize = 100;
const INDENT: usize = 15;
/// Without `--all`.
const MOST_LISTED: usize = 60;
/// Files below these came with the system, and are only counted if there are many.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/", "/lib/", "/sys/", "/nix/store/"];

pub struct Report<'a> {
    pub pack: &'a Pack,
    pub lists_all: bool,
    /// Gives some words the front end's own style.
    pub paint: fn(Emphasis, &str) -> String,
}

#[derive(Clone, Copy)]
pub enum Emphasis {
    Heading,
    Faint,
    Of(Role),
}

impl Report<'_> {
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
        self.wrap(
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
        let inventory = &self.pack.contents;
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
        let expected = Some(inventory.expected_output_bytes).filter(|size| *size > 0);
        self.row(out, "expected", expected.map(|size| format!("{} of output", bytes(size))))?;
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

    /// The inputs of which some bytes stay for this reason.
    fn staying(&self, count: impl Fn(&InputOutcome) -> usize) -> Vec<String> {
        let describe = |input: &InputOutcome| match count(input) {
            0 => None,
            part if part == input.bytes() => Some(input.name.clone()),
            part => Some(format!(
                "{} ({} of {})",
                input.name,
                bytes(part as u64),
                bytes(input.bytes() as u64)
            )),
        };
        self.pack.inputs.iter().filter_map(describe).collect()
    }

    fn overwritten(&self, out: &mut impl Write) -> fmt::Result {
        let Pack { inputs, secrets: Secrets { overwritten, too_short, in_files, .. }, .. } =
            self.pack;
        let whole = inputs.iter().filter(|input| input.overwritten == input.bytes());
        let (variables, others): (Vec<_>, Vec<_>) = whole.partition(|input| input.is_variable);
        self.row(out, "credentials", overwritten)?;
        self.row(out, "also within", in_files)?;
        if !too_short.is_empty() {
            let names = too_short.join(", ");
            let text = format!(
                "{names}: too short to find safely (under {SHORTEST_FINDABLE} bytes). A copy in a \
                 program, a source, a path or a note remains."
            );
            self.say(out, "too short", &text)?;
        }
        self.wrap(out, "environment", variables.iter().map(|input| &input.name))?;
        self.row(out, "input", others.iter().map(|input| &input.name))?;
        let proof = match self.pack.output_was_changed {
            true => "Replay proves that nothing has changed but for credentials that were written.",
            false => "Replay proves that nothing has changed.",
        };
        self.say(out, "checked", proof)
    }

    fn what_stays(&self, out: &mut impl Write) -> fmt::Result {
        self.row(out, "needed", self.staying(|input| input.needed))?;
        let unexamined = self.staying(|input| input.unexamined);
        if !unexamined.is_empty() {
            self.row(out, "not examined", unexamined)?;
            self.say(
                out,
                "",
                "These hold no credential that ttd knows. A longer --time overwrites more.",
            )?;
        }
        let inputs = self.pack.inputs.iter().filter(|input| input.kept > 0);
        let kept =
            BTreeSet::from_iter(inputs.map(|input| &input.name).chain(&self.pack.secrets.kept));
        if !kept.is_empty() {
            self.row(out, "kept", kept)?;
            self.say(out, "", "Anyone with the file can read these.")?;
        }
        let text = "The programs and sources above, the rest of installed files, the output and any expected output, the paths that were used, the \
                    names of variables, users, hosts and listed files, random bytes, and the length \
                    and separators of what was overwritten.";
        self.say(out, "also", text)
    }

    fn say(&self, out: &mut impl Write, name: &str, text: &str) -> fmt::Result {
        self.wrap(out, name, text.split(' '))
    }

    fn wrap(
        &self,
        out: &mut impl Write,
        name: &str,
        words: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> fmt::Result {
        let mut column = 0;
        for word in words {
            let word = Untrusted::from(word.as_ref()).to_string();
            let length = word.chars().count() + 1;
            if column == 0 {
                write!(
                    out,
                    "  {}",
                    (self.paint)(Emphasis::Faint, &format!("{name:<0$}", INDENT - 3))
                )?;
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
}

impl Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, paint) = (bytes(self.pack.contents.sizes.total), self.paint);
        writeln!(
            out,
            "{}: {size}, replayed and checked",
            paint(Emphasis::Heading, &self.pack.trace.to_string())
        )?;
        let shown = if self.lists_all { usize::MAX } else { MOST_LISTED / 4 };
        for run in self.pack.runs.iter().take(shown) {
            let role = match run.role {
                Role::Failing => "failing",
                Role::Passing => "passing",
            };
            let ending = paint(Emphasis::Faint, &format!("({})", run.ending));
            let role = paint(Emphasis::Of(run.role), &format!("{role:<12}"));
            writeln!(out, "  {role} {} {ending}", run.command)?;
        }
        if let more @ 1.. = self.pack.runs.len().saturating_sub(shown) {
            self.wrap(out, "", [format!("and {more} more runs, which --all lists")])?;
        }
        for note in &self.pack.notes {
            self.wrap(out, "note", note.raw().split_whitespace())?;
        }
        for note in &self.pack.moment_notes {
            self.say(out, "note", &format!("{}: {}", note.place(), note.text.raw()))?;
        }
        self.row(out, "monitors", &self.pack.monitors)?;
        writeln!(out, "\n{}", paint(Emphasis::Heading, "Inside"))?;
        self.contents(out)?;
        writeln!(out, "\n{}", paint(Emphasis::Heading, "Overwritten"))?;
        self.overwritten(out)?;
        writeln!(
            out,
            "\n{}",
            paint(Emphasis::Heading, "Still there: read this before you send it")
        )?;
        self.what_stays(out)
    }
}
