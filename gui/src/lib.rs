//! The desktop window. It shows results and computes none.
//!
//! The `model` holds what is known, and has the debugger's tasks find out the rest. Each frame, the `views`
//! draw it afresh and answer with actions. The `window` joins the two, and opens traces.

mod chooser;
mod command;
mod display;
mod escaping;
mod forms;
pub mod history;
mod marker;
mod model;
mod opening;
mod preferences;
mod syntax;
mod theme;
mod views;
mod welcome;
mod window;

pub use display::{Error, has_display};
pub use opening::WindowRequest;
use preferences::Preferences;
pub use window::Window;

/// Opens the window at once, fills it as the answers come, and returns when it is closed.
pub fn open(request: WindowRequest) -> Result<(), Error> {
    let preferences = request.preferences.clone().or_else(Preferences::usual_path);
    let size = Preferences::load(preferences.as_deref()).size;
    display::run(size, |context| Window::new(context, WindowRequest { preferences, ..request }))
}

/// Tasks that draw the window again when they end.
fn work_for(context: &egui::Context) -> ttd_debugger::task::Work {
    let context = context.clone();
    ttd_debugger::task::Work::new(move || context.request_repaint())
}
