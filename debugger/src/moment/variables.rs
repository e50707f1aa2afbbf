//! Variables and watch expressions as trees, read only as deep as they are unfolded.

use ttd_replayer::session::ThreadView;
use ttd_symbols::{Child, ChildKind, Format, Frame, Value};
use ttd_trace_format::Span;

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
    /// What the calls in a watch expression printed.
    pub printed: String,
    pub part_count: u64,
    pub parts: Vec<VariableNode>,
}

pub fn locals(view: ThreadView<'_>, frame: &Frame, inspection: &Inspection) -> Vec<VariableNode> {
    let returned = frame.point.returned_from.and_then(|_| view.evaluate(frame, "$return").ok());
    let returned = returned.map(|value| ("$return".to_owned(), value));
    let locals = view.program().locals(&view, frame).into_iter().map(|it| (it.name, it.value));
    let reader = VariableReader { view, inspection, is_in_copy: false };
    let read = |(name, value): (String, Value)| reader.node(&name, name.clone(), &value, 0);
    returned.into_iter().chain(locals).map(read).collect()
}

pub fn watches(view: ThreadView<'_>, frame: &Frame, inspection: &Inspection) -> Vec<VariableNode> {
    let read = |text: &String| match view.evaluate_with_calls(frame, text) {
        Ok(it) => {
            let reader =
                VariableReader { view: it.view(), inspection, is_in_copy: it.has_called() };
            let printed = String::from_utf8_lossy(&it.output).into();
            VariableNode { printed, ..reader.node(text, text.clone(), &it.value, 0) }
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
    fn node(&self, label: &str, expression: String, value: &Value, depth: usize) -> VariableNode {
        let (view, program) = (&self.view, self.view.program());
        let text = |format: Format| value.text(program, view, &format);
        // A pointer to a struct unfolds straight to the fields.
        let only =
            (value.child_count(program, view) == 1).then(|| value.children(program, view, 0..1));
        let pointee =
            only.and_then(|mut parts| parts.pop()).filter(|part| part.kind == ChildKind::Pointee);
        let holder = pointee.as_ref().map(|part| &part.value);
        let holder =
            holder.filter(|it| it.bits(view).is_none() && it.child_count(program, view) > 0);
        let wanted = self.inspection.unfolded.get(&expression).filter(|_| depth < DEEPEST);
        let parts = wanted.map(|&count| holder.unwrap_or(value).children(program, view, 0..count));
        let parts = parts.into_iter().flatten().map(|Child { label, kind, value }| {
            let whole =
                match holder.filter(|_| matches!(kind, ChildKind::Element | ChildKind::Keyed)) {
                    Some(_) => format!("(*{})", operand(&expression)),
                    None => operand(&expression),
                };
            self.node(&label, part_of(&whole, &label, kind), &value, depth + 1)
        });
        let whole = text(Format::default());
        let has_value = value.fault().is_none() && !matches!(value.bits(view), Some(Err(_)));
        VariableNode {
            label: if label.is_empty() { "(unnamed)" } else { label }.into(),
            type_name: value.type_name().into(),
            text: text(Format::brief()),
            whole,
            essence: has_value.then(|| text(Format { hide_addresses: true, ..Format::default() })),
            memory: value
                .memory()
                .filter(|_| !self.is_in_copy)
                .map(|it| Span::between(it.start, it.end)),
            part_count: holder.unwrap_or(value).child_count(program, view),
            parts: parts.collect(),
            printed: String::new(),
            expression,
        }
    }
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
