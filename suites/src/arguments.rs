//! Finding and removing options in the command line of another tool.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// An option's names, and whether a value follows when none is attached.
pub struct Options<'a> {
    pub flags: &'a [&'a str],
    pub with_value: &'a [&'a str],
}

/// The value in `--name=value` or `-nvalue`.
fn attached<'w>(word: &'w OsStr, name: &str) -> Option<&'w OsStr> {
    let rest = word.as_bytes().strip_prefix(name.as_bytes())?;
    let is_letter = name.len() == 2 && !rest.is_empty();
    rest.strip_prefix(b"=").or(is_letter.then_some(rest)).map(OsStr::from_bytes)
}

/// The last value that any of the names is given.
pub fn value_of<'w>(words: &'w [OsString], names: &[&str]) -> Option<&'w OsStr> {
    words.iter().enumerate().rev().find_map(|(index, word)| {
        names.iter().find_map(|name| match word == name {
            true => words.get(index + 1).map(OsString::as_os_str),
            false => attached(word, name),
        })
    })
}

pub fn has_any(words: &[OsString], names: &[&str]) -> bool {
    words.iter().any(|word| names.iter().any(|name| word == name || attached(word, name).is_some()))
}

impl Options<'_> {
    /// The words without these options and their values. Those from `--` on all stay.
    pub fn remove_from(&self, words: &[OsString]) -> Vec<OsString> {
        let (mut others, mut words) = (Vec::new(), words.iter().cloned());
        while let Some(word) = words.next() {
            let is_one_of = |names: &[&str]| names.iter().any(|name| word == *name);
            let is_given = |name: &&str| {
                let rest = word.as_bytes().strip_prefix(name.as_bytes());
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"="))
            };
            if word == "--" {
                others.extend([word].into_iter().chain(words.by_ref()));
            } else if is_one_of(self.with_value) {
                words.next();
            } else if !self.flags.iter().any(is_given)
                && self.with_value.iter().all(|name| attached(&word, name).is_none())
            {
                others.push(word);
            }
        }
        others
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(Into::into).collect()
    }

    #[test]
    fn an_option_is_found_in_each_of_its_forms() {
        let options = Options { flags: &["--fast"], with_value: &["-j", "--retries"] };
        let line = words("run -j4 a -j 2 --retries=3 --faster --fast --retries 1 b -- --fast");
        assert_eq!(options.remove_from(&line), words("run a --faster b -- --fast"));
        assert_eq!(value_of(&line, &["--retries"]), Some("1".as_ref()));
        assert_eq!(value_of(&line[..3], &["-j"]), Some("4".as_ref()));
        assert!(!has_any(&line, &["--retr"]));
    }
}
