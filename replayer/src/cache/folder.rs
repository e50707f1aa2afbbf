//! One folder of the cache, and the trimming that keeps all of them within its limit.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::fcntl::{AT_FDCWD, AtFlags};
use ttd_trace_format::BlobHash;

const DEFAULT_LIMIT: u64 = 8 << 30;
/// By default the cache takes at most one part in this many of its disk's free space.
const FREE_SPACE_PER_BYTE: u64 = 4;
/// A state holds whatever secrets its program had, so it should not long outlive its use.
const LONGEST_UNUSED: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub struct CacheFolder {
    top: PathBuf,
    pub path: PathBuf,
    given_limit: Option<u64>,
}

/// Where the user's programs keep their caches.
pub fn user_caches() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))
}

fn size_of_folder(folder: &Path) -> u64 {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|it| 512 * it.blocks()).sum()
}

impl CacheFolder {
    /// `None` if the cache is turned off, or has no place that is its owner's alone.
    pub fn open(name: BlobHash, given_limit: Option<u64>) -> Option<Self> {
        let top = user_caches().filter(|_| given_limit != Some(0))?.join("ttd/replays");
        let path = top.join(name.0.map(|byte| format!("{byte:02x}")).concat());
        let folder = Some(Self { top, path, given_limit })
            .filter(|it| !it.top.exists() || it.is_private())?;
        // The folder that was used longest ago is the first to go.
        let _ = File::open(&folder.path).and_then(|it| it.set_modified(SystemTime::now()));
        Some(folder)
    }

    fn is_private(&self) -> bool {
        let owner = nix::unistd::geteuid().as_raw();
        self.top.metadata().is_ok_and(|it| it.uid() == owner && it.mode() & 0o077 == 0)
    }

    /// Of the whole cache, in bytes.
    pub fn limit(&self) -> u64 {
        self.given_limit.unwrap_or_else(|| {
            let disk = self.top.ancestors().find_map(|it| nix::sys::statvfs::statvfs(it).ok());
            let free = disk.map_or(0, |it| it.blocks_available() * it.fragment_size());
            DEFAULT_LIMIT.min(free / FREE_SPACE_PER_BYTE)
        })
    }

    /// It has no name yet, so a command that is killed leaves nothing.
    pub fn new_file(&self) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        if !self.is_private() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        File::options().write(true).mode(0o600).custom_flags(libc::O_TMPFILE).open(&self.path)
    }

    /// Gives a new file its name, if there is room for it once older folders have gone.
    pub fn keep(&self, file: File, name: &str) -> io::Result<()> {
        let (path, limit) = (self.path.join(name), self.limit());
        let _ = fs::remove_file(&path);
        let held = size_of_folder(&self.path);
        if held > limit {
            fs::remove_dir_all(&self.path)?;
            self.trim_others_to(limit);
        }
        let room = limit.checked_sub(held + 512 * file.metadata()?.blocks());
        self.trim_others_to(room.ok_or(io::ErrorKind::StorageFull)?);
        let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(nix::unistd::linkat(AT_FDCWD, &*unnamed, AT_FDCWD, &path, AtFlags::AT_SYMLINK_FOLLOW)?)
    }

    fn trim_others_to(&self, mut room: u64) {
        let used =
            |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
        let mut folders = Vec::from_iter(
            fs::read_dir(&self.top).into_iter().flatten().flatten().filter_map(used),
        );
        folders.sort();
        for (used, folder) in folders.into_iter().rev().filter(|(_, it)| *it != self.path) {
            let is_recent = used.elapsed().unwrap_or_default() < LONGEST_UNUSED;
            match room.checked_sub(size_of_folder(&folder)).filter(|_| is_recent) {
                Some(left) => room = left,
                None => _ = fs::remove_dir_all(folder),
            }
        }
    }
}
