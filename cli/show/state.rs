//! Everything that `ttd show` says about a moment, read once for both the text and the JSON.

use std::sync::Arc;

use ttd_replayer::recording::Source;
use ttd_replayer::session::{Arrival, Failure, Session, ThreadView};
use ttd_symbols::{Disassembler, Format, Frame, MissingDebugInfo, SourceLocation, Syntax};
use ttd_trace_format::{Address, Position, Span, ThreadId};

use super::Arguments;
use crate::travel_arguments::thread_number;

/// Unless all are asked for, a stack is unwound no further past the selected frame.
const MOST_FRAMES: usize = 1000;

pub struct State {
    pub program: String,
    pub position: Position,
    pub failure: Option<Failure>,
    /// The selected one comes first. The others are there only if they matter.
    pub threads: Vec<Thread>,
    pub thread_count: usize,
    pub frame: usize,
    pub source: Option<Arc<Source>>,
    /// The selected frame's next instructions, if it has no source.
    pub instructions: Vec<(Address, String)>,
    /// Why the selected frame has no line, or no variables.
    pub missing: Option<MissingDebugInfo>,
    pub locals: Vec<(String, String)>,
    pub values: Vec<(String, String)>,
}

pub struct Thread {
    pub number: usize,
    pub id: ThreadId,
    /// The name of a system call.
    pub waiting_in: Option<String>,
    pub stack: Vec<Call>,
    pub is_cut_short: bool,
}

pub struct Call {
    pub pc: Address,
    pub function: Option<String>,
    pub location: Option<SourceLocation>,
    pub binary: Option<String>,
    pub inlined: bool,
    pub is_own: bool,
    /// The text of its line, for the innermost call of the program's own code.
    pub code: Option<String>,
}

impl State {
    pub fn read(
        session: &Session,
        arrival: Arrival,
        arguments: &Arguments,
    ) -> anyhow::Result<Self> {
        let (snapshot, view, frame) = (session.snapshot(), session.view()?, session.frame()?);
        let most = if arguments.full { usize::MAX } else { session.frame_index() + MOST_FRAMES };
        let mut threads = vec![Thread::read(session, view, most)];
        if arguments.full
            || arguments.json
            || arrival.failure.as_ref().is_some_and(Failure::concerns_all_threads)
        {
            for other in snapshot.threads().iter().filter(|other| other.id != view.state.id) {
                threads.push(Thread::read(session, snapshot.thread(other.id)?, most));
            }
        }
        threads[1..].sort_by_key(|thread| thread.number);
        let location = arrival.line.or(frame.location.clone());
        threads[0].stack[session.frame_index()].location = location.clone();
        let source = location.and_then(|at| session.source_at(frame.point.address, &at.file));

        let asked = match arguments.full {
            true => Format {
                depth: 32,
                elements: 100_000,
                text: 1 << 20,
                length: 1 << 22,
                ..Format::default()
            },
            false => Format::default(),
        };
        let unasked =
            if arguments.full || arguments.json { asked.clone() } else { Format::brief() };
        let program = view.program();
        let locals = program.locals(&view, &frame).into_iter();
        let evaluate = |text: &String| {
            anyhow::Ok((text.clone(), view.evaluate(&frame, text)?.text(program, &view, &asked)))
        };
        Ok(Self {
            program: session.recording().program_name(session.position().image),
            position: session.position(),
            failure: arrival.failure,
            threads,
            thread_count: snapshot.threads().len(),
            frame: session.frame_index(),
            instructions: if source.is_none() {
                instructions(session, &frame)?
            } else {
                Vec::new()
            },
            source,
            missing: program.missing_debug_info(frame.point.address),
            locals: locals
                .map(|local| (local.name, local.value.text(program, &view, &unasked)))
                .collect(),
            values: arguments.expressions.iter().map(evaluate).collect::<Result<_, _>>()?,
        })
    }

    pub fn selected(&self) -> &Call {
        &self.threads[0].stack[self.frame]
    }
}

fn instructions(session: &Session, frame: &Frame) -> anyhow::Result<Vec<(Address, String)>> {
    const LISTED: usize = 4;
    const LONGEST_INSTRUCTION: u64 = 15;
    let code = session
        .snapshot()
        .read(Span::new(frame.pc, LISTED as u64 * LONGEST_INSTRUCTION))?;
    let disassembler = Disassembler::new(Syntax::Intel)?;
    let listing = disassembler.instructions(&code, frame.pc).take(LISTED);
    Ok(listing.map(|line| (line.address, line.text)).collect())
}

impl Thread {
    fn read(session: &Session, view: ThreadView<'_>, most: usize) -> Self {
        let mut frames = view.frames();
        let mut has_quoted = false;
        let stack = frames.by_ref().take(most).map(|frame| {
            let (is_own, address) = (session.is_own(&frame), frame.point.address);
            let quoted = frame
                .location
                .as_ref()
                .filter(|_| is_own && !std::mem::replace(&mut has_quoted, true));
            let code = quoted.and_then(|at| {
                Some(session.source_at(address, &at.file)?.line(at.line)?.trim().to_owned())
            });
            let binary =
                session.snapshot().binary_at(address).map(|loaded| loaded.binary.name());
            let Frame { pc, function, location, inlined, .. } = frame;
            Call { pc, function, location, binary, inlined, is_own, code }
        });
        Self {
            number: thread_number(session, view.state.id),
            id: view.state.id,
            waiting_in: view.state.waiting_in.map(ttd_syscalls::name),
            stack: stack.collect(),
            is_cut_short: frames.next().is_some(),
        }
    }
}
