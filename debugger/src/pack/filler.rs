//! What overwritten bytes become. Lengths never change, nor do the ends of lines and of strings.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filler {
    /// `p@ss-W0rd` becomes `xxxxxxxxx`.
    Whole,
    /// Separators stay, and the rest becomes this letter: `x@xx-xxxx`.
    Words(u8),
    /// So does the kind of each character, for code that checks or decodes it: `a@aa-A1aa`.
    SameKinds,
    /// The bytes from `start` to `end` stay, and the rest become `x`s.
    Around { start: usize, end: usize },
}

pub const PLAIN: Filler = Filler::Words(b'x');
/// Those to try on a credential, in order. The path of a program that puts one in a hash table
/// depends only on its slot there, so another letter often does.
pub const FOR_CREDENTIALS: [Filler; 9] = [
    Filler::Whole,
    PLAIN,
    Filler::SameKinds,
    Filler::Words(b'y'),
    Filler::Words(b'z'),
    Filler::Words(b'w'),
    Filler::Words(b'v'),
    Filler::Words(b'q'),
    Filler::Words(b'j'),
];

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

/// Whether a byte ends a line or a string.
pub fn is_end(byte: u8) -> bool {
    matches!(byte, 0 | b'\n')
}

impl Filler {
    /// `target` must be as long as `original`.
    pub fn write(self, original: &[u8], target: &mut [u8]) {
        for (at, (new, &old)) in target.iter_mut().zip(original).enumerate() {
            *new = match (self, old) {
                (Self::Whole, _) if !is_end(old) => b'x',
                (Self::Around { start, end }, _) if (start..end).contains(&at) => old,
                _ if !is_word_byte(old) => old,
                (Self::Whole | Self::Around { .. }, _) => b'x',
                (Self::Words(letter), _) => letter,
                // These are valid in hexadecimal, in base64 and in UTF-8.
                (_, b'0'..=b'9') => b'1',
                (_, b'a'..=b'z') => b'a',
                (_, b'A'..=b'Z') => b'A',
                (_, ..0xc0) => 0x97,
                (_, 0xc0..0xe0) => 0xc3,
                (_, 0xe0..0xf0) => 0xe3,
                (_, 0xf0..) => 0xf1,
            };
        }
    }

    /// How many bytes it leaves as they are, other than separators.
    pub fn bytes_left(self) -> usize {
        if let Self::Around { start, end } = self { end - start } else { 0 }
    }

    pub fn applied_to(self, original: &[u8]) -> Vec<u8> {
        let mut bytes = original.to_vec();
        self.write(original, &mut bytes);
        bytes
    }
}

/// Whether nothing is left of these bytes to overwrite, as in a trace that was packed before.
pub fn is_filled(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == b'x' || byte.is_ascii_punctuation() || byte == b' ')
        && (bytes.is_empty() || bytes.contains(&b'x'))
}
