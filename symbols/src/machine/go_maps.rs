//! The next element of a Go map, in either of the two layouts that Go has had.
//!
//! Both keep eight elements together, after a byte for each that says whether it is there.

use serde::{Deserialize, Serialize};

use super::walk::LONGEST_SKIP;
use crate::target::{read_bits, read_word};
use crate::{NoValue, Target};

const SLOTS: u64 = 8;
/// A lower byte marks a slot of a bucket that is empty, or whose element has moved to a new bucket.
const LEAST_HASH_BYTE: u8 = 5;
const GROWS_TO_SAME_SIZE: u128 = 8;
const EMPTY_IN_GROUP: u8 = 0x80;

/// How far a walk has got.
#[derive(Default)]
pub struct MapPlace {
    /// The address of the present bucket or group, or 0 before the first.
    eight: u64,
    next_slot: u64,
    /// The index of the next bucket, or of the next group in its table.
    next_eight: u64,
    table: u64,
}

impl MapPlace {
    /// The next slot whose byte `is_full`. `go_on` gives the address of the next eight.
    fn next_full<T: Target + ?Sized>(
        &mut self,
        target: &T,
        is_full: fn(u8) -> bool,
        mut go_on: impl FnMut(&mut Self) -> Result<u64, NoValue>,
    ) -> Result<(u64, u64), NoValue> {
        for _ in 0..LONGEST_SKIP {
            if self.eight != 0 {
                let bytes = read_word(target, self.eight, 0)?.to_le_bytes();
                if let Some(slot) = (self.next_slot..SLOTS).find(|&it| is_full(bytes[it as usize]))
                {
                    self.next_slot = slot + 1;
                    return Ok((self.eight, slot));
                }
            }
            (self.eight, self.next_slot) = (go_on(self)?, 0);
        }
        Err(NoValue::TooMuchWork)
    }
}

/// Offsets in the map's header, and then what a bucket is like.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GoBuckets {
    pub flags: u64,
    pub count_bits: u64,
    pub buckets: u64,
    pub old_buckets: u64,
    pub bucket_size: u64,
    pub overflow: u64,
    pub key_size: u64,
}

impl GoBuckets {
    /// A bucket, and a slot in it. While a map grows, each element is in a new bucket or in an old one.
    pub fn next<T: Target + ?Sized>(
        &self,
        target: &T,
        map: u64,
        place: &mut MapPlace,
    ) -> Result<(u64, u64), NoValue> {
        let byte = |offset| read_bits(target, map.wrapping_add(offset), 1);
        place.next_full(
            target,
            |byte| byte >= LEAST_HASH_BYTE,
            |place| {
                let overflow = if place.eight == 0 {
                    0
                } else {
                    read_word(target, place.eight, self.overflow)?
                };
                if overflow != 0 {
                    return Ok(overflow);
                }
                let count =
                    1u64.checked_shl(byte(self.count_bits)? as u32).ok_or(NoValue::Damaged)?;
                let old_count =
                    if byte(self.flags)? & GROWS_TO_SAME_SIZE == 0 { count / 2 } else { count };
                let (array, index) = match place.next_eight.checked_sub(count) {
                    None => (self.buckets, place.next_eight),
                    Some(index) if index < old_count => (self.old_buckets, index),
                    Some(_) => return Err(NoValue::Damaged),
                };
                place.next_eight += 1;
                match read_word(target, map, array)? {
                    0 => Err(NoValue::Damaged),
                    first => Ok(first.wrapping_add(index.wrapping_mul(self.bucket_size))),
                }
            },
        )
    }
}

/// Offsets in the map's header, then in a table, and the size of a group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GoGroups {
    pub directory: u64,
    pub directory_length: u64,
    pub first_index: u64,
    pub groups: u64,
    pub last_group: u64,
    pub group_size: u64,
}

impl GoGroups {
    /// A group, and a slot in it. A small map has one group in place of its directory of tables.
    pub fn next<T: Target + ?Sized>(
        &self,
        target: &T,
        map: u64,
        place: &mut MapPlace,
    ) -> Result<(u64, u64), NoValue> {
        place.next_full(
            target,
            |byte| byte & EMPTY_IN_GROUP == 0,
            |place| {
                let directory = read_word(target, map, self.directory)?;
                let length = read_word(target, map, self.directory_length)?;
                if length == 0 && place.eight == 0 {
                    return Ok(directory);
                }
                while place.table < length.min(LONGEST_SKIP) {
                    let table = read_word(target, directory, 8 * place.table)?;
                    // A table may stand in the directory several times in a row.
                    if read_word(target, table, self.first_index)? == place.table
                        && place.next_eight <= read_word(target, table, self.last_group)?
                    {
                        let distance = place.next_eight.wrapping_mul(self.group_size);
                        place.next_eight += 1;
                        return Ok(read_word(target, table, self.groups)?.wrapping_add(distance));
                    }
                    (place.table, place.next_eight) = (place.table + 1, 0);
                }
                Err(NoValue::Damaged)
            },
        )
    }
}
