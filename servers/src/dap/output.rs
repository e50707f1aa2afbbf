//! What the debug console prints as time passes: the program's output, and the messages of log points.

use std::ops::{Bound, ControlFlow, Range};
use std::time::{Duration, Instant};

use ttd_debugger::cursor::SessionThread;
use ttd_debugger::task::Fetch;
use ttd_replayer::session::{HitQuery, OutputLines, Session, SessionError, Where};
use ttd_trace_format::{ImageId, Position, Stream};

use super::Adapter;
use super::breakpoints::Placed;

/// For one move.
const MOST_LINES: usize = 2000;
/// Finding the output takes a replay. A stop waits this long for it, and then it is printed when it comes.
const PATIENCE: Duration = Duration::from_millis(700);

pub struct Output {
    image: ImageId,
    lines: Fetch<OutputLines>,
    /// What it is read by, so that moves need not wait.
    reader: Option<SessionThread>,
    /// The stretches that time has passed over, and whose output has not been printed yet.
    owed: Vec<Range<Position>>,
}

#[derive(Clone)]
pub struct LogPoint {
    place: Where,
    condition: Option<String>,
    /// The message is the first of these, then the value of the first expression, and so on.
    texts: Vec<String>,
    expressions: Vec<String>,
}

impl LogPoint {
    /// `message` has its expressions in braces.
    pub fn new(place: Where, condition: Option<String>, message: &str) -> Self {
        let (mut texts, mut expressions, mut rest) = (Vec::new(), Vec::new(), message);
        while let Some((text, (expression, later))) =
            rest.split_once('{').and_then(|(text, it)| Some((text, it.split_once('}')?)))
        {
            texts.push(text.into());
            expressions.push(expression.into());
            rest = later;
        }
        texts.push(rest.into());
        Self { place, condition, texts, expressions }
    }

    /// At most one more than can be printed.
    fn messages(
        &self,
        session: &mut Session,
        within: (Bound<Position>, Bound<Position>),
    ) -> Result<Vec<(Position, String)>, SessionError> {
        let (condition, expressions) = (self.condition.as_deref(), &self.expressions);
        let query = HitQuery { condition, expressions, within, ..HitQuery::new(&self.place) };
        let mut messages = Vec::new();
        let undecided = session.replay_mut().hits(&query, |hit| {
            let values = hit.values.iter().map(String::as_str).chain([""]);
            messages.push((
                hit.position,
                self.texts.iter().zip(values).flat_map(|(text, value)| [text, value]).collect(),
            ));
            if messages.len() > MOST_LINES {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        messages.extend(undecided.map(|it| {
            let times = ttd_text::counted(it.count as usize, "time");
            (
                it.first,
                format!(
                    "The condition of the log point at {} had no value {times}: {}.",
                    self.place, it.why
                ),
            )
        }));
        Ok(messages)
    }
}

impl Adapter {
    /// For the move from `origin` to the cursor, in the order in which it passed them.
    pub(super) fn print_log_points(&mut self, placed: &Placed, origin: Position) {
        let Some(here) = self
            .frame(None)
            .ok()
            .map(|it| it.cursor.position)
            .filter(|_| !placed.log_points.is_empty())
        else {
            return;
        };
        let Ok((launched, client)) = self.run() else { return };
        let within = match here >= origin {
            true => (Bound::Excluded(origin), Bound::Included(here)),
            false => (Bound::Included(here), Bound::Excluded(origin)),
        };
        let mut messages = Vec::new();
        for point in placed.log_points.clone() {
            let place = point.place.to_string();
            match launched.processes.ask(
                client,
                here.image,
                "Reading log points",
                move |session, _| point.messages(session, within),
            ) {
                Ok(found) => messages.extend(found),
                Err(error) => {
                    client.say(&format!("The log point at {place} printed nothing: {error:#}"))
                }
            }
        }
        messages.sort();
        let is_cut = messages.drain(MOST_LINES.min(messages.len())..).count() > 0;
        if here < origin {
            messages.reverse();
        }
        messages.iter().for_each(|(_, message)| client.say(message));
        if is_cut {
            client.say(&format!("Those were the earliest {MOST_LINES} messages of log points; `ttd hits` lists them all."));
        }
    }

    /// For the move to the cursor from `origin`, or else from the start.
    pub(super) fn print_output(&mut self, origin: Option<Position>) {
        let Ok(here) = self.frame(None).map(|it| it.cursor.position) else { return };
        let Ok((launched, client)) = self.run() else { return };
        let processes = &mut launched.processes;
        let is_new = processes.output.as_ref().is_none_or(|it| it.image != here.image);
        if is_new {
            let reader = SessionThread::new(&client.work, &processes.recording, here.image);
            let lines = Fetch::Waiting(
                reader.ask("Reading the output", |session, _| session.replay_mut().output_lines()),
            );
            processes.output =
                Some(Output { image: here.image, lines, reader: Some(reader), owed: Vec::new() });
        }
        let Some(output) = &mut processes.output else { return };
        let start = Position { image: here.image, ..Position::default() };
        output.owed.push(origin.filter(|it| it.image == here.image).unwrap_or(start)..here);
        let asked = Instant::now();
        while is_new && !output.lines.poll() && asked.elapsed() < PATIENCE {
            client.wait_briefly(PATIENCE.saturating_sub(asked.elapsed()));
        }
        self.print_owed_output();
    }

    pub(super) fn print_owed_output(&mut self) {
        let Ok((launched, client)) = self.run() else { return };
        let Some(output) = &mut launched.processes.output else { return };
        output.lines.poll();
        if output.lines.is_over() && output.reader.take().is_some() {
            let cut = output
                .lines
                .get()
                .filter(|it| it.is_cut_short)
                .map(|it| format!("it has more than {} lines", it.lines.len()));
            let trouble = output.lines.placeholder().map(|it| it.text).or(cut);
            trouble.iter().for_each(|it| {
                client.say(&format!("Not all of the program's output can be shown: {it}"))
            });
        }
        let Some(OutputLines { lines, .. }) = output.lines.get() else { return };
        for passed in output.owed.drain(..) {
            let [first, end] = [passed.start, passed.end]
                .map(|it| lines.partition_point(|line| line.position < it));
            let lines = lines.get(first..end).unwrap_or_default();
            let (left_out, shown) = lines.split_at(lines.len().saturating_sub(MOST_LINES));
            if !left_out.is_empty() {
                client.say(&format!(
                    "… {} lines of output are left out; `ttd replay` prints them all.",
                    left_out.len()
                ));
            }
            for same in shown.chunk_by(|a, b| a.stream == b.stream) {
                let text = Vec::from_iter(same.iter().map(|line| &*line.text)).join("\n");
                client.print(
                    if same[0].stream == Stream::Error { "stderr" } else { "stdout" },
                    &text,
                    None,
                );
            }
        }
    }
}
