//! Translating a DWARF expression into the machine's code, with everything that the debug info
//! knows (load bias, frame base, operand types) filled in.
//!
//! DWARF's stack carries types and the machine's does not, so the types are tracked here.

use std::rc::Rc;

use gimli::{Operation, UnitOffset, constants as dw};
use rustc_hash::FxHashMap;

use super::Slice;
use super::die::{DieId, UnitReader};
use crate::machine::{Binary, Code, Comparison, Numeric, Op, Unary};
use crate::storage::{Piece, Source, Storage};
use crate::{Fault, LoadBias, Register};

const LONGEST_EXPRESSION: usize = 4096;

/// What an expression may refer to. By default none of it is available.
pub trait Surroundings {
    fn bias(&self) -> LoadBias {
        LoadBias(0)
    }
    fn frame_base(&self) -> Result<Code, Fault> {
        Err(Fault::Damaged)
    }
    fn cfa(&self) -> Result<Code, Fault> {
        Err(Fault::Damaged)
    }
    fn thread_local(&self) -> Result<Op, Fault> {
        Err(Fault::NoThreadStorage)
    }
    fn register_on_entry(&self, register: Register) -> Op {
        Op::RegisterOnEntry(register)
    }
    fn variable(&self, _die: DieId) -> Option<Storage> {
        None
    }
}

impl Surroundings for LoadBias {
    fn bias(&self) -> LoadBias {
        *self
    }
}

pub struct Translator<'s, 'a> {
    pub surroundings: &'s dyn Surroundings,
    /// Absent for call frame information.
    pub unit: Option<&'s Rc<UnitReader<'a>>>,
}

/// The piece being translated. `None` on the stack is DWARF's generic type.
#[derive(Default)]
struct Partial {
    code: Vec<Op>,
    stack: Vec<Option<Numeric>>,
    /// Set by the operations that say what kind of location this is.
    source: Option<Source>,
    is_value: bool,
    /// By offset in the expression: the index in `code`, and for jump targets the stack there.
    starts: FxHashMap<usize, usize>,
    stacks_at_targets: FxHashMap<usize, Vec<Option<Numeric>>>,
    jumps: Vec<(usize, usize)>,
}

impl<'a> Translator<'_, 'a> {
    pub fn place(&self, expression: Slice<'a>) -> Storage {
        self.translate(expression, 0).unwrap_or_else(|fault| Source::Missing(fault).into())
    }

    /// Code for an expression that computes a number, from `inputs` numbers already on the stack.
    pub fn value(&self, expression: Slice<'a>, inputs: usize) -> Code {
        match self.translate(expression, inputs) {
            Ok(place) => place.address().unwrap_or_else(|| place.load(128)),
            Err(fault) => Code::fail(fault),
        }
    }

    fn encoding(&self) -> gimli::Encoding {
        let of_frames =
            gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        self.unit.map_or(of_frames, |unit| unit.unit.encoding())
    }

    fn translate(&self, expression: Slice<'a>, inputs: usize) -> Result<Storage, Fault> {
        if expression.len() > LONGEST_EXPRESSION {
            return Err(Fault::TooMuchWork);
        }
        let mut rest = expression;
        let mut pieces = Vec::new();
        let mut partial = Partial { stack: vec![None; inputs], ..Partial::default() };
        let mut failure = None;
        while let Some(&opcode) = rest.first() {
            partial.arrive(expression.len() - rest.len());
            let operation = Operation::parse(&mut rest, self.encoding());
            match operation.map_err(|_| Fault::UnsupportedOperation(opcode))? {
                Operation::Piece { size_in_bits, bit_offset } => {
                    let source = std::mem::take(&mut partial).finish(failure.take());
                    pieces.push(Piece {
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

    fn base_type(&self, offset: UnitOffset) -> Result<Option<Numeric>, Fault> {
        if offset.0 == 0 {
            return Ok(None);
        }
        let die = self.unit.and_then(|unit| unit.die(offset.0 as u32));
        die.and_then(|die| crate::types::base_numeric(&die)).map(Some).ok_or(Fault::Damaged)
    }

    fn indexed_address(&self, index: gimli::DebugAddrIndex) -> Result<u64, Fault> {
        let address = self.unit.and_then(|unit| unit.dwarf.address(&unit.unit, index).ok());
        address.ok_or(Fault::Damaged)
    }

    fn relocated(&self, address: u64) -> Result<Code, Fault> {
        // The linker leaves one of these for a variable that it discarded.
        if address == 0 || address >= u64::MAX - 1 {
            return Err(Fault::OptimizedOut);
        }
        Ok(Code::constant(address.wrapping_add(self.surroundings.bias().0)))
    }

    fn operation(
        &self,
        operation: Operation<Slice<'a>>,
        opcode: u8,
        next: usize,
        partial: &mut Partial,
    ) -> Result<(), Fault> {
        let unsupported = Fault::UnsupportedOperation(opcode);
        let known = |register| Register::from_dwarf(register).ok_or(unsupported);
        let read = |register| Ok::<_, Fault>(Code::from(Op::Register(known(register)?)));
        let (code, kind) = match operation {
            Operation::UnsignedConstant { value } => (Code::constant(value), None),
            Operation::SignedConstant { value } => (Code::constant(value as u64), None),
            Operation::Address { address } => (self.relocated(address)?, None),
            Operation::AddressIndex { index } => {
                (self.relocated(self.indexed_address(index)?)?, None)
            }
            Operation::ConstantIndex { index } => {
                (Code::constant(self.indexed_address(index)?), None)
            }
            Operation::TypedLiteral { base_type, value } => {
                let bytes = Storage::from(Source::Bytes(value.slice().into()));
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
                    _ if !expression.is_empty() => return Err(Fault::OptimizedOut),
                    Ok(Operation::Register { register }) => (register, None),
                    Ok(Operation::RegisterOffset { register, offset: 0, base_type }) => {
                        (register, self.base_type(base_type)?)
                    }
                    _ => return Err(Fault::OptimizedOut),
                };
                (self.surroundings.register_on_entry(known(register)?).into(), kind)
            }
            Operation::ParameterRef { .. } | Operation::VariableValue { .. } => {
                return Err(Fault::OptimizedOut);
            }
            Operation::Deref { base_type, size, space: false } => {
                partial.pop()?;
                (Op::Load(size).into(), self.base_type(base_type)?)
            }
            Operation::TLS => (self.surroundings.thread_local()?.into(), partial.pop()?),
            Operation::Convert { base_type } => {
                let (from, to) = (partial.pop()?, self.base_type(base_type)?);
                let or_word = |kind: Option<Numeric>| kind.unwrap_or(Numeric::WORD);
                (Op::Convert { from: or_word(from), to: or_word(to) }.into(), to)
            }
            Operation::Reinterpret { base_type } => {
                partial.pop()?;
                (Code::default(), self.base_type(base_type)?)
            }
            Operation::Register { register } => {
                return partial.locate(Source::Computed(read(register)?));
            }
            Operation::ImplicitValue { data } => {
                return partial.locate(Source::Bytes(data.slice().into()));
            }
            Operation::ImplicitPointer { value, byte_offset } => {
                let die = self
                    .unit
                    .and_then(|unit| unit.reference(gimli::AttributeValue::DebugInfoRef(value)));
                let place = die.and_then(|die| self.surroundings.variable(die));
                let bits = u64::try_from(byte_offset).ok().and_then(|bytes| bytes.checked_mul(8));
                let (place, bits) = place.zip(bits).ok_or(Fault::OptimizedOut)?;
                return partial
                    .locate(Source::PointerTo(place.slice(bits, u32::MAX.into()).into()));
            }
            other => return partial.stack_operation(other, next, unsupported),
        };
        partial.code.extend(code.0);
        partial.stack.push(kind);
        if partial.code.len() > LONGEST_EXPRESSION { Err(Fault::TooMuchWork) } else { Ok(()) }
    }
}

impl Partial {
    fn pop(&mut self) -> Result<Option<Numeric>, Fault> {
        self.stack.pop().ok_or(Fault::Damaged)
    }

    fn locate(&mut self, source: Source) -> Result<(), Fault> {
        self.source = Some(source);
        Ok(())
    }

    fn arrive(&mut self, offset: usize) {
        self.starts.insert(offset, self.code.len());
        if let Some(stack) = self.stacks_at_targets.remove(&offset) {
            self.stack = stack;
        }
    }

    fn jump(&mut self, op: Op, next: usize, distance: i16) {
        let target = next.wrapping_add_signed(distance.into());
        self.stacks_at_targets.insert(target, self.stack.clone());
        self.jumps.push((self.code.len(), target));
        self.code.push(op);
    }

    /// Pops two operands. Generic ones are read as `generic`.
    fn operands(&mut self, generic: Numeric) -> Result<(Numeric, Option<Numeric>), Fault> {
        let (right, left) = (self.pop()?, self.pop()?);
        let numeric = left.unwrap_or(generic);
        if let Some(from) = right.filter(|_| right != left) {
            self.code.push(Op::Convert { from, to: numeric });
        }
        Ok((numeric, left))
    }

    fn binary(&mut self, operator: Binary, generic: Numeric) -> Result<Op, Fault> {
        let (mut numeric, kind) = self.operands(generic)?;
        if let (Binary::ShiftRight, Numeric::Integer { signed, .. }) = (operator, &mut numeric) {
            *signed = generic.is_signed();
        }
        self.stack.push(kind);
        Ok(Op::Binary(operator, numeric))
    }

    fn comparison(&mut self, comparison: Comparison) -> Result<Op, Fault> {
        let (numeric, _) = self.operands(Numeric::LONG)?;
        self.stack.push(None);
        Ok(Op::Compare(comparison, numeric))
    }

    fn unary(&mut self, operator: Unary) -> Result<Op, Fault> {
        let kind = self.stack.last().ok_or(Fault::Damaged)?;
        Ok(Op::Unary(operator, kind.unwrap_or(Numeric::LONG)))
    }

    fn stack_operation(
        &mut self,
        operation: Operation<Slice<'_>>,
        next: usize,
        unsupported: Fault,
    ) -> Result<(), Fault> {
        let op = match operation {
            Operation::Plus => self.binary(Binary::Add, Numeric::WORD)?,
            Operation::Minus => self.binary(Binary::Subtract, Numeric::WORD)?,
            Operation::Mul => self.binary(Binary::Multiply, Numeric::WORD)?,
            Operation::Div => self.binary(Binary::Divide, Numeric::LONG)?,
            Operation::Mod => self.binary(Binary::Remainder, Numeric::WORD)?,
            Operation::And => self.binary(Binary::And, Numeric::WORD)?,
            // What LLVM leaves of a struct in one register when it has dropped a field of it.
            Operation::Or if matches!(self.code[..], [Op::Constant(0), Op::Constant(_)]) => {
                return Err(Fault::OptimizedOut);
            }
            Operation::Or => self.binary(Binary::Or, Numeric::WORD)?,
            Operation::Xor => self.binary(Binary::Xor, Numeric::WORD)?,
            Operation::Shl => self.binary(Binary::ShiftLeft, Numeric::WORD)?,
            Operation::Shr => self.binary(Binary::ShiftRight, Numeric::WORD)?,
            Operation::Shra => self.binary(Binary::ShiftRight, Numeric::LONG)?,
            Operation::PlusConstant { value } => {
                self.code.push(Op::Constant(value.into()));
                self.stack.push(None);
                self.binary(Binary::Add, Numeric::WORD)?
            }
            Operation::Eq => self.comparison(Comparison::Equal)?,
            Operation::Ne => self.comparison(Comparison::NotEqual)?,
            Operation::Lt => self.comparison(Comparison::Less)?,
            Operation::Le => self.comparison(Comparison::LessOrEqual)?,
            Operation::Gt => self.comparison(Comparison::Greater)?,
            Operation::Ge => self.comparison(Comparison::GreaterOrEqual)?,
            Operation::Neg => self.unary(Unary::Negate)?,
            Operation::Not => self.unary(Unary::Complement)?,
            Operation::Abs => self.unary(Unary::Absolute)?,
            Operation::Drop => self.pop().map(|_| Op::Drop)?,
            Operation::Pick { index } => {
                self.stack.push(*self.stack.iter().nth_back(index.into()).ok_or(Fault::Damaged)?);
                Op::Pick(index)
            }
            Operation::Swap => {
                self.stack.last_chunk_mut::<2>().ok_or(Fault::Damaged)?.swap(0, 1);
                Op::Swap
            }
            Operation::Rot => {
                self.stack.last_chunk_mut::<3>().ok_or(Fault::Damaged)?.rotate_right(1);
                Op::Rotate
            }
            Operation::Skip { target } => {
                self.jump(Op::Jump(0), next, target);
                return Ok(());
            }
            Operation::Bra { target } => {
                let numeric = self.pop()?.unwrap_or(Numeric::WORD);
                self.code.extend([Op::Constant(0), Op::Compare(Comparison::NotEqual, numeric)]);
                self.jump(Op::JumpIf(0), next, target);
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

    fn finish(mut self, failure: Option<Fault>) -> Source {
        if let Some(source) = failure.map(Source::Missing).or(self.source) {
            return source;
        }
        let Some(kind) = self.stack.pop() else { return Source::Missing(Fault::OptimizedOut) };
        for (at, target) in self.jumps {
            match (self.starts.get(&target), &mut self.code[at]) {
                (Some(&to), Op::Jump(distance) | Op::JumpIf(distance)) => {
                    *distance = to as i32 - at as i32 - 1;
                }
                _ => return Source::Missing(Fault::Damaged),
            }
        }
        self.code.extend(self.stack.iter().flat_map(|_| [Op::Swap, Op::Drop]));
        match Code(self.code) {
            code if !self.is_value => Source::Memory(code),
            code if kind.is_none() => Source::Computed(code.convert(Numeric::WORD, Numeric::CELL)),
            code => Source::Computed(code),
        }
    }
}

/// The expression of a location attribute that holds at an address, if any does.
pub fn expression_at<'a>(
    die: &super::die::Die<'a>,
    name: gimli::DwAt,
    address: u64,
) -> Option<Slice<'a>> {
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
