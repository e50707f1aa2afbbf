//! Terms in SMT-LIB. Each node is bound by a `let`, so shared parts stay shared. With `define-fun`
//! in its place, z3 takes time that grows with the square of their number.

use crate::term::{Node, Op, Shape, Term, Variable};

pub fn literal(value: u128, bits: u8) -> String {
    format!("(_ bv{value} {bits})")
}

pub fn name_of(variable: Variable) -> String {
    match variable {
        Variable::Length { source } => format!("n{source}"),
        Variable::Byte { source, index } => format!("b{source}_{index}"),
    }
}

pub fn bits_of(variable: Variable) -> u8 {
    if matches!(variable, Variable::Byte { .. }) { 8 } else { 64 }
}

pub fn declaration(variable: Variable) -> String {
    format!("(declare-fun {} () (_ BitVec {}))\n", name_of(variable), bits_of(variable))
}

pub fn reference(nodes: &[Node], term: Term) -> String {
    let Node { shape, bits, value } = nodes[term.0 as usize];
    match shape {
        Shape::Constant(_) | Shape::Opaque(_) => literal(value, bits),
        Shape::Variable(variable) => name_of(variable),
        _ => format!("t{}", term.0),
    }
}

pub fn equality(nodes: &[Node], term: Term, value: u128) -> String {
    format!("(= {} {})", reference(nodes, term), literal(value, nodes[term.0 as usize].bits))
}

/// A formula over some nodes, which must be in order and hold their own operands.
pub fn bound(nodes: &[Node], terms: impl Iterator<Item = Term>, formula: &str) -> String {
    let bindings = Vec::from_iter(terms.filter_map(|it| binding(nodes, it)));
    bindings.concat() + formula + &")".repeat(bindings.len())
}

/// `None` for one that needs none.
fn binding(nodes: &[Node], term: Term) -> Option<String> {
    let (Node { shape, bits, .. }, name) = (nodes[term.0 as usize], |it| reference(nodes, it));
    let body = match shape {
        Shape::Constant(_) | Shape::Opaque(_) | Shape::Variable(_) => return None,
        Shape::Not(a) => format!("(bvnot {})", name(a)),
        Shape::Extract(a, low) => {
            format!("((_ extract {} {low}) {})", u32::from(low) + u32::from(bits) - 1, name(a))
        }
        Shape::SignExtend(a) => format!(
            "((_ sign_extend {}) {})",
            bits.saturating_sub(nodes[a.0 as usize].bits),
            name(a)
        ),
        Shape::Choice(test, a, b) => {
            format!("(ite (= {} #b1) {} {})", name(test), name(a), name(b))
        }
        Shape::Binary(op, a, b) => {
            let applied = format!("({} {} {})", operator(op), name(a), name(b));
            if matches!(op, Op::Equal | Op::Less | Op::SignedLess) {
                format!("(ite {applied} #b1 #b0)")
            } else {
                applied
            }
        }
    };
    Some(format!("(let ((t{} {body}))\n", term.0))
}

fn operator(op: Op) -> &'static str {
    match op {
        Op::Add => "bvadd",
        Op::Sub => "bvsub",
        Op::Mul => "bvmul",
        Op::Div => "bvudiv",
        Op::Rem => "bvurem",
        Op::SignedDiv => "bvsdiv",
        Op::SignedRem => "bvsrem",
        Op::And => "bvand",
        Op::Or => "bvor",
        Op::Xor => "bvxor",
        Op::ShiftLeft => "bvshl",
        Op::ShiftRight => "bvlshr",
        Op::SignedShiftRight => "bvashr",
        Op::Equal => "=",
        Op::Less => "bvult",
        Op::SignedLess => "bvslt",
        Op::Concat => "concat",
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
