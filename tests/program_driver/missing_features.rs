//! What a test program could not check on this machine. It prints a line `missing feature: NAME`
//! for each, as `machine_has` in `check.h` does.

use std::collections::BTreeSet;

use libtest_mimic::Completion;

use crate::harness::Outcome;

#[derive(Default)]
pub struct MissingFeatures(BTreeSet<String>);

impl MissingFeatures {
    pub fn reported_by(outcome: &Outcome) -> Self {
        let names = outcome.stdout.lines().filter_map(|it| it.strip_prefix("missing feature: "));
        Self(names.map(String::from).collect())
    }

    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    /// How to report a test in which nothing failed.
    pub fn completion(self) -> Completion {
        if self.is_empty() {
            return Completion::Completed;
        }
        Completion::ignored_with(format!(
            "this machine lacks {}",
            Vec::from_iter(self.0).join("; ")
        ))
    }
}
