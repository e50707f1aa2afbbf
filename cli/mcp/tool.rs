//! What a command must do to be a tool too.

use std::fmt::Display;

use serde::Serialize;
pub use ttd_servers::mcp::{Page, ToolAnswer};

use crate::asking::Asking;

/// For the arguments of a command that only reads traces.
pub trait Tool {
    /// It need find no more than the page, and may.
    fn answer(&self, asking: &mut Asking<'_>, page: Page) -> anyhow::Result<ToolAnswer>;
}

/// `list` is the field of the document that pages are cut from.
pub fn answer(
    document: &impl Serialize,
    list: &'static str,
    report: impl Display,
) -> anyhow::Result<ToolAnswer> {
    Ok(ToolAnswer {
        document: serde_json::to_value(document)?,
        list,
        report: plain(report),
        ..ToolAnswer::default()
    })
}

/// Without the styles of a terminal.
pub fn plain(report: impl Display) -> String {
    anstream::adapter::strip_str(&report.to_string()).to_string()
}
