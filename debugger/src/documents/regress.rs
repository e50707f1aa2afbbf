//! `ttd regress`: what the new version's failing runs do that the base's passing runs never did.

use schemars::JsonSchema;
use serde::Serialize;
use ttd_analysis::regress::{self, FunctionModel, Regression};
use ttd_text::Untrusted;
use ttd_trace_format::Position;

use super::fields::untrusted;
use super::{AsText, Location};

/// Where failing runs broke a model of the passing ones.
#[derive(Serialize, JsonSchema)]
pub struct Anomalies {
    /// The functions that differ between the versions.
    pub changed: Vec<Untrusted>,
    pub monitored: Vec<Untrusted>,
    /// The names of the failing runs.
    pub failing: Vec<Untrusted>,
    pub passing_runs: PassingRuns,
    pub anomalies: Vec<Anomaly>,
    /// How many more anomalies were found and not kept.
    pub omitted: usize,
    /// Those that `--model` asked for.
    pub models: Vec<Model>,
    pub notes: Vec<Untrusted>,
}

#[derive(Serialize, JsonSchema)]
pub struct PassingRuns {
    pub base: usize,
    pub new: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Anomaly {
    /// `value` or `sequence`.
    pub kind: &'static str,
    #[serde(flatten)]
    pub location: Location,
    /// The text of the line.
    pub text: Option<Untrusted>,
    /// The run that `position` is in.
    pub trace: Untrusted,
    pub position: AsText<Position>,
    pub expected: Untrusted,
    pub observed: Untrusted,
    /// Whether the model rests on too few samples to be firm.
    pub tentative: bool,
    pub samples: u64,
    pub new_code: bool,
    /// How many times it happened.
    pub count: u64,
    /// The statement that ran before it.
    pub previous: Option<Location>,
    pub stack: Vec<Location>,
}

#[derive(Serialize, JsonSchema)]
pub struct Model {
    pub function: Untrusted,
    pub points: Vec<Point>,
    pub automata: Vec<Automaton>,
}

#[derive(Serialize, JsonSchema)]
pub struct Point {
    pub point: Untrusted,
    pub file: Option<Untrusted>,
    pub line: Option<u32>,
    pub properties: Vec<Property>,
}

/// Something that held whenever a passing run was at a point.
#[derive(Serialize, JsonSchema)]
pub struct Property {
    pub property: Untrusted,
    pub samples: u64,
    pub tentative: bool,
    pub new_code: bool,
}

/// The orders in which passing runs went through the points.
#[derive(Serialize, JsonSchema)]
pub struct Automaton {
    /// For each state, an index into `points`, or null.
    pub states: Vec<Option<usize>>,
    pub transitions: Vec<Transition>,
}

#[derive(Serialize, JsonSchema)]
pub struct Transition {
    pub from: usize,
    pub to: usize,
    pub count: u64,
}

impl Anomalies {
    pub fn of(regression: &Regression, models: &[&FunctionModel]) -> Self {
        let anomaly = |it: &regress::Anomaly| Anomaly {
            kind: it.kind(),
            location: (&it.place).into(),
            text: it.text.clone(),
            trace: regression.failing[it.run].name().into(),
            position: AsText(it.position),
            expected: it.expected.clone(),
            observed: it.observed.clone(),
            tentative: it.is_tentative,
            samples: it.samples,
            new_code: it.is_new_code,
            count: it.count,
            previous: it.previous.as_ref().map(Into::into),
            stack: it.stack.iter().map(Into::into).collect(),
        };
        let [base, new] = regression.passing;
        Self {
            changed: regression.changed.clone(),
            monitored: regression.monitored.clone(),
            failing: untrusted(regression.failing.iter().map(|run| run.name())),
            passing_runs: PassingRuns { base, new },
            anomalies: regression.anomalies.iter().map(anomaly).collect(),
            omitted: regression.omitted,
            models: models.iter().copied().map(Model::of).collect(),
            notes: untrusted(&regression.notes),
        }
    }
}

impl Model {
    fn of(model: &FunctionModel) -> Self {
        let points = model.points.iter().map(|point| {
            let properties = point.properties.iter().map(|it| Property {
                property: it.text.clone(),
                samples: it.samples,
                tentative: it.is_tentative,
                new_code: it.is_new_code,
            });
            let Location { file, line, .. } = (&point.place).into();
            Point {
                point: point.title.as_str().into(),
                file,
                line,
                properties: properties.collect(),
            }
        });
        let automata = model.diagrams.iter().map(|diagram| {
            let transitions = diagram.transitions.iter();
            let transitions =
                transitions.map(|it| Transition { from: it.from, to: it.to, count: it.count });
            Automaton { states: diagram.states.clone(), transitions: transitions.collect() }
        });
        Self {
            function: model.name.clone(),
            points: points.collect(),
            automata: automata.collect(),
        }
    }
}
