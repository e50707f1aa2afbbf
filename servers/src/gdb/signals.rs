//! The signals that an image received, at which gdb stops as it would in a live process.

use ttd_replayer::recording::{Error, Recording};
use ttd_trace_format::{Address, EventKind, ImageId, Position, SignalCause};

/// gdb numbers signals in a way of its own.
pub const NONE: u8 = 0;
pub const INTERRUPT: u8 = 2;
pub const TRAP: u8 = 5;
const UNKNOWN: u8 = 143;

#[derive(Clone, Copy)]
pub struct Signal {
    pub position: Position,
    /// The instruction at the position raised it.
    pub is_fault: bool,
    number: u8,
    code: i32,
    address: Address,
}

/// In order of time.
pub fn of(recording: &Recording, image: ImageId) -> Result<Vec<Signal>, Error> {
    let mut signals = Vec::new();
    recording.scan_events(recording.image(image)?, |event, _| {
        if let EventKind::Signal { number, code, address, cause, .. } = event.kind {
            let position = Position { image, tick: event.tick, pc: event.pc };
            signals.push(Signal {
                position,
                is_fault: cause != SignalCause::Sent,
                number,
                code,
                address,
            });
        }
        true
    })?;
    Ok(signals)
}

pub fn in_gdb(number: u8) -> u8 {
    /// By Linux's numbers.
    const STANDARD: [u8; 32] = [
        NONE, 1, 2, 3, 4, 5, 6, 10, 8, 9, 30, 11, 31, 13, 14, 15, UNKNOWN, 20, 19, 17, 18, 21, 22,
        16, 24, 25, 26, 27, 28, 23, 32, 12,
    ];
    match number {
        number @ 0..32 => STANDARD[usize::from(number)],
        32 => 77,
        number @ 33..64 => number + 12,
        64 => 78,
        _ => UNKNOWN,
    }
}

impl Signal {
    pub fn number_in_gdb(&self) -> u8 {
        in_gdb(self.number)
    }

    /// A `siginfo_t` with the signal's number, its code and the faulting address.
    pub fn info(&self) -> [u8; 128] {
        let mut info = [0; 128];
        info[0] = self.number;
        info[8..12].copy_from_slice(&self.code.to_le_bytes());
        info[16..24].copy_from_slice(&self.address.0.to_le_bytes());
        info
    }
}
