//! What overwritten bytes become. Lengths never change, nor do the ends of lines and of strings.

/// From the one that keeps least of the original to the one that keeps most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filler {
    /// `p@ss-W0rd` becomes `xxxxxxxxx`.
    Whole,
    /// Separators stay: `x@xx-xxxx`.
    Words,
    /// So does the kind of each character, for code that checks or decodes it: `a@aa-A1aa`.
    SameKinds,
}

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
        for (new, &old) in target.iter_mut().zip(original) {
            *new = match (self, old) {
                (Self::Whole, _) if !is_end(old) => b'x',
                _ if !is_word_byte(old) => old,
                (Self::Whole | Self::Words, _) => b'x',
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
