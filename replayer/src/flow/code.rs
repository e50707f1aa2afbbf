//! The bytes of an image's code at the present moment: its mapped files, overlaid by the versions
//! of code that the program generated or patched.

use std::sync::Arc;

use rangemap::RangeMap;
use ttd_trace_format::{Address, Backing, CodeVersion, Effect, Mappings, Span};

use crate::recording::{Error, MappedBinaries, Recording};

#[derive(Clone)]
struct Overlay(Arc<CodeVersion>);

/// The map merges neighbours that are equal, and must do so only for parts of one version.
impl PartialEq for Overlay {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Overlay {}

#[derive(Clone)]
pub struct MappedCode {
    pub layout: MappedBinaries,
    overlays: RangeMap<Address, Overlay>,
}

impl MappedCode {
    pub fn new(recording: &Recording) -> Self {
        let layout = MappedBinaries::new(recording.clone(), Mappings::default());
        Self { layout, overlays: RangeMap::new() }
    }

    /// Follows an effect, and returns the memory whose code it replaced.
    pub fn apply(&mut self, effect: &Effect<'_>) -> impl Iterator<Item = Span> + use<> {
        self.layout.mappings.apply(effect);
        let replaced = match *effect {
            Effect::Map { span, .. } | Effect::Unmap { span } | Effect::Discard { span } => {
                [Some(span), None]
            }
            Effect::Move { span, to } => [Some(span), Some(Span::new(to, span.length))],
            _ => [None, None],
        };
        let replaced = replaced.into_iter().flatten().filter(|span| !span.is_empty());
        replaced.clone().for_each(|span| self.overlays.remove(span.range()));
        replaced
    }

    /// Returns the memory that the version covers.
    pub fn overlay(&mut self, version: CodeVersion) -> Span {
        let span = Span::new(version.address, version.bytes.len() as u64);
        if !span.is_empty() {
            self.overlays.insert(span.range(), Overlay(Arc::new(version)));
        }
        span
    }

    /// Up to `limit` bytes, ending where the trace knows no more code.
    pub fn read(&self, start: Address, limit: u64) -> Result<Vec<u8>, Error> {
        let end = Span::new(start, limit).end();
        let mut bytes = Vec::with_capacity(limit as usize);
        loop {
            let wanted = Span::between(start + bytes.len() as u64, end);
            if wanted.is_empty() || self.read_piece(wanted, &mut bytes)? == 0 {
                return Ok(bytes);
            }
        }
    }

    fn read_piece(&self, mut wanted: Span, bytes: &mut Vec<u8>) -> Result<usize, Error> {
        let mut append = |contents: &[u8], base: Address, part: Span| {
            let rest = contents.get((part.start - base) as usize..).unwrap_or_default();
            let piece = &rest[..rest.len().min(part.length as usize)];
            bytes.extend_from_slice(piece);
            piece.len()
        };
        if let Some((covered, Overlay(version))) = self.overlays.overlapping(wanted.range()).next()
        {
            if covered.start <= wanted.start {
                let part = Span::between(wanted.start, wanted.end().min(covered.end));
                return Ok(append(&version.bytes, version.address, part));
            }
            wanted = Span::between(wanted.start, covered.start);
        }
        let Some((span, mapping)) = self.layout.mappings.at(wanted.start) else { return Ok(0) };
        let Backing::File { id, base } = mapping.backing else { return Ok(0) };
        let file = self.layout.recording().binary(id)?;
        Ok(append(file.bytes(), base, wanted.intersection(span)))
    }
}
