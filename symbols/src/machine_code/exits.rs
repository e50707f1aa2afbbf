//! The instructions at which a call of a function can end.

use iced_x86::{ConditionCode, FlowControl, Instruction, OpKind};

use super::{FunctionListing, direct_target, register_of};
use crate::machine::{BinaryOperator, BytecodeOperation, ComparisonOperator, Numeric, Operations};
use crate::{Address, Bytecode, CodePoint, FileAddress, LoadBias, Program, TargetRegister};

#[derive(Debug, Clone)]
pub struct FunctionExit {
    /// In the frame of the real function.
    pub point: CodePoint,
    pub kind: ExitKind,
}

#[derive(Debug, Clone)]
pub enum ExitKind {
    Return,
    /// A jump to a function that will return in this one's place, if the condition holds.
    TailCall(Option<Bytecode>),
}

impl Program {
    /// The exits of the real function around an address.
    pub fn exits(&self, address: Address) -> Vec<FunctionExit> {
        let Some((loaded, address)) = self.module_at(address) else { return Vec::new() };
        let Some(listing) = loaded.module.listing(address) else { return Vec::new() };
        let exit = |instruction: &Instruction| {
            let address = loaded.bias.to_runtime(FileAddress(instruction.ip()));
            let has_no_frame = || {
                let rules = self.unwind_rules(address);
                rules.is_none_or(|rules| rules.simple_cfa == Some((TargetRegister::RSP, 8)))
            };
            let leaves =
                direct_target(instruction).is_some_and(|it| listing.index_of(it).is_none());
            let tail_call =
                |condition: Option<Operations>| ExitKind::TailCall(condition.map(Bytecode));
            let kind = match instruction.flow_control() {
                FlowControl::Return => ExitKind::Return,
                FlowControl::UnconditionalBranch if leaves && has_no_frame() => tail_call(None),
                FlowControl::ConditionalBranch if leaves && has_no_frame() => {
                    tail_call(Some(is_taken(instruction.condition_code())?))
                }
                // It may as well be a `switch`.
                FlowControl::IndirectBranch if has_no_frame() => {
                    let target = indirect_target(instruction, loaded.bias)?;
                    tail_call(Some(listing.is_outside(&target, loaded.bias)))
                }
                _ => return None,
            };
            let inline_depth = self.frames_at(address).len() - 1;
            Some(FunctionExit { point: CodePoint { inline_depth, ..address.into() }, kind })
        };
        listing.instructions.iter().filter_map(exit).collect()
    }

    /// The `ret` instructions of the real function around an address, at which `$return` is known.
    pub fn return_instructions(&self, address: Address) -> Vec<Address> {
        let returns = self.exits(address).into_iter();
        returns
            .filter(|it| matches!(it.kind, ExitKind::Return))
            .map(|it| it.point.address)
            .collect()
    }
}

impl FunctionListing {
    fn is_outside(&self, address: &Operations, bias: LoadBias) -> Operations {
        self.ranges.iter().fold(Operations::constant(true), |all, range| {
            let distance = address.clone().offset(bias.to_runtime(range.start).0.wrapping_neg());
            let length = Operations::constant(range.end.0.wrapping_sub(range.start.0));
            all.word(
                BinaryOperator::And,
                distance.compare(ComparisonOperator::GreaterOrEqual, Numeric::WORD, length),
            )
        })
    }
}

fn indirect_target(jump: &Instruction, bias: LoadBias) -> Option<Operations> {
    let read =
        |register| Some(Operations::from(BytecodeOperation::Register(register_of(register)?)));
    if jump.op0_kind() == OpKind::Register {
        return read(jump.op0_register());
    }
    let mut address = Operations::constant(jump.memory_displacement64());
    if jump.is_ip_rel_memory_operand() {
        address = address.offset(bias.0);
    }
    for (register, scale) in
        [(jump.memory_base(), 1), (jump.memory_index(), jump.memory_index_scale())]
    {
        if let Some(value) = read(register) {
            address = address.word(
                BinaryOperator::Add,
                value.word(BinaryOperator::Multiply, Operations::constant(scale)),
            );
        }
    }
    Some(address.op(BytecodeOperation::Load(8)))
}

fn is_taken(condition: ConditionCode) -> Option<Operations> {
    use ConditionCode::*;
    let flag = |bit: u8| {
        let flags = Operations::from(BytecodeOperation::Register(TargetRegister::Flags));
        flags
            .word(BinaryOperator::ShiftRight, Operations::constant(bit))
            .word(BinaryOperator::And, Operations::constant(1u8))
    };
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(flag);
    let less = sign.clone().word(BinaryOperator::Xor, overflow.clone());
    let holds = match condition {
        o | no => overflow,
        b | ae => carry,
        e | ne => zero,
        be | a => carry.word(BinaryOperator::Or, zero),
        s | ns => sign,
        p | np => parity,
        l | ge => less,
        le | g => less.word(BinaryOperator::Or, zero),
        None => return Option::None,
    };
    let is_negated = matches!(condition, no | ae | ne | a | ns | np | ge | g);
    Some(holds.word(BinaryOperator::Xor, Operations::constant(is_negated)))
}
