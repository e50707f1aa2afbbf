//! The heap blocks that pointers lead into.

use schemars::JsonSchema;
use serde::Serialize;
use ttd_checks::Role;
use ttd_replayer::session::{Session, SessionError};
use ttd_symbols::{Target, TargetRegister, Value};
use ttd_text::Untrusted;
use ttd_trace_format::Address;

use super::check::{Event, Sessions};
use crate::Progress;

const MOST_FRAMES: usize = 256;
const RED_ZONE: u64 = 128;
const LARGEST_STACK: u64 = 8 << 20;

#[derive(Serialize, JsonSchema)]
pub struct Block {
    /// The pointer.
    pub expression: Untrusted,
    /// Such as `8 bytes into a 24-byte block, allocated at parse.c:40 and freed at parse.c:88`.
    pub text: Untrusted,
    pub size: u64,
    /// Of the pointer, from the block's start.
    pub offset: u64,
    /// Another block has been given the address since, and is listed before this one.
    pub replaced: bool,
    /// When it was `allocated`, and `freed` if it has been.
    pub events: Vec<Event>,
}

/// The address in a pointer, unless it cannot be the heap's.
pub(super) fn address_in(session: &Session, value: &Value) -> Option<Address> {
    let view = session.view().ok().filter(|_| value.is_pointer())?;
    let address = Address(value.bits(&view)?.ok()? as u64);
    // Each frame ends at its canonical frame address, and the innermost may use the red zone.
    let mut ends = view.frames().filter_map(|frame| frame.cfa).take(MOST_FRAMES);
    let lowest =
        view.register(TargetRegister::RSP).map_or(0, |it| it as u64).saturating_sub(RED_ZONE);
    let is_local = address.0.wrapping_sub(lowest) < LARGEST_STACK && ends.any(|end| address < end);
    (address.0 != 0 && session.snapshot().binary_at(address).is_none() && !is_local)
        .then_some(address)
}

impl Block {
    /// Those of an expression at the cursor. There is none unless it is a pointer to the heap.
    pub fn of(
        session: &Session,
        expression: &str,
        progress: &Progress,
    ) -> Result<Vec<Self>, SessionError> {
        let value = session.view()?.evaluate(&session.frame()?, expression).ok();
        let address = value.and_then(|value| address_in(session, &value));
        Self::at(session, address.map(|it| (expression, it)).as_slice(), progress)
    }

    pub(super) fn at(
        session: &Session,
        pointers: &[(&str, Address)],
        progress: &Progress,
    ) -> Result<Vec<Self>, SessionError> {
        if pointers.is_empty() {
            return Ok(Vec::new());
        }
        let (recording, addresses) =
            (session.recording(), Vec::from_iter(pointers.iter().map(|it| it.1)));
        let found = ttd_checks::blocks_at(
            recording,
            session.position(),
            &addresses,
            progress.replay_reporter(),
        )?;
        let (mut sessions, mut all) = (Sessions::new(recording, progress), Vec::new());
        for (&(expression, _), blocks) in pointers.iter().zip(found) {
            for (index, block) in blocks.into_iter().enumerate() {
                let allocated = sessions.event(Role::Allocated, block.allocated)?;
                let freed = block.freed.map(|it| sessions.event(Role::Freed, it)).transpose()?;
                let fate = if block.was_moved { "moved" } else { "freed" };
                let fate = freed
                    .as_ref()
                    .map(|it| format!(" and {fate} at {}", it.place()))
                    .unwrap_or_default();
                all.push(Self {
                    expression: expression.into(),
                    text: format!("{}, allocated at {}{fate}", block.text, allocated.place())
                        .into(),
                    size: block.size,
                    offset: block.offset,
                    replaced: index > 0,
                    events: [allocated].into_iter().chain(freed).collect(),
                });
            }
        }
        Ok(all)
    }

    /// `p points 8 bytes into a 24-byte block, allocated at parse.c:40`. It is safe to print.
    pub fn describe(&self) -> String {
        match self.replaced {
            false => format!("{} points {}", self.expression, self.text),
            true => format!("Earlier, that address was {}", self.text),
        }
    }
}
