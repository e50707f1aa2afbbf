//! What is wrong with an expression, and where in its text.

use std::ops::Range;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ExpressionError {
    pub message: String,
    /// Bytes of the expression's text. Empty, at the end, if something is missing there.
    pub span: Range<usize>,
}

impl ExpressionError {
    pub(crate) fn new(span: &Range<usize>, message: impl Into<String>) -> ExpressionError {
        ExpressionError { message: message.into(), span: span.clone() }
    }

    /// Three lines: the message, the expression, and carets under its bad part.
    pub fn render(&self, expression: &str) -> String {
        let columns = |range| expression.get(range).map_or(0, |part: &str| part.chars().count());
        let shown: String =
            expression.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
        let (indent, carets) = (columns(0..self.span.start), columns(self.span.clone()).max(1));
        format!("{}\n  {shown}\n  {}{}", self.message, " ".repeat(indent), "^".repeat(carets))
    }
}
