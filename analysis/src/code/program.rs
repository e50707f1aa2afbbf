//! A program's own code: the part of a run in which a difference is worth reporting.
//!
//! Where a binary has lines, each line's source path decides, so library code that was inlined or
//! instantiated into the program is still the library's. Without lines, symbols decide.

use std::ops::Range;
use std::sync::Arc;

use ttd_replayer::recording::{Binary, LoadedBinary, MappedBinaries, Recording, is_system_path};
use ttd_symbols::{FileAddress, LineRow, LineTable, MissingDebugInfo, is_toolchain_source};
use ttd_trace_format::{Address, BlobHash, MappedFile};

use crate::Error;
use crate::code::foreign_symbols::{calls_back_at_random, is_toolchain_function};
use crate::runs::scope::RunScope;

#[derive(Clone)]
pub struct RunProgram {
    /// Any one run of the program: a way to its sources and options, not to its path.
    pub recording: Recording,
    /// What the process that the report is about runs.
    pub executable: Option<BlobHash>,
    /// In order of hash. Never empty.
    pub binaries: Vec<OwnBinary>,
}

#[derive(Clone)]
pub struct OwnBinary {
    pub binary: Arc<Binary>,
    rule: OwnCodeRule,
}

#[derive(Clone)]
enum OwnCodeRule {
    Lines {
        own_files: Vec<bool>,
        has_hash_tables: bool,
    },
    /// With a C library linked in, the program's functions lie in `before_libc`.
    Symbols {
        before_libc: Option<Range<FileAddress>>,
    },
}

impl RunProgram {
    pub fn of(scope: &RunScope) -> Result<Self, Error> {
        let recording = &scope.recording;
        let mut files: Vec<&MappedFile> =
            scope.images.keys().flat_map(|&image| recording.files_of(image)).collect();
        files.sort_by_key(|file| file.contents);
        files.dedup_by_key(|file| file.contents);
        let program = recording.program_file(scope.focus);
        let (mut binaries, mut has_users_code) = (Vec::new(), false);
        for file in files {
            let is_users = !is_system_path(&file.path);
            let info = recording.trace().debug_info(file.contents);
            let may_have_lines = info.is_some_and(|info| !info.sources.is_empty())
                || program.is_some_and(|program| program.contents == file.contents)
                || !recording.options().symbol_folders.is_empty();
            if !is_users && !may_have_lines {
                continue;
            }
            let binary = recording.binary(file.id)?;
            let Some(module) = binary.portable_module() else { continue };
            let (paths, filter) = (module.line_table().files(), &recording.options().own_code);
            let own_files: Vec<bool> = paths.iter().map(|path| filter.contains(path)).collect();
            let has_lines = paths.iter().any(|path| !is_toolchain_source(path));
            has_users_code |= has_lines || is_users;
            if own_files.contains(&true) {
                let has_hash_tables = paths.iter().any(|path| path.contains("/hashbrown"));
                binaries.push(OwnBinary {
                    binary,
                    rule: OwnCodeRule::Lines { own_files, has_hash_tables },
                });
            } else if is_users
                && !has_lines
                && filter.contains(&String::from_utf8_lossy(&file.path))
            {
                binaries.push(OwnBinary::by_symbols(binary));
            }
        }
        if let Some(program) = program.filter(|_| !has_users_code) {
            binaries.push(OwnBinary::by_symbols(recording.binary(program.id)?));
        }
        if binaries.is_empty() {
            let name = recording.name();
            return Err(Error::Incomparable(match program {
                Some(_) => format!("--only and --skip leave none of the code in {name} to compare"),
                None => format!("{name} stops before its program starts; record it again"),
            }));
        }
        let executable = program.map(|program| program.contents);
        Ok(Self { recording: recording.clone(), executable, binaries })
    }

    /// With the binaries of another run of the same version.
    pub fn joined(mut self, other: Self) -> Self {
        self.binaries.extend(other.binaries);
        self.binaries.sort_by_key(|own| own.binary.hash());
        self.binaries.dedup_by_key(|own| own.binary.hash());
        self
    }

    pub fn hashes(&self) -> Vec<BlobHash> {
        self.binaries.iter().map(|own| own.binary.hash()).collect()
    }

    /// Whether a binary holds this text, as it does the name of a variable that it looks up.
    pub fn mentions(&self, text: &[u8]) -> bool {
        self.binaries.iter().any(|own| memchr::memmem::find(own.binary.bytes(), text).is_some())
    }

    pub fn find(&self, hash: BlobHash) -> Option<&OwnBinary> {
        self.binaries.iter().find(|own| own.binary.hash() == hash)
    }

    /// The binary at an address, if any of its code is the program's own.
    pub fn binary_at(
        &self,
        layout: &MappedBinaries,
        address: Address,
    ) -> Result<Option<(&OwnBinary, LoadedBinary)>, Error> {
        let loaded = layout.binary_at(address)?;
        Ok(loaded.and_then(|loaded| Some((self.find(loaded.binary.hash())?, loaded))))
    }

    /// Whether an instruction is the program's own, or was inlined into a line that is.
    pub fn owns(&self, layout: &MappedBinaries, address: Address) -> Result<bool, Error> {
        let Some((own, loaded)) = self.binary_at(layout, address)? else { return Ok(false) };
        if own.lines().is_none() {
            return Ok(own.owns_function_at(loaded.to_file(address)));
        }
        let mut lines = loaded.frames_at(address).into_iter().filter_map(|frame| frame.location);
        Ok(lines.any(|at| self.recording.options().own_code.contains(&at.file)))
    }
}

impl OwnBinary {
    /// A linker puts the start-up code first, then the program's objects, then the libraries'.
    fn by_symbols(binary: Arc<Binary>) -> Self {
        let before_libc = binary.portable_module().and_then(|module| {
            let mut symbols = module.function_symbols().iter();
            let libc = symbols.find(|symbol| {
                ["__libc_start_call_main", "__libc_start_main"].contains(&symbol.linkage_name())
            })?;
            Some(module.entry_point()..libc.address)
        });
        Self { binary, rule: OwnCodeRule::Symbols { before_libc } }
    }

    /// `None` if this binary is compared by symbols.
    pub fn lines(&self) -> Option<&LineTable> {
        let module = self.binary.portable_module();
        module
            .filter(|_| matches!(self.rule, OwnCodeRule::Lines { .. }))
            .map(|module| module.line_table())
    }

    /// Why this binary is compared by symbols, if it is.
    pub fn missing_lines(&self) -> Option<MissingDebugInfo> {
        let module = self.binary.portable_module().filter(|_| self.lines().is_none())?;
        Some(module.missing_lines().unwrap_or(MissingDebugInfo::NotBuiltIn))
    }

    pub fn owns_row(&self, row: &LineRow) -> bool {
        matches!(&self.rule, OwnCodeRule::Lines { own_files, .. } if own_files[row.file.0 as usize])
    }

    /// For a binary that is compared by symbols.
    pub fn owns_function_at(&self, address: FileAddress) -> bool {
        let OwnCodeRule::Symbols { before_libc } = &self.rule else { return false };
        let name = self.function_name(address);
        let is_in_libc = before_libc.as_ref().is_some_and(|own| !own.contains(&address));
        !self.binary.is_linker_stub(address)
            && !name.is_some_and(is_toolchain_function)
            && (!is_in_libc || name == Some("main"))
    }

    /// Whether the function that starts here is the program's, and not a library's into which
    /// some of the program's lines were inlined.
    pub fn is_own_function(&self, entry: FileAddress) -> bool {
        let Some((table, module)) = self.lines().zip(self.binary.portable_module()) else {
            return true;
        };
        let first_rows = table.rows_in(entry..FileAddress(entry.0.saturating_add(1)));
        let is_own_file = |file: &Arc<str>| {
            let index = table.files().iter().position(|known| known == file);
            matches!((&self.rule, index), (OwnCodeRule::Lines { own_files, .. }, Some(at)) if own_files[at])
        };
        first_rows.first().is_some_and(|row| self.owns_row(row))
            || module
                .frames_at(entry)
                .pop()
                .and_then(|it| it.location)
                .is_some_and(|at| is_own_file(&at.file))
    }

    pub fn function_name(&self, address: FileAddress) -> Option<&str> {
        Some(self.binary.portable_module()?.symbol_at(address)?.name())
    }

    /// Whether this code runs, or is called back, as often as a hash table's random seed dictates.
    pub fn is_left_to_chance(&self, address: FileAddress) -> bool {
        match (&self.rule, self.binary.portable_module()) {
            (OwnCodeRule::Lines { has_hash_tables: true, .. }, Some(module)) => {
                let frames = module.frames_at(address);
                frames
                    .iter()
                    .filter_map(|frame| frame.function.as_deref())
                    .any(calls_back_at_random)
            }
            (OwnCodeRule::Symbols { .. }, _) => {
                self.function_name(address).is_some_and(calls_back_at_random)
            }
            _ => false,
        }
    }
}
