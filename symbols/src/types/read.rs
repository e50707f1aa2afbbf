//! From a type's debugging entry to its [`TypeShape`], smoothing over compilers and DWARF versions.

use std::sync::Arc;

use gimli::{AttributeValue, constants as dw};

use super::{
    DEEPEST_TYPE, EnumVariant, Field, FieldPosition, Length, PointerKind, RecordType, Type,
    TypeKind, TypeOrigin, TypeShape,
};
use crate::dwarf::Language;
use crate::dwarf::die::Die;
use crate::dwarf::location::{LocationTranslator, constant_bytes};
use crate::dwarf::outline::ItemKind;
use crate::machine::{Numeric, low_bits};
use crate::{LoadBias, Module};

/// How the name of each C++ library's string begins, and its size.
const STRINGS: [(&str, u64); 2] =
    [("std::__cxx11::basic_string<", 32), ("std::__1::basic_string<", 24)];

pub(super) fn shape(origin: &TypeOrigin) -> Option<TypeShape> {
    let module = &origin.module;
    let start = module.debug_info().die(origin.die)?;
    let language = start.unit.language();
    let is_byte = start.name().is_some_and(|name| name.ends_with("int8_t"));
    let Some(die) = underlying(start)? else {
        return Some(TypeShape { kind: TypeKind::Void, size: 1, language, ..TypeShape::default() });
    };
    let mut shape = TypeShape {
        size: die.unsigned(dw::DW_AT_byte_size).unwrap_or(0),
        alignment: die.unsigned(dw::DW_AT_alignment),
        language,
        is_vector: die.has(dw::DW_AT_GNU_vector),
        is_big_endian: is_big_endian(&die) && !is_complex(&die),
        ..TypeShape::default()
    };
    let pointer = |kind| TypeKind::Pointer { target: Type::of(module, &die), kind };
    shape.kind = match die.tag() {
        dw::DW_TAG_base_type => base_kind(&die, is_byte)?,
        dw::DW_TAG_pointer_type => {
            let name = die.name().filter(|_| language == Language::Rust).unwrap_or_default();
            let is_borrow = name.starts_with('&') || name.starts_with("alloc::boxed::Box<");
            pointer(if is_borrow { PointerKind::Borrow } else { PointerKind::Raw })
        }
        dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
            pointer(PointerKind::CppReference)
        }
        dw::DW_TAG_unspecified_type => pointer(PointerKind::Raw),
        // A function value of Go's points to its closure.
        dw::DW_TAG_subroutine_type if language == Language::Go => {
            TypeKind::Pointer { target: Type::void(), kind: PointerKind::Raw }
        }
        dw::DW_TAG_subroutine_type => TypeKind::Function,
        dw::DW_TAG_array_type => array(origin, &die),
        dw::DW_TAG_enumeration_type => {
            shape.path = die.qualified_name().unwrap_or_default();
            enumeration(&die, shape.size)?
        }
        dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
            shape.path = die.qualified_name().unwrap_or_default();
            if !die.has(dw::DW_AT_declaration) {
                TypeKind::Record(record(module, &die))
            } else if let Some((_, size)) = STRINGS.iter().find(|it| shape.path.starts_with(it.0)) {
                // clang leaves the definition to the library's own debug info. The ABI fixes it.
                (shape.size, shape.alignment) = (*size, Some(8));
                TypeKind::Record(RecordType {
                    is_passed_by_reference: true,
                    ..RecordType::default()
                })
            } else if let Some(definition) = definition(&die, &shape.path) {
                shape.size = definition.unsigned(dw::DW_AT_byte_size)?;
                TypeKind::Record(record(module, &definition))
            } else {
                TypeKind::Unknown
            }
        }
        _ => TypeKind::Unknown,
    };
    match shape.kind {
        TypeKind::Pointer { .. } => shape.size = 8,
        TypeKind::Function => shape.size = 1,
        _ => {}
    }
    Some(shape)
}

/// The entry behind typedefs and qualifiers: `Some(None)` for `void`, `None` if it is damaged.
fn underlying(mut die: Die<'_>) -> Option<Option<Die<'_>>> {
    for _ in 0..DEEPEST_TYPE {
        let is_alias = matches!(
            die.tag(),
            dw::DW_TAG_typedef
                | dw::DW_TAG_const_type
                | dw::DW_TAG_volatile_type
                | dw::DW_TAG_restrict_type
                | dw::DW_TAG_atomic_type
        );
        die = match is_alias {
            true if !die.has(dw::DW_AT_type) => return Some(None),
            true => die.follow(dw::DW_AT_type)?,
            false if die.has(dw::DW_AT_signature) => die.follow(dw::DW_AT_signature)?,
            false => return Some(Some(die)),
        };
    }
    None
}

/// Behind typedefs and qualifiers. For a class that is only declared, that of its definition.
pub(super) fn entry(origin: &TypeOrigin) -> Option<Die<'_>> {
    let die = underlying(origin.module.debug_info().die(origin.die)?)??;
    if die.has(dw::DW_AT_declaration) {
        definition(&die, &die.qualified_name()?)
    } else {
        Some(die)
    }
}

pub(super) fn is_const(origin: &TypeOrigin) -> bool {
    let inside = |die: &Die<'_>| matches!(die.tag(), dw::DW_TAG_typedef | dw::DW_TAG_volatile_type);
    let start = origin.module.debug_info().die(origin.die);
    let chain =
        std::iter::successors(start, |die| inside(die).then(|| die.follow(dw::DW_AT_type))?);
    chain.take(DEEPEST_TYPE).any(|die| die.tag() == dw::DW_TAG_const_type)
}

pub(super) fn is_atomic(origin: &TypeOrigin) -> bool {
    let inside = |die: &Die<'_>| {
        matches!(die.tag(), dw::DW_TAG_typedef | dw::DW_TAG_volatile_type | dw::DW_TAG_const_type)
    };
    let start = origin.module.debug_info().die(origin.die);
    let chain =
        std::iter::successors(start, |die| inside(die).then(|| die.follow(dw::DW_AT_type))?);
    chain.take(DEEPEST_TYPE).any(|die| die.tag() == dw::DW_TAG_atomic_type)
}

fn is_big_endian(die: &Die<'_>) -> bool {
    die.attribute(dw::DW_AT_endianity) == Some(AttributeValue::Endianity(dw::DW_END_big))
}

fn is_complex(die: &Die<'_>) -> bool {
    die.attribute(dw::DW_AT_encoding) == Some(AttributeValue::Encoding(dw::DW_ATE_complex_float))
}

/// Another unit's definition of a type that is opaque in this one.
fn definition<'a>(declaration: &Die<'a>, path: &str) -> Option<Die<'a>> {
    let (info, name) = (declaration.unit.info, declaration.name()?);
    let mut candidates = info.items_named(&name).filter(|(_, kind)| *kind == ItemKind::Type);
    candidates.find_map(|(id, _)| {
        let die = info.die(id).filter(|die| die.has(dw::DW_AT_byte_size))?;
        (die.qualified_name()? == path).then_some(die)
    })
}

pub fn base_numeric(die: &Die<'_>) -> Option<Numeric> {
    let AttributeValue::Encoding(encoding) = die.attribute(dw::DW_AT_encoding)? else {
        return None;
    };
    let size = die.unsigned(dw::DW_AT_byte_size)?;
    match encoding {
        dw::DW_ATE_float => float_format(die, size),
        dw::DW_ATE_signed | dw::DW_ATE_signed_char => integer(size, true),
        dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_boolean | dw::DW_ATE_UTF => {
            integer(size, false)
        }
        _ => None,
    }
}

fn integer(size: u64, signed: bool) -> Option<Numeric> {
    (1..=16).contains(&size).then(|| Numeric::Integer { bits: size as u8 * 8, signed })
}

fn float_format(die: &Die<'_>, size: u64) -> Option<Numeric> {
    match size {
        4 => Some(Numeric::Single),
        8 => Some(Numeric::Double),
        16 if die.name()?.contains("128") => Some(Numeric::Quadruple),
        16 => Some(Numeric::Extended),
        _ => None,
    }
}

fn base_kind(die: &Die<'_>, is_byte: bool) -> Option<TypeKind> {
    let AttributeValue::Encoding(encoding) = die.attribute(dw::DW_AT_encoding)? else {
        return None;
    };
    let (name, size) = (die.name().unwrap_or_default(), die.unsigned(dw::DW_AT_byte_size)?);
    if size == 0 {
        return Some(TypeKind::Record(RecordType::default()));
    }
    // Debug info does not give the width, and so does not say which bit is the sign.
    if name.contains("_BitInt") || name.contains("_ExtInt") {
        return None;
    }
    if is_complex(die) {
        let part = Type::number(float_format(die, size / 2)?);
        let part = if is_big_endian(die) { part.big_endian() } else { part };
        let fields = vec![Field::new("real", part.clone(), 0), Field::new("imag", part, size / 2)];
        return Some(TypeKind::Record(RecordType {
            fields,
            is_complex: true,
            ..RecordType::default()
        }));
    }
    let numeric = base_numeric(die)?;
    Some(match encoding {
        dw::DW_ATE_boolean => TypeKind::Bool,
        dw::DW_ATE_signed_char | dw::DW_ATE_unsigned_char if !is_byte => {
            TypeKind::Character { numeric, plain: name == "char" }
        }
        _ if encoding == dw::DW_ATE_UTF || name == "wchar_t" => {
            TypeKind::Character { numeric, plain: true }
        }
        _ => TypeKind::Number(numeric),
    })
}

fn constant(die: &Die<'_>, name: gimli::DwAt) -> Option<u128> {
    let bytes = constant_bytes(die, name)?;
    Some(bytes.iter().take(16).rfold(0, |value, &byte| value << 8 | u128::from(byte)))
}

fn enumeration(die: &Die<'_>, size: u64) -> Option<TypeKind> {
    let read =
        |item: &Die<'_>| Some((item.name()?.into_owned(), constant(item, dw::DW_AT_const_value)?));
    let mut enumerators: Vec<_> =
        die.children(&[dw::DW_TAG_enumerator]).iter().filter_map(read).collect();
    let stated = die.follow(dw::DW_AT_type).and_then(|base| base_numeric(&underlying(base)??));
    let any_negative = enumerators.iter().any(|&(_, value)| (value as i128) < 0);
    let numeric = stated.or_else(|| integer(size, any_negative))?;
    enumerators.iter_mut().for_each(|(_, value)| *value = low_bits(*value, numeric.bits()));
    Some(TypeKind::Enumeration { numeric, enumerators })
}

pub(super) fn dimensions(array: &Die<'_>) -> Vec<Length> {
    let length = |subrange: &Die<'_>| {
        let bounds = [(dw::DW_AT_count, 0), (dw::DW_AT_upper_bound, 1)];
        let Some((name, extra)) = bounds.into_iter().find(|(name, _)| subrange.has(*name)) else {
            return Length::Unknown;
        };
        match subrange.entry.attr_value_raw(name) {
            Some(AttributeValue::Sdata(bound)) => {
                Length::Fixed(bound.saturating_add(extra).max(0) as u64)
            }
            other => match other.and_then(|value| value.udata_value()) {
                Some(bound) => Length::Fixed(bound.wrapping_add(extra as u64)),
                None => Length::Variable(subrange.id()),
            },
        }
    };
    array.children(&[dw::DW_TAG_subrange_type]).iter().map(length).collect()
}

fn array(origin: &TypeOrigin, die: &Die<'_>) -> TypeKind {
    let lengths = dimensions(die);
    let dimensions_skipped = origin.dimensions_skipped + 1;
    let element = if dimensions_skipped < lengths.len() {
        Type::at_origin(TypeOrigin {
            module: origin.module.clone(),
            die: die.id(),
            dimensions_skipped,
        })
    } else {
        Type::of(&origin.module, die)
    };
    TypeKind::Array {
        element,
        length: lengths.get(origin.dimensions_skipped).copied().unwrap_or(Length::Unknown),
    }
}

fn record(module: &Arc<Module>, die: &Die<'_>) -> RecordType {
    let convention = die.attribute(dw::DW_AT_calling_convention);
    let mut record = RecordType {
        is_union: die.tag() == dw::DW_TAG_union_type,
        is_passed_by_reference: convention
            == Some(AttributeValue::CallingConvention(dw::DW_CC_pass_by_reference)),
        states_how_it_is_passed: convention.is_some(),
        ..RecordType::default()
    };
    let tags = [
        dw::DW_TAG_member,
        dw::DW_TAG_inheritance,
        dw::DW_TAG_template_type_parameter,
        dw::DW_TAG_variant_part,
        dw::DW_TAG_subprogram,
    ];
    let (mut methods, mut has_big_endian_member) = (Vec::new(), false);
    for child in die.children(&tags) {
        match child.tag() {
            dw::DW_TAG_template_type_parameter => {
                record.type_arguments.push(Type::of(module, &child))
            }
            dw::DW_TAG_variant_part => read_variants(module, &child, &mut record),
            dw::DW_TAG_subprogram => methods.push(child),
            _ if child.has(dw::DW_AT_declaration) => {}
            _ => {
                has_big_endian_member |=
                    child.follow(dw::DW_AT_type).is_some_and(|it| is_big_endian(&it));
                record.fields.extend(field(module, &child));
            }
        }
    }
    // gcc does not state the convention.
    if convention.is_none() && die.unit.language() == Language::Cpp {
        let is_nontrivial = is_nontrivial_to_copy(&methods, die);
        record.is_passed_by_reference = is_nontrivial == Some(true);
        record.may_be_passed_by_reference = is_nontrivial.is_none();
    }
    // Before version 14, it marks all the scalars of a big-endian struct but its enumerations.
    if has_big_endian_member {
        let is_enumeration = |it: &&mut Field| matches!(it.ty.kind(), TypeKind::Enumeration { .. });
        record.fields.iter_mut().filter(is_enumeration).for_each(|it| it.ty = it.ty.big_endian());
    }
    record
}

/// Whether a class has a virtual method, or a destructor or a copy or move constructor that the
/// user wrote, or can be neither copied nor moved. `None` if that hangs on whether the further
/// parameters of a constructor have defaults, which debug info does not say.
fn is_nontrivial_to_copy(methods: &[Die<'_>], class: &Die<'_>) -> Option<bool> {
    // The tag of the reference that the method takes first, and whether it takes no more.
    let takes_own_class = |method: &Die<'_>| {
        let parameters = method.children(&[dw::DW_TAG_formal_parameter]);
        let mut written = parameters.iter().filter(|it| !it.has(dw::DW_AT_artificial));
        let reference = underlying(written.next()?.follow(dw::DW_AT_type)?)??;
        let target = underlying(reference.follow(dw::DW_AT_type)?)??;
        let is_it = reference.tag() != dw::DW_TAG_pointer_type && target.id() == class.id();
        is_it.then(|| (reference.tag(), written.next().is_none()))
    };
    let class_name = class.name().unwrap_or_default();
    let (mut can_be_copied, mut declares_copying, mut may_copy) = (false, false, false);
    for method in methods {
        let name = method.string(dw::DW_AT_name).unwrap_or_default();
        let is_constructor = crate::demangle::stem(&class_name) == name;
        let taken =
            (is_constructor || name == "operator=").then(|| takes_own_class(method)).flatten();
        let copies = is_constructor && matches!(taken, Some((_, true)));
        let (is_deleted, is_implicit) =
            (method.has(dw::DW_AT_deleted), method.has(dw::DW_AT_artificial));
        let is_written =
            !is_implicit && !is_deleted && method.unsigned(dw::DW_AT_defaulted) != Some(1);
        if method.has(dw::DW_AT_virtuality) || is_written && (copies || name.starts_with('~')) {
            return Some(true);
        }
        let moves = taken == Some((dw::DW_TAG_rvalue_reference_type, true));
        declares_copying |= copies || moves && !is_implicit;
        can_be_copied |= copies && !is_deleted;
        may_copy |= is_constructor && matches!(taken, Some((_, false)));
    }
    (!may_copy).then_some(declares_copying && !can_be_copied)
}

fn read_variants(module: &Arc<Module>, part: &Die<'_>, record: &mut RecordType) {
    record.discriminant = part.follow(dw::DW_AT_discr).and_then(|member| field(module, &member));
    for variant in part.children(&[dw::DW_TAG_variant]) {
        let discriminant = constant(&variant, dw::DW_AT_discr_value);
        let Some(member) = variant.children(&[dw::DW_TAG_member]).into_iter().next() else {
            continue;
        };
        let line = member.unsigned(dw::DW_AT_decl_line);
        record.variants.extend(field(module, &member).map(|field| EnumVariant {
            discriminant,
            line,
            field,
        }));
    }
    record.has_no_values = record.variants.is_empty();
}

fn field(module: &Arc<Module>, die: &Die<'_>) -> Option<Field> {
    let ty = Type::of(module, die);
    let bit_width = die.unsigned(dw::DW_AT_bit_size).map(|bits| bits.clamp(1, 128) as u8);
    let location = die.entry.attr(dw::DW_AT_data_member_location);
    let position = match location.and_then(|location| location.exprloc_value()) {
        Some(expression) => {
            let translator =
                LocationTranslator { surroundings: &LoadBias(0), unit: Some(&die.unit) };
            FieldPosition::Computed(translator.value(expression.0, 1))
        }
        None => {
            let start =
                location.map_or(Some(0), |location| location.udata_value())?.wrapping_mul(8);
            // The older attribute counts from the most significant end of a storage unit.
            let inside = match constant(die, dw::DW_AT_bit_offset) {
                Some(from_top) => (die.unsigned(dw::DW_AT_byte_size)?.wrapping_mul(8))
                    .wrapping_sub(from_top as u64)
                    .wrapping_sub(bit_width?.into()),
                None => die.unsigned(dw::DW_AT_data_bit_offset).unwrap_or(0),
            };
            FieldPosition::Bits(start.wrapping_add(inside))
        }
    };
    Some(Field {
        name: die.name().unwrap_or_default().into_owned(),
        ty,
        position,
        bit_width,
        is_base: die.tag() == dw::DW_TAG_inheritance,
        is_artificial: die.has(dw::DW_AT_artificial),
    })
}
