//! Finds the system calls of a trial whose paths lead to a varied file. A name alone does not tell:
//! two folders may each have a `config`, and a link may give a file another name.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use syscalls::Sysno;
use ttd_replayer::recording::{Error, Recording};
use ttd_trace_format::{Effect, EventKind, ImageId, Tick};

/// Both paths are [`resolved`].
pub struct VariedFile {
    /// The user's file.
    pub original: PathBuf,
    /// The trial's own version of it.
    pub copy: PathBuf,
}

#[derive(Default)]
pub struct FileUses {
    /// For each source, the calls that named its copy.
    pub calls: Vec<Vec<Tick>>,
    /// Whether the program also came to a user's file itself, whose bytes do not vary.
    pub reached_original: bool,
}

/// With no link in it. The file itself need not be there any more.
pub fn resolved(path: &Path) -> PathBuf {
    let by_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(by_folder).unwrap_or_else(|| path.into())
}

/// Call while the trial's folder `work` is still as the run left it.
pub fn find_uses(
    recording: &Recording,
    image: ImageId,
    work: &Path,
    files: &[Option<VariedFile>],
) -> Result<FileUses, Error> {
    let mut uses = FileUses { calls: vec![Vec::new(); files.len()], ..FileUses::default() };
    if files.iter().all(Option::is_none) {
        return Ok(uses);
    }
    follow_paths(recording, image, Tick(u64::MAX), work, &mut |of, tick, path| {
        for (file, calls) in files.iter().zip(&mut uses.calls).filter(|_| of == image) {
            let Some(VariedFile { original, copy }) = file else { continue };
            calls.extend((path == copy).then_some(tick));
            uses.reached_original |= path == original;
        }
    })?;
    Ok(uses)
}

/// Visits each path that an image, or one before it, opened or looked up before `end`. Returns where
/// its descriptors then lead, with its current folder as `AT_FDCWD`.
fn follow_paths(
    recording: &Recording,
    id: ImageId,
    end: Tick,
    work: &Path,
    visit: &mut dyn FnMut(ImageId, Tick, &Path),
) -> Result<BTreeMap<i32, PathBuf>, Error> {
    use Sysno::*;
    const HERE: i32 = libc::AT_FDCWD;
    let image = recording.image(id)?;
    let mut places = match image.start.origin.creator() {
        Some(creator) => follow_paths(recording, creator.image, creator.tick, work, visit)?,
        None => BTreeMap::from([(HERE, work.into())]),
    };
    recording.scan_events(image, |event, effects| {
        let EventKind::Syscall {
            number, arguments: [first, second, ..], result: result @ 0.., ..
        } = event.kind
        else {
            return event.tick < end;
        };
        let path_from = |folder: i32| {
            let text = effects.iter().find_map(|effect| match effect {
                Effect::Argument { text, .. } => Some(OsStr::from_bytes(text)),
                _ => None,
            });
            let folder = places.get(&folder).map_or(Path::new("/"), PathBuf::as_path);
            Some(resolved(&folder.join(text?)))
        };
        let (first, result) = (first as i32, result as i32);
        let copies = [libc::F_DUPFD, libc::F_DUPFD_CLOEXEC].contains(&(second as i32));
        let (named, kept_as) = match Sysno::new(number as usize) {
            Some(open) => (path_from(HERE), Some(result)),
            Some(openat | openat2) => (path_from(first), Some(result)),
            Some(stat | lstat) => (path_from(HERE), None),
            Some(newfstatat | statx) => (path_from(first), None),
            Some(chdir) => (path_from(HERE), Some(HERE)),
            Some(fchdir) => (places.get(&first).cloned(), Some(HERE)),
            Some(dup | dup2 | dup3) => (places.get(&first).cloned(), Some(result)),
            Some(fcntl) if copies => (places.get(&first).cloned(), Some(result)),
            _ => (None, None),
        };
        if let Some(path) = named {
            visit(id, event.tick, &path);
            places.extend(kept_as.map(|descriptor| (descriptor, path)));
        }
        event.tick < end
    })?;
    Ok(places)
}
