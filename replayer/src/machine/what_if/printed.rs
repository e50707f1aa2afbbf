//! What a what-if run prints, held against what it should.

use std::hash::Hasher;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use ttd_trace_format::{FileId, Stream};
use twox_hash::XxHash3_64;

use crate::machine::{Failure, Outside};
use crate::worker::byte_vector;

/// A run that prints this much more than is expected is stopped.
const MOST_SURPLUS: usize = 64 << 10;

/// The standard output that an image should have.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ExpectedOutput {
    #[serde(with = "byte_vector")]
    pub bytes: Vec<u8>,
    /// If set, a run is stopped when it goes wrong before this offset, or prints far too much.
    pub required: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputSummary {
    /// Of standard output and standard error.
    pub digests: [u64; 2],
    /// Of standard output.
    pub length: u64,
    /// How many bytes at its start are the expected ones, and then how many at its end.
    pub right_start: u64,
    pub right_end: u64,
}

impl OutputSummary {
    pub fn is_all_of(&self, expected: &[u8]) -> bool {
        [self.length, self.right_start] == [expected.len() as u64; 2]
    }
}

#[derive(Clone, Default)]
pub(super) struct Printed {
    hashers: [XxHash3_64; 2],
    expected: Option<Rc<ExpectedOutput>>,
    summary: OutputSummary,
    /// Standard output from its first wrong byte on.
    rest: Vec<u8>,
}

fn equal_pairs<'a>(pairs: impl Iterator<Item = (&'a u8, &'a u8)>) -> usize {
    pairs.take_while(|(left, right)| left == right).count()
}

impl Printed {
    pub fn expecting(expected: ExpectedOutput) -> Self {
        Self { expected: Some(expected.into()), ..Self::default() }
    }

    pub fn add(&mut self, stream: Stream, mut bytes: &[u8]) {
        self.hashers[usize::from(stream == Stream::Error)].write(bytes);
        if stream != Stream::Output {
            return;
        }
        self.summary.length += bytes.len() as u64;
        let Some(expected) = &self.expected else { return };
        if self.rest.is_empty() {
            let wanted = &expected.bytes[self.summary.right_start as usize..];
            let right = equal_pairs(wanted.iter().zip(bytes));
            self.summary.right_start += right as u64;
            bytes = &bytes[right..];
        }
        let room = (expected.bytes.len() + MOST_SURPLUS).saturating_sub(self.rest.len());
        self.rest.extend(&bytes[..bytes.len().min(room)]);
    }

    pub fn is_hopeless(&self) -> bool {
        let Some(expected) = &self.expected else { return false };
        expected.required.is_some_and(|required| {
            !self.rest.is_empty() && self.summary.right_start < required
                || self.summary.length > (expected.bytes.len() + MOST_SURPLUS) as u64
        })
    }

    pub fn summary(&self) -> OutputSummary {
        let wanted = self.expected.as_ref().map_or(&[][..], |expected| &expected.bytes);
        let wanted = &wanted[self.summary.right_start as usize..];
        let right_end = equal_pairs(wanted.iter().rev().zip(self.rest.iter().rev())) as u64;
        OutputSummary {
            right_end,
            digests: self.hashers.each_ref().map(Hasher::finish),
            ..self.summary
        }
    }
}

/// Takes what an image prints while it still follows the record.
pub(super) struct Capture<'a> {
    pub outside: &'a mut dyn Outside,
    pub printed: &'a mut Printed,
}

impl Outside for Capture<'_> {
    fn file(&mut self, id: FileId) -> Result<BorrowedFd<'_>, Failure> {
        self.outside.file(id)
    }

    fn output(&mut self, _: u64, stream: Stream, bytes: &[u8]) -> Result<(), Failure> {
        self.printed.add(stream, bytes);
        Ok(())
    }
}
