//! Goes to the next conditional branch that one call of a function takes.

use ttd_symbols::ExitKind;
use ttd_trace_format::Address;

use super::Session;
use super::error::Result;
use super::replay::timeline::just_after;
use crate::worker::search::{CallTest, Probe, SearchTarget};

impl Session {
    /// Goes to the first of these instructions that the selected frame executes from here on, which
    /// may be the very next. False, and no move, if the frame returns first.
    pub fn go_to_next_of(&mut self, branches: &[Address]) -> Result<bool> {
        self.attempt(|session| {
            let (frame, program) = (session.frame()?, session.cursor.program());
            let probe = |address: Address| {
                let frame_address = program.compile_value(address.into(), "$cfa").ok();
                let call = frame.cfa.zip(frame_address).map(|(cfa, code)| CallTest {
                    frame_address: Some(code.bytecode),
                    within: cfa.0..=cfa.0,
                    except: Vec::new(),
                });
                Probe { call, ..Probe::at(address) }
            };
            let exits =
                program.exits(frame.point.address).into_iter().map(|exit| match exit.kind {
                    ExitKind::Return => probe(exit.point.address),
                    ExitKind::TailCall(condition) => {
                        Probe { condition, ..probe(exit.point.address) }
                    }
                });
            let probes = branches.iter().copied().map(probe).chain(exits).collect();
            let target =
                SearchTarget { probes, thread: Some(session.thread), ..Default::default() };
            let rest = session.position()..just_after(session.end());
            match session.first(&target, rest, None)? {
                Some((hit, replica)) if branches.contains(&hit.position.pc) => {
                    session.go_to(hit.position, replica).map(|()| true)
                }
                _ => Ok(false),
            }
        })
    }
}
