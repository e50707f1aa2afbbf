//! `ttd gui`: the window. A build without the `gui` feature keeps the command, to say why it
//! cannot work.

use crate::diff::RunArguments;

#[cfg(feature = "gui")]
pub fn run(arguments: RunArguments) -> anyhow::Result<u8> {
    ttd_gui::open(ttd_gui::Request {
        traces: arguments.words(),
        reading: arguments.code.library()?.options().clone(),
        options: arguments.options(),
        preferences: None,
    })?;
    Ok(0)
}

#[cfg(feature = "gui")]
pub fn is_available() -> bool {
    ttd_gui::has_display()
}

#[cfg(not(feature = "gui"))]
pub fn run(_: RunArguments) -> anyhow::Result<u8> {
    anyhow::bail!("this ttd was built without its window; build it with the default features")
}

#[cfg(not(feature = "gui"))]
pub fn is_available() -> bool {
    false
}
