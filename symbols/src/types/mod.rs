//! The types of C, C++, Rust and Go, reduced to what reading a value needs.
//!
//! A [`Type`] is a handle that reads its entry when first asked, and refers to other types by more
//! handles. So recursive types cost nothing, but code that descends through types must bound itself.

mod builtin;
mod name;
mod read;

use std::fmt;
use std::sync::{Arc, OnceLock};

use gimli::constants as dw;

use crate::Module;
use crate::dwarf::Language;
use crate::dwarf::die::{Die, DieId};
use crate::machine::{Numeric, Operations};
pub use read::base_numeric;

pub const DEEPEST_TYPE: usize = 32;
const MOST_TYPES: usize = 1024;

#[derive(Clone)]
pub struct Type(Arc<Lazy>);

struct Lazy {
    origin: Option<TypeOrigin>,
    name: OnceLock<String>,
    shape: OnceLock<TypeShape>,
}

struct TypeOrigin {
    module: Arc<Module>,
    die: DieId,
    /// One entry describes all of a C array's dimensions. This type is what lies after that many.
    dimensions_skipped: usize,
}

/// A type without its typedefs and qualifiers.
#[derive(Default)]
pub struct TypeShape {
    pub kind: TypeKind,
    /// Zero for arrays: see [`Type::size`].
    size: u64,
    alignment: Option<u64>,
    /// The qualified name of a record or enumeration.
    pub path: String,
    pub language: Language,
    /// An array that is a SIMD vector.
    pub is_vector: bool,
    /// A scalar whose most significant byte comes first in memory.
    pub is_big_endian: bool,
}

#[derive(Default)]
pub enum TypeKind {
    Void,
    Bool,
    Number(Numeric),
    /// A unit of text. `unsigned char` is not `plain`: it is as often a byte.
    Character {
        numeric: Numeric,
        plain: bool,
    },
    Enumeration {
        numeric: Numeric,
        enumerators: Vec<(String, u128)>,
    },
    Pointer {
        target: Type,
        kind: PointerKind,
    },
    Array {
        element: Type,
        length: Length,
    },
    Record(RecordType),
    Function,
    /// Declared but not defined, damaged, or of a kind that is not supported.
    #[default]
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PointerKind {
    Raw,
    /// Stands for its target everywhere.
    CppReference,
    /// A Rust reference or `Box`: a pointer that shows as its target.
    Borrow,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Fixed(u64),
    /// Computed at run time, as this subrange entry says.
    Variable(DieId),
    Unknown,
}

#[derive(Default)]
pub struct RecordType {
    pub fields: Vec<Field>,
    pub is_union: bool,
    /// A C++ class that is passed and returned through a hidden pointer.
    pub is_passed_by_reference: bool,
    pub may_be_passed_by_reference: bool,
    /// The compiler said which it is.
    pub states_how_it_is_passed: bool,
    /// C's `_Complex`.
    pub is_complex: bool,
    pub type_arguments: Vec<Type>,
    /// A Rust enum has these in place of fields.
    pub variants: Vec<EnumVariant>,
    pub discriminant: Option<Field>,
    /// A Rust enum without variants.
    pub has_no_values: bool,
}

#[derive(Clone)]
pub struct Field {
    /// Empty for a base class or an anonymous member.
    pub name: String,
    pub ty: Type,
    pub position: FieldPosition,
    pub bit_width: Option<u8>,
    pub is_base: bool,
    /// Added by the compiler, like the pointer to a virtual table.
    pub is_artificial: bool,
}

#[derive(Clone)]
pub enum FieldPosition {
    Bits(u64),
    /// A virtual base: code from the object's address to the base's.
    Computed(Operations),
}

pub struct EnumVariant {
    /// `None` for the variant that takes every value that no other does.
    pub discriminant: Option<u128>,
    /// For the state of a future, the line of its `await`.
    pub line: Option<u64>,
    pub field: Field,
}

impl fmt::Debug for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Type {
    pub fn described(module: &Arc<Module>, die: DieId) -> Type {
        Type::at_origin(TypeOrigin { module: module.clone(), die, dimensions_skipped: 0 })
    }

    fn at_origin(origin: TypeOrigin) -> Type {
        Type(Arc::new(Lazy { origin: Some(origin), name: OnceLock::new(), shape: OnceLock::new() }))
    }

    fn made(name: impl Into<String>, kind: TypeKind, size: u64) -> Type {
        let shape = TypeShape { kind, size, ..TypeShape::default() };
        Type(Arc::new(Lazy { origin: None, name: name.into().into(), shape: shape.into() }))
    }

    /// A number or an enumeration with its bytes the other way round. Any other type is as it is.
    fn big_endian(&self) -> Type {
        let kind = match self.kind() {
            TypeKind::Number(numeric) => TypeKind::Number(*numeric),
            TypeKind::Enumeration { numeric, enumerators } => {
                TypeKind::Enumeration { numeric: *numeric, enumerators: enumerators.clone() }
            }
            _ => return self.clone(),
        };
        let shape = TypeShape {
            kind,
            size: self.shape().size,
            is_big_endian: true,
            ..TypeShape::default()
        };
        Type(Arc::new(Lazy {
            origin: None,
            name: self.name().to_owned().into(),
            shape: shape.into(),
        }))
    }

    /// The type of a variable, a member or a function's result.
    pub fn of(module: &Arc<Module>, die: &Die<'_>) -> Type {
        let Some(typed) = die.inherited(dw::DW_AT_type) else { return Type::void() };
        match typed.attribute(dw::DW_AT_type).and_then(|value| typed.unit.reference(value)) {
            Some(id) => Type::described(module, id),
            None => Type::made("?", TypeKind::Unknown, 0),
        }
    }

    pub fn name(&self) -> &str {
        self.0.name.get_or_init(|| self.0.origin.as_ref().and_then(name::of).unwrap_or("?".into()))
    }

    pub fn shape(&self) -> &TypeShape {
        self.0
            .shape
            .get_or_init(|| self.0.origin.as_ref().and_then(read::shape).unwrap_or_default())
    }

    pub fn kind(&self) -> &TypeKind {
        &self.shape().kind
    }

    pub fn is_rust(&self) -> bool {
        self.shape().language == Language::Rust
    }

    pub fn is_go(&self) -> bool {
        self.shape().language == Language::Go
    }

    /// A record of the same name and size.
    pub fn with_fields(&self, fields: Vec<Field>) -> Type {
        let record = RecordType { fields, ..RecordType::default() };
        Type::made(self.name(), TypeKind::Record(record), self.shape().size)
    }

    /// One of its own, and not of a base.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.record()?.fields.iter().find(|field| field.name == name)
    }

    /// The entry that defines it, unless it is built in.
    pub fn entry(&self) -> Option<(&Arc<Module>, Die<'_>)> {
        let origin = self.0.origin.as_ref()?;
        Some((&origin.module, read::entry(origin)?))
    }

    pub fn is_atomic(&self) -> bool {
        self.0.origin.as_ref().is_some_and(read::is_atomic)
    }

    pub fn is_const(&self) -> bool {
        self.0.origin.as_ref().is_some_and(read::is_const)
    }

    pub fn is_rvalue_reference(&self) -> bool {
        self.entry().is_some_and(|(_, die)| die.tag() == dw::DW_TAG_rvalue_reference_type)
    }

    pub fn record(&self) -> Option<&RecordType> {
        if let TypeKind::Record(record) = self.kind() { Some(record) } else { None }
    }

    pub fn type_argument(&self, index: usize) -> Option<&Type> {
        self.record()?.type_arguments.get(index)
    }

    /// How a scalar's bits are read.
    pub fn numeric(&self) -> Option<Numeric> {
        match *self.kind() {
            TypeKind::Bool => Some(Numeric::Integer { bits: 8, signed: false }),
            TypeKind::Pointer { .. } => Some(Numeric::WORD),
            TypeKind::Number(numeric)
            | TypeKind::Character { numeric, .. }
            | TypeKind::Enumeration { numeric, .. } => Some(numeric),
            _ => None,
        }
    }

    /// In bytes, if it is known at compile time.
    pub fn size(&self) -> Option<u64> {
        let (mut ty, mut count) = (self, 1u64);
        for _ in 0..DEEPEST_TYPE {
            match ty.kind() {
                TypeKind::Array { element, length: Length::Fixed(length) } => {
                    (ty, count) = (element, count.checked_mul(*length)?);
                }
                TypeKind::Array { .. } | TypeKind::Unknown => return None,
                _ => return count.checked_mul(ty.shape().size),
            }
        }
        None
    }

    /// Where a base class lies in this one: `Some(None)` if that is known only at run time.
    pub fn base_offset(&self, base: &Type) -> Option<Option<u64>> {
        let mut pending = vec![(self, Some(0u64))];
        for _ in 0..MOST_TYPES {
            let (class, offset) = pending.pop()?;
            if class.shape().path == base.shape().path {
                return Some(offset);
            }
            let bases = class
                .record()?
                .fields
                .iter()
                .filter(|field| field.is_base && field.ty.record().is_some());
            pending.extend(bases.map(|field| {
                (
                    &field.ty,
                    offset.zip(field.byte_offset()).map(|(outer, inner)| outer.wrapping_add(inner)),
                )
            }));
        }
        None
    }

    pub fn alignment(&self) -> u64 {
        let (mut pending, mut greatest) = (vec![self], 1);
        for _ in 0..MOST_TYPES {
            let Some(shape) = pending.pop().map(Type::shape) else { break };
            match (&shape.kind, shape.alignment) {
                (_, Some(stated)) => greatest = greatest.max(stated),
                (TypeKind::Array { element, length: Length::Fixed(length) }, _)
                    if shape.is_vector =>
                {
                    greatest = greatest.max(length.saturating_mul(element.shape().size));
                }
                (TypeKind::Array { element, .. }, _) => pending.push(element),
                (TypeKind::Record(record), _) => {
                    pending.extend(record.fields.iter().take(MOST_TYPES).map(|field| &field.ty));
                }
                _ => greatest = greatest.max(shape.size.min(16)),
            }
        }
        greatest
    }
}

impl Field {
    pub fn new(name: &str, ty: Type, byte_offset: u64) -> Field {
        let position = FieldPosition::Bits(byte_offset.wrapping_mul(8));
        Field {
            name: name.to_owned(),
            ty,
            position,
            bit_width: None,
            is_base: false,
            is_artificial: false,
        }
    }

    pub fn byte_offset(&self) -> Option<u64> {
        if let FieldPosition::Bits(bits) = self.position { Some(bits / 8) } else { None }
    }

    /// `0` for what Rust's debug info calls `__0`.
    pub fn tuple_index(&self) -> Option<&str> {
        let digits = self.name.strip_prefix("__")?;
        digits.parse::<u32>().is_ok().then_some(digits)
    }
}
