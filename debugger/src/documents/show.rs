//! `ttd show`: the source, the stack and the variables at one moment.

use schemars::JsonSchema;
use serde::Serialize;
use ttd_replayer::recording::SourceText;
use ttd_replayer::session::{Session, SessionError, ThreadView};
use ttd_symbols::{Format, MissingDebugInfo};
use ttd_text::Untrusted;
use ttd_trace_format::{Address, Position};

use super::blocks::{Block, address_in};
use super::{AsText, Failure, Location, NamedValue, NamedValues, Question, Remark};
use crate::moment::{self, ListedInstruction};
use crate::{Progress, ThreadNumbers};

/// Unless all are asked for, a stack is unwound no further past the selected frame.
const MOST_FRAMES: usize = 1000;
const MOST_GOROUTINES: usize = 100;
const LINES_BEFORE: u32 = 4;
const LINES_AFTER: u32 = 3;
const INSTRUCTIONS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Locals are cut to a line, and other threads are read only if the failure concerns them.
    Brief,
    Usual,
    /// Every frame, and long values whole.
    Full,
}

/// The state of a process at one moment.
#[derive(Serialize, JsonSchema)]
pub struct State {
    pub position: AsText<Position>,
    #[serde(flatten)]
    pub location: Location,
    /// Set at the moment of a failure.
    pub failure: Option<Failure>,
    /// The number of the selected thread.
    pub thread: usize,
    /// The selected frame's index in `stack`.
    pub frame: usize,
    /// The selected thread's, innermost first.
    pub stack: Vec<Call>,
    /// Whether there are more frames than are listed.
    pub stack_cut_short: bool,
    pub locals: NamedValues,
    /// The expressions that were asked for.
    pub values: NamedValues,
    /// For each of those whose calls printed something, that text.
    pub printed: NamedValues,
    /// For those that are pointers to the heap, the blocks that they lead into.
    pub blocks: Vec<Block>,
    pub threads: Vec<Thread>,
    /// In a Go program, those that are in the program's own code.
    pub goroutines: Vec<Goroutine>,
    #[serde(skip)]
    pub program: Untrusted,
    /// How many exist. `threads` may have fewer.
    #[serde(skip)]
    pub thread_count: usize,
    #[serde(skip)]
    pub code: Code,
    /// Why the selected frame has no line, or no variables.
    #[serde(skip)]
    pub missing: Option<MissingDebugInfo>,
    #[serde(skip)]
    pub remarks: Vec<Remark>,
}

/// What is at the selected frame.
pub enum Code {
    /// The lines around it, each with its number.
    Source { lines: Vec<(u32, Untrusted)>, is_newer_than_binary: bool },
    /// Its next instructions, where there is no source.
    Machine(Vec<ListedInstruction>),
}

#[derive(Serialize, JsonSchema)]
pub struct Thread {
    /// From 1, in order of creation.
    pub number: usize,
    /// The kernel's, at the time of recording.
    pub id: u32,
    /// The name of a system call.
    pub waiting_in: Option<String>,
    pub stack: Vec<Call>,
    #[serde(skip)]
    pub is_cut_short: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Goroutine {
    pub id: u64,
    /// As Go's own tracebacks have it, such as `running` or `chan receive`.
    pub state: Untrusted,
    /// The number of the thread that runs it.
    pub thread: Option<usize>,
    pub stack: Vec<Call>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Call {
    #[serde(flatten)]
    pub location: Location,
    pub address: AsText<Address>,
    pub binary: Option<Untrusted>,
    pub inlined: bool,
    /// Whether it is in the program's own code.
    pub own: bool,
    /// The text of its line, for the innermost call of the program's own code.
    #[serde(skip)]
    pub code: Option<Untrusted>,
}

impl State {
    /// Moves the session's cursor to the moment, and reads it.
    pub fn read(
        session: &mut Session,
        question: &Question<'_>,
        detail: Detail,
        progress: &Progress,
    ) -> anyhow::Result<Self> {
        let (arrival, remarks) = question.go(session)?;
        let (snapshot, view, frame) = (session.snapshot(), session.view()?, session.frame()?);
        let (index, numbers) = (session.frame_index(), ThreadNumbers::of(session));
        let most = if detail == Detail::Full { usize::MAX } else { index + MOST_FRAMES };
        let mut selected = Thread::read(session, &numbers, view, most);
        let at = arrival.line.or(frame.location.clone());
        let location = Location::new(frame.function.as_deref(), at.as_ref());
        selected.stack.get_mut(index).into_iter().for_each(|it| it.location = location.clone());
        let (thread, stack, stack_cut_short) =
            (selected.number, selected.stack.clone(), selected.is_cut_short);

        let mut threads = vec![selected];
        let concerns_all = arrival.failure.as_ref().is_some_and(|it| it.concerns_all_threads());
        let others = snapshot.threads().iter().filter(|other| other.id != view.state.id);
        for other in others.filter(|_| concerns_all || detail > Detail::Brief) {
            threads.push(Thread::read(session, &numbers, snapshot.thread(other.id)?, most));
        }
        threads.sort_by_key(|thread| thread.number);

        let goroutines = snapshot.goroutines()?.into_iter().map(|(goroutine, state)| {
            let Thread { number, stack, .. } =
                Thread::read(session, &numbers, snapshot.view_of(&state), most);
            Goroutine {
                id: goroutine.id,
                state: goroutine.state.into(),
                thread: (number > 0).then_some(number),
                stack,
            }
        });
        let goroutines = goroutines.filter(|it| it.stack.iter().any(|call| call.own));
        let goroutines = goroutines
            .take(if detail == Detail::Full { usize::MAX } else { MOST_GOROUTINES })
            .collect();

        let (asked, unasked) = detail.formats();
        let locals = view.program().locals(&view, &frame).into_iter();
        let locals =
            locals.map(|it| Ok(NamedValue::new(&it.name, view.print(&it.value, &unasked)?)));
        let (mut values, mut printed, mut pointers) = (Vec::new(), Vec::new(), Vec::new());
        for text in question.expressions {
            let it = view.evaluate_with_calls(&frame, text)?;
            values.push(NamedValue::new(text, it.view().print(&it.value, &asked)?));
            pointers.extend(
                address_in(session, &it.value)
                    .filter(|_| !it.has_called())
                    .map(|address| (text.as_str(), address)),
            );
            printed
                .extend((!it.output.is_empty()).then(|| (text, Untrusted::from_bytes(&it.output))));
        }
        let source =
            at.and_then(|at| Some((session.source_at(frame.point.address, &at.file)?, at.line)));
        let state = Self {
            position: AsText(session.position()),
            location,
            failure: arrival.failure.as_ref().map(Into::into),
            thread,
            frame: index,
            stack,
            stack_cut_short,
            locals: NamedValues(locals.collect::<Result<_, SessionError>>()?),
            values: NamedValues(values),
            printed: printed.into_iter().collect(),
            blocks: Block::at(session, &pointers, progress)?,
            threads,
            goroutines,
            program: session.recording().program_name(session.position().image).into(),
            thread_count: snapshot.threads().len(),
            code: match source {
                Some((source, line)) => Code::around(&source, line),
                None => Code::Machine(moment::code::from(session, frame.pc, INSTRUCTIONS)?),
            },
            missing: view.program().missing_debug_info(frame.point.address),
            remarks,
        };
        snapshot.check()?;
        Ok(state)
    }
}

impl Detail {
    /// For the expressions that were asked for, and for the locals.
    fn formats(self) -> (Format, Format) {
        let usual = Format::default();
        let whole = Format {
            depth: 32,
            elements: 100_000,
            text: 1 << 20,
            length: 1 << 22,
            ..usual.clone()
        };
        match self {
            Self::Brief => (usual, Format::brief()),
            Self::Usual => (usual.clone(), usual),
            Self::Full => (whole.clone(), whole),
        }
    }
}

impl Code {
    fn around(source: &SourceText, line: u32) -> Self {
        let last = line.saturating_add(LINES_AFTER).min(source.line_count());
        let numbers = line.saturating_sub(LINES_BEFORE).max(1)..=last;
        let lines = numbers.map(|number| (number, source.line(number).unwrap_or_default().into()));
        Self::Source { lines: lines.collect(), is_newer_than_binary: source.newer_than_binary }
    }
}

impl Thread {
    pub(super) fn read(
        session: &Session,
        numbers: &ThreadNumbers,
        view: ThreadView<'_>,
        most: usize,
    ) -> Self {
        let (calls, is_cut_short) = moment::StackRow::stack(session, view, most);
        let quoted = calls.iter().position(|call| call.is_own);
        let call = |(index, call): (usize, &moment::StackRow)| Call {
            location: (&call.place).into(),
            address: AsText(call.pc),
            binary: call.place.binary.as_ref().map(|binary| binary.name().into()),
            inlined: call.is_inlined,
            own: call.is_own,
            code: (call.place.source.as_ref().filter(|_| Some(index) == quoted)).and_then(
                |(file, line)| Some(session.source_at(call.code, file)?.line(*line)?.trim().into()),
            ),
        };
        Self {
            number: numbers.number(view.state.id),
            id: view.state.id.0,
            waiting_in: view.state.waiting_in.map(ttd_syscalls::name),
            stack: calls.iter().enumerate().map(call).collect(),
            is_cut_short,
        }
    }
}
