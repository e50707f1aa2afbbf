//! The registers of each run's selected thread.

use egui::{Align2, ScrollArea, Ui, vec2};
use ttd_debugger::moment::Moment;
use ttd_replayer::session::ThreadRegisters;

use super::state::{Columns, ValueCell};
use crate::model::{Action, AppState, ChosenValue};
use crate::theme::{INSET, Palette, ROW_HEIGHT, SMALL_CODE_FONT};

/// In the CPU's numbering.
const GENERAL: &str = "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15";
const FLAGS: [(u8, &str); 6] = [(0, "CF"), (2, "PF"), (6, "ZF"), (7, "SF"), (10, "DF"), (11, "OF")];

/// Each register's name, as an expression has it, and its text.
fn listed(registers: &ThreadRegisters) -> Vec<(String, String)> {
    let general = GENERAL.split(' ').zip(registers.general).map(|(name, value)| {
        let is_small = (10..1 << 31).contains(&(value as i64).unsigned_abs())
            || (value as i64) < 0 && value as i64 > -10;
        let decimal = if is_small { format!("  {}", value as i64) } else { String::new() };
        (name.to_owned(), format!("{value:#x}{decimal}"))
    });
    let set = FLAGS.iter().filter(|(bit, _)| registers.flags >> bit & 1 == 1);
    let flags = format!(
        "{:#x}{}",
        registers.flags,
        String::from_iter(set.map(|(_, name)| format!(" {name}")))
    );
    let special = [
        ("rip", registers.pc.to_string()),
        ("eflags", flags),
        ("fs_base", registers.fs_base.to_string()),
    ];
    let wide = |name: &'static str| {
        move |(number, bits): (usize, &u128)| (format!("{name}{number}"), format!("{bits:#x}"))
    };
    let vectors = registers.xmm.iter().enumerate().map(wide("xmm"));
    let floats = registers.x87.iter().enumerate().map(wide("st"));
    general
        .chain(special.map(|(name, text)| (name.into(), text)))
        .chain(vectors)
        .chain(floats)
        .collect()
}

pub fn show(ui: &mut Ui, app: &AppState, actions: &mut Vec<Action>) {
    let list = |moment: &Option<Moment>| {
        moment.as_ref().map(|it| listed(&it.registers)).unwrap_or_default()
    };
    let runs: Vec<_> =
        app.runs.iter().map(|run| (run.side, list(&run.moment), list(&run.before))).collect();
    let Some((_, names, _)) = runs.iter().find(|(_, now, _)| !now.is_empty()) else { return };
    let (columns, palette) = (Columns::new(ui, app, 76.0), Palette::of(ui));
    ScrollArea::vertical().auto_shrink(false).show_rows(
        ui,
        ROW_HEIGHT,
        names.len(),
        |ui, range| {
            for index in range {
                let (id, rect) = ui.allocate_space(vec2(ui.available_width(), ROW_HEIGHT));
                let (name, first) = &names[index];
                ui.painter().text(
                    rect.left_center() + vec2(INSET, 0.0),
                    Align2::LEFT_CENTER,
                    name,
                    SMALL_CODE_FONT,
                    palette.text,
                );
                let differs = runs
                    .iter()
                    .any(|(_, now, _)| now.get(index).is_some_and(|(_, it)| it != first));
                for (side, now, before) in &runs {
                    let Some((_, text)) = now.get(index) else { continue };
                    let quantity =
                        ChosenValue { side: *side, expression: format!("${name}"), memory: None };
                    let was = before.get(index).map(|(_, was)| &**was).filter(|was| was != text);
                    let cell = ValueCell {
                        quantity,
                        text,
                        tip: &|| text.clone(),
                        differs,
                        was,
                        is_absent: false,
                    };
                    cell.show(ui, columns.cell(rect, *side), id, app, actions);
                }
            }
        },
    );
}
