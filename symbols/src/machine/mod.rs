//! The stack machine that computes every value, from a DWARF location to a breakpoint's condition.
//!
//! Debug info and expressions are both translated into [`Operations`], which needs neither to run. So a
//! sandboxed worker and an interactive query share one implementation of the semantics.
//!
//! A cell is 128 raw bits. Its upper bits may be junk: each operation says how to read its operands.

mod go_maps;
mod numeric;
mod run;
mod thread_storage;
mod walk;

use serde::{Deserialize, Serialize};

use crate::{NoValue, Target, TargetRegister};
pub use go_maps::{GoBuckets, GoGroups};
pub use numeric::{BinaryOperator, ComparisonOperator, Numeric, Unary, low_bits};
pub use thread_storage::ThreadStorage;
pub use walk::{BTreeNodes, ContainerCursor, ContainerLayout, ContainerTraversal, TreeLinks};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum BytecodeOperation {
    Constant(u128),
    Register(TargetRegister),
    RegisterOnEntry(TargetRegister),
    /// Adds to the address on top.
    Offset(u64),
    /// Replaces the address on top with that many bytes from it.
    Load(u8),
    /// Copies the cell that lies this far below the top.
    Pick(u8),
    Drop,
    Swap,
    /// Moves the top below the next two.
    Rotate,
    Unary(Unary, Numeric),
    Binary(BinaryOperator, Numeric),
    Compare(ComparisonOperator, Numeric),
    Convert {
        from: Numeric,
        to: Numeric,
    },
    /// Distances count from the next operation.
    Jump(i32),
    JumpIf(i32),
    Fail(NoValue),
    /// Pops a condition, and fails unless it holds.
    Require(NoValue),
    /// Pops a length, and fails unless the index then on top is below it.
    CheckIndex,
    /// Replaces an offset into a module's thread-local block with its address.
    ThreadLocal(Box<ThreadStorage>),
    /// Pops what the second text needs, then the first, and pushes their order as -1, 0 or 1.
    CompareText(Box<[TextSource; 2]>),
    /// Pops an index and a container's four words, and pushes the address of that element.
    Nth(Box<ContainerLayout>),
    /// Pops a container's four words, and pushes the address of the first value for which the code
    /// gives true.
    Find(Box<(ContainerLayout, Operations)>),
    /// The address of the key that `Find` is asking about.
    Candidate,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TextSource {
    Literal(Vec<u8>),
    /// An address and a length on the stack.
    Counted,
    /// An address and a greatest length on the stack. The text ends at a NUL.
    Terminated,
}

/// A run of operations. Jumps are relative, so runs can be put end to end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Operations(pub Vec<BytecodeOperation>);

impl From<BytecodeOperation> for Operations {
    fn from(op: BytecodeOperation) -> Operations {
        Operations(vec![op])
    }
}

impl Operations {
    pub fn constant(value: impl Into<u128>) -> Operations {
        BytecodeOperation::Constant(value.into()).into()
    }

    pub fn fail(fault: NoValue) -> Operations {
        BytecodeOperation::Fail(fault).into()
    }

    pub fn as_constant(&self) -> Option<u128> {
        match self.0[..] {
            [BytecodeOperation::Constant(value)] => Some(value),
            _ => None,
        }
    }

    /// The number of operations, nested ones included.
    pub fn size(&self) -> usize {
        let nested = |op: &BytecodeOperation| {
            if let BytecodeOperation::Find(search) = op { search.1.size() } else { 0 }
        };
        self.0.len() + self.0.iter().map(nested).sum::<usize>()
    }

    pub fn op(mut self, op: BytecodeOperation) -> Operations {
        self.0.push(op);
        self
    }

    pub fn then(mut self, next: Operations) -> Operations {
        self.0.extend(next.0);
        self
    }

    pub fn offset(mut self, distance: u64) -> Operations {
        let jumps = self
            .0
            .iter()
            .any(|op| matches!(op, BytecodeOperation::Jump(_) | BytecodeOperation::JumpIf(_)));
        match self.0.last_mut().filter(|_| !jumps) {
            _ if distance == 0 => {}
            Some(BytecodeOperation::Constant(base)) => {
                *base = (*base as u64).wrapping_add(distance).into()
            }
            Some(BytecodeOperation::Offset(earlier)) => *earlier = earlier.wrapping_add(distance),
            _ => self.0.push(BytecodeOperation::Offset(distance)),
        }
        self
    }

    pub fn convert(self, from: Numeric, to: Numeric) -> Operations {
        match self.as_constant() {
            _ if from == to => self,
            Some(value) => Operations::constant(from.convert(to, value)),
            None => self.op(BytecodeOperation::Convert { from, to }),
        }
    }

    pub fn binary(
        self,
        operator: BinaryOperator,
        numeric: Numeric,
        right: Operations,
    ) -> Operations {
        let operands = self.as_constant().zip(right.as_constant());
        match operands.and_then(|(left, right)| numeric.binary(operator, left, right).ok()) {
            Some(folded) => Operations::constant(folded),
            None => self.then(right).op(BytecodeOperation::Binary(operator, numeric)),
        }
    }

    /// Arithmetic on addresses and sizes.
    pub fn word(self, operator: BinaryOperator, right: Operations) -> Operations {
        self.binary(operator, Numeric::WORD, right)
    }

    pub fn compare(
        self,
        comparison: ComparisonOperator,
        numeric: Numeric,
        right: Operations,
    ) -> Operations {
        self.then(right).op(BytecodeOperation::Compare(comparison, numeric))
    }

    /// Takes `self` as a condition that is 0 or 1, and runs only one of the others.
    pub fn choose(self, if_true: Operations, if_false: Operations) -> Operations {
        let over_true = BytecodeOperation::Jump(if_true.0.len() as i32);
        self.op(BytecodeOperation::JumpIf(if_false.0.len() as i32 + 1))
            .then(if_false)
            .op(over_true)
            .then(if_true)
    }

    /// The value left on top, or zero if there is none.
    pub fn run<T: Target + ?Sized>(&self, target: &T) -> Result<u128, NoValue> {
        run::run(self, target)
    }

    pub fn run_for_word<T: Target + ?Sized>(&self, target: &T) -> Result<u64, NoValue> {
        Ok(self.run(target)? as u64)
    }
}

/// An expression compiled for one code address in one process.
///
/// It can be sent to another process, and runs there without debug info and without allocating.
/// Any bytecode ends, with a value or a fault.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bytecode(pub(crate) Operations);

impl Bytecode {
    /// For running it on something other than numbers.
    pub fn operations(&self) -> &[BytecodeOperation] {
        &self.0.0
    }

    /// The bits of the value, zero-extended, so equal values give equal numbers.
    #[inline]
    pub fn evaluate<T: Target + ?Sized>(&self, target: &T) -> Result<u128, NoValue> {
        self.0.run(target)
    }

    /// A condition that holds if both do. The second is tested only if the first holds.
    pub fn and(self, second: Bytecode) -> Bytecode {
        Bytecode(self.0.choose(second.0, Operations::constant(false)))
    }

    /// Whether a condition holds.
    #[inline]
    pub fn test<T: Target + ?Sized>(&self, target: &T) -> Result<bool, NoValue> {
        Ok(self.evaluate(target)? != 0)
    }
}
