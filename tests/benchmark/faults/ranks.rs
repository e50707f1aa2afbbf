//! Where a ranking puts the fault, and the figures that sum up many such ranks.

use crate::answer::{Answer, Suspect};

/// The rank of a fault that is not listed.
pub const UNLISTED: f64 = f64::INFINITY;

/// The place of the first faulty line in the list that `ttd` gave.
pub fn as_listed(answer: &Answer) -> f64 {
    answer.suspects.iter().position(|it| it.is_faulty).map_or(UNLISTED, |index| index as f64 + 1.0)
}

/// The rank of the best faulty line by `score`, at the middle of the innocent lines that tie with it.
pub fn by_score(suspects: &[Suspect], score: impl Fn(&Suspect) -> f64) -> f64 {
    let Some(best) = suspects.iter().filter(|it| it.is_faulty).map(&score).reduce(f64::max) else {
        return UNLISTED;
    };
    let innocent = suspects.iter().filter(|it| !it.is_faulty).map(&score);
    let ahead =
        innocent.map(|it| if (it - best).abs() < 1e-9 { 0.5 } else { f64::from(it > best) });
    1.0 + ahead.sum::<f64>()
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    match sorted.len() {
        0 => f64::NAN,
        count => (sorted[(count - 1) / 2] + sorted[count / 2]) / 2.0,
    }
}

pub fn text(rank: f64) -> String {
    if rank == UNLISTED { "unlisted".into() } else { rank.to_string() }
}

pub fn share(count: usize, total: usize) -> String {
    match total {
        0 => "0".into(),
        _ => format!("{count} ({:.0}%)", 100.0 * count as f64 / total as f64),
    }
}

pub const COLUMNS: [&str; 4] = ["First", "Top 5", "Top 10", "Median rank"];

pub fn cells(ranks: &[f64]) -> [String; 4] {
    let within = |top| share(ranks.iter().filter(|rank| **rank <= top).count(), ranks.len());
    [within(1.0), within(5.0), within(10.0), text(median(ranks))]
}
