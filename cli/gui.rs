//! `ttd gui`: the window. A build without the `gui` feature keeps the command, to say why it
//! cannot work.

use std::path::PathBuf;

use ttd_analysis::DiagnosisOptions;

use crate::diff::RunArguments;
use crate::trace_arguments::CodeOptions;

pub fn run(arguments: RunArguments) -> anyhow::Result<u8> {
    open(arguments.words(), &arguments.code, arguments.options())
}

#[cfg(feature = "gui")]
pub fn open(
    traces: Vec<PathBuf>,
    code: &CodeOptions,
    options: DiagnosisOptions,
) -> anyhow::Result<u8> {
    ttd_gui::open(ttd_gui::Request {
        traces,
        reading: code.library()?.options().clone(),
        options,
        preferences: None,
    })?;
    Ok(0)
}

#[cfg(feature = "gui")]
pub fn is_available() -> bool {
    ttd_gui::has_display()
}

#[cfg(not(feature = "gui"))]
pub fn open(_: Vec<PathBuf>, _: &CodeOptions, _: DiagnosisOptions) -> anyhow::Result<u8> {
    anyhow::bail!("this ttd was built without its window; build it with the default features")
}

#[cfg(not(feature = "gui"))]
pub fn is_available() -> bool {
    false
}
