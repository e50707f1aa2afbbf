//! Mapped files. The supervisor stores binaries, and small files that stay as they are. A large one
//! is [read on demand](super::on_demand), and one that may change is watched as shared memory.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use rustc_hash::FxHashMap;
use ttd_engine::host::{self, Errno};
use ttd_engine::memory;
use ttd_trace_format::{Address, Backing, FileId, PAGE_SIZE, Role, Span, limits};
use ttd_without_baton::fuse;

use super::layout::{Label, Request, USER_SPACE};
use super::on_demand::LARGEST_STORED;
use crate::link::{FileIdentity, Message};
use crate::program::digest_of_segments;
use crate::runtime::raw::{descriptors, mappings};
use crate::runtime::{Task, procfs};

/// The ELF files that this image has stored, each with its path and its digest. The loader maps each
/// several times.
pub type Files = FxHashMap<FileIdentity, (FileId, Rc<[u8]>, u64)>;

/// What a mapped file was like, for telling later whether it has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    /// The guest has its own copy of each page that it has read.
    Copied { modified: SystemTime },
    /// The guest uses the file itself, so a change reaches it unlogged.
    InPlace { id: FileId, identity: Option<FileIdentity>, is_installed: bool },
}

/// Whether a file is one that only an upgrade changes.
fn is_installed(path: &[u8], metadata: &Metadata) -> bool {
    let folders = [
        "/usr/",
        "/lib",
        "/bin/",
        "/sbin/",
        "/etc/",
        "/opt/",
        "/nix/store/",
        "/var/cache/fontconfig/",
    ];
    let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
    folders.iter().any(|folder| path.starts_with(folder.as_bytes()))
        && age > Some(Duration::from_secs(60))
}

/// Whether a file is a program or a library, which is stored whole for its symbols.
fn is_binary(file: &File, metadata: &Metadata) -> bool {
    let mut start = [0; 18];
    metadata.is_file()
        && metadata.len() <= limits::BLOB_BYTES
        && file.read_exact_at(&mut start, 0).is_ok()
        && start.starts_with(b"\x7fELF")
        && matches!(u16::from_le_bytes([start[16], start[17]]), libc::ET_EXEC | libc::ET_DYN)
}

/// A store through a shared mapping sets no time stamp while its page is still to be written to disk.
/// So a large binary that has been on a disk for long, as a compiler has, need not be read to tell.
fn is_worth_a_digest(file: &File, metadata: &Metadata) -> bool {
    const LONG: Duration = Duration::from_secs(600);
    let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().max(0) as u64);
    metadata.len() <= LARGEST_STORED
        || !changed.elapsed().is_ok_and(|age| age > LONG)
        || fstatfs(file).is_ok_and(|system| system.filesystem_type() == TMPFS_MAGIC)
}

impl Task {
    pub(super) fn map_file(&mut self, request: Request, span: Span) -> Result<(), Errno> {
        let mode = descriptors::status_flags(request.descriptor)?;
        let read_only = mode as i32 & libc::O_ACCMODE == libc::O_RDONLY;
        let file = descriptors::borrow_file(request.descriptor);
        let metadata = file.metadata()?;
        let identity = FileIdentity::of(&metadata);
        let known = identity.and_then(|identity| self.rt.layout.files.get(&identity)).cloned();
        let path = self.rt.layout.served_path.clone().or(known.as_ref().map(|it| it.1.clone()));
        let path = path.unwrap_or_else(|| procfs::path_of(request.descriptor).into());
        let installed = read_only && is_installed(&path, &metadata);
        let base = span.start - request.offset;
        let shared_state = &self.rt.journal.shared_state;
        if request.role == Role::Shared && !read_only {
            shared_state.note_mapped_for_writing(metadata.ino());
        }
        let is_stamped = installed || !shared_state.may_be_mapped_for_writing(metadata.ino());

        let whole = known.is_some() || is_binary(&file, &metadata);
        let digest = match &known {
            Some(known) if request.offset != 0 => known.2,
            _ if whole && !installed && is_worth_a_digest(&file, &metadata) => {
                digest_of_segments(&file)
            }
            _ => 0,
        };
        let known = known.filter(|known| known.2 == digest);
        // A private mapping shows changes to its file too. One that is open for writing, or mapped
        // beyond its end, is likely to have some.
        let left = metadata.len().next_multiple_of(PAGE_SIZE).saturating_sub(request.offset);
        let in_file = Span::new(span.start, span.length.min(left));
        let reaches_past_end = in_file != span;
        let changes = match request.role {
            Role::Shared => {
                !installed
                    || request.protection.writable()
                    || path.starts_with(b"/opt/")
                    || path.starts_with(b"/etc/")
            }
            _ => metadata.is_file() && !whole && (!read_only || !installed && reaches_past_end),
        };

        let flags = request.flags & !libc::MAP_TYPE | libc::MAP_PRIVATE;
        let private = Request { role: Role::Plain, flags, ..request };
        // A copy of a large binary would cost more at each start than the risk of its being overwritten.
        let is_copied = !installed && (!whole || in_file.length <= LARGEST_STORED);
        let modified = metadata.modified().ok();
        let mut version = modified
            .filter(|_| !changes && !installed && metadata.is_file())
            .map(|modified| Version::Copied { modified });
        if changes {
            self.map_shared(request, span)?;
        } else if !metadata.is_file() {
            if *path != *b"/dev/zero" && metadata.rdev() != 0 {
                self.warn(format!(
                    "a private mapping of the device {} was refused",
                    path.escape_ascii()
                ));
                return Err(Errno(libc::ENODEV));
            }
            self.map_private(request, span, Backing::Zeros)?;
        } else if !whole && span.length > LARGEST_STORED {
            self.map_copy(private, span, Backing::Zeros)?;
        } else {
            let id = match &known {
                Some((id, ..)) => *id,
                None => FileId(self.rt.journal.shared_state.files.fetch_add(1, Relaxed)),
            };
            if let Some(identity) = identity.filter(|_| whole && is_stamped) {
                self.rt.engine.contents.insert(id, identity.contents(digest));
            }
            let backing = Backing::File { id, base: if whole { base } else { span.start } };
            if !is_copied || reaches_past_end {
                self.map_private(private, span, backing)?;
            }
            if is_copied && !in_file.is_empty() {
                self.map_copy(private, in_file, backing)?;
            } else if !read_only {
                detach(span, host::protection(request.protection));
            }
            if !is_copied && read_only {
                version = Some(Version::InPlace { id, identity, is_installed: installed });
            }
            if known.is_none() {
                let part = (!whole).then_some((request.offset, span.length));
                // Data files are written through the mappings of other programs too.
                let is_stamped = installed || whole && is_stamped;
                let message = Message::Mapped {
                    id,
                    path: path.to_vec(),
                    part,
                    is_installed: installed,
                    is_in_place: installed || whole && metadata.len() > LARGEST_STORED,
                    modified,
                    is_stamped,
                    digest,
                };
                self.send(&message, &[request.descriptor]);
                if !installed {
                    self.rt.journal.await_answers();
                }
                self.rt.layout.files.extend(
                    identity
                        .filter(|_| whole)
                        .map(|identity| (identity, (id, path.clone(), digest))),
                );
            }
            if !is_copied && read_only && !installed {
                self.send(&Message::UsedInPlace { id }, &[]);
                self.rt.journal.await_answers();
            }
        }
        let label = Label { path, base, device: metadata.dev(), inode: metadata.ino(), version };
        self.rt.layout.labels.insert(span.range(), label);
        Ok(())
    }

    /// Deals with each file in `span`, or anywhere, that may have changed since it was mapped. The
    /// supervisor decides on those that are mapped in place, since their names may be gone.
    pub(in crate::runtime) fn check_mapped_files(&mut self, span: Option<Span>) {
        let labels = self.rt.layout.labels.overlapping(span.unwrap_or(USER_SPACE).range());
        let labels = labels.map(|(_, label)| label).filter(|label| label.version.is_some());
        let mut labels = Vec::from_iter(labels.cloned());
        labels.dedup_by_key(|label| (label.device, label.inode, label.version));
        for Label { path, device, inode, version, .. } in labels {
            // The path may lead through a file system that this process serves.
            let now =
                (!fuse::is_server()).then(|| std::fs::metadata(OsStr::from_bytes(&path)).ok());
            let now = now.flatten().filter(|now| (now.dev(), now.ino()) == (device, inode));
            match version {
                Some(Version::InPlace { id, identity, is_installed })
                    if identity.is_none()
                        || now.as_ref().and_then(FileIdentity::of) != identity
                        || !is_installed =>
                {
                    self.send(&Message::Touched { id, path: path.to_vec() }, &[]);
                    self.rt.journal.await_answers();
                }
                Some(Version::Copied { modified })
                    if now.is_some_and(|now| now.modified().ok() != Some(modified)) =>
                {
                    self.warn(format!(
                        "{} was changed in place while it was mapped; the program did not see the \
                         change in pages that it already had",
                        path.escape_ascii()
                    ))
                }
                _ => {}
            }
        }
    }
}

/// Gives a private mapping pages of its own. Until then it would show later writes to the file,
/// which replay could not know of.
pub(super) fn detach(span: Span, protection: i32) {
    if mappings::protect(span, libc::PROT_READ | libc::PROT_WRITE).is_err() {
        return;
    }
    if mappings::advise(span, libc::MADV_POPULATE_WRITE) == Err(Errno(libc::EINVAL)) {
        let mut pages = (span.start.0..span.end().0).step_by(PAGE_SIZE as usize).map(Address);
        let _ = pages.try_for_each(|page| memory::write(page, &memory::read_array::<1>(page)?));
    }
    let _ = mappings::protect(span, protection);
}
