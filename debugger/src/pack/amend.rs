//! Brings a chunk into line with inputs that were overwritten.
//!
//! A record holds digests of the registers, and all six argument registers of a system call that it
//! does not know. Pieces of the input linger in those, so they take the values that replay now finds.

use std::collections::BTreeMap;

use ttd_replayer::machine::Amendment;
use ttd_trace_format::{
    ChunkSummary, Effect, Error, Event, EventKind, EventReader, ImageId, Item, OutputBytes, Tick,
};

/// Those of one run.
pub type Amendments = BTreeMap<ImageId, Vec<Amendment>>;

/// Those of an image's amendments that have this tick.
fn at(amendments: &[Amendment], tick: Tick) -> &[Amendment] {
    let rest = &amendments[amendments.partition_point(|one| one.tick() < tick)..];
    &rest[..rest.partition_point(|one| one.tick() == tick)]
}

/// Also drops the checksums of memory, which cover the old bytes.
pub fn chunk(
    summary: &mut ChunkSummary,
    items: &[u8],
    amendments: &[Amendment],
) -> Result<Vec<u8>, Error> {
    for amendment in at(amendments, summary.end_tick) {
        if let (Amendment::ChunkEnd { registers, .. }, Some(end)) = (*amendment, &mut summary.end) {
            end.registers = registers;
        }
    }
    let (mut reader, mut amended) = (EventReader::new(items), Vec::with_capacity(items.len()));
    while let Some(mut event) = reader.next_event()? {
        let mut effects = reader.effects().to_vec();
        for amendment in at(amendments, event.tick) {
            amend(&mut event, &mut effects, *amendment);
        }
        refresh_preview(&mut effects);
        effects.into_iter().for_each(|effect| Item::Effect(effect).append_to(&mut amended));
        Item::Event(Event { memory: None, ..event }).append_to(&mut amended);
    }
    Ok(amended)
}

/// The preview of a stored output may end within a secret, which was found only in the output.
fn refresh_preview(effects: &mut [Effect<'_>]) {
    if let Some(at) = effects.iter().position(|effect| matches!(effect, Effect::Output { .. }))
        && let [
            ..,
            Effect::Argument { index: 1, text },
            Effect::Output { bytes: OutputBytes::Stored(bytes), .. },
        ] = &mut effects[..=at]
    {
        *text = &bytes[..text.len().min(bytes.len())];
    }
}

fn amend(event: &mut Event, effects: &mut Vec<Effect<'_>>, amendment: Amendment) {
    match amendment {
        Amendment::Event { registers, arguments: new, .. } => {
            event.registers = registers;
            if let EventKind::Syscall { arguments, .. } | EventKind::Exec { arguments, .. } =
                &mut event.kind
            {
                arguments
                    .iter_mut()
                    .zip(new)
                    .filter(|(old, _)| **old != 0)
                    .for_each(|(old, new)| *old = new);
            }
        }
        Amendment::Output { start, digest: new, .. } => {
            // The preview of what was written may end within a secret.
            effects.retain(|effect| !matches!(effect, Effect::Argument { .. }));
            for effect in effects {
                if let Effect::Output { bytes: OutputBytes::Memory { span, digest }, .. } = effect
                    && span.start == start
                {
                    *digest = new;
                }
            }
        }
        Amendment::ChunkEnd { .. } => {}
    }
}
