//! The models in words and states, for a person to read.

use ttd_text::Untrusted;

use super::automaton::Automaton;
use super::model::{Expectations, Model, SourceBuild};
use crate::code::statement::Place;

pub struct FunctionModel {
    pub name: Untrusted,
    /// Its entry, its lines in order, and its exit.
    pub points: Vec<PointModel>,
    /// Over the statements that both versions share; then, if the function has new ones, over all of
    /// the new version's.
    pub diagrams: Vec<Diagram>,
}

pub struct PointModel {
    /// Such as `line 12` or `the entry`.
    pub title: String,
    pub place: Place,
    pub text: Option<Untrusted>,
    pub properties: Vec<HeldProperty>,
}

/// A property that every passing run had.
pub struct HeldProperty {
    pub text: Untrusted,
    pub samples: u64,
    pub is_tentative: bool,
    pub is_new_code: bool,
}

pub struct Diagram {
    /// Each one's point. The first is the start, which has none.
    pub states: Vec<Option<usize>>,
    pub transitions: Vec<Transition>,
}

pub struct Transition {
    pub from: usize,
    pub to: usize,
    /// How often passing runs took it.
    pub count: u64,
}

fn held<T>(
    expectations: Expectations<T>,
    describe: impl Fn(&T) -> String,
) -> impl Iterator<Item = HeldProperty> {
    let is_new_code = expectations.source_build == SourceBuild::New;
    expectations.all.into_iter().map(move |(it, support)| HeldProperty {
        text: describe(&it).into(),
        samples: support.samples,
        is_tentative: !support.is_firm,
        is_new_code,
    })
}

pub fn of(model: &Model<'_>) -> Vec<FunctionModel> {
    let plan = model.plan;
    let point_model = |&index: &usize| {
        let point = &plan.points[index];
        let of_terms = point.terms.iter().flat_map(|&it| {
            let term = &plan.terms[it];
            held(model.of_term(it), |property| property.describe(&term.kind, &term.name))
        });
        let of_pairs = point.pairs.iter().flat_map(|&it| {
            let names = plan.pairs[it].map(|term| plan.terms[term].name.as_str());
            held(model.of_pair(it), move |relation| relation.describe(names))
        });
        let (title, properties) = (point.title(), of_terms.chain(of_pairs).collect());
        PointModel {
            title,
            place: point.place.clone(),
            text: point.text.as_ref().map(Into::into),
            properties,
        }
    };
    let functions = plan.functions.iter().zip(&model.automata).map(|(function, automata)| {
        let automata = automata.iter().take(1 + usize::from(function.has_new_code));
        FunctionModel {
            name: function.name.as_str().into(),
            points: function.points.iter().map(point_model).collect(),
            diagrams: automata.map(|it| diagram(it, &function.points)).collect(),
        }
    });
    functions.collect()
}

fn diagram(automaton: &Automaton, points: &[usize]) -> Diagram {
    let states = automaton.states.iter();
    let transitions = states.clone().enumerate().flat_map(|(from, state)| {
        state.edges.iter().map(move |edge| Transition {
            from,
            to: edge.to,
            count: edge.counts.iter().sum(),
        })
    });
    Diagram {
        states: states
            .map(|state| points.iter().position(|it| Some(*it) == state.symbol))
            .collect(),
        transitions: transitions.collect(),
    }
}
