//! The processes of the run that the editor has looked at, and the list of their threads.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use ttd_debugger::ThreadNumbers;
use ttd_debugger::cursor::{Cursor, Move, SessionThread, StopConditions};
use ttd_replayer::recording::{Provenance, Recording, describe_ending};
use ttd_replayer::session::{Session, SessionError};
use ttd_text::Untrusted;
use ttd_trace_format::{ImageId, ThreadId};

use super::Adapter;
use super::client::Client;
use super::output::Output;

/// The others keep only their cursors.
const MOST_OPEN: usize = 4;
const MOST_LISTED_PROCESSES: usize = 32;
const MOST_LISTED_GOROUTINES: usize = 100;

/// What an entry in the editor's list of threads stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listed {
    Thread(ThreadId),
    Goroutine(u64),
    /// Of another process, the thread at its cursor.
    Process,
}

pub struct Processes {
    pub recording: Recording,
    /// The one that moved last.
    pub present: ImageId,
    cursors: BTreeMap<ImageId, Cursor>,
    /// The one that was used last comes last.
    sessions: Vec<(ImageId, SessionThread)>,
    pub output: Option<Output>,
    /// The editor's id of each is its index and one.
    listed: Vec<(ImageId, Listed)>,
    ids: BTreeMap<(ImageId, Listed), usize>,
}

impl Processes {
    pub fn new(recording: Recording, present: ImageId) -> Self {
        let (cursors, sessions, output, listed, ids) = Default::default();
        Self { recording, present, cursors, sessions, output, listed, ids }
    }

    /// Does some work in the session of an image, wherever its cursor is.
    pub fn ask<T: Send + 'static>(
        &mut self,
        client: &mut Client,
        image: ImageId,
        label: &str,
        work: impl FnOnce(&mut Session, &ttd_debugger::Progress) -> Result<T, SessionError>
        + Send
        + 'static,
    ) -> Result<T> {
        let known = self.sessions.extract_if(.., |(it, _)| *it == image).next();
        self.sessions.drain(..(self.sessions.len() + 1).saturating_sub(MOST_OPEN));
        let new = || (image, SessionThread::new(&client.work, &self.recording, image));
        let (_, session) = self.sessions.push_mut(known.unwrap_or_else(new));
        let task = session.ask(label, |session, job| work(session, job.progress()));
        client.wait(task)
    }

    /// Gives an image its cursor, and returns what there is to say of that moment.
    pub fn open(
        &mut self,
        client: &mut Client,
        image: ImageId,
        first: Move,
    ) -> Result<Option<String>> {
        let (moved, threads) = self.ask(client, image, "Opening the run", |session, _| {
            Ok((
                first.make(session, None, &StopConditions::default())?,
                session.all_threads().to_vec(),
            ))
        })?;
        // So the threads of the first process have the numbers that commands give them.
        threads.into_iter().for_each(|thread| _ = self.id(image, Listed::Thread(thread)));
        self.cursors.insert(image, moved.cursor);
        Ok(moved.remark)
    }

    pub fn cursor(&mut self, client: &mut Client, image: ImageId) -> Result<Cursor> {
        if !self.cursors.contains_key(&image) {
            self.open(client, image, Move::Opening)?;
        }
        self.cursors.get(&image).cloned().context("that process has no cursor")
    }

    pub fn known_cursor(&self, image: ImageId) -> Option<&Cursor> {
        self.cursors.get(&image)
    }

    pub fn arrive(&mut self, cursor: Cursor) {
        self.present = cursor.position.image;
        self.cursors.insert(self.present, cursor);
    }

    pub fn id(&mut self, image: ImageId, listed: Listed) -> usize {
        *self.ids.entry((image, listed)).or_insert_with(|| {
            self.listed.push((image, listed));
            self.listed.len()
        })
    }

    pub fn listed(&self, id: usize) -> Result<(ImageId, Listed)> {
        let found = id.checked_sub(1).and_then(|index| self.listed.get(index));
        found.copied().with_context(|| format!("there is no thread {id}"))
    }

    /// Those of the user's own programs come first.
    fn other_processes(&self) -> Vec<(ImageId, String)> {
        let recording = &self.recording;
        let mut others = recording.processes();
        others.retain(|process| !process.images.contains(&self.present));
        others.sort_by_cached_key(|it| recording.provenance(it.last_image()) == Provenance::System);
        let describe = |process: &ttd_replayer::recording::Process| {
            let (name, ending) =
                (recording.program_name(process.last_image()), describe_ending(process.ending));
            (process.last_image(), format!("process {}: {name}, which {ending}", process.number))
        };
        others.iter().take(MOST_LISTED_PROCESSES).map(describe).collect()
    }
}

fn threads_at(session: &Session) -> Result<Vec<(Listed, String)>, SessionError> {
    let (numbers, snapshot) = (ThreadNumbers::of(session), session.snapshot());
    let goroutines = snapshot.goroutines()?;
    let mut threads = Vec::from_iter(snapshot.threads());
    threads.sort_by_key(|thread| numbers.number(thread.id));
    let threads = threads.into_iter().map(|thread| {
        let runs = goroutines.iter().find(|(_, state)| state.id == thread.id);
        let runs = runs.map(|(goroutine, _)| format!(", goroutine {}", goroutine.id));
        let waits = thread.waiting_in.map(|call| format!(", in {}", ttd_syscalls::name(call)));
        let doing = runs.or(waits).unwrap_or_default();
        (Listed::Thread(thread.id), format!("thread {}{doing}", numbers.number(thread.id)))
    });
    let parked = goroutines.iter().filter(|(_, state)| {
        snapshot.thread(state.id).is_err()
            && snapshot.view_of(state).frames().any(|frame| session.is_own(&frame))
    });
    let parked = parked
        .map(|(it, _)| (Listed::Goroutine(it.id), format!("goroutine {} [{}]", it.id, it.state)));
    Ok(threads.chain(parked.take(MOST_LISTED_GOROUTINES)).collect())
}

impl Adapter {
    pub(super) fn threads(&mut self) -> Result<Value> {
        let Ok((launched, client)) = self.run() else { return Ok(json!({"threads": []})) };
        let processes = &mut launched.processes;
        let (image, cursor) = (processes.present, processes.cursor(client, processes.present)?);
        let own = processes.ask(client, image, "Reading the threads", move |session, _| {
            cursor.restore(session).and_then(|()| threads_at(session))
        })?;
        let own = own.into_iter().map(|(listed, name)| (image, listed, name));
        let others = processes
            .other_processes()
            .into_iter()
            .map(|(image, name)| (image, Listed::Process, name));
        let threads = own.chain(others).map(|(image, listed, name)| {
            json!({"id": processes.id(image, listed), "name": Untrusted::from(name).to_string()})
        });
        Ok(json!({"threads": Vec::from_iter(threads)}))
    }
}
