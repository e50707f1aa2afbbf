//! Everything that the user can ask for. This one list feeds both the buttons and the keys.

use egui::{Button, Context, Key, KeyboardShortcut, Modifiers, Theme, Ui, ViewportCommand};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    FirstDivergence,
    PreviousStatement,
    NextStatement,
    SwitchTheme,
    Quit,
}

impl Command {
    const ALL: [Self; 5] = [
        Self::FirstDivergence,
        Self::PreviousStatement,
        Self::NextStatement,
        Self::SwitchTheme,
        Self::Quit,
    ];

    /// Its label, what it does, and its key.
    fn description(self) -> (&'static str, &'static str, KeyboardShortcut) {
        let plain = |key| KeyboardShortcut::new(Modifiers::NONE, key);
        match self {
            Self::FirstDivergence => ("Divergence", "Go to the first divergence", plain(Key::D)),
            Self::PreviousStatement => {
                ("Previous", "Go to the previous statement in the list", plain(Key::P))
            }
            Self::NextStatement => ("Next", "Go to the next statement in the list", plain(Key::N)),
            Self::SwitchTheme => ("Theme", "Switch between light and dark", plain(Key::T)),
            Self::Quit => {
                ("Quit", "Close the window", KeyboardShortcut::new(Modifiers::COMMAND, Key::Q))
            }
        }
    }

    pub fn pressed(context: &Context) -> Option<Self> {
        let is_pressed = |command: &Self| {
            context.input_mut(|input| input.consume_shortcut(&command.description().2))
        };
        Self::ALL.into_iter().find(is_pressed)
    }

    /// The command, if its button was clicked.
    pub fn button(self, ui: &mut Ui, is_enabled: bool) -> Option<Self> {
        let (label, help, shortcut) = self.description();
        let button = Button::new(label).shortcut_text(ui.ctx().format_shortcut(&shortcut));
        ui.add_enabled(is_enabled, button).on_hover_text(help).clicked().then_some(self)
    }

    pub fn apply_to_window(self, context: &Context) {
        match (self, context.theme()) {
            (Self::SwitchTheme, Theme::Dark) => context.set_theme(Theme::Light),
            (Self::SwitchTheme, Theme::Light) => context.set_theme(Theme::Dark),
            (Self::Quit, _) => context.send_viewport_cmd(ViewportCommand::Close),
            _ => {}
        }
    }
}
