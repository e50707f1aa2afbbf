//! The end of a thread or a process. What the kernel would then write to memory is written here,
//! with the baton held, so that it is logged.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use ttd_engine::host::{self, Errno};
use ttd_syscalls::Waits;
use ttd_trace_format::{Address, Effect, Ending, ThreadId};
use ttd_without_baton::failure::RECORDER_FAILED;
use ttd_without_baton::futex::wake;
use ttd_without_baton::signals::{self, Recipient};
use ttd_without_baton::work::{self, Work, sleep, wait};

use crate::link::Note;
use crate::runtime::Task;
use crate::runtime::syscall::Call;

/// How long a process waits for children that share its memory to execute a program.
const SHARER_PATIENCE: Duration = Duration::from_secs(2);
const WRITER_PATIENCE: Duration = Duration::from_millis(20);

/// The thread that is ending the image's own process, or 0.
static ENDING_THREAD: AtomicU32 = AtomicU32::new(0);

impl Task {
    /// `exit`, or with `whole_process` `exit_group`. Returns only if a signal must come first.
    pub(in crate::runtime) fn exit(&mut self, call: &Call, whole_process: bool) {
        if self.hold_off_signals().is_err() {
            return;
        }
        let status = call.arguments[0] as u8;
        if whole_process || self.threads_of_process().len() == 1 {
            self.prepare_to_end(Ending::Exited(status));
            self.complete(call, Ok(0));
            self.save_cache();
            self.end_process(work::exit(status, whole_process));
        }
        self.retire_thread(self.id);
        self.complete(call, Ok(0));
        self.publish_stuck();
        self.leave(work::exit(status, false))
    }

    fn threads_of_process(&self) -> Vec<ThreadId> {
        let members = self.rt.task_table.members.iter();
        members.filter(|(_, member)| member.process == self.process).map(|(id, _)| *id).collect()
    }

    pub(in crate::runtime) fn owns_image(&self) -> bool {
        self.process == self.rt.owner
    }

    /// Call before logging the event that ends the process, and [`Self::end_process`] after it.
    pub(in crate::runtime) fn prepare_to_end(&mut self, ending: Ending) {
        if !self.owns_image() {
            return self.retire_thread(self.id);
        }
        self.wind_up_image(true);
        self.note(&Note::Ending(ending));
    }

    /// What must be done before the image's memory goes, by `exit` or by `execve`.
    /// Unless that is `certain`, [`Self::carry_on`] takes it back.
    pub(super) fn wind_up_image(&mut self, certain: bool) {
        ENDING_THREAD.store(self.id.0, Relaxed);
        self.await_writers(certain);
        self.await_sharers();
        self.check_mapped_files(None);
        // Only locks in shared memory matter now, and writes there are not logged.
        if !self.rt.engine.space.shared.is_empty() {
            for thread in self.threads_of_process() {
                self.abandon_robust_locks(thread);
            }
        }
    }

    pub(super) fn carry_on(&self) {
        if self.owns_image() {
            ENDING_THREAD.store(0, Relaxed);
            wake(&ENDING_THREAD);
        }
    }

    /// Keeps this thread from running guest code while another is ending the process.
    #[inline]
    pub(in crate::runtime) fn stand_by_if_ending(&mut self) {
        while let ending @ 1.. = ENDING_THREAD.load(Relaxed)
            && self.owns_image()
        {
            self.without_baton(None, Waits::Usually, wait(&ENDING_THREAD, ending, None));
        }
    }

    /// Output that the kernel has taken from another thread is logged only when that thread has the
    /// baton again. One that waits for room in a pipe is interrupted, to report what it has written.
    fn await_writers(&mut self, may_interrupt: bool) {
        let started = Instant::now();
        while !self.rt.writers.is_empty() && started.elapsed() < SHARER_PATIENCE {
            if started.elapsed() > WRITER_PATIENCE {
                if !may_interrupt {
                    return;
                }
                for writer in &self.rt.writers {
                    // The thread catches the signal, and stands by.
                    let (process, thread) = (self.process.0 as i32, writer.0 as i32);
                    let _ =
                        signals::send(Recipient::ThreadOfProcess { process, thread }, libc::SIGBUS);
                }
            }
            self.without_baton(None, Waits::Usually, sleep(Duration::from_micros(200)));
        }
    }

    /// `die` must end the process.
    pub(in crate::runtime) fn end_process<T>(&mut self, die: Work<impl FnOnce() -> T>) -> ! {
        if !self.owns_image() {
            self.leave(die);
        }
        die.run();
        host::exit(RECORDER_FAILED)
    }

    /// Another process that shares this memory could never get the baton once this one is gone.
    fn await_sharers(&mut self) {
        let sharers = |task: &Self| -> Vec<ThreadId> {
            let members =
                task.rt.task_table.members.values().filter(|member| member.process != task.process);
            let present = members.filter(|member| member.thread_slot.occupied.load(Acquire) != 0);
            present.map(|member| member.process).collect()
        };
        let started = Instant::now();
        while !sharers(self).is_empty() && started.elapsed() < SHARER_PATIENCE {
            self.without_baton(None, Waits::Usually, sleep(Duration::from_millis(1)));
        }
        for process in sharers(self) {
            self.damage("a process that shares its parent's memory cannot outlive it while it is recorded, and was ended with it".into());
            let _ = signals::send(Recipient::Process(process.0 as i32), libc::SIGKILL);
        }
    }

    pub(super) fn retire_thread(&mut self, thread: ThreadId) {
        self.abandon_robust_locks(thread);
        let word = self.rt.task_table.get(thread).map_or(Address(0), |member| member.cleared_word);
        if word != Address(0) && self.write_guest(word, &[0; 4]).is_ok() {
            self.wake_futex(word, 1);
        }
        self.rt.task_table.remove(thread);
        self.effect(Effect::Gone { thread });
    }

    pub(in crate::runtime) fn set_tid_address(&mut self, word: Address) -> u64 {
        let id = self.id;
        if let Some(member) = self.rt.task_table.get(id) {
            member.cleared_word = word;
        }
        id.0.into()
    }

    pub(in crate::runtime) fn get_tid_address(&mut self, to: Address) -> Result<u64, Errno> {
        let id = self.id;
        let word = self.rt.task_table.get(id).map_or(0, |member| member.cleared_word.0);
        self.write_guest(to, &word.to_le_bytes()).map(|()| 0)
    }
}
