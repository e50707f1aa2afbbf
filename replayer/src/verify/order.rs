//! The order of a run's output.

use std::collections::BTreeMap;
use std::io;

use ttd_trace_format::Stream;

use crate::worker::Output;

/// The most output that may wait for an earlier one of another process.
const MOST_WAITING: usize = 1 << 30;
const CROWD: usize = 16 << 20;

pub type OutputSink<'a> = &'a mut dyn FnMut(Stream, &[u8]) -> io::Result<()>;

/// Puts the outputs of several images back in order.
pub struct OutputSorter<'a> {
    write: OutputSink<'a>,
    /// One thread's outputs come in order, though those of other processes may leave gaps.
    is_in_order: bool,
    /// The number of the next output. More pieces of the one before may still come.
    next: u64,
    waiting: BTreeMap<u64, Vec<Output>>,
    waiting_bytes: usize,
    written: u64,
    /// Pieces that an earlier try wrote already.
    skip: u64,
}

impl<'a> OutputSorter<'a> {
    pub fn new(write: OutputSink<'a>, is_in_order: bool) -> Self {
        let (next, waiting, waiting_bytes, written, skip) = Default::default();
        Self { write, is_in_order, next, waiting, waiting_bytes, written, skip }
    }

    /// The pieces of one output must come together.
    pub fn add(&mut self, output: Output) -> io::Result<()> {
        let order = output.order;
        self.waiting_bytes += output.bytes.len() + size_of::<Output>();
        if self.waiting_bytes > MOST_WAITING {
            return Err(io::Error::other(
                "over 1 GiB of it is waiting for another process's; replay one with --process",
            ));
        }
        self.waiting.entry(order).or_default().push(output);
        // A later output waits until the next piece shows that this one is whole.
        let is_in_order = self.is_in_order;
        self.flush_while(|first, next| is_in_order || first <= next && first <= order)
    }

    /// Whether so much waits that later output had better be held back.
    pub fn is_crowded(&self) -> bool {
        self.waiting_bytes > CROWD
    }

    fn flush_while(&mut self, is_due: impl Fn(u64, u64) -> bool) -> io::Result<()> {
        while let Some(entry) =
            self.waiting.first_entry().filter(|entry| is_due(*entry.key(), self.next))
        {
            self.next = entry.key().saturating_add(1);
            for output in entry.remove() {
                self.waiting_bytes -= output.bytes.len() + size_of::<Output>();
                self.written += 1;
                if self.written > self.skip {
                    (self.write)(output.stream, &output.bytes)?;
                }
            }
        }
        Ok(())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.flush_while(|_, _| true)
    }

    pub fn start_again(&mut self) {
        (self.skip, self.written, self.next) = (self.skip.max(self.written), 0, 0);
        self.waiting.clear();
        self.waiting_bytes = 0;
    }
}
