//! Ranks the statements of the failing run by how well executing them goes with failing.

use crate::marks::Site;
use crate::survey::Coverage;
use crate::{Place, counted};

const MOST_SUSPECTS: usize = 200;

pub struct Suspect {
    pub place: Place,
    /// Ochiai's coefficient: 1 if all the failing runs executed it, and no passing run.
    pub score: f64,
    pub reasons: Vec<String>,
}

/// Best first. Among equals the earliest to run leads, since a fault comes before its symptoms.
/// A statement that every passing run executed too is no suspect.
pub fn rank(executed: &[Site], failing: &[&Coverage], passing: &[&Coverage]) -> Vec<Suspect> {
    let tallies = executed.iter().map(|site| {
        let count =
            |runs: &[&Coverage]| runs.iter().filter(|it| it.contains(&site.statement)).count();
        let (failed, passed) = (count(failing), count(passing));
        let score = failed as f64 / ((failing.len() * (failed + passed)) as f64).sqrt();
        (site, failed, passed, score)
    });
    let mut tallies: Vec<_> = tallies.filter(|tally| tally.2 < passing.len()).collect();
    tallies.sort_by(|a, b| b.3.total_cmp(&a.3));
    let suspects = tallies.into_iter().take(MOST_SUSPECTS).map(|(site, failed, passed, score)| {
        let place = site.place();
        let failed = share(failed, failing.len(), "failing run");
        let mut reasons = vec![format!(
            "executed by {failed} and {}",
            share(passed, passing.len(), "passing run")
        )];
        reasons.extend(place.is_changed.then(|| "differs between the two builds".to_owned()));
        Suspect { place, score, reasons }
    });
    suspects.collect()
}

fn share(part: usize, whole: usize, noun: &str) -> String {
    match (part, whole) {
        (0, _) => format!("no {noun}"),
        (1, 1) => format!("the {noun}"),
        _ => format!("{part} of {}", counted(whole, noun)),
    }
}
