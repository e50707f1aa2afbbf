//! Numbers, characters and strings, as C and Rust write them.

use crate::machine::{Numeric, Operations};
use crate::operand::Operand;
use crate::types::Type;

/// The length of the number that `text` starts with, its suffix included.
pub fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    let continues = |&at: &usize| match bytes[at] {
        b'+' | b'-' => {
            !is_hex
                && at > 0
                && bytes[at - 1].eq_ignore_ascii_case(&b'e')
                && !text[..at].ends_with("size")
        }
        byte => byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.',
    };
    (0..bytes.len()).take_while(continues).count()
}

pub fn number(text: &str) -> Result<Operand, &'static str> {
    const INVALID: &str = "this is not a valid number";
    let text = text.replace('_', "").to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0b", 2), ("0o", 8)].into_iter();
    let (body, radix) = prefixed
        .into_iter()
        .find_map(|(prefix, radix)| Some((text.strip_prefix(prefix)?, radix)))
        .unwrap_or((&text, 10));
    let (digits, suffix) =
        body.split_at(body.find(|c: char| !c.is_digit(radix)).unwrap_or(body.len()));
    if radix == 10 && suffix.starts_with(['.', 'e', 'f']) {
        let suffixes = [
            ("f32", Numeric::Single),
            ("f64", Numeric::Double),
            ("f", Numeric::Single),
            ("l", Numeric::Extended),
            ("q", Numeric::Quadruple),
            ("", Numeric::Double),
        ];
        let split = suffixes
            .into_iter()
            .find_map(|(suffix, format)| Some((body.strip_suffix(suffix)?, format)));
        let (digits, format) = split.ok_or(INVALID)?;
        digits.parse::<f64>().map_err(|_| INVALID)?;
        let value = format.parse_float(digits).ok_or(INVALID)?;
        return Ok(Operand::computed(Type::number(format), Operations::constant(value)));
    }
    let radix = if radix == 10 && digits.len() > 1 && digits.starts_with('0') { 8 } else { radix };
    let value = u128::from_str_radix(digits, radix).map_err(|error| match error.kind() {
        std::num::IntErrorKind::PosOverflow => "this number is too large",
        _ => INVALID,
    })?;
    let holds = |numeric: &Numeric| {
        value.unbounded_shr(numeric.bits() - u32::from(numeric.is_signed())) == 0
    };
    let numeric = if ["", "u", "l", "ll", "ul", "lu", "ull", "llu"].contains(&suffix) {
        // As in C, only a number that is not decimal becomes unsigned merely to fit.
        let is_allowed = |&(bits, signed): &(u8, bool)| {
            (bits > 32 || !suffix.contains('l'))
                && if suffix.contains('u') { !signed } else { signed || radix != 10 || bits > 32 }
        };
        let formats = [32, 64, 128].into_iter().flat_map(|bits| [(bits, true), (bits, false)]);
        formats
            .filter(is_allowed)
            .map(|(bits, signed)| Numeric::Integer { bits, signed })
            .find(holds)
    } else {
        let stated =
            Type::builtin(suffix).and_then(|ty| ty.numeric()).filter(|numeric| !numeric.is_float());
        Some(stated.ok_or(INVALID)?).filter(holds)
    };
    let numeric = numeric.ok_or("this number is too large for its type")?;
    Ok(Operand::computed(Type::number(numeric), Operations::constant(value)))
}

/// The bytes between the quote that `text` starts with and its partner, and the length with both.
pub fn quoted(text: &str) -> Result<(Vec<u8>, usize), &'static str> {
    const BAD_ESCAPE: &str = "there is an unknown escape sequence in this";
    let (quote, mut rest) = text.split_at(1);
    let mut bytes = Vec::new();
    loop {
        if let Some(after) = rest.strip_prefix(quote) {
            return Ok((bytes, text.len() - after.len()));
        }
        let mut characters = rest.chars();
        let first = characters.next().ok_or("the closing quote is missing")?;
        if first != '\\' {
            bytes.extend(first.encode_utf8(&mut [0; 4]).bytes());
            rest = characters.as_str();
            continue;
        }
        let escape = characters.as_str();
        let digits = |from: usize, radix: u32, most: usize| {
            let end =
                from + escape[from..].chars().take(most).take_while(|c| c.is_digit(radix)).count();
            Ok((u32::from_str_radix(&escape[from..end], radix).map_err(|_| BAD_ESCAPE)?, end))
        };
        let (value, length) = match characters.next().ok_or(BAD_ESCAPE)? {
            '0'..='7' => digits(0, 8, 3)?,
            'x' => digits(1, 16, 2)?,
            'u' if escape.starts_with("u{") => {
                let (value, end) = digits(2, 16, 6)?;
                bytes.extend(
                    char::from_u32(value).ok_or(BAD_ESCAPE)?.encode_utf8(&mut [0; 4]).bytes(),
                );
                rest = escape[end..].strip_prefix('}').ok_or(BAD_ESCAPE)?;
                continue;
            }
            letter => {
                let at = "abefnrtv\\'\"".find(letter).ok_or(BAD_ESCAPE)?;
                (b"\x07\x08\x1b\x0c\n\r\t\x0b\\'\""[at].into(), 1)
            }
        };
        bytes.push(u8::try_from(value).map_err(|_| BAD_ESCAPE)?);
        rest = &escape[length..];
    }
}

pub fn character(bytes: &[u8]) -> Result<Operand, &'static str> {
    if let [byte] = bytes {
        return Ok(Operand::computed(Type::character(), Operations::constant(*byte)));
    }
    let parsed = std::str::from_utf8(bytes).ok().and_then(|text| text.parse::<char>().ok());
    let wide = parsed.ok_or("single quotes hold one character; write text in double quotes")?;
    Ok(Operand::computed(Type::number(Numeric::INT), Operations::constant(wide)))
}
