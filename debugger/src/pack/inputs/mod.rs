//! All that the runs took in, put together again from the events and stored files that hold it.
//!
//! An input is one environment value, one argument, or all that one process read through one open
//! file or mapping. Equal inputs are held once, with every place where they lie.

mod calls;
mod descriptors;
mod echo;
mod gather;
mod leftovers;
mod mappings;
mod outputs;
mod paths;
mod stack;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use ttd_replayer::machine::Check;
use ttd_trace_format::{BlobHash, ImageId, Tick};

pub use self::echo::EchoOff;
pub use self::outputs::{Destination, RandomBytes};
pub use self::paths::is_installed;
use super::selection::Selected;

/// An index into [`Inputs::all`].
pub type InputId = usize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Variable(String),
    /// `program` is missing for the recorded command. `option` is the argument before this one, if
    /// that begins with a dash.
    Argument {
        program: Option<String>,
        index: usize,
        option: Option<String>,
    },
    StandardInput,
    File(Vec<u8>),
    Pipe,
    Socket,
    SharedMemory,
    /// One that was open before the run began, or that came in a message.
    Descriptor(i32),
    /// A system call that takes no descriptor, such as `msgrcv`.
    Call(&'static str),
    /// Text in memory that a system call might have written, and may have left as it was.
    Leftovers,
    /// What the runs wrote to standard output and error.
    Output,
    /// The paths that the runs gave to system calls, one on each line.
    Paths,
    /// What the sender says of the runs.
    Note,
    /// What a run should have printed.
    ExpectedOutput,
}

impl Source {
    /// What reports call it, and what `--keep` and `--redact` take.
    pub fn name(&self) -> String {
        match self {
            Self::Variable(name) => name.clone(),
            Self::Argument { program: None, index, .. } => format!("arg:{index}"),
            Self::Argument { program: Some(name), index, .. } => format!("{name}:arg:{index}"),
            Self::StandardInput => "stdin".into(),
            Self::File(path) => String::from_utf8_lossy(path).into_owned(),
            Self::Pipe => "pipes".into(),
            Self::Socket => "sockets".into(),
            Self::SharedMemory => "shared-memory".into(),
            Self::Descriptor(number) => format!("fd:{number}"),
            Self::Call(name) => (*name).into(),
            Self::Leftovers => "call-buffers".into(),
            Self::Output => "output".into(),
            Self::Paths => "paths".into(),
            Self::Note => "note".into(),
            Self::ExpectedOutput => "expected-output".into(),
        }
    }
}

/// Whether the user's word means what is called `name`. A file may be named by the end of its path,
/// or by a longer path than the program used.
pub fn is_meant(word: &str, name: &str) -> bool {
    let (word, name) = (word.trim_start_matches("./"), name.trim_start_matches("./"));
    let ends = |long: &str, short| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('/'));
    word == name || ends(name, word) || ends(word, name)
}

/// Which of `names` a word given to `--keep` means. To send too much would be a leak, so it means one.
pub fn name_to_keep<'a>(word: &str, names: &BTreeSet<&'a str>) -> Result<Option<&'a str>> {
    let is_longer = |name: &str| word.len() > name.len() && !word.starts_with('/');
    let meant = Vec::from_iter(names.iter().copied().filter(|name| is_meant(word, name)));
    let is_exact = |name: &str| word.trim_start_matches("./") == name.trim_start_matches("./");
    if let Some(exact) = names.get(word).or(meant.iter().find(|name| is_exact(name))) {
        return Ok(Some(exact));
    }
    match Vec::from_iter(meant.into_iter().filter(|name| !is_longer(name)))[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        [first, second, ..] => {
            bail!("--keep {word} could mean {first} or {second}; give the whole name")
        }
    }
}

pub struct Input {
    pub source: Source,
    pub bytes: Vec<u8>,
    /// If not, only the credentials in it are overwritten.
    pub is_private: bool,
    /// The parts that were typed at a terminal whose echo was off.
    pub typed_unseen: Vec<(Range<usize>, EchoOff)>,
    /// Where a page of a large mapped file follows one that the trace lacks.
    pub after_gaps: BTreeSet<usize>,
}

impl Input {
    pub fn is_installed(&self) -> bool {
        !self.is_private && matches!(&self.source, Source::File(path) if is_installed(path))
    }
}

/// Where a part of an input lies in an image's events.
#[derive(Clone)]
pub struct Place {
    pub input: InputId,
    pub part: Range<usize>,
    /// Of the event.
    pub tick: Tick,
    /// The first tick of the event's chunk.
    pub chunk: Tick,
    /// Among that chunk's items.
    pub offset: usize,
}

/// An image of the run at this index.
pub type RunImage = (usize, ImageId);

#[derive(Default)]
pub struct Inputs {
    pub all: Vec<Input>,
    /// Only those in the chunks that go into the pack.
    pub places: BTreeMap<RunImage, Vec<Place>>,
    /// The stored files that are data, and not programs.
    pub stored: FxHashMap<BlobHash, InputId>,
    /// The words of each run's command.
    pub commands: Vec<Vec<InputId>>,
    /// The arguments that each image's record lists.
    pub arguments: BTreeMap<RunImage, Vec<InputId>>,
    /// For each run, the memory that went to files or to other processes, or ran as generated code.
    pub checks: Vec<BTreeMap<ImageId, Vec<Check>>>,
    /// For each run.
    pub random: Vec<RandomBytes>,
    /// For each run, the files, pipes and standard streams that it wrote.
    pub destinations: Vec<Vec<Destination>>,
    pub paths: BTreeSet<Vec<u8>>,
    redact: Vec<String>,
    ids: FxHashMap<(Source, BlobHash), InputId>,
}

impl Inputs {
    /// Those of every process, kept or not, since one may have passed a value on to another.
    /// An installed file is private only if `redact` names it.
    pub fn of(runs: &[Selected], redact: &[String]) -> Result<Self> {
        let mut inputs = Self { redact: redact.to_vec(), ..Self::default() };
        for (index, run) in runs.iter().enumerate() {
            gather::run(&mut inputs, index, run)?;
        }
        let paths = Vec::from_iter(inputs.paths.iter().map(Vec::as_slice)).join(&b'\n');
        inputs.add(Source::Paths, paths, false);
        Ok(inputs)
    }

    pub fn add(&mut self, source: Source, bytes: Vec<u8>, is_private: bool) -> InputId {
        *self.ids.entry((source.clone(), BlobHash::of(&bytes))).or_insert_with(|| {
            let (typed_unseen, after_gaps) = Default::default();
            self.all.push(Input { source, bytes, is_private, typed_unseen, after_gaps });
            self.all.len() - 1
        })
    }

    fn is_private_file(&self, path: &[u8]) -> bool {
        !is_installed(path)
            || self.redact.iter().any(|word| is_meant(word, &String::from_utf8_lossy(path)))
    }

    /// The first word names the program, which the trace holds anyway.
    fn add_arguments(&mut self, program: Option<&str>, words: &[impl AsRef<[u8]>]) -> Vec<InputId> {
        let mut option = None;
        let add = |(index, word): (usize, &[u8])| {
            let is_option = word.starts_with(b"-") && !word.contains(&b'=');
            let next = is_option.then(|| String::from_utf8_lossy(word).into_owned());
            let (program, option) =
                (program.map(String::from), std::mem::replace(&mut option, next));
            self.add(Source::Argument { program, index, option }, word.to_vec(), index > 0)
        };
        words.iter().map(AsRef::as_ref).enumerate().map(add).collect()
    }
}
