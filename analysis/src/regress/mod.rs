//! Explains a regression by what the old version always did: RADAR, by Pastore, Mariani and Goffi.
//!
//! The `suite` gives the runs their roles, and their paths alone give each one's `usage` of functions.
//! The `selection` is the changed functions with their neighbours, and the `plan` says what to read
//! where in them. Each run is then replayed once, and `observe` turns that into visits. Those of
//! passing runs teach the `model` its `properties`, `relations` and `automaton`s; `check` holds the
//! rest against it.

mod automaton;
mod check;
mod description;
mod model;
mod observe;
mod plan;
mod properties;
mod relations;
mod selection;
mod suite;
mod support;
mod usage;

pub use description::{Diagram, FunctionModel, HeldProperty, PointModel, Transition};
pub use regex::Regex;
pub use suite::Suite;
use ttd_replayer::recording::Recording;
use ttd_text::Untrusted;
use ttd_trace_format::Position;

use self::check::Checker;
use self::model::{Model, SourceBuild};
use self::plan::MonitoringPlan;
use self::selection::Selection;
use self::usage::FunctionUsage;
use crate::Error;
use crate::code::pairing::Pairing;
use crate::code::statement::Place;
use crate::compare::comparison::Comparison;
use crate::runs::parallel;
use crate::runs::progress::{Progress, Stage};
use crate::runs::scope::RunScope;
use crate::runs::side::Side;

/// The side of a [`Pairing`] that each version has.
const NEW: Side = Side::Failing;
const BASE: Side = Side::Passing;

/// Changes to the set of functions that are monitored, by name.
#[derive(Clone, Debug, Default)]
pub struct Monitoring {
    pub add: Vec<Regex>,
    pub remove: Vec<Regex>,
}

pub struct Regression {
    /// Sorted, as are the next.
    pub changed: Vec<Untrusted>,
    pub monitored: Vec<Untrusted>,
    /// The firm ones and then the tentative, each in order of occurrence.
    pub anomalies: Vec<Anomaly>,
    /// How many more there were than are kept.
    pub omitted: usize,
    /// By name.
    pub models: Vec<FunctionModel>,
    /// The runs that were checked.
    pub failing: Vec<Recording>,
    /// How many passing runs the base and the new version have.
    pub passing: [usize; 2],
    pub notes: Vec<String>,
}

pub struct Anomaly {
    pub violated: ViolatedPart,
    /// An index into [`Regression::failing`].
    pub run: usize,
    pub position: Position,
    pub place: Place,
    /// The statement of the same call that ran just before.
    pub previous: Option<Place>,
    /// The line of `place`, without its indentation.
    pub text: Option<Untrusted>,
    pub expected: Untrusted,
    pub observed: Untrusted,
    /// How many samples bear out what was expected, and whether chance could explain that.
    pub samples: u64,
    pub is_tentative: bool,
    /// The base has no such code or value, so the samples are from the new version's passing runs.
    pub is_new_code: bool,
    /// How often it occurred, in all failing runs.
    pub count: u64,
    /// Innermost first.
    pub stack: Vec<Place>,
    /// An index into [`Regression::models`].
    pub model: usize,
}

/// What part of a [`FunctionModel`] was violated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViolatedPart {
    /// By its index in [`FunctionModel::points`].
    Value { point: usize },
    /// A step from a state of one of [`FunctionModel::diagrams`] to one of the points.
    Sequence { diagram: usize, state: usize, point: usize },
}

impl Anomaly {
    pub fn kind(&self) -> &'static str {
        match self.violated {
            ViolatedPart::Value { .. } => "value",
            ViolatedPart::Sequence { .. } => "sequence",
        }
    }

    /// Such as `tentative: 4 samples`.
    pub fn evidence(&self) -> String {
        let source = if self.is_new_code { " from the new version" } else { "" };
        let doubt = if self.is_tentative { "tentative: " } else { "" };
        format!("{doubt}{}{source}", ttd_text::counted(self.samples as usize, "sample"))
    }
}

/// One run, and what it used.
struct UsedRun {
    scope: RunScope,
    side: Side,
    /// `None` for a failing run.
    source_build: Option<SourceBuild>,
    usage: FunctionUsage,
}

pub fn regress(
    suite: &Suite,
    monitoring: &Monitoring,
    progress: &Progress,
) -> Result<Regression, Error> {
    let pairing = suite.pairing()?;
    let trials = trials(suite, &pairing, progress)?;
    let mut notes = suite.notes.clone();
    let selection = Selection::new(&pairing, &trials, monitoring, &mut notes)?;
    if let Some(file) = pairing.guessed_files().first() {
        notes.push(format!(
            "a trace lacks the text that {file} was built from, so its changes are guessed; \
             record each version before editing its source"
        ));
    }
    let plan = MonitoringPlan::new(&pairing, &trials, &selection, progress)?;
    progress.begin(Stage::Monitoring, trials.iter().map(|it| it.usage.length).sum());
    let mut model = Model::new(&plan);
    for trial in &trials {
        let Some(source_build) = trial.source_build else { continue };
        observe::replay(trial, &plan, progress, &mut model.model_learner(source_build))?;
    }
    let mut checker = Checker::new(&model);
    for trial in trials.iter().filter(|it| it.source_build.is_none()) {
        checker.check(trial, progress)?;
    }
    let (anomalies, omitted) = checker.finish(&suite.failing, progress)?;
    Ok(Regression {
        changed: selection.changed.into_iter().map(Into::into).collect(),
        monitored: Vec::from_iter(plan.functions.iter().map(|it| it.name.as_str().into())),
        anomalies,
        omitted,
        models: description::of(&model),
        failing: suite.failing.iter().map(|it| it.recording.clone()).collect(),
        passing: [suite.base.len(), suite.passing.len()],
        notes,
    })
}

impl Comparison {
    /// Whether it has enough passing runs of another build for [`Self::regress`].
    pub fn can_regress(&self) -> bool {
        Suite::of(self).is_ok()
    }

    /// The anomalies of the failing run, with the other build as the base.
    pub fn regress(
        &self,
        monitoring: &Monitoring,
        progress: &Progress,
    ) -> Result<Regression, Error> {
        regress(&Suite::of(self)?, monitoring, progress)
    }
}

/// The base's runs come first, since what the new version teaches is added to theirs.
fn trials(suite: &Suite, pairing: &Pairing, progress: &Progress) -> Result<Vec<UsedRun>, Error> {
    let groups = [
        (&suite.base, BASE, Some(SourceBuild::Base)),
        (&suite.passing, NEW, Some(SourceBuild::New)),
        (&suite.failing, NEW, None),
    ];
    let runs = groups.iter().flat_map(|&(scopes, side, source_build)| {
        scopes.iter().map(move |it| (it, side, source_build))
    });
    let runs = Vec::from_iter(runs);
    progress.begin(Stage::Selecting, runs.iter().map(|(scope, ..)| scope.length()).sum());
    parallel::map(&runs, |&(scope, side, source_build)| {
        let usage = FunctionUsage::of(scope, pairing.program(side), progress)?;
        Ok(UsedRun { scope: scope.clone(), side, source_build, usage })
    })
}
