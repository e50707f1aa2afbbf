//! The keys that go to the pane in focus.

use egui::text_selection::LabelSelectionState;
use egui::{Context, Event, Key, Modifiers};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Pane {
    #[default]
    Source,
    Execution,
    State,
    Lists,
}

/// Those of one frame. A pane that is not in focus gets none.
#[derive(Clone, Copy, Default)]
pub struct PaneKeys {
    /// Downward, and to the right.
    pub rows: isize,
    pub pages: isize,
    pub sideways: isize,
    pub enter: bool,
    pub delete: bool,
    pub copy: bool,
}

impl PaneKeys {
    /// A button that Tab has gone to keeps them for itself.
    pub fn take(context: &Context) -> Self {
        if context.memory(|memory| memory.focused().is_some()) {
            return Self::default();
        }
        let has_selection = context.plugin::<LabelSelectionState>().lock().has_selection();
        context.input_mut(|input| {
            let mut count = |key| input.count_and_consume_key(Modifiers::NONE, key) as isize;
            Self {
                rows: count(Key::ArrowDown) - count(Key::ArrowUp),
                pages: count(Key::PageDown) - count(Key::PageUp),
                sideways: count(Key::ArrowRight) - count(Key::ArrowLeft),
                enter: count(Key::Enter) > 0,
                delete: count(Key::Delete) > 0,
                copy: !has_selection && input.events.contains(&Event::Copy),
            }
        })
    }

    /// The row that they lead to, if they ask for one, of `count` in all and `in_view` at a time.
    pub fn row_after(&self, row: Option<usize>, count: usize, in_view: usize) -> Option<usize> {
        let distance = self.rows + self.pages * in_view.saturating_sub(1).max(1) as isize;
        let last = count.checked_sub(1).filter(|_| distance != 0)?;
        Some(row.map_or(0, |row| row.saturating_add_signed(distance).min(last)))
    }
}
