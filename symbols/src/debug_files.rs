//! Finding separate debug files on disk. This is the only part of the crate that opens files.
//!
//! A file is accepted only if its build id or checksum proves that it belongs to the binary.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ReadCache, ReadCacheOps};

use crate::{BuildId, Elf, Module, path_on_disk};

pub const SYSTEM_DEBUG_DIRECTORY: &str = "/usr/lib/debug";

const DEEPEST_FOLDER: usize = 8;

/// The debug file that a binary's `.gnu_debuglink` names, beside it or in `.debug/` there.
/// The system's debug files are not looked for: a trace does not store them.
pub fn own_debug_file(binary_path: &Path, binary: &File) -> Option<PathBuf> {
    let cache = ReadCache::new(OffsetReader { file: binary, offset: 0 });
    let file = Headers::parse(&cache).ok()?;
    let (name, checksum) = file.gnu_debuglink().ok()??;
    let name = Path::new(OsStr::from_bytes(name)).file_name()?;
    let folder = binary_path.parent()?;
    let build_id = file.build_id().ok().flatten().map(|id| BuildId(id.to_vec()));
    [folder.join(name), folder.join(".debug").join(name)].into_iter().find(|candidate| {
        candidate != binary_path
            && candidate.is_file()
            && match &build_id {
                Some(build_id) => is_debug_file_for(candidate, build_id),
                None => fs::read(candidate).is_ok_and(|bytes| crc32fast::hash(&bytes) == checksum),
            }
    })
}

/// A file with debug info for that build: anywhere under one of `folders` (the user's `--symbols`),
/// under any name, or else in the system's `.build-id` tree.
pub fn find_debug_file(build_id: &BuildId, folders: &[PathBuf]) -> Option<PathBuf> {
    let hex = build_id.to_string();
    let (head, rest) = hex.split_at_checked(2)?;
    let indexed = |folder: &Path| {
        let path = folder.join(".build-id").join(head).join(format!("{rest}.debug"));
        is_debug_file_for(&path, build_id).then_some(path)
    };
    folders
        .iter()
        .find_map(|folder| indexed(folder).or_else(|| search(folder, build_id)))
        .or_else(|| indexed(Path::new(SYSTEM_DEBUG_DIRECTORY)))
}

fn search(folder: &Path, build_id: &BuildId) -> Option<PathBuf> {
    files_under(folder, DEEPEST_FOLDER).find(|path| is_debug_file_for(path, build_id))
}

fn files_under(path: &Path, depth: usize) -> Box<dyn Iterator<Item = PathBuf>> {
    if !path.is_dir() {
        return Box::new(std::iter::once(path.to_owned()));
    }
    let entries = fs::read_dir(path).into_iter().filter(|_| depth > 0).flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| !(path.is_symlink() && path.is_dir()));
    paths.sort();
    Box::new(paths.into_iter().flat_map(move |path| files_under(&path, depth - 1)))
}

pub fn is_debug_file_for(path: &Path, build_id: &BuildId) -> bool {
    let Some(file) = path.is_file().then(|| File::open(path).ok()).flatten() else { return false };
    let cache = ReadCache::new(OffsetReader { file: &file, offset: 0 });
    // A `dwz` file may hold only strings.
    Headers::parse(&cache).is_ok_and(|elf| {
        elf.build_id().ok().flatten() == Some(&build_id.0)
            && (holds_dwarf(&elf) || elf.section_by_name(".debug_str").is_some())
    })
}

/// A `.dwo`, `.dwp` or `dwz` file that belongs to a module.
#[derive(Clone)]
pub struct Supplement {
    pub path: PathBuf,
    pub file: Arc<Elf>,
}

impl Supplement {
    pub fn read(path: PathBuf) -> Option<Self> {
        let bytes = path.is_file().then(|| fs::read(&path).ok())??;
        Some(Self { file: Elf::new(Arc::new(bytes)).ok()?.into(), path })
    }
}

impl Module {
    fn missing_split_files(&self) -> Vec<PathBuf> {
        let info = self.debug_info();
        let paths = info.unit_indexes().filter_map(|unit| info.missing_split_file(unit));
        paths.map(|path| path_on_disk(&path)).collect()
    }

    /// Those of `paths` that have something which it lacks.
    fn useful_supplements(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<Supplement> {
        let mut found = Vec::from_iter(paths.into_iter().filter_map(Supplement::read));
        if !found.is_empty() {
            let whole = self.with_supplements(found.iter().map(|it| it.file.clone()));
            found.retain(|it| whole.debug_info().reads(&it.file));
        }
        found
    }

    /// The `dwz` file that it lacks, where the file with its debug info, at `path`, says that is.
    pub fn shared_file_beside(&self, path: &Path) -> Option<Supplement> {
        let link = self.missing_shared_file()?;
        let named = path.canonicalize().ok()?.parent()?.join(OsStr::from_bytes(link.path));
        Supplement::read(named).filter(|found| link.leads_to(&found.file))
    }

    /// Its supplements, where the build left them. `debug_path` is that of the file with its debug info.
    pub fn supplements_beside(&self, path: &Path, debug_path: &Path) -> Vec<Supplement> {
        let named = self.missing_split_files();
        let package = (!named.is_empty()).then(|| path.with_added_extension("dwp"));
        let mut found = self.useful_supplements(package);
        if found.is_empty() {
            let moved = |named: &Path| Some(path.with_file_name(named.file_name()?));
            let paths =
                named.into_iter().filter_map(|it| if it.exists() { Some(it) } else { moved(&it) });
            found = self.useful_supplements(paths);
            // The id of clang's split unit does not cover the types that it keeps in units of their own.
            let written = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
            found.retain(|it| {
                let has_type_units =
                    || self.with_supplements([it.file.clone()]).debug_info().has_split_type_units();
                written(&it.path) <= written(path) || !has_type_units()
            });
        }
        found.extend(self.shared_file_beside(debug_path));
        found
    }

    /// The supplements that it lacks, from anywhere under `folders`. They must have kept their names.
    pub fn supplements_under(&self, folders: &[PathBuf]) -> Vec<Supplement> {
        let split = self.missing_split_files();
        let shared = self.missing_shared_file().map(|link| Path::new(OsStr::from_bytes(link.path)));
        let names = split.iter().map(PathBuf::as_path).chain(shared).filter_map(Path::file_name);
        let names = rustc_hash::FxHashSet::from_iter(names);
        let is_wanted = |path: &PathBuf| {
            path.file_name().is_some_and(|name| names.contains(name))
                || !split.is_empty() && path.extension().is_some_and(|it| it == "dwp")
        };
        let folders = folders.iter().filter(|_| !names.is_empty());
        self.useful_supplements(
            folders.flat_map(|it| files_under(it, DEEPEST_FOLDER)).filter(is_wanted),
        )
    }
}

/// Whether an ELF file has DWARF of its own.
pub fn has_debug_info(file: &File) -> bool {
    let cache = ReadCache::new(OffsetReader { file, offset: 0 });
    Headers::parse(&cache).is_ok_and(|elf| holds_dwarf(&elf))
}

fn holds_dwarf(elf: &Headers<'_, '_>) -> bool {
    [".debug_info", ".zdebug_info"].iter().any(|name| elf.section_by_name(name).is_some())
}

/// Reads only what is asked for, since these files are large.
type Headers<'cache, 'file> =
    ElfFile64<'cache, LittleEndian, &'cache ReadCache<OffsetReader<'file>>>;

/// Leaves the file's own offset alone, which a recorded program may share.
struct OffsetReader<'a> {
    file: &'a File,
    offset: u64,
}

impl ReadCacheOps for OffsetReader<'_> {
    fn len(&mut self) -> Result<u64, ()> {
        self.file.metadata().map(|metadata| metadata.len()).map_err(drop)
    }

    fn seek(&mut self, offset: u64) -> Result<u64, ()> {
        self.offset = offset;
        Ok(offset)
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ()> {
        let length = self.file.read_at(buffer, self.offset).map_err(drop)?;
        self.offset += length as u64;
        Ok(length)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<(), ()> {
        self.file.read_exact_at(buffer, self.offset).map_err(drop)?;
        self.offset += buffer.len() as u64;
        Ok(())
    }
}
