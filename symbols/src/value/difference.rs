//! The first character, element or field in which two values differ.

use std::ops::Range;

use super::contents::{ValueContents, contents};
use super::{Child, ChildKind, Format, Value, pointee, text};
use crate::operand::Operand;
use crate::types::TypeKind;
use crate::{Address, Program, Target};

const MOST_PARTS: u64 = 1 << 18;
const LONGEST_TEXT: u64 = 1 << 20;
const DEEPEST: usize = 32;

#[derive(Debug, Clone)]
pub struct Difference {
    /// The way from either value to its part, such as `[2].width`.
    pub path: String,
    /// `None` for a value that lacks the part, or does not have it in memory.
    pub parts: [Option<DifferingPart>; 2],
}

#[derive(Debug, Clone)]
pub struct DifferingPart {
    pub memory: Range<Address>,
    pub text: String,
}

impl Value {
    /// `None` if no part differs, or if the two have no parts that can be matched.
    pub fn first_difference(
        &self,
        other: &Value,
        program: &Program,
        target: &dyn Target,
    ) -> Option<Difference> {
        let mut search = DifferenceSearch { program, target, parts_left: MOST_PARTS };
        search.between([self, other], 0).filter(|difference| !difference.path.is_empty())
    }
}

struct DifferenceSearch<'a> {
    program: &'a Program,
    target: &'a dyn Target,
    parts_left: u64,
}

impl DifferenceSearch<'_> {
    fn between(&mut self, values: [&Value; 2], depth: usize) -> Option<Difference> {
        let [left, right] = values.map(|it| contents(&it.0, self.program, self.target).ok());
        let (left, right) = left.zip(right).filter(|_| depth < DEEPEST)?;
        if let Some(texts) = self.characters(&left).zip(self.characters(&right)) {
            return between_texts(texts.into());
        }
        use ValueContents::*;
        match (left, right) {
            (Scalar(left) | SmartPointer(left), Scalar(right) | SmartPointer(right)) => {
                match pointee(&left, self.target).zip(pointee(&right, self.target)) {
                    Some((left, right)) => self.between([&Value(left), &Value(right)], depth + 1),
                    None => self.as_wholes([&Value(left), &Value(right)]),
                }
            }
            (Fields { object: left, variant }, Fields { object: right, variant: other })
                if variant == other
                    && left.ty.name() == right.ty.name()
                    && !is_unknown_container(&left) =>
            {
                self.between_children(values, depth)
            }
            (Elements(_), Elements(_)) => self.between_children(values, depth),
            _ => self.as_wholes(values),
        }
    }

    fn part(&self, value: &Value) -> Option<DifferingPart> {
        let text = value.text(self.program, self.target, &Format::brief());
        Some(DifferingPart { memory: value.memory()?, text })
    }

    fn as_wholes(&self, values: [&Value; 2]) -> Option<Difference> {
        let format = Format { hide_addresses: true, ..Format::default() };
        let [left, right] = values.map(|it| it.print(self.program, self.target, &format));
        (left.is_available && right.is_available && left.text != right.text)
            .then(|| Difference { path: String::new(), parts: values.map(|it| self.part(it)) })
    }

    fn between_children(&mut self, values: [&Value; 2], depth: usize) -> Option<Difference> {
        let most = self.parts_left;
        let mut sides = values.map(|value| value.children(self.program, self.target, 0..most));
        self.parts_left = most.saturating_sub(sides[0].len().max(sides[1].len()) as u64);
        // Equal hash tables may hold their keys in different orders.
        let is_keyed = sides.iter().flatten().any(|child| child.kind == ChildKind::Keyed);
        if is_keyed {
            sides.iter_mut().for_each(|side| side.sort_by(|a, b| a.label.cmp(&b.label)));
        }
        (0..sides[0].len().max(sides[1].len())).find_map(|index| {
            let pair = sides.each_ref().map(|side| side.get(index));
            let named = pair.into_iter().flatten().min_by_key(|child| &child.label)?;
            let pair = pair.map(|child| child.filter(|it| !is_keyed || it.label == named.label));
            let inner = match pair {
                [Some(left), Some(right)] => {
                    self.between([&left.value, &right.value], depth + 1)?
                }
                _ => Difference {
                    path: String::new(),
                    parts: pair.map(|child| self.part(&child?.value)),
                },
            };
            Some(Difference { path: step_to(named) + &inner.path, ..inner })
        })
    }

    /// The start and the characters of a string, of an array of `char` or behind a pointer to one.
    fn characters(&self, contents: &ValueContents) -> Option<(Address, text::Units)> {
        let is_plain =
            |unit: &Operand| matches!(unit.ty.kind(), TypeKind::Character { plain: true, .. });
        let (start, unit_size, length, ends_at_nul) = match contents {
            ValueContents::Text(text) => {
                let length = text.length.run_for_word(self.target).ok()?;
                (text.address.run_for_word(self.target).ok()?, text.unit.size()?, length, false)
            }
            ValueContents::Elements(array) => {
                let value = Value(array.object.clone());
                value.characters_are_text().filter(|is_text| *is_text)?;
                (value.memory()?.start.0, 1, array.length, true)
            }
            ValueContents::Scalar(pointer) => {
                let first = pointee(pointer, self.target).filter(is_plain)?;
                (Value(first.clone()).memory()?.start.0, first.ty.size()?, u64::MAX, true)
            }
            _ => return None,
        };
        let units = text::read(self.target, start, unit_size, length, LONGEST_TEXT, ends_at_nul);
        units.fault.is_none().then_some((Address(start), units))
    }
}

/// The fields of a C++ library's type that has no view do not say what it holds.
fn is_unknown_container(object: &Operand) -> bool {
    let path = object.ty.shape().path.strip_prefix("std::").filter(|_| !object.ty.is_rust());
    path.is_some_and(|path| {
        let name = path.trim_start_matches("__1::");
        !["pair<", "tuple<", "_Tuple_impl<", "_Head_base<", "array<"]
            .iter()
            .any(|it| name.starts_with(it))
    })
}

fn step_to(Child { label, kind, .. }: &Child) -> String {
    match kind {
        ChildKind::Field => format!(".{label}"),
        ChildKind::Element | ChildKind::Keyed => label.clone(),
        ChildKind::Unnamed | ChildKind::Pointee => String::new(),
    }
}

fn between_texts(texts: [(Address, text::Units); 2]) -> Option<Difference> {
    let [left, right] = texts.each_ref().map(|(_, text)| &text.units);
    let index = (0..left.len().max(right.len())).find(|&at| left.get(at) != right.get(at))?;
    let part = |(start, text): &(Address, text::Units)| {
        let (unit, start) = (*text.units.get(index)?, *start + index as u64 * text.unit_size);
        let text_of_unit = match u8::try_from(unit) {
            Ok(byte) => format!("'{}'", byte.escape_ascii()),
            Err(_) => format!("{unit:#x}"),
        };
        Some(DifferingPart { memory: start..start + text.unit_size, text: text_of_unit })
    };
    Some(Difference { path: format!("[{index}]"), parts: texts.each_ref().map(part) })
}
