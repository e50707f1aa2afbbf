//! What the types of the standard libraries mean, as opposed to how they are built.
//!
//! A type is recognised by its name and then taken apart by its field names. If a library version
//! has other fields, there is no view, and the value shows as the plain struct that it is.

mod cpp;
mod derived_object;
mod flushers;
mod go;
mod libcxx;
mod libstdcxx;
mod rust;
mod trait_object;

use crate::machine::{
    BinaryOperator, BytecodeOperation, ContainerLayout, ContainerTraversal, Numeric, Operations,
};
use crate::operand::Operand;
use crate::types::{Type, TypeKind};
use crate::{Program, Target};
pub use derived_object::derived_object;
pub use flushers::{FlusherArgument, OutputFlusher};
pub use go::{interface_value, is_interface};
pub use trait_object::trait_object;

pub enum LibraryView {
    Text(Text),
    Container(Container),
    /// A wrapper that adds nothing worth seeing, such as a `Cell` or an `Rc`.
    Inner(Operand),
    /// A C++ smart pointer, as the raw pointer that it holds.
    Pointer(Operand),
    /// `std::optional`. The value's place fails unless `is_engaged`.
    Optional {
        is_engaged: Operations,
        value: Operand,
    },
    /// `std::variant`. The place of each alternative fails unless `index` is its own.
    Variant {
        index: Operations,
        alternatives: Vec<Operand>,
    },
}

pub struct Text {
    pub address: Operations,
    /// In units.
    pub length: Operations,
    pub unit: Type,
}

pub struct Container {
    pub layout: ContainerLayout,
    /// The four words that a walk starts from. The second is the number of elements.
    pub words: [Operations; 4],
    pub element: Type,
    /// Set for a map, whose elements are its values.
    pub key: Option<Type>,
    pub style: Style,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Sequence,
    Set,
    /// `std::vector<bool>`, whose walk yields addresses counted in bits.
    Bits,
}

pub fn view(object: &Operand) -> Option<LibraryView> {
    if object.ty.is_go() {
        return go::view(object);
    }
    object.ty.record()?;
    if object.ty.is_rust() { rust::view(object) } else { cpp::view(object) }
}

/// What an object stands for at this moment, if its type alone does not say.
pub fn actual_object(object: &Operand, program: &Program, target: &dyn Target) -> Option<Operand> {
    if let Some(LibraryView::Variant { index, alternatives }) = view(object) {
        return alternatives.into_iter().nth(index.run_for_word(target).ok()? as usize);
    }
    match is_interface(&object.ty) {
        true => interface_value(object, program, target).ok()?,
        false => trait_object(object, program, target)
            .or_else(|| derived_object(object, program, target)),
    }
}

/// A type's path without its arguments, or nothing if more follows them, as for a nested type.
fn template_name(ty: &Type) -> Option<&str> {
    let path = ty.shape().path.as_str();
    let last = *crate::demangle::components(path).last()?;
    let name = &path[..path.len() - last.len() + crate::demangle::stem(last).len()];
    (!name.contains('<')).then_some(name)
}

fn word(object: &Operand, path: &str) -> Option<Operations> {
    object.path(path)?.load_as(Numeric::WORD)
}

fn pointee(pointer: &Operand) -> Option<Type> {
    if let TypeKind::Pointer { target, .. } = pointer.ty.kind() {
        Some(target.clone())
    } else {
        None
    }
}

impl Container {
    fn new(
        walk: ContainerTraversal,
        element: &Type,
        start: Operations,
        length: Operations,
    ) -> Option<Container> {
        Some(Container {
            layout: ContainerLayout { walk, stride: element.size()?, key: 0, value: 0 },
            words: [start, length, Operations::constant(0u8), Operations::constant(0u8)],
            element: element.clone(),
            key: None,
            style: Style::Sequence,
        })
    }

    fn with_extra(mut self, first: Operations, second: Operations) -> Container {
        (self.words[2], self.words[3]) = (first, second);
        self
    }

    pub fn length(&self) -> Operations {
        self.words[1].clone()
    }

    /// Code that pushes all four words.
    pub fn start(&self) -> Operations {
        self.words.iter().cloned().fold(Operations::default(), Operations::then)
    }

    /// The element at an address that the walk gave.
    pub fn element_at(&self, address: Operations) -> Operand {
        if self.style != Style::Bits {
            return Operand::at(self.element.clone(), address);
        }
        let byte = address
            .clone()
            .word(BinaryOperator::ShiftRight, Operations::constant(3u8))
            .op(BytecodeOperation::Load(1));
        let bit = byte.word(
            BinaryOperator::ShiftRight,
            address.word(BinaryOperator::And, Operations::constant(7u8)),
        );
        Operand::computed(
            self.element.clone(),
            bit.word(BinaryOperator::And, Operations::constant(1u8)),
        )
    }
}
