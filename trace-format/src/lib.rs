//! The `.ttd` container and its records. This crate runs nothing and trusts nothing: any bytes
//! give either a [`Trace`] or an [`Error`] that names the defect.
//!
//! A trace holds runs, a run holds images (one address space each), and an image holds chunks.
//! A chunk covers a range of ticks with two parts: the [`Branches`] and the [`Events`].

mod branches;
mod catalogue;
mod codec;
mod copy;
mod error;
mod event;
mod frame;
pub mod limits;
mod mappings;
mod part;
mod place;
mod position;
mod reader;
mod records;
mod spill;
mod split;
mod state;
mod writer;

pub use branches::{ArchivedBranches, BranchReader, Branches, TargetId};
pub use catalogue::{Chunk, Image, Run, StoredSize};
pub use error::Error;
pub use event::{
    ArchivedCodeVersion, ArchivedEvents, CodeVersion, Effect, Event, EventKind, EventReader,
    Events, HandlerFrame, InputKind, Item, OutputBytes, Register, SignalCause, Stream,
    output_digest,
};
pub use frame::{Archived, EncodedFrame, FORMAT_VERSION};
pub use mappings::{Backing, Mapping, Mappings, Protection, Role};
pub use place::{may_replace, newer_partial, partial_path};
pub use position::{Address, FileId, ImageId, PAGE_SIZE, Position, Span, ThreadId, Tick};
pub use reader::Trace;
pub use records::{
    BlobHash, ChunkEnd, ChunkSummary, CpuModel, CpuUse, Creator, DebugInfo, DebugSupplements,
    Ending, Expectation, ImageEnd, ImageKey, ImageStart, LateStart, MappedFile, MomentNote, Note,
    Origin, Packing, RunEnd, RunName, RunStart, SourceFile, StoredMonitor, StoredSupplement,
    Verdict,
};
pub use spill::{Spill, Spilled};
pub use split::{fits_one_event, split_effects};
pub use state::{StateHead, StateThread, StoredPages, StoredState};
pub use writer::Writer;
