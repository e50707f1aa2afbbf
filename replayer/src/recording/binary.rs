//! A file that a run mapped, as the trace stores it. Usually it is an executable or a library.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ttd_symbols::{
    Elf, ElfBytes, FileAddress, Module, SYSTEM_DEBUG_DIRECTORY, Supplement, find_debug_file,
};
use ttd_text::printable_bytes;
use ttd_trace_format::{BlobHash, Error, MappedFile, Trace};

use super::function_bounds::FunctionBounds;
use super::{Library, debuginfod, last_component};

pub struct Binary {
    hash: BlobHash,
    path: Vec<u8>,
    bytes: ElfBytes,
    stored_debug_file: Option<ElfBytes>,
    symbol_folders: Vec<PathBuf>,
    /// With whatever the trace holds, and nothing from this machine.
    stored: Option<Arc<Module>>,
    stored_supplements: Vec<Supplement>,
    found: OnceLock<Option<FoundDebugInfo>>,
    bounds: OnceLock<FunctionBounds>,
    has_stored_sources: bool,
    is_systems: OnceLock<bool>,
}

/// What this machine adds to the trace's debug info.
struct FoundDebugInfo {
    module: Arc<Module>,
    debug_file: Option<PathBuf>,
    supplements: Vec<Supplement>,
    is_systems: bool,
}

impl Binary {
    pub(super) fn read(trace: &Trace, file: &MappedFile, library: &Library) -> Result<Self, Error> {
        let load = |hash| -> Result<ElfBytes, Error> {
            match library.cached_file(trace, hash) {
                Some(cached) => Ok(cached),
                None => Ok(Arc::new(trace.blob(hash)?.into_owned())),
            }
        };
        let bytes = load(file.contents)?;
        let info = trace.debug_info(file.contents);
        let debug_file = info.and_then(|info| info.debug_file);
        let stored_debug_file = debug_file.map(load).transpose()?;
        let mut stored_supplements = Vec::new();
        for stored in trace.debug_supplements(file.contents) {
            let path = PathBuf::from(OsStr::from_bytes(&stored.path));
            let file = Elf::new(load(stored.contents)?).ok();
            stored_supplements.extend(file.map(|file| Supplement { path, file: file.into() }));
        }
        let stored = Module::new(bytes.clone()).ok().map(|bare| {
            let bare = bare.with_supplements(stored_supplements.iter().map(|it| it.file.clone()));
            let debug_file = stored_debug_file.clone();
            debug_file.and_then(|debug_file| bare.with_debug_file(debug_file).ok()).unwrap_or(bare)
        });
        Ok(Self {
            hash: file.contents,
            path: file.path.clone(),
            bytes,
            stored_debug_file,
            symbol_folders: library.options().symbol_folders.clone(),
            stored: stored.map(Arc::new),
            stored_supplements,
            found: OnceLock::new(),
            bounds: OnceLock::new(),
            has_stored_sources: info.is_some_and(|info| !info.sources.is_empty()),
            is_systems: OnceLock::new(),
        })
    }

    pub fn hash(&self) -> BlobHash {
        self.hash
    }

    /// Where the first run that needed these contents had them.
    pub fn path(&self) -> &[u8] {
        &self.path
    }

    /// The last part of the path, safe to print.
    pub fn name(&self) -> String {
        printable_bytes(last_component(&self.path))
    }

    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    /// With the best debug info to be had: stored, from `--symbols`, the system's, or from debuginfod.
    /// `None` if this is not an ELF file.
    pub fn module(&self) -> Option<&Module> {
        self.shared_module().map(Arc::as_ref)
    }

    /// As [`Self::module`], for a [`ttd_symbols::Program`] to keep.
    pub fn shared_module(&self) -> Option<&Arc<Module>> {
        self.found_debug_info().map(|found| &found.module).or(self.stored.as_ref())
    }

    /// As [`Self::module`], but without the system's debug files. These differ from machine to
    /// machine, and must not change what counts as the program's own code.
    pub fn portable_module(&self) -> Option<&Module> {
        self.given_debug_info().map(|found| &*found.module).or(self.stored.as_deref())
    }

    /// Its debug file, if that came from a folder or a server that the user named.
    pub fn given_debug_file(&self) -> Option<&Path> {
        self.given_debug_info()?.debug_file.as_deref()
    }

    /// Those of [`Self::portable_module`].
    pub fn supplements(&self) -> impl Iterator<Item = &Supplement> {
        let given = self.given_debug_info().into_iter().flat_map(|found| &found.supplements);
        self.stored_supplements.iter().chain(given)
    }

    fn given_debug_info(&self) -> Option<&FoundDebugInfo> {
        let is_possible =
            !self.symbol_folders.is_empty() || debuginfod::is_on() && !is_system_path(&self.path);
        is_possible.then(|| self.found_debug_info())?.filter(|found| !found.is_systems)
    }

    fn found_debug_info(&self) -> Option<&FoundDebugInfo> {
        self.found.get_or_init(|| self.find_debug_info()).as_ref()
    }

    fn find_debug_info(&self) -> Option<FoundDebugInfo> {
        let (stored, folders) = (self.stored.as_ref()?, &self.symbol_folders);
        let by_id = |id: &_| find_debug_file(id, folders).or_else(|| debuginfod::debug_file(id));
        let is_bare = !stored.has_line_info() && self.stored_debug_file.is_none();
        let debug_file = stored.build_id().filter(|_| is_bare).and_then(by_id);
        let module = match &debug_file {
            Some(path) => stored.with_debug_file(Arc::new(std::fs::read(path).ok()?)).ok()?.into(),
            None => stored.clone(),
        };
        let is_systems = debug_file.as_ref().is_some_and(|path| {
            !folders.iter().any(|folder| path.starts_with(folder))
                && (path.starts_with(SYSTEM_DEBUG_DIRECTORY) || is_system_path(&self.path))
        });
        let beside = debug_file.as_ref().and_then(|path| module.shared_file_beside(path));
        let shared = beside.or_else(|| Supplement::read(by_id(&module.missing_shared_id()?)?));
        let mut supplements = Vec::from_iter(shared);
        let completed =
            |all: &[Supplement]| module.with_supplements(all.iter().map(|it| it.file.clone()));
        if !folders.is_empty() && !is_systems {
            supplements.extend(completed(&supplements).supplements_under(folders));
        }
        (debug_file.is_some() || !supplements.is_empty()).then(|| FoundDebugInfo {
            module: completed(&supplements).into(),
            debug_file,
            supplements,
            is_systems,
        })
    }

    /// Whether it came with the operating system or a compiler. Wherever it is installed, a binary
    /// whose sources were at hand is the user's, and so is a program that was built to be debugged.
    pub fn is_systems(&self) -> bool {
        let is_debug_build = |it: &Module| it.is_executable() && it.missing_lines().is_none();
        *self.is_systems.get_or_init(|| {
            is_system_path(&self.path)
                && !self.has_stored_sources
                && !self.portable_module().is_some_and(is_debug_build)
        })
    }

    /// The code of the function around an address. Works on stripped files, and reads no DWARF
    /// but the unwind tables.
    pub fn function_around(&self, address: FileAddress) -> Option<Range<FileAddress>> {
        self.bounds().around(address).or_else(|| {
            let symbol = self.stored.as_ref()?.symbol_at(address)?;
            Some(symbol.address..FileAddress(symbol.address.0.saturating_add(symbol.size)))
        })
    }

    /// Whether the linker wrote this code, to reach a function in another file.
    pub fn is_linker_stub(&self, address: FileAddress) -> bool {
        self.bounds().is_stub(address)
    }

    fn bounds(&self) -> &FunctionBounds {
        self.bounds.get_or_init(|| FunctionBounds::read(self.bytes()))
    }
}

/// Whether a binary came with the operating system, a compiler or a test framework. This goes by the
/// path alone, so that the answer is the same wherever the trace is read.
pub fn is_system_path(path: &[u8]) -> bool {
    const ROOTS: &[&str] = &[
        "/bin/",
        "/sbin/",
        "/lib/",
        "/lib64/",
        "/usr/bin/",
        "/usr/sbin/",
        "/usr/lib/",
        "/usr/lib64/",
        "/usr/libexec/",
        "/usr/local/go/",
        "/nix/store/",
        "/snap/",
    ];
    const FOLDERS: &[&str] = &["rustup/toolchains/", "cargo/bin/"];
    const LIBRARIES: &[&str] = &["ld-linux", "ld-musl", "libc.so", "libstdc++.so", "libgcc_s.so"];
    const TEST_FRAMEWORKS: &[&str] = &["libCatch2", "libgmock", "libgtest"];
    let name = String::from_utf8_lossy(last_component(path));
    let path = String::from_utf8_lossy(path);
    ROOTS.iter().any(|root| path.starts_with(root))
        || FOLDERS.iter().any(|folder| path.contains(folder))
        || LIBRARIES.iter().chain(TEST_FRAMEWORKS).any(|library| name.starts_with(library))
}
