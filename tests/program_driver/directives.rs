//! What a test program says about itself, in comment lines of the form `test-NAME: VALUE`.
//!
//! An unknown directive is an error, so that a misspelt one cannot quietly weaken a test.

use std::str::FromStr;

use nix::sys::signal::Signal;

#[derive(Default)]
pub struct Directives {
    /// More compiler flags.
    pub flags: Vec<String>,
    /// Shared libraries to build from the same source.
    pub libraries: Vec<Library>,
    /// More options for `ttd record`.
    pub record_options: Vec<String>,
    pub stdin: Option<String>,
    /// As a shell reports it: 128+N for signal N.
    pub status: i32,
    /// The output differs from run to run, so only the replay's must equal the recording's.
    pub output_varies: bool,
    /// Text that the program's standard error must hold.
    pub stderr: Option<String>,
    /// Text that a warning from `ttd record` must hold. Without it there must be no warning.
    pub warning: Option<String>,
    /// Also run under hostile scheduling.
    pub chaos: bool,
}

pub struct Library {
    pub name: String,
    pub flags: Vec<String>,
}

impl FromStr for Directives {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let mut directives = Self::default();
        for line in source.lines() {
            if let Some(text) = line.strip_prefix("// test-").or(line.strip_prefix("# test-")) {
                let (name, value) = text.split_once(": ").unwrap_or((text, ""));
                directives.set(name, value).ok_or_else(|| format!("bad directive `{line}`"))?;
            }
        }
        Ok(directives)
    }
}

impl Directives {
    fn set(&mut self, name: &str, value: &str) -> Option<()> {
        let mut words = value.split_whitespace().map(String::from);
        match (name, value) {
            ("chaos", "") => self.chaos = true,
            (_, "") => return None,
            ("flags", _) => self.flags.extend(words),
            ("library", _) => {
                self.libraries.push(Library { name: words.next()?, flags: words.collect() });
            }
            ("record", _) => self.record_options.extend(words),
            ("stdin", _) => self.stdin = Some(format!("{value}\n")),
            ("status", _) => self.status = value.parse().ok()?,
            ("signal", _) => self.status = 128 + Signal::from_str(value).ok()? as i32,
            ("output", "varies") => self.output_varies = true,
            ("stderr", _) => self.stderr = Some(value.into()),
            ("warning", _) => self.warning = Some(value.into()),
            _ => return None,
        }
        Some(())
    }
}
