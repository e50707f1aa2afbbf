//! The lists, whose rows jump when clicked. To add one, implement [`List`] and name it in [`ALL`].

mod anomalies;
mod column;
mod differences;
mod findings;
mod happenings;
mod stops;

use egui::{FontId, ScrollArea, Ui};
use ttd_analysis::Side;
use ttd_debugger::task::Placeholder;

use self::column::ListColumn;
use super::gutter::brief_count;
use super::panes::{self, within};
use super::row::PaintedRow;
use crate::marker::Marker;
use crate::model::{Action, AppState};
use crate::theme::{INSET, NOTE_FONT, Palette};

const ALL: &[&dyn List] = &[
    &anomalies::AnomalyList,
    &findings::FindingList,
    &differences::Suspects,
    &differences::Divergences,
    &differences::Exclusive(Side::Failing),
    &differences::Exclusive(Side::Passing),
    &differences::PassingRunList,
    &happenings::OutputList,
    &happenings::SystemCalls,
    &happenings::Why,
    &stops::Breakpoints,
    &stops::MatchList,
];

pub const WHY: &str = "Why";
const TABS_WIDTH: f32 = 132.0;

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
    fn is_tall(&self) -> bool {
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
}

#[derive(Default)]
pub struct Lists {
    title: Option<&'static str>,
    columns: [ListColumn; 2],
}

impl Lists {
    pub fn select(&mut self, title: &'static str) {
        *self = Self { title: Some(title), ..Self::default() };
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

    pub fn show(&mut self, ui: &mut Ui, app: &AppState, actions: &mut Vec<Action>) {
        let (tabs, body) = ui.max_rect().split_left_right_at_x(ui.max_rect().left() + TABS_WIDTH);
        ui.spacing_mut().item_spacing.y = 0.0;
        ui.painter().rect_filled(body, 0.0, Palette::of(ui).page);
        let list = self.selected(app);
        if ui.rect_contains_pointer(body)
            && ui.input(|it| it.pointer.any_pressed() || it.is_scrolling())
        {
            self.title = Some(list.title());
        }
        let sides = list.sides(app);
        let columns = panes::columns(ui, body, sides.len()).into_iter().zip(&mut self.columns);
        for (index, (side, (rect, column))) in sides.into_iter().zip(columns).enumerate() {
            within(ui, rect, (list.title(), index), |ui| column.show(ui, app, list, side, actions));
        }
        within(ui, tabs, "tabs", |ui| {
            ScrollArea::vertical().auto_shrink(false).show(ui, |ui| self.tabs(ui, app))
        });
    }

    fn tabs(&mut self, ui: &mut Ui, app: &AppState) {
        let (palette, selected) = (Palette::of(ui), self.selected(app).title());
        for list in ALL.iter().filter(|list| list.is_offered(app)) {
            let row =
                PaintedRow::new(ui, list.title() == selected, || format!("List: {}", list.title()));
            let count = list.count(app).filter(|&count| count > 0);
            let count = count.map(|count| brief_count(count as u64)).unwrap_or_default();
            let end = row.text_before(
                row.rect.width() - INSET,
                &count,
                FontId::proportional(12.0),
                palette.faint,
            );
            row.text(INSET..end, list.title(), NOTE_FONT, palette.text);
            if row.response.clicked() {
                self.select(list.title());
                ui.ctx().request_repaint();
            }
        }
    }
}
