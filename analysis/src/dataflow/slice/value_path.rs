//! The way from a variable to one of its parts, such as `p->items[2]`.

use std::fmt;

use ttd_symbols::{Child, ChildKind};

use crate::code::source_line::mentions;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValuePath {
    /// Without the `*` of a pointee.
    text: String,
    is_pointee: bool,
    /// Each shorter path that it begins with: `p` and `p->items`.
    starts: Vec<String>,
}

impl ValuePath {
    /// A variable's name, or an expression as the source or the user wrote it.
    pub fn written(text: &str) -> Self {
        let pointer = text.strip_prefix('*');
        let first = mentions(text).into_iter().next().filter(|it| text.starts_with(it.name()));
        let starts = first.map(|it| it.paths).unwrap_or_default();
        Self { text: pointer.unwrap_or(text).into(), is_pointee: pointer.is_some(), starts }
    }

    /// `a.b`, `a[1]`, `*p` or `p->b`.
    pub fn child(&self, Child { label, kind, .. }: &Child) -> Self {
        let Self { text, is_pointee, .. } = self;
        let is_element = matches!(kind, ChildKind::Element | ChildKind::Keyed);
        let (longer, begins_alike) = match (kind, is_pointee) {
            (ChildKind::Unnamed, _) => return self.clone(),
            (ChildKind::Pointee, _) => {
                return Self { text: self.to_string(), is_pointee: true, starts: self.with_own() };
            }
            (_, true) if is_element => (format!("({self}){label}"), false),
            (_, false) if is_element => (format!("{text}{label}"), true),
            (_, true) => (format!("{text}->{label}"), true),
            (_, false) => (format!("{text}.{label}"), true),
        };
        let starts = if begins_alike { self.with_own() } else { Vec::new() };
        Self { text: longer, is_pointee: false, starts }
    }

    fn with_own(&self) -> Vec<String> {
        self.starts.iter().chain([&self.text]).cloned().collect()
    }

    /// Whether it is what `path` names, or a field or an element of that.
    pub fn is_within(&self, path: &str) -> bool {
        !self.is_pointee && (self.text == path || self.starts.iter().any(|start| start == path))
    }
}

impl fmt::Display for ValuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_pointee { "*" } else { "" }, self.text)
    }
}
