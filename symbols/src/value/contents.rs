//! What is inside a value at this moment: the one reading of it that printing and expanding share.

use std::ops::Range;

use crate::library::{self, Container, LibraryView, Style, Text};
use crate::machine::{ContainerCursor, Operations};
use crate::operand::Operand;
use crate::types::{Field, PointerKind, TypeKind};
use crate::{NoValue, Program, Target};

const MOST_WRAPPERS: usize = 16;

pub enum ValueContents {
    /// A number, a raw pointer, a function or something unknown.
    Scalar(Operand),
    SmartPointer(Operand),
    Text(Text),
    /// `variant` is the name that a Rust enum's fields go by, or that of a derived C++ class.
    Fields {
        object: Operand,
        variant: Option<String>,
    },
    Elements(Elements),
    /// It holds nothing, and its language has this word for that.
    Empty(&'static str),
}

pub struct Elements {
    pub object: Operand,
    /// Absent for a plain array.
    container: Option<Container>,
    pub length: u64,
}

pub struct Element {
    pub key: Option<Operand>,
    pub value: Operand,
}

/// Looks through references and wrappers.
pub fn contents(
    operand: &Operand,
    program: &Program,
    target: &dyn Target,
) -> Result<ValueContents, NoValue> {
    let mut object = operand.clone();
    for _ in 0..MOST_WRAPPERS {
        if let Some(fault) = object.place.fault().filter(|_| object.ty.size() != Some(0)) {
            return Err(fault);
        }
        let inner = match (object.ty.kind(), library::view(&object)) {
            (_, Some(LibraryView::Text(text))) => return Ok(ValueContents::Text(text)),
            (_, Some(LibraryView::Pointer(pointer))) => {
                return Ok(ValueContents::SmartPointer(pointer));
            }
            (_, Some(LibraryView::Container(container))) => {
                let length = container.length().run_for_word(target)?;
                return Ok(ValueContents::Elements(Elements {
                    object,
                    container: Some(container),
                    length,
                }));
            }
            (_, Some(LibraryView::Inner(inner))) => inner,
            (_, Some(LibraryView::Optional { is_engaged, value })) => {
                match is_engaged.run(target)? {
                    0 => return Ok(ValueContents::Empty("nullopt")),
                    _ => value,
                }
            }
            (_, Some(LibraryView::Variant { index, alternatives })) => {
                match alternatives.into_iter().nth(index.run_for_word(target)? as usize) {
                    Some(held) => held,
                    None => return Ok(ValueContents::Empty("valueless")),
                }
            }
            (TypeKind::Record(_), _) if library::is_interface(&object.ty) => {
                match library::interface_value(&object, program, target)? {
                    None => return Ok(ValueContents::Empty("nil")),
                    // What is behind it says far more than its address, as for an `error`.
                    Some(held) if held.target().is_some() && library::view(&held).is_none() => {
                        return Ok(ValueContents::SmartPointer(held.freeze(target)));
                    }
                    Some(held) => held,
                }
            }
            (
                TypeKind::Pointer { kind: PointerKind::CppReference | PointerKind::Borrow, .. },
                _,
            ) => object.target().ok_or(NoValue::Damaged)?,
            (TypeKind::Array { .. }, _) => {
                let Some(length) = object.array_length() else {
                    return Ok(ValueContents::Scalar(object));
                };
                let length = length.run_for_word(target)?;
                return Ok(ValueContents::Elements(Elements { object, container: None, length }));
            }
            (TypeKind::Record(record), _) if !record.variants.is_empty() => {
                let field = &record.variants[object.held_variant(target)?].field;
                return Ok(ValueContents::Fields {
                    object: object.field(field),
                    variant: Some(field.name.clone()),
                });
            }
            (TypeKind::Record(_), _) => match library::trait_object(&object, program, target) {
                Some(concrete) => concrete,
                None => {
                    let whole = library::derived_object(&object, program, target);
                    let variant = whole.as_ref().map(|it| it.ty.name().to_owned());
                    return Ok(ValueContents::Fields { object: whole.unwrap_or(object), variant });
                }
            },
            _ => return Ok(ValueContents::Scalar(object)),
        };
        object = inner.freeze(target);
    }
    Err(NoValue::TooMuchWork)
}

/// A record's fields, without empty base classes and the compiler's additions.
pub fn shown_fields(object: &Operand) -> Vec<&Field> {
    let is_empty = |field: &Field| field.ty.record().is_some_and(|record| record.fields.is_empty());
    let is_hidden = |field: &&Field| {
        field.is_artificial && field.name.starts_with("_vptr")
            || field.is_base && is_empty(field) && field.ty.size() == Some(1)
            || field.name.is_empty() && field.bit_width.is_some()
    };
    object
        .ty
        .record()
        .into_iter()
        .flat_map(|record| &record.fields)
        .filter(|field| !is_hidden(field))
        .collect()
}

pub fn field_label(field: &Field) -> String {
    match field.is_base {
        true => format!("<{}>", field.ty.name()),
        false => field.tuple_index().unwrap_or(&field.name).to_owned(),
    }
}

impl Elements {
    pub fn is_keyed(&self) -> bool {
        self.container
            .as_ref()
            .is_some_and(|container| container.key.is_some() || container.style == Style::Set)
    }

    /// Calls `visit` with each element in the range until it returns false.
    pub fn visit(
        &self,
        target: &dyn Target,
        range: Range<u64>,
        mut visit: impl FnMut(Element) -> bool,
    ) -> Result<(), NoValue> {
        let range = range.start..range.end.min(self.length);
        let Some(container) = &self.container else {
            for index in range {
                let value =
                    self.object.element(Operations::constant(index)).ok_or(NoValue::UnknownSize)?;
                if !visit(Element { key: None, value }) {
                    break;
                }
            }
            return Ok(());
        };
        let mut words = [0; 4];
        for (word, code) in words.iter_mut().zip(&container.words).filter(|_| !range.is_empty()) {
            *word = code.run_for_word(target)?;
        }
        let mut cursor = ContainerCursor::new(&container.layout, words);
        cursor.skip(target, range.start.min(words[1]))?;
        for _ in range {
            let Some(entry) = cursor.next(target)? else { break };
            let key =
                container.key.clone().map(|key| Operand::at(key, Operations::constant(entry.key)));
            if !visit(Element {
                key,
                value: container.element_at(Operations::constant(entry.value)),
            }) {
                break;
            }
        }
        Ok(())
    }
}
