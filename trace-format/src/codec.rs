//! Writes and reads [`Item`]s. A system call has about a hundred nanoseconds to spare, and serde
//! takes more than that, so the commonest items are done by hand, in the same bytes.

use crate::{Address, Effect, Event, EventKind, Item, ThreadId, Tick};

/// Postcard's numbering of the variants written here.
const EVENT: u8 = 0;
const EFFECT: u8 = 1;
const SYSCALL: u8 = 1;
const WRITE: u8 = 0;
const ARGUMENT: u8 = 14;

/// Room for any event, and for the start of an effect. An index that wraps needs no check.
type EventCursor<'a> = ByteCursor<'a, 256>;
type EffectCursor<'a> = ByteCursor<'a, 32>;

struct ByteCursor<'a, const ROOM: usize> {
    bytes: &'a mut [u8; ROOM],
    length: u8,
}

impl<const ROOM: usize> ByteCursor<'_, ROOM> {
    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.bytes[usize::from(self.length) % ROOM] = byte;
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
    fn append(items: &mut Vec<u8>, write: impl FnOnce(&mut ByteCursor<'_, ROOM>)) {
        let start = items.len();
        items.extend_from_slice(&[0; ROOM]);
        let Some(bytes) = items.last_chunk_mut() else { return };
        let mut cursor = ByteCursor { bytes, length: 0 };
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
            }) => EventCursor::append(items, |cursor| {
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
            Self::Effect(Effect::Argument { index, text }) => {
                EffectCursor::append(items, |cursor| {
                    [EFFECT, ARGUMENT, index].into_iter().for_each(|byte| cursor.byte(byte));
                    cursor.number(text.len() as u64);
                });
                items.extend_from_slice(text);
            }
            _ => self.append_by_serde(items),
        }
    }

    /// Appends an [`Effect::Write`] but for its bytes, which the caller must append next.
    #[inline]
    pub fn begin_write(address: Address, length: usize, items: &mut Vec<u8>) {
        EffectCursor::append(items, |cursor| {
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

#[inline(always)]
fn take_number<T: TryFrom<u64>>(bytes: &mut &[u8]) -> Option<T> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return T::try_from(value).ok().filter(|_| shift < 63 || byte <= 1);
        }
    }
    None
}

impl<'a> Item<'a> {
    /// The first of `items`, and the rest.
    #[inline(always)]
    pub(crate) fn take(items: &'a [u8]) -> postcard::Result<(Self, &'a [u8])> {
        match Self::take_by_hand(items) {
            Some(taken) => Ok(taken),
            None => Self::take_by_serde(items),
        }
    }

    #[inline(always)]
    fn take_by_hand(items: &'a [u8]) -> Option<(Self, &'a [u8])> {
        if let Some(mut rest) = items.strip_prefix(&[EFFECT, WRITE]) {
            let (address, length) = (Address(take_number(&mut rest)?), take_number(&mut rest)?);
            let (bytes, rest) = rest.split_at_checked(length)?;
            return Some((Self::Effect(Effect::Write { address, bytes }), rest));
        }
        let rest = &mut items.strip_prefix(&[EVENT])?;
        let (tick, thread) = (Tick(take_number(rest)?), ThreadId(take_number(rest)?));
        let (pc, resume) = (Address(take_number(rest)?), Address(take_number(rest)?));
        let (flags, registers) = (take_number(rest)?, take_number(rest)?);
        *rest = rest.strip_prefix(&[0, 0, SYSCALL])?;
        let (sequence, number, mut arguments) = (take_number(rest)?, take_number(rest)?, [0; 6]);
        for argument in &mut arguments {
            *argument = take_number(rest)?;
        }
        let folded: u64 = take_number(rest)?;
        let result = (folded >> 1 ^ (folded & 1).wrapping_neg()) as i64;
        let kind = EventKind::Syscall { sequence, number, arguments, result };
        let (repeats_left, memory) = (None, None);
        let event =
            Event { tick, thread, pc, resume, flags, registers, repeats_left, memory, kind };
        Some((Self::Event(event), *rest))
    }

    #[inline(never)]
    fn take_by_serde(items: &'a [u8]) -> postcard::Result<(Self, &'a [u8])> {
        postcard::take_from_bytes(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_done_by_hand_are_as_serde_has_them() {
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
                Item::Effect(Effect::Argument { index: value as u8, text: &bytes }),
            ] {
                let (mut by_hand, mut by_serde) = (Vec::new(), Vec::new());
                item.append_to(&mut by_hand);
                item.append_by_serde(&mut by_serde);
                assert_eq!(by_hand, by_serde, "{item:?}");
                assert_eq!(Item::take(&by_hand), Ok((item, &[][..])));
                assert!((0..by_hand.len()).all(|cut| Item::take(&by_hand[..cut]).is_err()));
            }
        }
    }
}
