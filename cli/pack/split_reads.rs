//! Finds the secrets that a program read in pieces. No one event holds such a secret, but whoever
//! gets the trace could put it together as the program did.

use std::collections::HashMap;
use std::ops::Range;

use ttd_recorder::calls::Sysno;
use ttd_trace_format::{Chunk, Effect, Error, EventKind, Trace};

use super::secrets::Secret;

/// A byte among the items of an image's chunks.
#[derive(Clone, Copy)]
struct Origin {
    chunk: usize,
    offset: usize,
}

/// The last bytes read from one descriptor.
#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    origins: Vec<Origin>,
}

impl Tail {
    fn push(&mut self, piece: &[u8], part: Range<usize>, first: Origin) {
        self.bytes.extend_from_slice(&piece[part.clone()]);
        self.origins.extend(part.map(|at| Origin { offset: first.offset + at, ..first }));
    }

    fn keep_last(&mut self, count: usize) {
        let surplus = self.bytes.len().saturating_sub(count);
        self.bytes.drain(..surplus);
        self.origins.drain(..surplus);
    }
}

/// For each chunk, the offsets in its items that hold bytes of a secret.
pub fn find(trace: &Trace, chunks: &[Chunk], secrets: &[Secret]) -> Result<Vec<Vec<usize>>, Error> {
    let mut found = vec![Vec::new(); chunks.len()];
    let Some(reach) = secrets.iter().map(Secret::pattern_length).max() else { return Ok(found) };
    let mut tails: HashMap<u64, Tail> = HashMap::new();
    for (chunk, stored) in chunks.iter().enumerate() {
        let events = trace.events(stored)?;
        let mut reader = events.reader();
        while let Some(event) = reader.next_event()? {
            let EventKind::Syscall { number, arguments, result: 1.., .. } = event.kind else {
                continue;
            };
            let is_scattered = match Sysno::new(number as usize) {
                Some(Sysno::read | Sysno::pread64 | Sysno::recvfrom) => false,
                Some(Sysno::readv | Sysno::preadv | Sysno::preadv2) => true,
                _ => continue,
            };
            let tail = tails.entry(arguments[0]).or_default();
            for effect in reader.effects() {
                let &Effect::Write { address, bytes } = effect else { continue };
                if !is_scattered && address.0 != arguments[1] {
                    continue;
                }
                let first =
                    Origin { chunk, offset: bytes.as_ptr().addr() - events.items.as_ptr().addr() };
                tail.push(bytes, 0..bytes.len().min(reach), first);
                for place in secrets.iter().flat_map(|secret| secret.places(&tail.bytes)) {
                    tail.origins[place].iter().for_each(|byte| found[byte.chunk].push(byte.offset));
                }
                if bytes.len() > reach {
                    tail.keep_last(0);
                    tail.push(bytes, bytes.len() - reach..bytes.len(), first);
                }
                tail.keep_last(reach);
            }
        }
    }
    Ok(found)
}
