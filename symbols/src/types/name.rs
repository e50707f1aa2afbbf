//! A type's name as the source would spell it. Most entries have one; the rest are put together.

use gimli::constants as dw;

use super::{DEEPEST_TYPE, Length, TypeOrigin, read};
use crate::dwarf::Language;
use crate::dwarf::die::Die;

pub(super) fn of(origin: &TypeOrigin) -> Option<String> {
    Some(spell(origin.module.debug_info().die(origin.die), origin.dimensions_skipped, 0))
}

fn spell(die: Option<Die<'_>>, dimensions_skipped: usize, depth: usize) -> String {
    let Some(die) = die else { return "void".into() };
    let die = die.follow(dw::DW_AT_signature).unwrap_or(die);
    if depth > DEEPEST_TYPE {
        return "?".into();
    }
    let language = die.unit.language();
    let keyword = match die.tag() {
        dw::DW_TAG_structure_type | dw::DW_TAG_class_type => "struct ",
        dw::DW_TAG_union_type => "union ",
        dw::DW_TAG_enumeration_type => "enum ",
        _ => "",
    };
    match die.qualified_name() {
        Some(name) if language == Language::C => return format!("{keyword}{name}"),
        Some(name) => return name,
        None if !keyword.is_empty() => return format!("{keyword}{{...}}"),
        None => {}
    }
    let inner = spell(die.follow(dw::DW_AT_type), 0, depth + 1);
    let suffixed = |suffix: &str| match inner.strip_suffix("(...)") {
        Some(result) => format!("{result}({suffix})(...)"),
        None if inner.ends_with('*') => format!("{inner}{suffix}"),
        None => format!("{inner} {suffix}"),
    };
    let qualified =
        |word| if inner.ends_with('*') { suffixed(word) } else { format!("{word} {inner}") };
    match die.tag() {
        dw::DW_TAG_pointer_type | dw::DW_TAG_ptr_to_member_type => suffixed("*"),
        dw::DW_TAG_reference_type => suffixed("&"),
        dw::DW_TAG_rvalue_reference_type => suffixed("&&"),
        dw::DW_TAG_const_type if !inner.starts_with("const ") || inner.ends_with('*') => {
            qualified("const")
        }
        dw::DW_TAG_volatile_type => qualified("volatile"),
        dw::DW_TAG_subroutine_type => format!("{inner} (...)"),
        dw::DW_TAG_array_type => {
            let lengths = read::dimensions(&die).into_iter().skip(dimensions_skipped);
            let lengths = lengths.map(|length| match length {
                Length::Fixed(length) => length.to_string(),
                _ => String::new(),
            });
            match language {
                Language::Rust => format!("[{inner}; {}]", lengths.collect::<String>()),
                _ => suffixed(&lengths.map(|length| format!("[{length}]")).collect::<String>()),
            }
        }
        _ => inner,
    }
}
