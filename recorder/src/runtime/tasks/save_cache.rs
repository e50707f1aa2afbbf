//! Leaves an image's translations to later images of its program.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};

use crate::link::{Message, SAVED_CACHE_BYTES};
use crate::runtime::Task;
use crate::runtime::limits::with_room;

impl Task {
    /// Call after the image's last event. A failure only costs later images some time.
    pub(super) fn save_cache(&mut self) {
        if self.owns_image()
            && std::mem::take(&mut self.rt.will_run_again)
            && self.rt.engine.is_worth_saving()
            && let Ok(file) = with_room(|| self.write_saved_cache())
        {
            self.send(&Message::SavedCache, &[file.as_raw_fd()]);
        }
    }

    fn write_saved_cache(&mut self) -> io::Result<File> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let file = File::from(memfd_create(c"ttd", flags)?);
        // `ulimit -f` applies to memory files too.
        let room = getrlimit(Resource::RLIMIT_FSIZE)?.0.min(SAVED_CACHE_BYTES);
        self.rt.engine.save_cache(&file, room)?;
        let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SHRINK;
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
        Ok(file)
    }
}
