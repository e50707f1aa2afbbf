//! Floating-point numbers in decimal, including the formats that Rust has no type for.

use std::fmt::{Display, LowerExp};

use crate::machine::Numeric;

const LIMB: u64 = 1_000_000_000;

/// `float` and `double` get the fewest digits that read back the same. The wider formats get as
/// many as tell any two values apart.
pub fn format(numeric: Numeric, raw: u128) -> String {
    let digits = match numeric {
        Numeric::Single => return shortest(f32::from_bits(raw as u32)),
        Numeric::Extended => 21,
        Numeric::Quadruple => 36,
        _ => return shortest(numeric.to_f64(raw)),
    };
    match numeric.split_wide(raw) {
        (negative, Ok((significand @ 1.., power))) => {
            let (digits, exponent) = round(exact(significand, power), digits);
            format!("{}{}", if negative { "-" } else { "" }, place_point(&digits, exponent))
        }
        _ => shortest(numeric.to_f64(raw)),
    }
}

fn shortest(value: impl Display + LowerExp + Into<f64> + Copy) -> String {
    match value.into().abs() {
        magnitude if magnitude.is_nan() => "nan".into(),
        0.0 | 1e-5..1e17 => format!("{value}"),
        _ => format!("{value:e}"),
    }
}

/// Every decimal digit of `significand * 2^power`, and the power of ten of the first.
fn exact(mut significand: u128, power: i32) -> (Vec<u8>, i32) {
    let mut limbs = Vec::new();
    while significand > 0 {
        limbs.push((significand % u128::from(LIMB)) as u64);
        significand /= u128::from(LIMB);
    }
    // Dividing by two is multiplying by five and moving the point.
    let base: u64 = if power < 0 { 5 } else { 2 };
    let mut remaining = power.unsigned_abs();
    while remaining > 0 {
        let step = remaining.min(12);
        let mut carry = 0;
        for limb in &mut limbs {
            let product = *limb * base.pow(step) + carry;
            (*limb, carry) = (product % LIMB, product / LIMB);
        }
        limbs.extend((carry > 0).then_some(carry));
        remaining -= step;
    }
    let text: String = limbs.iter().rev().map(|limb| format!("{limb:09}")).collect();
    let digits = text.trim_start_matches('0').as_bytes().to_vec();
    let exponent = digits.len() as i32 - 1 + power.min(0);
    (digits, exponent)
}

fn round((mut digits, mut exponent): (Vec<u8>, i32), kept: usize) -> (String, i32) {
    let rounds_up = digits.get(kept).is_some_and(|&next| next >= b'5');
    digits.truncate(kept);
    if rounds_up {
        while digits.pop_if(|digit| *digit == b'9').is_some() {}
        match digits.last_mut() {
            Some(digit) => *digit += 1,
            None => (digits, exponent) = (vec![b'1'], exponent + 1),
        }
    }
    (String::from_utf8_lossy(&digits).trim_end_matches('0').to_owned(), exponent)
}

fn place_point(digits: &str, exponent: i32) -> String {
    let split_after = |whole: usize| match digits.split_at_checked(whole) {
        Some((whole, fraction)) if !fraction.is_empty() => format!("{whole}.{fraction}"),
        _ => format!("{digits:0<whole$}"),
    };
    match exponent {
        0..17 => split_after(exponent as usize + 1),
        -5..0 => format!("0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        _ => format!("{}e{exponent}", split_after(1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_formats_agree_with_printf() {
        let extended = |value| format(Numeric::Extended, Numeric::Extended.encode(value));
        assert_eq!(extended(0.1), "0.100000000000000005551");
        assert_eq!(extended(-1200.0), "-1200");
        assert_eq!(extended(0.00390625), "0.00390625");
        assert_eq!(
            format(Numeric::Extended, 0x3ffb_cccc_cccc_cccc_cccd),
            "0.100000000000000000001"
        );
        assert_eq!(
            format(Numeric::Extended, 0x7ffe_ffff_ffff_ffff_ffff),
            "1.18973149535723176502e4932"
        );
    }
}
