//! The desktop window. It shows results and computes none.
//!
//! The `model` holds what is known, and has `work` done on other threads. Each frame, the `views`
//! draw it afresh and answer with actions. The `window` joins the two, and opens traces.

mod chooser;
mod command;
mod display;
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
mod work;

pub use display::{Error, has_display};
pub use opening::Request;
use preferences::Preferences;
pub use window::Window;

/// Opens the window at once, fills it as the answers come, and returns when it is closed.
pub fn open(request: Request) -> Result<(), Error> {
    let preferences = request.preferences.clone().or_else(Preferences::usual_path);
    let size = Preferences::load(preferences.as_deref()).size;
    display::run(size, |context| Window::new(context, Request { preferences, ..request }))
}
