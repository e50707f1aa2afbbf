//! Which bytes the C library's functions on strings and memory must look at.

use ttd_engine::memory;
use ttd_trace_format::{Address, PAGE_SIZE, Span};

use crate::routines::{Sought, TextCall};

/// Longer than any range that a program could really have.
pub const LONGEST_RANGE: u64 = 1 << 40;

/// The characters from an address on, up to the first that cannot be read.
pub struct Characters {
    address: u64,
    unit: usize,
    buffer: [u8; 64],
    buffered: std::ops::Range<usize>,
}

impl Characters {
    pub fn at(address: u64, unit: u8) -> Self {
        Self { address, unit: unit.into(), buffer: [0; 64], buffered: 0..0 }
    }
}

impl Iterator for Characters {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        if self.buffered.len() < self.unit {
            let length =
                (PAGE_SIZE - self.address % PAGE_SIZE).clamp(self.unit as u64, 64) as usize;
            memory::read(Address(self.address), &mut self.buffer[..length]).ok()?;
            self.buffered = 0..length;
        }
        let bytes = &self.buffer[self.buffered.start..];
        (self.buffered.start, self.address) =
            (self.buffered.start + self.unit, self.address + self.unit as u64);
        Some(if self.unit == 1 {
            bytes[0].into()
        } else {
            u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
        })
    }
}

/// How many items are looked at, up to and including the first that `stops`.
pub fn looked_at<T>(
    items: impl Iterator<Item = T>,
    most: u64,
    mut stops: impl FnMut(T) -> bool,
) -> u64 {
    let mut count = 0;
    for item in items.take(most as usize) {
        count += 1;
        if stops(item) {
            return count;
        }
    }
    // It also comes to the one that cannot be read.
    (count + 1).min(most)
}

/// How many bytes of the first string a scan must look at.
pub fn scanned(sought: Sought, first: u64, second: u64) -> u64 {
    let ignores_case = sought == Sought::String { ignores_case: true };
    let bytes = |start| {
        Characters::at(start, 1)
            .map(move |it| if ignores_case { (it as u8).to_ascii_lowercase() } else { it as u8 })
    };
    let (given, mut seen) = (Vec::from_iter(bytes(second).take_while(|&it| it != 0)), Vec::new());
    if given.is_empty() && matches!(sought, Sought::String { .. }) {
        return 0;
    }
    looked_at(bytes(first), LONGEST_RANGE, |byte| match sought {
        _ if byte == 0 => true,
        Sought::Character { .. } => given.contains(&byte),
        Sought::OtherCharacter => !given.contains(&byte),
        Sought::String { .. } => {
            seen.push(byte);
            given.last() == Some(&byte) && seen.ends_with(&given)
        }
    })
}

/// What a call reads and writes. A span that it does not need is empty.
pub struct TextRanges {
    pub read: [Span; 2],
    pub written: Span,
}

impl TextRanges {
    /// Memory must be as it is at the call's entry.
    pub fn of(what: TextCall, unit: u8, arguments: [u64; 6]) -> Self {
        let ([first, second, third, fourth, ..], width) = (arguments, u64::from(unit));
        let span = |start, count: u64| Span::new(Address(start), count.min(LONGEST_RANGE) * width);
        let bound = |is_bounded, given: u64| if is_bounded { given } else { LONGEST_RANGE };
        let characters = |start| Characters::at(start, unit);
        let with_zero = |start, most| looked_at(characters(start), most, |it| it == 0);
        let string = |start, most| span(start, with_zero(start, most));
        let none = span(0, 0);
        let (read, written) = match what {
            TextCall::CopyMemory => ([span(second, third), none], span(first, third)),
            TextCall::SetMemory { length } => {
                ([none; 2], span(first, arguments[usize::from(length)]))
            }
            TextCall::Length { is_bounded } => {
                ([string(first, bound(is_bounded, second)), none], none)
            }
            TextCall::CopyString { is_bounded } => {
                let count = with_zero(second, bound(is_bounded, third));
                ([span(second, count), none], span(first, if is_bounded { third } else { count }))
            }
            TextCall::Append { is_bounded } => {
                let (old, added) =
                    (with_zero(first, LONGEST_RANGE), with_zero(second, bound(is_bounded, third)));
                (
                    [span(first, old), span(second, added)],
                    span(first.wrapping_add((old - 1) * width), added),
                )
            }
            TextCall::Compare { is_bounded, ends_at_zero, ignores_case } => {
                let plain = |it: u32| {
                    if ignores_case { (it as u8).to_ascii_lowercase().into() } else { it }
                };
                let pairs = characters(first).zip(characters(second));
                let count = looked_at(pairs, bound(is_bounded, third), |(one, other)| {
                    plain(one) != plain(other) || ends_at_zero && one == 0
                });
                ([span(first, count), span(second, count)], none)
            }
            TextCall::Find { is_bounded, ends_at_zero } => {
                let wanted = if unit == 1 { second as u8 as u32 } else { second as u32 };
                let stops = |it| it == wanted || ends_at_zero && it == 0;
                (
                    [
                        span(first, looked_at(characters(first), bound(is_bounded, third), stops)),
                        none,
                    ],
                    none,
                )
            }
            TextCall::FindLast { is_bounded: false } => {
                ([string(first, LONGEST_RANGE), none], none)
            }
            TextCall::FindLast { is_bounded: true } => {
                ([span(first.wrapping_add(third.wrapping_sub(1)), third.min(1)), none], none)
            }
            TextCall::Scan(sought) => {
                ([span(first, scanned(sought, first, second)), string(second, LONGEST_RANGE)], none)
            }
            TextCall::FindMemory => ([span(first, second.min(1)), span(third, fourth)], none),
        };
        Self { read, written }
    }
}
