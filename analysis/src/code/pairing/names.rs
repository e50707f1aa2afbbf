//! Which function of one build is which of the other.

use std::collections::{BTreeMap, BTreeSet};

/// Names pair if they are equal. In C++ and Rust a function that moves to another module has
/// another full name, so the rest pair by their last two parts or their last, where that is unique.
pub fn pair(mut names: [BTreeSet<&str>; 2]) -> Vec<[&str; 2]> {
    let mut pairs = Vec::new();
    for parts in [usize::MAX, 2, 1] {
        let [ours, theirs] = names.each_ref().map(|names| {
            let mut owners: BTreeMap<&str, Option<&str>> = BTreeMap::new();
            for &name in names {
                owners
                    .entry(tail(name, parts))
                    .and_modify(|known| *known = None)
                    .or_insert(Some(name));
            }
            owners
        });
        for pair in ours.iter().filter_map(|(tail, name)| Some([(*name)?, (*theirs.get(tail)?)?])) {
            names[0].remove(pair[0]);
            names[1].remove(pair[1]);
            pairs.push(pair);
        }
    }
    pairs
}

/// The last parts of `a::b::c`.
fn tail(name: &str, parts: usize) -> &str {
    name.rmatch_indices("::").nth(parts - 1).map_or(name, |(at, _)| &name[at + 2..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_pairs_by_as_much_of_it_as_is_left() {
        let old = ["a::Cart::new", "a::Shop::new", "a::total", "b::min", "c::min", "main"];
        let new = ["z::Cart::new", "z::Shop::new", "z::total", "z::min", "main"];
        let pairs = pair([old.into(), new.into()]);
        assert_eq!(pairs[..2], [["main"; 2], ["a::Cart::new", "z::Cart::new"]]);
        assert_eq!(pairs[3..], [["a::total", "z::total"]]);
    }
}
