//! Arithmetic on raw bits, for each integer and floating-point format.
//!
//! Integers wrap. Formats wider than `double` are computed with the precision of `double`.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::Fault;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Numeric {
    Integer {
        bits: u8,
        signed: bool,
    },
    Single,
    Double,
    /// The x87's 80 bits.
    Extended,
    Quadruple,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unary {
    Negate,
    Complement,
    Absolute,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[inline]
pub fn low_bits(value: u128, bits: u32) -> u128 {
    if bits >= 128 { value } else { value & ((1 << bits) - 1) }
}

const WIDE_EXPONENT_BIAS: i32 = 16383;
const WIDE_EXPONENT_MAX: i32 = 0x7fff;

impl Numeric {
    pub const WORD: Numeric = Numeric::Integer { bits: 64, signed: false };
    pub const LONG: Numeric = Numeric::Integer { bits: 64, signed: true };
    pub const INT: Numeric = Numeric::Integer { bits: 32, signed: true };
    pub const CELL: Numeric = Numeric::Integer { bits: 128, signed: false };

    pub fn bits(self) -> u32 {
        match self {
            Numeric::Integer { bits, .. } => bits.into(),
            Numeric::Single => 32,
            Numeric::Double => 64,
            Numeric::Extended => 80,
            Numeric::Quadruple => 128,
        }
    }

    pub fn is_float(self) -> bool {
        !matches!(self, Numeric::Integer { .. })
    }

    pub fn is_signed(self) -> bool {
        !matches!(self, Numeric::Integer { signed: false, .. })
    }

    /// An integer's bits, extended to the whole cell.
    #[inline]
    pub fn widen(self, raw: u128) -> u128 {
        let unused = 128 - self.bits().clamp(1, 128);
        if self.is_signed() {
            ((raw << unused) as i128 >> unused) as u128
        } else {
            raw << unused >> unused
        }
    }

    /// For the two wide formats: the sign, and a finite value as `significand * 2^exponent`, or
    /// else the infinity or NaN.
    pub(crate) fn split_wide(self, raw: u128) -> (bool, Result<(u128, i32), f64>) {
        let (stored_bits, point) = if self == Numeric::Extended { (64, 63) } else { (112, 112) };
        let negative = raw >> (stored_bits + 15) & 1 == 1;
        let exponent = (raw >> stored_bits) as i32 & WIDE_EXPONENT_MAX;
        if exponent == WIDE_EXPONENT_MAX {
            return (
                negative,
                Err(if low_bits(raw, point) == 0 { f64::INFINITY } else { f64::NAN }),
            );
        }
        let hidden_bit = u128::from(self == Numeric::Quadruple && exponent != 0) << point;
        let power = exponent.max(1) - WIDE_EXPONENT_BIAS - point as i32;
        (negative, Ok((low_bits(raw, stored_bits) | hidden_bit, power)))
    }

    pub(crate) fn to_f64(self, raw: u128) -> f64 {
        match self {
            Numeric::Integer { signed: true, .. } => self.widen(raw) as i128 as f64,
            Numeric::Integer { .. } => self.widen(raw) as f64,
            Numeric::Single => f32::from_bits(raw as u32).into(),
            Numeric::Double => f64::from_bits(raw as u64),
            Numeric::Extended | Numeric::Quadruple => {
                let (negative, parts) = self.split_wide(raw);
                let magnitude = match parts {
                    Ok((0, _)) => 0.0,
                    // In two steps, since the power alone may be out of range.
                    Ok((significand, power)) => {
                        significand as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
                    }
                    Err(special) => special,
                };
                if negative { -magnitude } else { magnitude }
            }
        }
    }

    pub fn encode(self, value: f64) -> u128 {
        match self {
            Numeric::Integer { .. } => low_bits(value as i128 as u128, self.bits()),
            Numeric::Single => (value as f32).to_bits().into(),
            Numeric::Double => value.to_bits().into(),
            Numeric::Extended | Numeric::Quadruple => {
                let stored = (value.to_bits() >> 52 & 0x7ff) as i32;
                let fraction = value.to_bits() & ((1 << 52) - 1);
                let shift = fraction.leading_zeros();
                let (exponent, significand) = match stored {
                    0 if fraction == 0 => (0, 0),
                    0 => (WIDE_EXPONENT_BIAS - 1011 - shift as i32, fraction << shift),
                    0x7ff => (WIDE_EXPONENT_MAX, 1 << 63 | fraction << 11),
                    _ => (stored - 1023 + WIDE_EXPONENT_BIAS, 1 << 63 | fraction << 11),
                };
                let top = u128::from(value.is_sign_negative()) << 15 | exponent as u128;
                match self {
                    Numeric::Extended => top << 64 | u128::from(significand),
                    _ => top << 112 | u128::from(significand << 1) << 48,
                }
            }
        }
    }

    #[inline]
    pub fn convert(self, to: Numeric, raw: u128) -> u128 {
        if self.is_float() || to.is_float() {
            return to.encode(self.to_f64(raw));
        }
        low_bits(self.widen(raw), to.bits())
    }

    pub(crate) fn unary(self, operator: Unary, raw: u128) -> u128 {
        let sign = 1 << (self.bits().clamp(1, 128) - 1);
        let result = match operator {
            Unary::Complement => !raw,
            Unary::Negate if self.is_float() => raw ^ sign,
            Unary::Absolute if self.is_float() => raw & !sign,
            Unary::Absolute if !self.is_signed() || raw & sign == 0 => raw,
            Unary::Negate | Unary::Absolute => raw.wrapping_neg(),
        };
        low_bits(result, self.bits())
    }

    #[inline]
    pub fn binary(self, operator: Binary, left: u128, right: u128) -> Result<u128, Fault> {
        if self.is_float() {
            let (left, right) = (self.to_f64(left), self.to_f64(right));
            return Ok(self.encode(match operator {
                Binary::Add => left + right,
                Binary::Subtract => left - right,
                Binary::Multiply => left * right,
                Binary::Divide => left / right,
                _ => return Err(Fault::Damaged),
            }));
        }
        let (left, right, signed) = (self.widen(left), self.widen(right), self.is_signed());
        let distance = right.min(128) as u32;
        let result = match operator {
            Binary::Add => left.wrapping_add(right),
            Binary::Subtract => left.wrapping_sub(right),
            Binary::Multiply => left.wrapping_mul(right),
            Binary::Divide | Binary::Remainder if right == 0 => return Err(Fault::DivisionByZero),
            Binary::Divide if signed => (left as i128).wrapping_div(right as i128) as u128,
            Binary::Divide => left / right,
            Binary::Remainder if signed => (left as i128).wrapping_rem(right as i128) as u128,
            Binary::Remainder => left % right,
            Binary::And => left & right,
            Binary::Or => left | right,
            Binary::Xor => left ^ right,
            Binary::ShiftLeft => left.unbounded_shl(distance),
            Binary::ShiftRight if signed => (left as i128).unbounded_shr(distance) as u128,
            Binary::ShiftRight => left.unbounded_shr(distance),
        };
        Ok(low_bits(result, self.bits()))
    }

    #[inline]
    pub fn compare(self, comparison: Comparison, left: u128, right: u128) -> bool {
        let order = match self {
            Numeric::Integer { signed: true, .. } => {
                Some((self.widen(left) as i128).cmp(&(self.widen(right) as i128)))
            }
            Numeric::Integer { .. } => Some(self.widen(left).cmp(&self.widen(right))),
            _ => self.to_f64(left).partial_cmp(&self.to_f64(right)),
        };
        order.map_or(
            comparison == Comparison::NotEqual,
            match comparison {
                Comparison::Equal => Ordering::is_eq,
                Comparison::NotEqual => Ordering::is_ne,
                Comparison::Less => Ordering::is_lt,
                Comparison::LessOrEqual => Ordering::is_le,
                Comparison::Greater => Ordering::is_gt,
                Comparison::GreaterOrEqual => Ordering::is_ge,
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_formats_hold_every_double() {
        assert_eq!(Numeric::Extended.encode(1.0), 0x3fff_8000_0000_0000_0000);
        assert_eq!(Numeric::Quadruple.encode(-1.5), 0xbfff_8000 << 96);
        for format in [Numeric::Extended, Numeric::Quadruple] {
            for value in [0.0, -0.1, 1e308, 5e-324, 3e-310, f64::NEG_INFINITY] {
                assert_eq!(format.to_f64(format.encode(value)), value);
            }
            assert!(format.to_f64(format.encode(f64::NAN)).is_nan());
        }
    }
}
