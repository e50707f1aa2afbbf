//! Which file each mapping shows. The pages of a large one enter the trace only when they are
//! touched, in events that name no file.

use rangemap::RangeMap;
use syscalls::Sysno;
use ttd_trace_format::{Address, Effect, Event, EventKind, Span};

use super::inputs::InputOrigin;

/// Each file, with the address that its offset 0 would have.
#[derive(Default)]
pub struct MappedFiles(RangeMap<Address, (InputOrigin, Address)>);

impl MappedFiles {
    /// `file` is the one that the event's call maps, with the offset.
    pub fn follow(
        &mut self,
        event: &Event,
        effects: &[Effect<'_>],
        file: Option<&(InputOrigin, u64)>,
    ) {
        let remaps = matches!(event.kind, EventKind::Syscall { number, .. } if number == Sysno::mremap as u32);
        for effect in effects {
            match *effect {
                Effect::Map { span, .. } => {
                    let grown = || self.0.get(&(span.start - 1)).filter(|_| remaps).cloned();
                    let mapped =
                        file.map(|(source, offset)| (source.clone(), span.start - *offset));
                    self.set(span, mapped.or_else(grown));
                }
                Effect::Unmap { span } => self.set(span, None),
                Effect::Move { span, to } => {
                    let moved = self.0.get(&span.start).cloned();
                    self.set(span, None);
                    let moved = moved.map(|(source, base)| (source, base + (to - span.start)));
                    self.set(Span::new(to, span.length), moved);
                }
                _ => {}
            }
        }
    }

    fn set(&mut self, span: Span, file: Option<(InputOrigin, Address)>) {
        match file {
            _ if span.is_empty() => {}
            Some(file) => self.0.insert(span.range(), file),
            None => self.0.remove(span.range()),
        }
    }

    /// The file and the offset at an address.
    pub fn at(&self, address: Address) -> Option<(InputOrigin, u64)> {
        self.0.get(&address).map(|(source, base)| (source.clone(), address - *base))
    }
}
