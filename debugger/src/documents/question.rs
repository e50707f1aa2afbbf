//! The moment that `show` and `why` ask about, and the way there.

use std::collections::BTreeSet;

use ttd_replayer::session::{Arrival, Session, When};
use ttd_symbols::Folded;
use ttd_text::Untrusted;

use crate::ThreadNumbers;

/// How far out from the selected frame merged functions are looked for.
const MOST_FRAMES: usize = 64;

pub struct Question<'a> {
    pub when: &'a When,
    /// With `$return` in one, the moment is the function's return.
    pub expressions: &'a [String],
    /// A thread's number or its id. Only its hits are counted.
    pub thread: Option<u32>,
    /// From 0. By default it is the innermost of the program's own code.
    pub frame: Option<usize>,
}

/// A way in which the frames at a moment are not what the user would take them for.
#[derive(Clone, Debug)]
pub enum Remark {
    /// Several functions share this code.
    Folded(Folded),
    /// The function that was asked about ended in a tail call, so the frame is its caller's.
    AfterTailCall { function: Option<Untrusted> },
}

impl Question<'_> {
    pub fn go(&self, session: &mut Session) -> anyhow::Result<(Arrival, Vec<Remark>)> {
        let thread = ThreadNumbers::of(session).choose(self.thread)?;
        let arrival = session.visit_for(self.expressions, self.when, thread, self.frame)?;
        let (view, program) = (session.view()?, session.snapshot().program());
        let frames = view.frames().take(session.frame_index() + MOST_FRAMES);
        let own = frames.filter(|frame| session.is_own(frame));
        let folded =
            BTreeSet::from_iter(own.filter_map(|frame| program.folded_at(frame.point.address)));
        let tail_call = session.frame()?.point.returned_from.map(|exit| {
            let function = program.frames_at(exit).pop().and_then(|frame| frame.function);
            Remark::AfterTailCall { function: function.map(Into::into) }
        });
        Ok((arrival, folded.into_iter().map(Remark::Folded).chain(tail_call).collect()))
    }
}
