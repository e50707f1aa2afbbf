//! Gives each try of `--until-failure` the same standard input when that is a pipe or a socket,
//! which cannot be read twice.
//!
//! A try reads from a pipe of its own. It first gets what earlier tries took, and then more of the
//! original. Bytes leave the original only once a try has read them, so a program that ignores its
//! input leaves all of it for the next command of a script.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, PipeWriter, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;
use std::thread::JoinHandle;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::sys::socket::{MsgFlags, recv};
use nix::unistd::dup2_stdin;

/// What a pipe holds.
const PIECE: usize = 64 << 10;
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

pub struct RepeatedInput {
    original: File,
    is_socket: bool,
    /// All that has been taken from the original.
    taken: File,
}

/// The thread that feeds one try.
pub struct Feeder(JoinHandle<io::Result<()>>);

impl RepeatedInput {
    /// `None` if standard input is of another kind.
    pub fn new() -> io::Result<Option<Self>> {
        let original = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = original.metadata()?.file_type();
        if !kind.is_fifo() && !kind.is_socket() {
            return Ok(None);
        }
        Ok(Some(Self { original, is_socket: kind.is_socket(), taken: tempfile::tempfile()? }))
    }

    /// Makes a new pipe this process's standard input, for the next try to inherit.
    pub fn start(&self) -> io::Result<Feeder> {
        let (original, taken) = (self.original.try_clone()?, self.taken.try_clone()?);
        let mut copy = Self { original, is_socket: self.is_socket, taken };
        let (reader, writer) = io::pipe()?;
        dup2_stdin(reader)?;
        Ok(Feeder(std::thread::spawn(move || {
            SigSet::all().thread_block()?;
            match copy.feed(writer) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                result => result,
            }
        })))
    }

    /// Call when the try is over. It is an error if the try did not get its input.
    pub fn finish(&self, feeder: Feeder) -> io::Result<()> {
        dup2_stdin(&self.original)?;
        feeder.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// That of the file with all that the tries have read.
    pub fn taken_descriptor(&self) -> i32 {
        self.taken.as_raw_fd()
    }

    fn feed(&mut self, mut pipe: PipeWriter) -> io::Result<()> {
        self.taken.rewind()?;
        io::copy(&mut self.taken, &mut pipe)?;
        loop {
            wait(&pipe, Some(&self.original))?;
            let length = self.copy_without_taking(&mut pipe)?;
            if length == 0 {
                return Ok(());
            }
            let mut pause = Duration::from_micros(20);
            while unread_bytes(&pipe)? > 0 {
                wait(&pipe, None)?;
                std::thread::sleep(pause);
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            let mut piece = vec![0; length];
            self.original.read_exact(&mut piece)?;
            self.taken.write_all(&piece)?;
        }
    }

    fn copy_without_taking(&self, pipe: &mut PipeWriter) -> io::Result<usize> {
        let from = self.original.as_raw_fd();
        if self.is_socket {
            let mut piece = vec![0; PIECE];
            let length = recv(from, &mut piece, MsgFlags::MSG_PEEK)?;
            return pipe.write_all(&piece[..length]).map(|()| length);
        }
        // SAFETY: the call touches no memory.
        Ok(Errno::result(unsafe { libc::tee(from, pipe.as_raw_fd(), PIECE, 0) })? as usize)
    }
}

/// Waits until `input` can be read, if there is one. Fails if `pipe` has no reader any more.
fn wait(pipe: &PipeWriter, input: Option<&File>) -> io::Result<()> {
    let mut watched = vec![PollFd::new(pipe.as_fd(), PollFlags::empty())];
    watched.extend(input.map(|input| PollFd::new(input.as_fd(), PollFlags::POLLIN)));
    poll(&mut watched, input.map_or(PollTimeout::ZERO, |_| PollTimeout::NONE))?;
    match watched[0].any() {
        Some(false) => Ok(()),
        _ => Err(io::ErrorKind::BrokenPipe.into()),
    }
}

fn unread_bytes(pipe: &PipeWriter) -> io::Result<libc::c_int> {
    let mut count = 0;
    // SAFETY: the call writes one integer.
    Errno::result(unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &raw mut count) })?;
    Ok(count)
}
