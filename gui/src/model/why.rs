//! Where a value came from, as the rows of its list.

use ttd_analysis::dataflow::slice::{
    self, Budget, ChainStep, SliceExplanation, SliceQuestion, SlicedInput,
};
use ttd_debugger::documents::blocks::Block;
use ttd_replayer::session::{Failure, Session, SessionError};
use ttd_text::{counted, printable_bytes};
use ttd_trace_format::Position;

pub struct Chain {
    pub question: String,
    /// The last write first, and the inputs at the end.
    pub links: Vec<ChainRow>,
}

pub struct ChainRow {
    pub position: Option<Position>,
    pub text: String,
    pub detail: String,
}

/// With no expression, what led to the cursor, or to the failure there.
pub fn explain(
    session: &mut Session,
    expression: &str,
    failure: Option<Failure>,
) -> Result<Chain, SessionError> {
    let question = match expression {
        "" => SliceQuestion::Arrival(failure),
        _ => SliceQuestion::Expression(expression.into()),
    };
    let SliceExplanation { subject, value, chain, conditions, slice } =
        slice::why(session, &question, Budget::default())?;
    let mut question = match value {
        _ if subject.is_empty() => "What led to that moment".into(),
        Some(value) => format!("Why {subject} was {value}"),
        None => format!("Where {subject} came from"),
    };
    question +=
        if slice.is_whole { ", latest first" } else { "; too much led to it to follow all" };
    let links = chain
        .iter()
        .chain(&conditions)
        .map(ChainRow::of_step)
        .chain(slice.inputs.iter().map(ChainRow::of_input));
    Ok(Chain { question, links: links.collect() })
}

impl Chain {
    /// Puts first the moments of the heap blocks that the value points into.
    pub fn after(mut self, blocks: &[Block]) -> Self {
        let rows = blocks.iter().flat_map(|block| {
            block.events.iter().map(move |event| ChainRow {
                position: Some(event.position.0),
                text: format!(
                    "{}  {}",
                    event.place(),
                    event.code().map(ToString::to_string).unwrap_or_default()
                ),
                detail: format!("{}: {}", event.role, block.describe()),
            })
        });
        self.links.splice(..0, rows);
        self
    }
}

impl ChainRow {
    fn of_step(step: &ChainStep) -> Self {
        let line = step
            .location
            .as_ref()
            .map(|at| format!("{}:{}", ttd_symbols::file_name(&at.file), at.line));
        let place = line.or(step.function.clone()).unwrap_or_else(|| step.position.pc.to_string());
        let outcome = &step.outcome;
        let operands =
            Vec::from_iter(step.operands.iter().map(|(name, value)| format!("{name} = {value}")));
        let with = if operands.is_empty() { "" } else { ", with " };
        Self {
            position: Some(step.position),
            text: format!("{place}  {}", step.text.as_deref().unwrap_or_default()),
            detail: format!("{outcome}{with}{}", operands.join(", ")),
        }
    }

    fn of_input(input: &SlicedInput) -> Self {
        Self {
            position: None,
            text: format!("input {}  \"{}\"", input.source, printable_bytes(&input.preview)),
            detail: format!(
                "{} at offset {}",
                counted(input.length as usize, "byte"),
                input.offset
            ),
        }
    }
}
