//! Machine code as text. Instructions can only be told apart from a known start, such as a function's.

use std::sync::Arc;

use ttd_replayer::session::{Session, SessionError};
use ttd_symbols::{AssemblySyntax, Disassembler, Frame};
use ttd_trace_format::{Address, Span};

/// The bytes of code that are listed on each side of the cursor.
const LISTED_CODE: u64 = 4096;
const LONGEST_FUNCTION: u64 = 1 << 20;
const LONGEST_INSTRUCTION: u64 = 15;
/// Functions are aligned, with at most so many bytes between them.
const LONGEST_PADDING: u64 = 64;

pub struct ListedInstruction {
    pub address: Address,
    pub text: String,
    /// The symbol that it refers to.
    pub comment: Option<String>,
    /// Set where the code of another line begins.
    pub line: Option<(Arc<str>, u32)>,
}

fn function_around(session: &Session, inside: Address) -> Option<Span> {
    let loaded = session.snapshot().binary_at(inside)?;
    let code = loaded.binary.function_around(loaded.to_file(inside))?;
    let span = Span::between(loaded.to_runtime(code.start), loaded.to_runtime(code.end));
    (span.length < LONGEST_FUNCTION).then_some(span)
}

/// The instructions of a frame's function that are near its own.
pub(super) fn around(
    session: &Session,
    frame: &Frame,
    syntax: AssemblySyntax,
) -> Result<Vec<ListedInstruction>, SessionError> {
    let pc = frame.pc;
    let span =
        function_around(session, frame.point.address).unwrap_or(Span::new(pc, LISTED_CODE / 16));
    let is_near = |address: Address| address.0.abs_diff(pc.0) < LISTED_CODE - 16;
    disassemble(
        session,
        Span::between(span.start, span.end().min(pc + LISTED_CODE)),
        is_near,
        syntax,
    )
}

/// Up to `count` instructions from one on.
pub fn from(
    session: &Session,
    first: Address,
    count: usize,
) -> Result<Vec<ListedInstruction>, SessionError> {
    let span = Span::new(first, (count as u64 * LONGEST_INSTRUCTION).min(u64::MAX - first.0));
    let mut listed = disassemble(session, span, |_| true, AssemblySyntax::Intel)?;
    listed.truncate(count);
    Ok(listed)
}

/// Up to `count` instructions that end at `end`, as far back as functions are known.
pub fn before(
    session: &Session,
    mut end: Address,
    count: usize,
) -> Result<Vec<ListedInstruction>, SessionError> {
    let mut listed = Vec::new();
    while listed.len() < count {
        let mut earlier = (1..=LONGEST_PADDING.min(end.0))
            .filter_map(|distance| function_around(session, end - distance));
        let Some(function) = earlier.find(|function| function.start < end) else { break };
        let span = Span::between(function.start, end);
        listed.splice(0..0, disassemble(session, span, |_| true, AssemblySyntax::Intel)?);
        end = function.start;
    }
    Ok(listed.split_off(listed.len().saturating_sub(count)))
}

fn disassemble(
    session: &Session,
    span: Span,
    is_wanted: impl Fn(Address) -> bool,
    syntax: AssemblySyntax,
) -> Result<Vec<ListedInstruction>, SessionError> {
    let snapshot = session.snapshot();
    let code = snapshot.read(span)?;
    let disassembler = Disassembler::new(syntax)
        .map_err(|error| ttd_replayer::ReplayError::Worker(error.to_string()))?;
    let (program, mut latest) = (snapshot.program(), None);
    let all = disassembler.instructions(&code, span.start);
    let near = all.filter(|it| is_wanted(it.address)).map(|it| {
        let line = program.location_at(it.address).map(|at| (at.file, at.line));
        let symbol = it.reference.and_then(|address| program.symbol_at(address));
        ListedInstruction {
            address: it.address,
            text: it.text,
            comment: symbol.map(|(symbol, offset)| match offset {
                0 => symbol.name().into(),
                _ => format!("{}+{offset:#x}", symbol.name()),
            }),
            line: line.filter(|line| latest.replace(line.clone()).as_ref() != Some(line)),
        }
    });
    Ok(near.collect())
}
