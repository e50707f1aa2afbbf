//! A window with no display, used as a person would use it. Each act waits for its results.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use egui::{Event, Key, Modifiers, OutputCommand, PointerButton, Pos2, Rect, Role};
use egui_kittest::kittest::{NodeT, Queryable};
use egui_kittest::{Harness, Node};
use ttd_gui::{Window, WindowRequest};
use ttd_replayer::recording::ReadOptions;

use crate::harness::{Scratch, wait_until};

pub struct Screen(pub Harness<'static, Option<Window>>);

#[derive(Debug)]
struct Dropped(PathBuf);

impl egui::DroppedFile for Dropped {
    fn path(&self) -> &Path {
        &self.0
    }

    fn bytes(&self) -> Result<Vec<u8>, String> {
        std::fs::read(&self.0).map_err(|error| error.to_string())
    }
}

impl Screen {
    pub fn open(scratch: &Scratch, traces: &[&str]) -> Self {
        Self::with_worker(scratch, traces, env!("CARGO_BIN_EXE_ttd").into())
    }

    pub fn with_worker(scratch: &Scratch, traces: &[&str], worker: PathBuf) -> Self {
        let request = WindowRequest {
            traces: traces.iter().map(|name| scratch.path(name)).collect(),
            reading: ReadOptions { worker: Some(worker), ..ReadOptions::default() },
            preferences: Some(scratch.path("window.json")),
            ..WindowRequest::default()
        };
        let show = move |ui: &mut egui::Ui, window: &mut Option<Window>| match window {
            Some(window) => window.show(ui),
            // Its fonts take effect at the next frame.
            None => *window = Some(Window::new(ui.ctx(), request.clone())),
        };
        let builder = Harness::builder().with_size([1280.0, 720.0]).with_step_dt(0.05);
        let mut screen = Self(builder.build_ui_state(show, None));
        screen.settle();
        screen
    }

    pub fn settle(&mut self) -> &mut Self {
        let mut calm_frames = 0;
        wait_until("the window is idle", || {
            self.0.step();
            let is_busy = self.0.state().as_ref().is_none_or(Window::is_busy);
            calm_frames = if is_busy { 0 } else { calm_frames + 1 };
            calm_frames > 2
        });
        self
    }

    /// The words of everything in view, from the top down.
    pub fn labels(&self) -> Vec<String> {
        let words = |node: Node<'_>| node.accesskit_node().label().or(node.value());
        self.0.root().children_recursive().filter_map(words).collect()
    }

    pub fn has(&self, text: &str) -> bool {
        self.labels().iter().any(|label| label.contains(text))
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        assert!(self.has(text), "`{text}` is not among {:#?}", self.labels());
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        assert!(!self.has(text), "`{text}` is among {:#?}", self.labels());
        self
    }

    /// The line that a run's cursor is on, if it is in view.
    pub fn cursor(&self, side: &str) -> Option<u32> {
        self.labels().iter().find_map(|label| {
            let (head, _) = label.strip_prefix(&format!("{side} line "))?.split_once(':')?;
            head.strip_suffix(", cursor")?.split(',').next()?.parse().ok()
        })
    }

    #[track_caller]
    pub fn is_at(&mut self, side: &str, line: u32) -> &mut Self {
        assert_eq!(self.cursor(side), Some(line), "{:#?}", self.labels());
        self
    }

    /// The one with just that label, or else the first that holds it.
    #[track_caller]
    pub fn find<'a>(&'a self, text: &'a str) -> Node<'a> {
        let exact = self.0.query_all_by_label(text).next();
        let node = exact.or_else(|| self.0.query_all_by_label_contains(text).next());
        node.unwrap_or_else(|| panic!("`{text}` is not among {:#?}", self.labels()))
    }

    pub fn press_at(&mut self, pos: Pos2, button: PointerButton) -> &mut Self {
        self.0.event(Event::PointerMoved(pos));
        for pressed in [true, false] {
            self.0.event(Event::PointerButton { pos, button, pressed, modifiers: Modifiers::NONE });
        }
        self.0.event(Event::PointerGone);
        self.settle()
    }

    #[track_caller]
    pub fn click(&mut self, text: &str) -> &mut Self {
        self.press_at(self.find(text).rect().center(), PointerButton::Primary)
    }

    #[track_caller]
    pub fn choose(&mut self, text: &str, item: &str) -> &mut Self {
        self.press_at(self.find(text).rect().center(), PointerButton::Secondary).click(item)
    }

    pub fn key(&mut self, key: Key) -> &mut Self {
        self.keys(Modifiers::NONE, key)
    }

    pub fn keys(&mut self, modifiers: Modifiers, key: Key) -> &mut Self {
        self.0.key_press_modifiers(modifiers, key);
        self.settle()
    }

    /// Into the field that has the focus.
    pub fn write(&mut self, text: &str) -> &mut Self {
        self.0.event(Event::Text(text.into()));
        self.settle()
    }

    pub fn drop_file(&mut self, path: PathBuf) -> &mut Self {
        self.0.input_mut().dropped_files.push(Arc::new(Dropped(path)));
        self.settle()
    }

    pub fn rect_of(&self, text: &str) -> Rect {
        self.find(text).rect()
    }

    /// A point on a word of a line of the failing run's source.
    pub fn word(&self, line: u32, word: &str) -> Pos2 {
        let start = format!("failing line {line},");
        let text = self.labels().into_iter().find(|it| it.starts_with(&start)).unwrap();
        let row = self.rect_of(&start);
        let is_the_code = |node: &Node<'_>| {
            let is_its_text =
                node.value().is_some_and(|it| it.contains(word) && text.ends_with(it.trim()));
            node.accesskit_node().role() == Role::TextRun && is_its_text
        };
        let code = self.0.root().children_recursive().find(is_the_code).unwrap();
        let (whole, rect) = (code.value().unwrap(), code.rect());
        let share = (whole.find(word).unwrap() as f32 + 0.3) / whole.len() as f32;
        Pos2::new(rect.left() + rect.width() * share, row.center().y)
    }

    /// What Ctrl+C puts on the clipboard.
    pub fn copy(&mut self) -> String {
        self.0.event(Event::Copy);
        self.0.step();
        let text = |command: &OutputCommand| {
            if let OutputCommand::CopyText(text) = command { Some(text.clone()) } else { None }
        };
        self.0.output().platform_output.commands.iter().find_map(text).unwrap_or_default()
    }

    pub fn resize(&mut self, width: f32, height: f32) -> &mut Self {
        self.0.set_size([width, height].into());
        self.settle()
    }

    pub fn list(&mut self, title: &str) -> &mut Self {
        self.keys(Modifiers::COMMAND, Key::K)
            .write(&format!("Show the list: {title}"))
            .key(Key::Enter)
    }

    /// Replaces the text of a dialog's field.
    pub fn fill(&mut self, caption: &str, text: &str) -> &mut Self {
        let field = self.0.get_by_role_and_label(Role::TextInput, caption).rect();
        self.press_at(field.center(), PointerButton::Primary)
            .keys(Modifiers::COMMAND, Key::A)
            .write(text)
    }

    pub fn go_to(&mut self, moment: &str) -> &mut Self {
        self.keys(Modifiers::COMMAND, Key::G).write(moment).key(Key::Enter)
    }
}
