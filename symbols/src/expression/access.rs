//! Reaching into things: `a.b`, `p->b`, `*p`, `v[i]`, and the few methods that need no call.
//!
//! Both `.` and `->` look through any pointers and library wrappers, as Rust's `.` does.

use super::ExpressionError;
use super::compiler::{Compiled, Compiler, unknown_size};
use super::parser::{Node, Span};
use crate::library::{self, Container, LibraryView};
use crate::machine::{BytecodeOperation, ComparisonOperator, Numeric, Operations};
use crate::operand::Operand;
use crate::sites::similar;
use crate::storage::PieceSource;
use crate::types::{PointerKind, Type, TypeKind};

const MOST_LAYERS: usize = 16;

/// An operand, then what it refers to or wraps, and so on inwards.
pub fn layers(operand: Operand, through_pointers: bool) -> impl Iterator<Item = Operand> {
    let inside = move |outer: &Operand| match (outer.ty.kind(), library::view(outer)) {
        (TypeKind::Pointer { kind, .. }, _) if through_pointers || *kind != PointerKind::Raw => {
            outer.target()
        }
        (_, Some(LibraryView::Inner(inner) | LibraryView::Optional { value: inner, .. })) => {
            Some(inner)
        }
        (_, Some(LibraryView::Pointer(pointer))) if through_pointers => pointer.target(),
        _ => None,
    };
    std::iter::successors(Some(operand), inside).take(MOST_LAYERS)
}

pub fn variant_index(object: &Operand, is_meant: impl Fn(&str) -> bool) -> Option<usize> {
    object.ty.record()?.variants.iter().position(|variant| is_meant(&variant.field.name))
}

/// Code for whether a `std::optional` or a Rust `Option` holds a value.
pub fn engagement(operand: &Operand) -> Option<Operations> {
    layers(operand.clone(), false).find_map(|layer| match library::view(&layer) {
        Some(LibraryView::Optional { is_engaged, .. }) => Some(is_engaged),
        _ => layer.holds_variant(variant_index(&layer, |name| name == "Some")?),
    })
}

impl Compiler<'_> {
    /// Inner layers come first: in an `Rc<RefCell<Node>>`, `value` is the node's.
    pub(super) fn member(&self, object: Operand, name: &str, span: &Span) -> Compiled {
        let layers: Vec<_> = layers(object, true).collect();
        for layer in layers.iter().rev() {
            if let Some(found) =
                layer.member(name).map(Ok).or_else(|| self.variant_member(layer, name, span))
            {
                return found;
            }
        }
        for layer in &layers {
            if let Some((LibraryView::Variant { alternatives, .. }, Ok(index))) =
                library::view(layer).map(|view| (view, name.parse::<usize>()))
                && let Some(alternative) = alternatives.into_iter().nth(index)
            {
                return Ok(alternative);
            }
            let actual =
                self.now.and_then(|now| library::actual_object(layer, self.scope.program, now));
            let mut inside = actual.into_iter().flat_map(|actual| self::layers(actual, true));
            if let Some(found) = inside.find_map(|layer| layer.member(name)) {
                return Ok(found);
            }
        }
        let innermost = layers.last().map_or_else(Type::void, |layer| layer.ty.clone());
        let fields = innermost.record().into_iter().flat_map(|record| &record.fields);
        let message = match &similar(fields.map(|field| field.name.as_str()), name, |name| name)[..]
        {
            _ if matches!(innermost.kind(), TypeKind::Unknown) => {
                format!("the debug info does not define {}", innermost.name())
            }
            [] => format!("{} has no field {name}", innermost.name()),
            near => format!(
                "{} has no field {name}; did you mean {}?",
                innermost.name(),
                near.join(" or ")
            ),
        };
        Err(ExpressionError::new(span, message))
    }

    /// `e.Circle` is a variant of a Rust enum, and `e.radius` a field of whichever has one so named.
    fn variant_member(&self, object: &Operand, name: &str, span: &Span) -> Option<Compiled> {
        if let Some(index) = variant_index(object, |variant| variant == name) {
            return object.variant(index).map(Ok);
        }
        let variants = &object.ty.record()?.variants;
        let in_variant = |index| Some((index, object.variant(index)?.member(name)?));
        let mut found: Vec<_> = (0..variants.len()).filter_map(in_variant).collect();
        if let Some(now) = self.now.filter(|_| found.len() > 1) {
            let held = object.held_variant(now).ok();
            found.sort_by_key(|(index, _)| Some(*index) != held);
            found.truncate(1);
        }
        if found.len() > 1 {
            let example = &variants[found[0].0].field.name;
            let message =
                format!("several variants have a field {name}; name one, as in .{example}.{name}");
            return Some(Err(ExpressionError::new(span, message)));
        }
        found.pop().map(|(_, field)| Ok(field))
    }

    pub(super) fn built_in_method(&self, object: &Operand, name: &str) -> Option<Operand> {
        let is_zero = |code: Operations| {
            self.boolean(code.compare(
                ComparisonOperator::Equal,
                Numeric::WORD,
                Operations::constant(0u8),
            ))
        };
        let length = |layer: &Operand| match library::view(layer) {
            Some(LibraryView::Text(text)) => Some(text.length),
            Some(LibraryView::Container(container)) => Some(container.length()),
            _ => layer.array_length(),
        };
        let variant =
            |layer: &Operand, wanted: &[&str]| variant_index(layer, |name| wanted.contains(&name));
        let apply = |layer: Operand| match (name, library::view(&layer)) {
            ("len" | "size" | "length", _) => {
                Some(Operand::computed(Type::number(Numeric::WORD), length(&layer)?))
            }
            ("is_empty" | "empty", _) => length(&layer).map(is_zero),
            ("is_some" | "has_value", _) => engagement(&layer).map(|code| self.boolean(code)),
            ("is_none", _) => engagement(&layer).map(is_zero),
            ("is_ok", _) => Some(self.boolean(layer.holds_variant(variant(&layer, &["Ok"])?)?)),
            ("is_err", _) => Some(self.boolean(layer.holds_variant(variant(&layer, &["Err"])?)?)),
            ("unwrap", _) => layer.variant(variant(&layer, &["Some", "Ok"])?)?.member("0"),
            ("index", Some(LibraryView::Variant { index, .. })) => {
                Some(Operand::computed(Type::number(Numeric::WORD), index))
            }
            ("get", Some(LibraryView::Pointer(pointer))) => Some(pointer),
            ("get" | "load" | "borrow", Some(LibraryView::Inner(inner)))
            | ("value", Some(LibraryView::Optional { value: inner, .. })) => Some(inner),
            _ => None,
        };
        layers(object.clone(), true).find_map(apply)
    }

    pub(super) fn dereference(&self, operand: Operand, span: &Span) -> Compiled {
        let target = match operand.ty.kind() {
            TypeKind::Array { .. } => operand.element(Operations::constant(0u8)),
            _ => layers(operand.clone(), true).nth(1),
        };
        let message = match target {
            Some(target) if !matches!(target.ty.kind(), TypeKind::Void) => return Ok(target),
            Some(_) => "a void pointer has no target; cast it first, as in *(int *)p".into(),
            // `*s` of a Rust slice or string is the same elements.
            None if operand.ty.is_rust() && library::view(&operand).is_some() => {
                return Ok(operand);
            }
            None => format!("expected a pointer, but this has type {}", operand.ty.name()),
        };
        Err(ExpressionError::new(span, message))
    }

    pub(super) fn index(&self, object: &Node, index: &Node) -> Compiled {
        let outer = self.compile(object)?;
        let checked = |length: Operations| {
            Ok(self.integer(index)?.then(length).op(BytecodeOperation::CheckIndex))
        };
        for layer in layers(outer.clone(), false) {
            let (array, position) = match (layer.ty.kind(), library::view(&layer)) {
                (_, Some(LibraryView::Container(container))) => {
                    return self.container_element(&container, &object.span, index);
                }
                (_, Some(LibraryView::Text(text))) => {
                    (Operand::at(text.unit.array(None), text.address), checked(text.length)?)
                }
                (TypeKind::Array { .. }, _) => {
                    match layer.array_length().filter(|_| layer.ty.is_rust()) {
                        Some(length) if layer.place.address().is_some() => {
                            (layer, checked(length)?)
                        }
                        _ => (layer, self.integer(index)?),
                    }
                }
                (TypeKind::Pointer { kind: PointerKind::Raw, .. }, _)
                | (_, Some(LibraryView::Pointer(_))) => {
                    let first = self.dereference(layer, &object.span)?;
                    (first.retyped(first.ty.array(None)), self.integer(index)?)
                }
                _ => continue,
            };
            return self.array_element(&array, position, &object.span, &index.span);
        }
        Err(ExpressionError::new(&object.span, format!("{} cannot be indexed", outer.ty.name())))
    }

    fn array_element(
        &self,
        array: &Operand,
        mut position: Operations,
        span: &Span,
        index_span: &Span,
    ) -> Compiled {
        let TypeKind::Array { element, .. } = array.ty.kind() else { return Ok(array.clone()) };
        element.size().ok_or_else(|| unknown_size(element, span))?;
        let mut fault = array.place.fault();
        if let Some(now) = self.now.filter(|_| array.place.address().is_none()) {
            match position.run(now) {
                Ok(value) => position = Operations::constant(value),
                Err(reason) => fault = Some(reason),
            }
        }
        if let Some(fault) = fault {
            return Ok(Operand::new(element.clone(), PieceSource::Missing(fault)));
        }
        let message = "this array is not in memory here, so its index must be a constant";
        array.element(position).ok_or_else(|| ExpressionError::new(index_span, message))
    }

    /// A map is indexed by key, and everything else by position.
    fn container_element(&self, container: &Container, span: &Span, index: &Node) -> Compiled {
        let layout = container.layout.clone();
        let address = match &container.key {
            Some(key) => {
                let candidate = Operand::at(key.clone(), BytecodeOperation::Candidate.into());
                let matches = self.compare(ComparisonOperator::Equal, candidate, span, index)?;
                container.start().op(BytecodeOperation::Find((layout, matches).into()))
            }
            None => container
                .start()
                .then(self.integer(index)?)
                .op(BytecodeOperation::Nth(layout.into())),
        };
        Ok(container.element_at(address))
    }
}
