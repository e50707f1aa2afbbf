//! Opens a window on the user's display, or says in one line why it cannot.

use std::panic::{self, AssertUnwindSafe};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no display (DISPLAY and WAYLAND_DISPLAY are unset); `ttd diff` needs none")]
    NoDisplay,
    #[error(
        "cannot open a window ({0}); check DISPLAY and the libraries (on Debian: apt install libgl1 \
         libgl1-mesa-dri libx11-xcb1 libxcursor1 libxi6 libxkbcommon-x11-0), or use `ttd diff`"
    )]
    NoWindow(String),
}

pub fn has_display() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(is_set)
}

/// Shows an application in a window of about that size, and returns when it is closed.
pub fn run<A: eframe::App + 'static>(
    size: [f32; 2],
    create: impl FnOnce(&egui::Context) -> A,
) -> Result<(), Error> {
    if !has_display() {
        return Err(Error::NoDisplay);
    }
    let viewport = egui::ViewportBuilder::default()
        .with_app_id("ttd")
        .with_inner_size(size)
        .with_min_inner_size([800.0, 480.0]);
    let options = eframe::NativeOptions {
        // The theme asks for those fonts itself.
        system_font_fallback: false,
        viewport,
        ..Default::default()
    };
    // The windowing libraries panic where a system library is missing. Until the window is up,
    // that is a message for the user; afterwards a panic is a bug, and is reported as usual.
    let mut usual_hook = Some(panic::take_hook());
    panic::set_hook(Box::new(|_| {}));
    let create = Box::new(|context: &eframe::CreationContext<'_>| {
        usual_hook.take().into_iter().for_each(panic::set_hook);
        Ok(Box::new(create(&context.egui_ctx)) as Box<dyn eframe::App>)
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
    // This one goes on to print every field of a request.
    let lacks_gl = cause.contains("no glutin configs");
    Err(Error::NoWindow(if lacks_gl { "there is no usable OpenGL" } else { cause }.to_owned()))
}
