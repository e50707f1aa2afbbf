//! The schemas in the manual are those of the types, and its pages name the fields that exist.
//!
//! After a change to a document, run these with `UPDATE_SCHEMAS=1` to write the files again.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use ttd_debugger::documents::schemas;

use crate::harness::repository_path;

/// Each page whose section "JSON" describes the documents of these commands.
const PAGES: [(&str, &[&str]); 15] = [
    ("ask", &["ask"]),
    ("bug-reports", &["pack", "note"]),
    ("check", &["check"]),
    ("diff", &["diff"]),
    ("drive", &["drive"]),
    ("history", &["history", "history show", "history diff"]),
    ("monitors", &["monitor"]),
    ("recording", &["info", "events"]),
    ("reduce", &["reduce"]),
    ("regress", &["regress"]),
    ("search", &["explain", "reach"]),
    ("test", &["test"]),
    ("time-travel", &["show", "hits", "calls"]),
    ("try", &["try"]),
    ("why", &["why"]),
];

fn file_of(command: &str) -> String {
    format!("schemas/{}.json", command.replace(' ', "-"))
}

#[test]
fn the_stored_schemas_are_those_of_the_types() {
    for (command, schema) in schemas() {
        let path = repository_path("docs").join(file_of(command));
        let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(&path, &generated).unwrap();
        }
        assert!(
            fs::read_to_string(&path).unwrap() == generated,
            "{} is out of date",
            path.display()
        );
    }
    let stored = fs::read_dir(repository_path("docs/schemas")).unwrap().count();
    assert_eq!(stored, schemas().len());
}

#[test]
fn the_manual_names_each_documents_fields_and_no_others() {
    let (mut all, mut faults) = (schemas(), Vec::new());
    for (page, commands) in PAGES {
        let text = fs::read_to_string(repository_path(format!("docs/{page}.md"))).unwrap();
        let section = text.split("\n## ").find(|section| section.starts_with("JSON\n")).unwrap();
        let named = BTreeSet::from_iter(words_in_code(section));
        let mut known = BTreeSet::from_iter(commands.iter().map(|it| it.to_string()));
        for (command, schema) in all.extract_if(.., |(command, _)| commands.contains(command)) {
            assert!(
                section.contains(&file_of(command)),
                "{page} does not link to {command}'s schema"
            );
            let schema = schema.to_value();
            let fields = schema["properties"].as_object().into_iter().flatten();
            let missing = fields.map(|(name, _)| name).filter(|name| !named.contains(*name));
            faults.extend(missing.map(|name| format!("{page} leaves out {command}'s `{name}`")));
            gather_words(&schema, &mut known);
        }
        faults.extend(named.difference(&known).map(|name| format!("{page} makes up `{name}`")));
    }
    assert!(all.is_empty(), "no page describes {}", all[0].0);
    assert!(faults.is_empty(), "{faults:#?}");
}

/// The code spans that are one lower-case word, such as `same`, `stack[]` or `locals{}`.
fn words_in_code(text: &str) -> impl Iterator<Item = String> {
    let spans =
        text.split('`').skip(1).step_by(2).map(|span| span.trim_end_matches(['[', ']', '{', '}']));
    spans.filter(|span| span.chars().all(|c| c.is_ascii_lowercase() || c == '_')).map(String::from)
}

/// The names of a schema's fields, and the words that it gives as their values.
fn gather_words(schema: &Value, words: &mut BTreeSet<String>) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                words.extend(fields.keys().cloned());
                fields.values().for_each(|field| gather_words(field, words));
            }
            ("const", Value::String(word)) => _ = words.insert(word.clone()),
            ("enum", Value::Array(all)) => {
                words.extend(all.iter().filter_map(Value::as_str).map(String::from))
            }
            ("description", Value::String(text)) => words.extend(words_in_code(text)),
            (_, Value::Array(parts)) => parts.iter().for_each(|part| gather_words(part, words)),
            _ => gather_words(value, words),
        }
    }
}
