//! Lets the worker test gdb's breakpoint conditions, so that a hit which fails one costs no round
//! trip, and going backward no replay.
//!
//! gdb sends a condition as the bytecode of its agent expressions. That is run here on text in
//! place of numbers, which yields an EXPR over registers and memory. gdb tests the condition again
//! at each stop, so whatever cannot be translated is safely left to it.

use ttd_symbols::{Bytecode, Program};
use ttd_trace_format::Address;

use super::packet::from_hex;
use super::registers::GENERAL;

const MOST_STEPS: usize = 1000;
const LONGEST_TEXT: usize = 16 << 10;

/// `XLENGTH,HEX` for each of the breakpoints at one address. A hit needs only one to hold,
/// even if another has no value, so they are kept apart.
pub fn compile(conditions: &str) -> Option<Vec<Bytecode>> {
    let compiled = conditions.strip_prefix('X')?.split('X').map(|condition| {
        let code = from_hex(condition.trim_end_matches(';').split_once(',')?.1).ok()?;
        let text = translate(&code, 0, Vec::new(), &mut { MOST_STEPS })?;
        Program::default().compile_condition(Address(0).into(), &text).ok()
    });
    compiled.collect()
}

/// Each entry of the stack is an operand of type `unsigned long`.
fn translate(
    code: &[u8],
    mut at: usize,
    mut stack: Vec<String>,
    steps_left: &mut usize,
) -> Option<String> {
    loop {
        *steps_left = steps_left.checked_sub(1)?;
        let opcode = *code.get(at)?;
        let width = match opcode {
            op::EXTEND | op::ZERO_EXTEND => 1,
            op::IF_GOTO | op::GOTO | op::REGISTER => 2,
            op::CONSTANT_8..=op::CONSTANT_64 => 1 << (opcode - op::CONSTANT_8),
            _ => 0,
        };
        let operand = code
            .get(at + 1..at + 1 + width)?
            .iter()
            .fold(0, |all, &byte| all << 8 | u64::from(byte));
        at += 1 + width;
        let result = match opcode {
            op::END => return stack.pop(),
            op::IF_GOTO => {
                let test = stack.pop()?;
                let taken = translate(code, operand as usize, stack.clone(), steps_left)?;
                return Some(format!(
                    "({test} ? {taken} : {})",
                    translate(code, at, stack, steps_left)?
                ));
            }
            op::GOTO => {
                at = operand as usize;
                continue;
            }
            op::POP => {
                stack.pop()?;
                continue;
            }
            op::SWAP => stack.remove(stack.len().checked_sub(2)?),
            op::DUPLICATE => stack.last()?.clone(),
            op::CONSTANT_8..=op::CONSTANT_64 => format!("{operand}UL"),
            op::REGISTER => format!("(unsigned long)${}", GENERAL.get(operand as usize)?.0),
            op::NOT => format!("(unsigned long)!{}", stack.pop()?),
            op::COMPLEMENT => format!("~{}", stack.pop()?),
            op::EXTEND | op::ZERO_EXTEND => extend(&stack.pop()?, operand, opcode == op::EXTEND)?,
            op::LOAD_8..=op::LOAD_64 => {
                let of = ["char", "short", "int", "long"][usize::from(opcode - op::LOAD_8)];
                format!("(unsigned long)*(unsigned {of} *){}", stack.pop()?)
            }
            _ => {
                let (right, left) = (stack.pop()?, stack.pop()?);
                match op::binary(opcode)? {
                    (operator, true) => {
                        format!("(unsigned long)((long){left} {operator} (long){right})")
                    }
                    (operator @ ("==" | "<"), false) => {
                        format!("(unsigned long)({left} {operator} {right})")
                    }
                    (operator, false) => format!("({left} {operator} {right})"),
                }
            }
        };
        stack.push(Some(result).filter(|text| text.len() <= LONGEST_TEXT)?);
    }
}

fn extend(value: &str, bits: u64, by_sign: bool) -> Option<String> {
    let spare = 64u64.checked_sub(bits).filter(|&spare| spare < 64)?;
    Some(match by_sign {
        _ if spare == 0 => value.to_owned(),
        true => format!("(unsigned long)((long)({value} << {spare}) >> {spare})"),
        false => format!("({value} & {}UL)", u64::MAX >> spare),
    })
}

mod op {
    pub const NOT: u8 = 0x0e;
    pub const COMPLEMENT: u8 = 0x12;
    pub const EXTEND: u8 = 0x16;
    pub const LOAD_8: u8 = 0x17;
    pub const LOAD_64: u8 = 0x1a;
    pub const IF_GOTO: u8 = 0x20;
    pub const GOTO: u8 = 0x21;
    pub const CONSTANT_8: u8 = 0x22;
    pub const CONSTANT_64: u8 = 0x25;
    pub const REGISTER: u8 = 0x26;
    pub const END: u8 = 0x27;
    pub const DUPLICATE: u8 = 0x28;
    pub const POP: u8 = 0x29;
    pub const ZERO_EXTEND: u8 = 0x2a;
    pub const SWAP: u8 = 0x2b;

    /// The operator, and whether its operands are signed.
    pub fn binary(opcode: u8) -> Option<(&'static str, bool)> {
        Some(match opcode {
            0x02 => ("+", false),
            0x03 => ("-", false),
            0x04 => ("*", false),
            0x05 | 0x06 => ("/", opcode == 0x05),
            0x07 | 0x08 => ("%", opcode == 0x07),
            0x09 => ("<<", false),
            0x0a | 0x0b => (">>", opcode == 0x0a),
            0x0f => ("&", false),
            0x10 => ("|", false),
            0x11 => ("^", false),
            0x13 => ("==", false),
            0x14 | 0x15 => ("<", opcode == 0x14),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use ttd_symbols::{Target, TargetRegister};

    use super::*;

    /// `rbp` is 0x1000, and the int 20 bytes below it holds the number.
    struct Local(i32);

    impl Target for Local {
        fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
            buffer.copy_from_slice(&self.0.to_le_bytes());
            address.0 == 0x1000 - 20
        }

        fn register(&self, register: TargetRegister) -> Option<u128> {
            (register == TargetRegister::RBP).then_some(0x1000)
        }
    }

    #[test]
    fn a_condition_on_a_local_means_what_it_does_to_gdb() {
        // i < -2 ? 1 : i == 7
        let load = "26000622ec160802191620";
        let code = format!("X26,{load}22fe160814200022{load}22071327220127");
        let condition = compile(&code).expect("it is translated").remove(0);
        let holding: Vec<i32> =
            (-4..9).filter(|&i| condition.test(&Local(i)) == Ok(true)).collect();
        assert_eq!(holding, [-4, -3, 7]);
    }

    #[test]
    fn what_cannot_be_translated_is_left_to_gdb() {
        for code in ["", "X3,210000", "X1,27", "X2,0127", "X4,26ffff27", "X5,2201160027"] {
            assert!(compile(code).is_none(), "{code}");
        }
    }
}
