//! `ttd translation`, which `engine/README.md` describes.

use std::path::PathBuf;

use ttd_replayer::flow::translation::{TranslationMode, listing_at};
use ttd_trace_format::Position;

use crate::terminal;
use crate::trace_arguments::CodeOptions;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// @TICK:PC or @IMAGE/TICK:PC. PC may be any address that holds code at that tick
    position: Position,
    /// What the translation is for: replay, record, step, footprint, watch or transcript
    #[arg(long, default_value = "replay")]
    mode: TranslationMode,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let recording = CodeOptions::default().open_one(&arguments.trace)?;
    terminal::print(listing_at(&recording, arguments.position, arguments.mode)?).map(|()| 0)
}
