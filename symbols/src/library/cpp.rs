//! What the two C++ libraries have in common, and which of them a type belongs to.

use super::{Container, LibraryView, Style, libcxx, libstdcxx, template_name};
use crate::NoValue;
use crate::machine::{BinaryOperator, ComparisonOperator, ContainerTraversal, Numeric, Operations};
use crate::operand::Operand;
use crate::types::{Field, Type, TypeKind};

/// Of a tuple or a variant.
const MOST_PARTS: usize = 1024;

pub fn view(object: &Operand) -> Option<LibraryView> {
    let name = template_name(&object.ty)?.strip_prefix("std::")?;
    match name.strip_prefix("__1::") {
        Some(name) => libcxx::view(object, name),
        None => libstdcxx::view(object, name),
    }
}

/// Of a string, whose type may be only declared.
pub fn unit_of(string: &Operand) -> Option<Type> {
    let is_narrow = string.ty.shape().path.contains("basic_string<char,");
    if is_narrow { Some(Type::character()) } else { string.ty.type_argument(0).cloned() }
}

/// The pointer at that offset in a `unique_ptr`.
pub fn owned_pointer(object: &Operand, offset: u64) -> Option<Operand> {
    let owned = object.ty.type_argument(0)?;
    let target = if let TypeKind::Array { element, .. } = owned.kind() { element } else { owned };
    Some(Operand::new(target.pointer(), object.place.slice(offset.checked_mul(8)?, 64)))
}

pub fn optional(is_engaged: Operations, mut value: Operand) -> LibraryView {
    value.place = value.place.guarded(is_engaged.clone(), NoValue::WrongVariant);
    LibraryView::Optional { is_engaged, value }
}

/// Each element is in a base class, at any depth, whose name is `holder` and then its index.
pub fn tuple(object: &Operand, holder: &str) -> Option<LibraryView> {
    let (mut pending, mut elements) = (vec![(object.ty.clone(), 0u64)], Vec::new());
    for _ in 0..MOST_PARTS {
        let Some((ty, offset)) = pending.pop() else { break };
        let fields = &ty.record()?.fields;
        let Some(arguments) = ty.shape().path.strip_prefix(holder) else {
            for field in fields {
                pending.push((field.ty.clone(), offset.checked_add(field.byte_offset()?)?));
            }
            continue;
        };
        let index: usize = arguments.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()?;
        // An element with no state is the holder's own base.
        let (element, inside) = match fields.first() {
            Some(field) => (&field.ty, field.byte_offset()?),
            None => (ty.type_argument(0)?, 0),
        };
        let field = Field::new(&format!("__{index}"), element.clone(), offset.checked_add(inside)?);
        elements.push((index, field));
    }
    elements.sort_by_key(|(index, _)| *index);
    let fields = elements.into_iter().map(|(_, field)| field).collect();
    pending.is_empty().then(|| LibraryView::Inner(object.retyped(object.ty.with_fields(fields))))
}

/// The alternatives are in a union of the `first` one and of the `rest`, which is another such union.
pub fn variant(
    index: Operations,
    all: Operand,
    first: impl Fn(&Operand) -> Option<Operand>,
    rest: &str,
) -> Option<LibraryView> {
    let unions = std::iter::successors(Some(all), |union| union.member(rest)).take(MOST_PARTS);
    let alternatives =
        unions.map_while(|union| first(&union)).zip(0u64..).map(|(mut value, number)| {
            let wanted = Operations::constant(number);
            let is_held = index.clone().compare(ComparisonOperator::Equal, Numeric::WORD, wanted);
            value.place = value.place.guarded(is_held, NoValue::WrongVariant);
            value
        });
    let alternatives = Vec::from_iter(alternatives);
    (!alternatives.is_empty()).then_some(LibraryView::Variant { index, alternatives })
}

pub fn elements_between(first: Operations, last: Operations, element: &Type) -> Option<Operations> {
    Some(last.word(BinaryOperator::Subtract, first).binary(
        BinaryOperator::Divide,
        Numeric::LONG,
        Operations::constant(element.size()?),
    ))
}

/// A container whose nodes hold a header, then an element or a pair of key and value.
pub fn nodes(
    object: &Operand,
    name: &str,
    walk: ContainerTraversal,
    header: u64,
    first: Operations,
    length: Operations,
) -> Option<Container> {
    let key = object.ty.type_argument(0)?;
    let value = if name.ends_with("map") { Some(object.ty.type_argument(1)?) } else { None };
    let mut container = Container::new(walk, value.unwrap_or(key), first, length)?;
    let value_alignment = value.map_or(1, Type::alignment);
    let start = header.checked_next_multiple_of(key.alignment().max(value_alignment))?;
    (container.layout.key, container.layout.value) = (start, start);
    if value.is_some() {
        container.layout.value =
            start.checked_add(key.size()?.checked_next_multiple_of(value_alignment)?)?;
        container.key = Some(key.clone());
    } else if name.ends_with("set") {
        container.style = Style::Set;
    }
    Some(container)
}
