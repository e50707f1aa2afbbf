//! The standard streams of a server whose client is at the other end of them.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

pub struct ClientStreams {
    pub input: File,
    pub output: File,
}

impl ClientStreams {
    /// From then on standard input is empty and standard output is standard error. So nothing that
    /// this process or a child reads or prints can get between the two.
    pub fn take() -> io::Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?.into();
        let output = io::stdout().as_fd().try_clone_to_owned()?.into();
        nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
        nix::unistd::dup2_stdout(io::stderr())?;
        Ok(Self { input, output })
    }
}
