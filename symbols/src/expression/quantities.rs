//! Takes a variable apart into the plain numbers that describe it: its fields, also behind a pointer,
//! the length of a container, and which variant an enum holds.

use std::sync::Arc;

use super::compiler::Compiler;
use super::names;
use super::parser::{self, Node, Syntax};
use crate::library::{self, LibraryView};
use crate::machine::{Bytecode, Numeric, Operations};
use crate::operand::Operand;
use crate::types::{PointerKind, RecordType, TypeKind};
use crate::variables::VariableScope;
use crate::{CodePoint, Program};

const MOST_QUANTITIES: usize = 32;
const MOST_VARIANTS: usize = 32;
const LARGEST_CODE: usize = 512;
/// Wrappers cost no depth, and a type can wrap itself.
const MOST_STEPS: usize = 256;
/// The fields of these are a library's own affair.
const OPAQUE_PATHS: [&str; 6] =
    ["std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::", "_IO_"];

#[derive(Clone, Debug, PartialEq)]
pub enum QuantityKind {
    /// Extended to 128 bits by its sign.
    Integer,
    /// The bits of an `f64`.
    Float,
    Pointer,
    /// One of a few named values: a truth value, an enumerator or a variant.
    Choice(Arc<[(i128, String)]>),
}

#[derive(Clone, Debug)]
pub struct Quantity {
    /// An expression for it.
    pub name: String,
    /// If it lies behind a pointer, its path from there: `next.count` for `p->next.count`.
    pub field: Option<String>,
    pub kind: QuantityKind,
    pub bytecode: Bytecode,
}

/// What can be measured just before one instruction.
pub struct Quantities<'a>(VariableScope<'a>);

impl Program {
    pub fn quantities(&self, point: CodePoint) -> Quantities<'_> {
        Quantities(VariableScope::new(self, point))
    }
}

impl<'a> Quantities<'a> {
    pub fn parameters(&self) -> Vec<String> {
        let locals = self.0.visible_locals().into_iter();
        locals.filter(|it| it.is_parameter()).map(|it| it.name.to_string()).collect()
    }

    /// The line that declares a visible local which is no parameter.
    pub fn declaration(&self, name: &str) -> Option<u32> {
        let local = self.0.visible_locals().into_iter().find(|it| *it.name == *name)?;
        (!local.is_parameter()).then(|| local.declared_line().unwrap_or(0))
    }

    /// Whether it is a parameter, a local or a member of `this`.
    pub fn is_local(&self, name: &str) -> bool {
        self.0.local(name).is_some()
    }

    /// `depth` is how many levels of fields to go into. There are none if `text` has no value here.
    pub fn of(&'a self, text: &str, depth: usize) -> Vec<Quantity> {
        let compiler = Compiler { scope: &self.0, now: None, calls: None };
        let tree = parser::parse(text, &|name| names::named_type(&self.0, name));
        let mut parts = Parts { found: Vec::new(), steps: 0, stem: text.len(), field_start: None };
        if let Ok(tree) = tree
            && let Ok(operand) = compiler.compile(&tree)
        {
            let needs_brackets =
                text.starts_with('*') && depth > 0 && operand.ty.record().is_some();
            let name = if needs_brackets { format!("({text})") } else { text.to_owned() };
            parts.field_start =
                first_field_of_pointer(&tree).map(|at| at + usize::from(needs_brackets));
            parts.expand(&name, &operand, depth);
        }
        parts.found
    }
}

/// Where the name after the first `->` begins.
fn first_field_of_pointer(node: &Node) -> Option<usize> {
    node.parts().into_iter().find_map(first_field_of_pointer).or(match &node.syntax {
        Syntax::Member { name_span, is_arrow: true, .. } => Some(name_span.start),
        _ => None,
    })
}

struct Parts {
    found: Vec<Quantity>,
    steps: usize,
    /// The length of the name of the whole.
    stem: usize,
    /// Where [`Quantity::field`] begins in the names that are now being made.
    field_start: Option<usize>,
}

fn truth() -> QuantityKind {
    QuantityKind::Choice([(0, "false".into()), (1, "true".into())].into())
}

impl Parts {
    fn add(&mut self, name: impl Into<String>, kind: QuantityKind, code: Option<Operations>) {
        let code =
            code.filter(|it| it.size() <= LARGEST_CODE && self.found.len() < MOST_QUANTITIES);
        let name = name.into();
        self.found.extend(code.map(|it| Quantity {
            field: self.field_start.and_then(|at| name.get(at..)).map(Into::into),
            name,
            kind,
            bytecode: Bytecode(it),
        }));
    }

    fn expand(&mut self, name: &str, operand: &Operand, depth: usize) {
        self.steps += 1;
        if self.steps > MOST_STEPS || operand.place.fault().is_some() {
            return;
        }
        let whole = || operand.load_as(Numeric::CELL);
        match operand.ty.kind() {
            TypeKind::Bool => self.add(name, truth(), whole()),
            TypeKind::Number(numeric) if numeric.is_float() => {
                let bits = operand.load_as(Numeric::Double);
                self.add(name, QuantityKind::Float, bits);
            }
            TypeKind::Number(_) | TypeKind::Character { .. } => {
                self.add(name, QuantityKind::Integer, whole())
            }
            TypeKind::Enumeration { numeric, enumerators } => {
                let named = |(name, bits): &(String, u128)| {
                    (numeric.convert(Numeric::CELL, *bits) as i128, name.clone())
                };
                self.add(
                    name,
                    QuantityKind::Choice(enumerators.iter().map(named).collect()),
                    whole(),
                );
            }
            TypeKind::Pointer { kind: PointerKind::Raw, .. } => {
                self.add(name, QuantityKind::Pointer, whole());
                // From one object, pointers lead to all the state of the program.
                let is_first = name.len() <= self.stem;
                if let Some(target) =
                    operand.target().filter(|it| is_first && library::view(it).is_none())
                    && let Some(record) = target.ty.record()
                {
                    let (prefix, outer) = (format!("{name}->"), self.field_start);
                    self.field_start = outer.or(Some(prefix.len()));
                    self.fields(&prefix, &target, record, depth);
                    self.field_start = outer;
                }
            }
            TypeKind::Pointer { .. } => {
                operand.target().iter().for_each(|it| self.expand(name, it, depth))
            }
            TypeKind::Record(record) => self.record(name, operand, record, depth),
            _ => {}
        }
    }

    fn record(&mut self, name: &str, operand: &Operand, record: &RecordType, depth: usize) {
        let method = if operand.ty.is_rust() { "len" } else { "size" };
        let mut length = |code: Operations| {
            let code = code.convert(Numeric::WORD, Numeric::CELL);
            self.add(format!("{name}.{method}()"), QuantityKind::Integer, Some(code));
        };
        match library::view(operand) {
            Some(LibraryView::Text(text)) => length(text.length),
            Some(LibraryView::Container(container)) => length(container.length()),
            Some(LibraryView::Inner(inner) | LibraryView::Pointer(inner)) => {
                self.expand(name, &inner, depth)
            }
            Some(LibraryView::Optional { is_engaged, value }) => {
                self.add(format!("{name}.has_value()"), truth(), Some(is_engaged));
                self.expand(&format!("{name}.value()"), &value, depth);
            }
            Some(LibraryView::Variant { index, .. }) => {
                let index = index.convert(Numeric::WORD, Numeric::CELL);
                self.add(format!("{name}.index()"), QuantityKind::Integer, Some(index));
            }
            None if record.variants.is_empty() => {
                self.fields(&format!("{name}."), operand, record, depth)
            }
            None if record.variants.len() <= MOST_VARIANTS => {
                self.variants(name, operand, record, depth)
            }
            None => {}
        }
    }

    fn variants(&mut self, name: &str, operand: &Operand, record: &RecordType, depth: usize) {
        let names = (0..).zip(&record.variants).map(|(index, it)| (index, it.field.name.clone()));
        let held =
            (1..record.variants.len()).try_fold(Operations::constant(0u8), |otherwise, index| {
                Some(
                    operand
                        .holds_variant(index)?
                        .choose(Operations::constant(index as u64), otherwise),
                )
            });
        self.add(name, QuantityKind::Choice(names.collect()), held);
        for (index, variant) in record.variants.iter().enumerate() {
            let Some(payload) = operand.variant(index) else { continue };
            for field in payload.ty.record().iter().flat_map(|it| &it.fields).filter(|_| depth > 0)
            {
                let own = field.tuple_index().unwrap_or(&field.name);
                let name = format!("{name}.{}.{own}", variant.field.name);
                self.expand(&name, &payload.field(field), depth - 1);
            }
        }
    }

    fn fields(&mut self, prefix: &str, operand: &Operand, record: &RecordType, depth: usize) {
        let path = &operand.ty.shape().path;
        let is_plain = path.starts_with("core::ops::range::") || path.starts_with("std::pair<");
        if record.is_union || !is_plain && OPAQUE_PATHS.iter().any(|it| path.starts_with(it)) {
            return;
        }
        let is_wrapper = record.fields.len() == 1 && !prefix.ends_with("->");
        let Some(inner_depth) = depth.checked_sub(usize::from(!is_wrapper)) else { return };
        for field in record.fields.iter().filter(|it| !it.is_artificial) {
            let (own, part) = (field.tuple_index().unwrap_or(&field.name), operand.field(field));
            self.steps += 1;
            match part.ty.record().filter(|_| own.is_empty()) {
                _ if self.steps > MOST_STEPS => return,
                Some(base) => self.fields(prefix, &part, base, depth),
                None => self.expand(&format!("{prefix}{own}"), &part, inner_depth),
            }
        }
    }
}
