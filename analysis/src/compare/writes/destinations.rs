//! Which file of one run is which of the other.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ttd_text::printable_bytes;
use ttd_trace_format::Stream;

use super::RunWrites;
use super::capture::CapturedFile;
use super::contents::FileContents;
use super::noise::WriteClassifier;
use crate::Error;
use crate::compare::comparison::Comparison;
use crate::compare::subject::ComparedRun;
use crate::runs::side::Side;

/// Where bytes were written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteDestination {
    Stream(Stream),
    File {
        /// From the run's folder if it is in there. It is safe to print.
        path: String,
        /// Offsets count from the file's end before the run, wherever that was.
        is_appended: bool,
    },
}

impl fmt::Display for WriteDestination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stream(Stream::Error) => f.write_str("standard error"),
            Self::Stream(_) => f.write_str("the output"),
            Self::File { path, is_appended: true } => write!(f, "what was appended to {path}"),
            Self::File { path, .. } => f.write_str(path),
        }
    }
}

pub struct Paired<'a> {
    pub destination: WriteDestination,
    pub contents: [&'a FileContents; 2],
    pub unfollowed: Option<&'static str>,
}

/// A file as a run left it.
#[derive(Clone, Copy)]
struct Left<'a> {
    path: &'a Path,
    written: &'a CapturedFile,
    was_exclusive: bool,
}

pub fn from_folder<'a>(subject: &ComparedRun, path: &'a Path) -> &'a Path {
    let folder = Path::new(OsStr::from_bytes(&subject.recording.run().start.directory));
    path.strip_prefix(folder).ok().filter(|_| folder != Path::new("/")).unwrap_or(path)
}

fn files_of<'a>(subject: &ComparedRun, run: &'a RunWrites) -> BTreeMap<&'a Path, Left<'a>> {
    let files = &run.plan.files;
    let left = |(path, file): (&'a PathBuf, &Option<usize>)| {
        let (path, written) = (from_folder(subject, path), run.captured.files.get(&(*file)?)?);
        Some((path, Left { path, written, was_exclusive: files.list[(*file)?].was_exclusive }))
    };
    files.names.iter().filter_map(left).collect()
}

/// The streams, and then the files in the order in which they were first changed. Files pair by
/// path. The rest pair in that order, if the user or chance chose their names.
pub fn pair<'a>(
    comparison: &Comparison,
    runs: &'a [RunWrites; 2],
    never_written: &'a CapturedFile,
    judge: &mut WriteClassifier<'_>,
) -> Result<Vec<Paired<'a>>, Error> {
    let subjects = Side::BOTH.map(|side| comparison.subject(side));
    let files = [0, 1].map(|side| files_of(subjects[side], &runs[side]));
    let [our_rest, their_rest] = [0, 1].map(|side| {
        let rest = files[side].values().filter(|it| !files[1 - side].contains_key(it.path));
        let mut rest = Vec::from_iter(rest.filter(|it| it.written.first_change.is_some()).copied());
        rest.sort_by_key(|it| it.written.first_change);
        rest
    });
    let namesakes = files[0]
        .values()
        .filter_map(|ours| Some((ours.path, [ours.written, files[1].get(ours.path)?.written])));
    let mut pairs = Vec::from_iter(namesakes);
    for index in 0..our_rest.len().max(their_rest.len()) {
        let (ours, theirs) = (our_rest.get(index), their_rest.get(index));
        if let Some((ours, theirs)) = ours.zip(theirs) {
            let paths = [ours.path, theirs.path];
            if ours.was_exclusive && theirs.was_exclusive && differ_as_temporaries(paths)
                || were_given(subjects, paths)
                || judge.names_differ_by_chance(paths.map(|it| it.as_os_str().as_bytes()))?
            {
                pairs.push((ours.path, [ours.written, theirs.written]));
                continue;
            }
        }
        pairs.extend(ours.map(|ours| (ours.path, [ours.written, never_written])));
        pairs.extend(theirs.map(|theirs| (theirs.path, [never_written, theirs.written])));
    }
    pairs.retain(|(_, written)| written.iter().any(|it| it.first_change.is_some()));
    pairs.sort_by_key(|(_, written)| written.map(|it| it.first_change.unwrap_or(usize::MAX)));

    let streams = [Stream::Output, Stream::Error].into_iter().enumerate().map(|(index, stream)| {
        let contents = runs.each_ref().map(|run| &run.captured.streams[index]);
        Paired { destination: WriteDestination::Stream(stream), contents, unfollowed: None }
    });
    let files = pairs.into_iter().flat_map(|(path, written)| {
        [false, true].map(|is_appended| Paired {
            destination: WriteDestination::File {
                path: printable_bytes(path.as_os_str().as_bytes()),
                is_appended,
            },
            contents: written.map(|it| if is_appended { &it.appended } else { &it.contents }),
            unfollowed: written[0].unfollowed.or(written[1].unfollowed).filter(|_| !is_appended),
        })
    });
    Ok(streams.chain(files).collect())
}

/// As the names from `mkstemp` and its kin do: in most of six letters in a row.
fn differ_as_temporaries(paths: [&Path; 2]) -> bool {
    let [ours, theirs] = paths.map(|path| path.as_os_str().as_bytes());
    let differing = Vec::from_iter((0..ours.len()).filter(|&at| theirs.get(at) != Some(&ours[at])));
    ours.len() == theirs.len()
        && differing.len() >= 4
        && differing[differing.len() - 1] - differing[0] < 6
}

/// Whether the commands differ in a word that names, in each, the part of the path that differs.
fn were_given(subjects: [&ComparedRun; 2], paths: [&Path; 2]) -> bool {
    let [ours, theirs] = paths.map(|path| path.components().rev());
    let shared = ours.zip(theirs).take_while(|(ours, theirs)| ours == theirs).count();
    let names = |word: &[u8], side: usize| {
        let own = paths[side].ancestors().nth(shared).and_then(Path::file_name);
        let is_apart = |byte: &u8| b"/=<>;&|'\"".contains(byte) || byte.is_ascii_whitespace();
        own.map(OsStr::as_bytes)
            .is_none_or(|own| word.ends_with(own) || word.split(is_apart).any(|it| it == own))
    };
    let [ours, theirs] = subjects.map(|subject| subject.recording.run().start.command.iter());
    ours.zip(theirs)
        .skip(1)
        .any(|(ours, theirs)| ours != theirs && names(ours, 0) && names(theirs, 1))
}
