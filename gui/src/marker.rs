//! The shapes that say in black and white what the colours say.

use egui::{Color32, Painter, Pos2, Rect, RichText, Sense, Shape, Stroke, Ui, vec2};
use ttd_analysis::Side;

use crate::theme::Palette;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Divergence,
    Only(Side),
    /// The other run's build has no such line.
    Changed,
    Breakpoint,
    ConditionalBreakpoint,
    IdleBreakpoint,
    Cursor(Side),
    Output,
    Signal,
    Match,
    Note,
    Failure,
}

impl Marker {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Divergence => "divergence",
            Self::Only(Side::Failing) => "only failing",
            Self::Only(Side::Passing) => "only passing",
            Self::Changed => "changed",
            Self::Breakpoint => "breakpoint",
            Self::ConditionalBreakpoint => "conditional breakpoint",
            Self::IdleBreakpoint => "idle breakpoint",
            Self::Cursor(_) => "cursor",
            Self::Output => "output",
            Self::Signal => "signal",
            Self::Match => "match",
            Self::Note => "note",
            Self::Failure => "failure",
        }
    }

    pub fn colour(self, palette: &Palette) -> Color32 {
        match self {
            Self::Divergence => palette.divergence,
            Self::Only(side) | Self::Cursor(side) => palette.side(side),
            Self::Changed | Self::Signal => palette.changed,
            Self::Breakpoint | Self::ConditionalBreakpoint | Self::Match | Self::Failure => {
                palette.alarm
            }
            Self::IdleBreakpoint => palette.faint,
            Self::Output => palette.string,
            Self::Note => palette.function,
        }
    }

    pub fn paint(self, painter: &Painter, centre: Pos2, palette: &Palette) {
        let colour = self.colour(palette);
        let points = |corners: &[(f32, f32)]| -> Vec<Pos2> {
            corners.iter().map(|&(x, y)| centre + vec2(x, y)).collect()
        };
        let polygon = |corners: &[_]| Shape::convex_polygon(points(corners), colour, Stroke::NONE);
        let line = |corners: &[_]| Shape::line(points(corners), Stroke::new(2.0, colour));
        let block =
            |size, colour| Shape::rect_filled(Rect::from_center_size(centre, size), 1.0, colour);
        let disc = Shape::circle_filled(centre, 5.0, colour);
        painter.extend(match self {
            Self::Divergence => vec![polygon(&[(0.0, -5.5), (5.5, 0.0), (0.0, 5.5), (-5.5, 0.0)])],
            Self::Only(Side::Failing) => vec![polygon(&[(0.0, -4.5), (4.5, 3.5), (-4.5, 3.5)])],
            Self::Only(Side::Passing) => vec![block(vec2(7.0, 7.0), colour)],
            Self::Changed => {
                [[(-3.5, -1.5), (3.5, -1.5)], [(0.0, -5.0), (0.0, 2.0)], [(-3.5, 4.5), (3.5, 4.5)]]
                    .map(|ends| Shape::line(points(&ends), Stroke::new(1.2, colour)))
                    .into()
            }
            Self::Breakpoint => vec![disc],
            Self::ConditionalBreakpoint => vec![disc, block(vec2(6.0, 2.0), palette.page)],
            Self::IdleBreakpoint => vec![Shape::circle_stroke(centre, 4.2, (1.5, colour))],
            Self::Cursor(_) => vec![polygon(&[(-4.0, -5.5), (5.0, 0.0), (-4.0, 5.5)])],
            Self::Output => vec![block(vec2(3.0, 10.0), colour)],
            Self::Signal => vec![line(&[(2.5, -6.0), (-2.5, 0.0), (2.5, 0.0), (-2.5, 6.0)])],
            Self::Match => vec![
                Shape::circle_stroke(centre, 4.8, (1.5, colour)),
                Shape::circle_filled(centre, 2.0, colour),
            ],
            Self::Note => vec![
                line(&[(-3.5, -6.0), (-3.5, 6.0)]),
                polygon(&[(-3.5, -6.0), (5.5, -2.5), (-3.5, 1.0)]),
            ],
            Self::Failure => {
                vec![line(&[(-4.5, -4.5), (4.5, 4.5)]), line(&[(-4.5, 4.5), (4.5, -4.5)])]
            }
        });
    }

    /// The shape alone, in a line of widgets.
    pub fn icon(self, ui: &mut Ui) {
        let (rect, _) = ui.allocate_exact_size(vec2(12.0, 16.0), Sense::hover());
        self.paint(ui.painter(), rect.center(), Palette::of(ui));
    }

    /// In a line that is laid out from the right.
    pub fn legend(self, ui: &mut Ui) {
        ui.add_space(6.0);
        ui.label(RichText::new(self.meaning()).size(12.0).weak());
        self.icon(ui);
    }
}
