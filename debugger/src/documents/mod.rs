//! The answer to each command, as plain data.
//!
//! These types are the JSON that `--json` prints, and [`schemas`] is generated from them. Scripts
//! rely on the fields: add to them, but rename none. A field that serde skips is there for front ends
//! that draw the answer.

pub mod ask;
pub mod blocks;
pub mod calls;
pub mod check;
pub mod diff;
pub mod events;
pub mod failure_findings;
mod fields;
pub mod history;
pub mod hits;
pub mod info;
pub mod monitor;
pub mod note;
pub mod pack;
mod question;
pub mod regress;
pub mod search;
pub mod show;
pub mod test;
pub mod what_if;
pub mod why;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
pub use ttd_replayer::session::When;

pub use self::fields::{AsText, Failure, Location, NamedValue, NamedValues};
pub use self::question::{Question, Remark};

/// The JSON Schema of each document, by the command that prints it.
pub fn schemas() -> Vec<(&'static str, Schema)> {
    fn of<T: JsonSchema>() -> Schema {
        SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<T>()
    }
    vec![
        ("ask", of::<ask::Inquiry>()),
        ("calls", of::<calls::Calls>()),
        ("check", of::<check::Findings>()),
        ("diff", of::<diff::Diff>()),
        ("drive", of::<search::Driven>()),
        ("events", of::<events::Events>()),
        ("explain", of::<search::Explained>()),
        ("history", of::<history::Listing>()),
        ("history diff", of::<history::FaultDiff>()),
        ("history show", of::<history::SaveDetails>()),
        ("hits", of::<hits::Hits>()),
        ("info", of::<info::Info>()),
        ("monitor", of::<monitor::Matches>()),
        ("note", of::<note::Notes>()),
        ("pack", of::<pack::Pack>()),
        ("reach", of::<search::Reached>()),
        ("reduce", of::<search::Reduced>()),
        ("regress", of::<regress::Anomalies>()),
        ("show", of::<show::State>()),
        ("test", of::<test::TestReport>()),
        ("try", of::<what_if::Tried>()),
        ("why", of::<why::Answer>()),
    ]
}
