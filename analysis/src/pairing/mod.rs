//! Pairs the statements of two builds of a program, so that code that was only moved or renumbered
//! is no difference. Functions pair by name, files by path or by the functions in them, and lines
//! through a diff of the stored sources. A statement with no counterpart is *changed*.

mod files;
mod lines;

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use ttd_symbols::FileAddress;
use ttd_trace_format::BlobHash;

use crate::program::{OwnBinary, Program};
use crate::statement::{Side, Statement};
use files::SourceFile;
use lines::LineMap;

pub struct Pairing {
    programs: [Program; 2],
    /// Of the binaries that the other program does not have too.
    functions: [FxHashMap<String, Vec<Function>>; 2],
    file_pairs: Vec<FilePair>,
    file_indexes: [FxHashMap<Arc<str>, usize>; 2],
}

#[derive(Clone, Copy)]
struct Function {
    size: u64,
    binary: BlobHash,
    entry: FileAddress,
}

struct FilePair {
    files: [SourceFile; 2],
    lines: OnceLock<LineMap>,
}

impl Pairing {
    pub fn new(failing: Program, other: Program) -> Self {
        let programs = [failing, other];
        let [(left_functions, left_files), (right_functions, right_files)] =
            Side::BOTH.map(|side| {
                let is_unshared = |own: &&OwnBinary| {
                    programs[side.other() as usize].find(own.binary.hash()).is_none()
                };
                let binaries: Vec<_> =
                    programs[side as usize].binaries.iter().filter(is_unshared).collect();
                (functions_of(&binaries), files::files_of(&binaries))
            });
        let pairs = files::pair(left_files, right_files).into_iter();
        let file_pairs: Vec<_> =
            pairs.map(|files| FilePair { files, lines: OnceLock::new() }).collect();
        let file_indexes = [0, 1].map(|side| {
            let paths = file_pairs.iter().map(|pair| pair.files[side].path.clone());
            paths.zip(0..).collect()
        });
        Self { programs, functions: [left_functions, right_functions], file_pairs, file_indexes }
    }

    pub fn program(&self, side: Side) -> &Program {
        &self.programs[side as usize]
    }

    pub fn builds_differ(&self) -> bool {
        self.programs[0].hashes() != self.programs[1].hashes()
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
        if self.is_shared(binary) {
            return Some(statement.clone());
        }
        match statement {
            Statement::Line { file, line } => {
                let pair = &self.file_pairs[*self.file_indexes[side as usize].get(file)?];
                let line = self.lines_of(pair).counterpart(side, *line)?;
                Some(Statement::Line { file: pair.files[side.other() as usize].path.clone(), line })
            }
            Statement::Code { address, .. } => {
                let (ours, theirs) = self.namesakes(side, binary, *address)?;
                let holds = |it: &Function| {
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

    /// The files that were in use and had to be paired without their true text.
    pub fn guessed_files(&self) -> Vec<Arc<str>> {
        let guessed =
            self.file_pairs.iter().filter(|pair| pair.lines.get().is_some_and(LineMap::is_guess));
        guessed.map(|pair| pair.files[0].path.clone()).collect()
    }

    /// The functions named as the one at an address is: this build's, and the other's.
    fn namesakes(
        &self,
        side: Side,
        binary: BlobHash,
        address: FileAddress,
    ) -> Option<(&[Function], &[Function])> {
        let name = self.program(side).find(binary)?.function_name(address)?;
        let named = |side: Side| self.functions[side as usize].get(name).map(Vec::as_slice);
        named(side).zip(named(side.other()))
    }

    fn lines_of<'a>(&self, pair: &'a FilePair) -> &'a LineMap {
        pair.lines.get_or_init(|| {
            // A source that cannot be read is as good as missing, and is reported as that.
            let texts = [0, 1].map(|side| {
                let file = &pair.files[side];
                self.programs[side].recording.source(file.binary, &file.path).ok().flatten()
            });
            let starts = pair.files.each_ref().map(|file| &file.function_starts);
            LineMap::new(texts.each_ref().map(Option::as_ref), starts)
        })
    }
}

/// Overloads, instances of a generic and static functions share names. They are listed by size.
fn functions_of(binaries: &[&OwnBinary]) -> FxHashMap<String, Vec<Function>> {
    let mut functions: FxHashMap<String, Vec<Function>> = FxHashMap::default();
    for own in binaries {
        let binary = own.binary.hash();
        for symbol in
            own.binary.portable_module().into_iter().flat_map(|elf| elf.function_symbols())
        {
            let function = Function { size: symbol.size, binary, entry: symbol.address };
            functions.entry(symbol.name().to_owned()).or_default().push(function);
        }
    }
    functions.values_mut().for_each(|namesakes| namesakes.sort_by_key(|it| it.size));
    functions
}
