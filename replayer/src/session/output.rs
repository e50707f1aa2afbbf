//! From a line of output to the call that printed it.

use ttd_trace_format::Span;

use super::error::Result;
use super::{Direction, OutputLine, Session, StopReason, Stops, WatchKind, Watchpoint};

/// A bare `write` is reached through fewer frames of a library than this.
const BUFFERING_FRAMES: usize = 3;

impl Session {
    /// Goes to the call that printed a line. If a library buffered it, that may be long before the
    /// system call.
    pub fn go_to_output(&mut self, line: &OutputLine) -> Result<()> {
        self.seek(line.position)?;
        let is_direct = self.select_own_frame()? && self.frame_index() < BUFFERING_FRAMES;
        let Some(address) = line.address.filter(|_| !is_direct) else { return Ok(()) };
        let watchpoint = Watchpoint { span: Span::new(address, 1), kind: WatchKind::Write };
        let stops = Stops { watchpoints: vec![watchpoint], ..Stops::default() };
        if self.resume(Direction::Backward, &stops)?.reason == StopReason::Start {
            self.seek(line.position)?;
        }
        self.select_own_frame().map(drop)
    }
}
