//! Binary operators, with C's promotions, conversions and pointer arithmetic.
//!
//! Beyond C: text compares by content, and a Rust enum compares with the name of a variant.

use super::ExpressionError;
use super::access::{layers, variant_index};
use super::compiler::{Compiled, Compiler, address_of, unknown_size};
use super::parser::{Infix, Node, Span, Syntax};
use crate::library::{self, LibraryView};
use crate::machine::{
    BinaryOperator, BytecodeOperation, ComparisonOperator, Numeric, Operations, TextSource,
};
use crate::operand::Operand;
use crate::storage::PieceSource;
use crate::types::{PointerKind, Type, TypeKind};

/// A number or pointer, loaded.
pub struct Scalar {
    pub ty: Type,
    pub numeric: Numeric,
    pub code: Operations,
    is_narrow_bit_field: bool,
}

impl Scalar {
    fn of(operand: &Operand) -> Option<Scalar> {
        let is_narrow_bit_field = operand.bit_width.is_some_and(|bits| bits < 32);
        Some(Scalar {
            ty: operand.ty.clone(),
            numeric: operand.ty.numeric()?,
            code: operand.load()?,
            is_narrow_bit_field,
        })
    }

    pub fn pointee(&self) -> Option<&Type> {
        if let TypeKind::Pointer { target, .. } = self.ty.kind() { Some(target) } else { None }
    }

    pub fn promoted(&self) -> Numeric {
        if self.numeric.bits() < 32 || self.is_narrow_bit_field {
            Numeric::INT
        } else {
            self.numeric
        }
    }

    /// C's usual arithmetic conversions.
    pub fn common_format(&self, other: &Scalar) -> Numeric {
        let rank = |numeric: &Numeric| (numeric.is_float(), numeric.bits(), !numeric.is_signed());
        std::cmp::max_by_key(self.promoted(), other.promoted(), rank)
    }

    pub fn converted(&self, format: Numeric) -> Operations {
        self.code.clone().convert(self.numeric, format)
    }
}

impl Compiler<'_> {
    /// Arrays and functions become pointers. A Rust reference or wrapper stands for the number
    /// inside it, or else for its address.
    pub fn scalar(&self, operand: Operand, span: &Span) -> Result<Scalar, ExpressionError> {
        let is_borrow = |layer: &Operand| {
            matches!(layer.ty.kind(), TypeKind::Pointer { kind: PointerKind::Borrow, .. })
        };
        let found = layers(operand.clone(), false).filter(|layer| !is_borrow(layer)).find_map(
            |layer| match (layer.ty.kind(), library::view(&layer)) {
                (TypeKind::Array { element, .. }, _) => {
                    Scalar::of(&address_of(&layer.retyped(element.clone()), span).ok()?)
                }
                (TypeKind::Function, _) => Scalar::of(&address_of(&layer, span).ok()?),
                (_, Some(LibraryView::Pointer(pointer))) => Scalar::of(&pointer),
                _ => Scalar::of(&layer),
            },
        );
        let message =
            || format!("expected a number or a pointer, but this has type {}", operand.ty.name());
        found.or_else(|| Scalar::of(&operand)).ok_or_else(|| ExpressionError::new(span, message()))
    }

    pub(super) fn integer(&self, node: &Node) -> Result<Operations, ExpressionError> {
        let scalar = self.scalar(self.compile(node)?, &node.span)?;
        if scalar.numeric.is_float() || scalar.pointee().is_some() {
            let message = format!("expected an integer, but this has type {}", scalar.ty.name());
            return Err(ExpressionError::new(&node.span, message));
        }
        Ok(scalar.converted(Numeric::WORD))
    }

    pub(super) fn infix(
        &self,
        operator: Infix,
        left: &Node,
        right: &Node,
        span: &Span,
    ) -> Compiled {
        let first = self.compile(left)?;
        match operator {
            Infix::And | Infix::Or => {
                let mut first = self.truth(first, &left.span)?;
                if let Some(holds) = self.decide_before(&first, &[right], &left.span)? {
                    first = Operations::constant(holds);
                    if holds == (operator == Infix::Or) {
                        return Ok(self.boolean(first));
                    }
                }
                let second = self.truth(self.compile(right)?, &right.span)?;
                Ok(self.boolean(match operator {
                    Infix::And => first.choose(second, Operations::constant(false)),
                    _ => first.choose(Operations::constant(true), second),
                }))
            }
            Infix::Comparison(comparison) => {
                Ok(self.boolean(self.compare(comparison, first, &left.span, right)?))
            }
            Infix::Repeat => {
                address_of(&first, &left.span)?;
                Ok(Operand {
                    length: Some(self.integer(right)?),
                    ..first.retyped(first.ty.array(None))
                })
            }
            Infix::Arithmetic(operator) => {
                let (first, second) = (
                    self.scalar(first, &left.span)?,
                    self.scalar(self.compile(right)?, &right.span)?,
                );
                arithmetic(operator, &first, &second, span)
            }
        }
    }

    pub(super) fn compare(
        &self,
        comparison: ComparisonOperator,
        first: Operand,
        first_span: &Span,
        right: &Node,
    ) -> Result<Operations, ExpressionError> {
        let second = match self.name_in_type_of(&first, right) {
            Some(Ok(enumerator)) => enumerator,
            Some(Err(holds_variant)) => {
                return match comparison {
                    ComparisonOperator::Equal | ComparisonOperator::NotEqual => Ok(holds_variant
                        .compare(comparison, Numeric::WORD, Operations::constant(true))),
                    _ => Err(ExpressionError::new(
                        &right.span,
                        "a variant can be compared only with == or !=",
                    )),
                };
            }
            None => self.compile(right)?,
        };
        let texts = [&first, &second].map(text_source);
        // Two `char *` compare as pointers, as in C.
        if texts.iter().flatten().any(|(source, _)| *source != TextSource::Terminated) {
            let [Some((left_source, left_code)), Some((right_source, right_code))] = texts else {
                let (span, ty) = if texts[0].is_none() {
                    (first_span, &first.ty)
                } else {
                    (&right.span, &second.ty)
                };
                return Err(ExpressionError::new(
                    span,
                    format!("text cannot be compared with {}", ty.name()),
                ));
            };
            let order = left_code
                .then(right_code)
                .op(BytecodeOperation::CompareText([left_source, right_source].into()));
            return Ok(order.compare(comparison, Numeric::INT, Operations::constant(0u8)));
        }
        let (first, second) = (self.scalar(first, first_span)?, self.scalar(second, &right.span)?);
        let common = first.common_format(&second);
        Ok(first.converted(common).compare(comparison, common, second.converted(common)))
    }

    /// In `shape == Circle` the name is looked for in the type of `shape` first. An enumerator
    /// gives its value, and a Rust variant the code that tests for it.
    pub(super) fn name_in_type_of(
        &self,
        operand: &Operand,
        node: &Node,
    ) -> Option<Result<Operand, Operations>> {
        let Syntax::Name { name, file: None } = &node.syntax else { return None };
        if self.scope.local(name).is_some() {
            return None;
        }
        let inner = layers(operand.clone(), false).last()?;
        let is_meant = |item: &str| {
            crate::demangle::name_matches(&format!("{}::{item}", inner.ty.shape().path), name)
        };
        if let TypeKind::Enumeration { enumerators, .. } = inner.ty.kind() {
            let (_, value) = enumerators.iter().find(|(item, _)| is_meant(item))?;
            return Some(Ok(Operand::computed(inner.ty.clone(), Operations::constant(*value))));
        }
        inner.holds_variant(variant_index(&inner, is_meant)?).map(Err)
    }
}

/// How the machine reads an operand as text, and the code for what that needs on the stack.
fn text_source(operand: &Operand) -> Option<(TextSource, Operations)> {
    let is_narrow =
        |unit: &Type| matches!(unit.kind(), TypeKind::Character { .. }) && unit.size() == Some(1);
    layers(operand.clone(), false).find_map(|layer| {
        match (layer.ty.kind(), library::view(&layer)) {
            (_, Some(LibraryView::Text(text))) if is_narrow(&text.unit) => {
                Some((TextSource::Counted, text.address.then(text.length)))
            }
            (TypeKind::Pointer { target, .. }, _) if is_narrow(target) => {
                Some((TextSource::Terminated, layer.load()?.then(Operations::constant(u64::MAX))))
            }
            (TypeKind::Array { element, .. }, _) if is_narrow(element) => {
                match layer.place.source()? {
                    PieceSource::Bytes(bytes) => Some((
                        TextSource::Literal(bytes.strip_suffix(&[0]).unwrap_or(bytes).to_vec()),
                        Operations::default(),
                    )),
                    _ => {
                        let length = layer.array_length().unwrap_or(Operations::constant(u64::MAX));
                        Some((TextSource::Terminated, layer.place.address()?.then(length)))
                    }
                }
            }
            _ => None,
        }
    })
}

fn arithmetic(operator: BinaryOperator, left: &Scalar, right: &Scalar, span: &Span) -> Compiled {
    let mismatch = || {
        let message =
            format!("the operator does not apply to {} and {}", left.ty.name(), right.ty.name());
        Err(ExpressionError::new(span, message))
    };
    let stride = |pointee: &Type| {
        pointee.size().map(Operations::constant).ok_or_else(|| unknown_size(pointee, span))
    };
    let has_float = left.numeric.is_float() || right.numeric.is_float();
    match (operator, left.pointee(), right.pointee()) {
        (BinaryOperator::Add, None, Some(_)) => arithmetic(operator, right, left, span),
        (BinaryOperator::Add | BinaryOperator::Subtract, Some(pointee), None) if !has_float => {
            let distance =
                right.converted(Numeric::WORD).word(BinaryOperator::Multiply, stride(pointee)?);
            Ok(Operand::computed(left.ty.clone(), left.code.clone().word(operator, distance)))
        }
        (BinaryOperator::Subtract, Some(pointee), Some(other))
            if pointee.size() == other.size() =>
        {
            let bytes = left.code.clone().word(operator, right.code.clone());
            Ok(Operand::computed(
                Type::number(Numeric::LONG),
                bytes.binary(BinaryOperator::Divide, Numeric::LONG, stride(pointee)?),
            ))
        }
        (
            BinaryOperator::Add
            | BinaryOperator::Subtract
            | BinaryOperator::Multiply
            | BinaryOperator::Divide,
            None,
            None,
        ) => Ok(in_common_format(operator, left, right)),
        _ if has_float => mismatch(),
        (BinaryOperator::ShiftLeft | BinaryOperator::ShiftRight, None, None) => {
            let numeric = left.promoted();
            Ok(Operand::computed(
                Type::number(numeric),
                left.converted(numeric).binary(operator, numeric, right.converted(numeric)),
            ))
        }
        // C wants a cast to test a pointer's alignment, but the meaning is clear without.
        (
            BinaryOperator::And
            | BinaryOperator::Or
            | BinaryOperator::Xor
            | BinaryOperator::Remainder,
            _,
            None,
        ) => Ok(in_common_format(operator, left, right)),
        _ => mismatch(),
    }
}

fn in_common_format(operator: BinaryOperator, left: &Scalar, right: &Scalar) -> Operand {
    let common = left.common_format(right);
    Operand::computed(
        Type::number(common),
        left.converted(common).binary(operator, common, right.converted(common)),
    )
}
