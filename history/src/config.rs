//! `ttd.toml`: how to build and test a project, and what to analyse it with.

use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use ttd_text::saved;

use crate::error::{Error, Result};

pub const CONFIG_FILE: &str = "ttd.toml";

/// Each with its name, which is that of the program that it needs or of Cargo's subcommand.
const PRESETS: [(&str, &str); 3] = [
    (
        "gcc",
        "find . -name '*.c' -print0 | sort -z | xargs -0 -r -n1 gcc -fanalyzer -c -o /dev/null \
         -idirafter . $(find . -name '*.h' -printf '-idirafter %h\\n' | sort -u)",
    ),
    (
        "cppcheck",
        "cppcheck --quiet --enable=warning,portability --inline-suppr \
         $(find . -name '*.h' -printf '-I%h\\n' | sort -u) \
         --template='{file}:{line}:{column}: {severity}: {message} [{id}]' .",
    ),
    ("clippy", "cargo clippy --quiet --workspace --all-targets -- --cap-lints warn"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Analyser {
    pub name: String,
    pub command: String,
}

impl Analyser {
    /// A preset's name, or `NAME=COMMAND`.
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.split_once('=') {
            Some((name, command)) if !name.is_empty() && !name.contains(' ') => {
                Ok(Self { name: name.into(), command: command.into() })
            }
            _ => Self::preset(text)
                .ok_or("give gcc, cppcheck or clippy, or else NAME=COMMAND".into()),
        }
    }

    fn preset(name: &str) -> Option<Self> {
        let (name, command) = PRESETS.iter().find(|preset| preset.0.eq_ignore_ascii_case(name))?;
        Some(Self { name: (*name).into(), command: (*command).into() })
    }

    /// The program that a preset runs.
    pub(crate) fn program(&self) -> Option<&'static str> {
        let (name, _) = PRESETS.iter().find(|preset| preset.1 == self.command)?;
        Some(if *name == "clippy" { "cargo-clippy" } else { name })
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Config {
    pub build: Option<String>,
    pub build_timeout: Option<Duration>,
    /// For each test, where its stage gives none.
    pub timeout: Option<Duration>,
    pub stages: Vec<StageConfig>,
    /// What is serialised is what decides a judgement.
    #[serde(skip)]
    pub analysers: Vec<Analyser>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct StageConfig {
    pub name: String,
    /// The path of a test list.
    pub tests: String,
    pub timeout: Option<Duration>,
    #[serde(skip)]
    pub line: usize,
}

impl Config {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        ConfigReader { text: &saved::decode(bytes) }.config()
    }
}

type TomlValue<'a> = Spanned<DeValue<'a>>;

struct ConfigReader<'a> {
    text: &'a str,
}

impl ConfigReader<'_> {
    fn line(&self, span: &Range<usize>) -> usize {
        1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }

    fn mistake(&self, span: Range<usize>, message: impl Display) -> Error {
        let (file, line) = (CONFIG_FILE.into(), self.line(&span));
        Error::Mistake { file, line, message: message.to_string() }
    }

    fn config(&self) -> Result<Config> {
        let document = DeTable::parse(self.text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let line = self.text.lines().nth(self.line(&span) - 1).unwrap_or_default();
            match line.contains(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']) {
                true => self.mistake(span, "these are curly quotes; use straight ones"),
                false if line.starts_with("```") => {
                    self.mistake(span, "remove this Markdown fence")
                }
                false => self.mistake(span, error.message()),
            }
        })?;
        let keys = ["build", "build_timeout", "timeout", "stage", "analyser"];
        let [build, build_timeout, timeout, stages, analysers] =
            self.fields(document.get_ref(), "the top of the file", keys)?;
        let mut config = Config {
            build: build.map(|value| self.text("build", value)).transpose()?,
            build_timeout: build_timeout.map(|value| self.seconds(value)).transpose()?,
            timeout: timeout.map(|value| self.seconds(value)).transpose()?,
            ..Config::default()
        };
        for (span, table) in self.tables("stage", stages)? {
            let stage = self.stage(span.clone(), table)?;
            self.check_new(&stage.name, config.stages.iter().map(|stage| &stage.name), span)?;
            config.stages.push(stage);
        }
        for (span, table) in self.tables("analyser", analysers)? {
            let analyser = self.analyser(span.clone(), table)?;
            self.check_new(&analyser.name, config.analysers.iter().map(|each| &each.name), span)?;
            config.analysers.push(analyser);
        }
        Ok(config)
    }

    fn stage(&self, span: Range<usize>, table: &DeTable<'_>) -> Result<StageConfig> {
        let [name, list, timeout] =
            self.fields(table, "[[stage]]", ["name", "tests", "timeout"])?;
        let missing = "this stage needs `tests = \"FILE\"`, a file with one command a line";
        let list = list.ok_or_else(|| self.mistake(span, missing))?;
        let tests = self.text("tests", list)?;
        let stem = std::path::Path::new(&tests).file_stem().unwrap_or_default();
        Ok(StageConfig {
            name: name.map_or(Ok(stem.to_string_lossy().into()), |name| self.text("name", name))?,
            timeout: timeout.map(|value| self.seconds(value)).transpose()?,
            line: self.line(&list.span()),
            tests,
        })
    }

    fn analyser(&self, span: Range<usize>, table: &DeTable<'_>) -> Result<Analyser> {
        let [name, command] = self.fields(table, "[[analyser]]", ["name", "command"])?;
        let name = name.map(|name| self.text("name", name)).transpose()?;
        let analyser = match command.map(|command| self.text("command", command)).transpose()? {
            Some(command) => {
                let program = || command.split(' ').next().unwrap_or_default().into();
                Some(Analyser { name: name.unwrap_or_else(program), command })
            }
            None => name.and_then(|name| Analyser::preset(&name)),
        };
        let missing = "this analyser needs a `command`, or the `name` gcc, cppcheck or clippy";
        analyser.ok_or_else(|| self.mistake(span, missing))
    }

    fn check_new<'n>(
        &self,
        name: &str,
        mut earlier: impl Iterator<Item = &'n String>,
        span: Range<usize>,
    ) -> Result<()> {
        match earlier.any(|other| other == name) {
            true => Err(self.mistake(span, format!("`{name}` is taken; give another `name`"))),
            false => Ok(()),
        }
    }

    /// The values of `keys`. Any other key is a mistake.
    fn fields<'t, 'a, const N: usize>(
        &self,
        table: &'t DeTable<'a>,
        place: &str,
        keys: [&str; N],
    ) -> Result<[Option<&'t TomlValue<'a>>; N]> {
        let unknown = table.keys().filter(|key| !keys.contains(&&**key.get_ref()));
        if let Some(key) = unknown.min_by_key(|key| key.span().start) {
            let (name, known) = (key.get_ref(), keys.join("`, `"));
            let message = match &**name {
                "build" | "build_timeout" => format!("`{name}` must come before the first [[...]]"),
                _ => format!("unknown key `{name}`; {place} takes `{known}`"),
            };
            return Err(self.mistake(key.span(), message));
        }
        Ok(keys.map(|key| table.iter().find(|(name, _)| name.get_ref() == key).map(|pair| pair.1)))
    }

    fn tables<'t, 'a>(
        &self,
        key: &str,
        value: Option<&'t TomlValue<'a>>,
    ) -> Result<Vec<(Range<usize>, &'t DeTable<'a>)>> {
        let values: Vec<&TomlValue<'_>> = match value.and_then(|value| value.get_ref().as_array()) {
            Some(array) => array.iter().collect(),
            None => value.into_iter().collect(),
        };
        let table = |value: &'t TomlValue<'a>| match value.get_ref().as_table() {
            Some(table) => Ok((value.span(), table)),
            None => Err(self.mistake(value.span(), format!("write this as a table, [[{key}]]"))),
        };
        values.into_iter().map(table).collect()
    }

    fn text(&self, key: &str, value: &TomlValue<'_>) -> Result<String> {
        let problem = match value.get_ref().as_str().map(str::trim) {
            Some("") => "is empty",
            Some(text) if text.contains(saved::is_garbled) => {
                "is not plain text; save the file as UTF-8, with no colour codes"
            }
            Some(text) => return Ok(saved::plain_spaces(text)),
            None => "must be text in quotes",
        };
        Err(self.mistake(value.span(), format!("`{key}` {problem}")))
    }

    fn seconds(&self, value: &TomlValue<'_>) -> Result<Duration> {
        let written = self.text.get(value.span()).unwrap_or_default().replace('_', "");
        let number = written.trim_matches(['"', '\'', ' ']).parse::<f64>().ok();
        let seconds = number.filter(|seconds| (0.001..1e9).contains(seconds));
        let remedy = "a timeout is a number of seconds above 0, such as 10 or 0.5";
        seconds.map(Duration::from_secs_f64).ok_or_else(|| self.mistake(value.span(), remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "build = \"make all\"\n\n[[stage]]\nname = \"easy\"\n\
        tests = \"tests/easy.txt\"\ntimeout = 10\n\n[[analyser]]\nname = \"cppcheck\"\n";

    #[test]
    fn it_reads_the_same_however_it_was_saved() {
        let load = |bytes: &[u8]| format!("{:?}", Config::parse(bytes).unwrap());
        assert!(load(PLAIN.as_bytes()).contains("timeout: Some(10s)"));
        for saved in [
            format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")).into_bytes(),
            format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            PLAIN.replace(" = \"", "\t=\" ").replace('\n', "  \n\u{a0} ").into_bytes(),
            PLAIN.replace("make all", "make\u{a0}all").replace("10", "10.0").into_bytes(),
            PLAIN.replace("[[stage]]", "[ stage ]").trim_end().into(),
        ] {
            assert_eq!(load(&saved), load(PLAIN.as_bytes()));
        }
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        for (right, wrong, expected) in [
            ("timeout", "timeuot", "ttd.toml:6: unknown key `timeuot`; [[stage]] takes `name`"),
            ("[[analyser]]", "[[analyzer]]", "ttd.toml:8: unknown key `analyzer`"),
            ("10", "0", "ttd.toml:6: a timeout is a number of seconds"),
            ("timeout = 10", "build = 'x'", "ttd.toml:6: `build` must come before"),
            ("tests = ", "# ", "ttd.toml:3: this stage needs `tests"),
            ("\"easy\"", "\u{201c}easy\u{201d}", "ttd.toml:4: these are curly quotes"),
            ("cppcheck", "lint", "ttd.toml:8: this analyser needs a `command`"),
            ("\"make all\"", "3", "ttd.toml:1: `build` must be text"),
        ] {
            let text = PLAIN.replace(right, wrong).replace('\n', "\r\n");
            let error = Config::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
