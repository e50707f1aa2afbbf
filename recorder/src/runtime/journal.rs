//! Writes what an image logs to its link. Every event goes out at once, with the branches before
//! it, so the supervisor has all up to the last event however the process ends.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use ttd_engine::{MemoryScanner, reg};
use ttd_trace_format::{
    Address, ChunkEnd, Effect, Event, EventKind, ImageId, Item, ThreadId, Tick, fits_one_event,
    split_effects,
};
use ttd_without_baton::failure;

use super::limits::with_room;
use super::{Runtime, Task, raw};
use crate::link::{
    self, Close, FileIdentity, Message, Note, Progress, RawCall, Ring, Settings, SharedState,
};

/// With fewer than this unanswered, a send never waits. One that did would make the kernel signal
/// the socket's owner when room came, and that signal is SIGKILL.
const MESSAGES_IN_FLIGHT: u32 = 8;

/// The most ticks in one record. At 14 bytes each at worst, they leave a chunk within its limit.
const TICKS_IN_RECORD: u64 = 1 << 21;

pub struct Journal {
    pub ring: Ring,
    /// A call that writes a stream keeps a reference while it is without the baton.
    pub shared_state: Rc<SharedState>,
    sent: u32,
    rung_at: u64,
    /// The clock at the last record. In a forked child it is 0 until the first.
    handed_over: Tick,
    new_targets: Vec<u8>,
    checksum: Option<MemoryScanner>,
    /// Events to let pass before the next checksum, which keeps large programs testable.
    checksum_rest: u64,
}

/// A thread's state before an event.
#[derive(Clone, Copy)]
pub struct Moment {
    pub thread: ThreadId,
    pub pc: Address,
    flags: u16,
    registers: u32,
    repeats_left: Option<u64>,
}

/// What an image is told of the others of its program.
pub struct CacheOffer {
    pub will_run_again: bool,
    pub saved_cache: Option<OwnedFd>,
}

/// The supervisor counts its welcome as the first message that it has dealt with, once that is wholly sent.
const WELCOME: u32 = 1;

impl Journal {
    pub fn connect(socket: RawFd, settings: &Settings) -> io::Result<(Self, CacheOffer)> {
        let ended = || io::Error::other("the recording has ended");
        let welcome = with_room(|| link::receive(socket))?.ok_or_else(ended)?;
        let mut descriptors = welcome.descriptors.into_iter();
        let (ring, shared_state) = descriptors.next().zip(descriptors.next()).ok_or_else(ended)?;
        let will_run_again = matches!(welcome.message, Message::Welcome { will_run_again: true });
        // The welcome can be read before its sender has told the socket's owner of it, which would then kill this process.
        let ring = Ring::map(ring.as_fd())?;
        while !ring.await_answers_briefly(WELCOME) {
            if raw::descriptors::is_ready(socket, libc::POLLIN) {
                return Err(ended());
            }
        }
        // The supervisor sends nothing more, so the only news on the socket will be that it has
        // died. No recorded process outlives it.
        raw::descriptors::set_close_on_exec(socket);
        raw::descriptors::set_async_signal(socket, libc::SIGKILL);
        raw::descriptors::set_status_flags(socket, libc::O_ASYNC);
        let mut journal = Self {
            ring,
            shared_state: Rc::new(SharedState::map(shared_state.as_fd())?),
            sent: WELCOME,
            rung_at: 0,
            handed_over: Tick(0),
            new_targets: Vec::new(),
            checksum: settings.checksum_memory.then(MemoryScanner::for_this_machine),
            checksum_rest: 0,
        };
        raw::process::report_failure_to(&journal.shared_state);
        // This tells the supervisor which process it is.
        journal.send(socket, &Message::Doorbell, &[]);
        Ok((journal, CacheOffer { will_run_again, saved_cache: descriptors.next() }))
    }

    pub fn send(&mut self, socket: RawFd, message: &Message, descriptors: &[RawFd]) {
        send(&self.ring, &mut self.sent, socket, message, descriptors);
    }

    /// How many more ticks may pass before the branches must be handed over.
    #[inline]
    pub fn budget(&self, now: Tick) -> u64 {
        TICKS_IN_RECORD.saturating_sub(now - self.handed_over)
    }

    /// Waits until the supervisor has dealt with every message so far.
    pub fn await_answers(&self) {
        self.ring.await_answers(self.sent);
    }

    #[inline]
    pub fn next_sequence(&self) -> u64 {
        // Until a second image is announced nothing else counts, and a locked add is not cheap.
        if self.shared_state.images.load(Relaxed) > 0 {
            return self.shared_state.sequence.fetch_add(1, Relaxed);
        }
        let next = self.shared_state.sequence.load(Relaxed);
        self.shared_state.sequence.store(next + 1, Relaxed);
        next
    }

    pub fn has_handed_over(&self, now: Tick) -> bool {
        self.handed_over == now
    }

    fn note(&mut self, socket: RawFd, note: &Note, attached: &[u8]) {
        note.write(attached, &self.ring, || make_room(&self.ring, &mut self.sent, socket));
    }
}

fn send(ring: &Ring, sent: &mut u32, socket: RawFd, message: &Message, descriptors: &[RawFd]) {
    ring.await_answers(sent.wrapping_sub(MESSAGES_IN_FLIGHT));
    if link::send(socket, message, descriptors).is_err() {
        failure::exit();
    }
    *sent = sent.wrapping_add(1);
}

fn make_room(ring: &Ring, sent: &mut u32, socket: RawFd) {
    send(ring, sent, socket, &Message::Doorbell, &[]);
    ring.await_answers(*sent);
}

impl Task {
    #[inline(always)]
    pub(super) fn moment(&self) -> Moment {
        Moment {
            thread: self.id,
            pc: self.cpu.pc,
            flags: self.cpu.flags as u16,
            registers: self.cpu.digest(),
            repeats_left: self.amid_repeat.then_some(self.cpu.general[reg::RCX]),
        }
    }

    #[inline]
    pub(super) fn effect(&mut self, effect: Effect<'_>) {
        Item::Effect(effect).append_to(&mut self.effects);
    }

    /// Logs an event with the effects gathered so far. The guest goes on from the present `pc`.
    #[inline(always)]
    pub(super) fn commit(&mut self, before: Moment, kind: EventKind) {
        let before =
            if fits_one_event(&self.effects) { before } else { self.commit_excess(before) };
        let Moment { thread, pc, flags, registers, repeats_left } = before;
        let rt = &mut *self.rt;
        let memory = rt.checksum_memory(kind);
        let (tick, resume) = (rt.engine.tick(), self.cpu.pc);
        let event =
            Event { tick, thread, pc, resume, flags, registers, repeats_left, memory, kind };
        let close = RawCall::of(&event).map_or(Close::Encoded, Close::Call);
        if let Close::Encoded = close {
            Item::Event(event).append_to(&mut self.effects);
        }
        rt.engine.count_event();
        self.amid_repeat = false;
        self.hand_over(close);
    }

    /// Logs the effects that the event under way has no room for, as events ahead of it.
    #[cold]
    fn commit_excess(&mut self, mut before: Moment) -> Moment {
        let all = std::mem::take(&mut self.effects);
        let rest = split_effects(&all, |mut effects| {
            let Moment { thread, pc, flags, registers, .. } = before;
            let (tick, resume, kind) = (self.rt.engine.tick(), pc, EventKind::MemoryChanged);
            let (repeats_left, memory) = (before.repeats_left.take(), None);
            let event =
                Event { tick, thread, pc, resume, flags, registers, repeats_left, memory, kind };
            Item::Event(event).append_to(&mut effects);
            self.effects = effects;
            self.rt.engine.count_event();
            self.hand_over(Close::Encoded);
        });
        self.effects = rest;
        before
    }

    /// Logs what `change` does as an event of its own, ahead of any that is under way.
    pub(super) fn commit_change<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        let under_way = std::mem::take(&mut self.effects);
        let result = change(self);
        if !self.effects.is_empty() {
            self.commit(self.moment(), EventKind::MemoryChanged);
        }
        self.effects = under_way;
        result
    }

    /// Hands over the branches up to here, where the guest is about to tick or to fork.
    pub(super) fn commit_branches(&mut self) {
        let under_way = std::mem::take(&mut self.effects);
        self.hand_over(Close::Pause(ChunkEnd { pc: self.cpu.pc, registers: self.cpu.digest() }));
        self.effects = under_way;
    }

    #[inline(always)]
    fn hand_over(&mut self, close: Close) {
        let socket = self.socket();
        let Runtime { engine, journal, .. } = &mut *self.rt;
        if let Some(versions) =
            engine.code_versions.as_mut().filter(|versions| !versions.is_empty())
        {
            versions.drain(..).for_each(|version| journal.note(socket, &Note::Code(version), &[]));
        }
        while let Some(feature) = engine.new_features.pop() {
            journal.note(socket, &Note::Feature(feature.name().into()), &[]);
        }
        engine.hand_over_branches(
            #[inline(always)]
            |branches, targets| {
                if branches.ticks == 0 {
                    return;
                }
                for target in &branches.new_targets {
                    journal.new_targets.extend_from_slice(&target.0.to_le_bytes());
                }
                let progress = Progress {
                    ticks: branches.ticks as u32,
                    outcomes: &branches.outcomes,
                    targets,
                    new_targets: &journal.new_targets,
                    items: &self.effects,
                    close,
                };
                progress
                    .write(&journal.ring, || make_room(&journal.ring, &mut journal.sent, socket));
            },
        );
        journal.handed_over = engine.tick();
        journal.new_targets.clear();
        self.effects.clear();
        self.effects.shrink_to(1 << 20);
        // The supervisor keeps up with a busy image unasked, and waking it costs the guest's time.
        let (ring, enough) = (&journal.ring, journal.ring.capacity() / 4);
        if ring.written() - journal.rung_at > enough && ring.unread() > enough {
            journal.rung_at = ring.written();
            journal.send(socket, &Message::Doorbell, &[]);
        }
    }

    pub(super) fn note(&mut self, note: &Note) {
        self.note_with(note, &[]);
    }

    pub(super) fn note_with(&mut self, note: &Note, attached: &[u8]) {
        let socket = self.socket();
        self.rt.journal.note(socket, note, attached);
    }

    pub(super) fn send(&mut self, message: &Message, descriptors: &[RawFd]) {
        let socket = self.socket();
        self.rt.journal.send(socket, message, descriptors);
    }

    /// Tells the user, once a run, of something that is not as it would be natively.
    pub(super) fn warn(&mut self, text: String) {
        self.note(&Note::Warning(text));
        self.send(&Message::Doorbell, &[]);
    }

    /// As [`Self::warn`], for something that the trace will lack. The recording then fails.
    pub(super) fn damage(&mut self, text: String) {
        self.note(&Note::Damage(text));
        self.send(&Message::Doorbell, &[]);
    }

    /// Asks the supervisor to expect another image, and returns its id and its socket.
    pub(super) fn announce_image(
        &mut self,
        program: Option<FileIdentity>,
    ) -> io::Result<(ImageId, RawFd)> {
        let (theirs, ours): (OwnedFd, OwnedFd) = with_room(link::socket_pair)?;
        let socket = super::descriptors::hide(ours.as_raw_fd())?;
        self.send(&Message::NewImage(program), &[theirs.as_raw_fd()]);
        Ok((ImageId(self.rt.journal.shared_state.images.fetch_add(1, Relaxed) + 1), socket))
    }
}

impl Runtime {
    #[inline]
    fn checksum_memory(&mut self, kind: EventKind) -> Option<u64> {
        /// The pages that each event pays for.
        const ALLOWANCE: u64 = 64;
        let checksum = self.journal.checksum?;
        let ends = match kind {
            EventKind::Syscall { number, .. } => i64::from(number) == libc::SYS_exit_group,
            _ => matches!(kind, EventKind::Exec { .. } | EventKind::Halt),
        };
        if self.journal.checksum_rest > 0 && !ends {
            self.journal.checksum_rest -= 1;
            return None;
        }
        let (sum, work) = checksum.checksum(&self.engine.space.mappings);
        self.journal.checksum_rest = work / ALLOWANCE;
        Some(sum)
    }
}
