//! The progress graph, driven through its accessibility tree and as a real X client.

use egui_kittest::Harness;
use egui_kittest::kittest::Queryable;
use nix::sys::signal::Signal;
use ttd_gui::history::HistoryWindow;
use ttd_history::Store;

use super::{Project, stop};
use crate::harness::TTD;

/// Three saves, of which the second gives a wrong answer.
fn project() -> Project {
    let project = Project::kselect();
    project.write("ttd.toml", "[[stage]]\ntests = 'tests/easy.txt'");
    let watcher = project.watch("watch --no-judge");
    project.edit(&watcher, "kselect.c", &[("a[1] < b[1]", "a[1] > b[1]")]);
    project.edit(&watcher, "kselect.c", &[("a[1] > b[1]", "b[1] > a[1]")]);
    stop(watcher);
    project.ttd("history export theirs.ttdh").run().success();
    project
}

#[test]
fn a_click_shows_a_saves_edit_and_results() {
    let project = project();
    let places = [project.path(""), project.path("theirs.ttdh")];
    let show = |ui: &mut egui::Ui, window: &mut Option<HistoryWindow>| {
        let stores = || places.iter().map(|place| Store::open(place).unwrap()).collect();
        window.get_or_insert_with(|| HistoryWindow::new(ui.ctx(), stores(), TTD.into())).show(ui);
    };
    let mut window = Harness::builder().with_size([1280.0, 720.0]).build_ui_state(show, None);
    window.run_steps(3);
    window.get_by_label("Save 3");
    window.get_by_label("Total");
    window.get_by_label("6");
    let [good, bad] = ["project, save 1: pass", "project, save 2: easy: wrong answer"]
        .map(|dot| window.get_by_label_contains(dot).rect().center());
    assert!(good.x < bad.x && good.y < bad.y);

    window.get_by_label_contains("project, save 2: ").click();
    window.run_steps(3);
    window.get_by_label("+     return a[1] > b[1];");
    window.get_by_label("easy: 2 pass, 1 wrong answer");
    window.get_by_label("Compare runs: F1 wrong answer");
    window.key_press(egui::Key::ArrowLeft);
    window.run_steps(3);
    window.get_by_label("The first save");

    window.get_by_label("theirs").click();
    window.run_steps(3);
    window.get_by_label("Nothing in an exported history is run.");

    window.get_by_label("Path").focus();
    window.run_steps(3);
    window.get_by_label("Path").type_text(project.path("third.ttdh").to_str().unwrap());
    for button in ["Export", "Open"] {
        window.run_steps(3);
        window.get_by_label(button).click();
    }
    window.run_steps(3);
    window.get_by_label_contains("third, save 2: easy: wrong answer");
    window.get_by_label("9");
}

#[test]
fn a_real_window_leads_to_the_side_by_side_diff() {
    let project = project();
    let server =
        project.command("Xvfb").args(["-displayfd", "1", "-nolisten", "tcp", "-noreset"]).spawn();
    let display = format!(":{}", server.wait_for_stdout("\n").trim());
    let on_display = |program| {
        project
            .command(program)
            .env("DISPLAY", &display)
            .env("XDG_STATE_HOME", project.scratch.root())
    };
    let _gui = on_display(TTD).args(["history", "gui"]).spawn();
    let xdotool = |arguments: &[&str]| on_display("xdotool").args(arguments).run().success().stdout;
    let find = |title| xdotool(&["search", "--sync", "--onlyvisible", "--name", title]);
    xdotool(&["windowfocus", "--sync", find("save 3 - project").trim(), "key", "Left"]);
    find("save 2 - project");
    xdotool(&["key", "Return"]);
    find("save-2.ttd");
    // Asked to stop, the server removes its socket.
    server.signal(Signal::SIGTERM);
    server.wait();
}
