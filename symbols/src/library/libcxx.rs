//! libc++'s strings, containers and smart pointers.
//!
//! The names of its fields change from release to release, but its ABI does not. So a size is mostly
//! read from where the ABI puts it, in a container whose whole size shows that it has no further state.

use super::cpp::{self, elements_between, nodes};
use super::{Container, LibraryView, Style, Text, pointee, word};
use crate::machine::{BinaryOperator, ContainerTraversal, Operations, TreeLinks};
use crate::operand::Operand;
use crate::types::Type;

/// The links and a flag. An element takes up the padding after that.
const TREE_NODE_HEADER: u64 = 25;
const TREE_LINKS: TreeLinks = TreeLinks { left: 0, right: 8, parent: 16 };
const LIST_NODE_HEADER: u64 = 16;
const HASH_NODE_HEADER: u64 = 16;
const DEQUE_BLOCK_BYTES: u64 = 4096;
const LEAST_IN_DEQUE_BLOCK: u64 = 16;

/// `name` is the template's, within `std::__1`.
pub fn view(object: &Operand, name: &str) -> Option<LibraryView> {
    let inner = |path: &str| object.path(path).map(LibraryView::Inner);
    let has_words = |count: u64| object.ty.size() == Some(8 * count);
    let word_at = |index: u64| object.word_at(8 * index);
    let container = match name {
        "basic_string" if has_words(3) => return string(object).map(LibraryView::Text),
        "basic_string_view" => {
            let unit = object.ty.type_argument(0)?.clone();
            return Some(LibraryView::Text(Text { address: word_at(0), length: word_at(1), unit }));
        }
        "array" => return inner("__elems_"),
        "stack" | "queue" | "priority_queue" => return inner("c"),
        "atomic" => return inner("__a_.__a_value"),
        "reference_wrapper" => return object.member("__f_")?.target().map(LibraryView::Inner),
        "__fs::filesystem::path" => return inner("__pn_"),
        "shared_ptr" | "weak_ptr" => return object.member("__ptr_").map(LibraryView::Pointer),
        "unique_ptr" => return cpp::owned_pointer(object, 0).map(LibraryView::Pointer),
        "optional" => {
            return Some(cpp::optional(word(object, "__engaged_")?, object.member("__val_")?));
        }
        "tuple" => return cpp::tuple(object, "std::__1::__tuple_leaf<"),
        "variant" => {
            let parts = object.member("__impl_").or_else(|| object.member("__impl"))?;
            let first = |rest: &Operand| rest.path("__head.__value");
            return cpp::variant(
                word(&parts, "__index")?,
                parts.member("__data")?,
                first,
                "__tail",
            );
        }
        "vector" => vector(object),
        "deque" if has_words(6) => {
            let element = object.ty.type_argument(0)?;
            let per_block =
                DEQUE_BLOCK_BYTES.checked_div(element.size()?)?.max(LEAST_IN_DEQUE_BLOCK);
            let blocks =
                Container::new(ContainerTraversal::Blocks, element, word_at(1), word_at(5))?;
            Some(blocks.with_extra(word_at(4), Operations::constant(per_block)))
        }
        "list" => nodes(
            object,
            name,
            ContainerTraversal::List(8),
            LIST_NODE_HEADER,
            word_at(1),
            word_at(2),
        ),
        "map" | "multimap" | "set" | "multiset" => {
            let tree = object.member("__tree_")?;
            let length = tree.member("__size_").or_else(|| tree.member("__pair3_"))?.word_at(0);
            nodes(
                object,
                name,
                ContainerTraversal::RedBlack(TREE_LINKS),
                TREE_NODE_HEADER,
                word_at(0),
                length,
            )
        }
        "unordered_map" | "unordered_multimap" | "unordered_set" | "unordered_multiset" => {
            let table = object.member("__table_")?;
            let either =
                |new, old| Some(table.member(new).or_else(|| table.member(old))?.word_at(0));
            let (first, length) = (either("__first_node_", "__p1_")?, either("__size_", "__p2_")?);
            nodes(object, name, ContainerTraversal::List(0), HASH_NODE_HEADER, first, length)
        }
        _ => None,
    };
    container.map(LibraryView::Container)
}

/// The lowest bit is set in a long one. A short one has its length in the rest of that byte, and then its text.
fn string(object: &Operand) -> Option<Text> {
    let (unit, one) = (cpp::unit_of(object)?, || Operations::constant(1u8));
    let first_byte = object.word_at(0).word(BinaryOperator::And, Operations::constant(0xffu8));
    let is_long = first_byte.clone().word(BinaryOperator::And, one());
    Some(Text {
        address: is_long
            .clone()
            .choose(object.word_at(16), object.place.address()?.offset(unit.size()?)),
        length: is_long
            .choose(object.word_at(8), first_byte.word(BinaryOperator::ShiftRight, one())),
        unit,
    })
}

fn vector(object: &Operand) -> Option<Container> {
    let start = object.member("__begin_")?;
    if object.ty.shape().path.starts_with("std::__1::vector<bool,") {
        let first_bit = start.load()?.word(BinaryOperator::Multiply, Operations::constant(8u8));
        let bits = Container::new(
            ContainerTraversal::Array,
            &Type::boolean(),
            first_bit,
            word(object, "__size_")?,
        )?;
        return Some(Container { style: Style::Bits, ..bits });
    }
    let element = pointee(&start)?;
    let length = elements_between(start.load()?, word(object, "__end_")?, &element)?;
    Container::new(ContainerTraversal::Array, &element, start.load()?, length)
}
