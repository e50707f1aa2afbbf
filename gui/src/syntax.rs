//! Colours source text a line at a time, so that a frame costs the same for a file of any length.

use egui::text::LayoutJob;
use egui::{TextFormat, Ui};
use egui_extras::syntax_highlighting::{CodeTheme, TokenType, highlight};
use ttd_replayer::recording::SourceText;
use ttd_text::Untrusted;

use crate::theme::{CODE_FONT, Palette};

/// Generated code can have a megabyte on one line.
const LONGEST_LINE: usize = 1000;

pub struct Highlighter {
    theme: CodeTheme,
    language: &'static str,
}

impl Highlighter {
    pub fn new(ui: &Ui, path: &str) -> Self {
        let palette = Palette::of(ui);
        let mut theme = CodeTheme::dark(CODE_FONT.size);
        for (token, colour) in [
            (TokenType::Comment, palette.faint),
            (TokenType::Function, palette.function),
            (TokenType::Keyword, palette.keyword),
            (TokenType::Literal, palette.text),
            (TokenType::StringLiteral, palette.string),
            (TokenType::Punctuation, palette.text),
        ] {
            theme.format_mut(token).color = colour;
        }
        Self { theme, language: if path.ends_with(".rs") { "rs" } else { "cpp" } }
    }

    pub fn line(&self, ui: &Ui, text: &str, starts_in_comment: bool) -> LayoutJob {
        let text = as_drawn(text);
        let comment_end = text.find("*/").map_or(text.len(), |at| at + 2);
        let (comment, code) = text.split_at(if starts_in_comment { comment_end } else { 0 });
        let mut job = LayoutJob::default();
        job.append(comment, 0.0, TextFormat::simple(CODE_FONT, Palette::of(ui).faint));
        let coloured = highlight(ui.ctx(), ui.style(), &self.theme, code, self.language);
        for section in coloured.sections {
            let piece = &code[section.byte_range.start.0..section.byte_range.end.0];
            job.append(piece, 0.0, section.format);
        }
        job
    }
}

/// In characters, as [`Highlighter::line`] shows it.
pub fn width_of(text: &str) -> usize {
    as_drawn(text).chars().count()
}

/// Columns are counted in this.
fn as_drawn(text: &str) -> String {
    Untrusted::from(expand_tabs(&text[..text.floor_char_boundary(LONGEST_LINE)])).to_string()
}

fn expand_tabs(text: &str) -> String {
    let mut expanded = String::with_capacity(text.len());
    for (index, piece) in text.split('\t').enumerate() {
        if index > 0 {
            expanded += &"    "[expanded.chars().count() % 4..];
        }
        expanded += piece;
    }
    expanded
}

/// Whether a line starts inside a block comment, judging by the nearest delimiter above it.
pub fn starts_in_comment(source: &SourceText, line: u32) -> bool {
    const FURTHEST: usize = 200;
    let mut above = (1..line).rev().take(FURTHEST).filter_map(|line| source.line(line));
    above.find_map(ends_in_comment).unwrap_or(false)
}

/// `None` if the line has no delimiter, and so ends as it starts.
pub fn ends_in_comment(text: &str) -> Option<bool> {
    // A path or a glob in a string or a line comment can look like an opening.
    let is_real = |&at: &usize| {
        !text[..at].contains("//") && text[..at].matches('"').count().is_multiple_of(2)
    };
    let (opening, closing) = (text.rfind("/*").filter(is_real), text.rfind("*/"));
    opening.or(closing).map(|_| opening > closing)
}
