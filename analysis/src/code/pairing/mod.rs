//! Pairs the statements of two builds of a program, so that code that was only moved or renumbered
//! is no difference. Functions pair by name, files by path or by what is in them, and lines through a
//! diff of the stored sources. A statement with no counterpart is *changed*.
//!
//! Two executables that test the same code are not two builds, and nothing in them is changed.

mod files;
mod lines;
mod moves;
mod names;
mod same_program;
mod test_programs;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use ttd_replayer::recording::SourceText;
use ttd_symbols::FileAddress;
use ttd_trace_format::BlobHash;

use crate::code::program::{OwnBinary, RunProgram};
use crate::code::statement::Statement;
use crate::fingerprint;
use crate::runs::side::Side;
use files::PairedFile;
use lines::LineMap;
use moves::MovedFunction;
use test_programs::SharedCode;

pub struct Pairing {
    programs: [RunProgram; 2],
    /// Of the binaries that the other program does not have too.
    functions: [FxHashMap<String, Vec<PairedFunction>>; 2],
    /// The other build's names for the functions that it has under another.
    aliases: [FxHashMap<String, String>; 2],
    files: [Vec<PairedFile>; 2],
    links: Vec<FileLink>,
    /// By path: its links, that of the whole file first.
    link_indexes: [FxHashMap<Arc<str>, Vec<usize>>; 2],
    is_one_program: OnceLock<bool>,
    /// Set for two test executables.
    shared_code: Option<SharedCode>,
}

#[derive(Clone, Copy)]
struct PairedFunction {
    size: u64,
    binary: BlobHash,
    entry: FileAddress,
}

/// Two files that are each other's counterparts, or that a function moved between.
struct FileLink {
    files: [usize; 2],
    moved: Option<[Range<u32>; 2]>,
    lines: OnceLock<LineMap>,
}

impl Pairing {
    pub fn new(failing: RunProgram, other: RunProgram) -> Self {
        let programs = [failing, other];
        let [(left_functions, left_files), (right_functions, right_files)] =
            Side::BOTH.map(|side| {
                let is_unshared =
                    |own: &&OwnBinary| programs[side.other()].find(own.binary.hash()).is_none();
                let binaries: Vec<_> = programs[side].binaries.iter().filter(is_unshared).collect();
                (functions_of(&binaries), files::files_of(&binaries))
            });
        let files = [left_files, right_files];
        let pairs = files::pair(&files, |side, file| text_of(&programs[side], file));
        let names = names::pair(files.each_ref().map(|files| {
            files.iter().flat_map(|file| file.function_starts.keys()).map(String::as_str).collect()
        }));
        let aliases = [0, 1].map(|side| {
            let renamed = names.iter().filter(|names| names[0] != names[1]);
            renamed.map(|names| (names[side].to_owned(), names[1 - side].to_owned())).collect()
        });
        let moves = moves::find(&files, &pairs, &names)
            .into_iter()
            .map(|MovedFunction { files, lines }| (files, Some(lines)));
        let links = pairs.iter().map(|&files| (files, None)).chain(moves);
        let links = Vec::from_iter(links.map(|(files, moved)| FileLink {
            files,
            moved,
            lines: OnceLock::new(),
        }));
        let link_indexes = [0, 1].map(|side| {
            let mut indexes: FxHashMap<Arc<str>, Vec<usize>> = FxHashMap::default();
            for (index, link) in links.iter().enumerate() {
                indexes.entry(files[side][link.files[side]].path.clone()).or_default().push(index);
            }
            indexes
        });
        Self {
            programs,
            functions: [left_functions, right_functions],
            aliases,
            files,
            links,
            link_indexes,
            is_one_program: OnceLock::new(),
            shared_code: None,
        }
    }

    /// For the programs of two runs, which may be two test executables and not two builds.
    pub fn of_runs(failing: RunProgram, other: RunProgram) -> Self {
        let pairing = Self::new(failing, other);
        match pairing.find_shared_code() {
            None => pairing,
            shared_code => Self { shared_code, aliases: Default::default(), ..pairing },
        }
    }

    pub fn program(&self, side: Side) -> &RunProgram {
        &self.programs[side]
    }

    pub fn binaries_differ(&self) -> bool {
        self.programs[0].hashes() != self.programs[1].hashes()
    }

    pub fn builds_differ(&self) -> bool {
        self.binaries_differ() && self.shared_code.is_none()
    }

    /// Whether all the code that both have is in the very same binaries.
    pub fn shares_machine_code(&self) -> bool {
        !self.binaries_differ() || self.shared_code == Some(SharedCode::Loaded)
    }

    pub fn is_shared(&self, binary: BlobHash) -> bool {
        self.programs.iter().all(|program| program.find(binary).is_some())
    }

    /// The same statement in the other build. `binary` is the one that holds this one.
    pub fn counterpart(
        &self,
        side: Side,
        binary: BlobHash,
        statement: &Statement,
    ) -> Option<Statement> {
        if self.is_shared(binary) || self.shared_code.is_some() {
            return Some(statement.clone());
        }
        match statement {
            Statement::Line { file, line } => {
                let (link, other) = (self.link_at(side, file, *line)?, side.other());
                let file = self.files[other][link.files[other]].path.clone();
                let line = self.lines_of(link).counterpart(side, *line)?;
                // A line of a function that moved pairs with none that stayed.
                let is_mutual =
                    self.link_at(other, &file, line).is_some_and(|back| std::ptr::eq(back, link));
                is_mutual.then_some(Statement::Line { file, line })
            }
            Statement::Code { address, .. } => {
                let (ours, theirs) = self.namesakes(side, binary, *address)?;
                let holds = |it: &PairedFunction| {
                    it.binary == binary && address.0.wrapping_sub(it.entry.0) < it.size.max(1)
                };
                let index = ours.iter().position(holds).filter(|_| ours.len() == theirs.len())?;
                let (offset, other) = (address.0 - ours[index].entry.0, theirs[index]);
                let address = FileAddress(other.entry.0.wrapping_add(offset));
                let is_alike = offset == 0 || other.size == ours[index].size;
                is_alike.then_some(Statement::Code { binary: other.binary, address })
            }
        }
    }

    /// What both runs call a statement: the failing build's name for it. `None` if it is changed.
    pub fn common_name(&self, side: Side, binary: BlobHash, it: &Statement) -> Option<Statement> {
        let counterpart = self.counterpart(side, binary, it)?;
        Some(if side == Side::Failing { it.clone() } else { counterpart })
    }

    /// Whether the function at an address was compiled alike in both builds, going by its size.
    /// Only then can single branches be compared; otherwise it takes a difference in lines.
    pub fn is_compiled_alike(&self, side: Side, binary: BlobHash, address: FileAddress) -> bool {
        self.is_shared(binary)
            || self.namesakes(side, binary, address).is_some_and(|(ours, theirs)| {
                ours.iter().map(|it| it.size).eq(theirs.iter().map(|it| it.size))
            })
    }

    /// Stands for the function that starts at an address, in both runs. `None` if the other build
    /// lacks it.
    pub fn identity(&self, side: Side, binary: BlobHash, entry: FileAddress) -> Option<u64> {
        let name = self.program(side).find(binary)?.function_name(entry);
        if self.is_shared(binary) || self.shared_code.is_some() {
            return Some(name.map_or_else(|| fingerprint(entry), fingerprint));
        }
        self.namesakes(side, binary, entry)?;
        name.map(|name| {
            fingerprint(if side == Side::Failing { name } else { self.alias(side, name) })
        })
    }

    /// The other build's name for a function.
    pub fn alias<'a>(&'a self, side: Side, name: &'a str) -> &'a str {
        self.aliases[side].get(name).map_or(name, String::as_str)
    }

    /// The files that were in use and had to be paired without their true text.
    pub fn guessed_files(&self) -> Vec<Arc<str>> {
        let guessed =
            self.links.iter().filter(|link| link.lines.get().is_some_and(LineMap::is_guess));
        guessed.map(|link| self.files[0][link.files[0]].path.clone()).collect()
    }

    /// The functions named as the one at an address is: this build's, and the other's.
    fn namesakes(
        &self,
        side: Side,
        binary: BlobHash,
        address: FileAddress,
    ) -> Option<(&[PairedFunction], &[PairedFunction])> {
        let name = self.program(side).find(binary)?.function_name(address)?;
        let named = |side: Side, name: &str| self.functions[side].get(name).map(Vec::as_slice);
        named(side, name).zip(named(side.other(), self.alias(side, name)))
    }

    fn link_at(&self, side: Side, file: &str, line: u32) -> Option<&FileLink> {
        let mut links = self.link_indexes[side].get(file)?.iter().map(|&it| &self.links[it]);
        links.rfind(|link| link.moved.as_ref().is_none_or(|lines| lines[side].contains(&line)))
    }

    fn lines_of<'a>(&self, link: &'a FileLink) -> &'a LineMap {
        link.lines.get_or_init(|| {
            let files = [0, 1].map(|side| &self.files[side][link.files[side]]);
            let texts = [0, 1].map(|side| text_of(&self.programs[side], files[side]));
            let texts = texts.each_ref().map(Option::as_ref);
            match &link.moved {
                Some(lines) => LineMap::of_move(texts, lines),
                None => LineMap::new(texts, files.map(|file| &file.function_starts)),
            }
        })
    }
}

/// A source that cannot be read is as good as missing, and is reported as that.
fn text_of(program: &RunProgram, file: &PairedFile) -> Option<SourceText> {
    program.recording.source(file.binary, &file.path).ok().flatten()
}

/// Overloads, instances of a generic and static functions share names. They are listed by size.
fn functions_of(binaries: &[&OwnBinary]) -> FxHashMap<String, Vec<PairedFunction>> {
    let mut functions: FxHashMap<String, Vec<PairedFunction>> = FxHashMap::default();
    for own in binaries {
        let binary = own.binary.hash();
        for symbol in
            own.binary.portable_module().into_iter().flat_map(|elf| elf.function_symbols())
        {
            let function = PairedFunction { size: symbol.size, binary, entry: symbol.address };
            functions.entry(symbol.name().to_owned()).or_default().push(function);
        }
    }
    functions.values_mut().for_each(|namesakes| namesakes.sort_by_key(|it| it.size));
    functions
}
