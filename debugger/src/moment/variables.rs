//! Variables and watch expressions as trees, read only as deep as they are unfolded.

use std::ops::Range;

use ttd_replayer::session::{Evaluation, SessionError, ThreadView};
use ttd_symbols::{Child, ChildKind, Format, Frame, Value};
use ttd_trace_format::{Address, Span};

use super::Inspection;
use crate::task::TaskError;

/// How many more parts each unfolding shows.
pub const PAGE: u64 = 100;
const DEEPEST: usize = 64;

#[derive(Default)]
pub struct VariableNode {
    pub label: String,
    /// Names it in the selected frame, and so also in the other run and a step later.
    pub expression: String,
    pub type_name: String,
    pub text: String,
    /// At greater length, to tell whether it has changed.
    pub whole: String,
    /// The same without addresses, to tell whether the runs differ. `None` if it has no value.
    pub essence: Option<String>,
    pub memory: Option<Span>,
    /// Where it points, if it is a pointer.
    pub target: Option<Address>,
    /// What the calls in a watch expression printed.
    pub printed: String,
    pub part_count: u64,
    pub parts: Vec<VariableNode>,
}

/// The expressions for what a line of the frame's function reads.
pub fn read_by_line(view: ThreadView<'_>, frame: &Frame, line: &str) -> Vec<String> {
    let is_variable = |name: &str| {
        view.evaluate(frame, name).is_ok_and(|it| it.memory().is_some() || it.fault().is_some())
    };
    let locals = view.program().locals(&view, frame);
    ttd_analysis::values_read(line, |name| {
        locals.iter().any(|it| it.name == name) || is_variable(name)
    })
}

/// The locals, and then whatever else `line` reads or writes.
pub fn in_scope(
    view: ThreadView<'_>,
    frame: &Frame,
    line: &str,
    inspection: &Inspection,
) -> Vec<VariableNode> {
    let mut all = named_locals(&view, frame);
    for expression in read_by_line(view, frame, &line.replace('=', " ")) {
        let name = expression
            .split(['.', '[', '-'])
            .next()
            .unwrap_or_default()
            .trim_matches(['*', '(', ')']);
        if all.iter().all(|it| it.label != name) {
            all.extend(
                view.evaluate(frame, name).ok().map(|value| NamedPart::new(name.into(), value)),
            );
        }
    }
    let reader = VariableReader { view, inspection, is_in_copy: false };
    all.into_iter().map(|it| reader.node(it, 0)).collect()
}

pub fn watches(view: ThreadView<'_>, frame: &Frame, inspection: &Inspection) -> Vec<VariableNode> {
    let read = |text: &String| match view.evaluate_with_calls(frame, text) {
        Ok(it) => {
            let reader =
                VariableReader { view: it.view(), inspection, is_in_copy: it.has_called() };
            let printed = String::from_utf8_lossy(&it.output).into();
            VariableNode {
                printed,
                ..reader.node(NamedPart::new(text.clone(), it.value.clone()), 0)
            }
        }
        Err(error) => VariableNode {
            label: text.clone(),
            expression: text.clone(),
            text: format!("<{}>", TaskError::from(error).text()),
            ..VariableNode::default()
        },
    };
    inspection.watches.iter().map(read).collect()
}

struct VariableReader<'a> {
    view: ThreadView<'a>,
    inspection: &'a Inspection,
    /// The value comes from a call, so its memory is not the recorded run's.
    is_in_copy: bool,
}

impl VariableReader<'_> {
    fn node(&self, whole: NamedPart, depth: usize) -> VariableNode {
        let (view, program, value) = (&self.view, self.view.program(), &whole.value);
        let wanted = self.inspection.unfolded.get(&whole.expression).filter(|_| depth < DEEPEST);
        let parts = wanted.into_iter().flat_map(|&count| whole.parts(view, 0..count));
        let parts = parts.map(|part| self.node(part, depth + 1));
        let text = |format: Format| value.text(program, view, &format);
        let has_value = value.fault().is_none() && !matches!(value.bits(view), Some(Err(_)));
        VariableNode {
            whole: text(Format::default()),
            essence: has_value.then(|| text(Format { hide_addresses: true, ..Format::default() })),
            parts: parts.collect(),
            ..whole.node(view, &Format::brief(), self.is_in_copy)
        }
    }
}

/// A variable, the value of an expression, or a part of either.
struct NamedPart {
    label: String,
    expression: String,
    value: Value,
    /// For a base class, the names that several classes of the whole object give to a field.
    clashing: Vec<String>,
}

/// The names of an object's fields, with those of its bases.
fn field_names(view: &ThreadView<'_>, object: &Value, depth: usize) -> Vec<String> {
    let children =
        object.children(view.program(), view, 0..if depth < DEEPEST { u64::MAX } else { 0 });
    let names = |Child { label, kind, value }| match kind {
        ChildKind::Unnamed => field_names(view, &value, depth + 1),
        _ => vec![label],
    };
    children.into_iter().flat_map(names).collect()
}

impl NamedPart {
    /// A pointer to a struct unfolds straight to the fields, which this then is.
    fn pointee(&self, view: &ThreadView<'_>) -> Option<Value> {
        let (value, program) = (&self.value, view.program());
        let only = (value.child_count(program, view) == 1)
            .then(|| value.children(program, view, 0..1))?
            .pop()?;
        let has_parts =
            || only.value.bits(view).is_none() && only.value.child_count(program, view) > 0;
        (only.kind == ChildKind::Pointee && has_parts()).then_some(only.value)
    }

    fn new(expression: String, value: Value) -> Self {
        Self { label: expression.clone(), expression, value, clashing: Vec::new() }
    }

    fn parts(&self, view: &ThreadView<'_>, range: Range<u64>) -> Vec<Self> {
        let pointee = self.pointee(view);
        let object = pointee.as_ref().unwrap_or(&self.value);
        let mut clashing = self.clashing.clone();
        if object
            .children(view.program(), view, 0..1)
            .iter()
            .any(|it| it.kind == ChildKind::Unnamed)
        {
            let mut names = field_names(view, object, 0);
            names.sort();
            clashing.extend(names.windows(2).filter(|it| it[0] == it[1]).map(|it| it[0].clone()));
        }
        let part = |Child { label, kind, value }| {
            let whole =
                match pointee.is_some() && matches!(kind, ChildKind::Element | ChildKind::Keyed) {
                    true => format!("(*{})", operand(&self.expression)),
                    false => operand(&self.expression),
                };
            let expression = match value.memory().filter(|_| clashing.contains(&label)) {
                Some(memory) => format!("*({} *){}", value.type_name(), memory.start),
                None => part_of(&whole, &label, kind),
            };
            let clashing = if kind == ChildKind::Unnamed { clashing.clone() } else { Vec::new() };
            Self { expression, label, value, clashing }
        };
        object.children(view.program(), view, range).into_iter().map(part).collect()
    }

    /// Without its parts, and without the texts that are for comparing.
    fn node(&self, view: &ThreadView<'_>, format: &Format, is_in_copy: bool) -> VariableNode {
        let Self { label, expression, value, .. } = self;
        VariableNode {
            label: if label.is_empty() { "(unnamed)" } else { label }.into(),
            expression: expression.clone(),
            type_name: value.type_name().into(),
            text: value.text(view.program(), view, format),
            memory: value
                .memory()
                .filter(|_| !is_in_copy)
                .map(|it| Span::between(it.start, it.end)),
            target: value
                .bits(view)
                .and_then(Result::ok)
                .filter(|_| value.is_pointer())
                .map(|it| Address(it as u64)),
            part_count: self
                .pointee(view)
                .as_ref()
                .unwrap_or(value)
                .child_count(view.program(), view),
            ..VariableNode::default()
        }
    }
}

fn named_locals(view: &ThreadView<'_>, frame: &Frame) -> Vec<NamedPart> {
    let returned = frame.point.returned_from.and_then(|_| view.evaluate(frame, "$return").ok());
    let returned = returned.map(|value| ("$return".to_owned(), value));
    let locals = view.program().locals(view, frame).into_iter().map(|it| (it.name, it.value));
    returned.into_iter().chain(locals).map(|(name, value)| NamedPart::new(name, value)).collect()
}

/// The way to a list of values, for a front end that asks for one level at a time.
#[derive(Clone, Default)]
pub struct PartPath {
    /// Without one, the way begins at the list of locals.
    pub expression: Option<String>,
    pub indexes: Vec<u64>,
}

impl PartPath {
    pub fn to_part(&self, index: u64) -> Self {
        Self {
            expression: self.expression.clone(),
            indexes: [&self.indexes[..], &[index]].concat(),
        }
    }

    /// Those in `range` of the list that it leads to.
    pub fn read(
        &self,
        view: ThreadView<'_>,
        frame: &Frame,
        range: Range<u64>,
    ) -> Result<Vec<VariableNode>, SessionError> {
        let evaluated = self
            .expression
            .as_ref()
            .map(|text| view.evaluate_with_calls(frame, text))
            .transpose()?;
        let view = evaluated.as_ref().map_or(view, Evaluation::view);
        let is_in_copy = evaluated.as_ref().is_some_and(Evaluation::has_called);
        let parts = |whole: &Option<NamedPart>, range: Range<u64>| match whole {
            Some(whole) => whole.parts(&view, range),
            None => named_locals(&view, frame)
                .into_iter()
                .take(range.end as usize)
                .skip(range.start as usize)
                .collect(),
        };
        let mut whole = evaluated
            .as_ref()
            .zip(self.expression.clone())
            .map(|(it, expression)| NamedPart::new(expression, it.value.clone()));
        for &index in &self.indexes {
            let Some(part) = parts(&whole, index..index.saturating_add(1)).pop() else {
                return Ok(Vec::new());
            };
            whole = Some(part);
        }
        Ok(parts(&whole, range)
            .iter()
            .map(|part| part.node(&view, &Format::brief(), is_in_copy))
            .collect())
    }
}

/// The value of an expression, which may call functions, without its parts.
pub fn evaluate(
    view: ThreadView<'_>,
    frame: &Frame,
    text: &str,
    format: &Format,
) -> Result<VariableNode, SessionError> {
    let it = view.evaluate_with_calls(frame, text)?;
    let whole = NamedPart::new(text.into(), it.value.clone());
    let printed = String::from_utf8_lossy(&it.output).into();
    Ok(VariableNode { printed, ..whole.node(&it.view(), format, it.has_called()) })
}

/// In brackets, unless it binds as tightly as a name.
fn operand(expression: &str) -> String {
    let is_tight = expression.chars().all(|c| c.is_alphanumeric() || "_.[]$:".contains(c));
    if is_tight { expression.into() } else { format!("({expression})") }
}

fn part_of(whole: &str, label: &str, kind: ChildKind) -> String {
    match kind {
        ChildKind::Pointee => format!("*{whole}"),
        ChildKind::Element | ChildKind::Keyed => format!("{whole}{label}"),
        ChildKind::Unnamed => format!("({whole})"),
        ChildKind::Field => format!("{whole}.{label}"),
    }
}
