//! A recorded program's output, made harmless for a terminal. It is a stranger's choice of bytes,
//! and a terminal obeys some: they can retitle it, rewrite what it shows, or fill the clipboard.

use std::io::{self, Write};

use anstream::adapter::StripBytes;
use ttd_text::printable_bytes;

const LAYOUT: &[u8] = b"\n\r\t";

/// Drops escape sequences, and spells out any other control character or invalid byte.
pub struct Screened<W> {
    terminal: W,
    sequences: StripBytes,
    /// The start of a character whose end has not come yet.
    unfinished: Vec<u8>,
}

impl<W: Write> Screened<W> {
    pub fn new(terminal: W) -> Self {
        Self { terminal, sequences: StripBytes::new(), unfinished: Vec::new() }
    }
}

impl<W: Write> Write for Screened<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut text = std::mem::take(&mut self.unfinished);
        self.sequences.strip_next(bytes).for_each(|piece| text.extend_from_slice(piece));
        let last = text.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) {
            self.unfinished = text.split_off(text.len() - last.len());
        }
        let mut shown = Vec::with_capacity(text.len());
        for line in text.split_inclusive(|byte| LAYOUT.contains(byte)) {
            let ends_in_layout = line.last().is_some_and(|byte| LAYOUT.contains(byte));
            let (words, layout) = line.split_at(line.len() - usize::from(ends_in_layout));
            shown.extend(printable_bytes(words).bytes().chain(layout.iter().copied()));
        }
        self.terminal.write_all(&shown).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.terminal.flush()
    }
}
