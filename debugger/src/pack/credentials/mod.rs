//! The values that look like credentials, among the runs' inputs, output, sources and programs.

mod finder;
mod hide;
mod installed;
mod key_forms;
mod names;
mod rules;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use self::finder::Finder;
pub use self::names::is_credential_file;
use self::names::{Certainty, FileKind};
use self::rules::{Context, Finding};
pub use self::rules::{holds_private_key, is_irregular, pattern, secrets_by_name};
use super::filler::{is_end, is_filled};
use super::inputs::{EchoOff, Input, Inputs, Source, is_installed, is_meant};
use super::selection::Selected;
use super::{debug_info, programs};

/// Shorter values occur by chance, in code and in data.
pub const SHORTEST_FINDABLE: usize = 8;
/// One of this length is still looked for in the inputs, as a word of its own.
const SHORTEST_WORD: usize = 4;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// One value, which may have been found in several places.
pub struct Credential {
    pub value: Vec<u8>,
    /// With its article: "a private key".
    pub kind: &'static str,
    /// The input in which it was first found.
    pub holder: String,
    /// That input's name, with a line if it has lines.
    pub label: String,
    /// The same, of every place where it looks like a credential.
    pub labels: BTreeSet<String>,
    /// Every name by which `--keep` may mean it.
    pub names: BTreeSet<String>,
}

impl Credential {
    pub fn is_short(&self) -> bool {
        self.value.len() < SHORTEST_FINDABLE
    }
}

/// Where the credential with this index lies in some text.
pub type Occurrence = (Range<usize>, usize);

pub struct Credentials {
    pub all: Vec<Credential>,
    /// For each input.
    pub in_inputs: Vec<Vec<Occurrence>>,
    finder: Finder,
}

#[derive(Default)]
struct Collector {
    all: Vec<Credential>,
    indexes: FxHashMap<Vec<u8>, usize>,
}

impl Collector {
    fn add(
        &mut self,
        holder: &str,
        text: &[u8],
        has_lines: bool,
        mut found: Vec<Finding>,
    ) -> Vec<Occurrence> {
        found.sort_by_key(|finding| finding.range.start);
        let (mut line, mut counted) = (1, 0);
        let add = |Finding { range, kind, key }| {
            line += memchr::memchr_iter(b'\n', &text[counted..range.start]).count();
            counted = range.start;
            let label = if has_lines { format!("{holder}:{line}") } else { holder.into() };
            let value = &text[range.clone()];
            let index = *self.indexes.entry(value.to_vec()).or_insert_with(|| {
                let (value, holder, label) = (value.to_vec(), holder.into(), label.clone());
                let (labels, names) = Default::default();
                self.all.push(Credential { value, kind, holder, label, labels, names });
                self.all.len() - 1
            });
            self.all[index].labels.insert(label.clone());
            self.all[index].names.extend([holder.into(), label].into_iter().chain(key));
            (range, index)
        };
        found.into_iter().map(add).collect()
    }
}

impl Credentials {
    /// All of an input that `redact` names is one, and so is each of `derived` that an input holds.
    pub fn find(
        runs: &[Selected],
        inputs: &Inputs,
        redact: &[String],
        derived: &BTreeSet<Vec<u8>>,
    ) -> Result<Self> {
        let derived = Finder::new(derived.iter())?;
        let folders = runs.iter().map(|run| &run.recording.run().start.directory[..]);
        let (folders, mut collector) = (BTreeSet::from_iter(folders), Collector::default());
        let mut in_inputs = vec![Vec::new(); inputs.all.len()];
        // A credential is called after the first input that has it, so the plainest come first.
        let mut order = Vec::from_iter(inputs.all.iter().enumerate());
        order.sort_by_key(|(_, input)| &input.source);
        for (id, input) in order {
            let name = input.source.name();
            let mut found = findings(input, inputs, &folders);
            if redact.iter().any(|word| is_meant(word, &name)) {
                found.extend(
                    lines(&input.bytes, 0..input.bytes.len()).map(finding("given to --redact")),
                );
            }
            let made =
                derived.find(&input.bytes, SHORTEST_WORD).into_iter().map(|(range, _)| range);
            found.extend(made.filter(|_| input.is_private).map(finding("made from a credential")));
            let has_lines = !matches!(
                input.source,
                Source::Variable(_) | Source::Argument { .. } | Source::Paths
            );
            in_inputs[id] = collector.add(&name, &input.bytes, has_lines, found);
        }
        let mut seen = FxHashSet::default();
        for run in runs {
            for file in run.files().filter(|file| seen.insert(file.contents)) {
                debug_info::each_source(&run.recording, file, &mut |path, text, _| {
                    let found = match is_installed(path.as_bytes()) {
                        true => installed::find(&text),
                        false => rules::find(&text, Context::Code),
                    };
                    collector.add(path, &text, true, found);
                    Ok(())
                })?;
            }
        }
        // Like an installed file, a program holds the examples and test data of its libraries.
        programs::each(runs, inputs, |path, elf| {
            for part in programs::constants(elf) {
                collector.add(path, part, false, installed::find(part));
            }
            Ok(())
        })?;
        let finder = Finder::new(collector.all.iter().map(|credential| &credential.value))?;
        let mut this = Self { all: collector.all, in_inputs, finder };
        for (id, input) in inputs.all.iter().enumerate() {
            let shortest = if input.is_private { SHORTEST_WORD } else { SHORTEST_FINDABLE };
            let copies = this.finder.find(&input.bytes, shortest);
            let name = input.source.name();
            for &(_, index) in &copies {
                if input.source != Source::Output && !this.all[index].names.contains(&name) {
                    this.all[index].names.insert(name.clone());
                }
            }
            let found = &mut this.in_inputs[id];
            found.extend(copies);
            found.sort_by_key(|(range, index)| (range.start, *index));
            found.dedup();
        }
        for index in 0..this.all.len() {
            let shown = this.overwritten_in(&this.all[index].label);
            this.all[index].names.insert(shown);
        }
        Ok(this)
    }

    /// Where any text holds those that are long enough to find. One may lie within another.
    pub fn copies(&self, text: &[u8]) -> Vec<Occurrence> {
        self.finder.find(text, SHORTEST_FINDABLE)
    }

    /// The same, and shorter ones that stand as words of their own.
    pub fn copies_or_words(&self, text: &[u8]) -> Vec<Occurrence> {
        self.finder.find(text, SHORTEST_WORD)
    }
}

fn finding(kind: &'static str) -> impl Fn(Range<usize>) -> Finding {
    move |range| Finding { range, kind, key: None }
}

/// The lines within a part of a text that are not overwritten already, without their ends.
fn lines(text: &[u8], part: Range<usize>) -> impl Iterator<Item = Range<usize>> + '_ {
    let mut next = part.start;
    text[part].split(|&byte| is_end(byte) || byte == b'\r').filter_map(move |line| {
        let end = next + line.len();
        next = end + 1;
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        (!is_filled(line)).then(|| end - line.len()..end)
    })
}

/// `folders` are those in which the runs began.
fn findings(input: &Input, inputs: &Inputs, folders: &BTreeSet<&[u8]>) -> Vec<Finding> {
    let Input { source, bytes, typed_unseen, after_gaps, .. } = input;
    if input.is_installed() {
        return installed::find(bytes);
    }
    let file = match source {
        Source::File(path) => {
            let whole = |folder| Path::new(OsStr::from_bytes(folder)).join(OsStr::from_bytes(path));
            let kinds = folders.iter().map(|it| names::file_kind(&whole(it).to_string_lossy()));
            kinds.min().unwrap_or(FileKind::Other)
        }
        _ => FileKind::Other,
    };
    let context = match (source, file) {
        (Source::Variable(_) | Source::Argument { .. }, _) => Context::Value,
        (Source::Output | Source::ExpectedOutput | Source::Paths | Source::Note, _) => {
            Context::Prose
        }
        (_, FileKind::Key | FileKind::Settings) => Context::CredentialFile,
        (_, FileKind::Code) => Context::Code,
        (_, FileKind::Other) => Context::Data,
    };
    let mut found = rules::find(bytes, context);
    found.extend(whole_value(source, bytes));
    found.extend(after_gaps.iter().flat_map(|&start| rules::after_gap(bytes, start)));
    // `--key server.pem` names a file, which the program went on to open.
    found.retain(|it| it.kind != rules::NAMED || !inputs.paths.contains(&bytes[it.range.clone()]));
    if file == FileKind::Key {
        let is_content = |line: &Range<usize>| {
            let line = &bytes[line.clone()];
            line.len() >= SHORTEST_WORD && !line.starts_with(b"-----") && !line.starts_with(b"# ")
        };
        let all = lines(bytes, 0..bytes.len()).filter(is_content);
        found.extend(all.map(finding("a line of a file of credentials")));
    }
    let is_shown = |line: &Range<usize>| {
        let mut outputs = inputs.all.iter().filter(|input| input.source == Source::Output);
        outputs.any(|it| memchr::memmem::find(&it.bytes, &bytes[line.clone()]).is_some())
    };
    for (part, how) in typed_unseen {
        let unseen =
            lines(bytes, part.clone()).filter(|it| *how == EchoOff::Lines || !is_shown(it));
        found.extend(unseen.map(finding("input typed with the echo off")));
    }
    found
}

/// An input that is one credential, by the name of its variable or option, or by its randomness.
fn whole_value(source: &Source, bytes: &[u8]) -> Option<Finding> {
    const LONGEST_TOKEN: usize = 512;
    let value = bytes.trim_ascii_end();
    let whole = 0..value.len();
    let named = match source {
        _ if rules::is_no_credential(value) => return None,
        Source::Variable(name) => names::certainty(name.as_bytes())
            .filter(|&certainty| {
                let is_number =
                    value.len() < SHORTEST_FINDABLE && value.iter().all(u8::is_ascii_digit);
                certainty == Certainty::Sure || !is_number
            })
            .map(|_| whole.clone()),
        Source::Argument { option: Some(option), .. } if !value.starts_with(b"-") => {
            match option.as_str() {
                "-u" | "--user" | "--proxy-user" => memchr::memchr(b':', value)
                    .map(|colon| colon + 1..value.len())
                    .filter(|it| !value[it.clone()].iter().all(u8::is_ascii_digit)),
                "-p" => rules::is_irregular(value).then(|| whole.clone()),
                _ => names::certainty(option.as_bytes())
                    .filter(|&certainty| rules::counts(certainty, Context::Value, value, false))
                    .map(|_| whole.clone()),
            }
        }
        _ => None,
    };
    let is_token =
        value.len() <= LONGEST_TOKEN && rules::is_random(value) && !value.starts_with(b"/");
    named.map(finding(rules::NAMED)).or(is_token.then(|| finding(rules::TOKEN)(whole)))
}
