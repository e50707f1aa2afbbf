//! The statements of all of one run's threads near its cursor, in the order in which they ran.

use egui::Ui;
use ttd_debugger::cursor::Move;
use ttd_debugger::cursor::nearby::{self, ThreadStatement};
use ttd_debugger::task::Fetch;
use ttd_trace_format::Position;

use crate::model::run::ShownRun;
use crate::model::{Action, AppState};
use crate::syntax::Highlighter;
use crate::theme::{NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CODE_FONT};
use crate::views::follower::area_showing;
use crate::views::gutter::mark_cursor;
use crate::views::keys::PaneKeys;
use crate::views::panes::explain;
use crate::views::row::PaintedRow;

/// Each thread's code is indented by this much more than the one before.
const INDENT: f32 = 28.0;
const DEEPEST_INDENT: usize = 6;

#[derive(Default)]
pub struct InterleavedView {
    around: Option<Position>,
    reading: Fetch<Vec<ThreadStatement>>,
    statements: Vec<ThreadStatement>,
}

impl InterleavedView {
    pub fn show(
        &mut self,
        ui: &mut Ui,
        app: &AppState,
        run: &ShownRun,
        keys: PaneKeys,
        actions: &mut Vec<Action>,
    ) {
        let Some((position, comparison)) = run.heading_for().zip(app.compared.comparison()) else {
            return;
        };
        let side = run.side;
        if self.around.replace(position) != Some(position) {
            let comparison = comparison.clone();
            self.reading = Fetch::Waiting(app.work.start("Interleaving the threads", move |_| {
                Ok(nearby::interleaved(&comparison.alignment, side, position)?)
            }));
        }
        let is_new = self.reading.poll();
        if let (true, Fetch::Ready(found)) = (is_new, &mut self.reading) {
            self.statements = std::mem::take(found);
        }
        if self.statements.is_empty() || matches!(self.reading, Fetch::Failed(_)) {
            return explain(
                ui,
                &self
                    .reading
                    .placeholder()
                    .map_or("None of the program's own code ran here.".into(), |it| it.text),
            );
        }
        let (palette, count) = (Palette::of(ui), self.statements.len());
        let thread = run.cursor().map(|it| it.thread);
        let is_reached = |it: &ThreadStatement| {
            it.position == position || it.position < position && Some(it.thread) == thread
        };
        let here = self.statements.iter().rposition(is_reached);
        let go = |it: &ThreadStatement| {
            Action::Go(side, Move::Seek(it.position, Some(it.place.clone())))
        };
        actions.extend(
            keys.row_after(here, count, (ui.available_height() / ROW_HEIGHT) as usize)
                .map(|index| go(&self.statements[index])),
        );
        let threads = run.journal.get().map_or(&[][..], |it| &it.threads);
        ui.spacing_mut().item_spacing.y = 0.0;
        area_showing(ui, here.filter(|_| is_new), count, ROW_HEIGHT).show_rows(
            ui,
            ROW_HEIGHT,
            count,
            |ui, range| {
                for (index, statement @ ThreadStatement { thread, place, .. }) in
                    self.statements.iter().enumerate().take(range.end).skip(range.start)
                {
                    let number = threads.iter().position(|it| it.0 == *thread).unwrap_or(0);
                    let (name, text) = (format!("thread {}", number + 1), run.sources.text(place));
                    let row = PaintedRow::new(ui, false, || {
                        format!("{} {name} at {place}: {text}", side.name())
                    });
                    if index > 0 && self.statements[index - 1].thread != *thread {
                        row.painter.hline(
                            row.rect.x_range(),
                            row.rect.top() + 0.5,
                            (1.0, palette.faint),
                        );
                    }
                    (here == Some(index)).then(|| mark_cursor(&row, 11.0, side, palette));
                    row.text(22.0..90.0, &name, NOTE_FONT, palette.text);
                    row.text(90.0..220.0, &place.to_string(), SMALL_CODE_FONT, palette.faint);
                    let code = Highlighter::new(ui, place.file().unwrap_or_default())
                        .line(ui, &text, false);
                    row.job(226.0 + INDENT * number.min(DEEPEST_INDENT) as f32.., code);
                    actions.extend(row.response.clicked().then(|| go(statement)));
                }
            },
        );
    }
}
