//! One run's source: a file, with what the run did marked on it. Only the rows in view are built.

use std::collections::HashMap;
use std::sync::Arc;

use egui::{
    Align2, Label, Rect, RichText, Role, ScrollArea, Sense, Stroke, StrokeKind, Ui, WidgetInfo,
    pos2, vec2,
};
use ttd_analysis::{Comparison, Place, Side};
use ttd_replayer::printable;
use ttd_replayer::recording::Source;

use crate::marker::Marker;
use crate::syntax::{self, Highlighter};
use crate::theme::{CHARACTER_WIDTH, CODE_FONT, NOTE_FONT, Palette, ROW_HEIGHT};

const MARKER_WIDTH: f32 = 26.0;

pub struct SourcePane {
    side: Side,
    place: Option<Place>,
    /// The place has yet to be brought into view.
    must_scroll: bool,
    markers: HashMap<(Arc<str>, u32), Marker>,
}

impl SourcePane {
    pub fn new(comparison: &Comparison, side: Side) -> Self {
        let exclusive = comparison.subject(side).exclusive.iter().filter_map(|place| {
            let marker = if place.is_changed { Marker::Changed(side) } else { Marker::Only(side) };
            Some((place.source.clone()?, marker))
        });
        let departure = comparison.divergence.as_ref().map(|it| it.departure(side));
        let divergence = departure.and_then(|it| it.place.as_ref()?.source.clone());
        let markers = exclusive.chain(divergence.map(|line| (line, Marker::Divergence))).collect();
        Self { side, place: None, must_scroll: false, markers }
    }

    pub fn place(&self) -> Option<&Place> {
        self.place.as_ref()
    }

    pub fn go_to(&mut self, place: Place) {
        (self.place, self.must_scroll) = (Some(place), true);
    }

    pub fn show(&mut self, ui: &mut Ui, comparison: &Comparison) {
        let Some(place) = self.place.clone() else {
            return explain(ui, "This run executed none of the program's own code here.");
        };
        let Some((file, line)) = &place.source else {
            let advice = "There is no line information here. Build with -g and record again.";
            return explain(ui, &format!("{place}\n\n{advice}"));
        };
        let Some(source) = comparison.subject(self.side).source(&place) else {
            let advice = "The trace lacks this source. Give --sources OLD=NEW to say where it is.";
            return explain(ui, &format!("{}:{line}\n\n{advice}", printable(file)));
        };
        ui.spacing_mut().item_spacing.y = 0.0;
        let mut area = ScrollArea::both().id_salt(self.side.name()).auto_shrink(false);
        if std::mem::take(&mut self.must_scroll) {
            let rows_above = (ui.available_height() * 0.4 / ROW_HEIGHT).floor();
            area = area
                .scroll_offset(vec2(0.0, (*line as f32 - 1.0 - rows_above).max(0.0) * ROW_HEIGHT));
        }
        area.show_rows(ui, ROW_HEIGHT, source.line_count() as usize, |ui, rows| {
            let first = rows.start as u32 + 1;
            let highlighter = Highlighter::new(ui, file);
            let mut in_comment = syntax::starts_in_comment(&source, first);
            for number in first..=rows.end as u32 {
                let text = source.line(number).unwrap_or_default();
                let job = highlighter.line(ui, text, in_comment);
                in_comment = syntax::ends_in_comment(text).unwrap_or(in_comment);
                self.row(ui, comparison, &source, (file.clone(), number), job);
            }
        });
    }

    /// A few words to put after a line.
    fn note(&self, comparison: &Comparison, line: &(Arc<str>, u32)) -> Option<String> {
        let divergence = comparison.divergence.as_ref()?;
        let departure = divergence.departure(self.side);
        let is_here = departure.place.as_ref()?.source.as_ref() == Some(line);
        is_here.then(|| divergence.describe_way(self.side))
    }

    fn row(
        &self,
        ui: &mut Ui,
        comparison: &Comparison,
        source: &Source,
        line: (Arc<str>, u32),
        job: egui::text::LayoutJob,
    ) {
        let palette = Palette::of(ui);
        let has_run = comparison.subject(self.side).has_executed(&line.0, line.1);
        let marker = self.markers.get(&line).copied().or(has_run.then_some(Marker::Shared));
        let code = ui.painter().layout_job(job);
        let note = self.note(comparison, &line);
        let note = note.map(|note| ui.painter().layout_no_wrap(note, NOTE_FONT, palette.page));
        let numbers_end =
            MARKER_WIDTH + CHARACTER_WIDTH * source.line_count().to_string().len() as f32;
        let code_start = numbers_end + 14.0;
        let note_start = code_start + code.size().x + 20.0;
        let width = note_start + note.as_ref().map_or(0.0, |note| note.size().x + 16.0);
        let (rect, response) = ui.allocate_exact_size(vec2(width, ROW_HEIGHT), Sense::hover());
        response.widget_info(|| {
            let meaning = marker.map_or("not executed".into(), Marker::meaning);
            let label =
                format!("{} line {}, {meaning}: {}", self.side.name(), line.1, code.text().trim());
            WidgetInfo::labeled(Role::Label, true, label)
        });
        let (painter, band) =
            (ui.painter(), Rect::from_x_y_ranges(ui.clip_rect().x_range(), rect.y_range()));
        let at = |x: f32, height: f32| pos2(rect.left() + x, rect.center().y - height / 2.0);
        let strong = marker.filter(|&marker| marker != Marker::Shared).map(|it| it.colour(palette));
        if let Some(colour) = strong {
            painter.rect_filled(band, 0.0, palette.wash(colour));
        }
        if self.place.as_ref().is_some_and(|place| place.source.as_ref() == Some(&line)) {
            let stroke = Stroke::new(1.0, strong.unwrap_or(palette.faint));
            painter.rect_stroke(band, 0.0, stroke, StrokeKind::Inside);
        }
        if let Some(marker) = marker {
            marker.paint(painter, at(MARKER_WIDTH / 2.0, 0.0), palette);
        }
        let number_colour = strong.unwrap_or(palette.faint);
        painter.text(at(numbers_end, 0.0), Align2::RIGHT_CENTER, line.1, CODE_FONT, number_colour);
        painter.galley(at(code_start, code.size().y), code, palette.text);
        // The sentence at the top says the same, so a note with no room is left out.
        if let Some(note) = note.filter(|_| rect.right() <= band.right()) {
            let text = Rect::from_min_size(at(note_start, note.size().y), note.size());
            painter.rect_filled(text.expand2(vec2(7.0, 0.5)), 8.0, palette.side(self.side));
            painter.galley(text.min, note, palette.page);
        }
    }
}

fn explain(ui: &mut Ui, text: &str) {
    ui.centered_and_justified(|ui| ui.add(Label::new(RichText::new(text).weak()).wrap()));
}
