//! Chooses the faults to try, among the lines that the inputs execute.

use fastrand::Rng;

use super::build::Build;
use super::line_table::Line;
use super::pool::{INPUTS, Pool};
use crate::mutation::{self, Declarations, Edit, Kind};

/// A fault in a line that every input executes seldom leaves enough of them passing.
const SHARE_OF_COMMON_LINES: f64 = 0.25;

pub struct Candidate<'a> {
    pub kind: Kind,
    pub file: usize,
    pub edit: Edit,
    /// The inputs that execute it.
    pub reaching: &'a [usize],
    /// For drawing its runs.
    pub seed: u64,
}

/// Up to `count` faults of one kind, each in another line, in random order.
pub fn choose<'a>(
    kind: Kind,
    count: usize,
    build: &Build,
    pool: &'a Pool,
    declarations: &Declarations,
    mut rng: Rng,
) -> Vec<Candidate<'a>> {
    let (mut lines, mut previous) = (Vec::new(), Line { file: 0, number: 0 });
    for (&line, inputs) in &pool.inputs_of_line {
        // A label or a pattern may have no code. The inputs that reach it are those of the next line.
        let follows = kind == Kind::RemovedCase && previous.file == line.file;
        let first = if follows { previous.number + 1 } else { line.number };
        if !inputs.is_empty() && (inputs.len() < INPUTS || rng.f64() < SHARE_OF_COMMON_LINES) {
            lines.extend((first..=line.number).map(|number| (line.file, number, &inputs[..])));
        }
        previous = line;
    }
    rng.shuffle(&mut lines);
    let candidates = lines.into_iter().filter_map(|(file, number, reaching)| {
        let edit = mutation::choose(kind, &build.files[file], number, declarations, &mut rng)?;
        Some(Candidate { kind, file, edit, reaching, seed: rng.u64(..) })
    });
    candidates.take(count).collect()
}
