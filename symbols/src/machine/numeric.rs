//! Arithmetic on raw bits, for each integer and floating-point format.
//!
//! Integers wrap. Each floating-point format is computed and rounded as the processor does it.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};
use serde::{Deserialize, Serialize};

use crate::NoValue;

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
pub enum BinaryOperator {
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
pub enum ComparisonOperator {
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

/// Evaluates `$body` with `$float` as the type that computes in the format `$numeric`.
macro_rules! with_float {
    ($numeric:expr, $float:ident => $body:expr) => {
        with_float!($numeric, $float => $body,
            Numeric::Single => Single, Numeric::Double => Double,
            Numeric::Extended => X87DoubleExtended, _ => Quad)
    };
    ($numeric:expr, $float:ident => $body:expr, $($format:pat => $type:ty),+) => {
        match $numeric {
            $($format => {
                type $float = $type;
                $body
            })+
        }
    };
}

fn float_of<F: Float>(raw: u128) -> F {
    F::from_bits(low_bits(raw, F::BITS as u32))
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
        f64::from_bits(self.convert(Numeric::Double, raw) as u64)
    }

    pub fn encode(self, value: f64) -> u128 {
        Numeric::Double.convert(self, value.to_bits().into())
    }

    /// The nearest value of a floating-point format to a decimal number.
    pub(crate) fn parse_float(self, text: &str) -> Option<u128> {
        with_float!(self, F => text.parse::<F>().ok().map(Float::to_bits))
    }

    #[inline]
    pub fn convert(self, to: Numeric, raw: u128) -> u128 {
        if self.is_float() || to.is_float() {
            return self.convert_with_floats(to, raw);
        }
        low_bits(self.widen(raw), to.bits())
    }

    fn convert_with_floats(self, to: Numeric, raw: u128) -> u128 {
        match self {
            Numeric::Integer { signed: true, .. } => {
                with_float!(to, To => To::from_i128(self.widen(raw) as i128).value.to_bits())
            }
            Numeric::Integer { .. } => {
                with_float!(to, To => To::from_u128(self.widen(raw)).value.to_bits())
            }
            _ if to.is_float() => with_float!(self, From => with_float!(to, To => {
                FloatConvert::<To>::convert(float_of::<From>(raw), &mut false).value.to_bits()
            })),
            _ => with_float!(self, From => {
                let value = float_of::<From>(raw);
                let whole = match value.is_negative() || to.is_signed() {
                    true => value.to_i128(128).value as u128,
                    false => value.to_u128(128).value,
                };
                low_bits(whole, to.bits())
            }),
        }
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
    pub fn binary(
        self,
        operator: BinaryOperator,
        left: u128,
        right: u128,
    ) -> Result<u128, NoValue> {
        if self.is_float() {
            return self.float_binary(operator, left, right);
        }
        let (left, right, signed) = (self.widen(left), self.widen(right), self.is_signed());
        let distance = right.min(128) as u32;
        let result = match operator {
            BinaryOperator::Add => left.wrapping_add(right),
            BinaryOperator::Subtract => left.wrapping_sub(right),
            BinaryOperator::Multiply => left.wrapping_mul(right),
            BinaryOperator::Divide | BinaryOperator::Remainder if right == 0 => {
                return Err(NoValue::DivisionByZero);
            }
            BinaryOperator::Divide if signed => (left as i128).wrapping_div(right as i128) as u128,
            BinaryOperator::Divide => left / right,
            BinaryOperator::Remainder if signed => {
                (left as i128).wrapping_rem(right as i128) as u128
            }
            BinaryOperator::Remainder => left % right,
            BinaryOperator::And => left & right,
            BinaryOperator::Or => left | right,
            BinaryOperator::Xor => left ^ right,
            BinaryOperator::ShiftLeft => left.unbounded_shl(distance),
            BinaryOperator::ShiftRight if signed => (left as i128).unbounded_shr(distance) as u128,
            BinaryOperator::ShiftRight => left.unbounded_shr(distance),
        };
        Ok(low_bits(result, self.bits()))
    }

    fn float_binary(
        self,
        operator: BinaryOperator,
        left: u128,
        right: u128,
    ) -> Result<u128, NoValue> {
        with_float!(self, F => {
            let (left, right) = (float_of::<F>(left), float_of::<F>(right));
            let result = match operator {
                BinaryOperator::Add => left + right,
                BinaryOperator::Subtract => left - right,
                BinaryOperator::Multiply => left * right,
                BinaryOperator::Divide => left / right,
                _ => return Err(NoValue::Damaged),
            };
            Ok(result.value.to_bits())
        })
    }

    #[inline]
    pub fn compare(self, comparison: ComparisonOperator, left: u128, right: u128) -> bool {
        let order = match self {
            Numeric::Integer { signed: true, .. } => {
                Some((self.widen(left) as i128).cmp(&(self.widen(right) as i128)))
            }
            Numeric::Integer { .. } => Some(self.widen(left).cmp(&self.widen(right))),
            _ => with_float!(self, F => float_of::<F>(left).partial_cmp(&float_of(right))),
        };
        order.map_or(
            comparison == ComparisonOperator::NotEqual,
            match comparison {
                ComparisonOperator::Equal => Ordering::is_eq,
                ComparisonOperator::NotEqual => Ordering::is_ne,
                ComparisonOperator::Less => Ordering::is_lt,
                ComparisonOperator::LessOrEqual => Ordering::is_le,
                ComparisonOperator::Greater => Ordering::is_gt,
                ComparisonOperator::GreaterOrEqual => Ordering::is_ge,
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

    #[test]
    fn conversions_round_once_and_keep_every_bit_that_fits() {
        let odd = (1 << 63) - 1;
        for format in [Numeric::Extended, Numeric::Quadruple] {
            assert_eq!(format.convert(Numeric::LONG, Numeric::LONG.convert(format, odd)), odd);
        }
        // By way of a double, this would first round to halfway, and then down.
        let past_halfway: i64 = (1 << 60) + (1 << 36) + 1;
        assert_eq!(
            Numeric::LONG.convert(Numeric::Single, past_halfway as u128),
            u128::from((past_halfway as f32).to_bits())
        );
        assert_eq!(Numeric::INT.encode(-2.9), u128::from(-2i32 as u32));
    }
}
