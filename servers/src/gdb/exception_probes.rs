//! Keeps gdb from crashing when `catch throw` is set and libstdc++ goes away.
//!
//! The catchpoint is on a SystemTap probe in the library, and gdb goes on using that probe after
//! it has freed the library. Going back to the start of any C++ program unloads it. So once gdb
//! has seen such a library, it stays in the list. Where that cannot be, since other code is loaded
//! at its addresses at some time, its probes are hidden, and gdb breaks on `__cxa_throw` instead.

use ttd_replayer::recording::{Binary, LoadedBinary};
use ttd_replayer::session::Session;
use ttd_trace_format::{Address, Span};

use super::files::section;

/// The start of each probe's name.
pub const PROVIDER: &[u8] = b"libstdcxx\0";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExceptionProbes {
    Absent,
    /// The library stays in gdb's list.
    Shown,
    Hidden,
}

impl ExceptionProbes {
    pub fn of(binary: &Binary, session: &Session) -> Self {
        let notes = section(binary, ".note.stapsdt").map_or(&[][..], |(_, notes)| notes);
        if !notes.windows(PROVIDER.len()).any(|window| window == PROVIDER) {
            return Self::Absent;
        }
        let extent = |loaded: &LoadedBinary| {
            let extent = loaded.binary.portable_module()?.extent();
            Some(loaded.to_runtime(extent.start)..loaded.to_runtime(extent.end))
        };
        let (own, others): (Vec<_>, Vec<_>) = session
            .replay()
            .binaries_ever_loaded()
            .partition(|it| it.binary.hash() == binary.hash());
        let Some(own) = own.first().filter(|_| own.len() == 1).and_then(|it| extent(it)) else {
            return Self::Hidden;
        };
        let mut others = others.into_iter().filter_map(extent);
        match others.any(|other| other.start < own.end && own.start < other.end) {
            true => Self::Hidden,
            false => Self::Shown,
        }
    }
}

/// The code of a library that is listed though it is not loaded. gdb reads prologues whenever it
/// places its breakpoints anew, and disables one for which it cannot.
pub fn code_of(library: &LoadedBinary, span: Span) -> Option<&[u8]> {
    let (start, text) = section(&library.binary, ".text")?;
    let start: Address = library.to_runtime(start);
    let rest = text.get(usize::try_from(span.start.0.checked_sub(start.0)?).ok()?..)?;
    Some(&rest[..rest.len().min(span.length as usize)]).filter(|code| !code.is_empty())
}
