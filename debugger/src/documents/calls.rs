//! `ttd calls`: the tree of calls under one call.

use schemars::JsonSchema;
use serde::Serialize;
use ttd_replayer::session::{CallTree, Session};
use ttd_symbols::Format;
use ttd_text::Untrusted;
use ttd_trace_format::Position;

use super::{AsText, Location, NamedValue, NamedValues, Question};

/// Readers of JSON give up on deeper nesting.
pub const DEEPEST: usize = 50;

#[derive(Serialize, JsonSchema)]
pub struct Calls {
    /// The one call that was asked about.
    pub calls: Vec<Call>,
    /// False if there were more calls than are listed. Those that had not ended by then have no result.
    pub complete: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Call {
    /// Its first statement.
    #[serde(flatten)]
    pub location: Location,
    pub position: AsText<Position>,
    pub arguments: NamedValues,
    /// False if it crashed, exited, threw or was still running at the end.
    pub returned: bool,
    /// Null if it returns nothing, or did not return.
    pub result: Option<Untrusted>,
    /// The calls that it made of the program's own functions, in order.
    pub calls: Vec<Call>,
}

impl Calls {
    /// Lists at most `most` calls, down to `depth` levels below the one that holds the moment.
    pub fn read(
        session: &mut Session,
        question: &Question<'_>,
        depth: usize,
        most: usize,
    ) -> anyhow::Result<Self> {
        question.go(session)?;
        let tree = session.call_tree(depth.min(DEEPEST), most, &Format::brief())?;
        Ok(Self { calls: vec![Call::of(&tree, 0)], complete: !tree.is_cut_short })
    }
}

impl Call {
    fn of(tree: &CallTree, index: usize) -> Self {
        let call = &tree.calls[index];
        let arguments =
            call.arguments.iter().map(|(name, value)| NamedValue::new(name, value.clone()));
        Self {
            location: Location::new(call.function.as_deref(), call.location.as_ref()),
            position: AsText(call.position),
            arguments: NamedValues(arguments.collect()),
            returned: call.has_returned,
            result: call.result.as_ref().map(|it| (&it.text).into()),
            calls: call.calls.iter().map(|&index| Self::of(tree, index)).collect(),
        }
    }
}
