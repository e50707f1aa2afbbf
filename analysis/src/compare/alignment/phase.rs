//! Keeps two interpreters in step.
//!
//! The turns of a loop pair by number. But once one run's interpreter has executed an instruction
//! more than the other's, that would pair unlike instructions from there on. So when a `switch` or a
//! call through a pointer goes two ways, the ways that it goes next are compared, as a diff
//! compares lines, and the run that has extra turns takes them alone.

use crate::Error;
use crate::paths::marks::{Key, MarkKind};
use crate::paths::own_path::{PathReader, TokenIndex};

/// How many turns are looked at: a few, and if that settles nothing, more.
const WINDOWS: [usize; 2] = [16, 64];
/// So many equal turns in a row, of at least so many kinds, are not equal by chance.
const EQUAL_TURNS: usize = 8;
const KINDS: usize = 3;
/// For each run, since a turn can take any time.
const MOST_TOKENS: u64 = 1 << 17;

/// The later turns of one run, within the same call.
struct Turns<'a> {
    reader: PathReader<'a>,
    ways: Vec<Option<Key>>,
    spots: Vec<TokenIndex>,
    tokens: u64,
}

impl Turns<'_> {
    /// The reader stands at the branch, which is the last atom of its token.
    fn extend_to(&mut self, count: usize, start: &PathReader<'_>) -> Result<(), Error> {
        let (node, depth, reader) = (start.atom().mark.node, start.spot.depth, &mut self.reader);
        while self.ways.len() < count && reader.spot.depth >= depth && self.tokens < MOST_TOKENS {
            let token = reader.token();
            if reader.spot.depth == depth && (token.calls == 0 || self.ways.is_empty()) {
                let (mut spot, mark) =
                    (reader.spot, &reader.token_table.atoms[token.end as usize - 1].mark);
                if mark.kind == MarkKind::Dispatch && mark.node == node {
                    spot.atom = token.end - 1;
                    self.ways.push(mark.key);
                    self.spots.push(spot);
                }
            }
            self.tokens += 1;
            if reader.is_at_token() { reader.next_token() } else { reader.next_atom() }?;
            while !reader.is_at_token() {
                reader.next_atom()?;
            }
        }
        Ok(())
    }
}

/// Where the runs should meet, if not in the next turn; and how many tokens it took to tell.
pub fn realign(readers: &[PathReader<'_>; 2]) -> Result<(Option<[TokenIndex; 2]>, u64), Error> {
    let [mut ours, mut theirs] = readers.clone().map(|reader| Turns {
        reader,
        ways: Vec::new(),
        spots: Vec::new(),
        tokens: 0,
    });
    let mut skips = None;
    for window in WINDOWS {
        if skips.is_none() {
            ours.extend_to(window, &readers[0])?;
            theirs.extend_to(window, &readers[1])?;
            skips = fewest_skips([&ours.ways, &theirs.ways]);
        }
    }
    let goals = skips.filter(|[left, right]| left != right);
    Ok((
        goals.map(|[left, right]| [ours.spots[left], theirs.spots[right]]),
        ours.tokens + theirs.tokens,
    ))
}

/// How many turns each has to take before the two agree. Equal if they are in step already.
fn fewest_skips<T: PartialEq>([ours, theirs]: [&[T]; 2]) -> Option<[usize; 2]> {
    let in_step = ours.iter().zip(theirs).filter(|(ours, theirs)| ours == theirs).count();
    if 2 * in_step >= ours.len().min(theirs.len()) {
        return Some([1, 1]);
    }
    let agree = |&[left, right]: &[usize; 2]| {
        let turns = ours
            .get(left..left + EQUAL_TURNS)
            .filter(|&it| Some(it) == theirs.get(right..right + EQUAL_TURNS));
        let kinds =
            |turns: &[T]| (0..turns.len()).filter(|&at| !turns[..at].contains(&turns[at])).count();
        turns.is_some_and(|turns| kinds(turns) >= KINDS)
    };
    let totals = 1..ours.len().max(theirs.len());
    totals.flat_map(|total| (0..=total).map(move |left| [left, total - left])).find(agree)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skips(ours: &str, theirs: &str) -> Option<[usize; 2]> {
        fewest_skips([ours.as_bytes(), theirs.as_bytes()])
    }

    #[test]
    fn extra_turns_are_skipped_and_replaced_ones_are_not() {
        assert_eq!(skips("xyabcdabcdabcd", "abcdabcdabcdab"), Some([2, 0]));
        assert_eq!(skips("xbcdabcdabcdab", "abcdabcdabcdab"), Some([1, 1]));
        assert_eq!(skips("abababababab", "babababababa"), None);
    }
}
