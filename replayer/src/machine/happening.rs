//! An event as one who follows data sees it: what it overwrites, without the bytes.

use serde::{Deserialize, Serialize};
use ttd_trace_format::{Address, Effect, Event, Register, Span, ThreadId};

use super::{Failure, Machine};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Happening {
    pub event: Event,
    /// Of the event's thread, before it.
    pub fs_base: Address,
    /// In the order in which they are made.
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Change {
    Write(Span),
    Register(Register),
    /// Mapped afresh, or put back to what its mapping began with.
    Renew(Span),
    Move {
        span: Span,
        to: Address,
    },
    Spawn(ThreadId),
    EnterHandler,
    LeaveHandler,
}

impl Machine {
    /// What is about to happen, if it is an event.
    pub fn happening(&self) -> Result<Option<Happening>, Failure> {
        let Some((&event, items)) = self.event_here().zip(self.script.items()) else {
            return Ok(None);
        };
        let (mut reader, mut changes) = (items.reader(), Vec::new());
        while let Some(effect) = reader.next_effect()? {
            changes.push(match effect {
                Effect::Write { address, bytes } => {
                    Change::Write(Span::new(address, bytes.len() as u64))
                }
                Effect::SetRegister { register, .. } => Change::Register(register),
                Effect::Map { span, .. } | Effect::Discard { span } => Change::Renew(span),
                Effect::Move { span, to } => Change::Move { span, to },
                Effect::Spawn { thread, .. } => Change::Spawn(thread),
                Effect::EnterHandler(_) => Change::EnterHandler,
                Effect::LeaveHandler => Change::LeaveHandler,
                _ => continue,
            });
        }
        Ok(Some(Happening { event, fs_base: self.cpu.fs_base, changes }))
    }
}
