//! Everything that the user can ask for. This one list feeds the menus, the toolbar, the keys and
//! the palette.

use egui::{Context, Event, Key, KeyboardShortcut, Modifiers, PointerButton};
use ttd_replayer::session::Direction::{self, Backward, Forward};
use ttd_replayer::session::Step;

use crate::preferences::Centre;
use crate::views::Tab;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowCommand {
    Open,
    Demo,
    Record,
    RecordTests,
    RecordAgain,
    SaveReport,
    LeaveWhatIf,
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
    Cause,
    Change(Direction),
    OtherHit(Direction),
    Calls,
    Hits,
    Flip,
    SetValue,
    Note,
    Bookmark,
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
    Tab(Tab),
    /// By its title.
    List(&'static str),
    NewWatch,
    Interleave,
    Help,
    Disassembly,
    AttSyntax,
    WholeTimeline,
    ZoomTimeline {
        is_inward: bool,
    },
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

pub struct CommandBinding {
    pub command: WindowCommand,
    pub label: &'static str,
    /// The first is the one that is shown.
    pub keys: &'static [KeyboardShortcut],
}

macro_rules! entry {
    ($command:expr, $label:literal $(, $modifiers:ident $key:ident)*) => {
        CommandBinding {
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
pub const MENUS: &[(&str, &[&[CommandBinding]])] = &[
    (
        "File",
        &[
            &[
                entry!(WindowCommand::Open, "Open traces…", CTRL O),
                entry!(WindowCommand::Demo, "Run the demo"),
            ],
            &[
                entry!(WindowCommand::Record, "Record a command…", CTRL_SHIFT R),
                entry!(WindowCommand::RecordTests, "Run a test suite…", CTRL_SHIFT T),
                entry!(WindowCommand::RecordAgain, "Record again", CTRL R),
            ],
            &[
                entry!(WindowCommand::Note, "Add a note here…", CTRL N),
                entry!(WindowCommand::Bookmark, "Set or remove a bookmark", CTRL B),
                entry!(WindowCommand::SaveReport, "Save report…", CTRL S),
            ],
            &[
                entry!(WindowCommand::Close, "Close", CTRL W),
                entry!(WindowCommand::Quit, "Quit", CTRL Q),
            ],
        ],
    ),
    (
        "Run",
        &[
            &[
                entry!(WindowCommand::Step(Step::Into, Forward), "Step", BARE S, BARE F11),
                entry!(WindowCommand::Step(Step::Over, Forward), "Next", BARE N, BARE F10),
                entry!(WindowCommand::Step(Step::Out, Forward), "Finish", BARE F),
                entry!(WindowCommand::Continue(Forward), "Continue", BARE C, BARE F5),
                entry!(WindowCommand::Step(Step::Instruction, Forward), "Step one instruction", BARE I),
            ],
            &[
                entry!(WindowCommand::Step(Step::Into, Backward), "Step back", SHIFT S, SHIFT F11),
                entry!(WindowCommand::Step(Step::Over, Backward), "Next back", SHIFT N, SHIFT F10),
                entry!(WindowCommand::Step(Step::Out, Backward), "Finish back", SHIFT F),
                entry!(WindowCommand::Continue(Backward), "Continue back", SHIFT C, SHIFT F5),
                entry!(WindowCommand::Step(Step::Instruction, Backward), "Step back one instruction", SHIFT I),
            ],
            &[
                entry!(WindowCommand::ToggleBreakpoint, "Set or remove a breakpoint", BARE B, BARE F9),
                entry!(WindowCommand::EditCondition, "Give a breakpoint a condition…", SHIFT B),
                entry!(WindowCommand::ClearBreakpoints, "Remove all breakpoints"),
                entry!(WindowCommand::StatefulBreakpoints, "Stateful breakpoints…", BARE M),
            ],
            &[
                entry!(WindowCommand::Flip, "What if it went the other way…", BARE O),
                entry!(WindowCommand::LeaveWhatIf, "Leave the changed run", SHIFT O),
            ],
            &[
                entry!(WindowCommand::Cancel, "Cancel long work", BARE Escape),
                entry!(WindowCommand::Retry, "Restart cancelled analyses", BARE R),
            ],
        ],
    ),
    (
        "Go",
        &[
            &[
                entry!(WindowCommand::Cause, "The likeliest cause", BARE G),
                entry!(WindowCommand::Divergence(Forward), "Next divergence", BARE D, BARE F7),
                entry!(WindowCommand::Divergence(Backward), "Previous divergence", SHIFT D, SHIFT F7),
                entry!(WindowCommand::FirstDivergence, "First divergence", BARE Home),
                entry!(WindowCommand::Failure, "Failure, or end of the run", BARE End),
                entry!(WindowCommand::Start, "Start of the run", CTRL Home),
                entry!(WindowCommand::Search(Sought::Moment), "Go to a moment…", CTRL G),
            ],
            &[
                entry!(WindowCommand::OtherHit(Forward), "Next turn of this line", BARE CloseBracket),
                entry!(WindowCommand::OtherHit(Backward), "Previous turn of this line", BARE OpenBracket),
                entry!(WindowCommand::Change(Forward), "Next change", BARE J),
                entry!(WindowCommand::Change(Backward), "Previous change", SHIFT J),
            ],
            &[
                entry!(WindowCommand::Visited(Backward), "Back", ALT ArrowLeft),
                entry!(WindowCommand::Visited(Forward), "Forward", ALT ArrowRight),
                entry!(WindowCommand::Caller, "Up to the caller", BARE U),
                entry!(WindowCommand::Callee, "Down to the callee", SHIFT U),
            ],
            &[
                entry!(WindowCommand::OtherRun, "Control the other run", BARE X),
                entry!(WindowCommand::Link, "Move both cursors together", BARE L),
            ],
            &[
                entry!(WindowCommand::Search(Sought::Files), "Find a file…", CTRL P),
                entry!(WindowCommand::Search(Sought::Functions), "Find a function…", CTRL T),
                entry!(WindowCommand::Search(Sought::Text), "Find text…", CTRL F),
                entry!(WindowCommand::Search(Sought::Commands), "Find a command…", CTRL K, CTRL_SHIFT P, BARE F1),
            ],
        ],
    ),
    (
        "Value",
        &[&[
            entry!(WindowCommand::LastWrite, "Go to its last write", BARE W),
            entry!(WindowCommand::Why, "Ask why", BARE Y),
            entry!(WindowCommand::Plot, "Plot it over time", BARE P),
            entry!(WindowCommand::Watch, "Watch it"),
            entry!(WindowCommand::ShowMemory, "Show its memory"),
            entry!(WindowCommand::SetValue, "What if it had another value…", BARE E),
            entry!(WindowCommand::NewWatch, "Watch an expression", SHIFT W),
        ]],
    ),
    (
        "View",
        &[
            &[
                entry!(WindowCommand::Centre(Centre::Source), "Show the source", BARE Num1),
                entry!(WindowCommand::Centre(Centre::Execution), "Show the execution", BARE Num2),
                entry!(WindowCommand::Centre(Centre::Both), "Show source and execution", BARE Num3),
            ],
            &[
                entry!(WindowCommand::Tab(Tab::Variables), "Show the variables", BARE V),
                entry!(WindowCommand::Tab(Tab::Stack), "Show the stack", SHIFT V),
                entry!(WindowCommand::Tab(Tab::Registers), "Show the registers", SHIFT R),
                entry!(WindowCommand::Tab(Tab::Memory), "Show the memory", SHIFT M),
                entry!(WindowCommand::Tab(Tab::Plot), "Show the plot", SHIFT P),
                entry!(WindowCommand::Tab(Tab::Model), "Show the model", SHIFT A),
            ],
            &[
                entry!(WindowCommand::Interleave, "Interleave the threads", SHIFT T),
                entry!(WindowCommand::Disassembly, "Disassembly", BARE A),
                entry!(WindowCommand::AttSyntax, "AT&T syntax"),
                entry!(WindowCommand::WholeTimeline, "Show the whole timeline", BARE Z),
                entry!(WindowCommand::ZoomTimeline { is_inward: true }, "Zoom the timeline in", BARE Plus, BARE Equals, SHIFT Plus),
                entry!(WindowCommand::ZoomTimeline { is_inward: false }, "Zoom the timeline out", BARE Minus),
            ],
            &[
                entry!(WindowCommand::Theme, "Dark theme", BARE T),
                entry!(WindowCommand::Larger, "Larger text", CTRL Plus, CTRL Equals, CTRL_SHIFT Plus),
                entry!(WindowCommand::Smaller, "Smaller text", CTRL Minus),
                entry!(WindowCommand::ResetLayout, "Reset the layout", CTRL Num0),
            ],
        ],
    ),
    (
        "Lists",
        &[
            &[
                entry!(WindowCommand::Calls, "List the calls under this one", BARE K),
                entry!(WindowCommand::Hits, "List every hit of a line…", BARE H),
            ],
            &[
                entry!(WindowCommand::List("Cause"), "Show the list: Cause", ALT G),
                entry!(WindowCommand::List("Anomalies"), "Show the list: Anomalies", ALT A),
                entry!(WindowCommand::List("Findings"), "Show the list: Findings", ALT F),
                entry!(WindowCommand::List("Suspects"), "Show the list: Suspects", ALT S),
                entry!(WindowCommand::List("Divergences"), "Show the list: Divergences", ALT D),
                entry!(WindowCommand::List("Changes"), "Show the list: Changes", ALT J),
                entry!(WindowCommand::List("Only failing"), "Show the list: Only failing", ALT U),
                entry!(WindowCommand::List("Only passing"), "Show the list: Only passing", ALT I),
                entry!(WindowCommand::List("Calls"), "Show the list: Calls", ALT K),
                entry!(WindowCommand::List("Hits"), "Show the list: Hits", ALT H),
                entry!(WindowCommand::List("Processes"), "Show the list: Processes", ALT P),
                entry!(WindowCommand::List("Failing runs"), "Show the list: Failing runs", ALT T),
                entry!(WindowCommand::List("Passing runs"), "Show the list: Passing runs", ALT R),
                entry!(WindowCommand::List("Output"), "Show the list: Output", ALT O),
                entry!(WindowCommand::List("System calls"), "Show the list: System calls", ALT C),
                entry!(WindowCommand::List("Why"), "Show the list: Why", ALT Y),
                entry!(WindowCommand::List("Notes"), "Show the list: Notes", ALT N),
                entry!(WindowCommand::List("Breakpoints"), "Show the list: Breakpoints", ALT B),
                entry!(WindowCommand::List("Matches"), "Show the list: Matches", ALT M),
            ],
        ],
    ),
    ("Help", &[&[entry!(WindowCommand::Help, "Marks, keys and the manual", SHIFT F1)]]),
];

pub fn entries() -> impl Iterator<Item = &'static CommandBinding> {
    MENUS.iter().flat_map(|(_, groups)| groups.iter().copied().flatten())
}

impl WindowCommand {
    fn entry(self) -> Option<&'static CommandBinding> {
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
