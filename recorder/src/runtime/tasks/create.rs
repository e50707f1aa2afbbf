//! `clone` and its kin. A child that shares memory is another task of this image; any other child
//! begins an image of its own.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use ttd_engine::host::Errno;
use ttd_engine::reg;
use ttd_syscalls::Sysno;
use ttd_trace_format::{Address, Creator, Effect, Origin, Register, ThreadId};
use ttd_without_baton::ThreadSlot;
use ttd_without_baton::baton::{self, turn};

use super::task_table::Member;
use super::{Scheduler, TaskTable, WaitHistory};
use crate::link::Note;
use crate::runtime::journal::Journal;
use crate::runtime::memory::Scratch;
use crate::runtime::random_and_clock::RandomAndClock;
use crate::runtime::raw::{descriptors, tasks};
use crate::runtime::syscall::Call;
use crate::runtime::{Task, failure};

const CLONE_CLEAR_SIGHAND: u64 = 1 << 32;

#[derive(Clone, Copy, Default)]
struct Request {
    /// With the exit signal in the low byte.
    flags: u64,
    stack: Address,
    pidfd: Address,
    parent_tid: Address,
    child_tid: Address,
    tls: Address,
}

impl Request {
    fn has(&self, flag: i32) -> bool {
        self.flags & u64::from(flag as u32) != 0
    }
}

impl Task {
    /// Logs the call itself, because the parent may have to wait after it.
    pub(in crate::runtime) fn create_task(&mut self, call: &Call) {
        let created = self.read_request(call).and_then(|request| {
            self.hold_off_signals()?;
            if !request.has(libc::CLONE_FILES) {
                self.descriptors.borrow_mut().share_all();
            }
            let created = match request.has(libc::CLONE_VM) {
                true => self.spawn(request).map(|(id, thread_slot)| {
                    (id, request.has(libc::CLONE_VFORK).then_some(thread_slot))
                }),
                false => self.fork(request).map(|id| (id, None)),
            };
            self.apply_signal_mask();
            created
        });
        self.complete(call, created.map(|(id, _)| id.0.into()));
        match created {
            Ok((child, Some(thread_slot))) => self.await_vfork_child(child, thread_slot),
            Ok((_, None)) => self.invite_mischief(true),
            Err(_) => {}
        }
    }

    fn read_request(&mut self, call: &Call) -> Result<Request, Errno> {
        let [first, second, third, fourth, fifth, _] = call.arguments.map(Address);
        let exit_signal = libc::SIGCHLD as u64;
        Ok(match call.name {
            Sysno::fork => Request { flags: exit_signal, ..Request::default() },
            Sysno::vfork => Request {
                flags: (libc::CLONE_VM | libc::CLONE_VFORK) as u64 | exit_signal,
                ..Request::default()
            },
            Sysno::clone => {
                let flags = u64::from(first.0 as u32);
                Request {
                    flags,
                    stack: second,
                    pidfd: third,
                    parent_tid: third,
                    child_tid: fourth,
                    tls: fifth,
                }
            }
            _ if second.0 < 64 => return Err(Errno(libc::EINVAL)),
            _ => {
                let [flags, pidfd, child_tid, parent_tid, signal, stack, length, tls] =
                    self.read_words(first)?;
                let chooses_ids = second.0 >= 80 && self.read_words(first + 72)? != [0];
                if chooses_ids || flags & !CLONE_CLEAR_SIGHAND & !0xffff_ff00 != 0 {
                    self.warn("clone3 with chosen ids, a cgroup or a time namespace was refused with ENOSYS".into());
                    return Err(Errno(libc::ENOSYS));
                }
                let [stack, pidfd, parent_tid, child_tid, tls] =
                    [stack.wrapping_add(length), pidfd, parent_tid, child_tid, tls].map(Address);
                Request { flags: flags | signal & 0xff, stack, pidfd, parent_tid, child_tid, tls }
            }
        })
    }

    /// Writes what the kernel tells the parent.
    fn report_child(&mut self, request: Request, child: ThreadId, pidfd: i32) {
        if request.has(libc::CLONE_PIDFD) {
            let _ = self.write_guest(request.pidfd, &pidfd.to_le_bytes());
        }
        if request.has(libc::CLONE_PARENT_SETTID) {
            let _ = self.write_guest(request.parent_tid, &child.0.to_le_bytes());
        }
    }

    fn spawn(&mut self, request: Request) -> Result<(ThreadId, &'static ThreadSlot), Errno> {
        fn inherit<T: Clone>(value: &Rc<T>, shared: bool) -> Rc<T> {
            if shared { value.clone() } else { Rc::new(T::clone(value)) }
        }
        let is_thread = request.has(libc::CLONE_THREAD);
        let stack =
            if request.stack == Address(0) { self.cpu.stack_pointer() } else { request.stack };
        let fs_base = if request.has(libc::CLONE_SETTLS) { request.tls } else { self.cpu.fs_base };
        let mut after_call = self.cpu.clone();
        after_call.finish_syscall(0);
        let thread_slot = self.rt.task_table.vacant_thread_slot()?;
        let task = Box::new(Self {
            cpu: after_call.spawned(stack, fs_base),
            rt: self.rt.for_new_thread(),
            id: ThreadId(0),
            process: self.process,
            thread_slot,
            effects: Vec::new(),
            scratch: Scratch::default(),
            signals: self.signals.for_child(request.has(libc::CLONE_VFORK)),
            dispositions: inherit(&self.dispositions, request.has(libc::CLONE_SIGHAND)),
            descriptors: inherit(&self.descriptors, request.has(libc::CLONE_FILES)),
            limits: inherit(&self.limits, is_thread),
            amid_repeat: false,
            steps_before_yield: 0,
            waits: WaitHistory::default(),
            invocation: None,
        });
        let cpu = Box::new(task.cpu.clone());
        thread_slot.turn.store(turn::WAITING, Relaxed);
        thread_slot.occupied.store(1, Relaxed);
        baton::set_sharer(thread_slot, !is_thread || !self.owns_image());
        let is_own_child = !is_thread && !request.has(libc::CLONE_PARENT | libc::CLONE_NEWPID);
        thread_slot.depends_on.store(if is_own_child { self.process.0 } else { 0 }, Relaxed);

        // The parent of a `vfork` child waits in `await_vfork_child`, once this call is logged.
        let flags = request.flags as u32 & !(libc::CLONE_VFORK as u32);
        let mut pidfd = -1;
        let clears_handlers = request.flags & CLONE_CLEAR_SIGHAND != 0;
        let started = tasks::start_thread(flags, task, &mut pidfd, clears_handlers);
        let (id, task) = started.map_err(|(errno, task)| {
            baton::set_sharer(thread_slot, false);
            drop(task);
            errno
        })?;

        let process = if is_thread { self.process } else { id };
        let mut member = Member::new(process, thread_slot, Some(task));
        if request.has(libc::CLONE_CHILD_CLEARTID) {
            member.cleared_word = request.child_tid;
        }
        member.cpu = cpu;
        self.rt.task_table.members.insert(id, member);
        self.rt.scheduler.add(thread_slot);
        self.plan_next_look();

        self.note(&if is_thread { Note::NewThread } else { Note::NewSharer(id) });
        self.effect(Effect::Spawn { thread: id, process, stack, fs_base });
        self.report_child(request, id, pidfd);
        if request.has(libc::CLONE_CHILD_SETTID) {
            let _ = self.write_guest(request.child_tid, &id.0.to_le_bytes());
        }
        Ok((id, thread_slot))
    }

    /// Returns 0 in the child.
    fn fork(&mut self, request: Request) -> Result<ThreadId, Errno> {
        if request.has(libc::CLONE_FILES) {
            self.warn(
                "clone with shared descriptors and separate memory was refused with EINVAL".into(),
            );
            return Err(Errno(libc::EINVAL));
        }
        self.commit_branches();
        let (image, socket) = self.announce_image(None)?;
        let ancestry = self.rt.random_and_clock.next_child();
        let mut pidfd = -1;
        let forked = tasks::fork(request.flags as u32, &mut pidfd);
        if forked != Ok(0) {
            descriptors::close(socket);
            let child = ThreadId(forked? as u32);
            self.effect(Effect::Fork { image });
            self.report_child(request, child, pidfd);
            return Ok(child);
        }

        let creator =
            Creator { image: self.rt.image, thread: self.id, tick: self.rt.engine.tick() };
        descriptors::close(std::mem::replace(&mut self.descriptors.borrow_mut().socket, socket));
        let id = ThreadId(std::process::id());
        (self.id, self.process) = (id, id);
        self.signals = self.signals.for_child(true);
        baton::forget_others(self.thread_slot);
        self.thread_slot.depends_on.store(0, Relaxed);
        let rt = &mut *self.rt;
        rt.journal =
            Journal::connect(socket, &rt.settings).unwrap_or_else(|error| failure::fail(error)).0;
        rt.will_run_again = false;
        rt.random_and_clock = RandomAndClock::new(&rt.journal.shared_state, ancestry);
        (rt.image, rt.owner) = (image, id);
        rt.task_table = TaskTable::of_one(id, self.thread_slot);
        rt.writers.clear();
        rt.states = rt.states.for_copy(rt.settings.state_spacing);
        rt.scheduler = Scheduler::new(rt.settings.chaos_seed, image);
        let (program, arguments) = (rt.identity.program.clone(), rt.identity.arguments.clone());
        self.note(&Note::Start {
            image,
            origin: Origin::Fork(creator),
            process: id,
            program,
            arguments,
            starts_late: self.rt.states.is_awaited,
        });

        self.carry_on();
        self.follow_fork_advice();
        if request.flags & CLONE_CLEAR_SIGHAND != 0 {
            self.clear_handlers();
        }
        if request.stack != Address(0) {
            self.set_register(Register(reg::RSP as u8), request.stack.0);
        }
        if request.has(libc::CLONE_SETTLS) {
            self.set_register(Register::FS_BASE, request.tls.0);
        }
        if request.has(libc::CLONE_CHILD_SETTID) {
            let _ = self.write_guest(request.child_tid, &id.0.to_le_bytes());
        }
        if let Some(member) =
            self.rt.task_table.get(id).filter(|_| request.has(libc::CLONE_CHILD_CLEARTID))
        {
            member.cleared_word = request.child_tid;
        }
        Ok(ThreadId(0))
    }

    /// What a thread that [`Self::spawn`] made does once it has the baton.
    pub(in crate::runtime) fn run_new_thread(&mut self, clears_handlers: bool) -> ! {
        self.begin_turn();
        if clears_handlers {
            self.clear_handlers();
        }
        self.run()
    }

    fn clear_handlers(&mut self) {
        let ignored = self.dispositions.borrow().ignored();
        self.dispositions.borrow_mut().reset(ignored);
    }
}
