//! Learns from inotify that an open file was written, which its time stamps can be made to hide.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use super::trace_file::lock;

/// How often each thing has happened to a file.
#[derive(Clone, Copy, Default)]
struct Counts {
    writes: u64,
    writers_gone: u64,
}

pub struct Watcher {
    inotify: Inotify,
    /// Each with the number of its [`WriteWatch`]es.
    files: Mutex<HashMap<WatchDescriptor, (usize, Counts)>>,
}

impl Watcher {
    pub fn new() -> Option<Arc<Self>> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
        Some(Arc::new(Self { inotify, files: Mutex::default() }))
    }

    pub fn watch(self: &Arc<Self>, file: &File) -> Option<WriteWatch> {
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let events = AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_CLOSE_WRITE;
        let mut files = lock(&self.files);
        let descriptor = self.inotify.add_watch(path.as_str(), events).ok()?;
        files.entry(descriptor).or_default().0 += 1;
        drop(files);
        Some(WriteWatch { watcher: self.clone(), descriptor, at_start: self.counts(descriptor) })
    }

    fn counts(&self, descriptor: WatchDescriptor) -> Counts {
        let mut files = lock(&self.files);
        for event in std::iter::from_fn(|| self.inotify.read_events().ok()).flatten() {
            if let Some((_, counts)) = files.get_mut(&event.wd) {
                counts.writes += u64::from(event.mask.contains(AddWatchFlags::IN_MODIFY));
                counts.writers_gone +=
                    u64::from(event.mask.contains(AddWatchFlags::IN_CLOSE_WRITE));
            }
        }
        files[&descriptor].1
    }
}

pub struct WriteWatch {
    watcher: Arc<Watcher>,
    descriptor: WatchDescriptor,
    at_start: Counts,
}

impl WriteWatch {
    pub fn was_written(&self) -> bool {
        self.watcher.counts(self.descriptor).writes != self.at_start.writes
    }

    /// A store through a mapping shows only in this way.
    pub fn was_open_for_writing(&self) -> bool {
        self.watcher.counts(self.descriptor).writers_gone != self.at_start.writers_gone
    }
}

impl Drop for WriteWatch {
    fn drop(&mut self) {
        let mut files = lock(&self.watcher.files);
        let Some((users, _)) = files.get_mut(&self.descriptor) else { return };
        *users -= 1;
        if *users == 0 {
            files.remove(&self.descriptor);
            let _ = self.watcher.inotify.rm_watch(self.descriptor);
        }
    }
}
