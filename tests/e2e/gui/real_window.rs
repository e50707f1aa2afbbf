//! `ttd gui` itself, with and without an X server.

use nix::sys::signal::Signal;

use super::{PAIR, record_the_demo};
use crate::harness::Scratch;

#[test]
fn without_a_display_it_says_so_in_one_line() {
    let scratch = Scratch::new();
    let gui = || scratch.ttd(&["gui"]).env_remove("WAYLAND_DISPLAY");
    for (command, message) in [
        (gui().env_remove("DISPLAY"), "there is no display"),
        (gui().env("DISPLAY", "not a display"), "cannot open a window"),
    ] {
        let outcome = command.run().expect_status(2).expect_stderr(message);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}

#[test]
fn it_obeys_the_keyboard_and_the_mouse() {
    let scratch = record_the_demo();
    let server = ["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "1280x720x24"];
    let server = scratch.command("Xvfb").args(server).spawn();
    let display = format!(":{}", server.wait_for_stdout("\n").trim());
    let gui = scratch.ttd(&["gui"]).args(PAIR).env_remove("WAYLAND_DISPLAY");
    let gui = gui.env("DISPLAY", &display).env("XDG_STATE_HOME", scratch.root()).spawn();
    let xdotool = |arguments: &[&str]| {
        scratch.command("xdotool").args(arguments).env("DISPLAY", &display).run().success().stdout
    };
    // The title follows the run in control.
    let find = |title| xdotool(&["search", "--sync", "--onlyvisible", "--name", title]);
    let window = find("tomorrow.c:15 - failing.ttd");
    xdotool(&["windowfocus", "--sync", window.trim(), "key", "s"]);
    find("tomorrow.c:16 - failing.ttd");
    // In the passing run's source.
    xdotool(&["mousemove", "--window", window.trim(), "1000", "300", "click", "1"]);
    find("passing.ttd");
    xdotool(&["key", "ctrl+q"]);
    gui.wait().success();
    assert!(scratch.read("ttd/window.json").contains("1280"));
    // Asked to stop, the server removes its socket.
    server.signal(Signal::SIGTERM);
    server.wait();
}
