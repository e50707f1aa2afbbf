//! Whether two runs are the same. That is claimed only when all of it has been seen: whatever could
//! not be compared is a doubt, and one doubt is enough to withhold the claim.

use std::collections::BTreeMap;

use ttd_replayer::recording::describe_ending;
use ttd_trace_format::{Ending, Verdict};

use crate::compare::comparison::Comparison;
use crate::compare::subject::ComparedRun;
use crate::runs::side::Side;

impl Comparison {
    /// Whether the runs are complete, took one path through the same code to the same end, wrote
    /// the same bytes, and showed no difference in values, all but for noise.
    pub fn is_same(&self) -> bool {
        self.observations.get().is_some_and(|observations| observations.doubts.is_empty())
            && !self.differs()
    }

    /// Whether a difference has been found so far.
    pub(crate) fn differs(&self) -> bool {
        self.divergence.is_some()
            || self.two_tests.is_some()
            || self.observations().value.is_some()
            || self.ran_changed_code()
            || self.other_ending().is_some()
    }

    /// How the runs, or two of their processes, ended differently. It is safe to print.
    pub(crate) fn other_ending(&self) -> Option<String> {
        let subjects = Side::BOTH.map(|side| self.subject(side));
        let contrast = |what: &str, [ours, theirs]: [Ending; 2]| {
            (ours != theirs).then(|| {
                let [ours, theirs] = [ours, theirs].map(describe_ending);
                format!("{what} {ours} in the failing run, and {theirs} in the passing run")
            })
        };
        if self.failing.call.is_some() {
            return None;
        }
        let runs = subjects.map(|subject| subject.recording.run());
        let others =
            BTreeMap::from_iter(subjects[1].scope.images.iter().map(|(id, role)| (role, id)));
        let process = |(image, role): (&_, &_)| {
            let other = *others.get(role)?;
            let endings = [runs[0].images.get(image)?.ending, runs[1].images.get(other)?.ending];
            let name = subjects[0].recording.program_name(*image);
            // Whether a program was executed in a process of its own is the shell's choice.
            contrast(&format!("a process of {name}"), endings)
                .filter(|_| !endings.contains(&Ending::Executed))
        };
        // The role that a run was packed in says nothing about the run.
        let verdicts = runs.map(|run| run.end.as_ref().map(|end| end.verdict));
        contrast("the program", subjects.map(|subject| subject.ending))
            .or_else(|| contrast("the command", runs.map(|run| run.ending())))
            .or_else(|| subjects[0].scope.images.iter().find_map(process))
            .or_else(|| match verdicts {
                [Some(Verdict::Fail), Some(Verdict::Pass)] => {
                    Some("only the failing run was judged to fail".into())
                }
                [Some(Verdict::Pass), Some(Verdict::Fail)] => {
                    Some("only the passing run was judged to fail".into())
                }
                _ => None,
            })
    }

    /// What the traces lack of the runs. They are safe to print.
    pub(crate) fn gaps(&self) -> Vec<String> {
        let sides = Side::BOTH.into_iter().filter(|_| self.failing.call.is_none());
        let describe =
            |side: Side| Some(format!("the {} run {}", side.name(), gap(self.subject(side))?));
        sides.filter_map(describe).collect()
    }
}

fn gap(subject: &ComparedRun) -> Option<String> {
    let run = subject.recording.run();
    let is_cut_off = |ending| {
        matches!(ending, Ending::TimedOut | Ending::Stopped | Ending::Unsupported | Ending::Lost)
    };
    let mut own = subject.scope.images.keys().filter_map(|image| run.images.get(image));
    if !run.is_complete() {
        Some("is incomplete".into())
    } else if run.starts_late() {
        Some("was not recorded from its start".into())
    } else if is_cut_off(run.ending()) {
        Some(format!("{} before its end", describe_ending(run.ending())))
    } else if let Some(image) = own.find(|image| is_cut_off(image.ending)) {
        let name = subject.recording.program_name(image.id());
        Some(format!("has a process of {name} that {}", describe_ending(image.ending)))
    } else {
        let is_part = run.packing.as_ref().is_some_and(|packing| packing.focus.is_some());
        (is_part && !subject.scope.was_named).then(|| "was packed with only one process".into())
    }
}
