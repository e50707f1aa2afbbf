//! libstdc++'s strings, containers and smart pointers.
//!
//! Node types are often missing from debug info, so their layout comes from the library's ABI.

use super::{Container, LibraryView, Style, Text, pointee, template_name, word};
use crate::NoValue;
use crate::machine::{BinaryOperator, ContainerTraversal, Numeric, Operations};
use crate::operand::Operand;
use crate::types::{Type, TypeKind};

const TREE_NODE_HEADER: u64 = 32;
const LIST_NODE_HEADER: u64 = 16;
const HASH_NODE_HEADER: u64 = 8;

pub fn view(object: &Operand) -> Option<LibraryView> {
    let name = template_name(&object.ty)?.strip_prefix("std::")?;
    let inner =
        |paths: &[&str]| paths.iter().find_map(|path| object.path(path)).map(LibraryView::Inner);
    let container = match name {
        "__cxx11::basic_string" => return string(object).map(LibraryView::Text),
        "basic_string_view" => {
            let unit = pointee(&object.member("_M_str")?)?;
            return Some(LibraryView::Text(Text {
                address: word(object, "_M_str")?,
                length: word(object, "_M_len")?,
                unit,
            }));
        }
        "array" => return inner(&["_M_elems"]),
        "stack" | "queue" | "priority_queue" => return inner(&["c"]),
        "atomic" => return inner(&["_M_i", "_M_base._M_i", "_M_b._M_p", "_M_fp"]),
        "reference_wrapper" => return object.member("_M_data")?.target().map(LibraryView::Inner),
        "filesystem::__cxx11::path" => return inner(&["_M_pathname"]),
        "shared_ptr" | "weak_ptr" => return object.member("_M_ptr").map(LibraryView::Pointer),
        "unique_ptr" => return unique_pointer(object).map(LibraryView::Pointer),
        "optional" => {
            let is_engaged = word(object, "_M_payload._M_engaged")?;
            let mut value = object.path("_M_payload._M_payload._M_value")?;
            value.place = value.place.guarded(is_engaged.clone(), NoValue::WrongVariant);
            return Some(LibraryView::Optional { is_engaged, value });
        }
        "vector" => vector(&object.member("_M_impl")?),
        "initializer_list" => {
            let element = pointee(&object.member("_M_array")?)?;
            Container::new(
                ContainerTraversal::Array,
                &element,
                word(object, "_M_array")?,
                word(object, "_M_len")?,
            )
        }
        "deque" => deque(&object.member("_M_impl")?),
        "__cxx11::list" => {
            let head = object.path("_M_impl._M_node")?;
            nodes(
                object,
                name,
                ContainerTraversal::List,
                LIST_NODE_HEADER,
                word(&head, "_M_next")?,
                word(&head, "_M_size")?,
            )
        }
        "map" | "multimap" | "set" | "multiset" => {
            let tree = object.path("_M_t._M_impl")?;
            let (first, length) =
                (word(&tree, "_M_header._M_left")?, word(&tree, "_M_node_count")?);
            nodes(object, name, ContainerTraversal::RedBlack, TREE_NODE_HEADER, first, length)
        }
        "unordered_map" | "unordered_multimap" | "unordered_set" | "unordered_multiset" => {
            let table = object.member("_M_h")?;
            let first = table.member("_M_before_begin")?.word_at(0);
            nodes(
                object,
                name,
                ContainerTraversal::List,
                HASH_NODE_HEADER,
                first,
                word(&table, "_M_element_count")?,
            )
        }
        _ => None,
    };
    container.map(LibraryView::Container)
}

fn string(object: &Operand) -> Option<Text> {
    let is_narrow = object.ty.shape().path.contains("basic_string<char,");
    let unit = if is_narrow { Type::character() } else { object.ty.type_argument(0)?.clone() };
    Some(Text { address: object.word_at(0), length: object.word_at(8), unit })
}

/// The pointer lies deep in a tuple, after the deleter if that has any state.
fn unique_pointer(object: &Operand) -> Option<Operand> {
    let owned = object.ty.type_argument(0)?;
    let target = if let TypeKind::Array { element, .. } = owned.kind() { element } else { owned };
    let offset = object.ty.size()?.checked_sub(8)?.checked_mul(8)?;
    Some(Operand::new(target.pointer(), object.place.slice(offset, 64)))
}

fn elements_between(first: Operations, last: Operations, element: &Type) -> Option<Operations> {
    Some(last.word(BinaryOperator::Subtract, first).binary(
        BinaryOperator::Divide,
        Numeric::LONG,
        Operations::constant(element.size()?),
    ))
}

fn vector(parts: &Operand) -> Option<Container> {
    let (start, finish) = (parts.member("_M_start")?, parts.member("_M_finish")?);
    if let Some(element) = pointee(&start) {
        let length = elements_between(start.load()?, finish.load()?, &element)?;
        return Container::new(ContainerTraversal::Array, &element, start.load()?, length);
    }
    let in_bits = |iterator: &Operand| {
        let whole_words =
            word(iterator, "_M_p")?.word(BinaryOperator::Multiply, Operations::constant(8u8));
        Some(whole_words.word(BinaryOperator::Add, word(iterator, "_M_offset")?))
    };
    let length = in_bits(&finish)?.word(BinaryOperator::Subtract, in_bits(&start)?);
    Some(Container {
        style: Style::Bits,
        ..Container::new(ContainerTraversal::Array, &Type::boolean(), in_bits(&start)?, length)?
    })
}

fn deque(parts: &Operand) -> Option<Container> {
    let (start, finish) = (parts.member("_M_start")?, parts.member("_M_finish")?);
    let element = pointee(&start.member("_M_cur")?)?;
    let span = |iterator, end| {
        elements_between(word(iterator, "_M_first")?, word(iterator, end)?, &element)
    };
    let (skipped, per_block) = (span(&start, "_M_cur")?, span(&start, "_M_last")?);
    let blocks =
        elements_between(word(&start, "_M_node")?, word(&finish, "_M_node")?, &element.pointer())?;
    let length = blocks
        .word(BinaryOperator::Multiply, per_block.clone())
        .word(BinaryOperator::Add, span(&finish, "_M_cur")?)
        .word(BinaryOperator::Subtract, skipped.clone());
    Some(
        Container::new(ContainerTraversal::Blocks, &element, word(&start, "_M_node")?, length)?
            .with_extra(skipped, per_block),
    )
}

/// A container whose nodes hold a header, then an element or a pair of key and value.
fn nodes(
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
