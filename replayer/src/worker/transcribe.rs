//! Runs a stretch with a transcript of its instructions, into a file that the client then reads.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};

use serde::{Deserialize, Serialize};
use ttd_engine::host::{self, Errno};
use ttd_trace_format::{Address, PAGE_SIZE, Position, Span};

use crate::machine::{Failure, Happening, Machine, Outside, Pause};

/// The length of the file. Only as much of its end as is written takes memory.
pub const FILE_LENGTH: u64 = 256 << 20;
const GUARD_LENGTH: u64 = 64 << 10;
/// More would make the reply too long.
const MOST_EVENTS: usize = 100_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Transcribed {
    /// Where the worker now is.
    pub position: Position,
    /// How many words at the end of the file are the transcript.
    pub length: u64,
    pub passages: Vec<(Address, Vec<u8>)>,
    /// Each with the length of the transcript once it had happened.
    pub happenings: Vec<(u64, Happening)>,
}

fn map_buffer(file: &OwnedFd, expected: u64) -> Result<Span, Errno> {
    let whole = host::allocate(GUARD_LENGTH + FILE_LENGTH)?;
    let buffer = Span::new(whole.start + GUARD_LENGTH, FILE_LENGTH);
    let unlikely = (FILE_LENGTH - expected.clamp(1, FILE_LENGTH)) / PAGE_SIZE * PAGE_SIZE;
    let likely = Span::between(buffer.start + unlikely, buffer.end());
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
    // SAFETY: all of it was allocated just above.
    unsafe {
        host::protect(whole, libc::PROT_NONE)?;
        host::map(buffer, access, flags, file.as_raw_fd(), 0)?;
        // A fault for each page would cost more than the writing.
        host::map(likely, access, flags | libc::MAP_POPULATE, file.as_raw_fd(), unlikely)?;
    }
    Ok(buffer)
}

/// `None` if the transcript up to `bound` does not fit.
pub(super) fn transcribe(
    machine: &mut Machine,
    outside: &mut dyn Outside,
    file: &OwnedFd,
    bound: Position,
    expected: u64,
) -> Result<Option<Transcribed>, Failure> {
    let buffer = map_buffer(file, expected)
        .map_err(|errno| Failure::System(format!("cannot map a transcript: {errno}")))?;
    machine.engine.transcribe(buffer);
    let mut happenings = Vec::new();
    let mut run = || {
        while happenings.len() <= MOST_EVENTS {
            match machine.run_to(bound)? {
                Pause::Probe => {}
                Pause::Limit | Pause::End => break,
                Pause::Event => {
                    let happening = machine.happening()?;
                    machine.step(outside)?;
                    happenings.extend(machine.engine.transcript_length().zip(happening));
                }
            }
        }
        Ok(())
    };
    let outcome: Result<(), Failure> = run();
    let length = machine.engine.transcript_length().filter(|_| happenings.len() <= MOST_EVENTS);
    let Some(length) = length else { return Ok(None) };
    outcome?;
    let passages = machine.engine.passages().iter().map(|one| (one.start, one.code.clone()));
    let passages = passages.collect();
    Ok(Some(Transcribed { position: machine.position(), length, passages, happenings }))
}
