//! Holds the failing runs against the model.
//!
//! One wrong value violates many properties, at line after line. So a visit reports only the weakest
//! for each variable, and all of one variable in one function fold into the first. So do
//! all of one field with one value.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::automaton::AutomatonCursor;
use super::model::{Expectations, LatestValues, Model, SHARED, SourceBuild, WHOLE};
use super::observe::{self, Observation, PointObserver};
use super::plan::PointRole;
use super::properties::{Property, print};
use super::relations::Relation;
use super::support::Support;
use super::{Anomaly, UsedRun, ViolatedPart};
use crate::Error;
use crate::code::statement::Place;
use crate::runs::progress::Progress;
use crate::runs::scope::RunScope;

const MOST_ANOMALIES: usize = 500;
const LONGEST_STACK: usize = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Topic {
    /// In one function.
    Variable(usize, Arc<str>),
    /// One field with one value, under whatever name and in whatever function.
    Field(String, Option<i128>),
    /// From one point to another.
    Step(Option<usize>, usize),
}

pub struct Checker<'a> {
    model: &'a Model<'a>,
    terms: Vec<Expectations<Property>>,
    pairs: Vec<Expectations<Relation>>,
    history: LatestValues,
    run: usize,
    anomalies: Vec<Anomaly>,
    /// By topic, and by whether it is firm.
    known: FxHashMap<(Topic, bool), usize>,
}

/// A call in progress.
#[derive(Default)]
pub struct CheckedCall {
    candidates: [AutomatonCursor; 2],
    /// Its latest visit violated a firm property of the base, which explains where it goes next.
    has_odd_value: bool,
    /// Its entry did, which explains all that it does.
    is_doomed: bool,
}

/// What is violated at one visit, not yet in words.
struct Violation<'a> {
    subject: &'a Arc<str>,
    /// Less is weaker.
    strength: usize,
    support: Support,
    source_build: SourceBuild,
    broken: Broken,
}

/// With the index of the expectation.
#[derive(Clone, Copy)]
enum Broken {
    Term { column: usize, index: usize },
    Pair { pair: usize, columns: [usize; 2], index: usize },
}

/// The weakest that is firm, or else the weakest of all.
fn weakest<T>(
    expectations: &Expectations<T>,
    admits: impl Fn(&T) -> bool,
) -> Option<(usize, Support)> {
    let violated = expectations.all.iter().enumerate().filter(|(_, (it, _))| !admits(it));
    violated.map(|(index, it)| (index, it.1)).min_by_key(|(index, it)| (!it.is_firm, *index))
}

impl<'a> Checker<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        Self {
            model,
            terms: (0..model.plan.terms.len()).map(|it| model.of_term(it)).collect(),
            pairs: (0..model.plan.pairs.len()).map(|it| model.of_pair(it)).collect(),
            history: LatestValues::new(model.plan),
            run: 0,
            anomalies: Vec::new(),
            known: FxHashMap::default(),
        }
    }

    pub(super) fn check(&mut self, trial: &UsedRun, progress: &Progress) -> Result<(), Error> {
        observe::replay(trial, self.model.plan, progress, self)?;
        (self.history, self.run) = (LatestValues::new(self.model.plan), self.run + 1);
        Ok(())
    }

    /// The anomalies with their stacks, and how many more there were.
    pub fn finish(
        self,
        failing: &[RunScope],
        progress: &Progress,
    ) -> Result<(Vec<Anomaly>, usize), Error> {
        let (all, mut anomalies) = (self.anomalies.len(), self.anomalies);
        anomalies.sort_by_key(|it| it.is_tentative);
        anomalies.truncate(MOST_ANOMALIES);
        let mut in_time = Vec::from_iter(&mut anomalies);
        in_time.sort_by_key(|it| (it.run, it.position));
        for of_run in in_time.chunk_by_mut(|a, b| a.run == b.run) {
            let mut session = failing[of_run[0].run].session(progress)?;
            for anomaly in of_run {
                session.seek(anomaly.position)?;
                let view = session.view()?;
                let place = |frame| Place::of_frame(frame, session.snapshot());
                anomaly.stack = view.frames().take(LONGEST_STACK).map(place).collect();
            }
        }
        Ok((anomalies, all.saturating_sub(MOST_ANOMALIES)))
    }

    /// True if it repeats an earlier one, and has been counted there.
    fn folds(&mut self, topics: impl Iterator<Item = Topic> + Clone, is_firm: bool) -> bool {
        let keys = topics.clone().flat_map(|it| [(it.clone(), true), (it, is_firm)]);
        if let Some(&earlier) = { keys }.find_map(|it| self.known.get(&it)) {
            self.anomalies[earlier].count += 1;
            return true;
        }
        self.known.extend(topics.map(|it| ((it, is_firm), self.anomalies.len())));
        false
    }

    fn report(
        &mut self,
        observation: &Observation<'_>,
        violated: ViolatedPart,
        [expected, observed]: [String; 2],
        support: Support,
        source_build: SourceBuild,
    ) {
        let points = &self.model.plan.points;
        let point = &points[observation.visit.point];
        self.anomalies.push(Anomaly {
            violated,
            run: self.run,
            position: observation.position,
            place: point.place.clone(),
            previous: observation.previous.map(|it| points[it].place.clone()),
            text: point.text.as_ref().map(Into::into),
            expected: expected.into(),
            observed: observed.into(),
            samples: support.samples,
            is_tentative: !support.is_firm,
            is_new_code: source_build == SourceBuild::New,
            count: 1,
            stack: Vec::new(),
            model: point.function,
        });
    }

    /// Among its function's.
    fn rank_of(&self, point: usize) -> usize {
        let function = &self.model.plan.functions[self.model.plan.points[point].function];
        function.points.iter().position(|it| *it == point).unwrap_or(0)
    }

    fn check_step(&mut self, call: &mut CheckedCall, observation: &Observation<'_>) {
        let (model, symbol) = (self.model, observation.visit.point);
        let (points, applies) = (&model.plan.points, model.alphabets(symbol));
        let automata = &model.automata[points[symbol].function];
        let [shared, whole] = [SHARED, WHOLE].map(|which| {
            applies[which]
                .then(|| Some((which, automata[which].check(&mut call.candidates[which], symbol)?)))
                .flatten()
        });
        let is_about_new_code = |&(which, state): &(usize, usize)| {
            let state = &automata[which].states[state];
            let expected =
                state.edges.iter().filter_map(|edge| automata[which].states[edge.to].symbol);
            expected.chain(state.symbol).chain([symbol]).any(|it| points[it].is_new)
        };
        let Some((diagram, state)) = shared.or(whole.filter(is_about_new_code)) else { return };
        let (automaton, from) = (&automata[diagram], &automata[diagram].states[state]);
        let source_build = if from.edges.iter().any(|it| it.counts[0] > 0) {
            SourceBuild::Base
        } else {
            SourceBuild::New
        };
        let samples = from.edges.iter().map(|it| it.counts[source_build as usize]).sum();
        let mut support = Support::among(samples, from.edges.len());
        support.is_firm &= !automaton.allows_elsewhere(state, symbol);
        if call.has_odd_value
            || self.folds([Topic::Step(from.symbol, symbol)].into_iter(), support.is_firm)
        {
            return;
        }
        let next = from.edges.iter().filter_map(|edge| automaton.states[edge.to].symbol);
        let next = Vec::from_iter(next.map(|it| points[it].title())).join(" or ");
        let after = from.symbol.map_or("the call".into(), |it| points[it].title());
        let words = [next, points[symbol].title()].map(|it| format!("{it} after {after}"));
        self.report(
            observation,
            ViolatedPart::Sequence { diagram, state, point: self.rank_of(symbol) },
            words,
            support,
            source_build,
        );
    }

    fn violations(
        &self,
        Observation { visit, values, call, .. }: &Observation<'_>,
    ) -> Vec<Violation<'a>> {
        let terms = &self.model.plan.terms;
        let of_column = |(column, value): (usize, &Option<i128>)| {
            let (term, value) = (visit.columns[column].term, (*value)?);
            let (earlier, expected) = (self.history.earlier(term, *call), &self.terms[term]);
            let (index, support) =
                weakest(expected, |it| it.admits(&terms[term].kind, value, earlier))?;
            let (subject, broken) = (&terms[term].subject, Broken::Term { column, index });
            Some(Violation {
                subject,
                strength: index,
                support,
                source_build: expected.source_build,
                broken,
            })
        };
        let mut found = Vec::from_iter(values.iter().enumerate().filter_map(of_column));
        for &(pair, columns) in &visit.pairs {
            let [Some(first), Some(second)] = columns.map(|it| values[it]) else { continue };
            let Some((index, support)) =
                weakest(&self.pairs[pair], |it| it.admits([first, second]))
            else {
                continue;
            };
            let subjects = self.model.plan.pairs[pair].map(|term| &terms[term].subject);
            // The blame goes to the variable that is odd by itself, if one is.
            let odd = found.iter().map(|it| it.subject).find(|it| subjects.contains(it));
            let (source_build, broken) =
                (self.pairs[pair].source_build, Broken::Pair { pair, columns, index });
            found.push(Violation {
                subject: odd.unwrap_or(subjects[0]),
                strength: usize::MAX,
                support,
                source_build,
                broken,
            });
        }
        found.sort_by_key(|it| (it.subject, !it.support.is_firm, it.strength));
        found.dedup_by_key(|it| it.subject);
        found
    }

    fn words(
        &self,
        Observation { visit, values, call, .. }: &Observation<'_>,
        broken: Broken,
    ) -> [String; 2] {
        let term = |column: usize| &self.model.plan.terms[visit.columns[column].term];
        let seen = |column: usize| {
            format!(
                "{} = {}",
                term(column).name,
                print(&term(column).kind, values[column].unwrap_or(0))
            )
        };
        match broken {
            Broken::Pair { pair, columns, index } => {
                let names = columns.map(|it| term(it).name.as_str());
                [self.pairs[pair].all[index].0.describe(names), columns.map(seen).join(", ")]
            }
            Broken::Term { column, index } => {
                let (id, kind) = (visit.columns[column].term, &term(column).kind);
                let property = &self.terms[id].all[index].0;
                let last = match property {
                    Property::NeverFalls(within) => self.history.earlier(id, *call)[*within],
                    _ => None,
                };
                let fall =
                    last.map(|it| format!(", down from {}", print(kind, it))).unwrap_or_default();
                [property.describe(kind, &term(column).name), seen(column) + &fall]
            }
        }
    }
}

impl PointObserver for Checker<'_> {
    type Call = CheckedCall;

    fn see(&mut self, call: &mut CheckedCall, observation: &Observation<'_>) {
        if call.is_doomed {
            return self.history.note(observation);
        }
        self.check_step(call, observation);
        let (plan, point) = (self.model.plan, observation.visit.point);
        call.has_odd_value = false;
        for Violation { subject, support, source_build, broken, .. } in self.violations(observation)
        {
            let is_sure = support.is_firm && source_build == SourceBuild::Base;
            call.has_odd_value |= is_sure;
            call.is_doomed |= is_sure && plan.points[point].role == PointRole::Entry;
            let field = match broken {
                Broken::Term { column, .. } => {
                    let term = &plan.terms[observation.visit.columns[column].term];
                    term.field.clone().map(|field| Topic::Field(field, observation.values[column]))
                }
                Broken::Pair { .. } => None,
            };
            let variable = Topic::Variable(plan.points[point].function, subject.clone());
            if !self.folds([variable].into_iter().chain(field), support.is_firm) {
                let violated = ViolatedPart::Value { point: self.rank_of(point) };
                self.report(
                    observation,
                    violated,
                    self.words(observation, broken),
                    support,
                    source_build,
                );
            }
        }
        self.history.note(observation);
    }
}
