//! Which line of one version of a file is which of the other.
//!
//! Each function is diffed against its namesake, so that reordering functions changes nothing and
//! a closing brace never pairs with another function's. What is left over then gets one more diff,
//! which finds renamed functions and moved blocks. Indentation is ignored.

use std::collections::BTreeMap;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};
use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::recording::SourceText;

use super::files::FunctionStarts;
use crate::runs::side::Side;

/// Fewer leftover lines in a row are alike by chance, unless they follow lines that pair.
const SHORTEST_MOVE: usize = 3;
/// How far the last function of a file is taken to reach when its text is not known.
const LONGEST_GUESS: u32 = 100_000;

pub enum LineMap {
    Identical,
    Paired { counterparts: [FxHashMap<u32, u32>; 2], is_guess: bool },
}

impl LineMap {
    pub fn new(texts: [Option<&SourceText>; 2], starts: [&FunctionStarts; 2]) -> Self {
        let [Some(left), Some(right)] = texts else { return Self::by_offset(starts) };
        if !left.lines().eq(right.lines()) {
            Self::by_text([left, right], starts)
        } else if (left.newer_than_binary || right.newer_than_binary) && starts[0] != starts[1] {
            // Both builds were recorded after the edit, so one's text is not what it was built of.
            Self::by_offset(starts)
        } else {
            Self::Identical
        }
    }

    /// Of one function that moved, which has these lines in the two files.
    pub fn of_move(texts: [Option<&SourceText>; 2], lines: &[Range<u32>; 2]) -> Self {
        let [Some(left), Some(right)] = texts else {
            return Self::of(
                lines[0].clone().zip(lines[1].clone()).take(LONGEST_GUESS as usize),
                true,
            );
        };
        let within = |lines: &Range<u32>, text: &SourceText| {
            Vec::from_iter(lines.start..lines.end.min(text.line_count() + 1))
        };
        let lines = [within(&lines[0], left), within(&lines[1], right)];
        Self::of(unchanged_lines([left, right], &lines).into_iter(), false)
    }

    pub fn counterpart(&self, side: Side, line: u32) -> Option<u32> {
        match self {
            Self::Identical => Some(line),
            Self::Paired { counterparts, .. } => counterparts[side].get(&line).copied(),
        }
    }

    pub fn is_guess(&self) -> bool {
        matches!(self, Self::Paired { is_guess: true, .. })
    }

    fn of(pairs: impl Iterator<Item = (u32, u32)> + Clone, is_guess: bool) -> Self {
        let backward = pairs.clone().map(|(left, right)| (right, left));
        Self::Paired { counterparts: [pairs.collect(), backward.collect()], is_guess }
    }

    /// Without text, lines pair by their distance from the start of their function.
    fn by_offset(starts: [&FunctionStarts; 2]) -> Self {
        let ends = starts.map(|starts| starts.values().flatten().max().map_or(0, |&line| line));
        let segments = paired_segments(starts, ends.map(|end| end.saturating_add(LONGEST_GUESS)));
        let pairs = segments.into_iter().flat_map(|[left, right]| left.zip(right));
        Self::of(pairs.take(100 * LONGEST_GUESS as usize), true)
    }

    fn by_text(texts: [&SourceText; 2], starts: [&FunctionStarts; 2]) -> Self {
        let ends = texts.map(|text| text.line_count() + 1);
        let mut pairs = Vec::new();
        for segments in paired_segments(starts, ends) {
            pairs.extend(unchanged_lines(texts, &segments.map(Iterator::collect)));
        }
        let mut is_paired = ends.map(|end| vec![false; end as usize]);
        for &(left, right) in &pairs {
            (is_paired[0][left as usize], is_paired[1][right as usize]) = (true, true);
        }
        let leftovers = [0, 1]
            .map(|side| (1..ends[side]).filter(|&line| !is_paired[side][line as usize]).collect());
        let moved = unchanged_lines(texts, &leftovers);
        let blocks = moved.chunk_by(|a, b| (a.0 + 1, a.1 + 1) == *b);
        // The compiler's own functions, which one build may lack, start in the middle of others.
        let known: FxHashSet<(u32, u32)> = pairs.iter().copied().collect();
        let is_sure = |block: &&[(u32, u32)]| {
            block.len() >= SHORTEST_MOVE || known.contains(&(block[0].0 - 1, block[0].1 - 1))
        };
        pairs.extend(blocks.filter(is_sure).flatten());
        Self::of(pairs.into_iter(), false)
    }
}

/// The lines before the first function, then each function that both versions have. A function
/// reaches to the start of the next, or to `ends`.
fn paired_segments(starts: [&FunctionStarts; 2], ends: [u32; 2]) -> Vec<[Range<u32>; 2]> {
    let [left, mut right] = [0, 1].map(|side| {
        let mut names: BTreeMap<u32, &str> = BTreeMap::new();
        for (name, line) in starts[side] {
            let Some(line) = line.filter(|&line| line < ends[side]) else { continue };
            // Instances of a template start on one line. Prefer one that both versions have.
            let rank = |name: &str| !starts[1 - side].contains_key(name);
            let chosen = names.entry(line).or_insert(name);
            if (rank(name), name.as_str()) < (rank(chosen), *chosen) {
                *chosen = name;
            }
        }
        let firsts =
            [(1, None)].into_iter().chain(names.iter().map(|(line, name)| (*line, Some(*name))));
        let segment_ends = names.keys().copied().chain([ends[side]]);
        let segments = firsts.zip(segment_ends).map(|((first, name), end)| (name, first..end));
        segments.collect::<BTreeMap<_, _>>()
    });
    left.into_iter().filter_map(|(name, lines)| Some([lines, right.remove(&name)?])).collect()
}

fn unchanged_lines(texts: [&SourceText; 2], lines: &[Vec<u32>; 2]) -> Vec<(u32, u32)> {
    let text_of = |side: usize| {
        lines[side].iter().map(move |&line| texts[side].line(line).unwrap_or_default().trim())
    };
    let mut input = InternedInput::default();
    input.update_before(text_of(0));
    input.update_after(text_of(1));
    let diff = Diff::compute(Algorithm::Histogram, &input);
    let kept_left = (0..).zip(&lines[0]).filter(|(index, _)| !diff.is_removed(*index));
    let kept_right = (0..).zip(&lines[1]).filter(|(index, _)| !diff.is_added(*index));
    kept_left.zip(kept_right).map(|((_, left), (_, right))| (*left, *right)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lines are separated by `|`. One that ends in `{` starts the function that it names.
    fn version(text: &str) -> (SourceText, FunctionStarts) {
        let starts = text
            .split('|')
            .zip(1..)
            .filter_map(|(line, number)| Some((line.strip_suffix('{')?.to_owned(), Some(number))));
        (SourceText::new(text.replace('|', "\n").as_bytes(), false), starts.collect())
    }

    fn counterparts(old: &str, new: &str) -> Vec<u32> {
        let (old, new) = (version(old), version(new));
        let map = LineMap::new([Some(&old.0), Some(&new.0)], [&old.1, &new.1]);
        let lines = 1..=old.0.line_count();
        lines.map(|line| map.counterpart(Side::Failing, line).unwrap_or(0)).collect()
    }

    #[test]
    fn reordered_functions_keep_their_lines() {
        assert_eq!(counterparts("f{|a|}|g{|b|}", "g{|  b|}|f{|a|}"), [4, 5, 6, 1, 2, 3]);
    }

    #[test]
    fn an_edited_line_has_no_counterpart() {
        assert_eq!(counterparts("f{|a|b|}", "h{|b|}|f{|x|a|c|}"), [4, 6, 0, 8]);
    }

    #[test]
    fn a_renamed_function_keeps_its_body() {
        assert_eq!(counterparts("f{|a|b|}|g{|}", "g{|}|h{|a|b|}"), [0, 4, 5, 6, 1, 2]);
    }

    #[test]
    fn a_function_that_the_compiler_starts_within_another_changes_nothing() {
        let (mut old, new) = (version("f{|a|}"), version("x|f{|a|}"));
        old.1.insert("_GLOBAL__sub_I_f".into(), Some(3));
        let map = LineMap::new([Some(&old.0), Some(&new.0)], [&old.1, &new.1]);
        assert_eq!(map.counterpart(Side::Failing, 3), Some(4));
    }

    #[test]
    fn without_text_lines_follow_their_function() {
        let (old, new) = (version("f{|a|}"), version("g{|}|f{|a|}"));
        let map = LineMap::new([None, None], [&old.1, &new.1]);
        assert!(map.is_guess());
        assert_eq!(map.counterpart(Side::Passing, 4), Some(2));
    }
}
