//! What it costs to build a frame: the window's own work and egui's, up to the triangles. Drawing
//! them is the graphics driver's.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use egui::accesskit::TreeUpdate;
use egui::{
    Context, Event, Key, Modifiers, MouseWheelUnit, PointerButton, Pos2, RawInput, Rect,
    TouchPhase, vec2,
};
use ttd_gui::{Window, WindowRequest};
use ttd_replayer::recording::ReadOptions;

const SIZE: egui::Vec2 = vec2(1440.0, 900.0);
const FRAME: Duration = Duration::from_micros(16_667);
struct Driver {
    context: Context,
    window: Window,
    started: Instant,
    times: Vec<Duration>,
}

impl Driver {
    fn frame(&mut self, events: Vec<Event>) -> Option<TreeUpdate> {
        let screen_rect = Some(Rect::from_min_size(Pos2::ZERO, SIZE));
        let time = Some(self.started.elapsed().as_secs_f64());
        let start = Instant::now();
        let input = RawInput { screen_rect, time, events, ..RawInput::default() };
        let mut output = self.context.run_ui(input, |ui| self.window.show(ui));
        output.textures_delta.clear();
        std::hint::black_box(self.context.tessellate(output.shapes, output.pixels_per_point));
        self.times.push(start.elapsed());
        std::thread::sleep(FRAME.saturating_sub(start.elapsed()));
        output.platform_output.accesskit_update
    }

    /// Where the widget with that name is. The frame that finds it does not count.
    fn find(&mut self, name: &str) -> Result<Rect> {
        self.context.enable_accesskit();
        let nodes = self.frame(Vec::new()).into_iter().flat_map(|tree| tree.nodes);
        self.context.disable_accesskit();
        self.times.pop();
        let mut named =
            nodes.filter(|(_, node)| node.label().is_some_and(|it| it.starts_with(name)));
        let bounds = named
            .find_map(|(_, node)| node.bounds())
            .with_context(|| format!("the window has no `{name}`"))?;
        Ok(Rect::from_x_y_ranges(
            bounds.x0 as f32..=bounds.x1 as f32,
            bounds.y0 as f32..=bounds.y1 as f32,
        ))
    }

    fn settle(&mut self) {
        self.frame(Vec::new());
        while self.window.is_busy() {
            self.frame(Vec::new());
        }
    }

    fn key(&mut self, modifiers: Modifiers, key: Key) {
        let event =
            |pressed| Event::Key { key, physical_key: None, pressed, repeat: false, modifiers };
        self.frame(vec![event(true), event(false)]);
        self.settle();
    }

    fn wheel(&mut self, at: Pos2, points: f32, frames: usize) {
        let (unit, delta, phase) = (MouseWheelUnit::Point, vec2(0.0, points), TouchPhase::Move);
        for _ in 0..frames {
            self.frame(vec![
                Event::PointerMoved(at),
                Event::MouseWheel {
                    unit,
                    delta,
                    phase,
                    source: egui::MouseWheelSource::Wheel,
                    modifiers: Modifiers::NONE,
                },
            ]);
        }
    }

    fn drag(&mut self, from: Pos2, by: egui::Vec2) {
        const FRAMES: u8 = 120;
        let button = |pos, pressed| Event::PointerButton {
            pos,
            button: PointerButton::Primary,
            pressed,
            modifiers: Modifiers::NONE,
        };
        self.frame(vec![Event::PointerMoved(from)]);
        self.frame(vec![button(from, true)]);
        for step in 1..=FRAMES {
            self.frame(vec![Event::PointerMoved(from + by * f32::from(step) / f32::from(FRAMES))]);
        }
        self.frame(vec![button(from + by, false)]);
        self.settle();
    }
}

/// The sorted times of the frames of a tour: through the calls, divergences, steps, the execution from end to
/// end, and the timeline.
pub fn of_a_tour(ttd: &str, traces: &[PathBuf]) -> Result<Vec<Duration>> {
    let context = Context::default();
    let reading = ReadOptions { worker: Some(ttd.into()), ..ReadOptions::default() };
    let window = Window::new(
        &context,
        WindowRequest { traces: traces.into(), reading, ..WindowRequest::default() },
    );
    let mut driver = Driver { context, window, started: Instant::now(), times: Vec::new() };
    driver.settle();
    ensure!(driver.window.title().contains(" - "), "the window did not open the runs");
    driver.key(Modifiers::NONE, Key::Home);
    driver.key(Modifiers::NONE, Key::Num3);
    driver.key(Modifiers::ALT, Key::K);
    let calls = driver.find("List: Calls")?;
    driver.find("Calls under ")?;
    // Frames that only wait would flatter the rest.
    driver.times.clear();
    driver.wheel(calls.center() + vec2(200.0, 40.0), -30.0, 60);
    for key in [Key::D, Key::S, Key::N] {
        (0..10).for_each(|_| driver.key(Modifiers::NONE, key));
    }
    let bar = driver.find("Scroll through the execution")?;
    let execution = bar.center() - vec2(1000.0, 0.0);
    driver.wheel(execution, -120.0, 300);
    driver.drag(bar.center_top() + vec2(0.0, 14.0), vec2(0.0, bar.height() - 28.0));
    driver.wheel(execution, 120.0, 300);
    let (before, timeline) =
        (driver.window.title().to_owned(), driver.find("Timeline of the failing run")?);
    driver.drag(timeline.left_center() + vec2(30.0, 0.0), vec2(1200.0, 0.0));
    ensure!(driver.window.title() != before, "dragging the timeline did not move the cursor");
    let timeline = driver.find("Timeline of the failing run")?;
    driver.wheel(timeline.center(), 20.0, 120);
    driver.times.sort();
    Ok(driver.times)
}
