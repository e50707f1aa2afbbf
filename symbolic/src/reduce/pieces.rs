//! The ways in which an input is cut up.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    Line,
    /// A word or a number, or else one other byte, with the spaces after it.
    Token,
    Byte,
}

impl Grain {
    pub const COARSEST_FIRST: [Self; 3] = [Self::Line, Self::Token, Self::Byte];

    /// They cover all the bytes, in order.
    pub fn pieces(self, bytes: &[u8]) -> Vec<Range<usize>> {
        let is_in_word =
            |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
        let joins = |a: &u8, b: &u8| match self {
            Self::Line => *a != b'\n',
            Self::Token => is_in_word(a) && is_in_word(b) || matches!(b, b' ' | b'\t'),
            Self::Byte => false,
        };
        let mut end = 0;
        let range = |piece: &[u8]| {
            end += piece.len();
            end - piece.len()..end
        };
        bytes.chunk_by(joins).map(range).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_grain_covers_the_text() {
        let text = "f(é1,  2)\n\nx";
        let cut = |grain: Grain| {
            Vec::from_iter(grain.pieces(text.as_bytes()).into_iter().map(|it| &text[it]))
        };
        assert_eq!(cut(Grain::Line), ["f(é1,  2)\n", "\n", "x"]);
        assert_eq!(cut(Grain::Token), ["f", "(", "é1", ",  ", "2", ")", "\n", "\n", "x"]);
        assert_eq!(Grain::Byte.pieces(b"ab"), [0..1, 1..2]);
    }
}
