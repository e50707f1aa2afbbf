//! The desktop window. It shows results and computes none: the work is a closure that runs on a
//! thread of its own, and each frame is drawn afresh from the [`Comparison`] that it returns.

mod command;
mod lists;
mod marker;
mod source_pane;
mod syntax;
mod theme;
mod view;
mod window;

use std::panic::{self, AssertUnwindSafe};

use ttd_analysis::Comparison;
pub use window::Window;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no display (DISPLAY and WAYLAND_DISPLAY are unset); `ttd diff` needs none")]
    NoDisplay,
    #[error(
        "cannot open a window ({0}); check DISPLAY, and that libGL, libEGL and libxkbcommon-x11 \
         are installed, or use `ttd diff`"
    )]
    NoWindow(String),
}

pub fn has_display() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(is_set)
}

/// Opens the window at once, fills it when `compare` is done, and returns when it is closed.
pub fn open(
    compare: impl FnOnce() -> Result<Comparison, ttd_analysis::Error> + Send + 'static,
) -> Result<(), Error> {
    if !has_display() {
        return Err(Error::NoDisplay);
    }
    let viewport = egui::ViewportBuilder::default()
        .with_app_id("ttd")
        .with_inner_size([1280.0, 800.0])
        .with_min_inner_size([720.0, 480.0]);
    let options = eframe::NativeOptions { viewport, ..Default::default() };
    // The windowing libraries panic where a system library is missing. Until the window is up,
    // that is a message for the user; afterwards a panic is a bug, and is reported as usual.
    let mut usual_hook = Some(panic::take_hook());
    panic::set_hook(Box::new(|_| {}));
    let create = Box::new(|context: &eframe::CreationContext<'_>| {
        usual_hook.take().into_iter().for_each(panic::set_hook);
        Ok(Box::new(Window::new(&context.egui_ctx, compare)) as Box<dyn eframe::App>)
    });
    let outcome =
        panic::catch_unwind(AssertUnwindSafe(|| eframe::run_native("ttd", options, create)));
    let has_started = usual_hook.map(panic::set_hook).is_none();
    let cause = match outcome {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(panic) if has_started => panic::resume_unwind(panic),
        Err(panic) => {
            panic.downcast_ref::<String>().cloned().unwrap_or("it failed to start".into())
        }
    };
    // winit prefixes its own source location.
    let cause = cause.rsplit_once(".rs:").map_or(&*cause, |(_, rest)| {
        rest.trim_start_matches(|c: char| c.is_ascii_digit() || ": ".contains(c))
    });
    Err(Error::NoWindow(cause.to_owned()))
}
