//! What was always true of a number, in the manner of Daikon.
//!
//! A summary has a fixed size, however many samples it has seen. The properties that it implies are
//! listed from the weakest, each with the chance that so many samples would agree with it by luck.

use std::cmp::Ordering;

use ttd_symbols::QuantityKind;

use super::support::Support;

const SMALL_SET: usize = 3;
const NOT_A_NUMBER: i128 = i64::MAX as i128;
const INFINITY: i128 = f64::INFINITY.to_bits() as i128;

/// An integer that has the same sign as the float, and sorts as it does.
pub fn ordinal_of(float: f64) -> i128 {
    let magnitude = i128::from(float.abs().to_bits());
    match float {
        _ if float.is_nan() => NOT_A_NUMBER,
        ..0.0 => -magnitude,
        _ => magnitude,
    }
}

pub fn print(kind: &QuantityKind, value: i128) -> String {
    match kind {
        QuantityKind::Integer => value.to_string(),
        QuantityKind::Float => {
            format!("{:?}", f64::from_bits(value.unsigned_abs() as u64).copysign(value as f64))
        }
        QuantityKind::Pointer if value == 0 => "NULL".into(),
        QuantityKind::Pointer => format!("{value:#x}"),
        QuantityKind::Choice(names) => names
            .iter()
            .find(|it| it.0 == value)
            .map_or_else(|| value.to_string(), |it| it.1.clone()),
    }
}

/// The values that a term had at its last visit: in the same call, and in the same run.
pub type Earlier = [Option<i128>; 2];

#[derive(Clone, Debug, PartialEq)]
pub enum Property {
    IsNumber,
    IsFinite,
    AtLeast(i128),
    AtMost(i128),
    Positive,
    Negative,
    NonZero,
    /// By the index into [`Earlier`].
    NeverFalls(usize),
    OneOf(Vec<i128>),
}

impl Property {
    pub fn admits(&self, kind: &QuantityKind, value: i128, earlier: Earlier) -> bool {
        let is_number = *kind != QuantityKind::Float || value != NOT_A_NUMBER;
        match self {
            Self::IsNumber => is_number,
            Self::IsFinite => value.abs() < INFINITY,
            Self::AtLeast(least) => value >= *least,
            Self::AtMost(most) => value <= *most,
            Self::Positive => value > 0,
            Self::Negative => value < 0,
            Self::NonZero => value != 0,
            Self::NeverFalls(within) => earlier[*within].is_none_or(|last| value >= last),
            Self::OneOf(values) => values.contains(&value),
        }
    }

    pub fn describe(&self, kind: &QuantityKind, name: &str) -> String {
        let text = |value: &i128| print(kind, *value);
        match self {
            Self::IsNumber => format!("{name} is not NaN"),
            Self::IsFinite => format!("{name} is finite"),
            Self::AtLeast(least) => format!("{name} >= {}", text(least)),
            Self::AtMost(most) => format!("{name} <= {}", text(most)),
            Self::Positive => format!("{name} > 0"),
            Self::Negative => format!("{name} < 0"),
            Self::NonZero => format!("{name} != {}", text(&0)),
            Self::NeverFalls(0) => format!("{name} never falls within a call"),
            Self::NeverFalls(_) => format!("{name} never falls"),
            Self::OneOf(values) if values.len() == 1 => format!("{name} == {}", text(&values[0])),
            Self::OneOf(values) => {
                format!("{name} is one of {}", Vec::from_iter(values.iter().map(text)).join(", "))
            }
        }
    }
}

/// How often one value was seen.
#[derive(Clone, Copy, Debug)]
struct ValueTally {
    value: i128,
    samples: u64,
    runs: u32,
    last_run: u32,
}

impl ValueTally {
    fn new(value: i128, run: u32) -> Self {
        Self { value, samples: 1, runs: 1, last_run: run }
    }

    fn count(&mut self, run: u32) {
        self.samples += 1;
        self.runs += u32::from(std::mem::replace(&mut self.last_run, run) != run);
    }
}

#[derive(Clone, Debug, Default)]
pub struct ValueSummary {
    pub samples: u64,
    /// One more than a small set, if there are more.
    values: Vec<ValueTally>,
    /// The least and the greatest. A NaN is the greatest of all.
    bounds: Option<[ValueTally; 2]>,
    has_zero: bool,
    rises: [u64; 2],
    has_fallen: [bool; 2],
}

impl ValueSummary {
    pub fn add(&mut self, kind: &QuantityKind, value: i128, earlier: Earlier, run: u32) {
        // A loop that looks at one value again and again is no further evidence.
        if earlier[0] == Some(value) {
            return;
        }
        let value = if *kind == QuantityKind::Pointer { i128::from(value != 0) } else { value };
        self.samples += 1;
        self.has_zero |= value == 0;
        match self.values.iter().position(|it| it.value == value) {
            Some(index) => self.values[index].count(run),
            None if self.values.len() <= SMALL_SET => self.values.push(ValueTally::new(value, run)),
            None => {}
        }
        let Some(bounds) = &mut self.bounds else {
            self.bounds = Some([ValueTally::new(value, run); 2]);
            return;
        };
        for (bound, beyond) in bounds.iter_mut().zip([Ordering::Less, Ordering::Greater]) {
            match value.cmp(&bound.value) {
                Ordering::Equal => bound.count(run),
                order if order == beyond => *bound = ValueTally::new(value, run),
                _ => {}
            }
        }
        for (within, last) in earlier.into_iter().enumerate() {
            self.rises[within] += u64::from(last.is_some_and(|last| value > last));
            self.has_fallen[within] |= last.is_some_and(|last| value < last);
        }
    }

    pub fn is_constant(&self) -> bool {
        self.values.len() == 1
    }

    /// Whether all of these samples have a property.
    pub fn upholds(&self, kind: &QuantityKind, property: &Property) -> bool {
        let admits = |tally: &ValueTally| property.admits(kind, tally.value, [None; 2]);
        match property {
            Property::NonZero => !self.has_zero,
            Property::NeverFalls(within) => !self.has_fallen[*within],
            Property::OneOf(_) => self.values.iter().all(admits),
            _ => self.bounds.iter().flatten().all(admits),
        }
    }

    /// The weakest first. A particular value is part of one only if `fewest_runs` runs had it.
    pub fn properties(&self, kind: &QuantityKind, fewest_runs: u32) -> Vec<(Property, Support)> {
        let Some([least, most]) = self.bounds else { return Vec::new() };
        let even = Support::of(self.samples, 0.5);
        let mut found = Vec::new();
        match kind {
            QuantityKind::Pointer => {
                found.extend([Property::NonZero, Property::OneOf(vec![0])].map(|it| (it, even)))
            }
            QuantityKind::Choice(_) => {}
            QuantityKind::Integer | QuantityKind::Float => {
                if *kind == QuantityKind::Float {
                    found.extend([Property::IsNumber, Property::IsFinite].map(|it| (it, even)));
                    if most.value == NOT_A_NUMBER {
                        return Vec::new();
                    }
                }
                found.extend(
                    (most.value > 0 || least.value == 0).then_some((Property::AtLeast(0), even)),
                );
                found.extend((least.value < 0).then_some((Property::AtMost(0), even)));
                found.extend([Property::Positive, Property::Negative].map(|it| (it, even)));
                if *kind == QuantityKind::Integer && least.value < 0 && most.value > 0 {
                    let luck = 1.0 - 1.0 / (most.value as f64 - least.value as f64 + 1.0);
                    found.push((Property::NonZero, Support::of(self.samples, luck)));
                }
                for (within, &rises) in
                    self.rises.iter().enumerate().filter(|it| *it.1 > 1 || it.0 == 0 && *it.1 > 0)
                {
                    found.push((Property::NeverFalls(within), Support::of(rises, 0.5)));
                }
                // A bound means something only if the values keep running into it.
                for (bound, property) in
                    [(least, Property::AtLeast(least.value)), (most, Property::AtMost(most.value))]
                {
                    let is_endless = *kind == QuantityKind::Float && bound.value.abs() == INFINITY;
                    let is_news = bound.value != 0 && !is_endless && !self.is_constant();
                    if is_news && bound.runs >= fewest_runs {
                        let is_firm = bound.runs > 1 && Support::of(bound.samples - 1, 0.5).is_firm;
                        found.push((property, Support { samples: self.samples, is_firm }));
                    }
                }
            }
        }
        let is_set =
            self.values.len() <= SMALL_SET && self.values.iter().all(|it| it.runs >= fewest_runs);
        if is_set && *kind != QuantityKind::Pointer {
            let mut values = Vec::from_iter(self.values.iter().map(|it| it.value));
            values.sort_unstable();
            let mut support = Support::among(self.samples, values.len());
            support.is_firm &= self.values.iter().all(|it| it.runs > 1);
            found.push((Property::OneOf(values), support));
        }
        found.retain(|(property, _)| self.upholds(kind, property));
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each value is from a run of its own. A tentative property ends in a question mark.
    fn inferred(kind: &QuantityKind, values: &[i128], is_one_call: bool) -> Vec<String> {
        let mut summary = ValueSummary::default();
        for (run, &value) in values.iter().enumerate() {
            let last = run.checked_sub(1).map(|it| values[it]).filter(|_| is_one_call);
            summary.add(kind, value, [last, None], run as u32);
        }
        let words = |(it, support): (Property, Support)| {
            it.describe(kind, "x") + if support.is_firm { "" } else { "?" }
        };
        summary.properties(kind, 1).into_iter().map(words).collect()
    }

    #[test]
    fn infinity_is_no_bound() {
        let values = [1.5, 2.5, 3.5, f64::INFINITY].map(ordinal_of);
        let found = inferred(&QuantityKind::Float, &values, false);
        assert!(found.iter().any(|it| it.starts_with("x >= 1.5")), "{found:?}");
        assert!(!found.iter().any(|it| it.contains("inf")), "{found:?}");
    }

    #[test]
    fn seven_samples_make_an_even_chance_firm() {
        let integer = &QuantityKind::Integer;
        assert_eq!(inferred(integer, &[5; 6], false), ["x >= 0?", "x > 0?", "x == 5?"]);
        assert_eq!(inferred(integer, &[5; 7], false), ["x >= 0", "x > 0", "x == 5"]);
        assert_eq!(
            inferred(&QuantityKind::Pointer, &[8, 16, 24, 8, 8, 8, 8], false),
            ["x != NULL"]
        );
    }

    #[test]
    fn looking_at_one_value_again_is_no_evidence() {
        assert_eq!(inferred(&QuantityKind::Integer, &[0; 50], true), ["x >= 0?", "x == 0?"]);
    }

    #[test]
    fn properties_come_weakest_first() {
        let found = inferred(&QuantityKind::Integer, &[0, 1, 2, 3, 5, 8, 13, 21], true);
        assert_eq!(found, ["x >= 0", "x never falls within a call", "x <= 21?"]);
        let floats = [-1.5, 0.25, -1.5].map(ordinal_of);
        let found = inferred(&QuantityKind::Float, &floats, false);
        assert_eq!(
            found,
            [
                "x is not NaN?",
                "x is finite?",
                "x >= -1.5?",
                "x <= 0.25?",
                "x is one of -1.5, 0.25?"
            ]
        );
    }
}
