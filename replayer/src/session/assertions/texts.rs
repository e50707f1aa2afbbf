//! Reads numbers and strings from a program's memory without their types. Each is `None` if the
//! memory does not hold such a thing.

use ttd_trace_format::{Address, PAGE_SIZE, Span};

use crate::session::error::Result;
use crate::session::{Session, Snapshot};

const LONGEST_TEXT: u64 = 1 << 16;

/// Which C++ library a program uses, since they lay a `std::string` out differently.
#[derive(Clone, Copy)]
pub enum CppLibrary {
    Gnu,
    Llvm,
}

impl CppLibrary {
    pub fn string_size(self) -> u64 {
        match self {
            Self::Gnu => 32,
            Self::Llvm => 24,
        }
    }
}

impl Session {
    pub(super) fn cpp_library(&self) -> CppLibrary {
        let image_index = &self.replay.image_index;
        let executable = image_index.program_at(self.end().tick).modules().iter().take(1);
        let mut symbols = executable.flat_map(|loaded| loaded.module.function_symbols());
        match symbols.any(|symbol| symbol.linkage_name().starts_with("_ZNSt3__1")) {
            true => CppLibrary::Llvm,
            false => CppLibrary::Gnu,
        }
    }
}

impl Snapshot {
    /// The unsigned number in so many bytes, up to 8.
    pub(super) fn number_at(&self, address: u64, size: u64) -> Result<Option<u64>> {
        let bytes = self.read(Span::new(Address(address), size))?;
        let number = bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
        Ok((bytes.len() as u64 == size).then_some(number))
    }

    /// A long one is cut short.
    pub(super) fn bytes_at(&self, address: u64, length: u64) -> Result<Option<Vec<u8>>> {
        let span = Span::new(Address(address), length.min(LONGEST_TEXT));
        Ok(Some(self.read(span)?).filter(|bytes| bytes.len() as u64 == span.length))
    }

    pub(super) fn text_at(&self, address: u64, length: u64) -> Result<Option<String>> {
        let more = if length > LONGEST_TEXT { "…" } else { "" };
        let bytes = self.bytes_at(address, length)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned() + more))
    }

    /// The length of a C string, without its zero.
    pub(super) fn c_string_length(&self, address: u64) -> Result<Option<u64>> {
        for most in [PAGE_SIZE, LONGEST_TEXT] {
            let bytes = self.read(Span::new(Address(address), most))?;
            if let Some(length) = bytes.iter().position(|&byte| byte == 0) {
                return Ok(Some(length as u64));
            }
        }
        Ok(None)
    }

    /// The C string that the pointer at an address leads to.
    pub(super) fn c_string_behind(&self, address: u64) -> Result<Option<String>> {
        let Some(start) = self.number_at(address, 8)? else { return Ok(None) };
        self.c_string_length(start)?.map_or(Ok(None), |length| self.text_at(start, length))
    }

    /// The text that a pointer and a length at an address lead to.
    pub(super) fn text_behind(&self, address: u64) -> Result<Option<String>> {
        self.words(address)?.map_or(Ok(None), |[start, length]| self.text_at(start, length))
    }

    pub(super) fn std_string_at(
        &self,
        address: u64,
        library: CppLibrary,
    ) -> Result<Option<String>> {
        let Some(words) = self.words::<3>(address)? else { return Ok(None) };
        let (start, length) = match (library, words) {
            (CppLibrary::Gnu, [start, length, _]) => (start, length),
            (CppLibrary::Llvm, [first, length, start]) if first & 1 == 1 => (start, length),
            (CppLibrary::Llvm, [first, ..]) => (address.wrapping_add(1), (first & 0xff) >> 1),
        };
        match self.number_at(start.wrapping_add(length), 1)? {
            Some(0) => self.text_at(start, length),
            _ => Ok(None),
        }
    }
}
