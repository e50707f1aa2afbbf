//! What the crate asks of a thread that can run a function.

use crate::{Address, Target, TargetRegister};

/// A call, as the machine makes it.
#[derive(Debug, Clone, Default)]
pub struct FunctionCall {
    pub entry: Address,
    pub registers: Vec<(TargetRegister, u128)>,
    /// What goes above the return address.
    pub stack: Vec<u8>,
}

/// The registers that may hold a result, as they are after a call.
pub struct ResultRegisters(pub Vec<(TargetRegister, u128)>);

impl ResultRegisters {
    pub const ALL: [TargetRegister; 6] = {
        use TargetRegister::{St, Xmm};
        [TargetRegister::RAX, TargetRegister::RDX, Xmm(0), Xmm(1), St(0), St(1)]
    };
}

impl Target for ResultRegisters {
    fn read(&self, _: Address, _: &mut [u8]) -> bool {
        false
    }

    fn register(&self, register: TargetRegister) -> Option<u128> {
        self.0.iter().find(|(it, _)| *it == register).map(|(_, bits)| *bits)
    }
}

/// Its memory is as the calls so far have left it, and its registers are those from before them.
/// An error is a phrase that follows "the call".
pub trait CallTarget: Target {
    /// Puts bytes at a multiple of 16, where no later call overwrites them.
    fn store(&self, bytes: &[u8]) -> Result<Address, String>;

    fn call(&self, call: &FunctionCall) -> Result<ResultRegisters, String>;
}
