//! Reading text from a target, and quoting it so that it cannot steer a terminal.

use std::fmt::Write;

use super::Characters;
use crate::{Address, NoValue, Target};

const PAGE_SIZE: u64 = 4096;
const CHUNK: u64 = 256;

pub struct Units {
    pub units: Vec<u32>,
    pub unit_size: u64,
    /// Whether the text goes on beyond these.
    pub is_cut: bool,
    /// Why it stops early, if it does.
    pub fault: Option<NoValue>,
}

/// Reads at most `limit` of `length` units, a page at a time since the next may be unmapped.
pub fn read(
    target: &dyn Target,
    start: u64,
    unit_size: u64,
    length: u64,
    limit: u64,
    ends_at_nul: bool,
) -> Units {
    let unit_size = unit_size.clamp(1, 4);
    let mut text = Units { units: Vec::new(), unit_size, is_cut: false, fault: None };
    let wanted = length.min(limit.saturating_add(1));
    let mut buffer = [0; CHUNK as usize];
    while (text.units.len() as u64) < wanted {
        let address = start.wrapping_add(text.units.len() as u64 * unit_size);
        let room = CHUNK.min(PAGE_SIZE - address % PAGE_SIZE) / unit_size;
        let bytes =
            &mut buffer[..(room.clamp(1, wanted - text.units.len() as u64) * unit_size) as usize];
        if !target.read(Address(address), bytes) {
            text.fault = Some(NoValue::Unreadable(Address(address)));
            break;
        }
        for unit in bytes.chunks_exact(unit_size as usize) {
            match unit.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte)) {
                0 if ends_at_nul => return text,
                unit => text.units.push(unit),
            }
        }
    }
    text.is_cut = text.units.len() as u64 > limit;
    text.units.truncate(limit as usize);
    text
}

impl Units {
    /// The text in quotes, without its fault, and the most unusual of its characters.
    pub fn quoted(&self) -> (String, Characters) {
        let (mut out, mut characters) = (String::from('"'), Characters::Ordinary);
        let mut note = |found: Characters| characters = characters.max(found);
        match self.unit_size {
            1 => {
                let bytes: Vec<u8> = self.units.iter().map(|&unit| unit as u8).collect();
                for chunk in bytes.utf8_chunks() {
                    for character in chunk.valid().chars() {
                        note(escape(character.into(), '"', &mut out));
                    }
                    for byte in chunk.invalid() {
                        out.push_str(&format!("\\x{byte:02x}"));
                        note(Characters::Binary);
                    }
                }
            }
            2 => {
                for decoded in char::decode_utf16(self.units.iter().map(|&unit| unit as u16)) {
                    let unit =
                        decoded.map_or_else(|bad| bad.unpaired_surrogate().into(), u32::from);
                    note(escape(unit, '"', &mut out));
                }
            }
            _ => self.units.iter().for_each(|&unit| note(escape(unit, '"', &mut out))),
        }
        out.push('"');
        if self.is_cut {
            out.push_str("...");
        }
        (out, characters)
    }
}

/// Writes one character, and says how unusual it is.
pub fn escape(code_point: u32, quote: char, out: &mut String) -> Characters {
    let Some(character) = char::from_u32(code_point) else {
        let _ = write!(out, "\\u{{{code_point:x}}}");
        return Characters::Escaped;
    };
    let escaped = character.escape_debug();
    let (_, characters) = match character {
        '"' | '\'' if character != quote => (write!(out, "{character}"), Characters::Ordinary),
        '\u{1}'..='\u{8}' | '\u{b}' | '\u{c}' | '\u{e}'..='\u{1f}' | '\u{7f}' => {
            (write!(out, "\\x{code_point:02x}"), Characters::Binary)
        }
        '\0' => (write!(out, "{escaped}"), Characters::Binary),
        '\n' | '\t' | '"' => (write!(out, "{escaped}"), Characters::Ordinary),
        _ if escaped.len() == 1 => (write!(out, "{character}"), Characters::Ordinary),
        _ => (write!(out, "{escaped}"), Characters::Escaped),
    };
    characters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_reports_the_most_unusual_character() {
        for (bytes, text, characters) in [
            ("<é> 0x '\"\n\t".as_bytes(), r#""<é> 0x '\"\n\t""#, Characters::Ordinary),
            (b"\\x\r", r#""\\x\r""#, Characters::Escaped),
            (b"\0\ra", r#""\0\ra""#, Characters::Binary),
            (b"\x1b", r#""\x1b""#, Characters::Binary),
            (b"\xffa", r#""\xffa""#, Characters::Binary),
        ] {
            let units = bytes.iter().map(|&byte| byte.into()).collect();
            let units = Units { units, unit_size: 1, is_cut: false, fault: None };
            assert_eq!(units.quoted(), (text.to_owned(), characters));
        }
    }
}
