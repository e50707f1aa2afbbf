//! Watch expressions and variables, with a row for each name and a column for each run.

use std::collections::HashSet;

use egui::{Key, Rect, TextEdit, TextStyle, Ui, vec2};
use ttd_analysis::Side;
use ttd_debugger::moment::Moment;
use ttd_debugger::moment::variables::{PAGE, VariableNode};

use super::follower::area_showing;
use super::keys::PaneKeys;
use super::panes::{self, explain};
use super::row::PaintedRow;
use super::state::{Columns, ValueCell, offer_commands};
use crate::model::{Action, AppState, ChosenValue};
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CODE_FONT};

const INDENT: f32 = 12.0;

/// By side, something as it is now and as it was before the last move.
type Versions<T> = [[T; 2]; 2];

enum VariableRow<'a> {
    Value {
        nodes: Versions<Option<&'a VariableNode>>,
        depth: usize,
        watch: Option<usize>,
    },
    /// Stands for the parts that are not shown yet.
    More {
        of: &'a VariableNode,
        depth: usize,
    },
}

fn flatten<'a>(
    lists: Versions<&'a [VariableNode]>,
    depth: usize,
    are_watches: bool,
    lines: &mut Vec<VariableRow<'a>>,
) {
    let find = |list: &'a [VariableNode], index: usize, label: &str| {
        let same_place = list.get(index).filter(|node| node.label == label);
        same_place.or_else(|| list.iter().find(|node| node.label == label))
    };
    let only_theirs = lists[1][0]
        .iter()
        .enumerate()
        .filter(|(at, it)| find(lists[0][0], *at, &it.label).is_none());
    for (index, first) in lists[0][0].iter().enumerate().chain(only_theirs) {
        let nodes = lists.map(|versions| versions.map(|list| find(list, index, &first.label)));
        lines.push(VariableRow::Value { nodes, depth, watch: are_watches.then_some(index) });
        let parts = nodes.map(|versions| versions.map(|node| node.map_or(&[][..], |it| &it.parts)));
        flatten(parts, depth + 1, false, lines);
        let has_more = |node: &&VariableNode| {
            !node.parts.is_empty() && node.part_count > node.parts.len() as u64
        };
        let longer = nodes.iter().filter_map(|[now, _]| *now).find(has_more);
        lines.extend(longer.map(|of| VariableRow::More { of, depth: depth + 1 }));
    }
}

#[derive(Default)]
pub struct VariablesView {
    new_watch: String,
    /// The box for a new watch is to take the focus.
    pub wants_watch: bool,
}

impl<'a> VariableRow<'a> {
    /// The run in control's, or else the other's.
    fn node(&self, active: Side) -> Option<(Side, &'a VariableNode)> {
        let Self::Value { nodes, .. } = self else { return None };
        [active, active.other()].into_iter().find_map(|side| Some((side, nodes[side][0]?)))
    }
}

pub fn chosen_value(side: Side, node: &VariableNode) -> ChosenValue {
    ChosenValue { side, expression: node.expression.clone(), memory: node.memory }
}

/// Returns the line that the keys have gone to.
fn obey(
    ui: &Ui,
    app: &AppState,
    lines: &[VariableRow<'_>],
    keys: PaneKeys,
    actions: &mut Vec<Action>,
) -> Option<usize> {
    // A watch and a variable may be one expression, which is one stop for the keys.
    let mut seen = HashSet::new();
    let values =
        lines.iter().enumerate().filter_map(|(index, line)| Some((index, line.node(app.active)?)));
    let values = Vec::from_iter(values.filter(|(_, (_, node))| seen.insert(&node.expression)));
    let chosen = values.iter().position(|(_, (_, node))| {
        app.chosen.as_ref().is_some_and(|it| it.expression == node.expression)
    });
    if let Some((index, (_, node))) = chosen.map(|at| values[at]) {
        let count = if keys.sideways < 0 { 0 } else { node.parts.len() as u64 + PAGE };
        actions.extend(
            (keys.sideways != 0 || keys.enter)
                .then(|| Action::Unfold(node.expression.clone(), count)),
        );
        if let (VariableRow::Value { watch: Some(watch), .. }, true) = (&lines[index], keys.delete)
        {
            actions.push(Action::Unwatch(*watch));
        }
        keys.copy.then(|| ui.ctx().copy_text(node.whole.clone()));
    }
    let (index, (side, node)) = values
        [keys.row_after(chosen, values.len(), (ui.available_height() / ROW_HEIGHT) as usize)?];
    actions.push(Action::Choose(chosen_value(side, node)));
    Some(index)
}

impl VariablesView {
    pub fn show(&mut self, ui: &mut Ui, app: &AppState, keys: PaneKeys, actions: &mut Vec<Action>) {
        let new_watch = &mut self.new_watch;
        let moments: Versions<Option<&Moment>> = [0, 1].map(|side| {
            let run = app.runs.get(side);
            [run.and_then(|it| it.moment.as_ref()), run.and_then(|it| it.before.as_ref())]
        });
        let mut lines = Vec::new();
        let watches = moments.map(|both| both.map(|it| it.map_or(&[][..], |it| &it.watches)));
        flatten(watches, 0, true, &mut lines);
        let locals = moments.map(|[now, before]| {
            let before = before.filter(|it| now.is_some_and(|now| now.is_in_same_call(it)));
            [now, before].map(|it| it.map_or(&[][..], |it| &it.variables))
        });
        flatten(locals, 0, false, &mut lines);
        let functions = moments.map(|[now, _]| now.map(|it| &it.call().place.function));
        let is_comparable = functions[0] == functions[1];
        let whole = ui.available_rect_before_wrap();
        let (table, foot) = whole.split_top_bottom_at_y(whole.bottom() - 24.0);
        panes::within(ui, table, "table", |ui| {
            let columns = Columns::new(ui, app, (ui.available_width() * 0.26).clamp(90.0, 220.0));
            if lines.is_empty() {
                return explain(ui, "There are no variables here.");
            }
            let wanted = obey(ui, app, &lines, keys, actions);
            area_showing(ui, wanted, lines.len(), ROW_HEIGHT).show_rows(
                ui,
                ROW_HEIGHT,
                lines.len(),
                |ui, range| {
                    for line in &lines[range] {
                        VariableTable { app, columns: &columns, is_comparable }
                            .line(ui, line, actions);
                    }
                },
            );
        });
        panes::line(ui, foot, "watch", |ui| {
            let edit = TextEdit::singleline(new_watch)
                .font(TextStyle::Monospace)
                .desired_width(f32::INFINITY);
            let edit = ui.add(
                edit.hint_text("Watch an expression, such as p->next[i]").frame(egui::Frame::NONE),
            );
            let edit = edit.accessible_name("New watch");
            if edit.lost_focus()
                && ui.input(|it| it.key_pressed(Key::Enter))
                && !new_watch.trim().is_empty()
            {
                actions.push(Action::Watch(std::mem::take(new_watch).trim().into()));
                self.wants_watch = true;
            }
            std::mem::take(&mut self.wants_watch).then(|| edit.request_focus());
        });
        panes::rule_under(ui, table);
    }
}

/// One of two values with parts, from the part in which they first differ. `None` if that is its first.
fn from_difference(ours: &str, theirs: &str) -> Option<String> {
    let shared = ours.bytes().zip(theirs.bytes()).take_while(|(a, b)| a == b).count();
    let start = ours[..ours.floor_char_boundary(shared)].rfind(", ")?;
    Some(format!("…{}", start_of(&ours[start + 1..])))
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(1500)]
}

struct VariableTable<'a> {
    app: &'a AppState,
    columns: &'a Columns,
    /// Both runs are in one function, so a name means the same in both.
    is_comparable: bool,
}

impl VariableTable<'_> {
    fn line(&self, ui: &mut Ui, line: &VariableRow<'_>, actions: &mut Vec<Action>) {
        let palette = Palette::of(ui);
        let (nodes, depth, watch) = match *line {
            VariableRow::Value { nodes, depth, watch } => (nodes, depth, watch),
            VariableRow::More { of, depth } => {
                let label = format!("Show more of {} parts…", of.part_count);
                let row = PaintedRow::new(ui, false, || label.clone());
                row.text(INSET + INDENT * (depth + 1) as f32.., &label, NOTE_FONT, palette.faint);
                let count = of.parts.len() as u64 + PAGE;
                return actions.extend(
                    row.response.clicked().then(|| Action::Unfold(of.expression.clone(), count)),
                );
            }
        };
        let Some(first) = nodes[0][0].or(nodes[1][0]) else { return };
        let (id, rect) = ui.allocate_space(vec2(ui.available_width(), ROW_HEIGHT));
        let name = rect.with_max_x(rect.left() + self.columns.name_width);
        let name = PaintedRow::at(ui, name, id, false, || format!("Unfold {}", first.expression));
        let x = (INSET + INDENT * depth as f32).min(self.columns.name_width * 0.6);
        let is_open = self.app.inspection.unfolded.contains_key(&first.expression);
        if nodes.iter().any(|[now, _]| now.is_some_and(|it| it.part_count > 0)) {
            name.text(x.., if is_open { "▾" } else { "▸" }, SMALL_CODE_FONT, palette.faint);
            let count = if is_open { 0 } else { PAGE };
            actions.extend(
                name.response.clicked().then(|| Action::Unfold(first.expression.clone(), count)),
            );
        }
        let end = self.columns.name_width - if watch.is_some() { ROW_HEIGHT } else { 2.0 };
        name.text(
            x + INDENT..end,
            &first.label,
            SMALL_CODE_FONT,
            watch.map_or(palette.text, |_| palette.function),
        );
        if let Some(index) = watch {
            let corner =
                Rect::from_min_max(name.rect.right_top() - vec2(ROW_HEIGHT, 0.0), name.rect.max);
            let cross = PaintedRow::at(ui, corner, id.with("remove"), false, || {
                format!("Stop watching {}", first.label)
            });
            cross.text(5.0..ROW_HEIGHT, "×", NOTE_FONT, palette.faint);
            actions.extend(
                cross
                    .response
                    .on_hover_text("Stop watching")
                    .clicked()
                    .then_some(Action::Unwatch(index)),
            );
        }
        if let Some((side, node)) = line.node(self.app.active) {
            offer_commands(&name.response, chosen_value(side, node), &node.text, actions);
        }
        name.response.on_hover_ui(|ui| {
            _ = ui.monospace(format!("{}: {}", first.expression, first.type_name))
        });
        let essences = nodes.map(|[now, _]| now.and_then(|it| it.essence.as_ref()));
        let differs = matches!(essences, [Some(ours), Some(theirs)] if ours != theirs)
            && (self.is_comparable || watch.is_some());
        for (run, [now, before]) in self.app.runs.iter().zip(nodes) {
            let Some(node) = now else { continue };
            let has_changed = |it: &&VariableNode| {
                it.essence.is_some() && node.essence.is_some() && it.whole != node.whole
            };
            let text = match node.printed.lines().next() {
                Some(line) => &format!("{}, and prints {}", node.text, start_of(line)),
                None if differs
                    && node.part_count > 0
                    && let [Some(ours), Some(theirs)] =
                        [run.side, run.side.other()].map(|side| essences[side]) =>
                {
                    &from_difference(ours, theirs).unwrap_or_else(|| node.text.clone())
                }
                None => &node.text,
            };
            let cell = ValueCell {
                quantity: chosen_value(run.side, node),
                text,
                tip: &|| {
                    let parts = [&*node.type_name, start_of(&node.whole), start_of(&node.printed)];
                    parts.join("\n").trim_end().into()
                },
                differs,
                was: before.filter(has_changed).map(|it| &*it.text),
                is_absent: node.essence.is_none(),
            };
            cell.show(ui, self.columns.cell(rect, run.side), id, self.app, actions);
        }
    }
}
