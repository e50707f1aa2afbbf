//! A typed value at one moment: its text, its parts and its place in memory.
//!
//! A [`Value`] has captured the registers that it needs but none of the memory. Use it with the
//! target that it came from, while that is still stopped at the same point.

mod contents;
mod difference;
mod float;
mod print;
mod printed;
mod text;

use std::ops::Range;

use crate::machine::{Operations, low_bits};
use crate::operand::Operand;
use crate::storage::PieceSource;
use crate::types::{PointerKind, TypeKind};
use crate::variables::VariableScope;
use crate::{Address, Frame, NoValue, Program, Target};
use contents::{ValueContents, contents, field_label, shown_fields};
pub use difference::{Difference, DifferingPart};
pub use printed::{Characters, Printed, PrintedKind};

/// How much of a value to print. What is left out shows as `...`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Format {
    /// Levels of nesting.
    pub depth: usize,
    /// Elements of each array or container.
    pub elements: usize,
    /// Characters of each string.
    pub text: usize,
    /// Bytes of output, after which no further part is begun.
    pub length: usize,
    /// Prints every pointer but null as `<pointer>`, so that two runs can be compared.
    pub hide_addresses: bool,
}

impl Default for Format {
    fn default() -> Format {
        Format { depth: 8, elements: 200, text: 1000, length: 4000, hide_addresses: false }
    }
}

impl Format {
    /// For a row of a table or a tree.
    pub fn brief() -> Format {
        Format { depth: 3, elements: 16, text: 80, length: 160, ..Format::default() }
    }
}

#[derive(Debug, Clone)]
pub struct Value(pub(crate) Operand);

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub is_parameter: bool,
    pub declared_line: Option<u32>,
    pub value: Value,
}

/// A field, an element, or what a pointer points to.
#[derive(Debug, Clone)]
pub struct Child {
    /// A field's name, `<Base>`, `[index]`, `[key]` or `*`. Empty for an anonymous member.
    pub label: String,
    pub kind: ChildKind,
    pub value: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChildKind {
    Field,
    /// A base class or an anonymous member, whose fields count as those of the whole.
    Unnamed,
    /// Of an array or a sequence, where its place is its index.
    Element,
    /// An element that has a key.
    Keyed,
    Pointee,
}

impl Program {
    /// A frame's parameters and then its locals, without the shadowed and the not yet declared.
    pub fn locals(&self, thread: &dyn Target, frame: &Frame) -> Vec<Variable> {
        let (scope, view) = (VariableScope::new(self, frame.point), self.view(thread, frame));
        let locals = scope.visible_locals().into_iter().filter_map(|local| {
            Some(Variable {
                name: local.name.to_string(),
                is_parameter: local.is_parameter(),
                declared_line: local.declared_line(),
                value: Value(scope.operand(local)?.freeze(&view)),
            })
        });
        locals.collect()
    }
}

impl Value {
    pub fn type_name(&self) -> &str {
        self.0.ty.name()
    }

    /// Why there is no value at all. Unreadable memory shows only when the value is read.
    pub fn fault(&self) -> Option<NoValue> {
        self.0.place.fault()
    }

    /// The bytes to watch, if the value is in memory. For a bit field, those that hold its bits.
    pub fn memory(&self) -> Option<Range<Address>> {
        let (address, first_bit) = self.0.place.first_byte()?;
        let start = address.as_constant()? as u64;
        let size = match (self.0.bit_width, self.0.ty.kind(), &self.0.length) {
            (Some(bits), _, _) => (first_bit + u64::from(bits)).div_ceil(8),
            (_, TypeKind::Array { element, .. }, Some(length)) => {
                element.size()?.checked_mul(length.as_constant()? as u64)?
            }
            _ => self.0.ty.size()?,
        };
        Some(Address(start)..Address(start.checked_add(size)?))
    }

    /// For a bit field, its bits in [`Self::memory`], counting from the lowest.
    pub fn bit_field(&self) -> Option<Range<u64>> {
        let (_, first_bit) = self.0.place.first_byte()?;
        Some(first_bit..first_bit + u64::from(self.0.bit_width?))
    }

    /// The bits of a number, enumerator or pointer, zero-extended. `None` for other types.
    pub fn bits(&self, target: &dyn Target) -> Option<Result<u128, NoValue>> {
        let width = self.0.ty.numeric()?.bits();
        Some(self.0.load()?.run(target).map(|raw| low_bits(raw, width)))
    }

    /// The value on one line. What cannot be read says why, in angle brackets.
    pub fn text(&self, program: &Program, target: &dyn Target, format: &Format) -> String {
        self.print(program, target, format).text
    }

    pub fn print(&self, program: &Program, target: &dyn Target, format: &Format) -> Printed {
        let mut printer = print::Printer { program, target, format, out: Printed::empty() };
        printer.value(&self.0, 0);
        printer.out
    }

    /// A number, character, truth value, enumerator or pointer, as the nearest double.
    pub fn to_f64(&self, target: &dyn Target) -> Option<f64> {
        let (numeric, bits) = (self.0.ty.numeric()?, self.bits(target)?.ok()?);
        Some(f64::from_bits(numeric.convert(crate::Numeric::Double, bits) as u64))
    }

    /// For an array of a one-byte character type: whether that is plain `char`, and so holds text.
    pub fn characters_are_text(&self) -> Option<bool> {
        let TypeKind::Array { element, .. } = self.0.ty.kind() else { return None };
        match element.kind() {
            TypeKind::Character { plain, .. } if element.size() == Some(1) => Some(*plain),
            _ => None,
        }
    }

    /// Whether its type is a raw pointer or a reference.
    pub fn is_pointer(&self) -> bool {
        matches!(self.0.ty.kind(), TypeKind::Pointer { .. })
    }

    /// Whether its type has C's `_Atomic`.
    pub fn is_atomic(&self) -> bool {
        self.0.ty.is_atomic()
    }

    pub fn is_enumeration(&self) -> bool {
        matches!(self.0.ty.kind(), TypeKind::Enumeration { .. })
    }

    /// Whether its type is a C++ reference, of either kind.
    pub fn is_cpp_reference(&self) -> bool {
        matches!(self.0.ty.kind(), TypeKind::Pointer { kind: PointerKind::CppReference, .. })
    }

    /// May be huge if the value is junk, so ask for the children a page at a time.
    pub fn child_count(&self, program: &Program, target: &dyn Target) -> u64 {
        match contents(&self.0, program, target) {
            Ok(ValueContents::Fields { object, .. }) => shown_fields(&object).len() as u64,
            Ok(ValueContents::Elements(elements)) => elements.length,
            Ok(ValueContents::Scalar(pointer) | ValueContents::SmartPointer(pointer)) => {
                pointee(&pointer, target).is_some().into()
            }
            _ => 0,
        }
    }

    /// The children in a range. Fewer come back if a container turns out to be damaged.
    pub fn children(
        &self,
        program: &Program,
        target: &dyn Target,
        range: Range<u64>,
    ) -> Vec<Child> {
        let child = |label, kind, operand: Operand| Child {
            label,
            kind,
            value: Value(operand.freeze(target)),
        };
        let mut children = Vec::new();
        match contents(&self.0, program, target) {
            Ok(ValueContents::Fields { object, .. }) => {
                let fields = shown_fields(&object)
                    .into_iter()
                    .take(range.end as usize)
                    .skip(range.start as usize);
                children.extend(fields.map(|field| {
                    let is_unnamed = field.is_base || field.name.is_empty();
                    let kind = if is_unnamed { ChildKind::Unnamed } else { ChildKind::Field };
                    child(field_label(field), kind, object.field(field))
                }));
            }
            Ok(ValueContents::Elements(elements)) => {
                let first = range.start;
                let _ = elements.visit(target, range, |element| {
                    let key =
                        element.key.map(|key| Value(key).text(program, target, &Format::brief()));
                    let kind = if key.is_some() { ChildKind::Keyed } else { ChildKind::Element };
                    let key = key.unwrap_or_else(|| (first + children.len() as u64).to_string());
                    children.push(child(format!("[{key}]"), kind, element.value));
                    true
                });
            }
            Ok(ValueContents::Scalar(pointer) | ValueContents::SmartPointer(pointer))
                if range.contains(&0) =>
            {
                children.extend(
                    pointee(&pointer, target)
                        .map(|pointee| child("*".into(), ChildKind::Pointee, pointee)),
                );
            }
            _ => {}
        }
        children
    }
}

/// What a pointer leads to, if there is anything to see there.
fn pointee(pointer: &Operand, target: &dyn Target) -> Option<Operand> {
    let pointee = pointer.target()?.freeze(target);
    let is_null = matches!(pointee.place.source(), Some(PieceSource::Memory(address)) if *address == Operations::constant(0u8));
    let is_opaque =
        matches!(pointee.ty.kind(), TypeKind::Void | TypeKind::Function | TypeKind::Unknown);
    (!is_null && !is_opaque && pointee.place.fault().is_none()).then_some(pointee)
}
