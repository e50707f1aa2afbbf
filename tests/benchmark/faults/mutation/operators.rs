//! Faults that change an operator or a constant.

use fastrand::Rng;

use super::Edit;
use super::tokens::{Class, Source};
use crate::program::Language;

/// Tells `a < b` from `Vec<b>`, and `a * b` from `T *b`.
fn is_binary(source: &Source, at: usize) -> bool {
    let bytes = &source.tokens[at].bytes;
    let [left, right] =
        [bytes.start - 1, bytes.end].map(|it| source.text.as_bytes()[it].is_ascii_whitespace());
    let may_be_generic =
        source.language != Language::C && matches!(source.at(at), "<" | ">" | ">>");
    source.ends_operand(at - 1) && left == right && (left || !may_be_generic)
}

pub fn comparison(source: &Source, at: usize, rng: &mut Rng) -> Option<Edit> {
    // A slip at the boundary is the commonest, so it is listed twice.
    let others: &[&str] = match source.at(at) {
        "<" => &["<=", "<=", ">", "=="],
        "<=" => &["<", "<", ">=", "=="],
        ">" => &[">=", ">=", "<", "=="],
        ">=" => &[">", ">", "<=", "=="],
        "==" => &["!=", "!=", "<=", ">="],
        "!=" => &["==", "==", "<", ">"],
        _ => return None,
    };
    Some(Edit::replace(at, *rng.choice(others)?)).filter(|_| is_binary(source, at))
}

pub fn logic(source: &Source, at: usize) -> Option<Edit> {
    match (source.at(at), source.ends_operand(at - 1)) {
        ("&&", true) => Some(Edit::replace(at, "||")),
        ("||", true) => Some(Edit::replace(at, "&&")),
        ("!", false) => Some(Edit::replace(at, "")),
        _ => None,
    }
}

pub fn arithmetic(source: &Source, at: usize, rng: &mut Rng) -> Option<Edit> {
    let others: &[&str] = match source.at(at) {
        "++" => &["--"],
        "--" => &["++"],
        "+=" => &["-=", "="],
        "-=" => &["+=", "="],
        "*=" => &["+=", "/="],
        "|=" => &["&=", "="],
        "&=" | "^=" => &["|="],
        "<<=" => &[">>="],
        ">>=" => &["<<="],
        _ if !is_binary(source, at) => return None,
        "+" => &["-", "-", "*"],
        "-" => &["+"],
        "*" => &["+", "/"],
        "/" => &["*", "%"],
        "%" => &["/"],
        "<<" => &[">>"],
        ">>" => &["<<"],
        "&" | "^" => &["|"],
        "|" => &["&"],
        _ => return None,
    };
    Some(Edit::replace(at, *rng.choice(others)?))
}

pub fn constant(source: &Source, at: usize, rng: &mut Rng) -> Option<Edit> {
    let text = source.at(at);
    let other = match (source.tokens[at].class, text.as_bytes()) {
        (Class::Word, b"true") => "false".into(),
        (Class::Word, b"false") => "true".into(),
        (Class::Character, [_, character, _]) => {
            let others = b" -.,:/0179afzAFZ_".iter().filter(|it| *it != character);
            format!("'{}'", char::from(*rng.choice(Vec::from_iter(others))?))
        }
        // In Rust, that is a field of a tuple.
        (Class::Number, _) if source.before(at) != "." => other_number(text, rng)?,
        _ => return None,
    };
    Some(Edit::replace(at, other))
}

fn other_number(text: &str, rng: &mut Rng) -> Option<String> {
    let (radix, text) = text.strip_prefix("0x").map_or((10, text), |digits| (16, digits));
    let end = text.find(|c: char| !c.is_digit(radix) && !"._".contains(c)).unwrap_or(text.len());
    let (digits, suffix) = (text[..end].replace('_', ""), &text[end..]);
    if digits.contains('.') {
        let value: f64 = digits.parse().ok()?;
        let others = [value * 2.0, value / 2.0, value + 1.0].into_iter().filter(|it| *it != value);
        return Some(format!("{:?}{suffix}", rng.choice(Vec::from_iter(others))?));
    }
    let value = u64::from_str_radix(&digits, radix).ok()?;
    let others = [
        value.checked_add(1),
        value.checked_sub(1),
        value.checked_add(rng.u64(2..10)),
        value.checked_mul(2),
        Some(value / 2),
        Some(0),
    ];
    let other =
        rng.choice(Vec::from_iter(others.into_iter().flatten().filter(|it| *it != value)))?;
    Some(if radix == 16 { format!("{other:#x}{suffix}") } else { format!("{other}{suffix}") })
}
