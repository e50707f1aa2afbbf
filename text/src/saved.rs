//! Text as people save it: with a byte-order mark, in UTF-16, with any line ending, or with the
//! hard spaces that come from pasting.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Drops byte-order marks, turns UTF-16 that has one into UTF-8, and ends every line with `\n`
/// alone. All other bytes stay as they are.
pub fn normalise(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    // Reading from memory cannot fail.
    let _ = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes).read_to_end(&mut text);
    let mut rest = &text[..text.iter().rposition(|&byte| byte != 0x1a).map_or(0, |last| last + 1)];
    let mut plain = Vec::with_capacity(rest.len());
    loop {
        let (byte, after) = match rest {
            [] => return plain,
            // Files that were joined have a mark at the start of each.
            [0xef, 0xbb, 0xbf, after @ ..] if matches!(plain.last(), None | Some(b'\n')) => {
                (None, after)
            }
            [b'\r', b'\r', b'\n', after @ ..]
            | [b'\r', b'\n', after @ ..]
            | [b'\r', after @ ..] => (Some(b'\n'), after),
            [byte, after @ ..] => (Some(*byte), after),
        };
        plain.extend(byte);
        rest = after;
    }
}

/// As [`normalise`], with plain spaces. Bytes that are not UTF-8 become U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    let lines = normalise(bytes);
    String::from_utf8_lossy(&lines).split_inclusive('\n').map(plain_spaces).collect()
}

/// The lines of a list, trimmed, each with its number from 1. Blank lines and those that start
/// with `#` are left out. The error is the number of a line that [`is_garbled`].
pub fn lines(bytes: &[u8]) -> Result<Vec<(usize, String)>, usize> {
    let text = decode(bytes);
    let numbered = (1..).zip(text.lines().map(str::trim));
    let filled = numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    filled
        .map(|(number, line)| match line.contains(is_garbled) {
            true => Err(number),
            false => Ok((number, line.to_owned())),
        })
        .collect()
}

/// Whether a character shows an encoding that could only be guessed, or a terminal's colour codes.
pub fn is_garbled(c: char) -> bool {
    [char::REPLACEMENT_CHARACTER, '\0', '\x1b'].contains(&c)
}

/// Makes hard spaces plain and drops invisible ones, except in quotes, where they may be meant.
pub fn plain_spaces(line: &str) -> String {
    let mut quote = None;
    let plain = line.chars().filter_map(|c| {
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None, '\u{200b}') => return None,
            (None, _) if c.is_whitespace() && !c.is_ascii() => return Some(' '),
            _ => {}
        }
        Some(c)
    });
    plain.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "# caf\u{e9}\n./check 1 'a\u{a0}b'\n\n./check 2\n";

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        let expected = vec![(2, "./check 1 'a\u{a0}b'".to_owned()), (4, "./check 2".to_owned())];
        let marked = format!("\u{feff}{}", PLAIN.replace('\n', "\r\n"));
        for saved in [
            PLAIN.into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.into_bytes(),
            PLAIN.replace('\n', "\r").trim_end().into(),
            PLAIN.replace('\n', " \t\n  ").replace("k 2", "k\u{a0}2").into_bytes(),
            [b"# caf\xe9", &PLAIN.as_bytes()[7..]].concat(),
        ] {
            assert_eq!(lines(&saved), Ok(expected.clone()), "{saved:?}");
        }
    }

    #[test]
    fn a_command_in_an_unknown_encoding_is_not_guessed() {
        assert_eq!(lines(b"./check 1\n./check caf\xe9\n"), Err(2));
        let unmarked = Vec::from_iter("./check 1\n".encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(lines(&unmarked), Err(1));
    }
}
