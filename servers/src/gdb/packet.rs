//! The framing of the protocol: `$PAYLOAD#CHECKSUM`, and a lone byte that interrupts.
//!
//! A thread does the reading, so that an interrupt is noticed in the middle of a long move.

use std::io::{BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use ttd_text::Untrusted;
use ttd_trace_format::ThreadId;

use super::Refusal;

/// Of a payload, in either direction.
pub const LONGEST_PACKET: usize = 1 << 17;
const INTERRUPT: u8 = 3;
const ESCAPE: u8 = b'}';

pub struct Connection {
    /// `None` stands for a damaged packet.
    packets: Receiver<Option<Vec<u8>>>,
    output: Box<dyn Write>,
    pub acknowledges: bool,
    /// Set by Ctrl-C, and by gdb's going away. It stays set until a move has heeded it, for
    /// it may fall between two of the many steps that make one `next`.
    pub interrupted: Arc<AtomicBool>,
}

fn checksum(payload: &[u8]) -> u8 {
    payload.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}

impl Connection {
    pub fn open(input: impl Read + Send + 'static, output: impl Write + 'static) -> Self {
        let ((sender, packets), interrupted) = (sync_channel(1), Arc::new(AtomicBool::new(false)));
        let flag = interrupted.clone();
        std::thread::spawn(move || {
            read_packets(input, &sender, &flag);
            flag.store(true, Ordering::Relaxed);
        });
        Self { packets, output: Box::new(output), acknowledges: true, interrupted }
    }

    /// `None` once the other end has gone.
    pub fn receive(&mut self) -> Option<Vec<u8>> {
        loop {
            let packet = self.packets.recv().ok()?;
            if self.acknowledges {
                self.output.write_all(if packet.is_some() { b"+" } else { b"-" }).ok()?;
            }
            if packet.is_some() {
                return packet;
            }
        }
    }

    /// If the other end has gone, the next [`Self::receive`] says so.
    pub fn send(&mut self, payload: &[u8]) {
        let mut frame = vec![b'$'];
        for &byte in payload {
            match byte {
                b'$' | b'#' | b'*' | ESCAPE => frame.extend([ESCAPE, byte ^ 0x20]),
                _ => frame.push(byte),
            }
        }
        frame.extend(format!("#{:02x}", checksum(&frame[1..])).bytes());
        let _ = self.output.write_all(&frame);
    }

    /// Prints lines on gdb's console. Allowed only while it waits for a stop or for `monitor`.
    pub fn say(&mut self, text: &str) {
        for line in text.lines() {
            self.send(
                format!("O{}0a", to_hex(Untrusted::from(line).to_string().as_bytes())).as_bytes(),
            );
        }
    }
}

fn read_packets(input: impl Read, packets: &SyncSender<Option<Vec<u8>>>, interrupted: &AtomicBool) {
    let mut bytes = BufReader::new(input).bytes().map_while(Result::ok);
    while let Some(byte) = bytes.next() {
        match byte {
            INTERRUPT => interrupted.store(true, Ordering::Relaxed),
            b'$' => {
                // One more than the longest, so that its `#` is read too.
                let payload = bytes.by_ref().take(LONGEST_PACKET + 1);
                let payload: Vec<u8> = payload.take_while(|&byte| byte != b'#').collect();
                let stated: String = bytes.by_ref().take(2).map(char::from).collect();
                let is_whole = u8::from_str_radix(&stated, 16) == Ok(checksum(&payload));
                if packets.send(is_whole.then_some(payload)).is_err() {
                    return;
                }
            }
            _ => {}
        }
    }
}

pub fn to_hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

pub fn from_hex(text: &str) -> Result<Vec<u8>, Refusal> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect::<Option<_>>().ok_or(Refusal::Malformed)
}

pub fn number(text: &str) -> Result<u64, Refusal> {
    u64::from_str_radix(text, 16).map_err(|_| Refusal::Malformed)
}

/// Exactly `N` numbers with commas between them.
pub fn numbers<const N: usize>(text: &str) -> Result<[u64; N], Refusal> {
    let all: Vec<u64> = text.split(',').map(number).collect::<Result<_, _>>()?;
    all.try_into().map_err(|_| Refusal::Malformed)
}

/// `pPROCESS.THREAD` or `THREAD`. `None` for any thread, or for all.
pub fn thread(text: &str) -> Result<Option<ThreadId>, Refusal> {
    let text = match text.strip_prefix('p') {
        Some(both) => both.split_once('.').map_or("0", |(_, thread)| thread),
        None => text,
    };
    match text {
        "0" | "-1" => Ok(None),
        _ => Ok(Some(ThreadId(number(text)?.try_into().map_err(|_| Refusal::Malformed)?))),
    }
}

/// As much of `bytes` as was asked for and fits in a packet.
pub fn window(bytes: &[u8], offset: u64, length: u64) -> &[u8] {
    let rest = bytes.get(offset as usize..).unwrap_or_default();
    &rest[..rest.len().min(length as usize).min(LONGEST_PACKET / 2 - 32)]
}
