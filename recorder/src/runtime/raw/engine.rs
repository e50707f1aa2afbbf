//! The two uses of the engine that it cannot check.

use std::fs::File;
use std::sync::atomic::AtomicU64;

use ttd_engine::{Engine, FIXED_HEADER};

/// The words at [`FIXED_HEADER`].
#[inline]
pub fn fixed_header() -> &'static [AtomicU64; 8] {
    // SAFETY: the engine, which is never unmapped, keeps these 64 aligned bytes for its user.
    unsafe { &*(FIXED_HEADER.0 as *const [AtomicU64; 8]) }
}

#[inline]
pub fn inherit(engine: &mut Engine, saved_cache: &File) {
    // SAFETY: an earlier runtime of this run wrote it and sealed it.
    unsafe { engine.inherit(saved_cache) }
}
