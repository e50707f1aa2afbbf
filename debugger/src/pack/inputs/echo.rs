//! Finds what was typed at a terminal while its echo was off, as a password is.
//!
//! The trace holds the settings that a program asked for, but not those that it made: only a replay
//! has them. Another process may have made them, as `stty` does, so a run's calls are taken in order.

use std::collections::BTreeMap;
use std::ops::Range;

use ttd_replayer::ReplayError;
use ttd_replayer::edited::EditedReplayer;
use ttd_replayer::recording::Recording;
use ttd_trace_format::{Address, Effect, Event, EventKind, ImageId, Span, Tick};

use super::{InputId, Inputs};

/// Of `c_lflag` in a `termios`.
const LOCAL_FLAGS: usize = 12;
const GETTING: [libc::Ioctl; 2] = [libc::TCGETS, libc::TCGETS2];
const SETTING: [libc::Ioctl; 6] =
    [libc::TCSETS, libc::TCSETSW, libc::TCSETSF, libc::TCSETS2, libc::TCSETSW2, libc::TCSETSF2];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EchoOff {
    /// The terminal still gathers whole lines, as it does for most passwords.
    Lines,
    /// The program gets each key, and may be a line editor that shows them itself.
    Keys,
}

/// `None` if the echo is on.
fn echo_off(settings: &[u8]) -> Option<EchoOff> {
    let flags = u32::from_le_bytes(*settings.get(LOCAL_FLAGS..)?.first_chunk()?);
    let how = if flags & libc::ICANON == 0 { EchoOff::Keys } else { EchoOff::Lines };
    (flags & libc::ECHO == 0).then_some(how)
}

/// Each call is known by its sequence number.
#[derive(Default)]
pub struct Echo {
    /// Whether the echo was off after a call.
    states: BTreeMap<u64, Option<EchoOff>>,
    /// The calls that made settings, and where those were.
    settings: BTreeMap<ImageId, Vec<(u64, Tick, Span)>>,
    reads: Vec<(u64, InputId, Range<usize>)>,
}

impl Echo {
    /// Takes an `ioctl` that succeeded, and says whether its descriptor is a terminal.
    pub fn follow(&mut self, image: ImageId, event: &Event, effects: &[Effect<'_>]) -> bool {
        let EventKind::Syscall { sequence, arguments: [_, request, address, ..], .. } = event.kind
        else {
            return false;
        };
        let is_among = |all: &[libc::Ioctl]| all.iter().any(|one| *one as u32 == request as u32);
        if is_among(&SETTING) {
            let span = Span::new(Address(address), LOCAL_FLAGS as u64 + 4);
            self.settings.entry(image).or_default().push((sequence, event.tick, span));
        } else if is_among(&GETTING) {
            let state = effects.iter().find_map(|effect| match effect {
                Effect::Write { bytes, .. } => Some(echo_off(bytes)),
                _ => None,
            });
            self.states.extend(state.map(|state| (sequence, state)));
        }
        is_among(&SETTING) || is_among(&GETTING)
    }

    /// A call read this part of an input from what may be a terminal.
    pub fn add_read(&mut self, sequence: u64, input: InputId, part: Range<usize>) {
        self.reads.push((sequence, input, part));
    }

    pub fn mark(mut self, recording: &Recording, inputs: &mut Inputs) -> Result<(), ReplayError> {
        let mut replayer = EditedReplayer::new(recording.clone());
        for (&image, calls) in self.settings.iter().filter(|_| !self.reads.is_empty()) {
            let spans = Vec::from_iter(calls.iter().map(|&(_, tick, span)| (tick, span)));
            for ((sequence, ..), settings) in calls.iter().zip(replayer.read(image, &spans)?) {
                self.states.insert(*sequence, echo_off(&settings));
            }
        }
        for (sequence, input, part) in self.reads {
            if let Some((_, &Some(how))) = self.states.range(..sequence).next_back() {
                let typed = &mut inputs.all[input].typed_unseen;
                match typed.last_mut() {
                    Some((last, was)) if (last.end, *was) == (part.start, how) => {
                        last.end = part.end
                    }
                    _ => typed.push((part, how)),
                }
            }
        }
        Ok(())
    }
}
