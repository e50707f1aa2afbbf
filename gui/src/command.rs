//! Everything that the user can ask for. This one list feeds the menus, the toolbar, the keys and
//! the palette.

use egui::{Context, Event, Key, KeyboardShortcut, Modifiers, PointerButton};
use ttd_replayer::session::Direction::{self, Backward, Forward};
use ttd_replayer::session::Step;

use crate::preferences::Centre;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Open,
    Demo,
    Close,
    Quit,
    Step(Step, Direction),
    Continue(Direction),
    Cancel,
    Retry,
    ToggleBreakpoint,
    EditCondition,
    ClearBreakpoints,
    StatefulBreakpoints,
    FirstDivergence,
    Divergence(Direction),
    Start,
    Failure,
    Visited(Direction),
    Caller,
    Callee,
    OtherRun,
    Link,
    Search(Sought),
    LastWrite,
    Why,
    Plot,
    Watch,
    ShowMemory,
    Centre(Centre),
    Disassembly,
    AttSyntax,
    WholeTimeline,
    Theme,
    Larger,
    Smaller,
    ResetLayout,
}

/// What the palette looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sought {
    Commands,
    Files,
    Functions,
    Text,
    Moment,
}

pub struct Entry {
    pub command: Command,
    pub label: &'static str,
    /// The first is the one that is shown.
    pub keys: &'static [KeyboardShortcut],
}

macro_rules! entry {
    ($command:expr, $label:literal $(, $modifiers:ident $key:ident)*) => {
        Entry {
            command: $command,
            label: $label,
            keys: &[$(KeyboardShortcut::new($modifiers, Key::$key)),*],
        }
    };
}

const BARE: Modifiers = Modifiers::NONE;
const SHIFT: Modifiers = Modifiers::SHIFT;
const ALT: Modifiers = Modifiers::ALT;
const CTRL: Modifiers = Modifiers::COMMAND;
const CTRL_SHIFT: Modifiers = Modifiers::COMMAND.plus(Modifiers::SHIFT);

/// Each menu's title and groups. With Shift, a move goes backward.
pub const MENUS: &[(&str, &[&[Entry]])] = &[
    (
        "File",
        &[
            &[entry!(Command::Open, "Open traces…", CTRL O), entry!(Command::Demo, "Run the demo")],
            &[entry!(Command::Close, "Close", CTRL W), entry!(Command::Quit, "Quit", CTRL Q)],
        ],
    ),
    (
        "Run",
        &[
            &[
                entry!(Command::Step(Step::Into, Forward), "Step", BARE S, BARE F11),
                entry!(Command::Step(Step::Over, Forward), "Next", BARE N, BARE F10),
                entry!(Command::Step(Step::Out, Forward), "Finish", BARE F),
                entry!(Command::Continue(Forward), "Continue", BARE C, BARE F5),
                entry!(Command::Step(Step::Instruction, Forward), "Step one instruction", BARE I),
            ],
            &[
                entry!(Command::Step(Step::Into, Backward), "Step back", SHIFT S, SHIFT F11),
                entry!(Command::Step(Step::Over, Backward), "Next back", SHIFT N, SHIFT F10),
                entry!(Command::Step(Step::Out, Backward), "Finish back", SHIFT F),
                entry!(Command::Continue(Backward), "Continue back", SHIFT C, SHIFT F5),
                entry!(Command::Step(Step::Instruction, Backward), "Step back one instruction", SHIFT I),
            ],
            &[
                entry!(Command::ToggleBreakpoint, "Set or remove a breakpoint", BARE B, BARE F9),
                entry!(Command::EditCondition, "Give a breakpoint a condition…", SHIFT B),
                entry!(Command::ClearBreakpoints, "Remove all breakpoints"),
                entry!(Command::StatefulBreakpoints, "Stateful breakpoints…", BARE M),
            ],
            &[
                entry!(Command::Cancel, "Cancel long work", BARE Escape),
                entry!(Command::Retry, "Restart cancelled analyses", BARE R),
            ],
        ],
    ),
    (
        "Go",
        &[
            &[
                entry!(Command::Divergence(Forward), "Next divergence", BARE D, BARE F7),
                entry!(Command::Divergence(Backward), "Previous divergence", SHIFT D, SHIFT F7),
                entry!(Command::FirstDivergence, "First divergence", BARE Home),
                entry!(Command::Failure, "Failure, or end of the run", BARE End),
                entry!(Command::Start, "Start of the run", CTRL Home),
                entry!(Command::Search(Sought::Moment), "Go to a moment…", CTRL G),
            ],
            &[
                entry!(Command::Visited(Backward), "Back", ALT ArrowLeft),
                entry!(Command::Visited(Forward), "Forward", ALT ArrowRight),
                entry!(Command::Caller, "Up to the caller", BARE U),
                entry!(Command::Callee, "Down to the callee", SHIFT U),
            ],
            &[
                entry!(Command::OtherRun, "Control the other run", BARE X),
                entry!(Command::Link, "Move both cursors together", BARE L),
            ],
            &[
                entry!(Command::Search(Sought::Files), "Find a file…", CTRL P),
                entry!(Command::Search(Sought::Functions), "Find a function…", CTRL T),
                entry!(Command::Search(Sought::Text), "Find text…", CTRL F),
                entry!(Command::Search(Sought::Commands), "Find a command…", CTRL K, CTRL_SHIFT P, BARE F1),
            ],
        ],
    ),
    (
        "Value",
        &[&[
            entry!(Command::LastWrite, "Go to its last write", BARE W),
            entry!(Command::Why, "Ask why", BARE Y),
            entry!(Command::Plot, "Plot it over time", BARE P),
            entry!(Command::Watch, "Watch it"),
            entry!(Command::ShowMemory, "Show its memory"),
        ]],
    ),
    (
        "View",
        &[
            &[
                entry!(Command::Centre(Centre::Source), "Show the source", BARE Num1),
                entry!(Command::Centre(Centre::Execution), "Show the execution", BARE Num2),
                entry!(Command::Centre(Centre::Both), "Show source and execution", BARE Num3),
            ],
            &[
                entry!(Command::Disassembly, "Disassembly", BARE A),
                entry!(Command::AttSyntax, "AT&T syntax"),
                entry!(Command::WholeTimeline, "Zoom the timeline out", BARE Z),
            ],
            &[
                entry!(Command::Theme, "Dark theme", BARE T),
                entry!(Command::Larger, "Larger text", CTRL Plus, CTRL Equals, CTRL_SHIFT Plus),
                entry!(Command::Smaller, "Smaller text", CTRL Minus),
                entry!(Command::ResetLayout, "Reset the layout", CTRL Num0),
            ],
        ],
    ),
];

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    MENUS.iter().flat_map(|(_, groups)| groups.iter().copied().flatten())
}

impl Command {
    fn entry(self) -> Option<&'static Entry> {
        entries().find(|entry| entry.command == self)
    }

    pub fn label(self) -> &'static str {
        self.entry().map_or("", |entry| entry.label)
    }

    pub fn key(self, context: &Context) -> String {
        let key = self.entry().and_then(|entry| entry.keys.first());
        key.map(|key| context.format_shortcut(key)).unwrap_or_default()
    }

    /// In order. While a field or a menu is in use, the keys that it understands are its own.
    pub fn pressed(context: &Context, is_typing: bool) -> Vec<Self> {
        let is_free = |key: Key, modifiers: Modifiers| {
            let is_function = (Key::F1..=Key::F35).contains(&key);
            !is_typing || is_function || modifiers.command && key != Key::Home
        };
        let mut commands = Vec::new();
        context.input_mut(|input| {
            input.events.retain(|event| {
                let command = match *event {
                    Event::Key { key, modifiers, pressed: true, .. } if is_free(key, modifiers) => {
                        let is_it = |it: &KeyboardShortcut| {
                            it.logical_key == key && modifiers.matches_exact(it.modifiers)
                        };
                        entries().find(|entry| entry.keys.iter().any(is_it)).map(|it| it.command)
                    }
                    Event::PointerButton { button, pressed: true, .. } => match button {
                        PointerButton::Extra1 => Some(Self::Visited(Backward)),
                        PointerButton::Extra2 => Some(Self::Visited(Forward)),
                        _ => None,
                    },
                    // Or the letter of a command would land in the field that it opens.
                    Event::Text(_) => return is_typing,
                    _ => None,
                };
                commands.extend(command);
                command.is_none()
            });
        });
        commands
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_and_no_label_means_two_commands() {
        for (index, one) in entries().enumerate() {
            for other in entries().skip(index + 1) {
                assert!(one.command != other.command && one.label != other.label, "{}", one.label);
                assert!(one.keys.iter().all(|key| !other.keys.contains(key)), "{}", one.label);
            }
        }
    }
}
