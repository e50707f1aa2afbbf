//! The recorder's half within a recorded process.
//!
//! Each guest thread is a [`Task`] on a real thread. They pass a baton, and only its holder runs
//! guest code or touches the [`Runtime`]. The threads are raw `clone`s that all share the first
//! one's thread-local storage, so code that runs without the baton must not allocate, lock, or use
//! libc. All such code is in [`ttd_without_baton`]. The other raw system calls, and the rest of the
//! `unsafe`, are in [`raw`].

mod cpuid;
mod descriptors;
mod failure;
mod fuse;
mod inbox;
mod inputs;
mod journal;
mod limits;
mod load;
mod memory;
mod procfs;
mod random_and_clock;
mod raw;
mod signals;
mod states;
mod streams;
mod syscall;
mod tasks;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use ttd_engine::{Cpu, Engine, GuestFault, Stop, XsaveFeatures, flag, is_repeated};
use ttd_trace_format::{CpuModel, Ending, EventKind, ImageId, SignalCause, Span, ThreadId};
pub(crate) use ttd_without_baton::signals::die_of;
use ttd_without_baton::{ThreadSlot, work};

use self::descriptors::Descriptors;
pub(crate) use self::descriptors::hide;
use self::failure::fail;
use self::journal::Journal;
use self::limits::Limits;
use self::memory::{Layout, Scratch};
use self::random_and_clock::RandomAndClock;
use self::raw::tasks::Held;
use self::signals::{Dispositions, ThreadSignals};
use self::states::States;
use self::tasks::{Poll, Scheduler, TaskTable, WaitHistory};
use crate::link::{Handoff, Invocation, Settings};

/// Everything that the threads of an image share.
struct Runtime {
    settings: Settings,
    image: ImageId,
    /// The process that the image belongs to. `vfork` children share it for a while.
    owner: ThreadId,
    engine: Engine,
    journal: Journal,
    layout: Layout,
    task_table: TaskTable,
    scheduler: Scheduler,
    states: States,
    identity: procfs::Identity,
    cpuid: cpuid::Cpuid,
    random_and_clock: RandomAndClock,
    /// Its program is likely to be executed again in this run.
    will_run_again: bool,
    /// It has set a POSIX timer, which may yet end any wait.
    has_timers: bool,
    /// The pages that hold its links of robust locks; see `tasks::robust_locks`.
    robust_link_pages: Vec<Span>,
    /// The threads that are in a call that writes a standard stream.
    writers: Vec<ThreadId>,
}

struct Task {
    cpu: Cpu,
    rt: Held,
    id: ThreadId,
    process: ThreadId,
    thread_slot: &'static ThreadSlot,
    /// The encoded effects of the event under way.
    effects: Vec<u8>,
    scratch: Scratch,
    signals: ThreadSignals,
    dispositions: Rc<RefCell<Dispositions>>,
    descriptors: Rc<RefCell<Descriptors>>,
    limits: Rc<RefCell<Limits>>,
    /// The instruction at `pc` is a repeated one that faulted part of the way through.
    amid_repeat: bool,
    /// Instructions to run one by one before giving the baton up.
    steps_before_yield: u32,
    waits: WaitHistory,
    /// The arguments of an `execve` under way, kept where a `vfork` parent can free them.
    invocation: Option<Invocation>,
}

/// If this process was started as a runtime, runs the program and never returns. Call it first.
pub fn run_if_runtime() {
    let Some((handoff, environment)) = Handoff::received() else { return };
    std::panic::set_hook(Box::new(|panic| fail(format_args!("a bug in ttd: {panic}"))));
    match Task::first(&handoff) {
        Ok(task) => {
            let task = Box::leak(Box::new(task));
            task.start(handoff, environment);
            task.run()
        }
        Err(error) => failure::fail_to_start(handoff.socket, error),
    }
}

impl Task {
    fn first(handoff: &Handoff) -> Result<Self, Box<dyn std::error::Error>> {
        let mut engine = Engine::new()?;
        engine.code_versions = Some(Vec::new());
        engine.note_features();
        engine.stop_after_pauses();
        engine.stop_at_flag_reads();
        inbox::create()?;
        if handoff.settings.cpu == CpuModel::Native {
            engine.features = XsaveFeatures::AVX512;
        }
        let thread_slot = ThreadSlot::allocate()?;
        thread_slot.take_up()?;
        let limits = Limits::inherited(handoff.limits);
        let (journal, offer) = Journal::connect(handoff.socket, &handoff.settings)?;
        if let Some(saved_cache) = offer.saved_cache {
            raw::engine::inherit(&mut engine, &saved_cache.into());
        }
        let owner = ThreadId(std::process::id());
        let runtime = Runtime {
            settings: handoff.settings,
            image: handoff.image,
            owner,
            cpuid: cpuid::Cpuid::new(handoff.settings.cpu, engine.features),
            random_and_clock: RandomAndClock::new(&journal.shared_state, handoff.ancestry),
            states: States::new(!journal.shared_state.has_started.load(Relaxed)),
            engine,
            journal,
            layout: Layout::default(),
            task_table: TaskTable::of_one(owner, thread_slot),
            scheduler: Scheduler::new(handoff.settings.chaos_seed, handoff.image),
            identity: procfs::Identity::default(),
            will_run_again: offer.will_run_again,
            has_timers: false,
            robust_link_pages: Vec::new(),
            writers: Vec::new(),
        };
        Ok(Self {
            cpu: Cpu::default(),
            rt: Held::new(runtime),
            id: owner,
            process: owner,
            thread_slot,
            effects: Vec::new(),
            scratch: Scratch::default(),
            signals: ThreadSignals::new(handoff.signal_mask),
            dispositions: Rc::new(Dispositions::install(handoff.ignored_signals).into()),
            descriptors: Rc::new(Descriptors::new(handoff).into()),
            limits: Rc::new(limits.into()),
            amid_repeat: false,
            steps_before_yield: 0,
            waits: WaitHistory::default(),
            invocation: None,
        })
    }

    fn run(&mut self) -> ! {
        self.apply_signal_mask();
        loop {
            self.stand_by_if_ending();
            // Signals that are unblocked together get their frames one upon another.
            while self.has_signals() {
                self.deliver_signals();
            }
            self.take_writes_from_inbox();
            if self.rt.engine.tick() >= self.rt.states.next_look {
                self.store_state_if_due();
            }
            let trapping = self.cpu.flags & flag::TRAP != 0;
            let stepping = trapping || self.steps_before_yield > 0;
            let rt = &mut *self.rt;
            let now = rt.engine.tick();
            let budget = rt.scheduler.budget(now).min(rt.journal.budget(now));
            let mut stop = match stepping {
                true if rt.engine.meets_probe(&self.cpu) => Stop::Probe,
                true => rt.engine.step(&mut self.cpu),
                false => rt.engine.run(&mut self.cpu, budget),
            };
            self.amid_repeat = false;
            self.note_partial_repeat(stop);
            if self.open_for_fault(&mut stop) {
                continue;
            }
            if self.touches_shared_memory(stop) {
                stop = self.step_on_shared_memory();
                self.note_partial_repeat(stop);
                if self.open_for_fault(&mut stop) {
                    continue;
                }
            }
            match stop {
                Stop::Syscall => {
                    self.store_state_before_call();
                    self.system_call()
                }
                Stop::Input(kind) => self.read_input(kind),
                Stop::ReadsFlags => self.commit(self.moment(), EventKind::MemoryChanged),
                Stop::Tick => self.pause_between_ticks(),
                Stop::Paused => self.note_poll(Poll::Pause),
                Stop::Stepped if trapping => {
                    self.raise(GuestFault::debug(self.cpu.pc, true), SignalCause::Sent)
                }
                Stop::Stepped if stepping => self.count_step(),
                Stop::Stepped | Stop::SharedAccess => {}
                Stop::Probe => self.start_recording_here(),
                Stop::SharedCode => self.refresh_shared_code(),
                Stop::Fault(fault) => self.guest_fault(fault),
                Stop::Trap { fault, next } => self.raise(fault, SignalCause::Trap { next }),
                Stop::Unsupported(what) => self.give_up(what),
            }
        }
    }

    fn note_partial_repeat(&mut self, stop: Stop) {
        if matches!(stop, Stop::Fault(_)) {
            self.amid_repeat =
                self.rt.engine.instruction_at(self.cpu.pc).is_ok_and(|found| is_repeated(&found));
        }
    }

    fn guest_fault(&mut self, fault: GuestFault) {
        const VSYSCALL_PAGE: u64 = 0xffff_ffff_ff60_0000;
        if self.cpu.pc.page_start().0 == VSYSCALL_PAGE {
            self.give_up("a call to the obsolete vsyscall page");
        }
        self.store_final_state();
        self.raise(fault, SignalCause::Fault);
    }

    /// Ends the process at something that cannot be recorded.
    fn give_up(&mut self, what: &str) -> ! {
        self.damage(format!(
            "the program was stopped at {}: {what} cannot be recorded",
            self.cpu.pc
        ));
        self.stop_serving();
        self.halt(Ending::Unsupported)
    }

    fn halt(&mut self, ending: Ending) -> ! {
        self.prepare_to_end(ending);
        self.commit(self.moment(), EventKind::Halt);
        self.end_process(work::exit_as_failed())
    }
}
