//! The conditional logit model: a line's score is the softmax of its weighted sum of evidence.

use crate::answer::Suspect;

const MOST_STEPS: usize = 100;
/// A step that would gain less log-likelihood than this is not taken.
const TOLERANCE: f64 = 1e-5;

pub fn weighted_sum(evidence: &[(usize, f64)], weights: &[f64]) -> f64 {
    evidence.iter().map(|(kind, value)| weights[*kind] * value).sum()
}

/// The softmax of the best line, which decides the confidence.
pub fn top_share(suspects: &[Suspect], weights: &[f64]) -> f64 {
    let sums = Vec::from_iter(suspects.iter().map(|it| weighted_sum(&it.evidence, weights)));
    let best = sums.iter().copied().fold(f64::MIN, f64::max);
    1.0 / sums.iter().map(|sum| (sum - best).exp()).sum::<f64>().max(1.0)
}

/// Lines with the same evidence, and how many they are.
type Lines<'a> = Vec<(&'a [(usize, f64)], f64)>;

/// A case to learn from.
pub struct Example<'a> {
    all: Lines<'a>,
    faulty: Lines<'a>,
}

impl<'a> Example<'a> {
    /// None if no faulty line is listed, since no weights would help then.
    pub fn new(suspects: &'a [Suspect]) -> Option<Self> {
        let all = suspects.chunk_by(|a, b| a.evidence == b.evidence);
        let all = all.map(|alike| (&alike[0].evidence[..], alike.len() as f64));
        let faulty = suspects.iter().filter(|it| it.is_faulty).map(|it| (&it.evidence[..], 1.0));
        let example = Self { all: all.collect(), faulty: faulty.collect() };
        (!example.faulty.is_empty()).then_some(example)
    }
}

/// The softmax of each entry, and the log of what it was divided by.
fn softmax(lines: &Lines, weights: &[f64]) -> (Vec<f64>, f64) {
    let mut shares =
        Vec::from_iter(lines.iter().map(|(evidence, _)| weighted_sum(evidence, weights)));
    let top = shares.iter().copied().fold(f64::MIN, f64::max);
    shares.iter_mut().zip(lines).for_each(|(sum, (_, count))| *sum = count * (*sum - top).exp());
    let total: f64 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share /= total);
    (shares, top + total.ln())
}

/// The penalised log-likelihood at some weights, and its gradient.
struct Point {
    weights: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
    /// For each example, the softmax of all its lines.
    shares: Vec<Vec<f64>>,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_scaled(to: &mut [f64], scale: f64, vector: &[f64]) {
    to.iter_mut().zip(vector).for_each(|(to, value)| *to += scale * value);
}

pub struct Problem<'a> {
    pub examples: Vec<&'a Example<'a>>,
    /// The weight of half the squared length of the weights.
    pub penalty: f64,
    /// For each kind of evidence. The weights of the others stay at zero.
    pub is_used: Vec<bool>,
}

impl Problem<'_> {
    /// The weights that maximise the log of the summed softmax of the faulty lines, less the
    /// penalty. It starts at zero, and takes Newton steps.
    pub fn fit(&self) -> Vec<f64> {
        let mut point = self.evaluate(vec![0.0; self.is_used.len()]);
        for _ in 0..MOST_STEPS {
            let direction = solve(self.curvature(&point), point.gradient.clone());
            let slope = dot(&direction, &point.gradient);
            let lengths = (0..).map(|halvings| 0.5f64.powi(halvings));
            let better =
                lengths.take_while(|length| length * slope > TOLERANCE).find_map(|length| {
                    let mut weights = point.weights.clone();
                    add_scaled(&mut weights, length, &direction);
                    Some(self.evaluate(weights))
                        .filter(|it| it.value >= point.value + 0.1 * length * slope)
                });
            let Some(better) = better else { break };
            point = better;
        }
        point.weights
    }

    fn evaluate(&self, weights: Vec<f64>) -> Point {
        let mut value = -self.penalty * dot(&weights, &weights) / 2.0;
        let mut gradient = Vec::from_iter(weights.iter().map(|weight| -self.penalty * weight));
        let mut add = |lines: &Lines, sign: f64| {
            let (shares, log_total) = softmax(lines, &weights);
            value += sign * log_total;
            for ((evidence, _), share) in lines.iter().zip(&shares) {
                evidence.iter().for_each(|(kind, it)| gradient[*kind] += sign * share * it);
            }
            shares
        };
        let mut shares = Vec::new();
        for Example { all, faulty } in &self.examples {
            add(faulty, 1.0);
            shares.push(add(all, -1.0));
        }
        gradient.iter_mut().zip(&self.is_used).for_each(|(it, is_used)| *it *= f64::from(*is_used));
        Point { weights, value, gradient, shares }
    }

    /// The covariance of the evidence under the softmax, plus the penalty. The true curvature also
    /// subtracts the covariance among the faulty lines, and then need not be positive definite.
    fn curvature(&self, point: &Point) -> Vec<Vec<f64>> {
        let size = point.weights.len();
        let mut matrix = vec![vec![0.0; size]; size];
        for (Example { all, .. }, shares) in self.examples.iter().zip(&point.shares) {
            let mut mean = vec![0.0; size];
            // Most lines count for too little to change the step.
            for ((evidence, _), share) in all.iter().zip(shares).filter(|(_, share)| **share > 1e-5)
            {
                for &(row, value) in *evidence {
                    mean[row] += share * value;
                    evidence
                        .iter()
                        .for_each(|(column, it)| matrix[row][*column] += share * value * it);
                }
            }
            matrix.iter_mut().zip(&mean).for_each(|(row, value)| add_scaled(row, -value, &mean));
        }
        for (index, row) in matrix.iter_mut().enumerate() {
            let cells = row.iter_mut().zip(&self.is_used);
            cells.for_each(|(cell, is_used)| *cell *= f64::from(*is_used && self.is_used[index]));
            row[index] += self.penalty;
        }
        matrix
    }
}

/// Gauss-Jordan elimination. A positive definite matrix needs no pivoting.
fn solve(mut matrix: Vec<Vec<f64>>, mut vector: Vec<f64>) -> Vec<f64> {
    for pivot in 0..vector.len() {
        let pivot_row = matrix[pivot].clone();
        for row in (0..vector.len()).filter(|row| *row != pivot) {
            let factor = matrix[row][pivot] / pivot_row[pivot];
            add_scaled(&mut matrix[row], -factor, &pivot_row);
            vector[row] -= factor * vector[pivot];
        }
    }
    vector.iter().enumerate().map(|(index, value)| value / matrix[index][index]).collect()
}
