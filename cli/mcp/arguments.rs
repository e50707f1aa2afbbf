//! A tool's arguments are its command's. Their schema comes from the command's own definition, and a
//! call is turned into its words, so that both are checked in the same way.

use anyhow::{Result, bail, ensure};
use clap::{Arg, ArgAction, Command};
use serde_json::{Value, json};
use ttd_servers::mcp::Arguments;

/// An agent may not turn the sandbox off, nor choose how the answer is printed.
const WITHHELD: [&str; 3] = ["no-sandbox", "json", "markdown"];
/// These work, but are not worth an agent's attention.
const UNLISTED: [&str; 8] =
    ["memory", "memory-limit", "cache-limit", "symbols", "sources", "formula", "checksum", "cpu"];

fn name_of(argument: &Arg) -> &str {
    argument.get_long().unwrap_or(match argument.get_id().as_str() {
        "failing" => "trace",
        "place" => "where",
        "expression" => "expressions",
        other => other,
    })
}

fn offered(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|it| !it.is_hide_set() && !WITHHELD.contains(&name_of(it)))
}

fn schema_of(argument: &Arg) -> Value {
    let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let usual =
        argument.get_default_values().first().map(|it| format!(" [default: {}]", it.display()));
    let description = help + &usual.unwrap_or_default();
    let is_number = |name: &clap::builder::Str| {
        ["N", "SECONDS", "RUNS", "STATEMENTS", "MILLIONS"].contains(&name.as_str())
    };
    match argument.get_action() {
        ArgAction::SetTrue => json!({"type": "boolean", "description": description}),
        action if matches!(action, ArgAction::Append) || name_of(argument) == "expressions" => {
            json!({"type": "array", "items": {"type": "string"}, "description": description})
        }
        _ if argument.get_value_names().is_some_and(|it| it.iter().any(is_number)) => {
            json!({"type": "number", "description": description})
        }
        _ if argument.get_value_names().is_some_and(|it| it == ["WHICH"]) => {
            json!({"anyOf": [{"type": "integer"}, {"type": "string"}], "description": description})
        }
        _ => json!({"type": "string", "description": description}),
    }
}

/// The schema of each, and the names of those that must be given.
pub fn describe(command: &Command) -> (Arguments, Vec<String>) {
    let listed = || offered(command).filter(|it| !UNLISTED.contains(&name_of(it)));
    let required = listed().filter(|it| it.is_required_set()).map(|it| name_of(it).into());
    (listed().map(|it| (name_of(it).into(), schema_of(it))).collect(), required.collect())
}

fn texts(name: &str, value: Value) -> Result<Vec<String>> {
    let text = |value| match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => bail!("`{name}` takes text or a number, or a list of those"),
    };
    match value {
        Value::Array(items) => items.into_iter().map(text).collect(),
        value => text(value).map(|it| vec![it]),
    }
}

/// The command's flags, and the words that follow them after `--`.
pub fn words(command: &Command, given: Arguments) -> Result<[Vec<String>; 2]> {
    let given = given.into_iter().filter(|(_, value)| !value.is_null());
    let mut given =
        Arguments::from_iter(given.map(|(name, value)| (name.replace('_', "-"), value)));
    let (mut flags, mut positional, mut defaults) = (Vec::new(), Vec::new(), Vec::new());
    for argument in offered(command) {
        let name = name_of(argument);
        match (given.remove(name), argument.get_long()) {
            (None, None) => {
                ensure!(
                    !argument.is_required_set(),
                    "`{name}` is missing: {}",
                    argument.get_help().cloned().unwrap_or_default()
                );
                defaults.extend(
                    argument.get_default_values().iter().map(|it| it.display().to_string()),
                );
            }
            (Some(value), None) => {
                let values = texts(name, value)?;
                let is_list = matches!(argument.get_action(), ArgAction::Append);
                ensure!(is_list || values.len() <= 1, "`{name}` takes only one here");
                if !values.is_empty() {
                    positional.extend(defaults.drain(..).chain(values));
                }
            }
            (None | Some(Value::Bool(false)), Some(_)) if !argument.get_action().takes_values() => {
            }
            (None, Some(_)) => {}
            (Some(value), Some(_)) if !argument.get_action().takes_values() => {
                ensure!(value == true, "`{name}` takes true or false");
                flags.push(format!("--{name}"));
            }
            // A value that may be left out is given as an empty one.
            (Some(value), Some(_)) => {
                let flag = |text: String| {
                    if text.is_empty() { format!("--{name}") } else { format!("--{name}={text}") }
                };
                flags.extend(texts(name, value)?.into_iter().map(flag));
            }
        }
    }
    if let Some(unknown) = given.keys().next() {
        let known = Vec::from_iter(describe(command).0.into_iter().map(|(name, _)| name));
        bail!("{} has no argument `{unknown}`; it has {}", command.get_name(), known.join(", "));
    }
    Ok([flags, positional])
}
