//! Finds numbers that a line read in the failing run, and never came near in a passing one.
//!
//! Much in any run is unlike every other run. So each passing run is also held against the rest of
//! them, and a number that is odd in those too counts for less.

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::session::{Number, NumberProbe, Session};
use ttd_trace_format::Position;

use super::Gatherer;
use super::reason::OddValue;
use super::spectrum::{Formula, Tally};
use crate::Error;
use crate::code::source_line::{self, Globals};
use crate::compare::neighbours::CountedRun;
use crate::paths::marks::StatementSite;
use crate::runs::parallel;
use crate::runs::side::Side;

/// A line that ran more often than this, in any run, is not looked at.
const MOST_HITS: u64 = 256;
const MOST_LINES: usize = 2000;
const MOST_RUNS: usize = 16;
/// With at most this many values between them, passing runs are taken to have a set, not a range.
const SMALL_SET: usize = 3;
const MOST_USUAL: usize = 4;

pub struct UnusualValue {
    /// The statement, by its index in the failing run's table of counts.
    pub line: usize,
    /// Where the line first read the odd value.
    pub position: Position,
    tally: Tally,
    /// How many passing runs had a value there.
    precedents: usize,
    pub odd: OddValue,
    /// The commonest few that passing runs had there, as bits and as text.
    pub usual: Vec<(u128, String)>,
}

impl UnusualValue {
    /// The fewer runs that there were to compare with, the likelier a new value is anyway.
    pub fn strength(&self, formula: Formula) -> f64 {
        self.tally.score(formula) * self.precedents as f64 / (self.precedents + 1) as f64
    }
}

/// For each number probe and expression, every value and where it was first seen.
type Seen = Vec<Vec<Vec<(u128, Position)>>>;

/// `lines` are the statements to look at, the likeliest first.
pub fn unusual_values(
    gatherer: &Gatherer<'_>,
    session: &mut Session,
    lines: &[usize],
) -> Result<Vec<UnusualValue>, Error> {
    let alike = gatherer
        .counted_runs
        .iter()
        .filter(|it| it.is_same_build() && gatherer.is_worth_replaying(it));
    let (failing, passing): (Vec<_>, Vec<_>) = alike.partition(|it| it.peer.has_failed);
    let kept = [failing, passing].map(|runs| runs.into_iter().take(MOST_RUNS));
    let runs: Vec<&CountedRun> = kept.into_iter().flatten().collect();
    let (lines, number_probes): (Vec<usize>, Vec<NumberProbe>) =
        number_probes(gatherer, session, &runs, lines).into_iter().unzip();
    if number_probes.is_empty() {
        return Ok(Vec::new());
    }
    let mut seen = vec![sample(session, &number_probes)?];
    seen.extend(parallel::map(&runs[1..], |run| sample(&mut gatherer.open(run)?, &number_probes))?);
    let mut unusual_values = Vec::new();
    for (index, (number_probe, line)) in number_probes.iter().zip(lines).enumerate() {
        for (column, number) in number_probe.expressions.iter().enumerate() {
            let values: Vec<_> = seen.iter().map(|run| &run[index][column][..]).collect();
            unusual_values.extend(unusual(&runs, number, &values, line));
        }
    }
    Ok(unusual_values)
}

fn number_probes(
    gatherer: &Gatherer<'_>,
    session: &Session,
    runs: &[&CountedRun],
    lines: &[usize],
) -> Vec<(usize, NumberProbe)> {
    let failing = &gatherer.counted_runs[0];
    let globals = Globals::of(failing.peer.pairing.program(Side::Failing));
    let number_probe = |&line: &usize| {
        let (site, at) =
            (&failing.execution_counts.executed[line], failing.execution_counts.first[line]);
        let mut precedents = 0;
        for run in runs {
            let Some(&theirs) = run.coverage.indexes.get(&site.statement) else { continue };
            // The probe goes at one address in every run, and a library may have moved.
            let bias = |at: Position, site: &StatementSite| at.pc.0.wrapping_sub(site.address.0);
            let has_moved =
                bias(run.execution_counts.first[theirs], &run.execution_counts.executed[theirs])
                    != bias(at, site);
            if run.execution_counts.hits[theirs] > MOST_HITS || has_moved {
                return None;
            }
            precedents += usize::from(!run.peer.has_failed);
        }
        // Parameters are not yet in place at a function's first instruction.
        let is_entry =
            || site.binary.function_around(site.address).is_some_and(|it| it.start == site.address);
        if precedents < 2 || at.image != failing.peer.scope.focus || is_entry() {
            return None;
        }
        let locals = session.replay().local_names(at);
        let exists = |name: &str| locals.iter().any(|it| it == name) || globals.contains(name);
        let names = source_line::values_read(&gatherer.text(line)?, exists);
        let expressions: Vec<Number> =
            names.iter().filter_map(|name| session.replay().number(at, name)).collect();
        (!expressions.is_empty()).then_some((at.pc, (line, NumberProbe { at, expressions })))
    };
    let mut taken = FxHashSet::default();
    let number_probes = lines.iter().take(MOST_LINES).filter_map(number_probe);
    number_probes
        .filter(|(pc, _)| taken.insert(*pc))
        .map(|(_, number_probe)| number_probe)
        .collect()
}

fn sample(session: &mut Session, number_probes: &[NumberProbe]) -> Result<Seen, Error> {
    let mut seen: Seen =
        number_probes.iter().map(|it| vec![Vec::new(); it.expressions.len()]).collect();
    session.replay_mut().sample(number_probes, |number_probe, position, values| {
        for (known, value) in seen[number_probe].iter_mut().zip(values) {
            let is_new = |bits: &u128| known.iter().all(|(other, _)| other != bits);
            let value = value.filter(|bits| known.len() <= MOST_HITS as usize && is_new(bits));
            known.extend(value.map(|bits| (bits, position)));
        }
    })?;
    Ok(seen)
}

/// The values that some runs had, as a set or as a range.
enum Usual<'a> {
    Set(Vec<&'a Shown>),
    Range([&'a Shown; 2]),
}

/// A value as it prints, and as a number if it is one that has a size.
struct Shown {
    text: String,
    magnitude: Option<f64>,
}

impl<'a> Usual<'a> {
    fn of(values: impl Iterator<Item = &'a Shown>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(|a, b| {
            a.magnitude
                .unwrap_or(0.0)
                .total_cmp(&b.magnitude.unwrap_or(0.0))
                .then(a.text.cmp(&b.text))
        });
        values.dedup_by_key(|value| &value.text);
        match values[..] {
            [least, .., greatest]
                if values.len() > SMALL_SET && values.iter().all(|it| it.magnitude.is_some()) =>
            {
                Self::Range([least, greatest])
            }
            _ => Self::Set(values),
        }
    }

    fn admits(&self, value: &Shown) -> bool {
        match self {
            Self::Set(values) => values.iter().any(|it| it.text == value.text),
            Self::Range([least, greatest]) => {
                (least.magnitude..=greatest.magnitude).contains(&value.magnitude)
            }
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Set(values) if values.len() > 2 * SMALL_SET => "other values".into(),
            Self::Set(values) => Vec::from_iter(values.iter().map(|it| &*it.text)).join(" or "),
            Self::Range([least, greatest]) => format!("{} to {}", least.text, greatest.text),
        }
    }
}

fn unusual(
    runs: &[&CountedRun],
    number: &Number,
    values: &[&[(u128, Position)]],
    line: usize,
) -> Option<UnusualValue> {
    let of_passing = |except: usize| {
        let others =
            (0..runs.len()).filter(move |&run| run != except && !runs[run].peer.has_failed);
        others.map(|run| values[run]).filter(|seen| !seen.is_empty())
    };
    let is_known = |seen: &(u128, Position)| of_passing(0).flatten().any(|it| it.0 == seen.0);
    let precedents = of_passing(0).count();
    if precedents < 2 || values[0].iter().all(is_known) {
        return None;
    }
    let all = values.iter().copied().flatten();
    let mut texts = FxHashMap::default();
    for &(bits, _) in all {
        texts.entry(bits).or_insert_with(|| Shown {
            text: number.print(bits),
            magnitude: number.magnitude(bits),
        });
    }
    let usual = |run| Usual::of(of_passing(run).flatten().map(|(bits, _)| &texts[bits]));
    let odd = |run: usize| {
        let usual = usual(run);
        values[run].iter().find(|(bits, _)| !usual.admits(&texts[bits]))
    };
    let (bits, position) = *odd(0)?;
    let (name, value) = (&number.text, &texts[&bits].text);
    let mut counts = std::collections::BTreeMap::<u128, usize>::new();
    of_passing(0).flatten().for_each(|(bits, _)| *counts.entry(*bits).or_default() += 1);
    let mut commonest = Vec::from_iter(counts);
    commonest.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    Some(UnusualValue {
        line,
        position,
        tally: Tally::of(runs.iter().copied(), |run| odd(run).is_some()),
        precedents,
        usual: commonest
            .iter()
            .take(MOST_USUAL)
            .map(|it| (it.0, texts[&it.0].text.clone()))
            .collect(),
        odd: OddValue { name: name.clone(), value: value.to_string(), usual: usual(0).describe() },
    })
}
