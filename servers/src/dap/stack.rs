//! A thread's stack. It begins at the frame that the stop is about, and frames of libraries are folded.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use ttd_debugger::cursor::Cursor;
use ttd_debugger::moment::StackRow;
use ttd_replayer::session::{Missing, Session, SessionError, ThreadState, ThreadView};
use ttd_symbols::Frame;
use ttd_text::Untrusted;

use super::Adapter;
use super::processes::Listed;
use super::sources::SourceLine;

const MOST_FRAMES: usize = 1000;

/// One frame of a thread or a goroutine, at the cursor of its process.
#[derive(Clone)]
pub struct FrameChoice {
    pub cursor: Cursor,
    pub of: Listed,
    pub index: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    thread_id: usize,
    start_frame: Option<usize>,
    levels: Option<usize>,
}

impl FrameChoice {
    pub fn at(cursor: Cursor) -> Self {
        Self { of: Listed::Thread(cursor.thread), index: cursor.frame, cursor }
    }

    fn is_of_cursor(&self) -> bool {
        [Listed::Process, Listed::Thread(self.cursor.thread)].contains(&self.of)
    }

    /// The cursor with this frame selected. `None` for a goroutine that has no thread.
    pub fn selected(&self) -> Option<Cursor> {
        let thread = match self.of {
            Listed::Thread(thread) => thread,
            Listed::Process => self.cursor.thread,
            Listed::Goroutine(_) => return None,
        };
        Some(Cursor { thread, frame: self.index, ..self.cursor.clone() })
    }

    fn state(&self, session: &mut Session) -> Result<ThreadState, SessionError> {
        self.cursor.restore(session)?;
        let snapshot = session.snapshot();
        let missing = Missing::Frame { index: self.index, last: 0 };
        Ok(match self.of {
            Listed::Thread(thread) => snapshot.thread(thread)?.state.clone(),
            Listed::Process => session.view()?.state.clone(),
            Listed::Goroutine(id) => {
                snapshot.goroutines()?.into_iter().find(|(it, _)| it.id == id).ok_or(missing)?.1
            }
        })
    }

    pub fn read<T>(
        &self,
        session: &mut Session,
        read: impl FnOnce(ThreadView<'_>, &Frame) -> Result<T, SessionError>,
    ) -> Result<T, SessionError> {
        let state = self.state(session)?;
        let view = session.snapshot().view_of(&state);
        let frame = match self.is_of_cursor() && self.index == self.cursor.frame {
            true => session.frame()?,
            false => view
                .frames()
                .nth(self.index)
                .ok_or(Missing::Frame { index: self.index, last: 0 })?,
        };
        let answer = read(view, &frame)?;
        session.snapshot().check().map(|()| answer)
    }
}

struct ShownFrame {
    index: usize,
    name: String,
    row: StackRow,
    source: Option<SourceLine>,
    /// How many frames it stands for.
    count: usize,
}

fn shown_frames(
    session: &mut Session,
    choice: &FrameChoice,
    shows_all: bool,
) -> Result<Vec<ShownFrame>, SessionError> {
    let state = choice.state(session)?;
    let (mut rows, _) =
        StackRow::stack(session, session.snapshot().view_of(&state), choice.index + MOST_FRAMES);
    let mut first = rows.iter().position(|row| row.is_own).unwrap_or(0);
    if let Some(row) = rows.get_mut(choice.cursor.frame).filter(|_| choice.is_of_cursor()) {
        (row.place.source, first) =
            (choice.cursor.line.clone().or(row.place.source.take()), choice.cursor.frame);
    }
    let folds = !shows_all && rows.iter().any(|row| row.is_own);
    let mut shown: Vec<ShownFrame> = Vec::new();
    for (index, row) in rows.into_iter().enumerate().skip(if shows_all { 0 } else { first }) {
        match shown.last_mut() {
            Some(last) if folds && !row.is_own && !last.row.is_own && last.index != first => {
                last.count += 1
            }
            _ => {
                let source = row.place.source.clone();
                let source = source.map(|(file, line)| SourceLine {
                    text: session.source_at(row.code, &file),
                    file,
                    line,
                });
                let name =
                    row.place.function.as_deref().map_or_else(|| row.pc.to_string(), String::from);
                shown.push(ShownFrame { index, name, row, source, count: 1 });
            }
        }
    }
    shown.pop_if(|last| folds && !last.row.is_own && last.index != first);
    session.snapshot().check().map(|()| shown)
}

impl Adapter {
    /// The frame that the editor shows first for a thread, which is the one that it steps.
    pub(super) fn first_frame(&mut self, thread_id: usize) -> Result<FrameChoice> {
        let (launched, client) = self.run()?;
        let (image, of) = launched.processes.listed(thread_id)?;
        let choice =
            FrameChoice { of, ..FrameChoice::at(launched.processes.cursor(client, image)?) };
        if choice.is_of_cursor() {
            return Ok(choice);
        }
        launched.processes.ask(client, image, "Reading the stack", |session, _| {
            let index = shown_frames(session, &choice, false)?.first().map_or(0, |it| it.index);
            Ok(FrameChoice { index, ..choice })
        })
    }

    /// The frame with that id, or else the one that the stop is about.
    pub(super) fn frame(&mut self, id: Option<usize>) -> Result<FrameChoice> {
        let (launched, client) = self.run()?;
        match id {
            Some(id) => launched.frames.get(id, "frame").cloned(),
            None => {
                launched.processes.cursor(client, launched.processes.present).map(FrameChoice::at)
            }
        }
    }

    pub(super) fn stack(
        &mut self,
        Arguments { thread_id, start_frame, levels }: Arguments,
    ) -> Result<Value> {
        let (launched, client) = self.run()?;
        let (image, of) = launched.processes.listed(thread_id)?;
        let choice =
            FrameChoice { of, ..FrameChoice::at(launched.processes.cursor(client, image)?) };
        let (asked, shows_all) = (choice.clone(), launched.shows_all_frames);
        let shown =
            launched.processes.ask(client, image, "Reading the stack", move |session, _| {
                shown_frames(session, &asked, shows_all)
            })?;
        let page = shown
            .iter()
            .skip(start_frame.unwrap_or(0))
            .take(levels.filter(|it| *it > 0).unwrap_or(usize::MAX));
        let frames = page.map(|ShownFrame { index, name, row, source, count }| {
            let place = source
                .as_ref()
                .filter(|_| *count == 1)
                .and_then(|it| launched.sources.place(client, it));
            let column = if place.is_some() { client.first_column() } else { 0 };
            let mut frame = place.unwrap_or(json!({"line": 0}));
            frame["column"] = column.into();
            frame["id"] =
                launched.frames.add(FrameChoice { index: *index, ..choice.clone() }).into();
            frame["instructionPointerReference"] = row.pc.to_string().into();
            (frame["name"], frame["presentationHint"]) = match count {
                1 => (
                    Untrusted::from(name).to_string().into(),
                    if row.is_own { "normal" } else { "subtle" }.into(),
                ),
                _ => (format!("… {count} library frames").into(), "label".into()),
            };
            frame
        });
        Ok(json!({"stackFrames": Vec::from_iter(frames), "totalFrames": shown.len()}))
    }
}
