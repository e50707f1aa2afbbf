//! Steps and continues, in both directions, and the stops that gdb is told of.
//!
//! To get past a breakpoint gdb removes it and steps that thread *alone*, and it aborts if another
//! thread then reports a stop. But in a replay the others do whatever they did. So such a step
//! ignores them, and the continue that follows searches again from where the step began.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};

use ttd_replayer::recording::describe_ending;
use ttd_replayer::session::{
    Direction, ReplayProgress, Session, SessionError, Step, StopReason, Stopped, Stops, Undecided,
    WatchKind,
};
use ttd_trace_format::{Address, Position, ThreadId, Tick};

use super::signals::{self, Signal};
use super::{Answer, GdbSession, Refusal, packet};

#[derive(Default)]
pub struct ResumeState {
    /// Where `monitor goto` has asked the next move to end.
    pub jump: Option<Jump>,
    /// A stop that waits while gdb reads a new list of libraries.
    deferred: Option<Vec<u8>>,
    /// Of the last move.
    heading: Option<Direction>,
    /// Where the last move began, if it may have passed over other threads' stops.
    unsearched: Option<(Position, Direction)>,
    /// The position of the last signal that gdb knows of.
    announced: Option<Position>,
    /// The conditions that had no value in the present move.
    undecided: Option<Undecided>,
}

#[derive(Clone, Copy)]
pub struct Jump {
    pub position: Position,
    pub thread: ThreadId,
    /// Of the frame that the moment is about.
    pub frame_pc: Address,
}

impl ResumeState {
    pub fn starting_in(session: &Session) -> Self {
        Self { announced: known_on_arrival(session), ..Self::default() }
    }
}

/// The signal that ends a recording needs no stop. Any other at the cursor is yet to come.
fn known_on_arrival(session: &Session) -> Option<Position> {
    Some(session.position()).filter(|&here| here == session.end())
}

#[derive(Clone, Copy)]
struct Move {
    direction: Direction,
    is_step: bool,
    thread: ThreadId,
    /// gdb takes all other threads to be standing still.
    is_alone: bool,
}

impl GdbSession<'_> {
    pub(super) fn resume_plainly(&mut self, is_step: bool, direction: Direction) -> Answer {
        let thread = self.resumed.unwrap_or(self.inspected);
        Ok(self.resume(Move { direction, is_step, thread, is_alone: self.resumed.is_some() }))
    }

    /// `ACTION:THREAD;...`. A signal to deliver is ignored: the program gets those that it got.
    pub(super) fn resume_by_actions(&mut self, text: &str) -> Answer {
        let parse = |action: &str| {
            let thread =
                action.split_once(':').map_or(Ok(None), |(_, thread)| packet::thread(thread))?;
            Ok((action.starts_with(['s', 'S']), thread))
        };
        let actions = text.split(';').map(parse).collect::<Result<Vec<_>, Refusal>>()?;
        let &(is_step, thread) =
            actions.iter().find(|(is_step, _)| *is_step).unwrap_or(&actions[0]);
        let is_alone = actions.len() == 1 && thread.is_some();
        // gdb passes on the signal that it has just been told of, unless the user names another.
        let recorded = self.signal_here().map(|signal| u64::from(signal.number_in_gdb()));
        let is_new = |digits| packet::number(digits).ok() != recorded;
        if text.split(';').filter_map(|it| it.strip_prefix(['C', 'S'])?.get(..2)).any(is_new) {
            (self.notify)("a recording cannot be changed, so the program does not get that signal");
        }
        Ok(self.resume(Move {
            direction: Direction::Forward,
            is_step,
            thread: thread.unwrap_or(self.inspected),
            is_alone,
        }))
    }

    fn resume(&mut self, request: Move) -> Vec<u8> {
        let alone = request.is_alone.then_some(request.thread);
        if let Some(stop) =
            self.resume_call(request.direction, alone).or_else(|| self.stop_still_owed(request))
        {
            return stop;
        }
        let origin = self.server.session.position();
        let (outcome, passed) = self.interruptibly(|this| this.make_move(request));
        let stop = outcome.unwrap_or_else(|error| {
            let signal = match error {
                SessionError::Cancelled => signals::INTERRUPT,
                error => {
                    self.connection.say(&format!("ttd: {error}"));
                    signals::NONE
                }
            };
            Undecided::add(
                &mut self.resume_state.undecided,
                passed.and_then(|progress| progress.undecided),
            );
            let is_running_on =
                request.direction == Direction::Forward && !request.is_step && !request.is_alone;
            let passed = passed.map(|progress| self.short_of_any_stop(origin, progress, request));
            // If this fails too, the cursor stays where it was, which is as good a place to stop.
            let _ = match passed.filter(|&tick| is_running_on && tick > origin.tick) {
                Some(tick) => {
                    self.server.session.seek_near(Position { tick, pc: Address(0), ..origin })
                }
                None => self.server.session.select_thread(request.thread),
            };
            self.stop_reply(signal, "")
        });
        if let Some(Undecided { count, first, why }) = self.resume_state.undecided.take() {
            self.connection.say(&format!(
                "ttd: a condition had no value {count} time(s), first at {first}: {why}"
            ));
        }
        // gdb hears of libraries from the loader's breakpoint, which tells it nothing going
        // backward. After this kind of stop it reads the list, and resumes by itself.
        let libraries = self.server.library_list();
        if libraries != std::mem::replace(&mut self.libraries, libraries.clone()) {
            self.resume_state.deferred = Some(stop);
            return self.stop_reply(signals::TRAP, "library:;");
        }
        stop
    }

    /// One that the last move led to, unless the user has since chosen to go elsewhere.
    fn stop_still_owed(&mut self, request: Move) -> Option<Vec<u8>> {
        let (thread, deferred) = (self.server.selected_thread(), self.resume_state.deferred.take());
        let goes_on = self.resume_state.heading.replace(request.direction)
            == Some(request.direction)
            && self.resume_state.jump.is_none()
            && (!request.is_alone || request.thread == thread);
        let stop = match deferred {
            _ if !goes_on => None,
            Some(stop) => {
                self.inspected = thread;
                Some(stop)
            }
            None => (self.watches.take_unreported())
                .map(|address| self.stop_reply(signals::TRAP, &format!("watch:{:x};", address.0))),
        };
        if stop.is_none() {
            self.watches.forget_unreported();
        }
        stop
    }

    /// Where a continue that is cut short may end. The replay runs ahead of the search for stops.
    fn short_of_any_stop(
        &mut self,
        origin: Position,
        progress: ReplayProgress,
        request: Move,
    ) -> Tick {
        let passed = self.server.session.start().tick + progress.done;
        let mark = self.stops(request).marks.into_iter().find(|&mark| mark > origin);
        let bounds = mark.into_iter().chain(progress.searched_to);
        bounds.map(|bound| Tick(bound.tick.0.saturating_sub(1))).fold(passed, Tick::min)
    }

    /// Lets Ctrl-C cancel `work`. Also returns how far it is known to have got.
    pub(super) fn interruptibly<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> T,
    ) -> (T, Option<ReplayProgress>) {
        let (interrupted, passed) =
            (self.connection.interrupted.clone(), Arc::new(Mutex::new(None)));
        let record = passed.clone();
        self.server.session.on_progress(Some(Box::new(move |progress| {
            if interrupted.swap(false, Ordering::Relaxed) {
                return ControlFlow::Break(());
            }
            *record.lock().unwrap_or_else(PoisonError::into_inner) = Some(progress);
            ControlFlow::Continue(())
        })));
        let result = work(self);
        self.server.session.on_progress(None);
        let passed = *passed.lock().unwrap_or_else(PoisonError::into_inner);
        (result, passed.filter(|progress| progress.done > 0))
    }

    fn make_move(&mut self, request: Move) -> Result<Vec<u8>, SessionError> {
        let Move { direction, is_step, thread, is_alone } = request;
        if self.connection.interrupted.swap(false, Ordering::Relaxed) {
            return Err(SessionError::Cancelled);
        }
        let unsearched = self.resume_state.unsearched.take();
        if let Some(Jump { position, thread, .. }) =
            self.resume_state.jump.take_if(|jump| !is_alone || jump.thread == thread)
        {
            self.server.session.seek(position)?;
            self.server.session.select_thread(thread)?;
            self.resume_state.announced = known_on_arrival(&self.server.session);
            return Ok(self.stop_reply(signals::NONE, ""));
        }
        let origin = self.server.session.position();
        let is_running = self.server.session.snapshot().running() == thread;
        if let Some(signal) = self.signal_here().filter(|signal| self.is_wanted(signal, request))
            && direction == Direction::Forward
            && (is_running || !is_alone)
            && self.resume_state.announced != Some(origin)
        {
            self.server.session.seek(origin)?;
            return Ok(self.announce(signal, request));
        }
        match unsearched {
            Some((start, way)) if way == direction && !is_alone && !is_step => {
                self.server.session.seek(start)?
            }
            _ => {}
        }
        let stops = self.stops(request);
        let session = &mut self.server.session;
        let watched = self.watches.values(session.snapshot())?;
        let reason = loop {
            let Stopped { reason, undecided } = match is_step {
                true => session
                    .select_thread(thread)
                    .and_then(|()| session.step(Step::Instruction, direction, &stops))?,
                false => session.resume(direction, &stops)?,
            };
            Undecided::add(&mut self.resume_state.undecided, undecided);
            let is_elsewhere = is_alone && session.view()?.state.id != thread;
            if !is_elsewhere || matches!(reason, StopReason::Start | StopReason::End) {
                break reason;
            }
        };
        let here = session.position();
        if is_alone
            && matches!(reason, StopReason::Start | StopReason::End)
            && (is_step || session.select_thread(thread).is_err())
        {
            // Told that history ends within such a step, gdb waits for ever at its next command.
            // And it has stale registers for any thread that it did not resume.
            if session.select_thread(thread).is_err() {
                session.seek(origin)?;
                session.select_thread(thread)?;
            }
            self.connection.say("The thread has no more history in that direction.");
            return Ok(self.stop_reply(signals::NONE, ""));
        }
        if is_alone
            && is_step
            && reason == StopReason::Stepped
            && here.tick.0.abs_diff(origin.tick.0) > 1
        {
            self.resume_state.unsearched = Some((origin, direction));
        }
        if let StopReason::Watchpoint { address, .. } = reason {
            self.watches.compare(watched, session.snapshot(), address)?;
        }
        self.resume_state.announced.take_if(|position| *position != here);
        Ok(self.report(reason, request))
    }

    /// A step that enters a handler unannounced would look to gdb like a call.
    fn is_wanted(&self, signal: &Signal, request: Move) -> bool {
        request.is_step && request.direction == Direction::Forward
            || !self.passed_signals.contains(&signal.number_in_gdb())
    }

    fn stops(&self, request: Move) -> Stops {
        let signals = self.server.signals.iter().filter(|signal| self.is_wanted(signal, request));
        let signals = signals.map(|signal| signal.position);
        let matches =
            self.armed.iter().flat_map(|armed| &armed.matches).map(|found| found.position);
        let mut marks: Vec<Position> = signals.chain(matches).collect();
        marks.sort();
        // gdb sees for itself that a step has ended on a breakpoint.
        let threads = self.server.session.all_threads().len();
        let may_hit = !request.is_step || !request.is_alone && threads > 1;
        let breakpoints =
            self.breakpoints.values().flatten().filter(|_| may_hit).cloned().collect();
        Stops { breakpoints, watchpoints: self.watches.inserted.clone(), marks }
    }

    fn report(&mut self, reason: StopReason, request: Move) -> Vec<u8> {
        let session = &self.server.session;
        let details = match reason {
            StopReason::Stepped => String::new(),
            StopReason::Breakpoint(_) => "swbreak:;".into(),
            StopReason::Watchpoint { index, address } => {
                let kind = match self.watches.inserted[index].kind {
                    WatchKind::Write | WatchKind::Change => "watch",
                    WatchKind::Read => "rwatch",
                    WatchKind::Access => "awatch",
                };
                let matches = self.describe_matches(Some(session.position()));
                self.connection.say(&matches);
                format!("{kind}:{:x};", address.0)
            }
            StopReason::Mark(_) => return self.report_mark(request),
            StopReason::Start => "replaylog:begin;".into(),
            StopReason::End => {
                let image = session.recording().image(session.start().image);
                let ending = image.map(|image| describe_ending(image.ending)).unwrap_or_default();
                self.connection.say(&format!("The recording ends here: the process {ending}."));
                "replaylog:end;".into()
            }
        };
        self.stop_reply(signals::TRAP, &details)
    }

    fn report_mark(&mut self, request: Move) -> Vec<u8> {
        let here = self.server.session.position();
        let matches = self.describe_matches(Some(here));
        self.connection.say(&matches);
        match self.signal_here() {
            _ if !matches.is_empty() => self.stop_reply(signals::NONE, ""),
            // The instruction has only been reached. It faults when gdb goes on.
            Some(signal)
                if signal.is_fault
                    && request.direction == Direction::Forward
                    && request.is_step =>
            {
                self.stop_reply(signals::TRAP, "")
            }
            Some(signal)
                if signal.is_fault && self.breakpoints.keys().any(|(at, _)| *at == here.pc) =>
            {
                self.stop_reply(signals::TRAP, "swbreak:;")
            }
            Some(signal) => self.announce(signal, request),
            None => self.stop_reply(signals::NONE, ""),
        }
    }

    fn announce(&mut self, signal: Signal, request: Move) -> Vec<u8> {
        self.resume_state.announced = Some(signal.position);
        // gdb would take it for the end of the step, and go on into the handler without a word.
        if request.is_step && signal.number_in_gdb() == signals::TRAP {
            self.connection.say("The program receives SIGTRAP here.");
            return self.stop_reply(signals::NONE, "");
        }
        self.stop_reply(signal.number_in_gdb(), "")
    }

    pub(super) fn signal_here(&self) -> Option<Signal> {
        let (signals, here) = (&self.server.signals, self.server.session.position());
        signals
            .binary_search_by_key(&here, |signal| signal.position)
            .ok()
            .map(|index| signals[index])
    }

    /// gdb takes the thread of a stop to be the one that its next questions are about.
    pub(super) fn stop_reply(&mut self, signal: u8, details: &str) -> Vec<u8> {
        self.stop_of(self.server.selected_thread(), signal, details)
    }

    pub(super) fn stop_of(&mut self, thread: ThreadId, signal: u8, details: &str) -> Vec<u8> {
        self.inspected = thread;
        format!("T{signal:02x}{details}thread:{};", self.server.thread_name(self.inspected)).into()
    }
}
