//! `ttd gui`: the window. A build without the `gui` feature keeps the command, to say why it
//! cannot work.

use ttd_debugger::diagnosis::DiffRequest;

use crate::diff::RunArguments;

pub fn run(arguments: RunArguments) -> anyhow::Result<u8> {
    open(arguments.request()?)
}

#[cfg(feature = "gui")]
pub fn open(request: DiffRequest) -> anyhow::Result<u8> {
    let DiffRequest { library, traces, options } = request;
    let reading = library.options().clone();
    ttd_gui::open(ttd_gui::WindowRequest { traces, reading, options, preferences: None })?;
    Ok(0)
}

#[cfg(feature = "gui")]
pub fn is_available() -> bool {
    ttd_gui::has_display()
}

#[cfg(not(feature = "gui"))]
pub fn open(_: DiffRequest) -> anyhow::Result<u8> {
    anyhow::bail!("this ttd was built without its window; build it with the default features")
}

#[cfg(not(feature = "gui"))]
pub fn is_available() -> bool {
    false
}
