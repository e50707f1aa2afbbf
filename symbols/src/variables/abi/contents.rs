//! A small value taken apart into its scalars, which is all that a convention looks at.

use super::{Class, ScalarPart};
use crate::machine::Numeric;
use crate::types::{FieldPosition, Length, RecordType, Type, TypeKind};

const MOST_PARTS: usize = 1024;
/// No convention passes more in registers, but for a complex `long double` and wide vectors.
pub const LARGEST_IN_REGISTERS: u64 = 16;

#[derive(Default)]
pub struct TypeContents<'a> {
    /// Sorted. Those of a union or an enum may overlap. A SIMD vector counts as one.
    pub scalars: Vec<ScalarPart>,
    /// The value itself if it is one, and all those within it.
    pub records: Vec<&'a Type>,
    pub has_array: bool,
    /// A C++ object that may not be moved by copying its bytes.
    pub is_pinned: bool,
    pub is_misaligned: bool,
}

/// `None` if a part's type is not known.
pub fn contents(whole: &Type) -> Option<TypeContents<'_>> {
    let mut found = TypeContents::default();
    let mut pending = vec![(whole, 0u64, None, false)];
    let (mut is_settled, mut may_be_pinned) = (false, false);
    for _ in 0..MOST_PARTS {
        let Some((ty, offset, bit_width, is_flag)) = pending.pop() else {
            found.scalars.sort();
            found.scalars.dedup_by_key(|part| (part.offset, part.length, part.class));
            let is_in_doubt = may_be_pinned && whole.size()? <= LARGEST_IN_REGISTERS;
            return (!is_in_doubt).then_some(found);
        };
        let (length, class) = match ty.kind() {
            TypeKind::Record(record) => {
                // What the compiler states of a class holds whatever its members are like.
                if !is_settled {
                    let has_virtual_base =
                        record.fields.iter().any(|it| it.byte_offset().is_none());
                    found.is_pinned |= record.is_passed_by_reference || has_virtual_base;
                    may_be_pinned |= record.may_be_passed_by_reference;
                    is_settled = found.records.is_empty() && record.states_how_it_is_passed;
                }
                if found.is_pinned {
                    return Some(found);
                }
                found.records.push(ty);
                let variants = record.variants.iter().map(|variant| &variant.field);
                let fields = record.fields.iter().chain(variants).map(|field| (field, false));
                let tag = record.discriminant.iter().map(|tag| (tag, has_two_tags(record)));
                for (field, is_flag) in fields.chain(tag) {
                    let FieldPosition::Bits(at) = field.position else { return None };
                    pending.push((&field.ty, offset.checked_add(at)?, field.bit_width, is_flag));
                }
                continue;
            }
            TypeKind::Array { element, .. } if ty.shape().is_vector => {
                // Compilers disagree about the short ones, and wide ones depend on `-mavx`.
                let size = ty.size().filter(|&size| matches!(size, 8 | 16))?;
                (element.size()? < size).then_some((size * 8, Class::Vector))?
            }
            TypeKind::Array { element, length: Length::Fixed(length) } => {
                let size = element.size()?;
                found.has_array |= *length > 0;
                let is_large = ty.size()? > LARGEST_IN_REGISTERS;
                for index in 0..(*length).min(if is_large { 1 } else { LARGEST_IN_REGISTERS }) {
                    pending.push((element, offset.checked_add(index * size * 8)?, None, false));
                }
                continue;
            }
            _ => match ty.numeric()? {
                Numeric::Extended => (128, Class::X87),
                float if float.is_float() => (float.bits().into(), Class::Vector),
                integer => (bit_width.map_or(integer.bits().into(), u64::from), Class::Integer),
            },
        };
        found.is_misaligned |= bit_width.is_none() && offset % length.max(8) != 0;
        let is_flag = length == 8 && (is_flag || has_two_values(ty));
        found
            .scalars
            .push(ScalarPart { is_flag, ..ScalarPart::new(offset.min(1 << 32), length, class) });
    }
    // Only a value too large for registers has so many parts.
    (whole.size()? > LARGEST_IN_REGISTERS).then_some(found)
}

fn has_two_tags(record: &RecordType) -> bool {
    record.variants.iter().all(|variant| matches!(variant.discriminant, Some(0 | 1)))
}

fn has_two_values(ty: &Type) -> bool {
    match ty.kind() {
        TypeKind::Bool => true,
        TypeKind::Enumeration { enumerators, .. } => {
            enumerators.iter().all(|(_, value)| *value <= 1)
        }
        _ => false,
    }
}
