//! Where a module's thread-local variables lie for the current thread.

use serde::{Deserialize, Serialize};

use crate::target::read_word;
use crate::{NoValue, Target, TargetRegister};

const MOST_LIBRARIES: usize = 4096;
const R_DEBUG_FIRST_LINK_MAP: u64 = 8;
const LINK_MAP_BIAS: u64 = 0;
const LINK_MAP_NEXT: u64 = 24;
const THREAD_DTV: u64 = 8;
const DTV_ENTRY_SIZE: u64 = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ThreadStorage {
    /// The ABI puts the executable's block this far below the thread pointer.
    Executable { below: u64 },
    /// The dynamic loader places a library's block, and notes where in its `link_map`. glibc
    /// publishes the offsets of the two fields for debuggers.
    Library { r_debug: u64, bias: u64, static_offset_field: u64, module_id_field: u64 },
}

impl ThreadStorage {
    pub fn block<T: Target + ?Sized>(&self, target: &T) -> Result<u64, NoValue> {
        let thread = target.register(TargetRegister::FsBase).filter(|&base| base != 0);
        let thread = thread.ok_or(NoValue::NoThreadStorage)? as u64;
        match *self {
            ThreadStorage::Executable { below } => Ok(thread.wrapping_sub(below)),
            ThreadStorage::Library { r_debug, bias, static_offset_field, module_id_field } => {
                let link_map = find_link_map(target, r_debug, bias)?;
                match read_word(target, link_map, static_offset_field)? {
                    below if below as i64 > 0 => Ok(thread.wrapping_sub(below)),
                    _ => {
                        dynamic_block(target, thread, read_word(target, link_map, module_id_field)?)
                    }
                }
            }
        }
    }
}

fn find_link_map<T: Target + ?Sized>(target: &T, r_debug: u64, bias: u64) -> Result<u64, NoValue> {
    let mut link_map = read_word(target, r_debug, R_DEBUG_FIRST_LINK_MAP)?;
    for _ in 0..MOST_LIBRARIES {
        if link_map == 0 {
            break;
        }
        if read_word(target, link_map, LINK_MAP_BIAS)? == bias {
            return Ok(link_map);
        }
        link_map = read_word(target, link_map, LINK_MAP_NEXT)?;
    }
    Err(NoValue::NoThreadStorage)
}

/// A library loaded by `dlopen` gets its block when a thread first touches it.
fn dynamic_block<T: Target + ?Sized>(
    target: &T,
    thread: u64,
    module_id: u64,
) -> Result<u64, NoValue> {
    let dtv = read_word(target, thread, THREAD_DTV)?;
    let length = read_word(target, dtv, DTV_ENTRY_SIZE.wrapping_neg())?;
    if !(1..=length).contains(&module_id) {
        return Err(NoValue::NoThreadStorage);
    }
    match read_word(target, dtv, module_id.wrapping_mul(DTV_ENTRY_SIZE))? {
        0 | u64::MAX => Err(NoValue::NoThreadStorage),
        block => Ok(block),
    }
}
