//! The desktop window. It shows results and computes none: the work is a closure that runs on a
//! thread of its own, and each frame is drawn afresh from the [`Comparison`] that it returns.

mod command;
mod display;
pub mod history;
mod lists;
mod marker;
mod source_pane;
mod syntax;
pub mod theme;
mod view;
mod window;

pub use display::{Error, has_display};
use ttd_analysis::Comparison;
pub use window::Window;

/// Opens the window at once, fills it when `compare` is done, and returns when it is closed.
pub fn open(
    compare: impl FnOnce() -> Result<Comparison, ttd_analysis::Error> + Send + 'static,
) -> Result<(), Error> {
    display::run([1280.0, 800.0], |context| Window::new(context, compare))
}
