//! A monitor as the table of Bodden's figure 1a, which can be edited a cell at a time. It becomes a
//! [`Monitor`] by way of its file, so what is tried is exactly what is saved.

use std::fmt::Write;

use super::definition::{Trigger, TriggerKind};

use super::{Monitor, MonitorError};

/// Between the names in one cell. A comma can be part of a C++ name.
const SEPARATOR: &str = " | ";

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct MonitorTable {
    pub name: String,
    pub pattern: String,
    /// The heads of the columns of bindings.
    pub variables: Vec<String>,
    pub rows: Vec<EventRow>,
}

/// An empty cell says nothing.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct EventRow {
    pub kind: TriggerKind,
    /// The places, functions, variables, types or system calls.
    pub subjects: String,
    pub label: String,
    pub condition: String,
    /// An expression for each variable.
    pub bindings: Vec<String>,
    pub not_from: String,
}

fn quoted(text: &str) -> String {
    let escaped = text.trim().chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        c if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        c => c.into(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

fn key(text: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if !text.is_empty() && text.chars().all(is_bare) { text.into() } else { quoted(text) }
}

fn one_or_many(cell: &str) -> String {
    match &cell.split(SEPARATOR).map(quoted).collect::<Vec<_>>()[..] {
        [one] => one.clone(),
        many => format!("[{}]", many.join(", ")),
    }
}

fn cells_of(trigger: &Trigger) -> (TriggerKind, String) {
    match trigger {
        Trigger::At(place) => (TriggerKind::At, place.to_string()),
        Trigger::Call(name) => (TriggerKind::Call, name.clone()),
        Trigger::Return(name) => (TriggerKind::Return, name.clone()),
        Trigger::Read(name) => (TriggerKind::Read, name.clone()),
        Trigger::Write(name) => (TriggerKind::Write, name.clone()),
        Trigger::Throw(name) => (TriggerKind::Throw, name.clone().unwrap_or("*".into())),
        Trigger::Syscall(call) => (TriggerKind::Syscall, call.name().into()),
    }
}

impl From<&Monitor> for MonitorTable {
    fn from(monitor: &Monitor) -> Self {
        let rows = monitor.events.iter().map(|rule| {
            let (kinds, subjects): (Vec<_>, Vec<_>) =
                rule.triggers.iter().map(|trigger| cells_of(&trigger.value)).unzip();
            let mut bindings = vec![String::new(); monitor.parameters.len()];
            rule.bindings.iter().for_each(|(index, it)| bindings[*index].clone_from(&it.value));
            EventRow {
                kind: kinds.first().copied().unwrap_or_default(),
                subjects: subjects.join(SEPARATOR),
                label: monitor.labels[rule.label.0].clone(),
                condition: rule.condition.as_ref().map(|it| it.value.clone()).unwrap_or_default(),
                bindings,
                not_from: rule.not_from.join(SEPARATOR),
            }
        });
        let Monitor { name, pattern, parameters: variables, .. } = monitor.clone();
        Self { name, pattern, variables, rows: rows.collect() }
    }
}

impl MonitorTable {
    /// Adds an event, labelled after `name`, such as its function's, in a way that no other is.
    pub fn add(&mut self, kind: TriggerKind, subjects: String, name: &str) {
        let words = name.split(['(', '<']).next().unwrap_or_default();
        let mut words = words.rsplit(|c: char| !c.is_alphanumeric() && c != '_');
        let stem = words.find(|word| !word.is_empty()).unwrap_or("event");
        let mut labels = [stem.to_owned()].into_iter().chain((2..).map(|n| format!("{stem}{n}")));
        let label = labels.find(|label| self.rows.iter().all(|row| row.label != *label));
        let bindings = vec![String::new(); self.variables.len()];
        let label = label.unwrap_or_default();
        self.rows.push(EventRow { kind, subjects, label, bindings, ..EventRow::default() });
    }

    pub fn add_variable(&mut self) {
        let mut names = (1..).map(|number| format!("variable{number}"));
        self.variables.extend(names.find(|name| !self.variables.contains(name)));
        self.rows.iter_mut().for_each(|row| row.bindings.push(String::new()));
    }

    /// The labels that begin with `start`, each once.
    pub fn completions(&self, start: &str) -> Vec<&str> {
        let mut labels: Vec<&str> = self.rows.iter().map(|row| row.label.trim()).collect();
        labels.retain(|label| !label.is_empty() && label.starts_with(start));
        labels.sort_unstable();
        labels.dedup();
        labels
    }

    /// The text of its monitor file.
    pub fn file(&self) -> String {
        let mut text = String::new();
        if !self.name.trim().is_empty() {
            let _ = writeln!(text, "name = {}", quoted(&self.name));
        }
        let _ = writeln!(text, "pattern = {}", quoted(&self.pattern));
        for row in &self.rows {
            let label = row.label.trim();
            let head = format!("[events.{}]", key(label));
            let is_shared = self.rows.iter().filter(|it| it.label.trim() == label).count() > 1;
            let head = if is_shared { format!("[{head}]") } else { head };
            let _ = writeln!(text, "\n{head}\n{} = {}", row.kind.key(), one_or_many(&row.subjects));
            if !row.condition.trim().is_empty() {
                let _ = writeln!(text, "if = {}", quoted(&row.condition));
            }
            if !row.not_from.trim().is_empty() {
                let _ = writeln!(text, "not_from = {}", one_or_many(&row.not_from));
            }
            let bound = self.variables.iter().zip(&row.bindings);
            let bound = bound.filter(|(_, value)| !value.trim().is_empty());
            let bound: Vec<_> =
                bound.map(|(name, value)| format!("{} = {}", key(name), quoted(value))).collect();
            if !bound.is_empty() {
                let _ = writeln!(text, "bind = {{ {} }}", bound.join(", "));
            }
        }
        text
    }

    /// Its messages begin with `origin` and a line of [`Self::file`].
    pub fn monitor(&self, origin: &str) -> Result<Monitor, MonitorError> {
        Monitor::parse(origin, self.file().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ready_monitor_survives_the_table() {
        for monitor in Monitor::ready().unwrap() {
            let table = MonitorTable::from(&monitor);
            let again = table.monitor("table").unwrap();
            let triggers = |monitor: &Monitor| {
                let all = monitor.events.iter().flat_map(|rule| &rule.triggers);
                all.map(|trigger| trigger.value.clone()).collect::<Vec<_>>()
            };
            assert_eq!(triggers(&again), triggers(&monitor));
            assert_eq!(MonitorTable::from(&again), table);
        }
    }

    #[test]
    fn default_labels_differ_and_odd_cells_are_quoted() {
        let mut table = MonitorTable { pattern: "close close2".into(), ..Default::default() };
        table.add(TriggerKind::At, "a.cc:1".into(), "io::File::close(int)");
        table.add(TriggerKind::At, "a.cc:2".into(), "close");
        table.rows[0].condition = r#"name == "a\b""#.into();
        assert_eq!(table.completions("cl"), ["close", "close2"]);
        assert_eq!(MonitorTable::from(&table.monitor("table").unwrap()).rows, table.rows);
    }
}
