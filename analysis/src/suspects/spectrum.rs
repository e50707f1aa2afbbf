//! How well something that a run does goes with failing: running a line, or taking a branch one way.

use rustc_hash::FxHashSet;
use ttd_text::counted;

use crate::compare::neighbours::CountedRun;
use crate::paths::coverage::CoveredDirection;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Formula {
    #[default]
    Ochiai,
    Tarantula,
}

/// How many runs of each kind did something, and how many there are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub failed: usize,
    pub passed: usize,
    failing: usize,
    passing: usize,
}

impl Tally {
    pub fn of<'a>(
        counted_runs: impl IntoIterator<Item = &'a CountedRun>,
        mut did: impl FnMut(usize) -> bool,
    ) -> Self {
        let mut tally = Self::default();
        for (index, counted_run) in counted_runs.into_iter().enumerate() {
            let (some, all) = match counted_run.peer.has_failed {
                true => (&mut tally.failed, &mut tally.failing),
                false => (&mut tally.passed, &mut tally.passing),
            };
            (*some, *all) = (*some + usize::from(did(index)), *all + 1);
        }
        tally
    }

    /// 1 if all the failing runs did it, and no passing run.
    pub fn score(self, formula: Formula) -> f64 {
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        let of_failing = share(self.failed, self.failing);
        match formula {
            _ if self.failed == 0 => 0.0,
            Formula::Ochiai => (of_failing * share(self.failed, self.failed + self.passed)).sqrt(),
            Formula::Tarantula => of_failing / (of_failing + share(self.passed, self.passing)),
        }
    }

    pub fn is_common_to_passing_runs(self) -> bool {
        self.passed > 0 && self.passed == self.passing
    }

    /// Whether some passing run did not do it.
    pub fn is_telling(self) -> bool {
        self.passed < self.passing
    }

    /// As in "the failing run and 1 of 4 passing runs".
    pub fn who(self) -> String {
        let share = |part, whole, noun| match (part, whole) {
            (0, _) => format!("no {noun}"),
            (1, 1) => format!("the {noun}"),
            _ => format!("{part} of {}", counted(whole, noun)),
        };
        let failed = share(self.failed, self.failing, "failing run");
        format!("{failed} and {}", share(self.passed, self.passing, "passing run"))
    }
}

/// One for each statement of the first counted run.
pub fn of_statements(counted_runs: &[CountedRun]) -> Vec<Tally> {
    let tally =
        |statement| Tally::of(counted_runs, |run| counted_runs[run].coverage.contains(statement));
    counted_runs[0].execution_counts.executed.iter().map(|site| tally(&site.statement)).collect()
}

/// One for each branch direction of the first counted run. Another build's branches cannot be told
/// apart within a line, so a run of it counts as having taken every direction of a line that it ran.
pub fn of_directions(counted_runs: &[CountedRun]) -> Vec<Tally> {
    let name = |counted_run: &CountedRun, way: &CoveredDirection| {
        (counted_run.execution_counts.executed[way.site].binary.hash(), way.address, way.taken)
    };
    let all_of = |counted_run: &CountedRun| {
        counted_run.execution_counts.branches.iter().map(|way| name(counted_run, way)).collect()
    };
    let (failing, taken): (_, Vec<FxHashSet<_>>) =
        (&counted_runs[0], counted_runs.iter().map(all_of).collect());
    let tally = |way: &CoveredDirection| {
        let binary = failing.execution_counts.executed[way.site].binary.hash();
        let has_branch = |run: &CountedRun| {
            let pairing = &run.peer.pairing;
            run.is_same_build() || !pairing.builds_differ() && pairing.is_shared(binary)
        };
        Tally::of(counted_runs, |run| match has_branch(&counted_runs[run]) {
            true => taken[run].contains(&name(failing, way)),
            false => counted_runs[run]
                .coverage
                .contains(&failing.execution_counts.executed[way.site].statement),
        })
    };
    failing.execution_counts.branches.iter().map(tally).collect()
}
