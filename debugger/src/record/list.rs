//! Reads the file of `ttd record --each`: one run a line, in a shell's words.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

#[derive(Debug, Default, PartialEq)]
pub struct ListedRun {
    /// Counted from 1.
    pub line: usize,
    pub arguments: Vec<OsString>,
    pub input: Option<PathBuf>,
    /// The file that holds its right output.
    pub expected: Option<PathBuf>,
}

/// An error holds the line, and what is wrong with it.
pub fn parse(contents: &[u8]) -> Result<Vec<ListedRun>, (usize, String)> {
    let text = ttd_text::saved::normalise(contents);
    let mut reader = Reader { rest: &text, line: 1 };
    let mut entries = Vec::new();
    while !reader.rest.is_empty() {
        let entry = reader.entry().map_err(|problem| (reader.line, problem))?;
        if !entry.arguments.is_empty() || entry.input.is_some() || entry.expected.is_some() {
            entries.push(entry);
        }
    }
    Ok(entries)
}

struct Reader<'a> {
    rest: &'a [u8],
    line: usize,
}

impl Reader<'_> {
    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn entry(&mut self) -> Result<ListedRun, String> {
        let mut entry = ListedRun { line: self.line, ..ListedRun::default() };
        loop {
            self.skip_blanks();
            match self.rest.first() {
                None | Some(b'\n' | b'#') => break,
                Some(b'<') => {
                    self.next();
                    self.skip_blanks();
                    let name = self.word()?;
                    if name.is_empty() || entry.input.replace(name.into()).is_some() {
                        return Err("`<` takes one file name, once; quote it if it is text".into());
                    }
                }
                Some(b'=') if self.rest.starts_with(b"=>") => {
                    self.rest = &self.rest[2..];
                    self.skip_blanks();
                    let name = self.word()?;
                    if name.is_empty() || entry.expected.replace(name.into()).is_some() {
                        return Err("`=>` takes one file name, once; quote it if it is text".into());
                    }
                }
                Some(_) if entry.expected.is_some() => {
                    return Err(
                        "only `< INPUT` may follow `=> FILE`; quote a name with spaces".into()
                    );
                }
                Some(_) => entry.arguments.push(self.word()?),
            }
        }
        while self.next().is_some_and(|byte| byte != b'\n') {}
        self.line += 1;
        Ok(entry)
    }

    fn skip_blanks(&mut self) {
        while let [b' ' | b'\t', rest @ ..] | [b'\\', b'\n', rest @ ..] = self.rest {
            self.line += usize::from(self.rest[0] == b'\\');
            self.rest = rest;
        }
    }

    fn word(&mut self) -> Result<OsString, String> {
        if ["\u{201c}", "\u{2018}"].iter().any(|curly| self.rest.starts_with(curly.as_bytes())) {
            return Err(
                "a word begins with a curly quote; use a straight one, or put the word in \
                        straight quotes if the curly one is part of it"
                    .into(),
            );
        }
        let mut word = Vec::new();
        while let Some(&byte) = self.rest.first().filter(|byte| !b" \t\n<".contains(byte)) {
            self.next();
            match byte {
                b'\'' | b'"' => self.quoted(byte, &mut word)?,
                b'\\' => match self.next() {
                    Some(b'\n') => self.line += 1,
                    escaped => word.extend(escaped),
                },
                b'|' | b'&' | b';' | b'>' => {
                    return Err(format!(
                        "no shell runs this line, so `{}` can do nothing; quote it if it is text",
                        char::from(byte)
                    ));
                }
                _ => word.push(byte),
            }
        }
        match word.contains(&0) {
            true => Err("it holds a zero byte; the list must be a text file".into()),
            false => Ok(OsString::from_vec(word)),
        }
    }

    fn quoted(&mut self, quote: u8, word: &mut Vec<u8>) -> Result<(), String> {
        loop {
            match (self.next(), self.rest.first()) {
                (None | Some(b'\n'), _) => {
                    return Err(format!("a {} is never closed", char::from(quote)));
                }
                (Some(byte), _) if byte == quote => return Ok(()),
                (Some(b'\\'), Some(b'"' | b'\\' | b'$' | b'`')) if quote == b'"' => {
                    word.extend(self.next());
                }
                (Some(byte), _) => word.push(byte),
            }
        }
    }
}
