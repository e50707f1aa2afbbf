//! The lists, whose rows jump when clicked. To add one, implement [`List`] and name it in [`ALL`].

mod anomalies;
mod calls;
mod cause;
mod column;
mod differences;
mod findings;
mod happenings;
mod runs;
mod stops;

use egui::{FontId, ScrollArea, Ui};
use ttd_analysis::Side;
use ttd_debugger::task::Placeholder;

use self::column::ListColumn;
use super::gutter::brief_count;
use super::keys::PaneKeys;
use super::panes::{self, within};
use super::row::PaintedRow;
use crate::marker::Marker;
use crate::model::{Action, AppState};
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT};

const ALL: &[&dyn List] = &[
    &anomalies::AnomalyList,
    &cause::CauseList,
    &findings::FindingList,
    &differences::Suspects,
    &differences::Divergences,
    &differences::Changes,
    &differences::Exclusive(Side::Failing),
    &differences::Exclusive(Side::Passing),
    &calls::CallTree,
    &calls::HitList,
    &runs::Processes,
    &runs::FailingRunList,
    &runs::PassingRunList,
    &happenings::OutputList,
    &happenings::SystemCalls,
    &happenings::Why,
    &happenings::Notes,
    &stops::Breakpoints,
    &stops::MatchList,
];

pub fn is_offered(app: &AppState, title: &str) -> bool {
    ALL.iter().any(|list| list.title() == title && list.is_offered(app))
}

pub const WHY: &str = "Why";
const TABS_WIDTH: f32 = 132.0;
/// Tabs that need more room than there is shrink to this, and then scroll.
const LOWEST_TAB: f32 = 14.0;

/// Only the rows in view are asked for, so a list may be of any length.
trait List: Sync {
    fn title(&self) -> &'static str;

    fn is_offered(&self, _: &AppState) -> bool {
        true
    }

    /// Until the user chooses a list, the first that is ready is shown.
    fn is_ready(&self, _: &AppState) -> bool {
        true
    }

    /// Called at each frame that shows it, to start whatever work it needs.
    fn prepare(&self, _: &mut AppState) {}

    /// The runs that have a column. A list about neither has one column all the same.
    fn sides(&self, app: &AppState) -> Vec<Side> {
        vec![app.active]
    }

    /// A line above the rows.
    fn caption(&self, _: &AppState, _: Side) -> Option<String> {
        None
    }

    /// Its length; or while that is not known, what to say instead.
    fn length(&self, app: &AppState, side: Side) -> Result<usize, Placeholder>;

    /// The number beside its title.
    fn count(&self, app: &AppState) -> Option<usize> {
        self.length(app, app.active).ok()
    }

    fn when_empty(&self) -> &'static str;

    /// Whether each row has a second line, for its `detail`.
    fn is_tall(&self, _: &AppState) -> bool {
        false
    }

    fn entry(&self, app: &AppState, side: Side, index: usize) -> Option<ListEntry>;

    /// The row that the cursor is at, or has last passed.
    fn current(&self, _: &AppState, _: Side) -> Option<usize> {
        None
    }
}

#[derive(Default)]
struct ListEntry {
    marker: Option<Marker>,
    /// A short first column, such as a rank or a place.
    lead: String,
    text: String,
    detail: String,
    click: Option<Action>,
    menu: Vec<(&'static str, Action)>,
    /// What the Delete key does.
    removal: Option<Action>,
    /// In a tree: its depth, and whether its children are listed.
    branch: Option<(usize, bool)>,
}

#[derive(Default)]
pub struct Lists {
    title: Option<&'static str>,
    columns: [ListColumn; 2],
    /// The list whose tab was last scrolled into view.
    announced: &'static str,
}

impl Lists {
    pub fn select(&mut self, title: &'static str) {
        if self.title != Some(title) {
            *self = Self { title: Some(title), ..Self::default() };
        }
    }

    fn selected(&self, app: &AppState) -> &'static dyn List {
        let mut offered = ALL.iter().filter(|list| list.is_offered(app));
        *offered
            .find(|list| self.title.map_or(list.is_ready(app), |title| title == list.title()))
            .unwrap_or(&ALL[0])
    }

    pub fn prepare(&self, app: &mut AppState) {
        self.selected(app).prepare(app);
    }

    pub fn show(&mut self, ui: &mut Ui, app: &AppState, keys: PaneKeys, actions: &mut Vec<Action>) {
        let (tabs, body) = ui.max_rect().split_left_right_at_x(ui.max_rect().left() + TABS_WIDTH);
        ui.spacing_mut().item_spacing.y = 0.0;
        ui.painter().rect_filled(body, 0.0, Palette::of(ui).page);
        let list = self.selected(app);
        if ui.rect_contains_pointer(body)
            && ui.input(|it| it.pointer.any_pressed() || it.is_scrolling())
        {
            self.title = Some(list.title());
        }
        if list.title() != self.announced {
            self.columns = Default::default();
        }
        let sides = list.sides(app);
        let columns = panes::columns(ui, body, sides.len()).into_iter().zip(&mut self.columns);
        for (index, (side, (rect, column))) in sides.into_iter().zip(columns).enumerate() {
            let keys = if side == app.active { keys } else { PaneKeys::default() };
            within(ui, rect, (list.title(), index), |ui| {
                column.show(ui, app, list, side, keys, actions)
            });
        }
        within(ui, tabs, "tabs", |ui| {
            ScrollArea::vertical().auto_shrink(false).show(ui, |ui| self.tabs(ui, app))
        });
    }

    fn tabs(&mut self, ui: &mut Ui, app: &AppState) {
        let (palette, selected) = (Palette::of(ui), self.selected(app).title());
        let offered = Vec::from_iter(ALL.iter().filter(|list| list.is_offered(app)));
        let height =
            (ui.clip_rect().height() / offered.len() as f32).floor().clamp(LOWEST_TAB, ROW_HEIGHT);
        for list in offered {
            let (id, rect) = ui.allocate_space(egui::vec2(ui.available_width(), height));
            let row = PaintedRow::at(ui, rect, id, list.title() == selected, || {
                format!("List: {}", list.title())
            });
            let count = list.count(app).filter(|&count| count > 0);
            let count = count.map(|count| brief_count(count as u64)).unwrap_or_default();
            let end = row.text_before(
                row.rect.width() - INSET,
                &count,
                FontId::proportional(12.0),
                palette.faint,
            );
            row.text(INSET..end, list.title(), NOTE_FONT, palette.text);
            if list.title() == selected
                && std::mem::replace(&mut self.announced, selected) != selected
            {
                row.response.scroll_to_me_animation(None, egui::style::ScrollAnimation::none());
            }
            if row.response.clicked() {
                self.select(list.title());
                ui.ctx().request_repaint();
            }
        }
    }
}
