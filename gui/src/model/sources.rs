//! A run's source files. One can be megabytes long, so each is read by a task when first wanted.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use ttd_analysis::Place;
use ttd_debugger::task::{Fetch, TaskError, Work};
use ttd_replayer::recording::{Recording, SourceText};
use ttd_trace_format::BlobHash;

type SourceCache = HashMap<(BlobHash, Arc<str>), Fetch<Option<Arc<SourceText>>>>;

pub struct Sources {
    work: Work,
    recording: Recording,
    files: RefCell<SourceCache>,
}

pub enum Lookup {
    Reading,
    Missing,
    Found(Arc<SourceText>),
}

fn key(place: &Place) -> Option<(BlobHash, Arc<str>)> {
    Some((place.binary.as_ref()?.hash(), place.source.as_ref()?.0.clone()))
}

impl Sources {
    pub fn new(work: &Work, recording: &Recording) -> Self {
        Self { work: work.clone(), recording: recording.clone(), files: RefCell::default() }
    }

    /// Keeps a file that was read anyway.
    pub fn offer(&self, place: &Place, source: Option<Arc<SourceText>>) {
        self.files.borrow_mut().extend(key(place).map(|key| (key, Fetch::Ready(source))));
    }

    pub fn file(&self, place: &Place) -> Lookup {
        let Some((binary, path)) = key(place) else { return Lookup::Missing };
        let mut files = self.files.borrow_mut();
        let file = files.entry((binary, path.clone())).or_default();
        file.ask_once(|| {
            let recording = self.recording.clone();
            let read = move |_: &_| Ok(recording.source(binary, &path)?.map(Arc::new));
            self.work.start("Reading a source file", read)
        });
        file.poll();
        match file {
            Fetch::Ready(Some(source)) => Lookup::Found(source.clone()),
            Fetch::Ready(None) => Lookup::Missing,
            Fetch::Failed(TaskError::Failed(_)) => Lookup::Missing,
            Fetch::Failed(TaskError::Cancelled) => {
                *file = Fetch::Unasked;
                Lookup::Reading
            }
            Fetch::Unasked | Fetch::Waiting(_) => Lookup::Reading,
        }
    }

    /// A place's line without its indentation. Empty if it is not at hand.
    pub fn text(&self, place: &Place) -> String {
        const LONGEST: usize = 300;
        let Lookup::Found(source) = self.file(place) else { return String::new() };
        let line = place.line().and_then(|line| source.line(line)).unwrap_or_default().trim();
        line[..line.floor_char_boundary(LONGEST)].replace('\t', " ")
    }
}
