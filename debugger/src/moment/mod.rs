//! The state at one moment: threads, stack, variables, registers, memory and code.

pub mod code;
pub mod statement_values;
pub mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

use ttd_analysis::Place;
use ttd_replayer::recording::SourceText;
use ttd_replayer::session::{Missing, Session, SessionError, ThreadRegisters, ThreadView};
use ttd_symbols::{AssemblySyntax, Frame};
use ttd_trace_format::{Address, Span, ThreadId};

pub use self::code::ListedInstruction;
use self::variables::VariableNode;
use crate::ThreadNumbers;
use crate::cursor::Cursor;
use crate::task::{TaskError, TaskResult};

/// A stack is unwound no further past the selected frame.
const MOST_FRAMES: usize = 500;
pub const MEMORY_PAGE: u64 = 1024;

/// What the user has asked to see, in both runs alike.
#[derive(Clone, Default, PartialEq)]
pub struct Inspection {
    /// By a variable's expression, how many of its parts are shown.
    pub unfolded: BTreeMap<String, u64>,
    pub watches: Vec<String>,
    /// An expression for an address, and the distance from it.
    pub memory: (String, i64),
    pub wants_disassembly: bool,
    pub prefers_att: bool,
}

pub struct Moment {
    pub cursor: Cursor,
    /// Each with its number, in order of creation, and whether it waits in a system call.
    pub threads: Vec<(usize, ThreadId, bool)>,
    /// Innermost first. It holds the selected frame.
    pub stack: Vec<StackRow>,
    pub source: Option<Arc<SourceText>>,
    pub variables: Vec<VariableNode>,
    pub watches: Vec<VariableNode>,
    pub registers: ThreadRegisters,
    pub memory: TaskResult<(Address, Vec<u8>)>,
    /// Empty unless it was asked for, or there is no source.
    pub listing: Vec<ListedInstruction>,
}

pub struct StackRow {
    pub place: Place,
    pub pc: Address,
    /// Where `place` is in memory. In a caller, that is within the call and so before `pc`.
    pub code: Address,
    /// With the function, it tells one call from another.
    pub frame_address: Option<Address>,
    pub is_own: bool,
    pub is_inlined: bool,
}

impl Moment {
    pub fn read(
        session: &Session,
        cursor: Cursor,
        inspection: &Inspection,
    ) -> Result<Self, SessionError> {
        let (view, frame) = (session.view()?, session.frame()?);
        let (mut stack, _) = StackRow::stack(session, view, cursor.frame + MOST_FRAMES);
        let missing = Missing::Frame { index: cursor.frame, last: stack.len().saturating_sub(1) };
        let place = &mut stack.get_mut(cursor.frame).ok_or(missing)?.place;
        place.source = cursor.line.clone().or(place.source.take());
        let source = place.file().and_then(|file| session.source_at(frame.point.address, file));
        let line = source.as_ref().zip(place.line()).and_then(|(source, line)| source.line(line));
        let variables = variables::in_scope(view, &frame, line.unwrap_or_default(), inspection);
        let numbers = ThreadNumbers::of(session);
        let threads = session.snapshot().threads().iter();
        let mut threads = Vec::from_iter(
            threads.map(|it| (numbers.number(it.id), it.id, it.waiting_in.is_some())),
        );
        threads.sort();
        let syntax =
            if inspection.prefers_att { AssemblySyntax::Att } else { AssemblySyntax::Intel };
        let is_listed = inspection.wants_disassembly || source.is_none();
        let moment = Self {
            cursor,
            threads,
            stack,
            variables,
            watches: variables::watches(view, &frame, inspection),
            registers: view.registers().clone(),
            memory: memory(session, &frame, &inspection.memory),
            listing: if is_listed { code::around(session, &frame, syntax)? } else { Vec::new() },
            source,
        };
        session.snapshot().check()?;
        Ok(moment)
    }

    pub fn call(&self) -> &StackRow {
        &self.stack[self.cursor.frame]
    }

    pub fn is_in_same_call(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.call(), other.call());
        ours.frame_address == theirs.frame_address && ours.place.function == theirs.place.function
    }
}

impl StackRow {
    /// A thread's innermost calls, and whether it has more than `most`.
    pub fn stack(session: &Session, view: ThreadView<'_>, most: usize) -> (Vec<Self>, bool) {
        let mut frames = view.frames();
        let stack = frames.by_ref().take(most).map(|frame| Self::of(session, frame)).collect();
        (stack, frames.next().is_some())
    }

    fn of(session: &Session, frame: Frame) -> Self {
        Self {
            pc: frame.pc,
            code: frame.point.address,
            frame_address: frame.cfa,
            is_own: session.is_own(&frame),
            is_inlined: frame.inlined,
            place: Place::of_frame(frame, session.snapshot()),
        }
    }
}

/// A number or a pointer is an address; anything else is shown where it lies.
fn memory(
    session: &Session,
    frame: &Frame,
    (expression, offset): &(String, i64),
) -> TaskResult<(Address, Vec<u8>)> {
    let view = session.view()?;
    let value = view.evaluate(frame, if expression.is_empty() { "$rsp" } else { expression })?;
    let address = match (value.bits(&view), value.memory()) {
        (Some(bits), _) => bits.map_err(|fault| TaskError::failed(fault.to_string()))? as u64,
        (None, Some(memory)) => memory.start.0,
        (None, None) => return Err(TaskError::failed(format!("{expression} is not in memory"))),
    };
    let start = Address(address.wrapping_add_signed(*offset));
    Ok((start, session.snapshot().read(Span::new(start, MEMORY_PAGE))?))
}
