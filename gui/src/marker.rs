//! The shapes in the gutter. They are painted, because the bundled fonts lack most symbols.

use egui::{Color32, Painter, Pos2, Rect, RichText, Sense, Shape, Stroke, Ui, vec2};
use ttd_analysis::Side;

use crate::theme::{NOTE_FONT, Palette};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Marker {
    Divergence,
    Only(Side),
    /// Executed, and not in the other run's build.
    Changed(Side),
    Shared,
}

impl Marker {
    pub fn meaning(self) -> String {
        match self {
            Self::Divergence => "first divergence".into(),
            Self::Only(side) => format!("only the {} run", side.name()),
            Self::Changed(_) => "changed between the builds".into(),
            Self::Shared => "both runs".into(),
        }
    }

    pub fn colour(self, palette: &Palette) -> Color32 {
        match self {
            Self::Divergence => palette.divergence,
            Self::Only(side) | Self::Changed(side) => palette.side(side),
            Self::Shared => palette.faint,
        }
    }

    pub fn paint(self, painter: &Painter, centre: Pos2, palette: &Palette) {
        let colour = self.colour(palette);
        let polygon = |corners: &[(f32, f32)]| {
            let points = corners.iter().map(|&(x, y)| centre + vec2(x, y)).collect();
            Shape::convex_polygon(points, colour, Stroke::NONE)
        };
        painter.add(match self {
            Self::Divergence => polygon(&[(0.0, -6.0), (6.0, 0.0), (0.0, 6.0), (-6.0, 0.0)]),
            Self::Only(Side::Failing) => polygon(&[(0.0, -5.0), (5.0, 4.0), (-5.0, 4.0)]),
            Self::Only(Side::Passing) => {
                Shape::rect_filled(Rect::from_center_size(centre, vec2(8.0, 8.0)), 1.0, colour)
            }
            Self::Changed(_) => Shape::circle_stroke(centre, 4.0, Stroke::new(2.0, colour)),
            Self::Shared => Shape::circle_filled(centre, 2.0, colour),
        });
    }

    /// The shape alone, in a line of widgets.
    pub fn icon(self, ui: &mut Ui) {
        let (rect, _) = ui.allocate_exact_size(vec2(12.0, 16.0), Sense::hover());
        self.paint(ui.painter(), rect.center(), Palette::of(ui));
    }

    pub fn legend(self, ui: &mut Ui) {
        self.icon(ui);
        ui.label(RichText::new(self.meaning()).font(NOTE_FONT).weak());
        ui.add_space(8.0);
    }
}
