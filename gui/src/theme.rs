//! Colours and sizes. The two runs are orange and blue, which stay apart under every common kind
//! of colour blindness; and whatever a colour says, a shape or a word says too.

use egui::style::ScrollStyle;
use egui::{
    Color32, Context, FontDefinitions, FontFamily, FontId, Stroke, TextStyle, Theme, Ui, vec2,
};
use ttd_analysis::Side;

pub const CODE_FONT: FontId = FontId::monospace(13.0);
pub const SMALL_CODE_FONT: FontId = FontId::monospace(12.0);
pub const NOTE_FONT: FontId = FontId::proportional(13.5);
/// Of [`CODE_FONT`], and of [`SMALL_CODE_FONT`].
pub const CHARACTER_WIDTH: f32 = 7.83;
pub const SMALL_CHARACTER_WIDTH: f32 = 7.23;
/// Between the edge of a pane and its contents.
pub const INSET: f32 = 8.0;
pub const ROW_HEIGHT: f32 = 19.0;

pub struct Palette {
    pub page: Color32,
    pub panel: Color32,
    pub button: Color32,
    pub rule: Color32,
    pub text: Color32,
    pub faint: Color32,
    pub failing: Color32,
    pub passing: Color32,
    pub divergence: Color32,
    /// What an edit or the last step changed.
    pub changed: Color32,
    /// Breakpoints, crashes and errors.
    pub alarm: Color32,
    pub keyword: Color32,
    pub string: Color32,
    pub function: Color32,
}

const fn rgb(hex: u32) -> Color32 {
    Color32::from_rgb((hex >> 16) as u8, (hex >> 8) as u8, hex as u8)
}

const DARK: Palette = Palette {
    page: rgb(0x15171c),
    panel: rgb(0x1e2128),
    button: rgb(0x2c303a),
    rule: rgb(0x353a45),
    text: rgb(0xe4e7ed),
    faint: rgb(0x949cab),
    failing: rgb(0xff9a52),
    passing: rgb(0x62b4ff),
    divergence: rgb(0xd9a9ff),
    changed: rgb(0xf0e060),
    alarm: rgb(0xff6b7a),
    keyword: rgb(0xf28fb1),
    string: rgb(0x9bd69b),
    function: rgb(0xe8d59a),
};

const LIGHT: Palette = Palette {
    page: rgb(0xffffff),
    panel: rgb(0xf3f4f7),
    button: rgb(0xe2e5eb),
    rule: rgb(0xd0d4dc),
    text: rgb(0x14171c),
    faint: rgb(0x596170),
    failing: rgb(0xb84a00),
    passing: rgb(0x0a62c2),
    divergence: rgb(0x7d34c9),
    changed: rgb(0x7a6500),
    alarm: rgb(0xc41230),
    keyword: rgb(0xb01e5a),
    string: rgb(0x1c7430),
    function: rgb(0x6b4e00),
};

impl Palette {
    pub fn of(ui: &Ui) -> &'static Self {
        if ui.visuals().dark_mode { &DARK } else { &LIGHT }
    }

    pub fn side(&self, side: Side) -> Color32 {
        [self.failing, self.passing][side]
    }

    /// A background with a hint of a colour, on which text stays readable.
    pub fn wash(&self, colour: Color32) -> Color32 {
        self.page.lerp_to_gamma(colour, 0.16)
    }
}

/// Only the code font has arrows and shapes, so it stands behind the other.
fn fonts() -> FontDefinitions {
    let mut fonts = FontDefinitions::default();
    let code = fonts.families.get(&FontFamily::Monospace).and_then(|names| names.first().cloned());
    if let Some(names) = fonts.families.get_mut(&FontFamily::Proportional) {
        names.splice(1..1, code);
    }
    fonts
}

pub fn install(context: &Context) {
    context.add_font_provider(std::sync::Arc::new(
        egui_system_font_provider::SystemFontProvider::new(),
    ));
    context.add_plugin(crate::escaping::Escaping);
    context.set_fonts(fonts());
    for (theme, palette) in [(Theme::Dark, &DARK), (Theme::Light, &LIGHT)] {
        context.style_mut_of(theme, |style| {
            style.text_styles.insert(TextStyle::Body, NOTE_FONT);
            style.text_styles.insert(TextStyle::Button, NOTE_FONT);
            style.text_styles.insert(TextStyle::Heading, FontId::proportional(18.0));
            style.text_styles.insert(TextStyle::Monospace, SMALL_CODE_FONT);
            style.spacing.button_padding = vec2(8.0, 3.0);
            style.spacing.scroll = ScrollStyle::thin();
            style.spacing.scroll.fade.strength = 0.0;
            style.spacing.scroll.foreground_color = true;
            style.spacing.scroll.dormant_handle_opacity = 0.5;
            // It would pull back a jump into a file that is longer than the one before.
            style.spacing.scroll.kinetic.rubber_band = false;
            let visuals = &mut style.visuals;
            visuals.panel_fill = palette.panel;
            visuals.window_fill = palette.panel;
            visuals.window_stroke = Stroke::new(1.0, palette.rule);
            visuals.extreme_bg_color = palette.page;
            visuals.error_fg_color = palette.alarm;
            visuals.weak_text_color = Some(palette.faint);
            visuals.selection.bg_fill = palette.button.lerp_to_gamma(palette.faint, 0.25);
            visuals.selection.stroke = Stroke::new(1.0, palette.text);
            visuals.widgets.noninteractive.bg_stroke = Stroke::new(1.0, palette.rule);
            visuals.widgets.noninteractive.fg_stroke.color = palette.text;
            visuals.widgets.inactive.fg_stroke.color = palette.text;
            visuals.widgets.inactive.weak_bg_fill = palette.button;
        });
    }
}
