//! Makes a call whose function has been chosen: lays out the arguments, and reads the result.

use super::conversion::PassedValue;
use super::overloads::BoundCall;
use crate::machine::{Numeric, Operations};
use crate::operand::Operand;
use crate::target::read_word;
use crate::types::Type;
use crate::variables::CallableCode;
use crate::variables::abi::{ArgumentPlace, call_layout};
use crate::{Address, CallTarget, FunctionCall, NoValue, Target, TargetRegister};

/// Of an argument or a result.
const LARGEST_VALUE: u64 = 64 << 10;

/// `now` is the thread as the selected frame sees it.
pub struct Invocation<'a> {
    pub thread: &'a dyn CallTarget,
    pub now: &'a dyn Target,
}

fn size_of(ty: &Type) -> Result<u64, String> {
    let size = ty.size().filter(|size| *size <= LARGEST_VALUE);
    size.ok_or_else(|| format!("the size of {} is too large or not known", ty.name()))
}

fn without_value(fault: NoValue) -> String {
    format!("an argument of the call has no value: {fault}")
}

fn failed(what: String) -> String {
    format!("the call {what}")
}

fn byte_of(value: &Operand, index: u64, target: &dyn Target) -> Result<u8, NoValue> {
    value.place.slice(8 * index, 8).load(8).run(target).map(|it| it as u8)
}

impl Invocation<'_> {
    /// An integer is extended to 16 bytes, since a callee may rely on that.
    fn bytes_of(&self, value: &Operand) -> Result<Vec<u8>, String> {
        let format = value.ty.numeric().map(|it| if it.is_float() { it } else { Numeric::CELL });
        match format.and_then(|format| value.load_as(format)) {
            Some(code) => code.run(self.now).map(|bits| bits.to_le_bytes().into()),
            None => (0..size_of(&value.ty)?).map(|index| byte_of(value, index, self.now)).collect(),
        }
        .map_err(without_value)
    }

    fn address_of(&self, value: &Operand) -> Result<u64, String> {
        match value.place.address().filter(|_| value.bit_width.is_none()) {
            Some(address) => address.run_for_word(self.now).map_err(without_value),
            None => self.thread.store(&self.bytes_of(value)?).map(|it| it.0).map_err(failed),
        }
    }

    fn passed_bytes(&self, passed: &PassedValue) -> Result<Vec<u8>, String> {
        Ok(match passed {
            PassedValue::Whole(value) => self.bytes_of(value)?,
            PassedValue::AddressOf(value) => self.address_of(value)?.to_le_bytes().into(),
            PassedValue::Text(first, length) => {
                let length = length.run_for_word(self.now).map_err(without_value)?;
                [self.address_of(first)?, length].map(u64::to_le_bytes).concat()
            }
        })
    }

    fn entry(
        &self,
        code: &CallableCode,
        first_argument: Option<&Vec<u8>>,
    ) -> Result<Address, String> {
        let address = match *code {
            CallableCode::At(entry) => return Ok(entry),
            CallableCode::Missing(why) => return Err(why.into()),
            CallableCode::ChosenBy(entry) => {
                let chosen = self.thread.call(&FunctionCall { entry, ..FunctionCall::default() });
                chosen.map_err(failed)?.register(TargetRegister::RAX).unwrap_or(0) as u64
            }
            CallableCode::Virtual(slot) => {
                let object =
                    first_argument.and_then(|it| it.first_chunk().copied()).unwrap_or_default();
                read_word(self.now, u64::from_le_bytes(object), 0)
                    .and_then(|table| read_word(self.now, table, slot.wrapping_mul(8)))
                    .map_err(|fault| format!("the object has no virtual table: {fault}"))?
            }
        };
        Ok(Address(address))
    }

    pub fn make(
        &self,
        BoundCall { callable, arguments, .. }: &BoundCall,
    ) -> Result<Operand, String> {
        let refused = |why: &str| format!("{} cannot be called: {why}", callable.name);
        if let CallableCode::Missing(why) = callable.code {
            return Err(refused(why));
        }
        let definition = callable.definition.as_ref();
        let definition =
            definition.and_then(|(module, id)| Some((module, module.debug_info().die(*id)?)));
        let types = Vec::from_iter(arguments.iter().map(|(ty, _)| ty.clone()));
        let layout = call_layout(
            definition.as_ref().map(|(it, die)| (*it, die)),
            &types,
            callable.result.as_ref(),
        );
        let layout = layout.map_err(|why| refused(&why))?;

        let values: Vec<_> =
            arguments.iter().map(|it| self.passed_bytes(&it.1)).collect::<Result<_, _>>()?;
        let mut call = FunctionCall {
            entry: self.entry(&callable.code, values.first())?,
            ..Default::default()
        };
        for ((place, bytes), ty) in layout.arguments.iter().zip(&values).zip(&types) {
            match place {
                ArgumentPlace::Registers(shares) => {
                    call.registers.extend(shares.iter().map(|&(register, offset, length)| {
                        let share = bytes.iter().skip(offset).take(length.clamp(8, 16));
                        (register, share.rfold(0, |bits, &byte| bits << 8 | u128::from(byte)))
                    }));
                }
                ArgumentPlace::Stack(offset) if *offset as u64 > LARGEST_VALUE => {
                    return Err(refused("its arguments are too large"));
                }
                ArgumentPlace::Stack(offset) => {
                    call.stack.resize(*offset, 0);
                    call.stack.extend(bytes.iter().take(size_of(ty)?.next_multiple_of(8) as usize));
                }
            }
        }
        // A variadic function is told how many vector registers it gets.
        let vectors =
            call.registers.iter().filter(|it| matches!(it.0, TargetRegister::Xmm(_))).count();
        call.registers.push((TargetRegister::RAX, vectors as u128));

        let ty = callable.result.clone().unwrap_or_else(Type::void);
        let Some(place) = layout.result else {
            let room = self.thread.store(&vec![0; size_of(&ty)? as usize]).map_err(failed)?;
            call.registers.push((TargetRegister::RDI, room.0.into()));
            self.thread.call(&call).map_err(failed)?;
            return Ok(Operand::at(ty, Operations::constant(room.0)));
        };
        let registers = self.thread.call(&call).map_err(failed)?;
        let result = Operand::new(ty, place.freeze(&registers));
        if result.ty.record().is_none() {
            return Ok(result);
        }
        // In memory, a struct can be the object of another call. Only its padding has no register.
        let bytes =
            (0..size_of(&result.ty)?).map(|index| byte_of(&result, index, &registers).unwrap_or(0));
        let room = self.thread.store(&Vec::from_iter(bytes)).map_err(failed)?;
        Ok(Operand::at(result.ty, Operations::constant(room.0)))
    }
}
