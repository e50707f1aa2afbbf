//! What was always true of two numbers: their order, or a line that they lie on.
//!
//! As with the `properties` of one, a summary has a fixed size and lists the weakest first.

use ttd_symbols::QuantityKind;

use super::support::Support;

/// Two points always lie on a line. Each further one is taken to do so by luck one time in ten.
const LINE_COUNTED_RUNS: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub enum Relation {
    /// Whether the first may be less, equal and greater.
    Order([bool; 3]),
    /// On the line through these two points.
    Linear([[i128; 2]; 2]),
}

fn rank([first, second]: [i128; 2]) -> usize {
    (first.cmp(&second) as i8 + 1) as usize
}

fn is_on_line([from, to]: [[i128; 2]; 2], point: [i128; 2]) -> bool {
    let area = |one: [i128; 2], other: [i128; 2]| {
        one[0].checked_sub(from[0])?.checked_mul(other[1].checked_sub(from[1])?)
    };
    area(to, point).is_some_and(|it| Some(it) == area(point, to))
}

impl Relation {
    pub fn admits(&self, values: [i128; 2]) -> bool {
        match self {
            Self::Order(allowed) => allowed[rank(values)],
            Self::Linear(line) => is_on_line(*line, values),
        }
    }

    pub fn describe(&self, [first, second]: [&str; 2]) -> String {
        let [from, to] = match self {
            Self::Linear(line) => line,
            Self::Order(allowed) => {
                let index = allowed.iter().rev().fold(0, |index, &it| 2 * index + usize::from(it));
                return format!(
                    "{first} {} {second}",
                    ["", "<", "==", "<=", ">", "!=", ">=", ""][index]
                );
            }
        };
        let (mut rise, mut run) = (to[0].wrapping_sub(from[0]), to[1].wrapping_sub(from[1]));
        let (mut divisor, mut rest) = (rise.wrapping_abs(), run.wrapping_abs());
        while rest != 0 {
            (divisor, rest) = (rest, divisor.wrapping_rem(rest));
        }
        let divisor = divisor.max(1) * if run < 0 { -1 } else { 1 };
        (rise, run) = (rise.wrapping_div(divisor), run.wrapping_div(divisor));
        let times = |factor: i128, name: &str| match factor {
            1 => name.to_owned(),
            -1 => format!("-{name}"),
            _ => format!("{factor} * {name}"),
        };
        let offset = match run.wrapping_mul(from[0]).wrapping_sub(rise.wrapping_mul(from[1])) {
            0 => String::new(),
            offset => format!(" {} {}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()),
        };
        format!("{} == {}{offset}", times(run, first), times(rise, second))
    }
}

#[derive(Clone, Debug, Default)]
pub struct PairSummary {
    pub samples: u64,
    orders: [bool; 3],
    /// Different points of one line, unless there `is_scatter`.
    counted_runs: Vec<[i128; 2]>,
    is_scatter: bool,
}

impl PairSummary {
    pub fn add(&mut self, values: [i128; 2]) {
        self.samples += 1;
        self.orders[rank(values)] = true;
        if let [from, to, ..] = self.counted_runs[..] {
            self.is_scatter = self.is_scatter || !is_on_line([from, to], values);
        }
        if self.counted_runs.len() < LINE_COUNTED_RUNS && !self.counted_runs.contains(&values) {
            self.counted_runs.push(values);
        }
    }

    pub fn upholds(&self, relation: &Relation) -> bool {
        match relation {
            Relation::Order(allowed) => (0..3).all(|it| allowed[it] || !self.orders[it]),
            Relation::Linear(_) => {
                !self.is_scatter && self.counted_runs.iter().all(|it| relation.admits(*it))
            }
        }
    }

    /// The weakest first.
    pub fn relations(&self, kind: &QuantityKind) -> Vec<(Relation, Support)> {
        let orders: &[[bool; 3]] = match kind {
            QuantityKind::Choice(_) => &[[false, true, false]],
            // How two objects lie in memory is the allocator's doing.
            QuantityKind::Pointer => &[[true, false, true], [false, true, false]],
            _ => &[
                [true, true, false],
                [false, true, true],
                [true, false, false],
                [false, false, true],
                [false, true, false],
            ],
        };
        let even = Support::of(self.samples, 0.5);
        let mut found = Vec::from_iter(orders.iter().map(|it| (Relation::Order(*it), even)));
        if let [from, to, _, ..] = self.counted_runs[..]
            && *kind == QuantityKind::Integer
            && from[0] != to[0]
            && from[1] != to[1]
            && self.orders != [false, true, false]
        {
            let is_firm = self.counted_runs.len() == LINE_COUNTED_RUNS;
            found.push((Relation::Linear([from, to]), Support { samples: self.samples, is_firm }));
        }
        found.retain(|(relation, _)| self.samples > 0 && self.upholds(relation));
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn related(points: &[[i128; 2]]) -> Vec<String> {
        let mut summary = PairSummary::default();
        points.iter().for_each(|it| summary.add(*it));
        summary
            .relations(&QuantityKind::Integer)
            .iter()
            .map(|it| it.0.describe(["x", "y"]))
            .collect()
    }

    #[test]
    fn lines_need_three_points_and_print_in_lowest_terms() {
        assert_eq!(related(&[[5, 1], [9, 3]]), ["x >= y", "x > y"]);
        assert_eq!(related(&[[5, 1], [9, 3], [-3, -3]]), ["x >= y", "x == 2 * y + 3"]);
        assert_eq!(related(&[[1, 4], [3, 1], [5, -2]]), ["3 * x == -2 * y + 11"]);
        assert!(related(&[[1, 4], [3, 1], [5, -2], [0, 0]]).is_empty());
        assert!(related(&[[i128::MAX, 0], [i128::MIN, 1], [0, 2]]).is_empty());
    }
}
