//! Reads the file that describes a program's surroundings.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use ttd_replayer::monitor::Monitor;

use super::rule::{Rule, Variables};
use crate::{Error, refuse};

const LARGEST_FILE: u64 = 1 << 20;
const MOST_VARIABLES: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputRange {
    pub name: String,
    pub from: i64,
    pub to: i64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenChoice {
    weight: u32,
    constraint: String,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
struct Written {
    inputs: Vec<InputRange>,
    outputs: Vec<String>,
    constraints: Vec<String>,
    choices: Vec<WrittenChoice>,
    oracle: Vec<String>,
    monitors: Vec<PathBuf>,
}

pub struct Environment {
    pub(super) inputs: Vec<InputRange>,
    pub(super) variables: Variables,
    pub(super) constraints: Vec<Rule>,
    /// Each with its weight.
    pub(super) choices: Vec<(u32, Rule)>,
    pub(super) oracle: Vec<Rule>,
    pub(super) monitors: Vec<Monitor>,
}

impl Environment {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::of_file(path).or_else(|cause| refuse(format!("{}: {cause}", path.display())))
    }

    fn of_file(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(format!(
                "it is over {} MiB, too large to be an environment",
                LARGEST_FILE >> 20
            ));
        }
        let text = ttd_text::saved::decode(&bytes);
        let Written { inputs, outputs, constraints, choices, oracle, monitors } =
            toml::from_str(&text).map_err(|error| {
                let line = 1 + text
                    .bytes()
                    .take(error.span().map_or(0, |it| it.start))
                    .filter(|&byte| byte == b'\n')
                    .count();
                format!("line {line}: {}", error.message())
            })?;
        if inputs.is_empty() || outputs.is_empty() || inputs.len() + outputs.len() > MOST_VARIABLES
        {
            return Err(format!(
                "it needs `inputs` and `outputs`, with at most {MOST_VARIABLES} names in all"
            ));
        }
        if let Some(InputRange { name, from, to }) = inputs.iter().find(|it| it.from > it.to) {
            return Err(format!("{name} has no value from {from} to {to}"));
        }
        let variables = Variables::new(inputs.iter().map(|it| it.name.clone()).collect(), outputs)?;
        let compile = |texts: &[String], sees_outputs| {
            texts
                .iter()
                .map(|text| Rule::compile(text, &variables, sees_outputs))
                .collect::<Result<Vec<_>, _>>()
        };
        let choice =
            |it: &WrittenChoice| Ok((it.weight, Rule::compile(&it.constraint, &variables, false)?));
        let beside = |name: &PathBuf| {
            Some(path.with_file_name(name)).filter(|it| it.exists()).unwrap_or(name.clone())
        };
        Ok(Self {
            constraints: compile(&constraints, false)?,
            choices: choices
                .iter()
                .filter(|it| it.weight > 0)
                .map(choice)
                .collect::<Result<_, String>>()?,
            oracle: compile(&oracle, true)?,
            monitors: monitors
                .iter()
                .map(|name| Monitor::named(&beside(name)).map_err(|error| error.to_string()))
                .collect::<Result<_, _>>()?,
            inputs,
            variables,
        })
    }

    /// The inputs and then the outputs, as a step has their values.
    pub fn names(&self) -> &[String] {
        &self.variables.names
    }

    pub(super) fn outputs(&self) -> &[String] {
        &self.names()[self.inputs.len()..]
    }

    /// Whether the name with that index is an input that can be other than 0 and 1.
    pub fn is_wide_input(&self, index: usize) -> bool {
        self.inputs.get(index).is_some_and(|it| it.from < 0 || it.to > 1)
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }
}
