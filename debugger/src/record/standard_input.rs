//! Sets up this process's standard input, which the next run inherits.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::Path;

use nix::unistd::dup2_stdin;

/// What `ttd` was started with, and how far it had been read if it is a file.
pub struct StandardInput {
    original: Option<File>,
    offset: Option<u64>,
}

impl StandardInput {
    pub fn remember() -> Self {
        let original = io::stdin().as_fd().try_clone_to_owned().ok().map(File::from);
        let offset = original.as_ref().and_then(|mut file| file.stream_position().ok());
        Self { original, offset }
    }

    pub fn redirect(path: &Path) -> io::Result<()> {
        Ok(dup2_stdin(File::open(path)?)?)
    }

    /// A file is read again from where it stood. A pipe or a terminal goes on.
    pub fn restore(&self) {
        if let Some(mut original) = self.original.as_ref() {
            let _ = self.offset.map(|offset| original.seek(SeekFrom::Start(offset)));
            let _ = dup2_stdin(original);
        }
    }
}
