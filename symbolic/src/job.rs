//! A command, and the parts of its input that may vary.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ttd_trace_format::Tick;

use crate::path::{Channel, Supply};
use crate::{Error, refuse};

const LARGEST_INPUT: usize = 256 << 10;
const LARGEST_TO_REDUCE: usize = 64 << 20;
const MOST_SOURCES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VariedSource {
    StandardInput,
    /// From 1.
    Argument(usize),
    File(PathBuf),
}

impl FromStr for VariedSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            None if text == "stdin" => Some(Self::StandardInput),
            Some(("arg", number)) => number.parse().ok().filter(|it| *it > 0).map(Self::Argument),
            Some(("file", path)) if !path.is_empty() => Some(Self::File(path.into())),
            _ => None,
        }
        .ok_or_else(|| "give stdin, arg:N (from 1) or file:PATH".into())
    }
}

impl fmt::Display for VariedSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StandardInput => f.write_str("stdin"),
            Self::Argument(number) => write!(f, "arg:{number}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SearchedProgram {
    pub path: OsString,
    /// Added to this process's own.
    pub environment: Vec<(OsString, OsString)>,
}

/// The bytes of each of a job's sources.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct VariedInput(pub Vec<Vec<u8>>);

impl VariedInput {
    pub fn size(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    /// How many bytes differ, or are in only one.
    pub fn distance(&self, other: &Self) -> usize {
        let between = |(a, b): (&Vec<u8>, &Vec<u8>)| {
            a.len().abs_diff(b.len()) + a.iter().zip(b).filter(|(a, b)| a != b).count()
        };
        self.0.iter().zip(&other.0).map(between).sum()
    }

    /// A source's byte. Past the end it is a guess: more of the last line, or of the last two bytes.
    pub(crate) fn byte(&self, source: usize, index: usize) -> u8 {
        let bytes = &self.0[source];
        let unit = match bytes.split_last() {
            None => b"a",
            Some((b'\n', rest)) => {
                &bytes[rest.iter().rposition(|it| *it == b'\n').map_or(0, |it| it + 1)..]
            }
            Some(_) => &bytes[bytes.len().saturating_sub(2)..],
        };
        bytes.get(index).copied().unwrap_or_else(|| unit[(index - bytes.len()) % unit.len()])
    }

    pub(crate) fn resized(&self, source: usize, length: usize) -> Self {
        let mut input = self.clone();
        input.0[source] = (0..length).map(|index| self.byte(source, index)).collect();
        input
    }
}

#[derive(Clone, Debug)]
pub struct SearchJob {
    arguments: Vec<OsString>,
    standard_input: Option<Vec<u8>>,
    pub sources: Vec<VariedSource>,
    pub seed: VariedInput,
    /// For each source, the most bytes that it may grow to, and how many may not change.
    pub longest: Vec<usize>,
    pub(crate) kept: Vec<usize>,
    /// An argument that has lost all its bytes is left out.
    drops_arguments: bool,
    pub(crate) judge: Judge,
}

/// What gives a trial its verdict.
#[derive(Clone, Debug, Default)]
pub(crate) enum Judge {
    #[default]
    ExitStatus,
    /// A shell command, as for `record --check`.
    Check(OsString),
    AlwaysFails,
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    std::fs::read(path).or_else(|error| refuse(format!("cannot read {}: {error}", path.display())))
}

impl SearchJob {
    /// With no `sources`, it varies standard input if that is given, and else the arguments.
    pub fn new(
        arguments: Vec<OsString>,
        standard_input: Option<&Path>,
        sources: &[VariedSource],
        longest: Option<usize>,
    ) -> Result<Self, Error> {
        Self::of_up_to(LARGEST_INPUT, arguments, standard_input, sources, longest)
    }

    /// With no `check`, a run fails by its exit status.
    pub fn to_reduce(
        arguments: Vec<OsString>,
        standard_input: Option<&Path>,
        sources: &[VariedSource],
        check: Option<OsString>,
    ) -> Result<Self, Error> {
        let job = Self::of_up_to(LARGEST_TO_REDUCE, arguments, standard_input, sources, None)?;
        Ok(Self {
            drops_arguments: true,
            judge: check.map(Judge::Check).unwrap_or_default(),
            ..job
        })
    }

    fn of_up_to(
        largest: usize,
        arguments: Vec<OsString>,
        standard_input: Option<&Path>,
        sources: &[VariedSource],
        longest: Option<usize>,
    ) -> Result<Self, Error> {
        let mut standard_input = standard_input.map(read).transpose()?;
        let mut unique = Vec::new();
        sources.iter().for_each(|it| {
            if !unique.contains(it) {
                unique.push(it.clone())
            }
        });
        let sources = match (unique, &standard_input) {
            (sources, _) if !sources.is_empty() => sources,
            (_, Some(_)) => vec![VariedSource::StandardInput],
            _ => (1..=arguments.len()).map(VariedSource::Argument).collect(),
        };
        if !(1..=MOST_SOURCES).contains(&sources.len()) {
            return refuse(format!(
                "give from 1 to {MOST_SOURCES} inputs to vary: --stdin FILE, arguments after --, or --vary"
            ));
        }
        let (mut seed, mut bounds) = (VariedInput::default(), Vec::new());
        for source in &sources {
            let bytes = match source {
                VariedSource::StandardInput => standard_input.get_or_insert_default().clone(),
                VariedSource::File(path)
                    if path.is_absolute()
                        && !arguments.iter().any(|it| replace(it, path, Path::new("")) != *it) =>
                {
                    return refuse(format!(
                        "{source} is not among the arguments, so give its path from this folder"
                    ));
                }
                VariedSource::File(path) => read(path)?,
                VariedSource::Argument(number) => match arguments.get(number - 1) {
                    Some(word) => word.as_bytes().to_vec(),
                    None => {
                        return refuse(format!(
                            "there is no {source}: the command has {}",
                            ttd_text::counted(arguments.len(), "argument")
                        ));
                    }
                },
            };
            let usual = if let VariedSource::Argument(_) = source {
                bytes.len() + 16
            } else {
                2 * bytes.len() + 64
            };
            if bytes.len().max(longest.unwrap_or(0)) > largest {
                return refuse(format!(
                    "{source} would be over {} KiB, too much to vary; cut it down first",
                    largest >> 10
                ));
            } else if longest.is_some_and(|it| it < bytes.len()) {
                return refuse(format!(
                    "{source} has {} bytes already, which is more than --max-input",
                    bytes.len()
                ));
            }
            bounds.push(longest.unwrap_or(usual));
            seed.0.push(bytes);
        }
        Ok(Self {
            arguments,
            standard_input,
            kept: vec![0; sources.len()],
            sources,
            seed,
            longest: bounds,
            drops_arguments: false,
            judge: Judge::ExitStatus,
        })
    }

    pub fn standard_input<'a>(&'a self, input: &'a VariedInput) -> Option<&'a [u8]> {
        let varied = self.sources.iter().position(|it| *it == VariedSource::StandardInput);
        varied.map(|it| &input.0[it]).or(self.standard_input.as_ref()).map(Vec::as_slice)
    }

    /// `moved` says where a varied file now is, by the index of its source.
    pub fn arguments(
        &self,
        input: &VariedInput,
        moved: impl Fn(usize) -> Option<PathBuf>,
    ) -> Vec<OsString> {
        let mut arguments = self.arguments.clone();
        for (index, source) in self.sources.iter().enumerate() {
            match (source, moved(index)) {
                (VariedSource::Argument(number), _) => {
                    arguments[number - 1] = OsString::from_vec(input.0[index].clone())
                }
                (VariedSource::File(old), Some(new)) => {
                    arguments.iter_mut().for_each(|it| *it = replace(it, old, &new))
                }
                _ => {}
            }
        }
        let is_kept = |(new, old): &(OsString, &OsString)| {
            !self.drops_arguments || !new.is_empty() || old.is_empty()
        };
        arguments.into_iter().zip(&self.arguments).filter(is_kept).map(|it| it.0).collect()
    }

    /// `calls` has, for each source, the system calls that named it.
    pub(crate) fn supplies(&self, input: &VariedInput, calls: &[Vec<Tick>]) -> Vec<Supply> {
        let supply = |(index, source): (usize, &VariedSource)| Supply {
            channel: match source {
                VariedSource::StandardInput => Channel::StandardInput,
                VariedSource::Argument(number) => Channel::Argument(self.arguments.len() - number),
                VariedSource::File(_) => Channel::File(calls[index].clone()),
            },
            bytes: input.0[index].clone(),
            kept: self.kept[index],
            longest: self.longest[index],
        };
        self.sources.iter().enumerate().map(supply).collect()
    }

    pub(crate) fn is_argument(&self, source: usize) -> bool {
        matches!(self.sources[source], VariedSource::Argument(_))
    }
}

/// In a word that is the path, or that ends in `=` and the path.
fn replace(word: &OsStr, old: &Path, new: &Path) -> OsString {
    let lead = word.as_bytes().strip_suffix(old.as_os_str().as_bytes());
    match lead.filter(|it| it.is_empty() || it.ends_with(b"=")) {
        Some(lead) => OsString::from_vec([lead, new.as_os_str().as_bytes()].concat()),
        None => word.to_owned(),
    }
}
