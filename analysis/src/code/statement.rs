//! The unit of comparison, and how one is shown.

use std::fmt;
use std::sync::Arc;

use ttd_replayer::recording::Binary;
use ttd_replayer::session::Snapshot;
use ttd_symbols::{FileAddress, Frame};
use ttd_text::Untrusted;
use ttd_trace_format::BlobHash;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Statement {
    Line {
        file: Arc<str>,
        line: u32,
    },
    /// Where there are no lines: a function's entry, or the branch that ends a stretch of code.
    Code {
        binary: BlobHash,
        address: FileAddress,
    },
}

impl Statement {
    pub fn line(&self) -> Option<(&Arc<str>, u32)> {
        match self {
            Self::Line { file, line } => Some((file, *line)),
            Self::Code { .. } => None,
        }
    }
}

/// A statement, or any instruction, in the user's terms.
#[derive(Clone)]
pub struct Place {
    /// The file's path when it was compiled, and the line in it.
    pub source: Option<(Arc<str>, u32)>,
    pub function: Option<String>,
    /// `None` for generated code, whose `address` is then the one in memory.
    pub binary: Option<Arc<Binary>>,
    pub address: FileAddress,
    /// The other run's build has no such statement: it was edited, added or removed.
    pub is_changed: bool,
}

impl Place {
    pub(crate) fn of(statement: &Statement, binary: &Arc<Binary>, address: FileAddress) -> Self {
        let source = statement.line().map(|(file, line)| (file.clone(), line));
        let mut frames = binary.module().map(|elf| elf.frames_at(address)).unwrap_or_default();
        // A statement with no instruction of its own shares an address with code inlined into it.
        let in_same_file = frames.iter().position(|frame| {
            frame.location.as_ref().map(|at| &at.file) == source.as_ref().map(|(file, _)| file)
        });
        let function = frames.get_mut(in_same_file.unwrap_or(0)).and_then(|it| it.function.take());
        Self { source, function, binary: Some(binary.clone()), address, is_changed: false }
    }

    /// Where a frame of one of the process's threads is.
    pub fn of_frame(frame: Frame, process: &Snapshot) -> Self {
        let address = frame.point.address;
        let loaded = process.binary_at(address);
        Self {
            source: frame.location.map(|at| (at.file, at.line)),
            function: frame.function,
            binary: loaded.map(|it| it.binary.clone()),
            address: loaded.map_or(FileAddress(address.0), |it| it.to_file(address)),
            is_changed: false,
        }
    }

    pub fn file(&self) -> Option<&str> {
        self.source.as_ref().map(|(file, _)| &**file)
    }

    pub fn line(&self) -> Option<u32> {
        self.source.as_ref().map(|(_, line)| *line)
    }
}

/// `parse.c:12`, or else `parse+0x1c`, or else `libz.so+0x4a10`. Safe to print.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let module = self.binary.as_ref().and_then(|binary| binary.module());
        let symbol = module.and_then(|module| module.symbol_at(self.address));
        let text = match (&self.source, symbol, &self.binary) {
            (Some((file, line)), ..) => format!("{}:{line}", telling_tail(file)),
            (None, Some(symbol), _) => {
                format!("{}+{:#x}", symbol.name(), self.address.0 - symbol.address.0)
            }
            (None, None, Some(binary)) => format!("{}+{}", binary.name(), self.address),
            (None, None, None) => self.address.to_string(),
        };
        Untrusted::from(text).fmt(f)
    }
}

/// The file's name, with as many folders as it takes to say something: `jiff/src/lib.rs`.
pub fn telling_tail(path: &str) -> &str {
    let is_vague = |part: &&str| ["mod.rs", "lib.rs", "src"].contains(part);
    let vague = path.rsplit('/').take_while(is_vague).count();
    path.rmatch_indices('/').nth(vague).map_or(path, |(slash, _)| &path[slash + 1..])
}

impl Place {
    /// `parse.c:12 in parse_number`.
    pub fn with_function(&self) -> String {
        match (&self.source, self.short_function()) {
            (Some(_), Some(function)) => format!("{self} in {function}"),
            _ => self.to_string(),
        }
    }

    /// The function's name without its modules: `Date::new` for `time::civil::Date::new`.
    pub fn short_function(&self) -> Option<String> {
        let mut short = String::new();
        let mut pieces = self.function.as_deref()?.split("::").peekable();
        while let Some(piece) = pieces.next() {
            let before = piece.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
            let is_module = piece[before.len()..].starts_with(char::is_lowercase);
            match pieces.peek() {
                Some(next) if is_module && !next.starts_with('{') => short += before,
                Some(_) => short.extend([piece, "::"]),
                None => short += piece,
            }
        }
        Some(Untrusted::from(short).to_string())
    }
}
