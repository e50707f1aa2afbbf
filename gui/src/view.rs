//! A finished comparison on screen: a sentence on what differed, then the failing run on the left
//! and the passing run on the right, each with its source above its lists.

use egui::{Align, CentralPanel, Frame, Label, Layout, Margin, Panel, RichText, Ui};
use ttd_analysis::{Comparison, Place, Side, counted};
use ttd_replayer::printable;

use crate::command::Command;
use crate::lists::{INSET, List};
use crate::marker::Marker;
use crate::source_pane::SourcePane;
use crate::theme::{CHARACTER_WIDTH, NOTE_FONT, Palette};

pub struct View {
    comparison: Comparison,
    panes: [SourcePane; 2],
    /// Which list the failing run shows beside its stack.
    failing_list: List,
    selection: Option<(List, usize)>,
    /// The selection was moved by a key, and may be out of view.
    must_reveal: bool,
}

fn padded(fill: egui::Color32, vertical: i8) -> Frame {
    Frame::new().fill(fill).inner_margin(Margin::symmetric(INSET as i8, vertical))
}

/// Where a run's pane opens.
fn opening_place(comparison: &Comparison, side: Side) -> Option<Place> {
    let own = |side| {
        let departure = comparison.divergence.as_ref().map(|it| it.departure(side));
        departure.and_then(|it| it.place.as_ref()).or(comparison.subject(side).exclusive.first())
    };
    let facing = || comparison.counterpart(side.other(), own(side.other())?);
    own(side).cloned().or_else(facing).or_else(|| comparison.subject(side).first_statement.clone())
}

impl View {
    /// Reads the sources that the first frame needs, which is best done on another thread.
    pub fn preload(comparison: &Comparison) {
        for side in Side::BOTH {
            let subject = comparison.subject(side);
            for place in opening_place(comparison, side).iter().chain(&subject.exclusive) {
                subject.source(place);
            }
        }
    }

    pub fn new(comparison: Comparison) -> Self {
        let panes = Side::BOTH.map(|side| SourcePane::new(&comparison, side));
        let failing_list = List::Exclusive(Side::Failing);
        let mut view =
            Self { comparison, panes, failing_list, selection: None, must_reveal: false };
        view.obey(Command::FirstDivergence);
        view
    }

    pub fn title(&self) -> String {
        let name = printable(&self.comparison.failing.recording.name()).into_owned();
        match self.panes[0].place() {
            Some(place) => format!("{place} - {name} - ttd"),
            None => format!("{name} - ttd"),
        }
    }

    pub fn obey(&mut self, command: Command) {
        let in_statements = self.selection.filter(|(list, _)| !matches!(list, List::Stack(_)));
        let (list, index) =
            in_statements.map_or((self.failing_list, None), |(list, at)| (list, Some(at)));
        match command {
            Command::FirstDivergence => {
                self.selection = None;
                for (pane, side) in self.panes.iter_mut().zip(Side::BOTH) {
                    opening_place(&self.comparison, side).into_iter().for_each(|it| pane.go_to(it));
                }
            }
            Command::NextStatement => self.select(list, index.map_or(0, |index| index + 1)),
            Command::PreviousStatement => self.select(list, index.unwrap_or(0).saturating_sub(1)),
            Command::SwitchTheme | Command::Quit => return,
        }
        self.must_reveal = true;
    }

    /// Shows a row's place in its own run, and the same line in the other.
    fn select(&mut self, list: List, index: usize) {
        let Some(place) = list.place(&self.comparison, index) else { return };
        if let Some(facing) = self.comparison.counterpart(list.side(), place) {
            self.panes[list.side().other() as usize].go_to(facing);
        }
        self.panes[list.side() as usize].go_to(place.clone());
        self.selection = Some((list, index));
    }

    /// Returns the command whose button was clicked.
    pub fn show(&mut self, ui: &mut Ui) -> Option<Command> {
        let palette = Palette::of(ui);
        Panel::top("summary").frame(padded(palette.panel, 12)).show(ui, |ui| self.summary(ui));
        let footer = Panel::bottom("footer").frame(padded(palette.panel, 6));
        let command = footer.show(ui, |ui| ui.horizontal(|ui| self.footer(ui)).inner).inner;
        let lists = Panel::bottom("lists").frame(Frame::new().fill(palette.panel)).resizable(true);
        lists.default_size(190.0).size_range(80.0..=ui.available_height().max(160.0) * 0.7).show(
            ui,
            |ui| {
                side_by_side(ui, "lists", |ui, side| self.lists(ui, side));
            },
        );
        CentralPanel::no_frame().frame(Frame::new().fill(palette.page)).show(ui, |ui| {
            side_by_side(ui, "sources", |ui, side| {
                let heading = Panel::top(("heading", side)).frame(padded(palette.panel, 8));
                heading.show(ui, |ui| self.heading(ui, side));
                self.panes[side as usize].show(ui, &self.comparison);
            });
        });
        self.must_reveal = false;
        command
    }

    fn summary(&self, ui: &mut Ui) {
        ui.add(Label::new(RichText::new(self.comparison.summary()).heading()).wrap());
        let recordings = Side::BOTH.map(|side| &self.comparison.subject(side).recording);
        let mut notes: Vec<String> = recordings.iter().flat_map(|it| it.warnings()).collect();
        notes.extend(self.comparison.warnings.iter().cloned());
        for note in notes {
            ui.add(Label::new(RichText::new(format!("Note: {}.", printable(&note))).weak()).wrap());
        }
    }

    fn footer(&self, ui: &mut Ui) -> Option<Command> {
        let has_statements =
            self.selection.is_some() || self.failing_list.length(&self.comparison) > 0;
        let clicks = [
            Command::FirstDivergence.button(ui, self.comparison.divergence.is_some()),
            Command::PreviousStatement.button(ui, has_statements),
            Command::NextStatement.button(ui, has_statements),
            Command::SwitchTheme.button(ui, true),
        ];
        ui.add_space(16.0);
        ui.spacing_mut().item_spacing.x = 5.0;
        let changed = self.comparison.ran_changed_code().then_some(Marker::Changed(Side::Failing));
        let markers = [
            Marker::Divergence,
            Marker::Only(Side::Failing),
            Marker::Only(Side::Passing),
            Marker::Shared,
        ];
        markers.into_iter().chain(changed).for_each(|marker| marker.legend(ui));
        clicks.into_iter().flatten().next()
    }

    fn heading(&self, ui: &mut Ui, side: Side) {
        let (subject, palette) = (self.comparison.subject(side), Palette::of(ui));
        let name = printable(&subject.recording.name()).into_owned();
        let name = match (side, self.comparison.passing_runs) {
            (Side::Passing, runs @ 2..) => format!("{name}, the nearest of {runs}"),
            _ => name,
        };
        ui.horizontal(|ui| {
            let title = ["Failing run", "Passing run"][side as usize];
            ui.label(RichText::new(title).size(16.0).color(palette.side(side)));
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                ui.add(Label::new(RichText::new(subject.describe_ending()).weak()).truncate());
                ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                    ui.add(Label::new(RichText::new(name).weak()).truncate());
                });
            });
        });
        let room = (ui.available_width() / CHARACTER_WIDTH) as usize;
        let command = format!("$ {}", subject.command_within(room));
        ui.add(Label::new(RichText::new(command).monospace()).truncate());
        let place = self.panes[side as usize].place().map(|place| subject.full_name(place));
        ui.add(Label::new(RichText::new(place.unwrap_or_default()).monospace().weak()).truncate());
    }

    fn lists(&mut self, ui: &mut Ui, side: Side) {
        let stack = Panel::left(("stack", side)).frame(Frame::new()).resizable(false);
        stack.exact_size((ui.available_width() * 0.38).round()).show(ui, |ui| {
            list_title(ui, |ui| drop(ui.label(RichText::new("Call stack").font(NOTE_FONT))));
            self.list(ui, List::Stack(side));
        });
        let exclusive = List::Exclusive(side);
        let title =
            format!("Only this run: {}", counted(exclusive.length(&self.comparison), "statement"));
        let title = RichText::new(title).font(NOTE_FONT);
        let has_ranking = self.comparison.failing_runs + self.comparison.passing_runs > 2;
        list_title(ui, |ui| {
            if side == Side::Failing && has_ranking {
                let suspects = RichText::new("Suspects").font(NOTE_FONT);
                let clicks = [
                    ui.selectable_value(&mut self.failing_list, exclusive, title),
                    ui.selectable_value(&mut self.failing_list, List::Suspects, suspects),
                ];
                self.selection = self.selection.filter(|_| !clicks.iter().any(|tab| tab.changed()));
            } else {
                ui.label(title);
            }
        });
        self.list(ui, if side == Side::Failing { self.failing_list } else { exclusive });
    }

    fn list(&mut self, ui: &mut Ui, list: List) {
        let selected = self.selection.filter(|(it, _)| *it == list).map(|(_, index)| index);
        if let Some(index) = list.show(ui, &self.comparison, selected, self.must_reveal) {
            self.select(list, index);
        }
    }
}

fn list_title(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    ui.add_space(4.0);
    ui.horizontal(|ui| {
        ui.set_min_height(24.0);
        ui.add_space(INSET);
        contents(ui);
    });
}

fn side_by_side(ui: &mut Ui, name: &str, mut half: impl FnMut(&mut Ui, Side)) {
    let left = Panel::left((name, "left")).frame(Frame::new()).resizable(false);
    left.exact_size((ui.available_width() / 2.0).round()).show(ui, |ui| half(ui, Side::Failing));
    CentralPanel::no_frame().show(ui, |ui| half(ui, Side::Passing));
}
