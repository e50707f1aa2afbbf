//! The phrases and layouts that `watch` and the history commands share.

use std::fmt::{Display, Write};

use anstyle::Style;
use ttd_history::{EditMark, Fault, HunkId, Level, SaveEdit, Store};
use ttd_text::{Untrusted, counted};

use crate::terminal::{FAILING, FAINT, HEADING, PASSING, paint};

pub fn files(paths: impl ExactSizeIterator<Item = impl Display>) -> String {
    match paths.len() {
        1..=2 => paths.map(|path| path.to_string()).collect::<Vec<_>>().join(", "),
        many => counted(many, "file"),
    }
}

pub fn level_style(level: &Level) -> Style {
    match level {
        Level::Pending | Level::NoTests => FAINT,
        Level::DoesNotBuild | Level::Fails { .. } => FAILING,
        Level::Passes => PASSING,
    }
}

/// The first error, or the first test and how it failed.
pub fn symptom(store: &Store, fault: &Fault) -> Untrusted {
    let judgement = store.judgement(fault.first);
    if let Some(error) = judgement.and_then(|judged| judged.failed_build()?.errors.first()) {
        return Untrusted::of(&error.1);
    }
    let test = &fault.tests[0];
    match judgement.and_then(|judgement| judgement.test(test)) {
        Some(result) if !result.detail.is_empty() => {
            format!("{test}: {}", result.detail.raw()).into()
        }
        _ => test.into(),
    }
}

/// Columns that line up, below a heading. No cell need be safe to print.
pub struct TextTable {
    rows: Vec<Vec<(Style, String)>>,
}

impl TextTable {
    pub fn new(heading: &[&str]) -> Self {
        Self { rows: vec![heading.iter().map(|&cell| (HEADING, cell.into())).collect()] }
    }

    /// The cell at `styled.0` gets that style.
    pub fn row(&mut self, cells: &[&dyn Display], styled: (usize, Style)) {
        let cell = |(index, cell): (usize, &&dyn Display)| {
            let style = if index == styled.0 { styled.1 } else { Style::new() };
            (style, Untrusted::of(cell).to_string())
        };
        self.rows.push(cells.iter().enumerate().map(cell).collect());
    }
}

impl Display for TextTable {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let width = |column: usize| {
            self.rows.iter().filter_map(|row| Some(row.get(column)?.1.chars().count())).max()
        };
        let widths: Vec<usize> = (0..).map_while(width).collect();
        let room = terminal_size::terminal_size().map_or(usize::MAX, |(width, _)| width.0.into());
        for row in &self.rows {
            let last = row.iter().rposition(|(_, text)| !text.is_empty()).unwrap_or(0);
            for ((style, text), width) in row[..last].iter().zip(&widths) {
                write!(formatter, "{:width$}  ", paint(*style, text))?;
            }
            let left = room.saturating_sub(widths[..last].iter().map(|width| width + 2).sum());
            let (style, text) = &row[last];
            let cut = text.char_indices().nth(left.max(20) - 1).map(|(at, _)| &text[..at]);
            let text = cut.map_or_else(|| text.clone(), |start| format!("{start}\u{2026}"));
            writeln!(formatter, "{}", paint(*style, text))?;
        }
        Ok(())
    }
}

/// An edit's hunks for which `is_shown` holds, in at most `most` lines.
pub fn edit(edit: &SaveEdit, is_shown: impl Fn(HunkId) -> bool, most: usize) -> String {
    let mut lines = Vec::new();
    for (index, file) in edit.files.iter().enumerate() {
        if !(0..file.hunks.len()).any(|hunk| is_shown((index, hunk))) {
            continue;
        }
        let remark = file.remark().map(|remark| format!(" ({remark})")).unwrap_or_default();
        lines.push(format!("  {}{remark}", paint(HEADING, &file.path)));
        lines.extend(file.rows(|hunk| is_shown((index, hunk))).into_iter().map(|row| {
            let (style, sign) = match row.mark {
                EditMark::Same => (Style::new(), ' '),
                EditMark::Removed => (PASSING, '-'),
                EditMark::Added => (FAILING, '+'),
                EditMark::Gap => return format!("  {:>5}", paint(FAINT, "...")),
            };
            let text = format!("{sign} {}", row.text);
            format!("  {:>5} {}", paint(FAINT, row.number), paint(style, text.trim_end()))
        }));
    }
    let mut text: String = lines.iter().take(most).flat_map(|line| [line, "\n"]).collect();
    if lines.len() > most {
        let more = format!("{} more; --all shows them", counted(lines.len() - most, "line"));
        let _ = writeln!(text, "  {}", paint(FAINT, more));
    }
    text
}
