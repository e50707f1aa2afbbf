//! What is known of the program's code: its blocks, its functions, and whose line each instruction
//! is. All of it is worked out when first needed, so it costs only what the slice touches.

use std::num::NonZeroU32;
use std::rc::Rc;
use std::sync::Arc;

use iced_x86::InstructionInfoFactory;
use rustc_hash::FxHashMap;
use ttd_replayer::recording::{LoadedBinary, Recording};
use ttd_replayer::session::{Snapshot, TranscriptExcerpt};
use ttd_replayer::transcript::Passage;
use ttd_symbols::{Module, SourceLocation};
use ttd_trace_format::{Address, BlobHash, Span};

use super::block::DecodedPassage;
use super::control::{ControllingBranches, JumpTarget};
use super::function::{FunctionRole, SlicedFunction};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LineId(NonZeroU32);

impl LineId {
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A line of the program's own code. Without debug info, a whole function stands for one.
pub struct OwnLine {
    pub binary: BlobHash,
    pub location: Option<SourceLocation>,
    pub function: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeOwner {
    Own(LineId),
    /// The program's own, but the compiler gave it no line.
    Unmarked,
    /// What it does is put down to the line that called it.
    Library,
}

pub struct SlicedCode {
    recording: Recording,
    factory: InstructionInfoFactory,
    binaries: Vec<LoadedBinary>,
    blocks: FxHashMap<Passage, Rc<DecodedPassage>>,
    functions: FxHashMap<(Option<BlobHash>, Span), Rc<SlicedFunction>>,
    authors: FxHashMap<(BlobHash, Address), CodeOwner>,
    line_ids: FxHashMap<(BlobHash, Option<Arc<str>>, u64), LineId>,
    own_files: FxHashMap<Arc<str>, bool>,
    has_own_lines: FxHashMap<BlobHash, bool>,
    pub lines: Vec<OwnLine>,
    pub no_branches: Rc<[Address]>,
}

impl SlicedCode {
    pub fn new(recording: Recording) -> Self {
        let (blocks, functions, authors, line_ids, own_files, has_own_lines) = Default::default();
        Self {
            recording,
            factory: InstructionInfoFactory::new(),
            binaries: Vec::new(),
            blocks,
            functions,
            authors,
            line_ids,
            own_files,
            has_own_lines,
            lines: Vec::new(),
            no_branches: Rc::new([]),
        }
    }

    pub fn block(&mut self, passage: &Passage, excerpt: &TranscriptExcerpt) -> Rc<DecodedPassage> {
        if let Some(known) = self.blocks.get(passage) {
            return known.clone();
        }
        let function = self.function_in(excerpt.binary_at(passage.start), passage.start);
        let block = Rc::new(DecodedPassage::new(passage, function, &mut self.factory));
        self.blocks.insert(passage.clone(), block.clone());
        block
    }

    /// Whether an address is in one of the binaries whose code has been seen.
    pub fn holds(&self, address: Address) -> bool {
        self.binaries.iter().any(|loaded| {
            loaded
                .binary
                .portable_module()
                .is_some_and(|module| module.loads(loaded.to_file(address)))
        })
    }

    /// The same, but for memory that the binary only reserves.
    pub fn holds_stored(&self, address: Address) -> bool {
        self.binaries.iter().any(|loaded| {
            let module = loaded.binary.portable_module();
            module.is_some_and(|module| module.offset_of_address(loaded.to_file(address)).is_some())
        })
    }

    pub fn function_at(&mut self, address: Address, process: &Snapshot) -> Rc<SlicedFunction> {
        self.function_in(process.binary_at(address), address)
    }

    fn function_in(
        &mut self,
        binary: Option<&LoadedBinary>,
        address: Address,
    ) -> Rc<SlicedFunction> {
        let is_new = |new: &&LoadedBinary| self.binaries.iter().all(|known| known.bias != new.bias);
        self.binaries.extend(binary.filter(is_new).cloned());
        let code = binary.and_then(|loaded| SlicedFunction::extent(loaded, address));
        let code = code.unwrap_or(Span::new(Address(0), 0));
        let known = self.functions.entry((binary.map(|loaded| loaded.binary.hash()), code));
        known.or_insert_with(|| SlicedFunction::new(binary, code).into()).clone()
    }

    /// The branches that decide whether the instruction at `pc` runs.
    pub fn controlling_branches(
        &mut self,
        function: &SlicedFunction,
        pc: Address,
        process: &Snapshot,
    ) -> Rc<[Address]> {
        let mut is_dead_end = |destination| {
            let target = match destination {
                JumpTarget::At(target) => Some(target),
                JumpTarget::Through(pointer) => (process.read(Span::new(pointer, 8)).ok())
                    .and_then(|bytes| Some(Address(u64::from_le_bytes(bytes.try_into().ok()?)))),
            };
            let callee = target.map(|target| self.function_at(target, process));
            callee.is_some_and(|callee| callee.role == FunctionRole::Cold || callee.never_returns())
        };
        let controlling_branches = function
            .controlling_branches
            .get_or_init(|| ControllingBranches::of(function, &mut is_dead_end));
        controlling_branches.at(pc).unwrap_or(&self.no_branches).clone()
    }

    pub fn author(&mut self, binary: Option<&LoadedBinary>, pc: Address) -> CodeOwner {
        let Some(loaded) = binary else { return CodeOwner::Library };
        let key = (loaded.binary.hash(), pc);
        if let Some(&known) = self.authors.get(&key) {
            return known;
        }
        let author = self.find_author(loaded, pc).unwrap_or(CodeOwner::Library);
        *self.authors.entry(key).or_insert(author)
    }

    fn is_own(&mut self, file: &Arc<str>) -> bool {
        let own_code = &self.recording.options().own_code;
        *self.own_files.entry(file.clone()).or_insert_with(|| own_code.contains(file))
    }

    fn has_own_lines(&mut self, hash: BlobHash, module: &Module) -> bool {
        let is_described =
            || module.source_paths().iter().any(|path| !ttd_symbols::is_toolchain_source(path));
        *self.has_own_lines.entry(hash).or_insert_with(is_described)
    }

    fn find_author(&mut self, loaded: &LoadedBinary, pc: Address) -> Option<CodeOwner> {
        let (module, address) = (loaded.binary.portable_module()?, loaded.to_file(pc));
        let hash = loaded.binary.hash();
        if loaded.binary.is_systems() && !module.is_executable()
            || loaded.binary.is_linker_stub(address)
        {
            return None;
        }
        let innermost = module.location_at(address);
        if let Some(at) = innermost.as_ref().filter(|at| self.is_own(&at.file))
            && let Some(&known) = self.line_ids.get(&(hash, Some(at.file.clone()), at.line.into()))
        {
            return Some(CodeOwner::Own(known));
        }
        let mut frames = module.frames_at(address).into_iter();
        let own =
            frames.find(|frame| frame.location.as_ref().is_some_and(|at| self.is_own(&at.file)));
        if let Some(frame) = own {
            let key =
                frame.location.as_ref().map(|at| (hash, Some(at.file.clone()), at.line.into()))?;
            let line = OwnLine { binary: hash, location: frame.location, function: frame.function };
            return Some(self.intern(key, line));
        }
        let start = loaded.binary.function_around(address).filter(|_| innermost.is_none())?.start;
        match module.location_at(start) {
            Some(opening) => self.is_own(&opening.file).then_some(CodeOwner::Unmarked),
            None if self.has_own_lines(hash, module) => None,
            None => {
                let function = module.symbol_at(start).map(|symbol| symbol.name().to_owned());
                let function =
                    function.or_else(|| Some(format!("{}+{:#x}", loaded.binary.name(), start.0)));
                Some(self.intern(
                    (hash, None, start.0),
                    OwnLine { binary: hash, location: None, function },
                ))
            }
        }
    }

    fn intern(&mut self, key: (BlobHash, Option<Arc<str>>, u64), line: OwnLine) -> CodeOwner {
        let next = LineId(NonZeroU32::MIN.saturating_add(self.lines.len() as u32));
        let id = *self.line_ids.entry(key).or_insert(next);
        if id == next {
            self.lines.push(line);
        }
        CodeOwner::Own(id)
    }
}
