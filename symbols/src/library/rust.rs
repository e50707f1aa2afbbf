//! Rust's slices, strings, collections, cells and shared pointers.

use super::{Container, LibraryView, Style, Text, pointee, template_name, word};
use crate::machine::{BTreeNodes, ContainerLayout, ContainerTraversal, Operations};
use crate::operand::Operand;
use crate::types::Type;

const DEEPEST_WRAPPER: usize = 8;

pub fn view(object: &Operand) -> Option<LibraryView> {
    if let Some(pointer) = object.member("data_ptr").filter(|_| object.member("length").is_some()) {
        let name = &object.ty.shape().path;
        let prefixes = ["&mut ", "&", "*const ", "*mut ", "alloc::boxed::Box<"];
        if let Some(target) = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)) {
            return slice(target, &pointee(&pointer)?, pointer.load()?, word(object, "length")?);
        }
    }
    let (library, path) = template_name(&object.ty)?.split_once("::")?;
    if !["core", "alloc", "std", "hashbrown"].contains(&library) {
        return None;
    }
    let inner =
        |paths: &[&str]| paths.iter().find_map(|path| object.path(path)).map(LibraryView::Inner);
    let container = match (path.split("::").next()?, path.rsplit("::").next()?) {
        ("string", "String") => return text_in(&object.member("vec")?),
        ("ffi", "OsString") => return text_in(&object.path("inner.inner")?),
        ("path", "PathBuf") | ("ffi", "CString") => return inner(&["inner"]),
        ("rc" | "sync", "Rc" | "Arc") => return shared(object),
        ("cell", "Ref" | "RefMut") => {
            return first_pointer(&object.member("value")?)?.target().map(LibraryView::Inner);
        }
        ("cell", "Cell" | "RefCell" | "UnsafeCell") | ("mem", "ManuallyDrop") => {
            return inner(&["value"]);
        }
        ("sync", "Mutex" | "RwLock") => return inner(&["data"]),
        ("sync", "MutexGuard") => return inner(&["lock"]),
        ("sync", atomic) if atomic.starts_with("Atomic") => return inner(&["v", "p"]),
        ("ptr", "NonNull" | "Unique") | ("pin", "Pin") => return inner(&["pointer", "__pointer"]),
        ("num", "NonZero") => return inner(&["0.0"]),
        ("mem", "MaybeDangling") => return inner(&["0"]),
        ("sys", "Storage" | "EagerStorage") if path.contains("::eager::") => {
            return inner(&["val"]);
        }
        ("collections", "BinaryHeap") => return inner(&["data"]),
        ("collections", "HashMap" | "HashSet") => return inner(&["base"]),
        ("set", "HashSet") => as_set(hash_map(&object.member("map")?)?),
        ("map", "HashMap") => hash_map(object),
        ("collections", "BTreeSet") => as_set(btree_map(&object.member("map")?)?),
        ("collections", "BTreeMap") => btree_map(object),
        ("vec", "Vec") => buffer(object, ContainerTraversal::Array),
        ("collections", "VecDeque") => {
            let capacity =
                object.path("buf.inner.cap").or_else(|| object.path("buf.cap"))?.word_at(0);
            Some(
                buffer(object, ContainerTraversal::Ring)?
                    .with_extra(word(object, "head")?, capacity),
            )
        }
        _ => None,
    };
    container.map(LibraryView::Container)
}

/// What a pointer and a length mean, given a type name that starts with the unsized target's.
fn slice(
    target: &str,
    element: &Type,
    address: Operations,
    length: Operations,
) -> Option<LibraryView> {
    let target = target.split([',', '>']).next()?;
    match target.rsplit("::").next()? {
        _ if target.starts_with('[') => {
            Container::new(ContainerTraversal::Array, element, address, length)
                .map(LibraryView::Container)
        }
        "str" | "Path" | "OsStr" => {
            Some(LibraryView::Text(Text { address, length, unit: Type::character() }))
        }
        "CStr" => Some(LibraryView::Text(Text {
            address,
            length: length.offset(u64::MAX),
            unit: Type::character(),
        })),
        _ => None,
    }
}

/// The raw pointer inside `Unique`, `NonNull` and the like.
fn first_pointer(wrapper: &Operand) -> Option<Operand> {
    let inside =
        |object: &Operand| ["pointer", "data_ptr"].iter().find_map(|name| object.member(name));
    std::iter::successors(Some(wrapper.clone()), inside)
        .take(DEEPEST_WRAPPER)
        .find(|object| pointee(object).is_some())
}

fn buffer(object: &Operand, walk: ContainerTraversal) -> Option<Container> {
    let pointer = first_pointer(&object.path("buf.inner.ptr").or_else(|| object.path("buf.ptr"))?)?;
    Container::new(walk, object.ty.type_argument(0)?, pointer.load()?, word(object, "len")?)
}

fn text_in(bytes: &Operand) -> Option<LibraryView> {
    let [address, length, ..] = buffer(bytes, ContainerTraversal::Array)?.words;
    Some(LibraryView::Text(Text { address, length, unit: Type::character() }))
}

fn shared(object: &Operand) -> Option<LibraryView> {
    let counted = first_pointer(&object.member("ptr")?)?.target()?;
    let value = counted.member("value").or_else(|| counted.member("data"))?;
    match word(object, "ptr.pointer.length") {
        Some(length) => slice(
            object.ty.shape().path.split_once('<')?.1,
            &value.ty,
            value.place.address()?,
            length,
        ),
        None if object.ty.size() == Some(8) => Some(LibraryView::Inner(value)),
        None => None,
    }
}

fn as_set(mut map: Container) -> Option<Container> {
    map.layout.value = map.layout.key;
    map.element = map.key.take()?;
    if let ContainerTraversal::BTree(nodes) = &map.layout.walk {
        map.layout.stride = nodes.key_size;
    }
    Some(Container { style: Style::Set, ..map })
}

fn field_offset(ty: &Type, name: &str) -> Option<u64> {
    ty.field(name)?.byte_offset()
}

fn hash_map(object: &Operand) -> Option<Container> {
    let typed = object.member("table")?;
    let (pair, table) = (typed.ty.type_argument(0)?, typed.member("table")?);
    let [key, value] = &pair.record()?.fields[..] else { return None };
    let control = first_pointer(&table.member("ctrl")?)?.load()?;
    let map =
        Container::new(ContainerTraversal::Swiss, &value.ty, control, word(&table, "items")?)?;
    let layout = ContainerLayout {
        walk: ContainerTraversal::Swiss,
        stride: pair.size()?,
        key: key.byte_offset()?,
        value: value.byte_offset()?,
    };
    Some(
        Container { layout, key: Some(key.ty.clone()), ..map }
            .with_extra(word(&table, "bucket_mask")?, Operations::constant(0u8)),
    )
}

fn btree_map(object: &Operand) -> Option<Container> {
    let (key, value) = (object.ty.type_argument(0)?, object.ty.type_argument(1)?);
    // An empty map has no root, but then the walk never looks at it.
    let root = object.member("root")?;
    let some = root.ty.record()?.variants.iter().find(|variant| variant.field.name == "Some")?;
    let root = root.field(&some.field).member("0")?;
    let node = first_pointer(&root.member("node")?)?;
    let leaf = pointee(&node)?;
    let nodes = BTreeNodes {
        parent: field_offset(&leaf, "parent")?,
        index_in_parent: field_offset(&leaf, "parent_idx")?,
        length: field_offset(&leaf, "len")?,
        edges: leaf.size()?,
        key_size: key.size()?,
    };
    let mut map = Container::new(
        ContainerTraversal::BTree(nodes),
        value,
        node.load()?,
        word(object, "length")?,
    )?;
    (map.layout.key, map.layout.value) =
        (field_offset(&leaf, "keys")?, field_offset(&leaf, "vals")?);
    map.key = Some(key.clone());
    Some(map.with_extra(word(&root, "height")?, Operations::constant(0u8)))
}
