//! Reads a monitor file. Whatever is wrong with one is reported with its line.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use ttd_text::saved;

use super::definition::{
    EventRule, Monitor, MonitorAuthor, MonitorError, OnLine, Trigger, TriggerKind,
};
use super::pattern::{LabelIndex, PatternAutomaton, is_label};
use super::slicing::MOST_PARAMETERS;

const LARGEST_FILE: u64 = 1 << 20;

impl Monitor {
    pub fn read(path: &Path) -> Result<Self, MonitorError> {
        Self::parse(&path.display().to_string(), &Self::contents_of(path)?)
    }

    pub(super) fn contents_of(path: &Path) -> Result<Vec<u8>, MonitorError> {
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map(|_| bytes)
        };
        read()
            .map_err(|error| MonitorError::new(format!("cannot read {}: {error}", path.display())))
    }

    pub fn parse(origin: &str, bytes: &[u8]) -> Result<Self, MonitorError> {
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(MonitorError::new(format!("{origin} is too large to be a monitor file")));
        }
        let reader = MonitorReader { origin, text: &saved::decode(bytes) };
        match reader.text.find('\0') {
            Some(at) => reader.fail(at..at, "this is not UTF-8 text; save the file as UTF-8"),
            None => reader.monitor(),
        }
    }
}

type TomlValue<'a> = Spanned<DeValue<'a>>;

struct MonitorReader<'a> {
    origin: &'a str,
    text: &'a str,
}

/// A table's entries in the order in which they were written.
fn entries<'t, 'a>(table: &'t DeTable<'a>) -> Vec<(Spanned<&'t str>, &'t TomlValue<'a>)> {
    let entry = |(key, value): (&'t Spanned<toml::de::DeString<'a>>, _)| {
        (Spanned::new(key.span(), &**key.get_ref()), value)
    };
    let mut entries: Vec<_> = table.iter().map(entry).collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    entries
}

/// The elements of an array, or else the value alone.
fn one_or_many<'t, 'a>(value: &'t TomlValue<'a>) -> Vec<&'t TomlValue<'a>> {
    value.get_ref().as_array().map_or_else(|| vec![value], |array| array.iter().collect())
}

impl MonitorReader<'_> {
    fn line(&self, span: &Range<usize>) -> usize {
        1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }

    fn fail<T>(
        &self,
        span: Range<usize>,
        message: impl std::fmt::Display,
    ) -> Result<T, MonitorError> {
        Err(MonitorError::at(self.origin, self.line(&span), message))
    }

    fn text_of(&self, key: &str, value: &TomlValue<'_>) -> Result<OnLine, MonitorError> {
        match value.get_ref().as_str().map(str::trim) {
            Some("") => self.fail(value.span(), format!("`{key}` is empty")),
            Some(text) => {
                Ok(OnLine { value: text.replace('\u{a0}', " "), line: self.line(&value.span()) })
            }
            None => self.fail(value.span(), format!("`{key}` must be text in quotes")),
        }
    }

    fn table_of<'t, 'a>(
        &self,
        value: &'t TomlValue<'a>,
        form: &str,
    ) -> Result<&'t DeTable<'a>, MonitorError> {
        let table = value.get_ref().as_table();
        table.map_or_else(|| self.fail(value.span(), format!("write this as {form}")), Ok)
    }

    fn monitor(&self) -> Result<Monitor, MonitorError> {
        let document = DeTable::parse(self.text)
            .or_else(|error| self.fail(error.span().unwrap_or(0..0), error.message()))?;
        let mut monitor = Monitor {
            name: self.origin.into(),
            origin: self.origin.into(),
            author: MonitorAuthor::User,
            labels: Vec::new(),
            parameters: Vec::new(),
            pattern: String::new(),
            automaton: PatternAutomaton::default(),
            events: Vec::new(),
        };
        let mut pattern = None;
        for (key, value) in entries(document.get_ref()) {
            match *key.get_ref() {
                "name" => monitor.name = self.text_of("name", value)?.value,
                "pattern" => pattern = Some(self.text_of("pattern", value)?),
                "events" => self.events(value, &mut monitor)?,
                other => {
                    let known = "a monitor has `name`, `pattern` and [events.LABEL]";
                    return self.fail(key.span(), format!("unknown key `{other}`; {known}"));
                }
            }
        }
        let Some(pattern) = pattern else {
            return self.fail(0..0, "there is no `pattern`; put one above the events");
        };
        if monitor.events.is_empty() {
            return Err(monitor
                .complain(pattern.line, "there are no events; declare each as [events.LABEL]"));
        }
        monitor.automaton = PatternAutomaton::parse(&pattern.value, &monitor.labels)
            .map_err(|message| monitor.complain(pattern.line, message))?;
        Ok(Monitor { pattern: pattern.value, ..monitor })
    }

    fn events(&self, all: &TomlValue<'_>, monitor: &mut Monitor) -> Result<(), MonitorError> {
        for (name, rules) in entries(self.table_of(all, "[events.LABEL]")?) {
            if !is_label(name.get_ref()) {
                return self.fail(name.span(), "a label is made of letters, digits, `_` and `-`");
            }
            let label = LabelIndex(monitor.labels.len());
            monitor.labels.push(name.get_ref().to_string());
            for rule in one_or_many(rules) {
                let rule = self.rule(label, rule, &mut monitor.parameters)?;
                monitor.events.push(rule);
            }
        }
        Ok(())
    }

    fn rule(
        &self,
        label: LabelIndex,
        table: &TomlValue<'_>,
        parameters: &mut Vec<String>,
    ) -> Result<EventRule, MonitorError> {
        let (triggers, bindings, not_from) = Default::default();
        let mut rule = EventRule { label, triggers, condition: None, bindings, not_from };
        for (key, value) in entries(self.table_of(table, "[events.LABEL]")?) {
            match *key.get_ref() {
                "if" => rule.condition = Some(self.text_of("if", value)?),
                "bind" => rule.bindings = self.bindings(value, parameters)?,
                "not_from" => {
                    for name in one_or_many(value) {
                        rule.not_from.push(self.text_of("not_from", name)?.value);
                    }
                }
                word if TriggerKind::of_key(word).is_some() && !rule.triggers.is_empty() => {
                    let advice = "give the others a table each, all headed [[events.LABEL]]";
                    return self.fail(key.span(), format!("an event is of one kind; {advice}"));
                }
                word if let Some(kind) = TriggerKind::of_key(word) => {
                    for value in one_or_many(value) {
                        let line = self.line(&value.span());
                        rule.triggers.push(OnLine { value: self.trigger(kind, value)?, line });
                    }
                }
                top @ ("name" | "pattern") => {
                    return self.fail(key.span(), format!("`{top}` belongs above the events"));
                }
                other => {
                    let known = format!(
                        "an event has one of {}; and if, bind, not_from",
                        TriggerKind::all_keys()
                    );
                    return self.fail(key.span(), format!("unknown key `{other}`; {known}"));
                }
            }
        }
        match rule.triggers.first().map(|trigger| &trigger.value) {
            None => self
                .fail(table.span(), format!("this event needs one of {}", TriggerKind::all_keys())),
            Some(Trigger::Call(_) | Trigger::Return(_) | Trigger::Throw(_)) => Ok(rule),
            Some(_) if rule.not_from.is_empty() => Ok(rule),
            Some(_) => self.fail(table.span(), "`not_from` goes only with call, return and throw"),
        }
    }

    fn bindings(
        &self,
        table: &TomlValue<'_>,
        parameters: &mut Vec<String>,
    ) -> Result<Vec<(usize, OnLine)>, MonitorError> {
        let mut bindings = Vec::new();
        for (key, value) in entries(self.table_of(table, r#"bind = { PARAMETER = "EXPR" }"#)?) {
            let name = *key.get_ref();
            let index = parameters.iter().position(|known| known == name).unwrap_or_else(|| {
                parameters.push(name.into());
                parameters.len() - 1
            });
            if index >= MOST_PARAMETERS {
                return self.fail(
                    key.span(),
                    format!("a monitor has at most {MOST_PARAMETERS} parameters"),
                );
            }
            bindings.push((index, self.text_of(name, value)?));
        }
        Ok(bindings)
    }

    fn trigger(&self, kind: TriggerKind, value: &TomlValue<'_>) -> Result<Trigger, MonitorError> {
        let written = value.get_ref();
        if kind == TriggerKind::Throw
            && (written.as_bool() == Some(true) || matches!(written.as_str(), Some("" | "*")))
        {
            return Ok(Trigger::Throw(None));
        }
        let name = self.text_of(kind.key(), value)?.value;
        Ok(match kind {
            TriggerKind::At => {
                Trigger::At(name.parse().or_else(|message| self.fail(value.span(), message))?)
            }
            TriggerKind::Call => Trigger::Call(name),
            TriggerKind::Return => Trigger::Return(name),
            TriggerKind::Read => Trigger::Read(name),
            TriggerKind::Write => Trigger::Write(name),
            TriggerKind::Throw => Trigger::Throw(Some(name)),
            TriggerKind::Syscall => match name.parse() {
                Ok(call) => Trigger::Syscall(call),
                Err(()) => {
                    return self.fail(value.span(), format!("no system call is named `{name}`"));
                }
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "name = \"Streams\"\npattern = \"close+ read\"\n\n[events.close]\nat = \"s.c:14\"\n\
        bind = { stream = \"stream\" }\n\n[events.read]\ncall = \"readit\"\nif = \"is != 0\"\n";

    #[test]
    fn loads_the_same_however_it_was_saved() {
        let load = |bytes: &[u8]| {
            let monitor = Monitor::parse("m.toml", bytes).expect("it loads");
            format!("{:?}", Monitor { pattern: String::new(), ..monitor })
        };
        let utf16 = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [
            format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")).into_bytes(),
            PLAIN.replace('\n', "\r").into_bytes(),
            PLAIN.replace(" = \"", "\t=\" ").replace('\n', "  \n\u{a0} ").into_bytes(),
            PLAIN.replace("close+ read", "( close ) +read").trim_end().into(),
            utf16,
        ] {
            assert_eq!(load(&saved), load(PLAIN.as_bytes()));
        }
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        for (right, wrong, expected) in [
            ("close+ read", "close+ raed", "m.toml:2: the pattern has the unknown label `raed`"),
            ("close+ read", "(close read", "m.toml:2: the pattern lacks a `)`"),
            ("name =", "title =", "m.toml:1: unknown key `title`"),
            ("if =", "when =", "m.toml:10: unknown key `when`"),
            ("\"s.c:14\"", "14", "m.toml:5: `at` must be text"),
            ("\"s.c:14\"", "\"s.c:14", "m.toml:5: "),
            ("call =", "syscall =", "m.toml:9: no system call is named `readit`"),
            ("call = \"readit\"", "", "m.toml:8: this event needs one of"),
            ("if =", "at =", "m.toml:10: an event is of one kind"),
        ] {
            let text = PLAIN.replace(right, wrong).replace('\n', "\r\n");
            let message = Monitor::parse("m.toml", text.as_bytes()).expect_err(wrong).to_string();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
