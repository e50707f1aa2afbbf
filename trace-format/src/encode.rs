//! Writes [`Item`]s. A recorded system call has about a hundred nanoseconds to spare, and serde
//! takes most of that, so the two commonest items are written by hand, in the same bytes.

use crate::{Address, Effect, Event, EventKind, Item};

/// Postcard's numbering of the variants written here.
const EVENT: u8 = 0;
const EFFECT: u8 = 1;
const SYSCALL: u8 = 1;
const WRITE: u8 = 0;

/// Room for any event, of which a `u8` index cannot run off the end.
struct Cursor<'a> {
    bytes: &'a mut [u8; 256],
    length: u8,
}

impl Cursor<'_> {
    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.bytes[usize::from(self.length)] = byte;
        self.length = self.length.wrapping_add(1);
    }

    #[inline(always)]
    fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    #[inline(always)]
    fn append(items: &mut Vec<u8>, write: impl FnOnce(&mut Cursor<'_>)) {
        let start = items.len();
        items.extend_from_slice(&[0; 256]);
        let Some(bytes) = items.last_chunk_mut() else { return };
        let mut cursor = Cursor { bytes, length: 0 };
        write(&mut cursor);
        let end = start + usize::from(cursor.length);
        items.truncate(end);
    }
}

impl Item<'_> {
    #[inline(always)]
    pub fn append_to(&self, items: &mut Vec<u8>) {
        match *self {
            Self::Event(Event {
                tick,
                thread,
                pc,
                resume,
                flags,
                registers,
                repeats_left: None,
                memory: None,
                kind: EventKind::Syscall { sequence, number, arguments, result },
            }) => Cursor::append(items, |cursor| {
                cursor.byte(EVENT);
                for value in
                    [tick.0, thread.0.into(), pc.0, resume.0, flags.into(), registers.into()]
                {
                    cursor.number(value);
                }
                [0, 0, SYSCALL].into_iter().for_each(|byte| cursor.byte(byte));
                cursor.number(sequence);
                cursor.number(number.into());
                arguments.into_iter().for_each(|argument| cursor.number(argument));
                cursor.number((result << 1 ^ result >> 63) as u64);
            }),
            Self::Effect(Effect::Write { address, bytes }) => {
                Self::begin_write(address, bytes.len(), items);
                items.extend_from_slice(bytes);
            }
            _ => self.append_by_serde(items),
        }
    }

    /// Appends an [`Effect::Write`] but for its bytes, which the caller must append next.
    #[inline]
    pub fn begin_write(address: Address, length: usize, items: &mut Vec<u8>) {
        Cursor::append(items, |cursor| {
            cursor.byte(EFFECT);
            cursor.byte(WRITE);
            cursor.number(address.0);
            cursor.number(length as u64);
        });
    }

    #[inline(never)]
    fn append_by_serde(&self, items: &mut Vec<u8>) {
        // Nothing in an item can fail to encode, and a vector does not fill up.
        let _ = postcard::to_io(self, items);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ThreadId, Tick};

    #[test]
    fn items_written_by_hand_are_as_serde_writes_them() {
        for value in (0..64).flat_map(|bits| [1u64 << bits, (1 << bits) - 1, u64::MAX << bits]) {
            let event = Event {
                tick: Tick(value),
                thread: ThreadId(value as u32),
                pc: Address(!value),
                resume: Address(value.rotate_left(7)),
                flags: value as u16,
                registers: !value as u32,
                repeats_left: None,
                memory: None,
                kind: EventKind::Syscall {
                    sequence: value,
                    number: (value >> 3) as u32,
                    arguments: [value, 0, !value, value >> 1, 1, u64::MAX],
                    result: value as i64,
                },
            };
            let bytes = vec![7; value as usize % 300];
            for item in [
                Item::Event(event),
                Item::Effect(Effect::Write { address: Address(value), bytes: &bytes }),
            ] {
                let (mut by_hand, mut by_serde) = (Vec::new(), Vec::new());
                item.append_to(&mut by_hand);
                item.append_by_serde(&mut by_serde);
                assert_eq!(by_hand, by_serde, "{item:?}");
            }
        }
    }
}
