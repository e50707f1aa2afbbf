//! The client's side: starts workers, hands them the stored files, and ends them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;
use ttd_trace_format::{Address, BlobHash, FileId, ImageId, Origin, Position, Tick};

use super::protocol::{Output, Reply, Request, WORKER_VARIABLE};
use super::socket::Socket;
use super::usage::{Census, Usage};
use crate::ReplayError;
use crate::machine::Failure;
use crate::recording::Recording;

/// Each holds a descriptor.
const MOST_FILES_KEPT: usize = 128;

/// What the workers of one run share.
pub struct Workshop {
    pub recording: Recording,
    files: Mutex<HashMap<BlobHash, Arc<File>>>,
    pub executable: PathBuf,
    pub census: Census,
}

impl Workshop {
    pub fn new(recording: Recording) -> Arc<Self> {
        Self::with_executable(recording, None)
    }

    /// Workers run `executable`, or else the one in the run's options, or else this program.
    pub fn with_executable(recording: Recording, executable: Option<PathBuf>) -> Arc<Self> {
        let executable = executable.or_else(|| recording.options().worker.clone());
        let executable = executable.unwrap_or_else(|| "/proc/self/exe".into());
        Arc::new(Self { recording, files: Mutex::default(), executable, census: Census::default() })
    }

    /// A stored file, in memory that no worker can change.
    fn file(&self, id: FileId) -> Result<Arc<File>, ReplayError> {
        let missing =
            || self.recording.error(ttd_trace_format::Error::Missing(format!("mapped file {id}")));
        let hash = self.recording.run().files.get(&id).ok_or_else(missing)?.contents;
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = files.get(&hash) {
            return Ok(file.clone());
        }
        let bytes =
            self.recording.trace().blob(hash).map_err(|cause| self.recording.error(cause))?;
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let mut file = File::from(memfd_create(c"ttd", flags).map_err(io::Error::from)?);
        file.write_all(&bytes)?;
        let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SHRINK;
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals)).map_err(io::Error::from)?;
        if files.len() >= MOST_FILES_KEPT {
            files.clear();
        }
        Ok(files.entry(hash).or_insert(file.into()).clone())
    }
}

/// Dropping it ends the process.
pub struct Worker {
    socket: Socket,
    /// `None` once it has been reaped.
    process: Option<Pid>,
    workshop: Arc<Workshop>,
}

type Launch = (PathBuf, OwnedFd, Sender<io::Result<Pid>>);

/// The kernel kills a worker when the *thread* that started it ends, so one that never does
/// starts them all.
fn launch(executable: PathBuf, socket: OwnedFd) -> io::Result<Pid> {
    static LAUNCHER: OnceLock<Sender<Launch>> = OnceLock::new();
    let launcher = LAUNCHER.get_or_init(|| {
        let (launcher, requests) = channel::<Launch>();
        std::thread::spawn(|| {
            for (executable, socket, answer) in requests {
                let mut command = Command::new(executable);
                command.arg0("ttd-replay").env_clear().env(WORKER_VARIABLE, "1").current_dir("/");
                // In a group of its own, so that Ctrl-C is for the client to act on.
                command.process_group(0).stdin(socket).stdout(Stdio::null()).stderr(Stdio::null());
                let _ = answer.send(command.spawn().map(|child| Pid::from_raw(child.id() as i32)));
            }
        });
        launcher
    });
    let (answer, launched) = channel();
    let _ = launcher.send((executable, socket, answer));
    launched.recv().map_err(io::Error::other)?
}

impl Worker {
    /// A worker that has begun no image.
    pub fn start(workshop: &Arc<Workshop>) -> Result<Self, ReplayError> {
        let (socket, theirs) = Socket::pair()?;
        let process = Some(launch(workshop.executable.clone(), theirs)?);
        let mut worker = Self { socket, process, workshop: workshop.clone() };
        worker.usage();
        let recording = &workshop.recording;
        worker.exchange(
            &Request::Open { run: recording.run_index() },
            Some(recording.trace().file().as_fd()),
            &mut |_| Ok(()),
        )?;
        Ok(worker)
    }

    pub fn fork(&mut self) -> Result<Self, ReplayError> {
        let (socket, theirs) = Socket::pair()?;
        self.exchange(&Request::Fork, Some(theirs.as_fd()), &mut |_| Ok(()))?;
        drop(theirs);
        let mut copy = Self { socket, process: None, workshop: self.workshop.clone() };
        copy.socket.receive::<Reply>()?;
        copy.process = copy
            .socket
            .sender
            .filter(|&process| Some(process) != self.process && is_child(process));
        copy.process.inspect(|&process| self.workshop.census.admit(process));
        Ok(copy)
    }

    /// What it has cost so far. Asking keeps the workshop's census up to date.
    pub fn usage(&self) -> Usage {
        self.process.map(|process| self.workshop.census.observe(process)).unwrap_or_default()
    }

    /// A copy of a worker that has begun no image, brought to the start of `image`.
    pub fn fork_into(&mut self, image: ImageId) -> Result<Self, ReplayError> {
        let workshop = self.workshop.clone();
        workshop.recording.image(image)?;
        let mut worker = self.fork()?;
        for step in workshop.recording.run().lineage(image) {
            match step.start.origin {
                Origin::Fork(creator) => {
                    worker.run(creator.tick, None)?;
                    worker.ask(&Request::Follow(step.id()))?
                }
                Origin::Root | Origin::Exec(_) => worker.ask(&Request::Begin(step.id()))?,
            };
        }
        Ok(worker)
    }

    /// Runs until the clock would pass `limit`. Returns where it is, and whether that is the end.
    pub fn run(
        &mut self,
        limit: Tick,
        output: Option<&mut dyn FnMut(Output) -> io::Result<()>>,
    ) -> Result<(Position, bool), ReplayError> {
        let request = Request::Run { limit, with_output: output.is_some() };
        match self.exchange(&request, None, output.unwrap_or(&mut |_| Ok(())))? {
            Reply::At { position, ended } => Ok((position, ended)),
            _ => Err(out_of_turn()),
        }
    }

    pub fn ask(&mut self, request: &Request) -> Result<Reply, ReplayError> {
        self.exchange(request, None, &mut |_| Ok(()))
    }

    pub fn ask_with(
        &mut self,
        request: &Request,
        descriptor: BorrowedFd<'_>,
    ) -> Result<Reply, ReplayError> {
        self.exchange(request, Some(descriptor), &mut |_| Ok(()))
    }

    fn exchange(
        &mut self,
        request: &Request,
        descriptor: Option<BorrowedFd<'_>>,
        output: &mut dyn FnMut(Output) -> io::Result<()>,
    ) -> Result<Reply, ReplayError> {
        let mut sent = self.socket.send(request, descriptor);
        loop {
            let (reply, _) =
                sent.and_then(|()| self.socket.receive()).map_err(|error| self.lost(&error))?;
            sent = match reply {
                Reply::NeedsFile(id) => {
                    self.socket.send(&Request::File, Some(self.workshop.file(id)?.as_fd()))
                }
                Reply::Output(batch) => {
                    Ok(batch.into_iter().try_for_each(&mut *output).map_err(ReplayError::Output)?)
                }
                Reply::Failed(failure) => return Err(self.explain(failure)),
                answer => return Ok(answer),
            };
        }
    }

    /// A worker knows the tick of a branch that went wrong, and another replay finds its address.
    fn explain(&self, mut failure: Failure) -> ReplayError {
        thread_local!(static LOCATING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
        if let Failure::Diverged { position, .. } = &mut failure
            && position.pc == Address(0)
            && !LOCATING.replace(true)
        {
            let again = Self::start(&self.workshop)
                .and_then(|mut fresh| fresh.fork_into(position.image)?.run(position.tick, None));
            *position = again.map_or(*position, |(found, _)| found);
            LOCATING.set(false);
        }
        ReplayError::reported(&self.workshop.recording, failure)
    }

    fn lost(&mut self, error: &io::Error) -> ReplayError {
        let has_gone =
            matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe);
        ReplayError::Worker(match self.end().filter(|_| has_gone) {
            Some(WaitStatus::Signaled(_, Signal::SIGKILL, _)) => {
                "it was killed, perhaps for lack of memory".into()
            }
            Some(WaitStatus::Signaled(_, signal, _)) => format!("it died of {signal}"),
            Some(WaitStatus::Exited(_, status)) if status > 128 => {
                "it crashed: either the program overwrote its memory, or this is a bug in ttd"
                    .into()
            }
            _ => error.to_string(),
        })
    }

    fn end(&mut self) -> Option<WaitStatus> {
        let process = self.process.take()?;
        self.workshop.census.forget(process);
        let _ = kill(process, Signal::SIGKILL);
        waitpid(process, None).ok()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.inspect(|&process| self.workshop.census.dismiss(process));
    }
}

/// Only a child's id cannot come to mean another process.
fn is_child(process: Pid) -> bool {
    waitid(Id::Pid(process), WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT)
        .is_ok()
}

pub(crate) fn out_of_turn() -> ReplayError {
    ReplayError::Worker("it gave an answer out of turn".into())
}
