//! Terms in SMT-LIB. Each node is bound by a `let`, so shared parts stay shared. With `define-fun`
//! in its place, z3 takes time that grows with the square of their number.

use crate::term::{InputVariable, Term, TermNode, TermOperator, TermShape};

pub fn literal(value: u128, bits: u8) -> String {
    format!("(_ bv{value} {bits})")
}

pub fn name_of(variable: InputVariable) -> String {
    match variable {
        InputVariable::Length { source } => format!("n{source}"),
        InputVariable::Byte { source, index } => format!("b{source}_{index}"),
    }
}

pub fn bits_of(variable: InputVariable) -> u8 {
    if matches!(variable, InputVariable::Byte { .. }) { 8 } else { 64 }
}

pub fn declaration(variable: InputVariable) -> String {
    format!("(declare-fun {} () (_ BitVec {}))\n", name_of(variable), bits_of(variable))
}

pub fn reference(nodes: &[TermNode], term: Term) -> String {
    let TermNode { shape, bits, value } = nodes[term.0 as usize];
    match shape {
        TermShape::Constant(_) | TermShape::Opaque(_) => literal(value, bits),
        TermShape::Variable(variable) => name_of(variable),
        _ => format!("t{}", term.0),
    }
}

pub fn equality(nodes: &[TermNode], term: Term, value: u128) -> String {
    format!("(= {} {})", reference(nodes, term), literal(value, nodes[term.0 as usize].bits))
}

/// A formula over some nodes, which must be in order and hold their own operands.
pub fn bound(nodes: &[TermNode], terms: impl Iterator<Item = Term>, formula: &str) -> String {
    let bindings = Vec::from_iter(terms.filter_map(|it| binding(nodes, it)));
    bindings.concat() + formula + &")".repeat(bindings.len())
}

/// `None` for one that needs none.
fn binding(nodes: &[TermNode], term: Term) -> Option<String> {
    let (TermNode { shape, bits, .. }, name) = (nodes[term.0 as usize], |it| reference(nodes, it));
    let body = match shape {
        TermShape::Constant(_) | TermShape::Opaque(_) | TermShape::Variable(_) => return None,
        TermShape::Not(a) => format!("(bvnot {})", name(a)),
        TermShape::Extract(a, low) => {
            format!("((_ extract {} {low}) {})", u32::from(low) + u32::from(bits) - 1, name(a))
        }
        TermShape::SignExtend(a) => format!(
            "((_ sign_extend {}) {})",
            bits.saturating_sub(nodes[a.0 as usize].bits),
            name(a)
        ),
        TermShape::Choice(test, a, b) => {
            format!("(ite (= {} #b1) {} {})", name(test), name(a), name(b))
        }
        TermShape::Binary(op, a, b) => {
            let applied = format!("({} {} {})", operator(op), name(a), name(b));
            if matches!(op, TermOperator::Equal | TermOperator::Less | TermOperator::SignedLess) {
                format!("(ite {applied} #b1 #b0)")
            } else {
                applied
            }
        }
    };
    Some(format!("(let ((t{} {body}))\n", term.0))
}

fn operator(op: TermOperator) -> &'static str {
    match op {
        TermOperator::Add => "bvadd",
        TermOperator::Sub => "bvsub",
        TermOperator::Mul => "bvmul",
        TermOperator::Div => "bvudiv",
        TermOperator::Rem => "bvurem",
        TermOperator::SignedDiv => "bvsdiv",
        TermOperator::SignedRem => "bvsrem",
        TermOperator::And => "bvand",
        TermOperator::Or => "bvor",
        TermOperator::Xor => "bvxor",
        TermOperator::ShiftLeft => "bvshl",
        TermOperator::ShiftRight => "bvlshr",
        TermOperator::SignedShiftRight => "bvashr",
        TermOperator::Equal => "=",
        TermOperator::Less => "bvult",
        TermOperator::SignedLess => "bvslt",
        TermOperator::Concat => "concat",
    }
}

/// The numbers in the answer to `get-value`, in order.
pub fn numbers(answer: &str) -> Vec<u128> {
    let number = |word: &str| match word.split_at_checked(2)? {
        ("#x", digits) => u128::from_str_radix(digits, 16).ok(),
        ("#b", digits) => u128::from_str_radix(digits, 2).ok(),
        ("bv", digits) => digits.parse().ok(),
        _ => None,
    };
    answer.split([' ', '(', ')']).filter_map(number).collect()
}
