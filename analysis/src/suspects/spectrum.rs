//! How well something that a run does goes with failing: running a line, or taking a branch one way.

use rustc_hash::FxHashSet;
use ttd_replayer::counted;

use crate::compare::neighbours::Witness;
use crate::paths::coverage::Direction;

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
        witnesses: impl IntoIterator<Item = &'a Witness>,
        mut did: impl FnMut(usize) -> bool,
    ) -> Self {
        let mut tally = Self::default();
        for (index, witness) in witnesses.into_iter().enumerate() {
            let (some, all) = match witness.peer.has_failed {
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
        self.passed == self.passing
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

/// One for each statement of the first witness.
pub fn of_statements(witnesses: &[Witness]) -> Vec<Tally> {
    let tally = |statement| Tally::of(witnesses, |run| witnesses[run].coverage.contains(statement));
    witnesses[0].survey.executed.iter().map(|site| tally(&site.statement)).collect()
}

/// One for each branch direction of the first witness. Another build's branches cannot be told
/// apart within a line, so a run of it counts as having taken every direction of a line that it ran.
pub fn of_directions(witnesses: &[Witness]) -> Vec<Tally> {
    let name = |witness: &Witness, way: &Direction| {
        (witness.survey.executed[way.site].binary.hash(), way.address, way.taken)
    };
    let all_of =
        |witness: &Witness| witness.survey.branches.iter().map(|way| name(witness, way)).collect();
    let (failing, taken): (_, Vec<FxHashSet<_>>) =
        (&witnesses[0], witnesses.iter().map(all_of).collect());
    let tally = |way: &Direction| {
        Tally::of(witnesses, |run| match witnesses[run].is_same_build() {
            true => taken[run].contains(&name(failing, way)),
            false => witnesses[run].coverage.contains(&failing.survey.executed[way.site].statement),
        })
    };
    failing.survey.branches.iter().map(tally).collect()
}
