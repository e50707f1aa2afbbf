//! What the supervisor's threads share about the run being recorded.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use nix::unistd::Pid;
use ttd_trace_format::{EncodedFrame, Ending};
use ttd_without_baton::failure::Cause;

use super::Options;
use super::saved_caches::SavedCaches;
use super::sink::Sink;
use super::store::Store;
use super::trace_file::lock;
use super::window::Window;
use super::{Notice, TraceFile};
use crate::link::{Ring, SharedState};

/// The causes of a failed recording have as much room again.
const MOST_WARNINGS: usize = 100;

/// An image whose socket is still open.
pub struct LiveImage {
    pub socket: Arc<OwnedFd>,
    pub ring: Arc<Ring>,
    /// Known once the runtime has spoken.
    pub process: Option<Pid>,
    pub name: String,
}

pub struct Run {
    pub id: u32,
    pub started: std::time::Instant,
    pub store: Store,
    pub shared_state: SharedState,
    pub shared_state_descriptor: OwnedFd,
    /// Why the supervisor told every process to end, if it did.
    pub halted_for: Mutex<Option<Ending>>,
    /// How each process ended, by its own account.
    pub endings: Mutex<HashMap<Pid, Ending>>,
    /// The CPU features that its images have reported.
    pub features: Mutex<HashSet<String>>,
    pub saved_caches: Mutex<SavedCaches>,
    /// Set if only the last of the run is kept.
    pub window: Option<Mutex<Window>>,
    /// What its stored states take in the trace.
    state_bytes: AtomicU64,
    sink: Arc<Sink>,
    notify: fn(Notice<'_>),
    live: Mutex<HashMap<u64, LiveImage>>,
    next_handle: AtomicU64,
    emptied: Condvar,
    warnings: Mutex<Vec<String>>,
    damaged: AtomicBool,
}

impl Run {
    pub fn new(file: &TraceFile, options: &Options, notify: fn(Notice<'_>)) -> io::Result<Self> {
        let shared_state_descriptor = SharedState::create(&options.earlier_readings.encode())?;
        let shared_state = SharedState::map(shared_state_descriptor.as_fd())?;
        shared_state.has_started.store(options.start_at.is_empty(), Relaxed);
        shared_state.has_enough_states.store(file.sink.budget.load(Relaxed) == 0, Relaxed);
        Ok(Self {
            window: options.keep_last.map(|length| Window::new(length).into()),
            state_bytes: AtomicU64::new(0),
            id: file.next_run(),
            started: std::time::Instant::now(),
            store: file.store.clone(),
            shared_state,
            shared_state_descriptor,
            halted_for: Mutex::default(),
            endings: Mutex::default(),
            features: Mutex::default(),
            saved_caches: Mutex::default(),
            sink: file.sink.clone(),
            notify,
            live: Mutex::default(),
            next_handle: AtomicU64::new(0),
            emptied: Condvar::new(),
            warnings: Mutex::default(),
            damaged: AtomicBool::new(false),
        })
    }

    pub fn append(&self, frame: io::Result<EncodedFrame>) {
        self.sink.append(frame);
    }

    pub fn append_after_files(&self, frame: io::Result<EncodedFrame>) {
        self.sink.append_after_files(frame);
    }

    /// States may take as much of the trace as its budget, and the one under way is finished.
    pub fn append_state(&self, frame: io::Result<EncodedFrame>) {
        let size = frame.as_ref().map_or(0, |frame| frame.size() as u64);
        if self.state_bytes.fetch_add(size, Relaxed) + size > self.sink.budget.load(Relaxed) {
            self.shared_state.has_enough_states.store(true, Relaxed);
        }
        self.sink.append_after_files(frame);
    }

    /// Whether the trace still has room for branch logs.
    pub fn is_within_budget(&self) -> bool {
        self.sink.is_within_budget(|| {
            self.note(
                "the trace has reached its budget, so from here on replay will regenerate its \
                 branches when they are needed; --budget raises it",
            );
        })
    }

    pub fn note(&self, text: &str) {
        (self.notify)(Notice::Note(text));
    }

    /// Says each thing once.
    pub fn warn(&self, text: String) {
        if !self.warn_within(MOST_WARNINGS, text) {
            self.warn_within(MOST_WARNINGS + 1, "further warnings are left out".into());
        }
    }

    /// False if it is new, and there are `most` already.
    fn warn_within(&self, most: usize, text: String) -> bool {
        let mut warnings = lock(&self.warnings);
        if warnings.contains(&text) {
            return true;
        }
        let has_room = warnings.len() < most;
        if has_room {
            (self.notify)(Notice::Warning(&text));
            warnings.push(text);
        }
        has_room
    }

    pub fn warnings(&self) -> Vec<String> {
        lock(&self.warnings).clone()
    }

    /// Warns of something that makes the run's record incomplete.
    pub fn damage(&self, text: String) {
        self.note_damage();
        self.warn_within(2 * MOST_WARNINGS, text);
    }

    /// Warns if a runtime has ended its process, with no way to log why.
    pub fn report_failure(&self) {
        let has = |cause: Cause| self.shared_state.failures.load(Relaxed) & cause as u8 != 0;
        if has(Cause::WaitsForOwnFuse) {
            self.damage(
                "a process that serves a FUSE file system was ended, because one of its threads \
                 waited for a file there while the others could not run; serve it from a process \
                 of its own"
                    .into(),
            );
        }
        if has(Cause::Other) {
            self.damage("the recorder failed in one of the processes, which ended there".into());
        }
    }

    /// For what a process has warned of itself.
    pub fn note_damage(&self) {
        self.damaged.store(true, Relaxed);
    }

    pub fn is_damaged(&self) -> bool {
        self.damaged.load(Relaxed)
    }

    pub fn live(&self) -> MutexGuard<'_, HashMap<u64, LiveImage>> {
        lock(&self.live)
    }

    pub fn has_recorded(&self, process: Pid) -> bool {
        let is_live = self.live().values().any(|image| image.process == Some(process));
        is_live || lock(&self.endings).contains_key(&process)
    }

    pub fn add_live(&self, image: LiveImage) -> u64 {
        let handle = self.next_handle.fetch_add(1, Relaxed);
        self.live().insert(handle, image);
        handle
    }

    pub fn remove_live(&self, handle: u64) {
        self.live().remove(&handle);
        self.emptied.notify_all();
    }

    /// True once no image is live.
    pub fn await_no_images(&self, limit: Duration) -> bool {
        let waited = self.emptied.wait_timeout_while(self.live(), limit, |live| !live.is_empty());
        waited.is_ok_and(|(live, _)| live.is_empty())
    }
}
