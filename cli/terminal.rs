//! Writing to the terminal. Colour is dropped where the stream or `NO_COLOR` does not want it, and
//! a reader that goes away, as `head` does, is no error.
//!
//! Text from a trace comes as [`ttd_text::Untrusted`], which escapes itself and stays on one line.
//! Whatever else is printed, no escape sequence gets past here but those of the styles.

use std::fmt::{self, Display};
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use ttd_text::{Untrusted, printable_json, printable_page, shell_words};

use crate::progress::hidden_during;

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const FAILING: Style = AnsiColor::Red.on_default();
pub const PASSING: Style = AnsiColor::Cyan.on_default();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
/// What the styles above are made of: reset, bold, faint, red and cyan.
const STYLE_CODES: [&str; 5] = ["\x1b[0m", "\x1b[1m", "\x1b[2m", "\x1b[31m", "\x1b[36m"];

/// `text` in a style. A width in the format string pads the text, not the escape codes.
pub fn paint(style: Style, text: impl Display) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{}", style.render())?;
        text.fmt(f)?;
        write!(f, "{}", style.render_reset())
    })
}

/// The last line of a report. Nothing follows the command, so that it can be copied.
pub fn next_command(words: &[impl AsRef<[u8]>]) -> String {
    format!("Next: {}\n", paint(HEADING, shell_words(words)))
}

/// Writes `text` to standard output, adding no newline.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    let (text, mut output) = (printable_page(&text.to_string(), &STYLE_CODES), anstream::stdout());
    match hidden_during(|| output.write_all(text.as_bytes()).and_then(|()| output.flush())) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn print_json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    print(printable_json(&serde_json::to_string_pretty(document)?) + "\n")
}

pub fn note(message: impl Display) {
    report("", message);
}

pub fn warn(message: impl Display) {
    report(paint(WARNING, "warning: "), message);
}

pub fn error(message: impl Display) {
    report("", message);
}

fn report(label: impl Display, message: impl Display) {
    let line = format!("ttd: {label}{}\n", Untrusted::of(message));
    // With standard error gone there is nobody left to tell.
    let _ = hidden_during(|| anstream::stderr().write_all(line.as_bytes()));
}
