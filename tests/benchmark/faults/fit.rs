//! The `fit` stage: fits the weights of the evidence to the tuning half.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::answer::{Answer, EvidenceNames};
use crate::logit::{Example, Problem, top_share, weighted_sum};
use crate::program::Half;
use crate::table::{print_head, print_row};
use crate::{ranks, weights_file};

/// Of the answers that have at least that confidence, so many in a hundred have the fault in the top 3.
/// The first has a margin, since it is promised for 90.
const CONFIDENCES: [(&str, usize); 2] = [("confidence.high", 95), ("confidence.medium", 75)];

/// These are rules, which the cases almost never put to the test. So are the kinds that no case has.
const SET_BY_HAND: [&str; 5] = [
    "place.check",
    "place.test",
    "place.after_failure",
    "cure.changes_output",
    "cure.keeps_output",
];

/// The answers that weights may be fitted to.
pub struct Tuning<'a> {
    pub answers: Vec<&'a Answer>,
    examples: Vec<(&'a str, Example<'a>)>,
    names: &'a [String],
    penalty: f64,
}

pub fn group_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(group, _)| group)
}

pub fn rank(answer: &Answer, weights: &[f64]) -> f64 {
    ranks::by_score(&answer.suspects, |suspect| weighted_sum(&suspect.evidence, weights))
}

impl<'a> Tuning<'a> {
    /// Keeps only the answers of the tuning half.
    pub fn new(
        answers: impl IntoIterator<Item = &'a Answer>,
        names: &'a EvidenceNames,
        penalty: f64,
    ) -> Self {
        let answers = Vec::from_iter(answers.into_iter().filter(|it| it.case.half == Half::Tuning));
        let examples =
            answers.iter().filter_map(|it| Some((&*it.case.program, Example::new(&it.suspects)?)));
        Self { examples: examples.collect(), answers, names: &names.0, penalty }
    }

    pub fn is_empty(&self) -> bool {
        self.examples.is_empty()
    }

    pub fn groups(&self) -> BTreeSet<&'a str> {
        self.names.iter().map(|name| group_of(name)).collect()
    }

    pub fn weights(&self, without_program: Option<&str>, without_group: Option<&str>) -> Vec<f64> {
        let examples =
            self.examples.iter().filter(|(program, _)| Some(*program) != without_program);
        let problem = Problem {
            examples: examples.map(|(_, example)| example).collect(),
            penalty: self.penalty,
            is_used: self.names.iter().map(|name| Some(group_of(name)) != without_group).collect(),
        };
        problem.fit()
    }
}

/// Given each answer's top share and rank: the lowest share from which `percent` of the answers have
/// the fault in the top 3, and how many answers reach it.
pub fn threshold(answers: &[(f64, f64)], percent: usize) -> Option<(f64, usize)> {
    let enough = answers.iter().filter_map(|&(score, _)| {
        let reaching = answers.iter().filter(|(other, _)| *other >= score);
        let (count, right) = (reaching.clone().count(), reaching.filter(|it| it.1 <= 3.0).count());
        (right * 100 >= count * percent).then_some((score, count))
    });
    enough.max_by_key(|(_, count)| *count)
}

pub fn fit(tuning: &Tuning, write_to: Option<&Path>) -> Result<()> {
    ensure!(!tuning.is_empty(), "no answer of the tuning half lists a faulty line");
    let weights = tuning.weights(None, None);
    let mut named =
        BTreeMap::from_iter(tuning.names.iter().map(String::as_str).zip(weights.clone()));
    named.retain(|name, _| !SET_BY_HAND.contains(name));
    print_head(&["Evidence"], &["Weight"]);
    for (name, weight) in &named {
        print_row([name.to_string(), format!("{weight:.3}")]);
    }

    print_head(
        &["Program, with weights fitted to the others"],
        &[&["Cases"], &ranks::COLUMNS[..]].concat(),
    );
    let row = |title: &str, outcomes: &[(f64, f64)]| {
        let ranks = Vec::from_iter(outcomes.iter().map(|(_, rank)| *rank));
        print_row([title.into(), ranks.len().to_string()].into_iter().chain(ranks::cells(&ranks)));
    };
    let outcome =
        |it: &Answer, weights: &[f64]| (top_share(&it.suspects, weights), rank(it, weights));
    let mut held_out = Vec::new();
    for program in BTreeSet::from_iter(tuning.answers.iter().map(|it| &*it.case.program)) {
        let weights = tuning.weights(Some(program), None);
        let answers = tuning.answers.iter().filter(|it| it.case.program == program);
        let outcomes = Vec::from_iter(answers.map(|it| outcome(it, &weights)));
        row(program, &outcomes);
        held_out.extend(outcomes);
    }
    let fitted = Vec::from_iter(tuning.answers.iter().map(|it| outcome(it, &weights)));
    row("**All**", &held_out);
    row("All, with weights fitted to all", &fitted);

    // The answers on programs that the weights have not seen are the ones that users will get.
    print_head(&["Confidence"], &["In the top 3", "From a share of", "Answers"]);
    for (name, percent) in CONFIDENCES {
        let (share, count) = threshold(&held_out, percent).unwrap_or((1.0, 0));
        named.insert(name, share);
        let figures =
            [format!("{percent}%"), format!("{share:.3}"), ranks::share(count, held_out.len())];
        print_row([name.to_owned()].into_iter().chain(figures));
    }

    if let Some(path) = write_to {
        let old =
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        fs::write(path, weights_file::rewritten(&old, named))?;
        eprintln!("wrote {}", path.display());
    }
    Ok(())
}
