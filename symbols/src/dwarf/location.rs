//! Translating a DWARF expression into the machine's code, with everything that the debug info
//! knows (load bias, frame base, operand types) filled in.
//!
//! DWARF's stack carries types and the machine's does not, so the types are tracked here.

use std::rc::Rc;

use gimli::{Operation, UnitOffset, constants as dw};
use rustc_hash::FxHashMap;

use super::DwarfBytes;
use super::die::{DieId, UnitReader};
use crate::machine::{
    BinaryOperator, BytecodeOperation, ComparisonOperator, Numeric, Operations, Unary,
};
use crate::storage::{PieceSource, Storage, StoragePiece};
use crate::{LoadBias, NoValue, TargetRegister};

const LONGEST_EXPRESSION: usize = 4096;

/// What an expression may refer to. By default none of it is available.
pub trait LocationInputs {
    fn bias(&self) -> LoadBias {
        LoadBias(0)
    }
    fn frame_base(&self) -> Result<Operations, NoValue> {
        Err(NoValue::Damaged)
    }
    fn cfa(&self) -> Result<Operations, NoValue> {
        Err(NoValue::Damaged)
    }
    fn thread_local(&self) -> Result<BytecodeOperation, NoValue> {
        Err(NoValue::NoThreadStorage)
    }
    fn register_on_entry(&self, register: TargetRegister) -> BytecodeOperation {
        BytecodeOperation::RegisterOnEntry(register)
    }
    fn variable(&self, _die: DieId) -> Option<Storage> {
        None
    }
}

impl LocationInputs for LoadBias {
    fn bias(&self) -> LoadBias {
        *self
    }
}

pub struct LocationTranslator<'s, 'a> {
    pub surroundings: &'s dyn LocationInputs,
    /// Absent for call frame information.
    pub unit: Option<&'s Rc<UnitReader<'a>>>,
}

/// The piece being translated. `None` on the stack is DWARF's generic type.
#[derive(Default)]
struct Partial {
    code: Vec<BytecodeOperation>,
    stack: Vec<Option<Numeric>>,
    /// Set by the operations that say what kind of location this is.
    source: Option<PieceSource>,
    is_value: bool,
    /// By offset in the expression: the index in `code`, and for jump targets the stack there.
    starts: FxHashMap<usize, usize>,
    stacks_at_targets: FxHashMap<usize, Vec<Option<Numeric>>>,
    jumps: Vec<(usize, usize)>,
}

impl<'a> LocationTranslator<'_, 'a> {
    pub fn place(&self, expression: DwarfBytes<'a>) -> Storage {
        self.translate(expression, 0).unwrap_or_else(|fault| PieceSource::Missing(fault).into())
    }

    /// Code for an expression that computes a number, from `inputs` numbers already on the stack.
    pub fn value(&self, expression: DwarfBytes<'a>, inputs: usize) -> Operations {
        match self.translate(expression, inputs) {
            Ok(place) => place.address().unwrap_or_else(|| place.load(128)),
            Err(fault) => Operations::fail(fault),
        }
    }

    fn encoding(&self) -> gimli::Encoding {
        let of_frames =
            gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        self.unit.map_or(of_frames, |unit| unit.unit.encoding())
    }

    fn translate(&self, expression: DwarfBytes<'a>, inputs: usize) -> Result<Storage, NoValue> {
        if expression.len() > LONGEST_EXPRESSION {
            return Err(NoValue::TooMuchWork);
        }
        let mut rest = expression;
        let mut pieces = Vec::new();
        let mut partial = Partial { stack: vec![None; inputs], ..Partial::default() };
        let mut failure = None;
        while let Some(&opcode) = rest.first() {
            partial.arrive(expression.len() - rest.len());
            let operation = Operation::parse(&mut rest, self.encoding());
            match operation.map_err(|_| NoValue::UnsupportedOperation(opcode))? {
                Operation::Piece { size_in_bits, bit_offset } => {
                    let source = std::mem::take(&mut partial).finish(failure.take());
                    pieces.push(StoragePiece {
                        source,
                        offset: bit_offset.unwrap_or(0),
                        length: size_in_bits,
                    });
                }
                // One lost piece leaves the others intact.
                _ if failure.is_some() => {}
                operation => {
                    let next = expression.len() - rest.len();
                    failure = self.operation(operation, opcode, next, &mut partial).err();
                }
            }
        }
        partial.arrive(expression.len());
        pieces.retain(|piece| piece.length > 0);
        Ok(if pieces.is_empty() {
            partial.finish(failure).into()
        } else {
            Storage::from_pieces(pieces)
        })
    }

    fn base_type(&self, offset: UnitOffset) -> Result<Option<Numeric>, NoValue> {
        if offset.0 == 0 {
            return Ok(None);
        }
        let die = self.unit.and_then(|unit| unit.die(offset.0 as u32));
        die.and_then(|die| crate::types::base_numeric(&die)).map(Some).ok_or(NoValue::Damaged)
    }

    fn indexed_address(&self, index: gimli::DebugAddrIndex) -> Result<u64, NoValue> {
        let address = self.unit.and_then(|unit| unit.dwarf.address(&unit.unit, index).ok());
        address.ok_or(NoValue::Damaged)
    }

    fn relocated(&self, address: u64) -> Result<Operations, NoValue> {
        // The linker leaves one of these for a variable that it discarded.
        if address == 0 || address >= u64::MAX - 1 {
            return Err(NoValue::OptimizedOut);
        }
        Ok(Operations::constant(address.wrapping_add(self.surroundings.bias().0)))
    }

    fn operation(
        &self,
        operation: Operation<DwarfBytes<'a>>,
        opcode: u8,
        next: usize,
        partial: &mut Partial,
    ) -> Result<(), NoValue> {
        let unsupported = NoValue::UnsupportedOperation(opcode);
        let known = |register| TargetRegister::from_dwarf(register).ok_or(unsupported);
        let read = |register| {
            Ok::<_, NoValue>(Operations::from(BytecodeOperation::Register(known(register)?)))
        };
        let (code, kind) = match operation {
            Operation::UnsignedConstant { value } => (Operations::constant(value), None),
            Operation::SignedConstant { value } => (Operations::constant(value as u64), None),
            Operation::Address { address } => (self.relocated(address)?, None),
            Operation::AddressIndex { index } => {
                (self.relocated(self.indexed_address(index)?)?, None)
            }
            Operation::ConstantIndex { index } => {
                (Operations::constant(self.indexed_address(index)?), None)
            }
            Operation::TypedLiteral { base_type, value } => {
                let bytes = Storage::from(PieceSource::Bytes(value.slice().into()));
                (bytes.load(128), self.base_type(base_type)?)
            }
            Operation::RegisterOffset { register, offset, base_type } => {
                (read(register)?.offset(offset as u64), self.base_type(base_type)?)
            }
            Operation::FrameOffset { offset } => {
                (self.surroundings.frame_base()?.offset(offset as u64), None)
            }
            Operation::CallFrameCFA => (self.surroundings.cfa()?, None),
            Operation::EntryValue { mut expression } => {
                let (register, kind) = match Operation::parse(&mut expression, self.encoding()) {
                    _ if !expression.is_empty() => return Err(NoValue::OptimizedOut),
                    Ok(Operation::Register { register }) => (register, None),
                    Ok(Operation::RegisterOffset { register, offset: 0, base_type }) => {
                        (register, self.base_type(base_type)?)
                    }
                    _ => return Err(NoValue::OptimizedOut),
                };
                (self.surroundings.register_on_entry(known(register)?).into(), kind)
            }
            Operation::ParameterRef { .. } | Operation::VariableValue { .. } => {
                return Err(NoValue::OptimizedOut);
            }
            Operation::Deref { base_type, size, space: false } => {
                partial.pop()?;
                (BytecodeOperation::Load(size).into(), self.base_type(base_type)?)
            }
            Operation::TLS => (self.surroundings.thread_local()?.into(), partial.pop()?),
            Operation::Convert { base_type } => {
                let (from, to) = (partial.pop()?, self.base_type(base_type)?);
                let or_word = |kind: Option<Numeric>| kind.unwrap_or(Numeric::WORD);
                (BytecodeOperation::Convert { from: or_word(from), to: or_word(to) }.into(), to)
            }
            Operation::Reinterpret { base_type } => {
                partial.pop()?;
                (Operations::default(), self.base_type(base_type)?)
            }
            Operation::Register { register } => {
                return partial.locate(PieceSource::Computed(read(register)?));
            }
            Operation::ImplicitValue { data } => {
                return partial.locate(PieceSource::Bytes(data.slice().into()));
            }
            Operation::ImplicitPointer { value, byte_offset } => {
                let die = self
                    .unit
                    .and_then(|unit| unit.reference(gimli::AttributeValue::DebugInfoRef(value)));
                let place = die.and_then(|die| self.surroundings.variable(die));
                let bits = u64::try_from(byte_offset).ok().and_then(|bytes| bytes.checked_mul(8));
                let (place, bits) = place.zip(bits).ok_or(NoValue::OptimizedOut)?;
                return partial
                    .locate(PieceSource::PointerTo(place.slice(bits, u32::MAX.into()).into()));
            }
            other => return partial.stack_operation(other, next, unsupported),
        };
        partial.code.extend(code.0);
        partial.stack.push(kind);
        if partial.code.len() > LONGEST_EXPRESSION { Err(NoValue::TooMuchWork) } else { Ok(()) }
    }
}

impl Partial {
    fn pop(&mut self) -> Result<Option<Numeric>, NoValue> {
        self.stack.pop().ok_or(NoValue::Damaged)
    }

    fn locate(&mut self, source: PieceSource) -> Result<(), NoValue> {
        self.source = Some(source);
        Ok(())
    }

    fn arrive(&mut self, offset: usize) {
        self.starts.insert(offset, self.code.len());
        if let Some(stack) = self.stacks_at_targets.remove(&offset) {
            self.stack = stack;
        }
    }

    fn jump(&mut self, op: BytecodeOperation, next: usize, distance: i16) {
        let target = next.wrapping_add_signed(distance.into());
        self.stacks_at_targets.insert(target, self.stack.clone());
        self.jumps.push((self.code.len(), target));
        self.code.push(op);
    }

    /// Pops two operands. Generic ones are read as `generic`.
    fn operands(&mut self, generic: Numeric) -> Result<(Numeric, Option<Numeric>), NoValue> {
        let (right, left) = (self.pop()?, self.pop()?);
        let numeric = left.unwrap_or(generic);
        if let Some(from) = right.filter(|_| right != left) {
            self.code.push(BytecodeOperation::Convert { from, to: numeric });
        }
        Ok((numeric, left))
    }

    fn binary(
        &mut self,
        operator: BinaryOperator,
        generic: Numeric,
    ) -> Result<BytecodeOperation, NoValue> {
        let (mut numeric, kind) = self.operands(generic)?;
        if let (BinaryOperator::ShiftRight, Numeric::Integer { signed, .. }) =
            (operator, &mut numeric)
        {
            *signed = generic.is_signed();
        }
        self.stack.push(kind);
        Ok(BytecodeOperation::Binary(operator, numeric))
    }

    fn comparison(&mut self, comparison: ComparisonOperator) -> Result<BytecodeOperation, NoValue> {
        let (numeric, _) = self.operands(Numeric::LONG)?;
        self.stack.push(None);
        Ok(BytecodeOperation::Compare(comparison, numeric))
    }

    fn unary(&mut self, operator: Unary) -> Result<BytecodeOperation, NoValue> {
        let kind = self.stack.last().ok_or(NoValue::Damaged)?;
        Ok(BytecodeOperation::Unary(operator, kind.unwrap_or(Numeric::LONG)))
    }

    fn stack_operation(
        &mut self,
        operation: Operation<DwarfBytes<'_>>,
        next: usize,
        unsupported: NoValue,
    ) -> Result<(), NoValue> {
        let op = match operation {
            Operation::Plus => self.binary(BinaryOperator::Add, Numeric::WORD)?,
            Operation::Minus => self.binary(BinaryOperator::Subtract, Numeric::WORD)?,
            Operation::Mul => self.binary(BinaryOperator::Multiply, Numeric::WORD)?,
            Operation::Div => self.binary(BinaryOperator::Divide, Numeric::LONG)?,
            Operation::Mod => self.binary(BinaryOperator::Remainder, Numeric::WORD)?,
            Operation::And => self.binary(BinaryOperator::And, Numeric::WORD)?,
            // What LLVM leaves of a struct in one register when it has dropped a field of it.
            Operation::Or
                if matches!(
                    self.code[..],
                    [BytecodeOperation::Constant(0), BytecodeOperation::Constant(_)]
                ) =>
            {
                return Err(NoValue::OptimizedOut);
            }
            Operation::Or => self.binary(BinaryOperator::Or, Numeric::WORD)?,
            Operation::Xor => self.binary(BinaryOperator::Xor, Numeric::WORD)?,
            Operation::Shl => self.binary(BinaryOperator::ShiftLeft, Numeric::WORD)?,
            Operation::Shr => self.binary(BinaryOperator::ShiftRight, Numeric::WORD)?,
            Operation::Shra => self.binary(BinaryOperator::ShiftRight, Numeric::LONG)?,
            Operation::PlusConstant { value } => {
                self.code.push(BytecodeOperation::Constant(value.into()));
                self.stack.push(None);
                self.binary(BinaryOperator::Add, Numeric::WORD)?
            }
            Operation::Eq => self.comparison(ComparisonOperator::Equal)?,
            Operation::Ne => self.comparison(ComparisonOperator::NotEqual)?,
            Operation::Lt => self.comparison(ComparisonOperator::Less)?,
            Operation::Le => self.comparison(ComparisonOperator::LessOrEqual)?,
            Operation::Gt => self.comparison(ComparisonOperator::Greater)?,
            Operation::Ge => self.comparison(ComparisonOperator::GreaterOrEqual)?,
            Operation::Neg => self.unary(Unary::Negate)?,
            Operation::Not => self.unary(Unary::Complement)?,
            Operation::Abs => self.unary(Unary::Absolute)?,
            Operation::Drop => self.pop().map(|_| BytecodeOperation::Drop)?,
            Operation::Pick { index } => {
                self.stack.push(*self.stack.iter().nth_back(index.into()).ok_or(NoValue::Damaged)?);
                BytecodeOperation::Pick(index)
            }
            Operation::Swap => {
                self.stack.last_chunk_mut::<2>().ok_or(NoValue::Damaged)?.swap(0, 1);
                BytecodeOperation::Swap
            }
            Operation::Rot => {
                self.stack.last_chunk_mut::<3>().ok_or(NoValue::Damaged)?.rotate_right(1);
                BytecodeOperation::Rotate
            }
            Operation::Skip { target } => {
                self.jump(BytecodeOperation::Jump(0), next, target);
                return Ok(());
            }
            Operation::Bra { target } => {
                let numeric = self.pop()?.unwrap_or(Numeric::WORD);
                self.code.extend([
                    BytecodeOperation::Constant(0),
                    BytecodeOperation::Compare(ComparisonOperator::NotEqual, numeric),
                ]);
                self.jump(BytecodeOperation::JumpIf(0), next, target);
                return Ok(());
            }
            Operation::StackValue => {
                self.is_value = true;
                return Ok(());
            }
            Operation::Nop | Operation::Uninitialized => return Ok(()),
            _ => return Err(unsupported),
        };
        self.code.push(op);
        Ok(())
    }

    fn finish(mut self, failure: Option<NoValue>) -> PieceSource {
        if let Some(source) = failure.map(PieceSource::Missing).or(self.source) {
            return source;
        }
        let Some(kind) = self.stack.pop() else {
            return PieceSource::Missing(NoValue::OptimizedOut);
        };
        for (at, target) in self.jumps {
            match (self.starts.get(&target), &mut self.code[at]) {
                (
                    Some(&to),
                    BytecodeOperation::Jump(distance) | BytecodeOperation::JumpIf(distance),
                ) => {
                    *distance = to as i32 - at as i32 - 1;
                }
                _ => return PieceSource::Missing(NoValue::Damaged),
            }
        }
        self.code.extend(
            self.stack.iter().flat_map(|_| [BytecodeOperation::Swap, BytecodeOperation::Drop]),
        );
        match Operations(self.code) {
            code if !self.is_value => PieceSource::Memory(code),
            code if kind.is_none() => {
                PieceSource::Computed(code.convert(Numeric::WORD, Numeric::CELL))
            }
            code => PieceSource::Computed(code),
        }
    }
}

/// The expression of a location attribute that holds at an address, if any does.
pub fn expression_at<'a>(
    die: &super::die::Die<'a>,
    name: gimli::DwAt,
    address: u64,
) -> Option<DwarfBytes<'a>> {
    if let Some(expression) = die.entry.attr(name)?.exprloc_value() {
        return Some(expression.0);
    }
    let list = die.unit.dwarf.attr_locations(&die.unit.unit, die.attribute(name)?).ok()??;
    let mut entries = list.map_while(Result::ok);
    Some(entries.find(|entry| (entry.range.begin..entry.range.end).contains(&address))?.data.0)
}

/// The bytes of a `DW_AT_const_value`.
pub fn constant_bytes(die: &super::die::Die<'_>, name: gimli::DwAt) -> Option<Vec<u8>> {
    use gimli::AttributeValue as Value;
    Some(match die.entry.attr_value_raw(name)? {
        Value::Block(bytes) => bytes.to_vec(),
        Value::Sdata(value) => i128::from(value).to_le_bytes().to_vec(),
        Value::Data16(value) => value.to_le_bytes().to_vec(),
        other => match other.udata_value() {
            Some(value) => u128::from(value).to_le_bytes().to_vec(),
            None => die.string(dw::DW_AT_const_value)?.as_bytes().to_vec(),
        },
    })
}
