//! What is inside a value at this moment: the one reading of it that printing and expanding share.

use std::ops::Range;

use crate::library::{self, Container, Style, Text, View};
use crate::machine::{Code, Cursor};
use crate::operand::Operand;
use crate::types::{Field, Kind, PointerKind};
use crate::{Fault, Program, Target};

const MOST_WRAPPERS: usize = 16;

pub enum Contents {
    /// A number, a raw pointer, a function or something unknown.
    Scalar(Operand),
    SmartPointer(Operand),
    Text(Text),
    /// `variant` is the name that a Rust enum's fields go by.
    Fields {
        object: Operand,
        variant: Option<String>,
    },
    Elements(Elements),
    EmptyOptional,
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
) -> Result<Contents, Fault> {
    let mut object = operand.clone();
    for _ in 0..MOST_WRAPPERS {
        if let Some(fault) = object.place.fault().filter(|_| object.ty.size() != Some(0)) {
            return Err(fault);
        }
        let inner = match (object.ty.kind(), library::view(&object)) {
            (_, Some(View::Text(text))) => return Ok(Contents::Text(text)),
            (_, Some(View::Pointer(pointer))) => return Ok(Contents::SmartPointer(pointer)),
            (_, Some(View::Container(container))) => {
                let length = container.length().run_for_word(target)?;
                return Ok(Contents::Elements(Elements {
                    object,
                    container: Some(container),
                    length,
                }));
            }
            (_, Some(View::Inner(inner))) => inner,
            (_, Some(View::Optional { is_engaged, value })) => match is_engaged.run(target)? {
                0 => return Ok(Contents::EmptyOptional),
                _ => value,
            },
            (Kind::Pointer { kind: PointerKind::CppReference | PointerKind::Borrow, .. }, _) => {
                object.target().ok_or(Fault::Damaged)?
            }
            (Kind::Array { .. }, _) => {
                let Some(length) = object.array_length() else {
                    return Ok(Contents::Scalar(object));
                };
                let length = length.run_for_word(target)?;
                return Ok(Contents::Elements(Elements { object, container: None, length }));
            }
            (Kind::Record(record), _) if !record.variants.is_empty() => {
                let field = &record.variants[object.held_variant(target)?].field;
                return Ok(Contents::Fields {
                    object: object.field(field),
                    variant: Some(field.name.clone()),
                });
            }
            (Kind::Record(_), _) => match library::trait_object(&object, program, target) {
                Some(concrete) => concrete,
                None => return Ok(Contents::Fields { object, variant: None }),
            },
            _ => return Ok(Contents::Scalar(object)),
        };
        object = inner.freeze(target);
    }
    Err(Fault::TooMuchWork)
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
    ) -> Result<(), Fault> {
        let range = range.start..range.end.min(self.length);
        let Some(container) = &self.container else {
            for index in range {
                let value = self.object.element(Code::constant(index)).ok_or(Fault::UnknownSize)?;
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
        let mut cursor = Cursor::new(&container.layout, words);
        cursor.skip(target, range.start.min(words[1]))?;
        for _ in range {
            let Some(entry) = cursor.next(target)? else { break };
            let key = container.key.clone().map(|key| Operand::at(key, Code::constant(entry.key)));
            if !visit(Element { key, value: container.element_at(Code::constant(entry.value)) }) {
                break;
            }
        }
        Ok(())
    }
}
