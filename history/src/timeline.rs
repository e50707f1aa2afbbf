//! A history as people read it: the level that each save reached, with its faults.

use std::fmt;

use ttd_text::Untrusted;

use crate::clock::MINUTE;
use crate::faults::{self, Fault};
use crate::results::{FaultKind, Judgement};
use crate::store::{SaveId, Store};

/// A save that is at one level has passed all those below it.
#[derive(Clone, Debug, PartialEq)]
pub enum Level {
    Pending,
    DoesNotBuild,
    /// It builds, or has nothing to build.
    NoTests,
    Fails {
        stage: String,
        kind: FaultKind,
    },
    Passes,
}

impl Level {
    fn of(judgement: Option<&Judgement>) -> Self {
        let Some(judgement) = judgement else { return Self::Pending };
        let failure = judgement.stages.iter().find_map(|stage| {
            let kind = stage.tests.iter().filter_map(|test| test.outcome.fault()).min()?;
            Some(Self::Fails { stage: stage.name.clone(), kind })
        });
        match failure {
            _ if judgement.failed_build().is_some() => Self::DoesNotBuild,
            Some(level) => level,
            None if judgement.tests().next().is_none() => Self::NoTests,
            None => Self::Passes,
        }
    }

    pub fn name(&self) -> Untrusted {
        match self {
            Self::Pending => "pending".into(),
            Self::DoesNotBuild => Untrusted::of(FaultKind::CompileError),
            Self::NoTests => "no tests".into(),
            Self::Fails { stage, kind } => format!("{stage}: {kind}").into(),
            Self::Passes => "pass".into(),
        }
    }

    /// The levels of some histories' graph, lowest first.
    pub fn levels_in_order<'t>(
        timelines: impl Iterator<Item = &'t SaveTimeline> + Clone,
    ) -> Vec<Self> {
        let mut saves = timelines.clone().flat_map(|timeline| &timeline.saves);
        let mut levels_in_order = vec![Self::DoesNotBuild];
        levels_in_order
            .extend(saves.any(|save| save.level == Self::NoTests).then_some(Self::NoTests));
        for stage in timelines.flat_map(|timeline| &timeline.stages) {
            for kind in [FaultKind::Crash, FaultKind::WrongAnswer, FaultKind::Timeout] {
                let level = Self::Fails { stage: stage.clone(), kind };
                levels_in_order
                    .extend(Some(level).filter(|level| !levels_in_order.contains(level)));
            }
        }
        levels_in_order.push(Self::Passes);
        levels_in_order
    }
}

impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(formatter)
    }
}

pub struct Save {
    pub id: SaveId,
    pub time: u64,
    pub level: Level,
}

/// A row of the paper's table 1. Times are in milliseconds.
#[derive(Clone, Copy, Default)]
pub struct Overview {
    pub snapshots: usize,
    pub intervals: u64,
    pub total_time: u64,
    /// The total, less the breaks.
    pub active_time: u64,
}

impl Overview {
    /// A longer time between two saves is a break from work.
    pub const BREAK: u64 = 30 * MINUTE;

    pub fn mean_interval(&self) -> Option<u64> {
        self.total_time.checked_div(self.intervals)
    }
}

impl std::iter::Sum for Overview {
    fn sum<I: Iterator<Item = Self>>(rows: I) -> Self {
        rows.fold(Self::default(), |sum, row| Self {
            snapshots: sum.snapshots + row.snapshots,
            intervals: sum.intervals + row.intervals,
            total_time: sum.total_time.saturating_add(row.total_time),
            active_time: sum.active_time.saturating_add(row.active_time),
        })
    }
}

pub struct SaveTimeline {
    pub saves: Vec<Save>,
    pub faults: Vec<Fault>,
    /// The names of all the stages that there have been, the latest save's first.
    stages: Vec<String>,
}

impl SaveTimeline {
    pub fn of(store: &Store) -> Self {
        let mut saves = Vec::new();
        for snapshot in store.snapshots() {
            let judgement = store.judgement_of(snapshot.content);
            saves.push(Save { id: snapshot.id, time: snapshot.time, level: Level::of(judgement) });
        }
        let mut stages: Vec<String> = Vec::new();
        let judgements = saves.iter().rev().filter_map(|save| store.judgement(save.id));
        for stage in judgements.flat_map(|judgement| &judgement.stages) {
            stages.extend((!stages.contains(&stage.name)).then(|| stage.name.clone()));
        }
        Self { saves, faults: faults::of(store), stages }
    }

    pub fn overview(&self) -> Overview {
        let gaps = self.saves.windows(2).map(|pair| pair[1].time.saturating_sub(pair[0].time));
        let row = |gap| {
            let active_time = if gap > Overview::BREAK { 0 } else { gap };
            Overview { snapshots: 0, intervals: 1, total_time: gap, active_time }
        };
        Overview { snapshots: self.saves.len(), ..gaps.map(row).sum() }
    }
}
