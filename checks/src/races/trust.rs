//! How the accesses of each piece of code are judged. The client reads that from symbols and line tables.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_replayer::recording::Binary;
use ttd_symbols::{Module, file_name};
use ttd_trace_format::FileId;

use crate::code_map::{code_where, holds};
use crate::thread_calls::{ThreadedImage, has_c_library};

/// In bytes. A damaged line table may give any length.
const LONGEST_ATOMIC_CODE: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trust {
    /// The C library. Its own locks order nothing that a program may rely on.
    #[default]
    Ignored,
    /// The dynamic loader, which may run between a call and its routine.
    Loader,
    /// The C++ library. Only its atomic updates and the routines that it calls count.
    CppLibrary,
    /// Code whose atomic loads and stores cannot be told from others. So every store releases, and every load acquires.
    Trusted,
    Checked,
    /// Checked code that implements atomic operations.
    Atomic,
    /// An update that only counts a new reference, though it looks at the old count.
    Counting,
}

#[derive(Clone, Serialize, Deserialize)]
struct BinaryTrust {
    /// Ranges of offsets in the file. The first list that holds an instruction counts.
    parts: Vec<(Trust, Vec<Range<u64>>)>,
    rest: Trust,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TrustMap(FxHashMap<FileId, BinaryTrust>);

fn implements_atomics(path: &str) -> bool {
    let is_cpp = path.contains("/c++/")
        && (["atomic", "atomic_base.h", "atomicity.h"].contains(&file_name(path))
            || path.contains("/__atomic/"));
    is_cpp || path.ends_with("core/src/sync/atomic.rs")
}

fn functions_where(module: &Module, is_wanted: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
    let wanted = module.function_symbols().iter().filter(|it| is_wanted(it.linkage_name()));
    let ranges = wanted.filter_map(|it| {
        module.offset_of_address(it.address).map(|start| start..start.saturating_add(it.size))
    });
    ranges.collect()
}

/// The `lock xadd` instructions of Rust's `Arc::clone`, among the code of atomic operations.
fn reference_increments(module: &Module, atomic: &[Range<u64>]) -> Vec<Range<u64>> {
    let is_increment = |&offset: &u64| {
        let Some(address) = module.address_of_offset(offset) else { return false };
        let clones =
            |name: &str| name.starts_with("<alloc::sync::Arc<") && name.ends_with("Clone>::clone");
        matches!(module.bytes_at(address), Some([0xf0, 0x48..=0x4f, 0x0f, 0xc1, ..]))
            && module.frames_at(address).iter().any(|it| it.function.as_deref().is_some_and(clones))
    };
    let offsets = atomic.iter().flat_map(|code| code.clone().take(LONGEST_ATOMIC_CODE));
    offsets.filter(is_increment).map(|offset| offset..offset + 1).collect()
}

impl BinaryTrust {
    fn of(binary: &Binary, module: &Module, checks_system_code: bool) -> Self {
        let (name, has_libc) = (binary.name(), has_c_library(binary, module));
        let is_named = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let is_users = !(binary.is_systems() || has_libc && name.starts_with("libc."));
        let rest = match () {
            () if has_libc || is_named(&["libm.", "libm-", "libgcc_s"]) => Trust::Ignored,
            () if is_named(&["ld-"]) => Trust::Loader,
            () if is_named(&["libstdc++", "libc++"]) => Trust::CppLibrary,
            () if is_named(&["libgomp", "libomp", "libatomic"]) => Trust::Trusted,
            () if checks_system_code && !is_users => Trust::Checked,
            () => Trust::Trusted,
        };
        // A static variable's guard is read with a plain load, and `syscall` is how a futex is called.
        let synchronises = |name: &str| {
            name == "syscall"
                || ["__cxa_guard_", "GOMP_", "gomp_"].iter().any(|it| name.starts_with(it))
        };
        let mut parts = Vec::new();
        if is_users {
            let atomic = code_where(module, implements_atomics);
            parts.push((Trust::Counting, reference_increments(module, &atomic)));
            parts.push((Trust::Atomic, atomic));
            parts.push((Trust::Checked, code_where(module, |file| !file.starts_with('$'))));
        }
        parts.push((Trust::Trusted, functions_where(module, synchronises)));
        if has_libc {
            parts.push((Trust::CppLibrary, functions_where(module, |name| name.starts_with("_Z"))));
        }
        Self { parts, rest }
    }
}

impl TrustMap {
    pub fn of(image: &ThreadedImage, checks_system_code: bool) -> Self {
        let binaries = image.binaries().into_iter();
        Self(
            binaries
                .map(|(file, binary, module)| {
                    (file, BinaryTrust::of(binary, module, checks_system_code))
                })
                .collect(),
        )
    }

    pub fn checks_anything(&self) -> bool {
        self.0.values().any(|binary| {
            binary.rest == Trust::Checked
                || binary
                    .parts
                    .iter()
                    .any(|(trust, code)| *trust == Trust::Checked && !code.is_empty())
        })
    }

    /// Generated code has no place.
    pub fn at(&self, place: Option<(FileId, u64)>) -> Trust {
        let Some((binary, offset)) =
            place.and_then(|(file, offset)| Some((self.0.get(&file)?, offset)))
        else {
            return Trust::Trusted;
        };
        binary.parts.iter().find(|(_, code)| holds(code, offset)).map_or(binary.rest, |part| part.0)
    }
}
