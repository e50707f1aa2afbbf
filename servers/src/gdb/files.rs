//! The files that gdb may read: the trace's binaries, debug files and sources, each under the
//! path that it had.
//!
//! Those paths are a stranger's choice. Every one goes through [`confine`], after which it cannot
//! lead out of the folder that it is joined to; and links are made only when all is written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use object::{CompressionFormat, Object, ObjectSection};
use rustc_hash::FxHashMap;
use ttd_replayer::recording::{Binary, Error, Recording};
use ttd_replayer::session::Session;
use ttd_symbols::{BuildId, FileAddress, Module, SYSTEM_DEBUG_DIRECTORY, Supplement};
use ttd_text::Untrusted;
use ttd_trace_format::{Address, BlobHash};

use super::exception_probes::{self, ExceptionProbes};

/// A trace does not store the system's headers, so gdb may look at this machine's.
const SYSTEM_SOURCES: [&str; 4] =
    ["/usr/include", "/usr/local/include", "/usr/lib/gcc", "/usr/src"];

/// Where the loader has SystemTap probes, gdb keeps its own list of libraries and updates it only
/// at them. With this one renamed, it asks for the list each time.
const LOADER_PROBE: &[u8] = b"rtld\0init_start\0";

#[derive(Default)]
pub struct Files {
    pub executable: String,
    pub has_supplements: bool,
    pub libraries: FxHashMap<BlobHash, Library>,
    contents: BTreeMap<String, Contents>,
    /// Where the compiler ran. gdb goes through these on its way to `../src/a.c`.
    folders: BTreeSet<String>,
    /// For each source, whether this machine still has the same text at its path.
    intact_sources: Vec<bool>,
}

pub struct Library {
    pub name: String,
    pub dynamic_section: FileAddress,
    /// See [`exception_probes`].
    pub must_stay_listed: bool,
}

enum Contents {
    Binary(Arc<Binary>),
    Bytes(Vec<u8>),
}

impl Contents {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Binary(binary) => binary.bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// An absolute path with no `.`, no `..` and nothing that a terminal would obey.
fn confine(path: &[u8]) -> String {
    let path = ttd_text::printable_bytes(path);
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

impl Files {
    pub fn gather(session: &Session, loader: Option<Address>) -> Result<Self, Error> {
        let (recording, image) = (session.recording(), session.start().image);
        let missing = || recording.error(ttd_trace_format::Error::Missing("its program".into()));
        let program_file = recording.program_file(image).ok_or_else(missing)?;
        let program = recording.binary(program_file.id)?;
        let mut files = Self::default();
        files.executable = files.add_binary(recording, &program_file.path, &program)?;
        let loader =
            loader.and_then(|base| session.snapshot().binary_at(base)).map(|it| it.binary.hash());
        for file in recording.files_of(image) {
            if file.contents == program.hash() || files.libraries.contains_key(&file.contents) {
                continue;
            }
            let binary = recording.binary(file.id)?;
            let Some(dynamic_section) = section(&binary, ".dynamic").map(|(address, _)| address)
            else {
                continue;
            };
            // gdb opens the loader by the name that the program has for it.
            let interpreter =
                section(&program, ".interp").filter(|_| Some(file.contents) == loader);
            let path = interpreter.and_then(|(_, name)| name.split(|&byte| byte == 0).next());
            let name = files.add_binary(recording, path.unwrap_or(&file.path), &binary)?;
            let probes = ExceptionProbes::of(&binary, session);
            let hidden = match probes {
                ExceptionProbes::Hidden => Some(exception_probes::PROVIDER),
                _ => path.map(|_| LOADER_PROBE),
            };
            if let Some((contents, probe)) = files.contents.get_mut(&name).zip(hidden) {
                *contents = Contents::Bytes(with_probes_renamed(contents.bytes(), probe));
            }
            let must_stay_listed = probes == ExceptionProbes::Shown;
            files
                .libraries
                .insert(file.contents, Library { name, dynamic_section, must_stay_listed });
        }
        Ok(files)
    }

    fn add_binary(
        &mut self,
        recording: &Recording,
        path: &[u8],
        binary: &Arc<Binary>,
    ) -> Result<String, Error> {
        let mut name = confine(path);
        // A library may have been rebuilt between two loads.
        if self.contents.contains_key(&name) {
            name = format!("/version-{:?}{name}", binary.hash());
        }
        let defused = with_harmless_names(binary.bytes());
        let contents = defused.map_or_else(|| Contents::Binary(binary.clone()), Contents::Bytes);
        self.contents.insert(name.clone(), contents);
        let Some(module) = binary.portable_module() else { return Ok(name) };
        if let Some(DebugFile { path, bytes }) = debug_file(recording, binary, module, &name)? {
            let bytes = with_harmless_names(&bytes).unwrap_or(bytes);
            self.contents.entry(confine(&path)).or_insert(Contents::Bytes(bytes));
        }
        for Supplement { path, file } in binary.supplements() {
            let is_package = file.section(".debug_cu_index").is_some();
            let path = if is_package {
                format!("{name}.dwp")
            } else {
                confine(path.as_os_str().as_encoded_bytes())
            };
            let bytes = with_harmless_names(file.bytes()).unwrap_or_else(|| file.bytes().into());
            // gdb finds a `dwz` file by its build id if it is not where the binary says.
            for path in [path].into_iter().chain(file.build_id.as_ref().and_then(path_by_build_id))
            {
                self.contents.entry(path).or_insert_with(|| Contents::Bytes(bytes.clone()));
            }
            self.has_supplements = true;
        }
        for path in module.source_paths() {
            if let Some(source) = recording.source(binary.hash(), &path)? {
                let path = ttd_symbols::path_on_disk(&path);
                self.intact_sources.push(source.is_at(&path));
                let text = source.lines().flat_map(harmless_line).collect();
                let name = confine(path.as_os_str().as_encoded_bytes());
                self.contents.entry(name).or_insert(Contents::Bytes(text));
            }
        }
        let folders = module.compilation_directories();
        let folders = folders.iter().map(|it| ttd_symbols::path_on_disk(it));
        self.folders.extend(folders.map(|it| confine(it.as_os_str().as_encoded_bytes())));
        Ok(name)
    }

    /// Whether gdb must be kept from reading the sources where they were.
    pub fn needs_own_sources(&self) -> bool {
        self.intact_sources.is_empty() || self.intact_sources.contains(&false)
    }

    pub fn get(&self, path: &[u8]) -> Option<&[u8]> {
        self.contents.get(&confine(path)).map(Contents::bytes)
    }

    /// `root` must not exist yet. Returns a warning for each file that could not be written.
    pub fn unpack(&self, root: &Path) -> io::Result<Vec<String>> {
        fs::create_dir(root)?;
        let inside = |name: &str| -> io::Result<PathBuf> {
            let path = root.join(name.trim_start_matches('/'));
            fs::create_dir_all(path.parent().filter(|it| it.starts_with(root)).unwrap_or(root))?;
            Ok(path)
        };
        // gdb warns of a source that is newer than its binary.
        let mut files: Vec<_> = self.contents.iter().collect();
        files.sort_by_key(|(_, contents)| contents.bytes().starts_with(&object::elf::ELFMAG));
        let failures = files.into_iter().filter_map(|(name, contents)| {
            let error = inside(name).and_then(|path| fs::write(path, contents.bytes())).err()?;
            Some(format!("gdb will not see {name}: {error}"))
        });
        let warnings = failures.collect();
        // Without these, gdb only finds fewer sources.
        for folder in &self.folders {
            let _ = inside(folder).and_then(fs::create_dir_all);
        }
        for folder in SYSTEM_SOURCES {
            let _ = inside(folder).and_then(|link| std::os::unix::fs::symlink(folder, link));
        }
        // A gdb without XML goes by the loader's names for libraries, which may pass through this.
        let _ = std::os::unix::fs::symlink("usr/lib", root.join("lib"));
        Ok(warnings)
    }
}

/// A copy with `?` for each control character in the file's tables of names, if it has any. gdb
/// prints those names as they are.
fn with_harmless_names(file: &[u8]) -> Option<Vec<u8>> {
    const TABLES: [&str; 5] =
        [".strtab", ".dynstr", ".debug_str", ".debug_line_str", ".debug_str.dwo"];
    let (elf, mut copy) = (object::File::parse(file).ok()?, None);
    for table in elf.sections().filter(|it| it.name().is_ok_and(|name| TABLES.contains(&name))) {
        let range = table.compressed_file_range().ok();
        let Some(range) = range.filter(|range| range.format == CompressionFormat::None) else {
            continue;
        };
        for (at, pair) in table.data().unwrap_or_default().windows(2).enumerate() {
            let length = match pair {
                [1..=8 | 11..=0x1f | 0x7f, _] => 1,
                [0xc2, 0x80..=0x9f] => 2,
                _ => continue,
            };
            let copy = copy.get_or_insert_with(|| file.to_vec());
            copy[range.offset as usize + at..][..length].fill(b'?');
        }
    }
    copy
}

/// gdb passes a source's escape sequences on to the terminal.
fn harmless_line(line: &str) -> Vec<u8> {
    let pieces: Vec<_> = line.split('\t').map(|it| Untrusted::from(it).to_string()).collect();
    (pieces.join("\t") + "\n").into_bytes()
}

pub fn section<'a>(binary: &'a Binary, name: &str) -> Option<(FileAddress, &'a [u8])> {
    let elf = object::File::parse(binary.bytes()).ok()?;
    let section = elf.section_by_name(name)?;
    Some((FileAddress(section.address()), section.data().ok()?))
}

fn path_by_build_id(id: &BuildId) -> Option<String> {
    let hex = id.to_string();
    let (head, rest) = hex.split_at_checked(2)?;
    Some(format!("{SYSTEM_DEBUG_DIRECTORY}/.build-id/{head}/{rest}.debug"))
}

struct DebugFile {
    /// One at which gdb looks for it.
    path: Vec<u8>,
    bytes: Vec<u8>,
}

/// A binary's separate debug file, from the trace, from `--symbols` or from debuginfod.
fn debug_file(
    recording: &Recording,
    binary: &Binary,
    module: &Module,
    name: &str,
) -> Result<Option<DebugFile>, Error> {
    let trace = recording.trace();
    let bytes = match trace.debug_info(binary.hash()).and_then(|info| info.debug_file) {
        Some(hash) => Some(trace.blob(hash).map_err(|cause| recording.error(cause))?.into_owned()),
        None => binary.given_debug_file().and_then(|path| fs::read(path).ok()),
    };
    let by_build_id = || module.build_id().and_then(path_by_build_id).map(String::into_bytes);
    let by_link = || {
        let link = section(binary, ".gnu_debuglink")?.1.split(|&byte| byte == 0).next()?;
        Some([name.as_bytes(), b"/../.debug/", link].concat())
    };
    Ok(by_link().or_else(by_build_id).zip(bytes).map(|(path, bytes)| DebugFile { path, bytes }))
}

/// A copy in which gdb does not know the SystemTap probes whose names start so.
fn with_probes_renamed(file: &[u8], name: &[u8]) -> Vec<u8> {
    let mut bytes = file.to_vec();
    for (at, _) in file.windows(name.len()).enumerate().filter(|(_, window)| *window == name) {
        bytes[at] = b'_';
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_out_of_the_folder() {
        let outside = tempfile::tempdir().expect("a temporary folder");
        let absolute = format!("{}/absolute", outside.path().display());
        let mut files = Files::default();
        for name in
            ["../up", "a/../../../far", &absolute, "/usr/include/x.h", "bell\x07", "..", "up/under"]
        {
            files.contents.insert(confine(name.as_bytes()), Contents::Bytes(name.into()));
        }
        let root = outside.path().join("root");
        let warnings = files.unpack(&root).expect("it unpacks");
        assert_eq!(warnings.len(), 2, "{warnings:?}");
        assert_eq!(outside.path().read_dir().map(Iterator::count).ok(), Some(1));
        for name in ["up", "far", &absolute[1..], "usr/include/x.h", r"bell\u{7}"] {
            assert!(root.join(name).is_file(), "{name}");
        }
        assert!(!root.join("usr/include").is_symlink());
    }
}
