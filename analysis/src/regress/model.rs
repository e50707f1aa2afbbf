//! All that the passing runs teach.
//!
//! The base says what to expect. The new version's passing runs take from that whatever they violate
//! themselves, and stand in for the base where it has nothing to say.

use ttd_symbols::QuantityKind;

use super::automaton::{Automaton, TraceLearner};
use super::observe::{Observation, PointObserver};
use super::plan::MonitoringPlan;
use super::properties::{Earlier, Property, ValueSummary};
use super::relations::{PairSummary, Relation};
use super::support::Support;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceBuild {
    Base = 0,
    New = 1,
}

/// A function's automaton over the statements that both versions have, and that over all of the new.
pub const SHARED: usize = 0;
pub const WHOLE: usize = 1;

pub struct Model<'a> {
    pub plan: &'a MonitoringPlan,
    /// One for each build.
    terms: Vec<[ValueSummary; 2]>,
    pairs: Vec<[PairSummary; 2]>,
    pub automata: Vec<[Automaton; 2]>,
    runs: u32,
}

/// What is expected of one term or pair, the weakest first.
pub struct Expectations<T> {
    pub all: Vec<(T, Support)>,
    pub source_build: SourceBuild,
}

impl<'a> Model<'a> {
    pub fn new(plan: &'a MonitoringPlan) -> Self {
        Self {
            plan,
            terms: vec![Default::default(); plan.terms.len()],
            pairs: vec![Default::default(); plan.pairs.len()],
            automata: plan.functions.iter().map(|_| Default::default()).collect(),
            runs: 0,
        }
    }

    /// For one run.
    pub fn model_learner(&mut self, source_build: SourceBuild) -> ModelLearner<'_, 'a> {
        self.runs += 1;
        ModelLearner { history: LatestValues::new(self.plan), model: self, source_build }
    }

    /// Which of its function's automata a point is a symbol of.
    pub fn alphabets(&self, point: usize) -> [bool; 2] {
        let point = &self.plan.points[point];
        [!point.is_new, self.plan.functions[point.function].has_new_code]
    }

    pub fn of_term(&self, index: usize) -> Expectations<Property> {
        let (term, [base, new]) = (&self.plan.terms[index], &self.terms[index]);
        // The base has usually run the failing input too. The new version's passing runs have not, so
        // there a particular number is most likely a part of their input, unless it is well borne out.
        let (source_build, mut all) = match base.samples {
            0 => (SourceBuild::New, new.properties(&term.kind, 2)),
            _ => (SourceBuild::Base, base.properties(&term.kind, 1)),
        };
        let is_particular = |it: &Property| match it {
            Property::AtLeast(bound) | Property::AtMost(bound) => *bound != 0,
            Property::OneOf(values) => {
                values.len() > 1 && !matches!(term.kind, QuantityKind::Choice(_))
            }
            _ => false,
        };
        all.retain(|(property, support)| {
            source_build == SourceBuild::Base || support.is_firm || !is_particular(property)
        });
        all.retain(|(property, _)| !term.is_original && new.upholds(&term.kind, property));
        Expectations { all, source_build }
    }

    pub fn of_pair(&self, index: usize) -> Expectations<Relation> {
        let (terms, summaries) = (self.plan.pairs[index], &self.pairs[index]);
        let source_build =
            if summaries[0].samples == 0 { SourceBuild::New } else { SourceBuild::Base };
        let mut all = summaries[source_build as usize].relations(&self.plan.terms[terms[0]].kind);
        let is_obvious =
            terms.iter().all(|&term| self.terms[term][source_build as usize].is_constant())
                && self.plan.terms[terms[0]].kind != QuantityKind::Pointer;
        all.retain(|(relation, _)| !is_obvious && summaries[1].upholds(relation));
        Expectations { all, source_build }
    }
}

/// The latest value of each term in one run, with its call.
pub struct LatestValues(Vec<Option<(u64, i128)>>);

impl LatestValues {
    pub fn new(plan: &MonitoringPlan) -> Self {
        Self(vec![None; plan.terms.len()])
    }

    pub fn earlier(&self, term: usize, call: u64) -> Earlier {
        [self.0[term].filter(|it| it.0 == call).map(|it| it.1), self.0[term].map(|it| it.1)]
    }

    pub fn note(&mut self, observation: &Observation<'_>) {
        for (column, value) in observation.visit.columns.iter().zip(observation.values) {
            self.0[column.term] = value.map(|it| (observation.call, it)).or(self.0[column.term]);
        }
    }
}

pub struct ModelLearner<'a, 'plan> {
    model: &'a mut Model<'plan>,
    source_build: SourceBuild,
    history: LatestValues,
}

impl PointObserver for ModelLearner<'_, '_> {
    /// The function, and the call's way through its automata.
    type Call = (usize, [TraceLearner; 2]);

    fn see(&mut self, (function, learners): &mut Self::Call, observation: &Observation<'_>) {
        let (Observation { visit, values, call, .. }, source_build) =
            (observation, self.source_build as usize);
        let (plan, run) = (self.model.plan, self.model.runs);
        let earlier = |column: usize| self.history.earlier(visit.columns[column].term, *call);
        for (index, column) in visit.columns.iter().enumerate() {
            if let Some(value) = values[index] {
                self.model.terms[column.term][source_build].add(
                    &plan.terms[column.term].kind,
                    value,
                    earlier(index),
                    run,
                );
            }
        }
        for &(pair, columns) in &visit.pairs {
            if let [Some(first), Some(second)] = columns.map(|it| values[it])
                && columns.iter().any(|&it| earlier(it)[0] != values[it])
            {
                self.model.pairs[pair][source_build].add([first, second]);
            }
        }
        self.history.note(observation);
        *function = plan.points[visit.point].function;
        let [is_shared, is_whole] = self.model.alphabets(visit.point);
        for (which, applies) in
            [(SHARED, is_shared), (WHOLE, is_whole && self.source_build == SourceBuild::New)]
        {
            if applies {
                self.model.automata[*function][which].learn(
                    &mut learners[which],
                    Some(visit.point),
                    source_build,
                );
            }
        }
    }

    fn end(&mut self, (function, mut learners): Self::Call) {
        for (automaton, learner) in self.model.automata[function].iter_mut().zip(&mut learners) {
            automaton.learn(learner, None, self.source_build as usize);
        }
    }
}
