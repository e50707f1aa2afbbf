//! The window, on real recordings: driven through its accessibility tree, and as a real X client.

use egui_kittest::Harness;
use egui_kittest::kittest::Queryable;
use ttd_analysis::{Runs, compare};
use ttd_gui::Window;
use ttd_replayer::recording::Library;

use crate::diff::{build_sample, record};
use crate::harness::{Scratch, wait_until};

fn record_the_sample() -> Scratch {
    let (scratch, _) = build_sample("tomorrow.c");
    record(&scratch, "failing.ttd", "./tomorrow 2000-02-28 2000-02-29");
    record(&scratch, "passing.ttd", "./tomorrow 2024-02-28 2024-02-29");
    scratch
}

fn open(scratch: &Scratch, process: Option<&'static str>) -> Harness<'static, Option<Window>> {
    let words = ["failing.ttd", "passing.ttd"].map(|name| scratch.path(name));
    let runs = Runs::open(&Library::default(), &words).unwrap();
    let show = move |ui: &mut egui::Ui, window: &mut Option<Window>| {
        let runs = runs.clone();
        let create = || {
            Window::new(ui.ctx(), move || {
                let process = process.map(str::to_owned);
                let options =
                    ttd_analysis::Options { process, value_budget: 0, ..Default::default() };
                compare(&runs, &options, &ttd_analysis::Progress::default())
            })
        };
        window.get_or_insert_with(create).show(ui);
    };
    let builder = Harness::builder().with_size([1280.0, 720.0]).with_max_steps(100);
    let mut harness = builder.build_ui_state(show, None);
    wait_until("the runs are compared", || {
        harness.step();
        harness.state().as_ref().is_some_and(|window| !window.is_busy())
    });
    harness.run();
    harness
}

#[test]
fn it_opens_on_the_divergence_and_follows_clicks_and_keys() {
    let scratch = record_the_sample();
    let mut window = open(&scratch, None);
    window.get_by_label_contains("At tomorrow.c:15 in is_leap, the failing run went on to line 16");
    window.get_by_label("failing line 15, first divergence: if (year % 100 == 0)");
    window.get_by_label_contains("failing line 16, only the failing run");
    window.get_by_label_contains("passing line 16, not executed");
    window.get_by_label_contains("passing line 17, only the passing run");
    assert!(window.query_by_label_contains("failing line 55,").is_none());

    window.get_by_label_contains("tomorrow.c:55  printf").click();
    window.run();
    window.get_by_label_contains("failing line 55, only the failing run");
    window.get_by_label_contains("passing line 55, not executed");

    window.key_press(egui::Key::D);
    window.run();
    window.get_by_label_contains("passing line 15, first divergence");

    window.get_all_by_label("main  tomorrow.c:51").next().unwrap().click();
    window.run();
    window.get_by_label_contains("failing line 51, both runs");

    let theme = window.ctx.theme();
    window.get_by_label_contains("Theme").click();
    window.run();
    assert_ne!(window.ctx.theme(), theme);
}

#[test]
fn trouble_is_a_message_in_the_window() {
    open(&record_the_sample(), Some("cc1")).get_by_label_contains("has no process `cc1`");
}

#[test]
fn without_a_display_it_says_so_in_one_line() {
    let scratch = record_the_sample();
    let gui = || scratch.ttd(&["gui", "failing.ttd", "passing.ttd"]).env_remove("WAYLAND_DISPLAY");
    for (command, message) in [
        (gui().env_remove("DISPLAY"), "there is no display"),
        (gui().env("DISPLAY", "not a display"), "cannot open a window"),
    ] {
        let outcome = command.run().expect_status(2).expect_stderr(message);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}

#[test]
fn a_real_window_obeys_the_keyboard() {
    let scratch = record_the_sample();
    let server =
        scratch.command("Xvfb").args(["-displayfd", "1", "-nolisten", "tcp", "-noreset"]).spawn();
    let display = format!(":{}", server.wait_for_stdout("\n").trim());
    let gui = scratch.ttd(&["gui", "failing.ttd", "passing.ttd"]).env_remove("WAYLAND_DISPLAY");
    let gui = gui.env("DISPLAY", &display).spawn();
    let xdotool = |arguments: &[&str]| {
        scratch.command("xdotool").args(arguments).env("DISPLAY", &display).run().success().stdout
    };
    // The title follows the failing run's place.
    let find = |title| xdotool(&["search", "--sync", "--onlyvisible", "--name", title]);
    let window = find("tomorrow.c:15 - failing.ttd");
    xdotool(&["windowfocus", "--sync", window.trim(), "key", "n"]);
    find("tomorrow.c:16 - failing.ttd");
    xdotool(&["key", "ctrl+q"]);
    gui.wait().success();
    // Asked to stop, the server removes its socket.
    server.signal(nix::sys::signal::Signal::SIGTERM);
    server.wait();
}
