//! A typed object and the ways into it: fields, elements, targets and variants.
//!
//! These only build code. Both the expression compiler and the value printer navigate with them,
//! the printer starting from places that it has already frozen.

use crate::machine::{BinaryOperator, ComparisonOperator, Numeric, Operations};
use crate::storage::{PieceSource, Storage};
use crate::types::{EnumVariant, Field, FieldPosition, Length, PointerKind, Type, TypeKind};
use crate::{NoValue, Target};

const MOST_BASES: usize = 256;

#[derive(Debug, Clone)]
pub struct Operand {
    pub ty: Type,
    pub place: Storage,
    pub bit_width: Option<u8>,
    /// The length of an array whose type does not give it.
    pub length: Option<Operations>,
    /// A pointer or a reference led to it, so it may be the base of a larger object.
    pub is_referent: bool,
}

impl Operand {
    pub fn new(ty: Type, place: impl Into<Storage>) -> Operand {
        Operand { ty, place: place.into(), bit_width: None, length: None, is_referent: false }
    }

    pub fn computed(ty: Type, value: Operations) -> Operand {
        Operand::new(ty, PieceSource::Computed(value))
    }

    pub fn at(ty: Type, address: Operations) -> Operand {
        let whole = Operand::new(ty, PieceSource::Memory(address));
        if whole.ty.shape().is_big_endian { whole.part(&whole.ty, 0, None) } else { whole }
    }

    /// The same bits as another type.
    pub fn retyped(&self, ty: Type) -> Operand {
        Operand::new(ty, self.place.clone())
    }

    pub fn freeze(&self, target: &dyn Target) -> Operand {
        let freeze = |code: &Operations| {
            code.run(target).map_or_else(Operations::fail, Operations::constant)
        };
        let length = self.length.as_ref().map(freeze);
        Operand {
            ty: self.ty.clone(),
            place: self.place.freeze(target),
            bit_width: self.bit_width,
            length,
            is_referent: self.is_referent,
        }
    }

    /// Code for a scalar's bits, in the format of its type.
    pub fn load(&self) -> Option<Operations> {
        let numeric = self.ty.numeric()?;
        let Some(bits) = self.bit_width else { return Some(self.place.load(numeric.bits())) };
        let narrow = Numeric::Integer { bits, signed: numeric.is_signed() };
        Some(self.place.load(bits.into()).convert(narrow, numeric))
    }

    /// Code for a scalar, converted as C would.
    pub fn load_as(&self, format: Numeric) -> Option<Operations> {
        Some(self.load()?.convert(self.ty.numeric()?, format))
    }

    /// Code for the 64-bit word at an offset.
    pub fn word_at(&self, byte_offset: u64) -> Operations {
        self.place.slice(byte_offset * 8, 64).load(64)
    }

    fn part(&self, ty: &Type, bit_offset: u64, bit_width: Option<u8>) -> Operand {
        let whole = ty.size().map_or(u32::MAX.into(), |size| size.saturating_mul(8));
        let length = bit_width.map_or(whole, u64::from);
        let place = match ty.shape().is_big_endian {
            true => self.place.big_endian_slice(bit_offset, length),
            false => self.place.slice(bit_offset, length),
        };
        Operand { bit_width, ..Operand::new(ty.clone(), place) }
    }

    pub fn field(&self, field: &Field) -> Operand {
        match (&field.position, self.place.address()) {
            (FieldPosition::Bits(offset), _) => self.part(&field.ty, *offset, field.bit_width),
            (FieldPosition::Computed(code), Some(address)) => {
                Operand::at(field.ty.clone(), address.then(code.clone()))
            }
            (FieldPosition::Computed(_), None) => {
                Operand::new(field.ty.clone(), PieceSource::Missing(NoValue::OptimizedOut))
            }
        }
    }

    /// The field of that name, looking into base classes and anonymous members too.
    pub fn member(&self, name: &str) -> Option<Operand> {
        let mut pending = vec![self.clone()];
        for _ in 0..MOST_BASES {
            let object = pending.pop()?;
            let fields = object.ty.record().map_or(&[][..], |record| &record.fields);
            let is_named = |field: &&Field| field.name == name || field.tuple_index() == Some(name);
            if let Some(field) = fields.iter().find(is_named) {
                return Some(object.field(field));
            }
            let unnamed = fields.iter().filter(|field| field.name.is_empty()).take(MOST_BASES);
            pending.extend(
                unnamed.map(|field| object.field(field)).collect::<Vec<_>>().into_iter().rev(),
            );
        }
        None
    }

    /// Follows member names separated by dots.
    pub fn path(&self, names: &str) -> Option<Operand> {
        names.split('.').try_fold(self.clone(), |object, name| object.member(name))
    }

    /// What a pointer or reference points to.
    pub fn target(&self) -> Option<Operand> {
        let TypeKind::Pointer { target, .. } = self.ty.kind() else { return None };
        Some(match self.place.source() {
            Some(PieceSource::PointerTo(place)) => {
                Operand::new(target.clone(), Storage::clone(place))
            }
            _ => Operand { is_referent: true, ..Operand::at(target.clone(), self.load()?) },
        })
    }

    /// A C++ reference's target, or else the operand itself.
    pub fn without_reference(self) -> Operand {
        match self.ty.kind() {
            TypeKind::Pointer { kind: PointerKind::CppReference, .. } => {
                self.target().unwrap_or(self)
            }
            _ => self,
        }
    }

    pub fn array_length(&self) -> Option<Operations> {
        match self.ty.kind() {
            TypeKind::Array { length: Length::Fixed(length), .. } => {
                Some(Operations::constant(*length))
            }
            _ => self.length.clone(),
        }
    }

    /// An array's element. Outside memory, the index must be a constant.
    pub fn element(&self, index: Operations) -> Option<Operand> {
        let TypeKind::Array { element, .. } = self.ty.kind() else { return None };
        let size = element.size()?;
        Some(match self.place.address() {
            Some(start) => {
                let distance = index.word(BinaryOperator::Multiply, Operations::constant(size));
                Operand::at(element.clone(), start.word(BinaryOperator::Add, distance))
            }
            None => {
                let offset = (index.as_constant()? as u64).saturating_mul(size.saturating_mul(8));
                self.part(element, offset, None)
            }
        })
    }

    /// Code for whether a Rust enum holds its variant of that index.
    pub fn holds_variant(&self, index: usize) -> Option<Operations> {
        let record = self.ty.record()?;
        let Some(tag) = record.discriminant.as_ref().map(|field| self.field(field)) else {
            // There is no tag when only one variant can exist, as in `Result<Infallible, E>`.
            let is_impossible = |field: &Field| {
                field.ty.name() == "!" || field.ty.record().is_some_and(|inner| inner.has_no_values)
            };
            let can_exist = |variant: &EnumVariant| {
                variant
                    .field
                    .ty
                    .record()
                    .is_some_and(|inner| !inner.fields.iter().any(is_impossible))
            };
            let first = record.variants.iter().position(can_exist).unwrap_or(0);
            return Some(Operations::constant(index == first));
        };
        let numeric = tag.ty.numeric()?;
        let test = |comparison, value| {
            Some(tag.load()?.compare(comparison, numeric, Operations::constant(value)))
        };
        if let Some(value) = record.variants.get(index)?.discriminant {
            return test(ComparisonOperator::Equal, value);
        }
        let mut others = record.variants.iter().filter_map(|variant| variant.discriminant);
        others.try_fold(Operations::constant(true), |all, value| {
            Some(all.word(BinaryOperator::And, test(ComparisonOperator::NotEqual, value)?))
        })
    }

    /// The index of the variant that a Rust enum holds now.
    pub fn held_variant(&self, target: &dyn Target) -> Result<usize, NoValue> {
        for index in 0..self.ty.record().map_or(0, |record| record.variants.len()) {
            if self.holds_variant(index).ok_or(NoValue::Damaged)?.run(target)? != 0 {
                return Ok(index);
            }
        }
        Err(NoValue::Damaged)
    }

    /// A variant's fields, which exist only while the enum holds it.
    pub fn variant(&self, index: usize) -> Option<Operand> {
        let mut fields = self.field(&self.ty.record()?.variants.get(index)?.field);
        fields.place = fields.place.guarded(self.holds_variant(index)?, NoValue::WrongVariant);
        Some(fields)
    }
}
