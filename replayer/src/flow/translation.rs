//! Shows how the engine translates the code at a position. Nothing is replayed, so this works
//! beyond a divergence, and on a processor that cannot run the code.

use std::collections::VecDeque;

pub use ttd_engine::listing::TranslationMode;
use ttd_engine::listing::{BLOCK_BYTES, GuestCode, listing};
use ttd_symbols::{AssemblySyntax, Disassembler, DisassemblyError};
use ttd_trace_format::{Position, Tick};

use super::code::MappedCode;
use crate::recording::{self, Recording};

#[derive(Debug, thiserror::Error)]
pub enum ListingError {
    #[error("the trace holds no code at {0}; `ttd events` lists positions that occur")]
    NoCode(Position),
    #[error(transparent)]
    Recording(#[from] recording::Error),
    #[error(transparent)]
    Disassembler(#[from] DisassemblyError),
}

/// The listing of the block that begins at the position's `pc`.
pub fn listing_at(
    recording: &Recording,
    position: Position,
    mode: TranslationMode,
) -> Result<String, ListingError> {
    let (code, address) = (code_at(recording, position)?, position.pc);
    let bytes = code.read(address, BLOCK_BYTES as u64)?;
    let protection = code.layout.mappings.at(address).map(|(_, mapping)| mapping.protection);
    let protection = protection.filter(|protection| protection.executable() && !bytes.is_empty());
    let is_writable = protection.ok_or(ListingError::NoCode(position))?.writable();
    let disassembler = Disassembler::new(AssemblySyntax::Intel)?;
    Ok(listing(GuestCode { address, bytes: &bytes, is_writable }, mode, &|bytes, address| {
        let parts = disassembler.instructions(bytes, address).map(|instruction| instruction.text);
        Vec::from_iter(parts).join(" ")
    }))
}

fn code_at(recording: &Recording, position: Position) -> Result<MappedCode, recording::Error> {
    recording.image(position.image)?;
    let lineage = recording.run().lineage(position.image);
    let forks = lineage.iter().skip(1).map(|child| child.first_tick());
    let mut code = MappedCode::new(recording);
    for (image, end) in lineage.iter().zip(forks.chain([position.tick])) {
        let mut versions = VecDeque::new();
        for chunk in image.chunks.iter().take_while(|chunk| chunk.summary.first_tick <= end) {
            let events = recording.trace().events(chunk).map_err(|cause| recording.error(cause))?;
            versions.extend(events.to_native().code);
        }
        let mut overlay_up_to = |code: &mut MappedCode, tick: Tick| {
            while let Some(version) = versions.pop_front_if(|version| version.tick <= tick) {
                code.overlay(version);
            }
        };
        recording.scan_events(image, |event, effects| {
            // Nothing is mapped before the first event, so its own position includes it.
            let is_past = event.tick < end || event.kind == ttd_trace_format::EventKind::Start;
            if is_past {
                overlay_up_to(&mut code, event.tick);
                effects.iter().for_each(|effect| _ = code.apply(effect));
            }
            is_past
        })?;
        overlay_up_to(&mut code, end);
    }
    Ok(code)
}
