//! The instructions around a run's cursor, with the source lines that they come from.

use egui::Ui;
use ttd_analysis::Place;
use ttd_debugger::moment::ListedInstruction;
use ttd_replayer::session::Where;

use super::follower::ScrollFollower;
use super::gutter::{BREAKPOINT_WIDTH, breakpoint_marker, gutter, mark_cursor};
use super::row::PaintedRow;
use crate::model::run::ShownRun;
use crate::model::{Action, AppState};
use crate::theme::{CHARACTER_WIDTH, CODE_FONT, Palette, SMALL_CODE_FONT};

#[derive(Default)]
pub struct DisassemblyPane {
    follower: ScrollFollower,
    /// The first address, and the height of the view.
    latest: (u64, f32),
}

/// On request, and where there is no source; but not while the user looks at another line.
pub fn is_due(app: &AppState, run: &ShownRun) -> bool {
    run.moment.as_ref().is_some_and(|moment| {
        let is_here = run.shown.as_ref().is_none_or(|it| it.source == moment.call().place.source);
        let is_wanted = app.inspection.wants_disassembly || moment.source.is_none();
        is_wanted && is_here && !moment.listing.is_empty()
    })
}

impl DisassemblyPane {
    pub fn show(&mut self, ui: &mut Ui, app: &AppState, run: &ShownRun, actions: &mut Vec<Action>) {
        let Some(moment) = &run.moment else { return };
        let (palette, call) = (Palette::of(ui), moment.call());
        // An instruction that begins a line has a row for that line before its own.
        let rows: Vec<(&ListedInstruction, bool)> = moment
            .listing
            .iter()
            .flat_map(|it| it.line.iter().map(move |_| (it, true)).chain([(it, false)]))
            .collect();
        let current = rows.iter().position(|(it, is_line)| it.address >= call.pc && !is_line);
        let now = (moment.listing[0].address.0, ui.available_height());
        let is_elsewhere = std::mem::replace(&mut self.latest, now) != now;
        let wanted = (run.showings, current.unwrap_or(0), is_elsewhere);
        let addresses = BREAKPOINT_WIDTH + 16.0;
        let code = addresses + 14.0 * CHARACTER_WIDTH;
        self.follower.show(ui, wanted, rows.len(), |ui, range| {
            for &(instruction, is_line) in &rows[range] {
                let ListedInstruction { address, text, comment, line } = instruction;
                if is_line {
                    let place = Place { source: line.clone(), ..call.place.clone() };
                    let row = PaintedRow::new(ui, false, || place.to_string());
                    let end =
                        row.text(addresses.., &place.to_string(), SMALL_CODE_FONT, palette.faint);
                    row.text(
                        code.max(end + 12.0)..,
                        &run.sources.text(&place),
                        SMALL_CODE_FONT,
                        palette.string,
                    );
                    continue;
                }
                let is_cursor = *address == call.pc;
                let cursor = if is_cursor { ", cursor" } else { "" };
                let row = PaintedRow::new(ui, is_cursor, || {
                    format!("{} {address}{cursor}: {text}", run.side.name())
                });
                row.text(addresses.., &format!("{:x}", address.0), CODE_FONT, palette.faint);
                let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
                let end = row.text(code.., mnemonic, CODE_FONT, palette.keyword);
                let start = (code + 7.0 * CHARACTER_WIDTH).max(end + CHARACTER_WIDTH);
                let end = row.text(start.., operands.trim(), CODE_FONT, palette.text);
                if let Some(symbol) = comment {
                    row.text(end + 12.0.., &format!("<{symbol}>"), CODE_FONT, palette.function);
                }
                if is_cursor {
                    mark_cursor(&row, BREAKPOINT_WIDTH + 6.0, run.side, palette);
                }
                let site = Some(Where::Address(*address));
                let marker = breakpoint_marker(app, run.side, &call.place, site.clone());
                if gutter(ui, &row, marker, addresses, || address.to_string()) {
                    let moved =
                        call.place.address.0.wrapping_add(address.0.wrapping_sub(call.code.0));
                    let address = ttd_symbols::FileAddress(moved);
                    let place = Place { source: None, address, ..call.place.clone() };
                    actions.push(Action::ToggleBreakpoint(run.side, place, site));
                } else if row.response.clicked() {
                    actions.push(Action::Activate(run.side));
                }
            }
        });
    }
}
