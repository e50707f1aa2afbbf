//! The worker's side: sets itself up, and answers requests until its client goes.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use ttd_engine::{Engine, FAULT_SIGNALS, MemoryScanner, PageBatch, host};
use ttd_trace_format::{FileId, ImageId, Position, Span, Stream, Tick, Trace};

use super::protocol::{LONGEST_READ, Output, Reply, Request, WORKER_VARIABLE};
use super::run_observed::run_observed;
use super::sandbox::{FORK_FLAGS, LIFELINE, confine, open_descriptors};
use super::search::ArmedSearch;
use super::socket::Socket;
use super::transcribe::transcribe;
use super::{Footprint, ThreadState};
use crate::machine::{
    DivertedRun, Experiments, Failure, Machine, Outside, Pause, StateChain, Wanted,
};
use crate::monitor::MonitorObserver;

const SIGNAL_STACK: u64 = 64 << 10;
/// Output is sent in batches of about this many bytes.
const OUTPUT_BATCH: usize = 64 << 10;

/// Work on a machine that only a later crate knows how to do.
pub trait WorkerJob: serde::Serialize + serde::de::DeserializeOwned {
    /// No other kind of job has it.
    const NAME: &str;
    type Answer: serde::Serialize + serde::de::DeserializeOwned;

    fn run(
        &self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
    ) -> Result<Self::Answer, Failure>;
}

type WorkerJobRunner = fn(&[u8], &mut Machine, &mut dyn Outside) -> Result<Vec<u8>, Failure>;

/// A kind of [`WorkerJob`] that a worker can be sent.
pub struct JobKind(&'static str, WorkerJobRunner);

impl JobKind {
    pub const fn of<J: WorkerJob>() -> Self {
        Self(J::NAME, run_encoded::<J>)
    }
}

fn run_encoded<J: WorkerJob>(
    job: &[u8],
    machine: &mut Machine,
    outside: &mut dyn Outside,
) -> Result<Vec<u8>, Failure> {
    let job: J = postcard::from_bytes(job).map_err(system)?;
    postcard::to_stdvec(&job.run(machine, outside)?).map_err(system)
}

/// If this process was started as a worker, serves its client and never returns. Call it first.
/// `jobs` are the kinds that the program's clients send.
pub fn run_if_worker(jobs: &'static [JobKind]) {
    if std::env::var_os(WORKER_VARIABLE).is_none() {
        return;
    }
    // SAFETY: the client gave the worker its socket as standard input.
    let socket = Socket::from(unsafe { OwnedFd::from_raw_fd(0) });
    let mut link = Link { socket, output: None, batched: 0, last_file: None };
    match set_up(&mut link, jobs) {
        Ok(server) => server.serve(link),
        Err(failure) => link.say(&Reply::Failed(failure)),
    }
    host::exit(0)
}

extern "C" fn on_fault(signal: i32, info: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    // SAFETY: these are a handler's arguments, and the engine was made first.
    if !unsafe { ttd_engine::claim_fault(info, context) } {
        host::exit(128 + signal);
    }
}

fn system(error: impl std::fmt::Display) -> Failure {
    Failure::System(error.to_string())
}

fn set_up(link: &mut Link, worker_jobs: &'static [JobKind]) -> Result<Server, Failure> {
    let (Request::Open { run, sandbox_is_optional }, Some(file)) = link.hear() else {
        return Err(system("it was not given a trace"));
    };
    let trace: &'static Trace = Box::leak(Box::new(Trace::from_file(file.into())?));
    let engine = Engine::new().map_err(system)?;
    // SAFETY: the stack is fresh and never unmapped, the handler uses no thread-local state, and
    // nothing in this process owns a descriptor but the socket, the lifeline and the trace.
    unsafe {
        host::set_signal_stack(host::allocate(SIGNAL_STACK).map_err(system)?).map_err(system)?;
        for signal in FAULT_SIGNALS {
            host::set_disposition(signal, on_fault as host::SignalHandler as usize, 0)
                .map_err(system)?;
        }
        // Where its forks are its own children, it must not keep the dead ones.
        host::set_disposition(libc::SIGCHLD, libc::SIG_IGN, 0).map_err(system)?;
        let kept = std::os::fd::AsRawFd::as_raw_fd(trace.file());
        let inherited = open_descriptors().map_err(system)?;
        for descriptor in
            inherited.into_iter().filter(|descriptor| ![0, LIFELINE, kept].contains(descriptor))
        {
            let _ = host::syscall(libc::SYS_close, [descriptor as u64]);
        }
    }
    host::set_signal_mask(0);
    let scanner = MemoryScanner::for_this_machine();
    let gate = confine(sandbox_is_optional).map_err(Failure::NoSandbox)?;
    link.socket.send(&Reply::Done, gate.as_ref().map(AsFd::as_fd)).map_err(system)?;
    drop(gate);
    Ok(Server {
        trace,
        run,
        scanner,
        engine: Some(engine),
        machine: None,
        final_state: None,
        armed_search: ArmedSearch::default(),
        observer: MonitorObserver::default(),
        experiments: Experiments::default(),
        diverted: None,
        worker_jobs,
    })
}

pub(super) struct Link {
    socket: Socket,
    /// `None` if the client does not want it.
    output: Option<Vec<Output>>,
    batched: usize,
    /// A library is mapped in several pieces.
    last_file: Option<(FileId, OwnedFd)>,
}

impl Link {
    /// Without its client a worker has nothing left to do.
    pub fn say(&mut self, reply: &Reply) {
        if self.socket.send(reply, None).is_err() {
            host::exit(0);
        }
    }

    fn hear(&mut self) -> (Request, Option<OwnedFd>) {
        self.socket.receive().unwrap_or_else(|_| host::exit(0))
    }

    fn flush_output(&mut self) {
        if let Some(batch) =
            self.output.as_mut().map(std::mem::take).filter(|batch| !batch.is_empty())
        {
            self.batched = 0;
            self.say(&Reply::Output(batch));
        }
    }
}

impl Outside for Link {
    fn report(&mut self, position: Position) {
        self.say(&Reply::At { position, ended: false });
        self.hear();
    }

    fn file(&mut self, id: FileId) -> Result<BorrowedFd<'_>, Failure> {
        if self.last_file.as_ref().is_none_or(|(last, _)| *last != id) {
            self.say(&Reply::NeedsFile(id));
            self.last_file = self.hear().1.map(|file| (id, file));
        }
        let file = self.last_file.as_ref().map(|(_, file)| file.as_fd());
        file.ok_or_else(|| system("it was not given a file that it asked for"))
    }

    fn output(&mut self, order: u64, stream: Stream, bytes: &[u8]) -> Result<(), Failure> {
        for piece in bytes.chunks(OUTPUT_BATCH) {
            let Some(batch) = &mut self.output else { break };
            batch.push(Output { order, stream, bytes: piece.to_vec() });
            self.batched += piece.len();
            if self.batched >= OUTPUT_BATCH {
                self.flush_output();
            }
        }
        Ok(())
    }
}

struct Server {
    trace: &'static Trace,
    run: usize,
    scanner: MemoryScanner,
    /// Until an image is begun.
    engine: Option<Engine>,
    machine: Option<Machine>,
    /// See [`Request::EndAtState`].
    final_state: Option<usize>,
    armed_search: ArmedSearch,
    observer: MonitorObserver,
    experiments: Experiments,
    diverted: Option<DivertedRun>,
    worker_jobs: &'static [JobKind],
}

fn begun(machine: &mut Option<Machine>) -> Result<&mut Machine, Failure> {
    machine.as_mut().ok_or_else(|| system("no image has been begun"))
}

impl Server {
    fn serve(mut self, mut link: Link) -> ! {
        loop {
            let (request, descriptor) = link.hear();
            let reply = self.answer(request, descriptor, &mut link);
            link.flush_output();
            link.output = None;
            link.say(&reply.unwrap_or_else(Reply::Failed));
        }
    }

    fn machine(&mut self) -> Result<&mut Machine, Failure> {
        begun(&mut self.machine)
    }

    fn begin(&mut self, image: ImageId) -> Result<&mut Machine, Failure> {
        let engine = self.engine.take().ok_or_else(|| system("an image has been begun already"))?;
        Ok(self.machine.insert(Machine::new(engine, self.scanner, self.trace, self.run, image)?))
    }

    fn answer(
        &mut self,
        request: Request,
        descriptor: Option<OwnedFd>,
        link: &mut Link,
    ) -> Result<Reply, Failure> {
        match request {
            Request::Fork => {
                let socket =
                    descriptor.ok_or_else(|| system("it was not given a socket to fork with"))?;
                // SAFETY: there is one thread, and no lock is held.
                if unsafe { host::syscall(libc::SYS_clone, [FORK_FLAGS]) }
                    .map_err(|errno| system(format!("cannot fork: {errno}")))?
                    == 0
                {
                    link.socket = socket.into();
                }
            }
            Request::Begin(image) => {
                let machine = self.begin(image)?;
                if machine.starts_late() {
                    machine.enter_state(&machine.state_chain(0)?, link)?;
                }
            }
            Request::BeginAtState { image, state } => {
                let machine = self.begin(image)?;
                machine.enter_state(&machine.state_chain(state)?, link)?;
            }
            Request::BeginAtCachedState { image, length } => {
                let file = descriptor.ok_or_else(|| system("it was not given a state"))?;
                let cached = Trace::from_file_of_length(file.into(), length)?;
                let states = cached.runs()[0].images.get(&image).map(|it| it.all_states());
                self.begin(image)?
                    .enter_state(&StateChain::read(&cached, states.unwrap_or_default())?, link)?;
            }
            Request::EndAtState(state) => self.final_state = state,
            Request::TakeState => {
                return Ok(Reply::State(begun(&mut self.machine)?.take_state(
                    |PageBatch { spans, bytes }| {
                        link.say(&Reply::StatePages { spans, bytes });
                        link.hear();
                    },
                )));
            }
            Request::Renew => {
                self.machine()?;
                self.engine = self.machine.take().map(Machine::into_engine).transpose()?;
            }
            Request::Follow(child) => self.machine()?.follow_fork(child)?,
            Request::Run { limit, with_output } => {
                link.output = with_output.then(Vec::new);
                let machine = begun(&mut self.machine)?;
                if let Some(state) = self.final_state.filter(|_| limit == Tick(u64::MAX)) {
                    let chain = machine.state_chain(state)?;
                    run_observed(machine, link, chain.position(), Duration::MAX, &mut ())?;
                    machine.check_state(&chain)?;
                    return Ok(Reply::At { position: machine.position(), ended: false });
                }
                let ended = loop {
                    match machine.run_through_events(limit, link)? {
                        Pause::Probe => {}
                        pause => break pause == Pause::End,
                    }
                };
                return Ok(Reply::At { position: machine.position(), ended });
            }
            Request::Advance { bound, time } => {
                let machine = self.machine()?;
                run_observed(machine, link, bound, time, &mut ())?;
                return Ok(Reply::At { position: machine.position(), ended: machine.has_ended() });
            }
            Request::Branches(end) => {
                let log = self.machine()?.log_of_chunk(end, link)?;
                return Ok(Reply::Branches(log.to_archive().map_err(system)?));
            }
            Request::Edit(edits, checks) => self.machine()?.edit(edits, checks),
            Request::Amend { limit, wanted } => {
                link.output = matches!(wanted, Wanted::Output | Wanted::AllWritten).then(Vec::new);
                let amended = self.machine()?.run_amending(limit, wanted, link)?;
                return Ok(Reply::Amended(amended));
            }
            Request::Summarise(on) => _ = self.machine()?.engine.summarise(on),
            Request::TakeFootprint => {
                let summary = self.machine()?.engine.take_summary();
                return Ok(Reply::Footprint(summary.map_or_else(Footprint::unknown, Into::into)));
            }
            Request::Threads => {
                let machine = self.machine()?;
                let threads = ThreadState::all_of(machine);
                return Ok(Reply::Threads { running: machine.thread, threads });
            }
            Request::Read(span) => {
                let span = Span::new(span.start, span.length.min(LONGEST_READ));
                return Ok(Reply::Bytes(self.machine()?.read(span)));
            }
            Request::Gather(parts) => {
                let (places, bytes) = super::gather::gather(self.machine()?, link, &parts)?;
                return Ok(Reply::Gathered { places, bytes });
            }
            Request::Aim(search_target) => {
                self.armed_search = ArmedSearch::aim(self.machine()?, search_target)
            }
            Request::Search(search) => {
                return Ok(Reply::Found(self.armed_search.search(
                    begun(&mut self.machine)?,
                    link,
                    search,
                )?));
            }
            Request::Monitor(order) => {
                let machine = begun(&mut self.machine)?;
                return self.observer.obey(order, machine, link).map(Reply::Monitor);
            }
            Request::Expect(expected) => self.experiments.expect(expected),
            Request::Experiments { experiments, landmarks } => {
                let machine = begun(&mut self.machine)?;
                let outcomes = self.experiments.run(machine, link, &experiments, &landmarks);
                return outcomes.map(Reply::Outcomes);
            }
            Request::RecordWhatIf(experiment) => {
                let recorded =
                    self.experiments.record(begun(&mut self.machine)?, link, &experiment);
                return recorded.map(Reply::RecordedWhatIf);
            }
            Request::Divert(request) => {
                let machine = begun(&mut self.machine)?;
                let diverted = self.diverted.get_or_insert_with(|| DivertedRun::begin(machine));
                link.output = Some(Vec::new());
                return Ok(Reply::Diverted(diverted.obey(request, machine, link)));
            }
            Request::Transcribe { bound, expected } => {
                let file = descriptor.ok_or_else(|| system("it was not given a file to write"))?;
                let written = transcribe(self.machine()?, link, &file, bound, expected);
                return written.map(Reply::Transcribed);
            }
            Request::WorkerJob { name, job } => {
                let kind = self.worker_jobs.iter().find(|kind| kind.0 == name);
                let JobKind(_, run) = kind.ok_or_else(|| system("it got an unknown job"))?;
                return run(&job, self.machine()?, link).map(Reply::Bytes);
            }
            Request::Open { .. } | Request::File | Request::GoOn => {
                return Err(system("it got a request out of turn"));
            }
        }
        Ok(Reply::Done)
    }
}
