//! What rustc does, which is not specified.
//!
//! A value that it sees as one or two scalars has a register for each. Any other travels as one
//! integer if it fits a register, and else behind a pointer. Which it is depends on `repr`
//! attributes that debug info leaves out, so some types have two possible answers.

use super::contents::{LARGEST_IN_REGISTERS, TypeContents, contents};
use super::{Class, Passing, ScalarPart};
use crate::types::{RecordType, Type};

pub struct Possible {
    pub as_scalars: Option<Passing>,
    pub as_bytes: Option<Passing>,
}

pub fn classify(ty: &Type) -> Option<Possible> {
    let size = ty.size()?;
    let as_bytes = Some(match size {
        0 => Passing::Registers(Vec::new()),
        1..=8 => Passing::Registers(vec![ScalarPart::new(0, size * 8, Class::Integer)]),
        _ => Passing::Pointer,
    });
    if size > LARGEST_IN_REGISTERS || size == 0 {
        return Some(Possible { as_scalars: None, as_bytes });
    }
    let contents = contents(ty)?;
    let parts = match contents.scalars[..] {
        _ if contents.has_array || contents.is_misaligned => None,
        [whole] if whole.length == 128 && whole.class == Class::Integer => {
            Some([0, 64].map(|offset| ScalarPart::new(offset, 64, whole.class)).to_vec())
        }
        [only] => Some(vec![only]),
        [first, second] if first.offset + first.length <= second.offset => {
            Some(vec![first, second])
        }
        _ => None,
    };
    let is_certain = parts.is_some() && has_plain_layout(ty, &contents);
    Some(Possible {
        as_scalars: parts.map(Passing::Registers),
        as_bytes: as_bytes.filter(|_| !is_certain),
    })
}

fn is_from_library(ty: &Type) -> bool {
    ["(", "&", "*", "core::", "alloc::", "std::"].iter().any(|it| ty.shape().path.starts_with(it))
}

fn sized_fields(record: &RecordType) -> usize {
    record.fields.iter().filter(|field| field.ty.size() != Some(0)).count()
}

/// Whether nothing in a value of one or two scalars can make rustc treat it as bytes.
fn has_plain_layout(whole: &Type, contents: &TypeContents<'_>) -> bool {
    let widest = contents.scalars.iter().map(|part| part.length / 8).max();
    let variants = Vec::from_iter(
        contents
            .records
            .iter()
            .filter_map(|ty| ty.record())
            .flat_map(|record| record.variants.iter().map(|variant| &variant.field.ty)),
    );
    let is_plain = |ty: &&Type| {
        let Some(record) = ty.record().filter(|_| ty.size() != Some(0)) else { return true };
        let has_data =
            |it: &&crate::types::EnumVariant| it.field.ty.record().map(sized_fields) != Some(0);
        let uses_niche = record.variants.iter().any(|variant| variant.discriminant.is_none());
        let is_variant = variants.iter().any(|variant| std::ptr::eq(*variant, *ty));
        let may_be_c_wrapper = sized_fields(record) == 1 && !is_variant && !is_from_library(ty);
        let shares_niche = uses_niche && record.variants.iter().filter(has_data).count() > 1;
        !(record.is_union || may_be_c_wrapper || shares_niche)
    };
    widest == Some(whole.alignment()) && contents.records.iter().all(is_plain)
}

/// Whether the type could be declared in C, so that `extern "C"` would take it without a warning.
pub fn is_like_c(ty: &Type) -> bool {
    let could_be_c = |ty: &&Type| {
        let Some(record) = ty.record() else { return true };
        let has_tag = record.discriminant.is_some()
            && record.variants.iter().all(|variant| variant.discriminant.is_some());
        let is_in_order = record.fields.iter().map(|field| field.byte_offset()).is_sorted();
        is_in_order && !(is_from_library(ty) && (has_tag || sized_fields(record) > 1))
    };
    contents(ty).is_none_or(|contents| contents.records.iter().all(could_be_c))
}
