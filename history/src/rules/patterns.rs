//! A list of patterns, read and matched as git does a `.gitignore`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_glob::pattern::Case;
use gix_glob::{Pattern, wildmatch};

#[derive(Clone, Default, PartialEq)]
pub struct Patterns {
    /// The folder that they are relative to.
    base: PathBuf,
    list: Vec<Pattern>,
}

impl Patterns {
    pub fn parse(base: &Path, text: &[u8]) -> Self {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let lines = text.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#"));
        let lines = lines.map(|line| trimmed(line.strip_suffix(b"\r").unwrap_or(line)));
        Self { base: base.into(), list: lines.filter_map(Pattern::from_bytes).collect() }
    }

    /// From a constant with white space between the patterns.
    pub fn of_words(base: &Path, words: &str) -> Self {
        let list = words.split_whitespace().filter_map(|word| Pattern::from_bytes(word.as_bytes()));
        Self { base: base.into(), list: list.collect() }
    }

    /// What the last pattern that matches says. The folders above the path are not looked at.
    pub fn ignores(&self, path: &Path, is_folder: bool, case: Case) -> Option<bool> {
        let path = path.strip_prefix(&self.base).ok()?.as_os_str().as_bytes();
        let name = path.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
        let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
        let matches = |pattern: &&Pattern| {
            pattern.matches_repo_relative_path(path.into(), name, Some(is_folder), case, mode)
        };
        let last = self.list.iter().rfind(matches).filter(|_| !path.is_empty())?;
        Some(!last.is_negative())
    }
}

/// Without the spaces at its end, except one that a backslash protects.
fn trimmed(line: &[u8]) -> &[u8] {
    let end = line.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    let backslashes = line[..end].iter().rev().take_while(|&&byte| byte == b'\\').count();
    &line[..line.len().min(end + backslashes % 2)]
}
