//! From an expression's tree to a typed operand, whose code then runs in a worker or here.

use super::ExpressionError;
use super::parser::{Node, Prefix, Span, Syntax};
use crate::dwarf::Language;
use crate::machine::{BinaryOperator, ComparisonOperator, Numeric, Operations, Unary};
use crate::operand::Operand;
use crate::storage::PieceSource;
use crate::types::{Type, TypeKind};
use crate::variables::VariableScope;
use crate::{CallTarget, Target};

/// Containers repeat the code for their own address, so code can grow faster than text.
const LARGEST_CODE: usize = 1 << 14;

pub type Compiled = Result<Operand, ExpressionError>;

pub struct Compiler<'a> {
    pub scope: &'a VariableScope<'a>,
    /// The stopped frame, if the code is for this one moment. It settles what only run time can,
    /// such as which variant's field is meant.
    pub now: Option<&'a dyn Target>,
    /// The same thread, if it can run functions.
    pub calls: Option<&'a dyn CallTarget>,
}

impl<'a> Compiler<'a> {
    pub fn at(scope: &'a VariableScope<'a>, now: &'a dyn Target) -> Self {
        Self { scope, now: Some(now), calls: None }
    }

    pub fn compile(&self, node: &Node) -> Compiled {
        let span = &node.span;
        let operand = match &node.syntax {
            Syntax::Constant(constant) => Operand::clone(constant),
            Syntax::Text(bytes) => Operand::new(
                Type::character().array(Some(bytes.len() as u64 + 1)),
                PieceSource::Bytes(bytes[..].into()),
            ),
            Syntax::Name { name, file } => self.name(name, file.as_deref(), span)?,
            Syntax::Special(name) => self.special(name, span)?,
            Syntax::Member { object, name, name_span, .. } => {
                self.member(self.compile(object)?, name, name_span)?
            }
            Syntax::Call(callee, arguments) => self.call(callee, arguments, None)?,
            Syntax::Index(object, index) => self.index(object, index)?,
            Syntax::Prefix(operator, operand) => {
                self.prefix(*operator, self.compile(operand)?, &operand.span)?
            }
            Syntax::Infix(operator, left, right) => self.infix(*operator, left, right, span)?,
            Syntax::Conditional(parts) => self.conditional(parts, span)?,
            Syntax::Cast(ty, operand) => match &operand.syntax {
                Syntax::Call(callee, arguments) => {
                    let result = self.call(callee, arguments, Some(ty))?;
                    match ty.kind() {
                        TypeKind::Void => result.retyped(ty.clone()),
                        _ => self.cast(ty, result, span)?,
                    }
                }
                _ => self.cast(ty, self.compile(operand)?, span)?,
            },
            Syntax::SizeOfType(ty) => {
                size_of(&Operand::computed(ty.clone(), Operations::default()), span)?
            }
        };
        if operand.place.code_size() > LARGEST_CODE {
            return Err(ExpressionError::new(span, "the expression is too complex"));
        }
        Ok(operand.without_reference())
    }

    /// C's comparisons give an `int`.
    pub(super) fn boolean(&self, code: Operations) -> Operand {
        let is_c = self.scope.language() == Language::C;
        Operand::computed(if is_c { Type::number(Numeric::INT) } else { Type::boolean() }, code)
    }

    /// Code for 1 or 0.
    pub fn truth(&self, operand: Operand, span: &Span) -> Result<Operations, ExpressionError> {
        if let Some(is_engaged) = super::access::engagement(&operand) {
            return Ok(is_engaged);
        }
        let scalar = self.scalar(operand, span)?;
        Ok(scalar.code.compare(
            ComparisonOperator::NotEqual,
            scalar.numeric,
            Operations::constant(0u8),
        ))
    }

    /// Compiling a call makes it, so a test that guards one is run first.
    pub(super) fn decide_before(
        &self,
        test: &Operations,
        guarded: &[&Node],
        span: &Span,
    ) -> Result<Option<bool>, ExpressionError> {
        let now =
            self.now.filter(|_| self.calls.is_some() && guarded.iter().any(|it| it.has_call()));
        let holds = now.map(|now| test.run(now).map(|it| it != 0)).transpose();
        holds.map_err(|fault| ExpressionError::new(span, format!("this has no value: {fault}")))
    }

    fn prefix(&self, operator: Prefix, operand: Operand, span: &Span) -> Compiled {
        let unary = match operator {
            Prefix::Not => {
                return Ok(self.boolean(
                    self.truth(operand, span)?.word(BinaryOperator::Xor, Operations::constant(1u8)),
                ));
            }
            Prefix::Dereference => return self.dereference(operand, span),
            Prefix::AddressOf => return address_of(&operand, span),
            Prefix::SizeOf => return size_of(&operand, span),
            Prefix::Plus => None,
            Prefix::Minus => Some(Unary::Negate),
            Prefix::Complement => Some(Unary::Complement),
        };
        let scalar = self.scalar(operand, span)?;
        if scalar.pointee().is_some()
            || scalar.numeric.is_float() && unary == Some(Unary::Complement)
        {
            return Err(ExpressionError::new(
                span,
                format!("the operator does not apply to {}", scalar.ty.name()),
            ));
        }
        let numeric = scalar.promoted();
        let mut code = scalar.converted(numeric);
        code.0.extend(unary.map(|unary| crate::machine::BytecodeOperation::Unary(unary, numeric)));
        Ok(Operand::computed(Type::number(numeric), code))
    }

    fn conditional(&self, [condition, if_true, if_false]: &[Node; 3], span: &Span) -> Compiled {
        let test = self.truth(self.compile(condition)?, &condition.span)?;
        if let Some(holds) = self.decide_before(&test, &[if_true, if_false], &condition.span)? {
            return self.compile(if holds { if_true } else { if_false });
        }
        let (first, second) = (self.compile(if_true)?, self.compile(if_false)?);
        if first.ty.numeric().is_none() && second.ty.numeric().is_none() {
            if let Some(now) = self.now {
                return Ok(match test.run(now) {
                    Ok(holds) => {
                        if holds != 0 {
                            first
                        } else {
                            second
                        }
                    }
                    Err(fault) => Operand::new(first.ty, PieceSource::Missing(fault)),
                });
            }
            if let Some((one, other)) = first.place.address().zip(second.place.address())
                && first.ty.name() == second.ty.name()
            {
                return Ok(Operand::at(first.ty, test.choose(one, other)));
            }
        }
        let (first, second) =
            (self.scalar(first, &if_true.span)?, self.scalar(second, &if_false.span)?);
        let ty = match (first.pointee(), second.pointee()) {
            (Some(_), _) => first.ty.clone(),
            (_, Some(_)) => second.ty.clone(),
            _ if first.ty.name() == second.ty.name() => first.ty.clone(),
            _ => Type::number(first.common_format(&second)),
        };
        let numeric = ty
            .numeric()
            .ok_or_else(|| ExpressionError::new(span, "the two results have no common type"))?;
        Ok(Operand::computed(ty, test.choose(first.converted(numeric), second.converted(numeric))))
    }

    pub(super) fn cast(&self, ty: &Type, operand: Operand, span: &Span) -> Compiled {
        let Some(numeric) = ty.numeric() else {
            if let Some(address) = operand.place.address() {
                return Ok(Operand::at(
                    ty.clone(),
                    address.offset(class_adjustment(&operand.ty, ty, span)?),
                ));
            }
            if operand.ty.size() == ty.size() {
                return Ok(operand.retyped(ty.clone()));
            }
            let message = format!("{} cannot be converted to {}", operand.ty.name(), ty.name());
            return Err(ExpressionError::new(span, message));
        };
        let code = match (ty.kind(), operand.ty.kind()) {
            (TypeKind::Bool, _) => self.truth(operand, span)?,
            // A Rust reference gives its address to a pointer, and its target to a number.
            (TypeKind::Pointer { target: to, .. }, TypeKind::Pointer { target: from, .. }) => {
                let address = operand.place.load(64);
                match class_adjustment(from, to, span)? {
                    0 => address,
                    distance => {
                        let is_null = address.clone().compare(
                            ComparisonOperator::Equal,
                            numeric,
                            Operations::constant(0u8),
                        );
                        is_null.choose(Operations::constant(0u8), address.offset(distance))
                    }
                }
            }
            _ => self.scalar(operand, span)?.converted(numeric),
        };
        Ok(Operand::computed(ty.clone(), code))
    }
}

/// What a C++ cast between a class and its base adds to the address.
fn class_adjustment(from: &Type, to: &Type, span: &Span) -> Result<u64, ExpressionError> {
    let downwards = || Some(to.base_offset(from)?.map(u64::wrapping_neg));
    let message =
        "a cast to or from a virtual base is not supported; its members can be named directly";
    from.base_offset(to)
        .or_else(downwards)
        .unwrap_or(Some(0))
        .ok_or_else(|| ExpressionError::new(span, message))
}

pub(super) fn address_of(operand: &Operand, span: &Span) -> Compiled {
    let address = match (operand.place.address(), operand.place.fault()) {
        _ if operand.bit_width.is_some() => {
            return Err(ExpressionError::new(span, "a bit field has no address"));
        }
        (Some(address), _) => address,
        (None, Some(fault)) => Operations::fail(fault),
        (None, None) => {
            return Err(ExpressionError::new(span, "this has no address: it is not in memory"));
        }
    };
    Ok(Operand::computed(operand.ty.pointer(), address))
}

fn size_of(operand: &Operand, span: &Span) -> Compiled {
    let size = match (operand.ty.kind(), &operand.length) {
        (TypeKind::Array { element, .. }, Some(length)) => element
            .size()
            .map(|size| length.clone().word(BinaryOperator::Multiply, Operations::constant(size))),
        _ => operand.ty.size().map(Operations::constant),
    };
    let size = size.ok_or_else(|| unknown_size(&operand.ty, span))?;
    Ok(Operand::computed(Type::number(Numeric::WORD), size))
}

pub(super) fn unknown_size(ty: &Type, span: &Span) -> ExpressionError {
    ExpressionError::new(span, format!("the size of {} is not known", ty.name()))
}
