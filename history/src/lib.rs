//! Save-by-save snapshots of a source tree, and their test results, after Visser and Geldenhuys,
//! *Towards Checking the Usefulness of Verification Tools*.
//!
//! A [`Watcher`] appends a snapshot to the [`Store`] at each save, and a [`Judge`] appends what
//! building, testing and analysing it gave. The rest only reads: the [`SaveTimeline`] of faults, the
//! analysers' [`Score`]s, and the [`SaveEdit`] between two saves. Only a [`Judge`] runs the project's
//! code, and an exported history has none.

pub mod clock;
mod config;
mod edit;
mod error;
mod faults;
mod judge;
mod messages;
mod results;
mod retention;
mod rules;
mod scores;
mod store;
mod timeline;
mod tree;
mod unpack;
mod watch;

pub use config::Analyser;
pub use edit::{EditMark, EditRow, FileEdit, HunkId, LineEdit, SaveEdit};
pub use error::Error;
pub use faults::Fault;
pub use judge::{Judge, JudgeEvent, Narrowing, RecordedPair, minimise};
pub use messages::ToolMessage;
pub use results::{Analysis, Build, FaultKind, Judgement, StageResult, TestOutcome, TestResult};
pub use retention::Retention;
pub use scores::Score;
pub use store::{Exported, FOLDER, SaveId, Store, StoredSave};
pub use timeline::{Level, Overview, Save, SaveTimeline};
pub use tree::{Digest, FileMode, RelativePath, Tree, TreeEntry};
pub use unpack::unpack;
pub use watch::{Stored, Watcher};
