//! Tells one call of a function from another, for a thread that has no debug info at hand.

use crate::{Address, Bytecode, Program};

impl Program {
    /// Code for the innermost [`Frame::cfa`](crate::Frame::cfa) of a thread that is about to run
    /// the instruction at `address`. `None` where there is no call frame information.
    pub fn compile_frame_address(&self, address: Address) -> Option<Bytecode> {
        Some(Bytecode(self.unwind_rules(address)?.cfa))
    }
}
