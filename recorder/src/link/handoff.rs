//! What a new runtime is told, through its own arguments and environment.
//!
//! Its arguments are the program's, so that `ps` and `/proc` show them. Its environment is the
//! program's with a `+` before each entry, so that `LD_PRELOAD` and its kin do not reach the
//! runtime's own loader, and then one entry that holds the [`Handoff`].
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};

use serde::{Deserialize, Serialize};
use ttd_trace_format::{CpuModel, ImageId, Origin, Stream};

const VARIABLE: &str = "TTD_RUNTIME=";
const PREFIX: u8 = b'+';

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub cpu: CpuModel,
    pub chaos_seed: Option<u64>,
    pub checksum_memory: bool,
    pub state_spacing: StateSpacing,
}

/// How often an image stores its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StateSpacing {
    /// As often as costs little.
    Usual,
    /// So that a window of this length can begin at a whole state.
    Window(std::time::Duration),
    /// For the test mode: after this many ticks, and then ever less often.
    Ticks(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub soft: u64,
    pub hard: u64,
}

/// The resource limits that the runtime could not live under, and so keeps for the program.
pub const VIRTUAL_LIMITS: [u32; 4] =
    [libc::RLIMIT_AS, libc::RLIMIT_DATA, libc::RLIMIT_NOFILE, libc::RLIMIT_FSIZE];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handoff {
    pub settings: Settings,
    pub image: ImageId,
    pub origin: Origin,
    pub ancestry: super::Ancestry,
    pub socket: i32,
    /// The descriptor of the ELF file to load.
    pub program: i32,
    /// The path as it was given to `execve`.
    pub name: Vec<u8>,
    pub signal_mask: u64,
    pub ignored_signals: u64,
    /// Those of [`VIRTUAL_LIMITS`], unless they are the real ones.
    pub limits: Option<[Limit; 4]>,
    pub streams: Vec<(i32, Stream)>,
    /// For the first program of a run that starts late.
    pub start_at: Vec<StartPoint>,
}

/// An instruction at which a recording is to start.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum StartPoint {
    /// By its address in the program's own file.
    InProgram(u64),
    At(ttd_trace_format::Address),
}

impl Handoff {
    /// This process's handoff and the program's environment, if it is a runtime.
    pub fn received() -> Option<(Self, Vec<Vec<u8>>)> {
        let mut entries = own_environment();
        let last = entries.pop()?;
        let digits = last.strip_prefix(VARIABLE.as_bytes())?;
        let bytes: Vec<u8> =
            digits.as_chunks().0.iter().map(|[high, low]| (high & 15) << 4 | low & 15).collect();
        let program_entries = entries.iter().filter_map(|entry| entry.strip_prefix(&[PREFIX]));
        Some((postcard::from_bytes(&bytes).ok()?, program_entries.map(<[u8]>::to_vec).collect()))
    }

    pub fn invocation(&self, arguments: &[Vec<u8>], environment: &[Vec<u8>]) -> Invocation {
        let mut entry = VARIABLE.as_bytes().to_vec();
        for byte in postcard::to_stdvec(self).unwrap_or_default() {
            entry.extend([b'@' | byte >> 4, b'@' | byte & 15]);
        }
        let prefixed = environment.iter().map(|entry| [&[PREFIX], &entry[..]].concat());
        Invocation::new(arguments.iter().cloned(), prefixed.chain([entry]))
    }
}

/// In order and in full; `std::env` leaves out entries with no `=`.
pub(crate) fn own_environment() -> Vec<Vec<u8>> {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: `environ` is a null-terminated array of strings, and ttd never changes it.
    unsafe {
        let entries = (0..).map(|index| *environ.add(index)).take_while(|entry| !entry.is_null());
        entries.map(|entry| CStr::from_ptr(entry).to_bytes().to_vec()).collect()
    }
}

/// The two arrays that `execve` takes.
pub struct Invocation {
    _strings: Vec<CString>,
    pointers: Vec<*const c_char>,
    environment_at: usize,
}

impl Invocation {
    /// A string ends at its first zero byte, if it has one.
    pub fn new(
        arguments: impl Iterator<Item = Vec<u8>>,
        environment: impl Iterator<Item = Vec<u8>>,
    ) -> Self {
        let terminated = |mut bytes: Vec<u8>| {
            bytes.push(0);
            CStr::from_bytes_until_nul(&bytes).map(CString::from).unwrap_or_default()
        };
        let mut strings: Vec<CString> = arguments.map(terminated).collect();
        let count = strings.len();
        strings.extend(environment.map(terminated));
        let mut pointers: Vec<_> = strings.iter().map(|string| string.as_ptr()).collect();
        pointers.insert(count, std::ptr::null());
        pointers.push(std::ptr::null());
        Self { _strings: strings, pointers, environment_at: count + 1 }
    }

    pub fn arguments(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }

    pub fn environment(&self) -> *const *const c_char {
        self.pointers[self.environment_at..].as_ptr()
    }
}
