//! Which of several threads' divergences deserves to be called the first, and which are none.

use ttd_trace_format::{Ending, ImageId, Tick};

use super::StrandPair;
use crate::runs::scope::{ImageRole, RunScope};
use crate::runs::side::Side;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    /// A thread chose another way.
    Decision,
    /// A thread or a signal that only one run has. Its cause, if the program's own code has one,
    /// is a decision elsewhere.
    Consequence,
    /// The failing run was stopped while it was doing the same as the passing one.
    FailingCutOff,
    PassingCutOff,
    Agreement,
}

impl StrandPair {
    fn ending(&self, scopes: [&RunScope; 2], side: Side) -> Option<Ending> {
        let (scope, strand) = (scopes[side], self.strands[side]);
        Some(scope.recording.image(strand.map_or(scope.focus, |it| it.image)).ok()?.ending)
    }

    fn is_cut_off(&self, scopes: [&RunScope; 2], side: Side) -> bool {
        let has_exited =
            || matches!(self.ending(scopes, side), Some(Ending::Exited(_) | Ending::Executed));
        !self.strands[side].map_or_else(has_exited, |it| it.is_finished)
    }

    /// For each run, whether its strand may merely have got less far when its process ended.
    pub(super) fn excuses(&self, scopes: [&RunScope; 2]) -> [bool; 2] {
        let endings = Side::BOTH.map(|side| self.ending(scopes, side));
        let ended_alike = endings[0] == endings[1]
            || endings.iter().all(|ending| matches!(ending, Some(Ending::Exited(_))));
        Side::BOTH.map(|side| ended_alike && self.is_cut_off(scopes, side))
    }

    /// Lower comes first.
    pub(super) fn precedence(&self, scopes: [&RunScope; 2]) -> impl Ord + use<> {
        let starts = self.first_parting.map(|parting| parting.starts);
        let has_ended = |side: Side| starts.is_some_and(|starts| starts[side].is_end());
        let is_absent = |side: Side| {
            self.strands[side].is_none() || self.name.signal.is_some() && has_ended(side)
        };
        let is_stopped = |&side: &Side| has_ended(side) && self.is_cut_off(scopes, side);
        let strength = match Side::BOTH.into_iter().find(is_stopped) {
            _ if starts.is_none() => Strength::Agreement,
            Some(Side::Failing) => Strength::FailingCutOff,
            Some(Side::Passing) => Strength::PassingCutOff,
            None if Side::BOTH.into_iter().any(is_absent) => Strength::Consequence,
            None => Strength::Decision,
        };
        let tick =
            self.strands[0].map_or(Tick(u64::MAX), |_| starts.map_or(Tick(0), |it| it[0].tick));
        // Processes have no common clock. What led up to the failing one is known to come first.
        let run = scopes[0].recording.run();
        let lineage = run.lineage(scopes[0].focus);
        let forks = lineage.iter().skip(1).map(|child| child.first_tick()).chain([Tick(u64::MAX)]);
        let mut stretches = lineage.iter().zip(forks);
        let leads_to_focus = stretches
            .any(|(image, end)| self.name.role == ImageRole::Failing(image.id()) && tick <= end);
        // Among the rest, a fork carries on its parent's clock, which gives a rough order.
        let started = self.strands[0].and_then(|it| Some(run.lineage(it.image).first()?.id()));
        let thread = self.strands[0].map(|strand| (strand.name.signal, strand.thread));
        (strength, !leads_to_focus, started.unwrap_or(ImageId(u32::MAX)), tick, thread)
    }
}
