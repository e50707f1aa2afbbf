//! Mapped files. The supervisor stores one that stays as it is; any other is watched as shared memory.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustc_hash::FxHashMap;
use ttd_engine::host::{self, Errno};
use ttd_engine::memory;
use ttd_trace_format::{Address, Backing, FileId, PAGE_SIZE, Role, Span};

use super::layout::{Label, Request};
use crate::link::{FileIdentity, Message};
use crate::program::digest_of_segments;
use crate::runtime::{Task, procfs};

/// Copying a larger file would cost more than the risk of its being changed in place.
const LARGEST_COPIED: u64 = 64 << 20;

/// The ELF files that this image has stored, each with its path and its digest. The loader maps each
/// several times.
pub type Files = FxHashMap<FileIdentity, (FileId, Rc<[u8]>, u64)>;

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

impl Task {
    pub(super) fn map_file(&mut self, mut request: Request, span: Span) -> Result<(), Errno> {
        // SAFETY: the call only asks for flags.
        let mode = unsafe {
            host::syscall(libc::SYS_fcntl, [request.descriptor as u64, libc::F_GETFL as u64])
        }?;
        let read_only = mode as i32 & libc::O_ACCMODE == libc::O_RDONLY;
        // SAFETY: the descriptor is open, and is not closed here.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(request.descriptor) });
        let metadata = file.metadata()?;
        let identity = FileIdentity::of(&metadata);
        let known = identity.and_then(|identity| self.rt.layout.files.get(&identity)).cloned();
        let path: Rc<[u8]> = known
            .as_ref()
            .map_or_else(|| procfs::path_of(request.descriptor).into(), |known| known.1.clone());
        let installed = read_only && is_installed(&path, &metadata);
        let base = span.start - request.offset;
        let board = &self.rt.journal.board;
        if request.role == Role::Shared && !read_only {
            board.note_mapped_for_writing(metadata.ino());
        }
        let is_stamped = installed || !board.may_be_mapped_for_writing(metadata.ino());

        let is_elf = || {
            let mut magic = [0; 4];
            file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"\x7fELF"
        };
        let whole = known.is_some() || metadata.is_file() && is_elf();
        let digest = match &known {
            Some(known) if request.offset != 0 => known.2,
            _ if whole && !installed => digest_of_segments(&file),
            _ => 0,
        };
        let known = known.filter(|known| known.2 == digest);
        // A private mapping shows changes to its file too. One that is open for writing, or mapped
        // beyond its end, is likely to have some.
        let reaches_past_end =
            request.offset.saturating_add(span.length) > metadata.len().next_multiple_of(PAGE_SIZE);
        let changes = match request.role {
            Role::Shared => {
                !installed
                    || request.protection.writable()
                    || path.starts_with(b"/opt/")
                    || path.starts_with(b"/etc/")
            }
            _ => metadata.is_file() && !whole && (!read_only || !installed && reaches_past_end),
        };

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
        } else {
            (request.role, request.flags) =
                (Role::Plain, request.flags & !libc::MAP_TYPE | libc::MAP_PRIVATE);
            let id = match &known {
                Some((id, ..)) => *id,
                None => FileId(self.rt.journal.board.files.fetch_add(1, Relaxed)),
            };
            if let Some(identity) = identity.filter(|_| whole && is_stamped) {
                self.rt.engine.contents.insert(id, identity.contents(digest));
            }
            self.map_private(
                request,
                span,
                Backing::File { id, base: if whole { base } else { span.start } },
            )?;
            if !installed && (!read_only || !whole && span.length <= LARGEST_COPIED) {
                detach(span, host::protection(request.protection));
            }
            if known.is_none() {
                let part = (!whole).then_some((request.offset, span.length));
                // Data files are written through the mappings of other programs too.
                let is_stamped = installed || whole && is_stamped;
                let message = Message::Mapped {
                    id,
                    path: path.to_vec(),
                    part,
                    awaited: !installed,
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
        }
        let stored_as_of =
            metadata.modified().ok().filter(|_| !changes && !installed && metadata.is_file());
        let label =
            Label { path, base, device: metadata.dev(), inode: metadata.ino(), stored_as_of };
        self.rt.layout.labels.insert(span.range(), label);
        Ok(())
    }

    /// Warns of each stored file that is still mapped, and has since been changed in place.
    pub(in crate::runtime) fn check_mapped_files(&mut self) {
        let has_changed = |label: &&Label| {
            let now = label
                .stored_as_of
                .and_then(|_| std::fs::metadata(OsStr::from_bytes(&label.path)).ok());
            now.is_some_and(|now| {
                (now.dev(), now.ino()) == (label.device, label.inode)
                    && now.modified().ok() != label.stored_as_of
            })
        };
        let labels = self.rt.layout.labels.iter().map(|(_, label)| label);
        for path in labels.filter(has_changed).map(|label| label.path.clone()).collect::<Vec<_>>() {
            self.warn(format!(
                "{} was changed in place while it was mapped; the trace holds it as it was before",
                path.escape_ascii()
            ));
        }
    }
}

/// Gives a private mapping pages of its own. Until then it would show later writes to the file,
/// which replay could not know of.
pub(super) fn detach(span: Span, protection: i32) {
    // SAFETY: the span is the guest's, and gets its protection back.
    unsafe {
        if host::protect(span, libc::PROT_READ | libc::PROT_WRITE).is_err() {
            return;
        }
        if host::advise(span, libc::MADV_POPULATE_WRITE) == Err(Errno(libc::EINVAL)) {
            let mut pages = (span.start.0..span.end().0).step_by(PAGE_SIZE as usize).map(Address);
            let _ = pages.try_for_each(|page| memory::write(page, &memory::read_array::<1>(page)?));
        }
        let _ = host::protect(span, protection);
    }
}
