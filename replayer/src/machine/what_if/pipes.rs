//! Pipes and socket pairs whose two ends are both in the changed process. What it reads from one is
//! what it wrote, and not what the recorded run did.

use rustc_hash::FxHashMap;

use super::WhatIf;
use super::recorded_files::Descriptor;

/// By the opening at which they come out, the bytes that the what-if run has sent.
#[derive(Default)]
pub(super) struct Pipes(FxHashMap<usize, Vec<u8>>);

/// What a read of such a pipe gets.
pub(super) enum PipeContents {
    /// Empty at the end.
    Bytes(Vec<u8>),
    NotYet,
}

impl WhatIf<'_> {
    /// False if the descriptor is not one end of a pair.
    pub(super) fn send_to_peer(&mut self, descriptor: &Descriptor, bytes: &[u8]) -> bool {
        let peer = self.opening(descriptor).and_then(|opening| opening.peer);
        peer.map(|peer| self.state.pipes.0.entry(peer).or_default().extend(bytes)).is_some()
    }

    /// `None` unless this process is the one that writes to it.
    pub(super) fn read_from_peer(
        &self,
        descriptor: &Descriptor,
        offset: u64,
        room: u64,
    ) -> Option<PipeContents> {
        let (opening, began) = (self.opening(descriptor)?, self.state.began);
        let (peer, sent) = (opening.peer?, self.state.pipes.0.get(&descriptor.opening?));
        let earlier =
            opening.sent_by_peer(began).filter(|_| sent.is_some() || opening.has_heard_peer())?;
        let known = match offset.checked_sub(earlier) {
            Some(skipped) => sent.and_then(|it| it.get(skipped as usize..)).unwrap_or_default(),
            None => {
                let Some(bytes) = self.record.files.bytes_at(descriptor, offset, began) else {
                    return Some(PipeContents::NotYet);
                };
                &bytes[..bytes.len().min((earlier - offset) as usize)]
            }
        };
        Some(match known.is_empty() && room > 0 && self.state.files.has_open(peer) {
            true => PipeContents::NotYet,
            false => PipeContents::Bytes(known[..known.len().min(room as usize)].into()),
        })
    }
}
