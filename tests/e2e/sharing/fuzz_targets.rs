//! The fuzz targets, run here on their seeds and on seeded mutations of those, which keeps them
//! building. An input that once broke one joins its seeds.

#[path = "../../../fuzz/targets/expression.rs"]
mod expression;
#[path = "../../../fuzz/targets/pattern.rs"]
mod pattern;
#[path = "../../../fuzz/targets/trace.rs"]
mod trace;

use std::fs;

use super::{rounds, stored_trace};
use crate::harness::repository_path;

fn exercise(accepts: fn(&[u8]) -> bool, seeds: &[Vec<u8>]) {
    assert!(seeds.iter().any(|seed| accepts(seed)) && !accepts(b"(("));
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..rounds(300) {
        let [mut bytes, other] = [(); 2].map(|()| random.choice(seeds).unwrap().clone());
        let (at, from) = (random.usize(..bytes.len()), random.usize(..other.len()));
        let replaced = at..bytes.len().min(at + random.usize(..8));
        bytes.splice(replaced, other.into_iter().skip(from).take(random.usize(..8)));
        accepts(&bytes);
    }
}

fn lines_of(name: &str) -> Vec<Vec<u8>> {
    let text = fs::read_to_string(repository_path("fuzz/seeds").join(name)).unwrap();
    text.lines().map(Vec::from).collect()
}

#[test]
fn traces() {
    exercise(trace::accepts, &[fs::read(stored_trace()).unwrap()]);
}

#[test]
fn expressions() {
    exercise(expression::accepts, &lines_of("expression.txt"));
}

#[test]
fn patterns() {
    exercise(pattern::accepts, &lines_of("pattern.txt"));
}
