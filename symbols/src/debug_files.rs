//! Finding separate debug files on disk. This is the only part of the crate that opens files.
//!
//! A file is accepted only if its build id or checksum proves that it belongs to the binary.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ReadCache, ReadCacheOps};

use crate::BuildId;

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
        .find_map(|folder| indexed(folder).or_else(|| search(folder, build_id, DEEPEST_FOLDER)))
        .or_else(|| indexed(Path::new(SYSTEM_DEBUG_DIRECTORY)))
}

fn search(path: &Path, build_id: &BuildId, depth: usize) -> Option<PathBuf> {
    if !path.is_dir() {
        return is_debug_file_for(path, build_id).then(|| path.to_owned());
    }
    let deeper = depth.checked_sub(1)?;
    let entries = fs::read_dir(path).ok()?.flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| !(path.is_symlink() && path.is_dir()));
    paths.sort();
    paths.iter().find_map(|path| search(path, build_id, deeper))
}

fn is_debug_file_for(path: &Path, build_id: &BuildId) -> bool {
    let Some(file) = path.is_file().then(|| File::open(path).ok()).flatten() else { return false };
    let cache = ReadCache::new(OffsetReader { file: &file, offset: 0 });
    Headers::parse(&cache)
        .is_ok_and(|elf| elf.build_id().ok().flatten() == Some(&build_id.0) && holds_dwarf(&elf))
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
