//! Writes frames in order while it compresses them on every core.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::thread::JoinHandle;

use ttd_trace_format::{EncodedFrame, Writer};

/// Each thread holds a part, and zstd's tables for it.
const MOST_THREADS: usize = 8;

enum Pending {
    Ready(EncodedFrame),
    Compressing(JoinHandle<io::Result<EncodedFrame>>),
}

pub struct Compressor {
    writer: Writer,
    pending: VecDeque<Pending>,
    idle_threads: usize,
}

impl Compressor {
    pub fn new(file: File) -> io::Result<Self> {
        let idle_threads = std::thread::available_parallelism().map_or(1, usize::from);
        let (writer, idle_threads) = (Writer::new(file)?, idle_threads.min(MOST_THREADS));
        Ok(Self { writer, pending: VecDeque::new(), idle_threads })
    }

    pub fn append(&mut self, frame: io::Result<EncodedFrame>) -> io::Result<()> {
        self.pending.push_back(Pending::Ready(frame?));
        Ok(())
    }

    pub fn compress(
        &mut self,
        make: impl FnOnce() -> io::Result<EncodedFrame> + Send + 'static,
    ) -> io::Result<()> {
        while self.idle_threads == 0 {
            self.write_next()?;
        }
        self.idle_threads -= 1;
        self.pending.push_back(Pending::Compressing(std::thread::Builder::new().spawn(make)?));
        Ok(())
    }

    fn write_next(&mut self) -> io::Result<()> {
        match self.pending.pop_front() {
            Some(Pending::Ready(frame)) => self.writer.append(frame),
            Some(Pending::Compressing(thread)) => {
                self.idle_threads += 1;
                let frame = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                self.writer.append(frame?)
            }
            None => Ok(()),
        }
    }

    pub fn finish(mut self) -> io::Result<File> {
        while !self.pending.is_empty() {
            self.write_next()?;
        }
        self.writer.finish()
    }
}
