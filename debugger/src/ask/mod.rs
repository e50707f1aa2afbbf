//! Algorithmic debugging: asks whether calls are right, until one is wrong though all its callees are right.
//!
//! Each call of the `tree` has a weight of suspicion, and the next question is about the call that
//! has nearest to half of what is left. Its `conduct` is judged by the user, or by a `reference` run.

mod conduct;
mod reference;
mod tree;

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use ttd_analysis::dataflow::slice::{self, Budget, OutputOfRun, SliceQuestion};
use ttd_analysis::{LONGEST_EXPECTED_OUTPUT, Suspect};
use ttd_replayer::session::{Session, When, Where};
use ttd_trace_format::{Ending, Position};

use self::conduct::Conduct;
use self::reference::Reference;
use self::tree::Tree;
use crate::documents::ask::{Answer, AskedCall, Inquiry, ShownCall, ShownChange};
use crate::documents::{AsText, Location, NamedValue, NamedValues};

/// The weight of a function that the failure does not depend on, beside 1 for one that it does.
const OUTSIDE_THE_SLICE: f64 = 0.1;

pub enum Judge<'a> {
    User(&'a mut dyn FnMut(&ShownCall) -> Result<Answer>),
    /// A run of the same input on a build that is right.
    Reference(Box<Session>),
}

struct Inquirer {
    tree: Tree,
    /// The functions in the failure's slice. Empty if that is not known.
    sliced: FxHashSet<String>,
    /// Moments that are suspect, each with a weight.
    clues: Vec<(Position, f64)>,
    answers: FxHashMap<usize, Answer>,
    /// Calls that begin here or later only carry on an error.
    too_late: Option<Position>,
}

/// `suspects` may be empty. The run is taken to be wrong until all the calls in it have turned out right.
pub fn inquire(
    mut session: Session,
    judge: Judge<'_>,
    suspects: &[Suspect],
    warn: &dyn Fn(&str),
) -> Result<Inquiry> {
    let main = When::Hit(Where::Function("main".into()), std::num::NonZeroU64::MIN);
    let has_failure = session.recording().image(session.start().image)?.ending != Ending::Exited(0);
    let (mut sliced, mut clues) = (FxHashSet::default(), Vec::new());
    if has_failure {
        let failure = session.visit(&When::Failure, None)?.failure;
        let lines = slice::why(&mut session, &SliceQuestion::Arrival(failure), Budget::default())?
            .slice
            .lines;
        clues.extend(lines.iter().map(|it| (it.position, 1.0 / f64::from(1 + it.distance))));
        sliced.extend(lines.into_iter().filter_map(|it| it.function));
    }
    let share = 2.0 * clues.iter().map(|it| it.1).sum::<f64>().max(10.0);
    clues.extend(
        suspects.iter().map(|it| (*it.flips.first().unwrap_or(&it.last), it.score * share)),
    );

    let output = output_of(&session)?;
    let tree = Tree::at(session, if has_failure { &When::Failure } else { &main })?;
    let (mut user, mut reference) = match judge {
        Judge::User(ask) => (Some(ask), None),
        Judge::Reference(session) => {
            if reference::start_of_input(&session)? != reference::start_of_input(&tree.session)? {
                warn("the reference run had other arguments or input, so its answers may be wrong");
            }
            let (output, root) = (output_of(&session)?, Where::Function(tree.name(0).into()));
            let theirs = Tree::at(*session, &When::Hit(root, std::num::NonZeroU64::MIN))?;
            ensure!(
                theirs.name(0) == tree.name(0),
                "the reference run begins in {}, and this one in {}",
                theirs.name(0),
                tree.name(0)
            );
            (None, Some(Reference { tree: theirs, output }))
        }
    };
    let mut inquirer =
        Inquirer { tree, sliced, clues, answers: FxHashMap::default(), too_late: None };
    let (mut wrong, mut questions, mut known) =
        (0, Vec::new(), FxHashMap::<Conduct, Answer>::default());
    loop {
        inquirer.tree.read_callees(wrong)?;
        let Some(index) = inquirer
            .next_question(wrong)
            .or((!inquirer.answers.contains_key(&wrong)).then_some(wrong))
        else {
            break;
        };
        let conduct = Conduct::of(&mut inquirer.tree, index, &output)?;
        let call = shown(&inquirer.tree, index, &conduct);
        let (answer, expected) = match (known.get(&conduct), &mut user, &mut reference) {
            (_, _, Some(reference)) => reference.judge(&inquirer.tree, index, &conduct)?,
            (None, Some(ask), _) => (ask(&call)?, None),
            (answer, ..) => (answer.copied().unwrap_or(Answer::Unknown), None),
        };
        if known.insert(conduct, answer) != Some(answer)
            || answer == Answer::Wrong && reference.is_some()
        {
            let expected = expected.map(|it| shown(&inquirer.tree, index, &it).outcome);
            questions.push(AskedCall { call, answer, expected });
        }
        inquirer.answers.insert(index, answer);
        match answer {
            Answer::Wrong => wrong = index,
            // The reference never made such a call, so something had gone wrong before it.
            Answer::Unknown if reference.is_some() && index != wrong => {
                inquirer.too_late = Some(inquirer.tree.nodes[index].call.position)
            }
            Answer::Unknown => inquirer.tree.read_callees(index)?,
            Answer::Right => {}
        }
    }
    let is_blamed = inquirer.answers[&wrong] == Answer::Wrong;
    let blamed = is_blamed.then(|| Conduct::of(&mut inquirer.tree, wrong, &output)).transpose()?;
    let is_unjudged = |it: &&usize| inquirer.answers.get(*it) == Some(&Answer::Unknown);
    let unjudged = inquirer.tree.nodes[wrong]
        .call
        .calls
        .iter()
        .filter(is_unjudged)
        .map(|&it| inquirer.tree.name(it).into());
    Ok(Inquiry {
        unjudged: unjudged.collect(),
        blamed: blamed.map(|it| shown(&inquirer.tree, wrong, &it)),
        questions,
    })
}

fn output_of(session: &Session) -> Result<OutputOfRun> {
    let output = OutputOfRun::read(session.recording(), LONGEST_EXPECTED_OUTPUT)?;
    output.ok_or_else(|| {
        anyhow::anyhow!(
            "the run printed over {} MiB, too much to ask about",
            LONGEST_EXPECTED_OUTPUT >> 20
        )
    })
}

impl Inquirer {
    /// Among the calls under the one that is known to be wrong.
    fn next_question(&self, wrong: usize) -> Option<usize> {
        let nodes = &self.tree.nodes;
        let mut is_open = vec![false; nodes.len()];
        let mut counts = FxHashMap::<&str, f64>::default();
        for (index, node) in nodes.iter().enumerate().skip(wrong) {
            let is_cleared = self.answers.get(&index) == Some(&Answer::Right)
                || self.too_late.is_some_and(|it| node.call.position >= it);
            is_open[index] =
                index == wrong || !is_cleared && node.parent.is_some_and(|it| is_open[it]);
            *counts.entry(self.tree.name(index)).or_default() +=
                f64::from(u8::from(is_open[index]));
        }
        // A function that is called often is only somewhat likelier to be the faulty one.
        let weight = |index: usize| {
            let name = self.tree.name(index);
            let base = if self.sliced.is_empty() || self.sliced.contains(name) {
                1.0
            } else {
                OUTSIDE_THE_SLICE
            };
            if is_open[index] { base / counts[name].powf(0.75) } else { 0.0 }
        };
        let mut weights = Vec::from_iter((0..nodes.len()).map(weight));
        for (index, weight) in
            self.clues.iter().map(|&(position, weight)| (self.tree.holding(position), weight))
        {
            weights[index] += if is_open[index] { weight } else { 0.0 };
        }
        for index in (wrong + 1..nodes.len()).rev() {
            weights[nodes[index].parent.unwrap_or(0)] += weights[index];
        }
        let miss = |index: &usize| (2.0 * weights[*index] - weights[wrong]).abs();
        let unasked =
            (wrong + 1..nodes.len()).filter(|it| is_open[*it] && !self.answers.contains_key(it));
        unasked.min_by(|a, b| miss(a).total_cmp(&miss(b)))
    }
}

fn shown(tree: &Tree, index: usize, conduct: &Conduct) -> ShownCall {
    let call = &tree.nodes[index].call;
    let argument =
        |((name, printed), (_, text)): (&(String, ttd_symbols::Printed), &(String, String))| {
            NamedValue::new(name, ttd_symbols::Printed { text: text.clone(), ..printed.clone() })
        };
    let change = |it: &conduct::Change| ShownChange {
        name: (&it.name).into(),
        before: (&it.before).into(),
        after: (&it.after).into(),
    };
    ShownCall {
        location: Location::new(call.function.as_deref(), call.location.as_ref()),
        position: AsText(call.position),
        arguments: NamedValues(
            call.arguments.iter().zip(&conduct.arguments).map(argument).collect(),
        ),
        outcome: crate::documents::ask::Outcome {
            returned: conduct.has_returned,
            result: conduct.result.as_ref().map(Into::into),
            changed: conduct.changes.iter().map(change).collect(),
            printed: ttd_text::Untrusted::from_bytes(conduct.printed.clone()),
        },
    }
}
