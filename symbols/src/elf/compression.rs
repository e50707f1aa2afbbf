//! Compressed debug sections: the ELF format with zlib or zstd, and GNU's older `.zdebug_` one.
//!
//! The size in a header is only a claim. Memory grows with what really inflates, up to a limit.

use std::io::Read;

const LARGEST_SECTION: u64 = 2 << 30;
/// Real debug info packs to a tenth or so. This keeps a small file from asking for much memory.
const MOST_EXPANSION: u64 = 128;
const ALLOWANCE: u64 = 1 << 20;
const ELF_HEADER_SIZE: usize = 24;
const ZLIB: u32 = 1;
const ZSTD: u32 = 2;

pub fn inflate(stored: &[u8]) -> Option<Vec<u8>> {
    let (method, size, data) = match stored.strip_prefix(b"ZLIB") {
        Some(rest) => {
            let (size, data) = rest.split_first_chunk()?;
            (ZLIB, u64::from_be_bytes(*size), data)
        }
        None => (
            u32::from_le_bytes(*stored.first_chunk()?),
            u64::from_le_bytes(*stored.get(8..)?.first_chunk()?),
            stored.get(ELF_HEADER_SIZE..)?,
        ),
    };
    if size > LARGEST_SECTION.min(ALLOWANCE + MOST_EXPANSION * data.len() as u64) {
        return None;
    }
    match method {
        ZLIB => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(data, size as usize).ok(),
        ZSTD => {
            let mut inflated = Vec::new();
            zstd::Decoder::with_buffer(data).ok()?.take(size).read_to_end(&mut inflated).ok()?;
            Some(inflated)
        }
        _ => None,
    }
}
