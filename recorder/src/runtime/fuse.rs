//! A process that serves a FUSE file system from one thread, and uses it from another.
//!
//! The runtime must not wait for such a file with the baton, which the serving thread needs. The
//! guest's own calls give the baton up. This file deals with the calls for which the runtime would use
//! the file itself, and [`ttd_without_baton::fuse`] ends the process in any case that is left.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sys::memfd::{MFdFlags, memfd_create};
use ttd_engine::host::Errno;
use ttd_syscalls::Waits;
use ttd_without_baton::fuse;
use ttd_without_baton::work::{self, Work};

use super::Task;
use super::limits::with_room;
use super::procfs::{OWN_DESCRIPTORS, path_of};
use super::raw::descriptors::{close, status_flags};
use crate::program::{ProgramError, open_executable};

/// Of a file that is copied so that it can be mapped.
const LARGEST_COPY: u64 = 256 << 20;

/// A file that stands in for a served one.
pub struct ServedCopy {
    pub file: File,
    /// That of the original.
    pub path: Vec<u8>,
}

impl Task {
    /// Whether another thread of this image may have to answer for a file.
    #[inline]
    pub(super) fn may_serve_itself(&self) -> bool {
        fuse::is_server() && !self.rt.task_table.is_alone()
    }

    fn while_serving<T>(&mut self, work: Work<impl FnOnce() -> T>) -> T {
        self.without_baton(None, Waits::Usually, work)
    }

    /// The kernel does not say who serves a file. But it passes each `fstatfs` on, so no answer can
    /// have come from this image unless another of its threads ran meanwhile.
    fn is_served_here(&mut self, descriptor: RawFd) -> bool {
        let before = self.rt.engine.tick();
        self.while_serving(work::is_on_fuse(descriptor)) && self.rt.engine.tick() != before
    }

    /// `close` waits for the server, and so would `close_range` and the end of the process.
    pub(super) fn close_served_files(&mut self, numbers: std::ops::RangeInclusive<u32>) {
        for descriptor in self.open_descriptors() {
            if numbers.contains(&(descriptor as u32)) && self.is_served_here(descriptor) {
                self.while_serving(work::close(descriptor));
            }
        }
    }

    /// If this image serves the file that an `mmap` names, a copy to map in its place.
    #[cold]
    pub(super) fn copy_if_served(
        &mut self,
        descriptor: RawFd,
        is_shared: bool,
    ) -> Result<Option<ServedCopy>, Errno> {
        if !self.is_served_here(descriptor) {
            return Ok(None);
        }
        self.check_open(descriptor as u64)?;
        if status_flags(descriptor)? as i32 & libc::O_ACCMODE == libc::O_WRONLY {
            return Err(Errno(libc::EACCES));
        }
        let path = path_of(descriptor);
        if is_shared {
            self.refuse_served("a shared mapping of", &path);
        }
        let copy =
            with_room(|| memfd_create(c"fuse", MFdFlags::MFD_CLOEXEC)).map_err(io::Error::from)?;
        let copied =
            self.while_serving(work::copy_file(descriptor, copy.as_raw_fd(), LARGEST_COPY));
        match copied {
            Ok(..=LARGEST_COPY) => {}
            Ok(_) => self.refuse_served("a mapping of a file of over 256 MiB,", &path),
            Err(_) => self.refuse_served("a mapping of the unreadable file", &path),
        }
        let file = with_room(|| File::open(format!("{OWN_DESCRIPTORS}/{}", copy.as_raw_fd())))?;
        Ok(Some(ServedCopy { file, path }))
    }

    /// As [`open_executable`], for a path that may lead through a served folder.
    #[cold]
    pub(super) fn open_unserved(&mut self, path: &Path) -> Result<File, ProgramError> {
        let name = CString::new(path.as_os_str().as_bytes()).map_err(|_| ProgramError::NotFound)?;
        let descriptor = self.while_serving(work::open_path(&name)).map_err(io::Error::from)?;
        if self.is_served_here(descriptor) {
            self.refuse_served("executing", name.as_bytes());
        }
        let link = format!("{OWN_DESCRIPTORS}/{descriptor}");
        let file = with_room(|| open_executable(Path::new(&link)));
        close(descriptor);
        file
    }

    fn refuse_served(&mut self, what: &str, path: &[u8]) -> ! {
        let path = path.escape_ascii();
        self.give_up(&format!("{what} {path}, which the same process serves through FUSE,"))
    }

    /// Call before `ttd` ends the process at a moment that the program did not choose.
    pub(super) fn stop_serving(&mut self) {
        if self.may_serve_itself() && self.owns_image() {
            self.close_served_files(0..=u32::MAX);
        }
    }
}
