//! The client's side: starts workers, hands them the stored files, and ends them.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;
use ttd_children::Lifeline;
use ttd_engine::Feature;
use ttd_engine::host::Errno;
use ttd_text::Untrusted;
use ttd_trace_format::{Address, CpuModel, Image, ImageId, Origin, Position, StoredState, Tick};

use super::files::UnpackedFiles;
use super::listener::ProgressListener;
use super::protocol::{Output, Reply, Request, WORKER_VARIABLE};
use super::socket::Socket;
use super::usage::{ResourceUsage, WorkerUsage};
use super::worker_guard::WorkerGuard;
use crate::ReplayError;
use crate::machine::Failure;
use crate::recording::Recording;

/// How long a worker has to answer before cancelling means killing it.
const PATIENCE: Duration = Duration::from_secs(2);

/// What the workers of one run share.
pub struct WorkerPool {
    pub recording: Recording,
    pub files: Arc<UnpackedFiles>,
    pub executable: PathBuf,
    pub worker_usage: WorkerUsage,
    pub listener: ProgressListener,
}

impl WorkerPool {
    pub fn new(recording: Recording) -> Arc<Self> {
        Self::with_executable(recording, None)
    }

    /// Workers run `executable`, or else the one in the run's options, or else this program.
    pub fn with_executable(recording: Recording, executable: Option<PathBuf>) -> Arc<Self> {
        let executable = executable.or_else(|| recording.options().worker.clone());
        let executable = executable.unwrap_or_else(|| "/proc/self/exe".into());
        let files = Arc::new(UnpackedFiles::new(recording.clone()));
        let (worker_usage, listener) = Default::default();
        Arc::new(Self { recording, files, executable, worker_usage, listener })
    }
}

/// Dropping it ends the process.
pub struct Worker {
    socket: Socket,
    /// `None` once it has been reaped.
    process: Option<Pid>,
    /// When the last request was sent.
    asked: Arc<Mutex<Instant>>,
    worker_pool: Arc<WorkerPool>,
    worker_guard: Arc<WorkerGuard>,
}

/// Each try finds a worker's own memory in the program's way with a small chance.
pub(crate) fn with_retries<T>(
    mut attempt: impl FnMut() -> Result<T, ReplayError>,
) -> Result<T, ReplayError> {
    const TRIES: usize = 8;
    for number in 2..=TRIES {
        match attempt() {
            Err(ReplayError::Collision(_)) => log::info!("restarting: try {number} of {TRIES}"),
            result => return result,
        }
    }
    attempt()
}

fn check_features(recording: &Recording) -> Result<(), ReplayError> {
    let is_lacking = |name: &&String| !Feature::named(name).is_some_and(Feature::is_present);
    let used = recording.run().cpu_use.features.iter();
    let lacking: Vec<_> =
        used.filter(is_lacking).map(|name| Untrusted::from(name).to_string()).collect();
    if lacking.is_empty() {
        return Ok(());
    }
    let remedy = match recording.run().start.cpu {
        CpuModel::Native => "without --cpu native",
        CpuModel::Portable => "on this machine",
    };
    Err(ReplayError::LacksFeatures { name: recording.name(), features: lacking.join(", "), remedy })
}

impl Worker {
    /// A worker that has begun no image.
    pub fn start(worker_pool: &Arc<WorkerPool>) -> Result<Self, ReplayError> {
        let recording = &worker_pool.recording;
        check_features(recording)?;
        let ((socket, theirs), lifeline) = (Socket::pair()?, Lifeline::new()?);
        let mut command = Command::new(&worker_pool.executable);
        command.arg0("ttd-replay").env_clear().env(WORKER_VARIABLE, "1").current_dir("/");
        command.stdin(theirs).stdout(lifeline.reading_end()?).stderr(Stdio::null());
        let process = Pid::from_raw(lifeline.spawn(&mut command)?.id() as i32);
        drop(command);
        log::info!("worker {process} started");
        let worker_guard = WorkerGuard::new(process, lifeline);
        let mut worker = Self::new(socket, worker_pool.clone(), worker_guard);
        worker.process = Some(process);
        worker.usage();
        let sandbox = recording.options().sandbox;
        let open =
            Request::Open { run: recording.run_index(), sandbox_is_optional: sandbox.is_optional };
        let sent = worker.socket.send(&open, Some(recording.trace().file().as_fd()));
        match sent.and_then(|()| worker.socket.receive()).map_err(|error| worker.lost(&error))? {
            (Reply::Failed(failure), _) => return Err(ReplayError::reported(recording, failure)),
            (_, gate) => {
                let confinement = match (gate.is_some(), sandbox.is_optional) {
                    (true, false) => "is confined, and its forks wait for a seccomp notification",
                    (false, false) => "is confined, and its forks wait for ptrace",
                    (_, true) => "may not be confined, because of --no-sandbox",
                };
                log::info!(
                    "worker {process} {confinement}; memory limit {}",
                    sandbox.memory_limit()
                );
                worker.worker_guard.start_watching(gate, sandbox)?
            }
        }
        Ok(worker)
    }

    fn new(
        mut socket: Socket,
        worker_pool: Arc<WorkerPool>,
        worker_guard: Arc<WorkerGuard>,
    ) -> Self {
        let asked = Arc::new(Mutex::new(Instant::now()));
        let (since, listening) = (asked.clone(), worker_pool.clone());
        socket.on_silence = Some(Box::new(move || {
            let waited = since.lock().unwrap_or_else(PoisonError::into_inner).elapsed();
            match waited > PATIENCE && listening.listener.repeat().is_break() {
                true => Err(io::ErrorKind::TimedOut.into()),
                false => Ok(()),
            }
        }));
        Self { socket, process: None, asked, worker_pool, worker_guard }
    }

    pub fn fork(&mut self) -> Result<Self, ReplayError> {
        let parent = self.process.ok_or_else(out_of_turn)?;
        let (socket, theirs) = Socket::pair()?;
        let mut copy = Self::new(socket, self.worker_pool.clone(), self.worker_guard.clone());
        if !self.worker_guard.is_in_group(parent) {
            return Err(self.lost(&io::ErrorKind::UnexpectedEof.into()));
        }
        if let Err(error) = self.worker_guard.permit_fork(parent) {
            return Err(match self.socket.has_hung_up() {
                true => self.lost(&io::ErrorKind::UnexpectedEof.into()),
                false => ReplayError::NoSandbox(format!(
                    "seccomp's notifications are taken or absent, and ptrace fails: {}",
                    Errno::from(error)
                )),
            });
        }
        let forked = self.exchange(&Request::Fork, Some(theirs.as_fd()), &mut |_| Ok(()));
        drop(theirs);
        let greeted =
            forked.and_then(|_| copy.socket.receive::<Reply>().map_err(|error| copy.lost(&error)));
        let has_forked = self.worker_guard.has_forked(parent);
        copy.process = copy.socket.sender.filter(|&process| self.worker_guard.admit(process));
        match copy.process {
            Some(process) => {
                log::trace!("worker {process} is a fork of {parent}");
                adopt_if_orphaned(process);
                self.worker_pool.worker_usage.admit(process)
            }
            // A fork that nobody knows of would be beyond the limits.
            None if has_forked => self.worker_guard.end_all("it lost track of a fork".into()),
            None => {}
        }
        greeted?;
        copy.process.is_some().then_some(copy).ok_or_else(out_of_turn)
    }

    /// Ends it, and every worker that has the same first ancestor.
    pub fn end_all(&self) {
        self.worker_guard.end_all("the replay was abandoned".into());
    }

    /// What it has cost so far. Asking keeps the worker pool's usage table up to date.
    pub fn usage(&self) -> ResourceUsage {
        let WorkerPool { worker_usage, recording, .. } = &*self.worker_pool;
        let usage = self.process.map(|process| worker_usage.observe(process)).unwrap_or_default();
        recording
            .library()
            .largest_worker()
            .fetch_max(usage.resident, std::sync::atomic::Ordering::Relaxed);
        usage
    }

    /// A copy of a worker that has begun no image, brought to the start of `image`.
    pub fn fork_into(&mut self, image: ImageId) -> Result<Self, ReplayError> {
        let mut worker = self.fork()?;
        worker.begin_by_lineage(image, |_, _| None)?;
        Ok(worker)
    }

    /// For a worker that has begun no image. It goes to the last of the trace's states that is not after
    /// `bound`, or else to the start of that image.
    pub fn begin_before(&mut self, bound: Position) -> Result<(), ReplayError> {
        self.begin_by_lineage(bound.image, |image, fork| {
            let is_usable = |it: &StoredState| {
                fork.map_or(it.position <= bound, |fork| it.position.tick <= fork)
            };
            image.states().partition_point(is_usable).checked_sub(1)
        })
    }

    /// `choose` may name a state of each image on the way, given the tick at which it forks the next.
    fn begin_by_lineage(
        &mut self,
        image: ImageId,
        choose: impl Fn(&Image, Option<Tick>) -> Option<usize>,
    ) -> Result<(), ReplayError> {
        let recording = &self.worker_pool.recording.clone();
        let lineage = recording.run().lineage(recording.image(image)?.id());
        let state_of = |index: usize| {
            Some((index, choose(lineage[index], lineage.get(index + 1).map(|it| it.first_tick()))?))
        };
        let resumed = (0..lineage.len()).rev().find_map(state_of);
        if let Some((index, state)) = resumed {
            self.ask(&Request::BeginAtState { image: lineage[index].id(), state })?;
        }
        for step in &lineage[resumed.map_or(0, |(index, _)| index + 1)..] {
            match step.start.origin {
                Origin::Fork(creator) => {
                    self.run(creator.tick, None)?;
                    self.ask(&Request::Follow(step.id()))?
                }
                Origin::Root | Origin::Exec(_) => self.ask(&Request::Begin(step.id()))?,
            };
        }
        Ok(())
    }

    pub fn begin_at_cached_state(
        &mut self,
        image: ImageId,
        file: &File,
    ) -> Result<(), ReplayError> {
        let request = Request::BeginAtCachedState { image, length: file.metadata()?.len() };
        self.ask_with(&request, file.as_fd()).map(drop)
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

    pub fn exchange(
        &mut self,
        request: &Request,
        descriptor: Option<BorrowedFd<'_>>,
        output: &mut dyn FnMut(Output) -> io::Result<()>,
    ) -> Result<Reply, ReplayError> {
        *self.asked.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        let mut sent = self.socket.send(request, descriptor);
        loop {
            let (reply, _) =
                sent.and_then(|()| self.socket.receive()).map_err(|error| self.lost(&error))?;
            sent = match reply {
                Reply::NeedsFile(id) => {
                    self.socket.send(&Request::File, Some(self.worker_pool.files.get(id)?.as_fd()))
                }
                Reply::Output(batch) => {
                    Ok(batch.into_iter().try_for_each(&mut *output).map_err(ReplayError::Output)?)
                }
                Reply::Failed(failure) => return Err(self.explain(failure)),
                answer => return Ok(answer),
            };
            sent = sent.and_then(|()| self.socket.go_on_waiting());
        }
    }

    /// A worker knows the tick of a branch that went wrong, and another replay finds its address.
    pub fn explain(&self, mut failure: Failure) -> ReplayError {
        thread_local!(static LOCATING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
        match &failure {
            Failure::Diverged { digests, .. } => log::debug!("{digests}"),
            Failure::Collision(span) => {
                log::warn!("a worker's own memory collides with the program's at {}", span.start)
            }
            _ => {}
        }
        if let Failure::Diverged { position, .. } = &mut failure
            && position.pc == Address(0)
            && !LOCATING.replace(true)
        {
            let again = Self::start(&self.worker_pool)
                .and_then(|mut fresh| fresh.fork_into(position.image)?.run(position.tick, None));
            *position = again.map_or(*position, |(found, _)| found);
            LOCATING.set(false);
        }
        ReplayError::reported(&self.worker_pool.recording, failure)
    }

    fn lost(&mut self, error: &io::Error) -> ReplayError {
        let has_gone =
            matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe);
        let process = self.process.map_or(0, Pid::as_raw);
        let status = self.end().filter(|_| has_gone);
        log::warn!("worker {process} is lost: {}, wait status {status:?}", error.kind());
        if let Some(reason) = self.worker_guard.reason() {
            return ReplayError::Worker(reason);
        }
        ReplayError::Worker(match status {
            _ if error.kind() == io::ErrorKind::TimedOut => return ReplayError::Abandoned,
            Some(WaitStatus::Signaled(_, Signal::SIGKILL, _)) => {
                "it was killed, perhaps for lack of memory".into()
            }
            Some(WaitStatus::Signaled(_, signal, _)) => format!("it died of {signal}"),
            Some(WaitStatus::Exited(_, status)) if status > 128 => {
                "it crashed: either the program overwrote its memory, or this is a bug in ttd"
                    .into()
            }
            None if has_gone => "it died".into(),
            _ => error.to_string(),
        })
    }

    fn end(&mut self) -> Option<WaitStatus> {
        let process = self.process.take()?;
        self.worker_pool.worker_usage.forget(process);
        self.kill(process).then(|| waitpid(process, None).ok())?
    }

    /// False if nothing is left of it to wait for.
    fn kill(&self, process: Pid) -> bool {
        self.worker_guard.release(process);
        self.worker_guard.is_in_group(process) && kill(process, Signal::SIGKILL).is_ok()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(process) = self.process {
            match self.kill(process) {
                true => self.worker_pool.worker_usage.dismiss(process),
                false => self.worker_pool.worker_usage.forget(process),
            }
        }
    }
}

/// gVisor makes a fork the child of the worker, which may die first. The client must then become
/// its parent, to be allowed to trace it, and because a container's first process may never reap it.
fn adopt_if_orphaned(process: Pid) {
    let only_look = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    if waitid(Id::Pid(process), only_look).is_err() {
        let _ = nix::sys::prctl::set_child_subreaper(true);
    }
}

pub(crate) fn out_of_turn() -> ReplayError {
    ReplayError::Worker("it gave an answer out of turn".into())
}
