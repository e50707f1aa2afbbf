//! Whether an argument fits a parameter, how well, and what is then passed.

use super::super::access::layers;
use super::super::compiler::Compiler;
use crate::library::{self, LibraryView};
use crate::machine::{Numeric, Operations};
use crate::operand::Operand;
use crate::storage::PieceSource;
use crate::types::{DEEPEST_TYPE, PointerKind, Type, TypeKind};

const MOST_BASES: usize = 256;

/// The better comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ArgumentFit {
    Exact,
    /// It adds `const`, or the type has another name.
    Alike,
    /// It drops `const`, or moves from a variable.
    Unqualified,
    Promoted,
    /// With the number of steps to a base class.
    Converted(usize),
    Variadic,
}

#[derive(Clone)]
pub enum PassedValue {
    Whole(Operand),
    /// One that is not in memory is first put there.
    AddressOf(Operand),
    /// A Rust `&str`: its first byte, and its length.
    Text(Operand, Operations),
}

type Conversion = Option<(ArgumentFit, PassedValue)>;

pub fn is_same_type<'t>(mut one: &'t Type, mut other: &'t Type) -> bool {
    use TypeKind::*;
    for _ in 0..DEEPEST_TYPE {
        (one, other) = match (one.kind(), other.kind()) {
            (Pointer { target: left, .. }, Pointer { target: right, .. }) => (left, right),
            (Array { element: left, .. }, Array { element: right, .. })
                if one.size() == other.size() =>
            {
                (left, right)
            }
            (left, right) => {
                return std::mem::discriminant(left) == std::mem::discriminant(right)
                    && (one.numeric(), one.size()) == (other.numeric(), other.size())
                    && one.shape().path == other.shape().path;
            }
        };
    }
    false
}

/// The object itself or a base of it, and how many steps away that is.
fn part_of_type(object: &Operand, ty: &Type) -> Option<(Operand, usize)> {
    let mut pending = std::collections::VecDeque::from([(object.clone(), 0)]);
    for _ in 0..MOST_BASES {
        let (part, steps) = pending.pop_front()?;
        if is_same_type(&part.ty, ty) {
            return Some((part, steps));
        }
        let fields = part.ty.record().into_iter().flat_map(|record| &record.fields);
        pending.extend(
            fields.filter(|it| it.is_base).take(MOST_BASES).map(|it| (part.field(it), steps + 1)),
        );
    }
    None
}

pub fn fit_of_constness(is_const: bool, wanted: &Type) -> ArgumentFit {
    match (is_const, wanted.is_const()) {
        (false, true) => ArgumentFit::Alike,
        (true, false) => ArgumentFit::Unqualified,
        _ => ArgumentFit::Exact,
    }
}

fn fit_of_part(object: &Operand, wanted: &Type, steps: usize) -> ArgumentFit {
    match steps {
        0 => fit_of_constness(object.ty.is_const(), wanted),
        _ => ArgumentFit::Converted(steps),
    }
}

/// Without its final NUL.
fn literal_length(argument: &Operand) -> Option<u64> {
    let is_text = matches!(argument.ty.kind(), TypeKind::Array { element, .. } if is_same_type(element, &Type::character()));
    match (is_text, argument.place.source()?) {
        (true, PieceSource::Bytes(_)) => argument.ty.size()?.checked_sub(1),
        _ => None,
    }
}

impl Compiler<'_> {
    pub(super) fn convert(&self, argument: &Operand, parameter: &Type) -> Conversion {
        match parameter.kind() {
            TypeKind::Pointer { target, kind: PointerKind::CppReference } => {
                self.pass_reference(argument, parameter, target)
            }
            TypeKind::Pointer { target, kind } => {
                let borrowed =
                    layers(argument.clone(), false).find(|it| is_same_type(&it.ty, target));
                match borrowed.filter(|_| *kind == PointerKind::Borrow) {
                    Some(value) => Some((ArgumentFit::Exact, PassedValue::AddressOf(value))),
                    None => self.pass_pointer(argument, parameter, target),
                }
            }
            _ if parameter.numeric().is_some() => self.pass_number(argument, parameter),
            _ if parameter.is_rust() && parameter.shape().path == "&str" => pass_text(argument),
            _ => {
                let (part, steps) = part_of_type(argument, parameter)?;
                let fit =
                    if steps == 0 { ArgumentFit::Exact } else { ArgumentFit::Converted(steps) };
                Some((fit, PassedValue::Whole(part)))
            }
        }
    }

    /// With C's default promotions, for an argument that has no parameter.
    pub(super) fn promote(&self, argument: &Operand) -> Option<(Type, PassedValue)> {
        if literal_length(argument).is_some() {
            return Some((Type::character().pointer(), PassedValue::AddressOf(argument.clone())));
        }
        let scalar = self.scalar(argument.clone(), &(0..0)).ok()?;
        let numeric =
            if scalar.numeric == Numeric::Single { Numeric::Double } else { scalar.promoted() };
        let value = Operand::computed(Type::number(numeric), scalar.converted(numeric));
        Some((value.ty.clone(), PassedValue::Whole(value)))
    }

    fn pass_reference(&self, argument: &Operand, parameter: &Type, target: &Type) -> Conversion {
        let (moves, is_variable) =
            (parameter.is_rvalue_reference(), argument.place.address().is_some());
        if let Some((part, steps)) = part_of_type(argument, target) {
            let fit = fit_of_part(argument, target, steps);
            let least = match (moves, is_variable) {
                (true, true) => ArgumentFit::Unqualified,
                (false, false) if !target.is_const() => ArgumentFit::Unqualified,
                _ => ArgumentFit::Exact,
            };
            return Some((fit.max(least), PassedValue::AddressOf(part)));
        }
        let takes_temporary = (moves || target.is_const()) && target.numeric().is_some();
        match takes_temporary.then(|| self.convert(argument, target))?? {
            (fit, PassedValue::Whole(temporary)) => Some((fit, PassedValue::AddressOf(temporary))),
            _ => None,
        }
    }

    fn pass_pointer(&self, argument: &Operand, parameter: &Type, target: &Type) -> Conversion {
        let is_void = |ty: &Type| matches!(ty.kind(), TypeKind::Void);
        let is_byte = |ty: &Type| ty.numeric().is_some() && ty.size() == Some(1);
        if literal_length(argument).is_some() {
            let fit = match is_same_type(target, &Type::character()) {
                true => fit_of_constness(true, target),
                false => {
                    (is_void(target) || is_byte(target)).then_some(ArgumentFit::Converted(0))?
                }
            };
            return Some((fit, PassedValue::AddressOf(argument.clone())));
        }
        let scalar = match argument.ty.kind() {
            TypeKind::Pointer { .. } => argument.clone(),
            _ => self
                .scalar(argument.clone(), &(0..0))
                .ok()
                .map(|it| Operand::computed(it.ty, it.code))?,
        };
        let as_it_is = PassedValue::Whole(Operand::computed(
            parameter.clone(),
            scalar.load_as(Numeric::WORD)?,
        ));
        let Some(pointee) = scalar.target() else {
            let is_null =
                scalar.load()?.as_constant() == Some(0) && !scalar.ty.numeric()?.is_float();
            return is_null.then_some((ArgumentFit::Converted(0), as_it_is));
        };
        match part_of_type(&pointee, target) {
            Some((_, 0)) => Some((fit_of_part(&pointee, target, 0), as_it_is)),
            Some((base, steps)) => {
                let (test, null) = (self.truth(scalar, &(0..0)).ok()?, Operations::constant(0u8));
                let address =
                    Operand::computed(parameter.clone(), test.choose(base.place.address()?, null));
                Some((ArgumentFit::Converted(steps), PassedValue::Whole(address)))
            }
            None => {
                (is_void(target) || is_void(&pointee.ty) || is_byte(target) && is_byte(&pointee.ty))
                    .then_some((ArgumentFit::Converted(MOST_BASES), as_it_is))
            }
        }
    }

    fn pass_number(&self, argument: &Operand, parameter: &Type) -> Conversion {
        let (scalar, wanted) = (self.scalar(argument.clone(), &(0..0)).ok()?, parameter.numeric()?);
        let is_number = matches!(parameter.kind(), TypeKind::Number(_));
        let fit = match parameter.kind() {
            _ if is_same_type(&scalar.ty, parameter) => {
                match scalar.ty.name() == parameter.name() {
                    true => ArgumentFit::Exact,
                    false => ArgumentFit::Alike,
                }
            }
            TypeKind::Bool if !parameter.is_rust() => {
                ArgumentFit::Converted(MOST_BASES + usize::from(scalar.pointee().is_some()))
            }
            _ if scalar.pointee().is_some() => return None,
            TypeKind::Enumeration { .. } if parameter.is_rust() => return None,
            TypeKind::Enumeration { .. } => ArgumentFit::Converted(MOST_BASES),
            _ if parameter.is_rust() && scalar.numeric.is_float() && !wanted.is_float() => {
                return None;
            }
            _ if is_number
                && wanted == Numeric::INT
                && scalar.numeric.bits() <= 32
                && !scalar.numeric.is_float()
                && (scalar.numeric.bits() < 32
                    || matches!(scalar.ty.kind(), TypeKind::Enumeration { .. })) =>
            {
                ArgumentFit::Promoted
            }
            _ if (scalar.numeric, wanted) == (Numeric::Single, Numeric::Double) => {
                ArgumentFit::Promoted
            }
            _ => ArgumentFit::Converted(0),
        };
        let value = Operand::computed(scalar.ty, scalar.code);
        Some((fit, PassedValue::Whole(self.cast(parameter, value, &(0..0)).ok()?)))
    }
}

fn pass_text(argument: &Operand) -> Conversion {
    if let Some(length) = literal_length(argument) {
        return Some((
            ArgumentFit::Exact,
            PassedValue::Text(argument.clone(), Operations::constant(length)),
        ));
    }
    layers(argument.clone(), true).find_map(|layer| match library::view(&layer)? {
        LibraryView::Text(text) if text.unit.size() == Some(1) => Some((
            ArgumentFit::Exact,
            PassedValue::Text(Operand::at(text.unit, text.address), text.length),
        )),
        _ => None,
    })
}
