//! Where on the stack a function keeps its numbers and pointers.

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_symbols::{Program, Target, TargetRegister};
use ttd_trace_format::Address;

use super::Decoded;

#[derive(Clone)]
pub struct StackVariable {
    pub name: Arc<str>,
    base: iced_x86::Register,
    pub displacement: i64,
    size: usize,
}

impl StackVariable {
    /// Whether an instruction's memory operand has its base and its size.
    pub fn fits(&self, decoded: &Decoded<'_>) -> bool {
        let instruction = &decoded.instruction;
        (instruction.memory_base(), instruction.memory_index())
            == (self.base, iced_x86::Register::None)
            && instruction.memory_size().size() == self.size
    }
}

/// Made-up values of `rbp` and `rsp`, from which the address that a variable is read at tells its place.
const BASES: [(TargetRegister, iced_x86::Register, u64); 2] = [
    (TargetRegister::RBP, iced_x86::Register::RBP, 1 << 40),
    (TargetRegister::RSP, iced_x86::Register::RSP, 2 << 40),
];

#[derive(Default)]
struct FirstRead(Cell<Option<(Address, usize)>>);

impl Target for FirstRead {
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        self.0.set(self.0.get().or(Some((address, buffer.len()))));
        false
    }

    fn register(&self, register: TargetRegister) -> Option<u128> {
        BASES.iter().find(|it| it.0 == register).map(|it| it.2.into())
    }
}

pub struct StackVariables<'a> {
    program: &'a Program,
    /// By the function, and the names in scope.
    known: FxHashMap<(Address, Vec<String>), Arc<[StackVariable]>>,
}

impl<'a> StackVariables<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, known: FxHashMap::default() }
    }

    /// Those in scope at an instruction of the function that begins at `entry`.
    pub fn at(&mut self, entry: Address, address: Address) -> Arc<[StackVariable]> {
        let (program, point) = (self.program, address.into());
        let place = |name: &String| {
            let read = FirstRead::default();
            program.compile_value(point, name).ok()?.bytecode.evaluate(&read).err()?;
            let (address, size) = read.0.get()?;
            BASES.iter().find_map(|&(_, base, value)| {
                let displacement = i32::try_from(address.0.wrapping_sub(value) as i64).ok()?.into();
                Some(StackVariable { name: name.as_str().into(), base, displacement, size })
            })
        };
        let known = self.known.entry((entry, program.local_names(point)));
        known.or_insert_with_key(|(_, names)| names.iter().filter_map(place).collect()).clone()
    }
}
