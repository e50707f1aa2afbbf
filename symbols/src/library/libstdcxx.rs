//! libstdc++'s strings, containers and smart pointers.
//!
//! Node types are often missing from debug info, so their layout comes from the library's ABI.

use super::cpp::{self, elements_between, nodes};
use super::{Container, LibraryView, Style, Text, pointee, word};
use crate::machine::{BinaryOperator, ContainerTraversal, Operations, TreeLinks};
use crate::operand::Operand;
use crate::types::Type;

const TREE_NODE_HEADER: u64 = 32;
const TREE_LINKS: TreeLinks = TreeLinks { parent: 8, left: 16, right: 24 };
const LIST_NODE_HEADER: u64 = 16;
const HASH_NODE_HEADER: u64 = 8;

/// `name` is the template's, within `std`.
pub fn view(object: &Operand, name: &str) -> Option<LibraryView> {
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
            let value = object.path("_M_payload._M_payload._M_value")?;
            return Some(cpp::optional(word(object, "_M_payload._M_engaged")?, value));
        }
        "tuple" => return cpp::tuple(object, "std::_Head_base<"),
        "variant" => {
            let first = |rest: &Operand| {
                let storage = rest.member("_M_first")?;
                Some(storage.retyped(storage.ty.type_argument(0)?.clone()))
            };
            return cpp::variant(
                word(object, "_M_index")?,
                object.member("_M_u")?,
                first,
                "_M_rest",
            );
        }
        "vector" => vector(&object.member("_M_impl")?),
        // libc++ has it outside its own namespace too.
        "initializer_list" => {
            let first = object.member("_M_array").or_else(|| object.member("__begin_"))?;
            Container::new(
                ContainerTraversal::Array,
                &pointee(&first)?,
                first.load()?,
                object.word_at(8),
            )
        }
        "deque" => deque(&object.member("_M_impl")?),
        "__cxx11::list" => {
            let head = object.path("_M_impl._M_node")?;
            nodes(
                object,
                name,
                ContainerTraversal::List(0),
                LIST_NODE_HEADER,
                word(&head, "_M_next")?,
                word(&head, "_M_size")?,
            )
        }
        "map" | "multimap" | "set" | "multiset" => {
            let tree = object.path("_M_t._M_impl")?;
            let (first, length) =
                (word(&tree, "_M_header._M_left")?, word(&tree, "_M_node_count")?);
            nodes(
                object,
                name,
                ContainerTraversal::RedBlack(TREE_LINKS),
                TREE_NODE_HEADER,
                first,
                length,
            )
        }
        "unordered_map" | "unordered_multimap" | "unordered_set" | "unordered_multiset" => {
            let table = object.member("_M_h")?;
            let first = table.member("_M_before_begin")?.word_at(0);
            nodes(
                object,
                name,
                ContainerTraversal::List(0),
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
    Some(Text {
        address: object.word_at(0),
        length: object.word_at(8),
        unit: cpp::unit_of(object)?,
    })
}

/// The pointer lies deep in a tuple, after the deleter if that has any state.
fn unique_pointer(object: &Operand) -> Option<Operand> {
    cpp::owned_pointer(object, object.ty.size()?.checked_sub(8)?)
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
