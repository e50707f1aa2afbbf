//! Go's strings, slices, maps and interfaces.

use gimli::{AttributeValue, DwAt, constants as dw};
use rustc_hash::FxHashMap;

use super::{Container, LibraryView, Text, pointee, word};
use crate::dwarf::Language;
use crate::dwarf::die::DieId;
use crate::machine::{
    ComparisonOperator, ContainerTraversal, GoBuckets, GoGroups, Numeric, Operations,
};
use crate::operand::Operand;
use crate::types::{DEEPEST_TYPE, Length, Type, TypeKind};
use crate::{Address, Module, NoValue, Program, Target};

/// Attributes of Go's own: the type's `reflect.Kind`, and where the runtime describes it.
const KIND: DwAt = DwAt(0x2900);
const RUNTIME_TYPE: DwAt = DwAt(0x2904);
const SLICE: u64 = 23;
const STRING: u64 = 24;

pub fn view(object: &Operand) -> Option<LibraryView> {
    if let Some(header) = pointee(object) {
        return map(object, &header).map(LibraryView::Container);
    }
    match object.ty.record().and(object.ty.entry())?.1.unsigned(KIND)? {
        STRING => {
            let (address, length) = (word(object, "str")?, word(object, "len")?);
            Some(LibraryView::Text(Text { address, length, unit: Type::character() }))
        }
        SLICE => {
            let first = object.member("array")?;
            Container::new(
                ContainerTraversal::Array,
                &pointee(&first)?,
                first.load()?,
                word(object, "len")?,
            )
            .map(LibraryView::Container)
        }
        _ => None,
    }
}

fn element_of(array: &Type) -> Option<&Type> {
    if let TypeKind::Array { element, .. } = array.kind() { Some(element) } else { None }
}

fn target_of(pointer: &Type) -> Option<&Type> {
    if let TypeKind::Pointer { target, .. } = pointer.kind() { Some(target) } else { None }
}

/// A map is a pointer to its header, and a nil one is empty.
fn map(pointer: &Operand, header: &Type) -> Option<Container> {
    let (name, at) = (&header.shape().path, |ty: &Type, name| ty.field(name)?.byte_offset());
    let (walk, count, key, element, offsets, stride) = if name.starts_with("hash<") {
        let bucket = target_of(&header.field("buckets")?.ty)?;
        let (key, element) =
            (element_of(&bucket.field("keys")?.ty)?, element_of(&bucket.field("values")?.ty)?);
        let buckets = GoBuckets {
            flags: at(header, "flags")?,
            count_bits: at(header, "B")?,
            buckets: at(header, "buckets")?,
            old_buckets: at(header, "oldbuckets")?,
            bucket_size: bucket.size()?,
            overflow: at(bucket, "overflow")?,
            key_size: key.size()?,
        };
        let offsets = (at(bucket, "keys")?, at(bucket, "values")?);
        (ContainerTraversal::GoBuckets(buckets), "count", key, element, offsets, element.size()?)
    } else if name.starts_with("map<") {
        let table = target_of(target_of(&header.field("dirPtr")?.ty)?)?;
        let (list, list_offset) = (&table.field("groups")?.ty, at(table, "groups")?);
        let group = target_of(&list.field("data")?.ty)?;
        let (slot, first_slot) = (element_of(&group.field("slots")?.ty)?, at(group, "slots")?);
        let groups = GoGroups {
            directory: at(header, "dirPtr")?,
            directory_length: at(header, "dirLen")?,
            first_index: at(table, "index")?,
            groups: list_offset.checked_add(at(list, "data")?)?,
            last_group: list_offset.checked_add(at(list, "lengthMask")?)?,
            group_size: group.size()?,
        };
        let offsets =
            (first_slot.checked_add(at(slot, "key")?)?, first_slot.checked_add(at(slot, "elem")?)?);
        let (key, element) = (&slot.field("key")?.ty, &slot.field("elem")?.ty);
        (ContainerTraversal::GoGroups(groups), "used", key, element, offsets, slot.size()?)
    } else {
        return None;
    };
    let zero = || Operations::constant(0u8);
    let is_nil = pointer.load()?.compare(ComparisonOperator::Equal, Numeric::WORD, zero());
    let length = is_nil.choose(zero(), word(&pointer.target()?, count)?);
    let mut map = Container::new(walk, element, pointer.load()?, length)?;
    (map.layout.key, map.layout.value, map.layout.stride) = (offsets.0, offsets.1, stride);
    Some(Container { key: Some(key.clone()), ..map })
}

pub fn is_interface(ty: &Type) -> bool {
    ty.is_go() && ["runtime.eface", "runtime.iface"].contains(&&*ty.shape().path)
}

/// What an interface holds: `Ok(None)` if it is nil.
pub fn interface_value(
    object: &Operand,
    program: &Program,
    target: &dyn Target,
) -> Result<Option<Operand>, NoValue> {
    let mut description = object.word_at(0).run_for_word(target)?;
    if description == 0 {
        return Ok(None);
    }
    if object.member("tab").is_some() {
        description = crate::target::read_word(target, description, 8)?;
    }
    // A type that `reflect` made has no debug info.
    let ty = described_type(program, Address(description)).ok_or(NoValue::UnknownSize)?;
    Ok(Some(match is_one_pointer(&ty) {
        true => Operand::new(ty, object.place.slice(64, 64)),
        false => Operand::at(ty, object.word_at(8)),
    }))
}

/// Such a value is in the interface itself, and any other behind a pointer.
fn is_one_pointer(ty: &Type) -> bool {
    let inside = |ty: &Type| match ty.kind() {
        TypeKind::Array { element, length: Length::Fixed(1) } => Some(element.clone()),
        _ => Some(ty.record()?.fields.iter().find(|field| field.ty.size() == Some(8))?.ty.clone()),
    };
    let mut layers = std::iter::successors(Some(ty.clone()), inside).take(DEEPEST_TYPE);
    ty.size() == Some(8) && layers.any(|layer| target_of(&layer).is_some())
}

fn described_type(program: &Program, description: Address) -> Option<Type> {
    let (loaded, address) = program.module_at(description)?;
    let module = &loaded.module;
    let types = module.debug_info().go_types.get_or_init(|| list_types(module));
    Some(Type::described(module, *types.get(&address.0)?))
}

/// By the address of each one's description. Debug info gives that, or its distance from the first.
fn list_types(module: &Module) -> FxHashMap<u64, DieId> {
    let symbols = module.data_symbols().iter().chain(module.function_symbols());
    let first = symbols
        .into_iter()
        .find(|it| it.linkage_name() == "runtime.types")
        .map_or(0, |it| it.address.0);
    let tags = [
        dw::DW_TAG_array_type,
        dw::DW_TAG_base_type,
        dw::DW_TAG_pointer_type,
        dw::DW_TAG_structure_type,
        dw::DW_TAG_subroutine_type,
        dw::DW_TAG_typedef,
    ];
    let info = module.debug_info();
    let units = info.unit_indexes().filter(|&unit| info.unit(unit).language == Language::Go);
    let all = units.filter_map(|unit| info.root(unit)).flat_map(|root| root.children(&tags));
    let described = all.filter_map(|die| match die.attribute(RUNTIME_TYPE)? {
        AttributeValue::Addr(place @ 1..) => {
            Some((if place < first { first + place } else { place }, die.id()))
        }
        _ => None,
    });
    described.collect()
}
