//! The orders in which a function's statements ran, learnt one step at a time as kBehavior does it.
//!
//! A trace follows the automaton as far as it can. Where it leaves, it is joined to a state from
//! which its next `k` steps are already accepted, or else gets a new state. Here `k` is 2. Steps are
//! only ever added, so every trace that was learnt stays accepted.

use rustc_hash::FxHashMap;

/// The state before the first symbol.
pub const START: usize = 0;

#[derive(Clone, Copy)]
pub struct Edge {
    pub to: usize,
    /// How often each build took it.
    pub counts: [u64; 2],
}

#[derive(Default)]
pub struct AutomatonState {
    /// The symbol of every edge that leads here.
    pub symbol: Option<usize>,
    pub edges: Vec<Edge>,
}

pub struct Automaton {
    pub states: Vec<AutomatonState>,
    by_symbol: FxHashMap<usize, Vec<usize>>,
}

/// A trace that is being learnt. Its latest symbol waits until the next is known.
#[derive(Default)]
pub struct TraceLearner {
    state: usize,
    waiting: Option<usize>,
}

/// A trace that is being checked.
#[derive(Default)]
pub struct AutomatonCursor {
    latest: Option<usize>,
    /// `None` after a step that was refused, when any state of the latest symbol may be meant.
    state: Option<usize>,
}

impl Default for Automaton {
    fn default() -> Self {
        Self { states: vec![AutomatonState::default()], by_symbol: FxHashMap::default() }
    }
}

impl Automaton {
    fn edge(&self, from: usize, symbol: usize) -> Option<usize> {
        self.states[from].edges.iter().position(|edge| self.states[edge.to].symbol == Some(symbol))
    }

    fn states_of(&self, symbol: Option<usize>) -> &[usize] {
        symbol.map_or(&[START], |it| self.by_symbol.get(&it).map_or(&[], Vec::as_slice))
    }

    /// With `None`, the trace ends. A symbol that repeats at once counts once.
    pub fn learn(&mut self, learner: &mut TraceLearner, next: Option<usize>, source_build: usize) {
        let Some(symbol) =
            std::mem::replace(&mut learner.waiting, next).filter(|it| Some(*it) != next)
        else {
            return;
        };
        let index = self.edge(learner.state, symbol).unwrap_or_else(|| {
            let goes_on = |state: &usize| next.is_none_or(|next| self.edge(*state, next).is_some());
            let to =
                self.states_of(Some(symbol)).iter().copied().find(goes_on).unwrap_or_else(|| {
                    self.by_symbol.entry(symbol).or_default().push(self.states.len());
                    self.states.push(AutomatonState { symbol: Some(symbol), edges: Vec::new() });
                    self.states.len() - 1
                });
            self.states[learner.state].edges.push(Edge { to, counts: [0; 2] });
            self.states[learner.state].edges.len() - 1
        });
        let edge = &mut self.states[learner.state].edges[index];
        edge.counts[source_build] += 1;
        learner.state = edge.to;
    }

    /// Takes a step. If that is refused, returns the state that refused it.
    pub fn check(&self, candidate: &mut AutomatonCursor, symbol: usize) -> Option<usize> {
        let latest = candidate.latest.replace(symbol);
        if latest == Some(symbol) {
            return None;
        }
        let exact = candidate.state.take();
        let from = if exact.is_some() { exact.as_slice() } else { self.states_of(latest) };
        let mut ends =
            from.iter().filter_map(|&it| Some(self.states[it].edges[self.edge(it, symbol)?].to));
        let Some(end) = ends.next() else {
            return from.iter().copied().find(|&it| !self.states[it].edges.is_empty());
        };
        candidate.state = ends.all(|other| other == end).then_some(end);
        None
    }

    /// Whether `symbol` follows that of `state` in some other context.
    pub fn allows_elsewhere(&self, state: usize, symbol: usize) -> bool {
        self.states_of(self.states[state].symbol).iter().any(|&it| self.edge(it, symbol).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taught(traces: &[impl AsRef<[u8]>]) -> Automaton {
        let mut automaton = Automaton::default();
        for trace in traces {
            let (mut learner, symbols) =
                (TraceLearner::default(), trace.as_ref().iter().map(|&it| Some(it.into())));
            symbols.chain([None]).for_each(|next| automaton.learn(&mut learner, next, 0));
        }
        automaton
    }

    /// The symbols at which it is refused.
    fn refusals(automaton: &Automaton, trace: &[u8]) -> String {
        let mut candidate = AutomatonCursor::default();
        let refused =
            trace.iter().filter(|&&it| automaton.check(&mut candidate, it.into()).is_some());
        refused.map(|&it| char::from(it)).collect()
    }

    #[test]
    fn a_repeated_stretch_becomes_a_loop() {
        let automaton = taught(&["abcbcbd"]);
        assert_eq!(refusals(&automaton, b"abcbcbcbcbcbd"), "");
        assert_eq!(refusals(&automaton, b"abcbcd"), "d");
    }

    #[test]
    fn a_statement_keeps_apart_the_ways_into_it() {
        let automaton = taught(&["abxcz", "adxez"]);
        assert_eq!(refusals(&automaton, b"abxez"), "e");
    }

    #[test]
    fn unknown_statements_are_one_anomaly() {
        assert_eq!(refusals(&taught(&["abcd"]), b"abxyzcd"), "x");
    }

    #[test]
    fn whatever_was_taught_is_accepted() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..200 {
            let mut trace =
                || Vec::from_iter((0..random.usize(1..30)).map(|_| random.u8(b'a'..b'g')));
            let traces = [trace(), trace(), trace(), trace()];
            let automaton = taught(&traces);
            assert!(traces.iter().all(|it| refusals(&automaton, it).is_empty()), "{traces:?}");
        }
    }
}
