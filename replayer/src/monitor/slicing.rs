//! Matches a pattern against each slice of a stream of events.
//!
//! An event binds some of the parameters. The *slice* of a binding is the events whose own binding
//! is a part of it, and a match is a suffix of a slice. It is reported at its last event, under the
//! union of what its events bind.
//!
//! Keeping a state for every slice would cost the product of the parameters' values. So only
//! *attempts* are kept: matches that have begun, under what they have bound so far. An event that
//! binds nothing new advances an attempt or ends it. One that binds more leaves the attempt as it
//! is, and advances a copy, provided that the larger slice has had no other event since the attempt
//! began.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pattern::{LabelIndex, PatternAutomaton, StateSet, members};

pub const MOST_PARAMETERS: usize = Domain::BITS as usize;
/// Of a longer match, only the first events and the last are kept.
const LONGEST_TRAIL: u64 = 64;

/// For each parameter, its value if it has one.
pub type Binding = Rc<[Option<u128>]>;
/// One bit for each parameter that is bound.
pub type Domain = u16;

fn domain_of(binding: &Binding) -> Domain {
    binding.iter().enumerate().map(|(at, value)| Domain::from(value.is_some()) << at).sum()
}

fn is_within(part: Domain, whole: Domain) -> bool {
    part & !whole == 0
}

fn restrict(binding: &Binding, domain: Domain) -> Binding {
    if is_within(domain_of(binding), domain) {
        return binding.clone();
    }
    binding.iter().enumerate().map(|(at, value)| value.filter(|_| domain >> at & 1 == 1)).collect()
}

/// The events of an attempt, last first. Copies of an attempt share them.
struct EventChain<T> {
    event: T,
    before: Option<Rc<EventChain<T>>>,
    /// Counts the events that were dropped too.
    length: u64,
}

struct PartialMatch<T> {
    state: usize,
    /// The time of its first event, or 0 if it is anchored.
    began: u64,
    chain: Option<Rc<EventChain<T>>>,
}

pub struct CompletedMatch<T> {
    pub binding: Binding,
    pub events: Vec<T>,
    /// How many more there were before the last.
    pub omitted: u64,
}

pub struct Slicer<T> {
    automaton: PatternAutomaton,
    /// What the different events bind.
    event_domains: Vec<Domain>,
    time: u64,
    attempts: FxHashMap<Binding, Vec<PartialMatch<T>>>,
    attempt_domains: Vec<Domain>,
    /// The keys of `attempts`, by their domain and by each part of them that an event can bind.
    by_part: FxHashMap<(Domain, Binding), FxHashSet<Binding>>,
    /// When an event last had exactly this binding. `None` if no attempt can ever bind more.
    last_seen: Option<FxHashMap<Binding, u64>>,
}

impl<T: Clone> Slicer<T> {
    pub fn new(
        automaton: PatternAutomaton,
        parameters: usize,
        mut event_domains: Vec<Domain>,
    ) -> Self {
        event_domains.sort_unstable();
        event_domains.dedup();
        let anchors = automaton.first & automaton.anchors;
        let mut slicer = Self {
            last_seen: (anchors != 0 || event_domains.len() > 1).then(FxHashMap::default),
            automaton,
            event_domains,
            time: 0,
            attempts: FxHashMap::default(),
            attempt_domains: Vec::new(),
            by_part: FxHashMap::default(),
        };
        for state in members(anchors) {
            slicer
                .keep(vec![None; parameters].into(), PartialMatch { state, began: 0, chain: None });
        }
        slicer
    }

    /// Takes the next event, and returns the matches that end with it.
    pub fn observe(
        &mut self,
        label: LabelIndex,
        binding: &Binding,
        event: &T,
    ) -> Vec<CompletedMatch<T>> {
        self.time += 1;
        let (domain, entered) = (domain_of(binding), self.automaton.entered_by[label.0]);
        let mut advanced = Vec::new();
        let mut advance = |binding: &Binding, states: StateSet, began, before: &Option<_>| {
            if states != 0 {
                advanced.push((binding.clone(), states, began, extend(before, event)));
            }
        };
        let mut emptied = Vec::new();
        for key in self.compatible_with(binding) {
            let Some(attempts) = self.attempts.get(&key) else { continue };
            let binds_nothing_new = is_within(domain, domain_of(&key));
            let joined: Binding = match binds_nothing_new {
                true => key.clone(),
                false => key.iter().zip(binding.iter()).map(|(old, new)| old.or(*new)).collect(),
            };
            let disturbed =
                if binds_nothing_new { None } else { self.last_event_beyond(&key, &joined) };
            for attempt in attempts.iter().filter(|attempt| disturbed < Some(attempt.began)) {
                let states = self.automaton.follow[attempt.state] & entered;
                advance(&joined, states, attempt.began, &attempt.chain);
            }
            if binds_nothing_new {
                self.attempts.get_mut(&key).map(Vec::clear);
                emptied.push(key);
            }
        }
        advance(binding, self.automaton.first & entered, self.time, &None);
        if let Some(last_seen) = &mut self.last_seen {
            last_seen.insert(binding.clone(), self.time);
        }

        // Of the matches under one binding, the longest says most.
        advanced.sort_by(|a, b| (&a.0, a.2).cmp(&(&b.0, b.2)));
        let mut found: Vec<CompletedMatch<T>> = Vec::new();
        for (binding, states, began, chain) in advanced {
            if states & self.automaton.last != 0
                && found.last().is_none_or(|it| it.binding != binding)
            {
                found.push(unwind(binding.clone(), &chain));
            }
            for state in members(states) {
                self.keep(
                    binding.clone(),
                    PartialMatch { state, began, chain: Some(chain.clone()) },
                );
            }
        }
        emptied.iter().for_each(|key| self.forget_if_empty(key));
        found
    }

    /// The bindings that may have attempts, and that agree with this one wherever both have a value.
    fn compatible_with(&self, binding: &Binding) -> Vec<Binding> {
        let mut keys = Vec::new();
        for &domain in &self.attempt_domains {
            let shared = restrict(binding, domain);
            if domain_of(&shared) == domain {
                keys.push(shared);
            } else {
                keys.extend(self.by_part.get(&(domain, shared)).into_iter().flatten().cloned());
            }
        }
        keys
    }

    /// When the slice of `whole` last had an event that is not in the slice of `part`.
    fn last_event_beyond(&self, part: &Binding, whole: &Binding) -> Option<u64> {
        let (last_seen, bound, all) = (self.last_seen.as_ref()?, domain_of(part), domain_of(whole));
        let beyond = |domain: &&Domain| is_within(**domain, all) && !is_within(**domain, bound);
        let domains = self.event_domains.iter().filter(beyond);
        domains.filter_map(|&domain| last_seen.get(&restrict(whole, domain)).copied()).max()
    }

    fn parts_of(&self, key: &Binding) -> Vec<(Domain, Binding)> {
        let domain = domain_of(key);
        let partial = self.event_domains.iter().filter(|&&event| !is_within(domain, event));
        partial.map(|&event| (domain, restrict(key, event))).collect()
    }

    fn keep(&mut self, key: Binding, attempt: PartialMatch<T>) {
        if self.automaton.follow[attempt.state] == 0 {
            return;
        }
        let domain = domain_of(&key);
        if !self.attempts.contains_key(&key) {
            if !self.attempt_domains.contains(&domain) {
                self.attempt_domains.push(domain);
            }
            for part in self.parts_of(&key) {
                self.by_part.entry(part).or_default().insert(key.clone());
            }
        }
        // Two attempts in one state have the same future, except that the younger is more likely
        // to be allowed to bind more. If that cannot happen, the older has more to tell.
        let can_bind_more = self.event_domains.iter().any(|&event| !is_within(event, domain));
        let attempts = self.attempts.entry(key).or_insert_with(|| Vec::with_capacity(1));
        match attempts.iter_mut().find(|rival| rival.state == attempt.state) {
            Some(rival) if (attempt.began > rival.began) == can_bind_more => *rival = attempt,
            Some(_) => {}
            None => attempts.push(attempt),
        }
    }

    fn forget_if_empty(&mut self, key: &Binding) {
        if !self.attempts.get(key).is_some_and(Vec::is_empty) {
            return;
        }
        self.attempts.remove(key);
        for part in self.parts_of(key) {
            if self.by_part.get_mut(&part).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.by_part.remove(&part);
            }
        }
    }
}

fn extend<T: Clone>(chain: &Option<Rc<EventChain<T>>>, event: &T) -> Rc<EventChain<T>> {
    let length = chain.as_ref().map_or(0, |chain| chain.length) + 1;
    let before = match chain {
        Some(chain) if length > LONGEST_TRAIL => chain.before.clone(),
        _ => chain.clone(),
    };
    Rc::new(EventChain { event: event.clone(), before, length })
}

fn unwind<T: Clone>(binding: Binding, chain: &Rc<EventChain<T>>) -> CompletedMatch<T> {
    let steps = std::iter::successors(Some(chain), |step| step.before.as_ref());
    let mut events: Vec<T> = steps.map(|step| step.event.clone()).collect();
    events.reverse();
    CompletedMatch { binding, omitted: chain.length - events.len() as u64, events }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const LABELS: [&str; 4] = ["a", "b", "c", "d"];

    fn slicer(pattern: &str, domains: &[Domain]) -> Slicer<usize> {
        let automaton = PatternAutomaton::parse(pattern, &LABELS.map(String::from)).expect(pattern);
        Slicer::new(automaton, 2, domains.to_vec())
    }

    /// The definition, tried on every binding and every suffix, with another engine's regexes.
    fn by_definition(whole: &regex_lite::Regex, events: &[(usize, Binding)]) -> BTreeSet<Binding> {
        let values = [None, Some(0), Some(1)];
        let mut matched = BTreeSet::new();
        for binding in values.iter().flat_map(|&x| values.map(|y| Binding::from([x, y]))) {
            let belongs =
                |event: &&(usize, Binding)| restrict(&binding, domain_of(&event.1)) == event.1;
            let slice: Vec<_> = events.iter().filter(belongs).collect();
            let ends_now = events.last().is_some_and(|last| belongs(&last));
            for start in (0..slice.len()).filter(|_| ends_now) {
                let suffix = &slice[start..];
                let bound = suffix.iter().fold(0, |all, event| all | domain_of(&event.1));
                let word: String = suffix.iter().map(|event| LABELS[event.0]).collect();
                let is_anchored_match = start == 0 && whole.is_match(&format!("S{word}"));
                if bound == domain_of(&binding) && (whole.is_match(&word) || is_anchored_match) {
                    matched.insert(binding.clone());
                }
            }
        }
        matched
    }

    #[test]
    fn agrees_with_the_definition_of_slicing() {
        let patterns = [
            "a+ b",
            "a b* c+ b",
            "(a | b) c? d",
            "(^ | a) a",
            "^ b* c",
            "(a b)+ (c | d d)",
            "a b c d",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut matches = 0;
        for pattern in patterns {
            let spelt = pattern.replace(' ', "").replace('^', "S");
            let whole = regex_lite::Regex::new(&format!("^(?:{spelt})$")).expect(pattern);
            for _ in 0..150 {
                let domains = LABELS.map(|_| random.u16(0..4));
                let (mut slicer, mut events) = (slicer(pattern, &domains), Vec::new());
                for time in 0..24 {
                    let label = random.usize(0..4);
                    let values = Binding::from([Some(random.u128(0..2)), Some(random.u128(0..2))]);
                    let binding = restrict(&values, domains[label]);
                    let found = slicer.observe(LabelIndex(label), &binding, &time);
                    events.push((label, binding));
                    let found: Vec<_> = found.into_iter().map(|found| found.binding).collect();
                    let expected = Vec::from_iter(by_definition(&whole, &events));
                    assert_eq!(found, expected, "{pattern} after {events:?}");
                    matches += found.len();
                }
            }
        }
        assert!(matches > 1000, "only {matches} matches were compared");
    }

    #[test]
    fn a_long_match_keeps_its_first_events_and_its_last() {
        let (mut slicer, binding) = (slicer("a+ b", &[1]), Binding::from([Some(7), None]));
        for time in 0..1000 {
            assert!(slicer.observe(LabelIndex(0), &binding, &time).is_empty());
        }
        let found = slicer.observe(LabelIndex(1), &binding, &1000).remove(0);
        assert_eq!(found.events, (0..63).chain([1000]).collect::<Vec<_>>());
        assert_eq!(found.omitted, 1001 - 64);
        assert!(slicer.attempts.is_empty());
    }
}
