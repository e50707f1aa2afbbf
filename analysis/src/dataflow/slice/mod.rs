//! Dynamic slices: all that a value or a moment depended on, in the run as it happened.
//!
//! A `question` gives the first bytes and branches whose origin is wanted (`demand`). The `walk`
//! then reads the run backward, one `block` or one of the `events` at a time, and `skip`s the
//! stretches that cannot matter. It keeps a `graph` of source lines, from which a `chain` is chosen
//! for people to read, and the bytes that came from outside become `inputs`.

mod block;
mod chain;
mod code;
mod comparison;
mod control;
mod demand;
mod describe;
mod descriptors;
mod events;
mod fault;
mod function;
mod graph;
mod inputs;
mod mapped_files;
mod naming;
mod output;
mod question;
mod scan;
mod skip;
mod skipped_writes;
mod step;
mod thread;
mod value_path;
mod walk;

use std::fmt;

use ttd_replayer::session::{Session, SessionError, When};
use ttd_symbols::SourceLocation;
use ttd_trace_format::{Address, BlobHash, ImageId, Position, Span, ThreadId};

use self::chain::StepChooser;
use self::inputs::ArrivedBytes;
pub use self::inputs::{InputOrigin, SlicedInput};
pub use self::naming::variable_at;
pub use self::output::{OutputOfRun, find_output};
pub use self::question::SliceQuestion;
pub(crate) use self::question::span_of;
pub use self::value_path::ValuePath;
use self::walk::BackwardWalk;

/// How one thing depends on another, from the most direct to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    /// It was copied or computed from it.
    #[default]
    Value,
    /// It was read from an address that the other chose.
    Index,
    /// It was written to an address that the other chose.
    Target,
    /// It kept its value because the other, a branch, passed over a write.
    Skipped,
    /// It ran because of the other.
    Control,
}

impl Dependence {
    /// What a step from one line to another counts for, in choosing the closer of two ways.
    fn weight(self) -> u32 {
        match self {
            Self::Value => 1,
            Self::Index => 32,
            Self::Target => 64,
            Self::Control => 256,
            Self::Skipped => 600,
        }
    }

    /// A word for scripts.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Value => "value",
            Self::Index | Self::Target => "address",
            Self::Skipped => "skipped",
            Self::Control => "control",
        }
    }

    pub fn is_by_branch(self) -> bool {
        self >= Self::Skipped
    }
}

/// Limits in counts and not in time, so that a result does not depend on the machine.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Once this many have joined the slice, long loops are followed no further. At twice as many
    /// the walk ends.
    pub instructions: u64,
    /// How far back to look.
    pub branches: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { instructions: 10_000_000, branches: u64::MAX }
    }
}

/// A line of the program's own code. What a library does is put down to the line that called it.
#[derive(Clone, Debug)]
pub struct SlicedLine {
    pub binary: BlobHash,
    /// `None` without debug info, when the whole function stands for a line.
    pub location: Option<SourceLocation>,
    pub function: Option<String>,
    /// The fewest steps from line to line that lead to it from the question.
    pub distance: u32,
    /// The last link of the most direct way to it, and the weakest one on that way.
    pub link: Dependence,
    pub route: Dependence,
    /// When it ran, on that way.
    pub position: Position,
}

#[derive(Clone, Debug)]
pub struct Slice {
    /// The nearest first.
    pub lines: Vec<SlicedLine>,
    /// The most direct first.
    pub inputs: Vec<SlicedInput>,
    /// False if the budget ran out, so that lines and inputs may be missing.
    pub is_whole: bool,
    /// The first loop that was then followed no further.
    pub cut_at: Option<SourceLocation>,
    /// It depends on what happened before a recording that starts late.
    pub leaves_recording: bool,
}

/// One time that a line ran. Its texts come from the trace, and are not yet safe to print.
#[derive(Clone, Debug)]
pub struct ChainStep {
    /// Of the instruction that wrote or branched, which may be in a library that the line called.
    pub position: Position,
    pub thread: ThreadId,
    pub function: Option<String>,
    pub location: Option<SourceLocation>,
    /// The source line.
    pub text: Option<String>,
    pub outcome: StepEffect,
    /// Other variables that the line names, with their values.
    pub operands: Vec<(String, String)>,
    /// How a later line depends on it, and the weakest link between it and the question.
    pub link: Dependence,
    pub route: Dependence,
}

/// What a step did. A value is given only where debug info gives its type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepEffect {
    Set {
        name: String,
        path: ValuePath,
        value: String,
    },
    Returned {
        value: String,
        type_name: String,
    },
    /// It made the very number that was asked about.
    Gave {
        value: String,
    },
    /// It made or moved something that belongs to no variable.
    Temporary,
    /// Of the machine's jump.
    Branch {
        is_taken: bool,
    },
}

impl StepEffect {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Set { name, .. } => Some(name),
            Self::Returned { .. } => Some("$return"),
            Self::Gave { .. } | Self::Temporary | Self::Branch { .. } => None,
        }
    }

    fn path(&self) -> Option<&ValuePath> {
        if let Self::Set { path, .. } = self { Some(path) } else { None }
    }

    pub fn value(&self) -> Option<&str> {
        match self {
            Self::Set { value, .. } | Self::Returned { value, .. } | Self::Gave { value } => {
                Some(value)
            }
            Self::Temporary => None,
            Self::Branch { is_taken } => Some(if *is_taken { "taken" } else { "not taken" }),
        }
    }
}

/// A phrase that follows the line. It is not yet safe to print.
impl fmt::Display for StepEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set { name, value, .. } => write!(f, "set {name} = {value}"),
            Self::Returned { value, type_name } => write!(f, "returned {value} ({type_name})"),
            Self::Gave { value } => write!(f, "gave {value}"),
            Self::Temporary => f.write_str("made an unnamed value"),
            Self::Branch { .. } => f.write_str("decided it"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct SliceExplanation {
    /// What was asked about, such as `n` or `the divisor`. Empty if only the moment was.
    pub subject: String,
    pub value: Option<String>,
    /// The last write first.
    pub chain: Vec<ChainStep>,
    /// The nearest branches that led there, if the chain lacks them.
    pub conditions: Vec<ChainStep>,
    pub slice: Slice,
}

/// A session, and those in the processes that its own was forked from.
struct Lineage<'a> {
    session: &'a mut Session,
    ancestors: Vec<Session>,
}

impl Lineage<'_> {
    fn at<T>(&mut self, image: ImageId, work: impl FnOnce(&mut Session) -> T) -> T {
        match self.ancestors.iter_mut().find(|ancestor| ancestor.start().image == image) {
            Some(ancestor) => self.session.lend_progress(ancestor, work),
            None => work(self.session),
        }
    }

    fn slice(&mut self, walk: &mut BackwardWalk) -> Result<Slice, SessionError> {
        let first = self.session.start().image;
        let (mut image, mut leaves_recording) = (first, false);
        loop {
            self.at(image, |session| walk.run(session))?;
            if walk.has_given_up() || !walk.wants_anything() {
                break;
            }
            let Some(mut parent) = self.at(image, Session::open_parent)? else {
                leaves_recording = self.session.recording().image(image)?.late_start.is_some();
                let everything = Span::new(Address(0), u64::MAX);
                walk.arrivals.extend(ArrivedBytes::take(&mut walk.memory, everything, None));
                break;
            };
            parent.count_progress_back(true);
            walk.enter_parent(&parent);
            image = parent.start().image;
            self.ancestors.push(parent);
        }
        let reaches = walk.graph.reaches.iter().zip(&walk.code.lines);
        let mut reached: Vec<_> =
            reaches.filter_map(|(reach, line)| Some(((*reach)?, line))).collect();
        reached.sort_by_key(|(reach, _)| {
            (reach.distance, reach.cost, std::cmp::Reverse(reach.position))
        });
        let lines = reached.into_iter().map(|(reach, line)| SlicedLine {
            binary: line.binary,
            location: line.location.clone(),
            function: line.function.clone(),
            distance: reach.distance,
            link: reach.link,
            route: reach.route,
            position: reach.position,
        });
        let mut inputs = inputs::name_inputs(self.session.recording(), first, &walk.arrivals)?;
        // Rust's `env::args` copies the program's name on its way to any other argument.
        for input in inputs.iter_mut().skip(1).filter(|it| it.source == InputOrigin::Argument(0)) {
            let line = walk.graph.nodes[input.taker.0 as usize].line;
            let location = line.and_then(|line| walk.code.lines[line.index()].location.as_ref());
            input.is_remote |=
                input.route.is_by_branch() && location.is_some_and(|at| at.file.ends_with(".rs"));
        }
        Ok(Slice {
            lines: lines.collect(),
            inputs,
            is_whole: walk.is_whole,
            leaves_recording,
            cut_at: walk.cut_at.and_then(|line| walk.code.lines[line.index()].location.clone()),
        })
    }
}

/// Does `work`, and then puts the cursor back.
fn in_place<T>(
    session: &mut Session,
    work: impl FnOnce(&mut Lineage<'_>) -> Result<T, SessionError>,
) -> Result<T, SessionError> {
    let (position, thread, frame) =
        (session.position(), session.view()?.state.id, session.frame_index());
    let outcome = work(&mut Lineage { session, ancestors: Vec::new() });
    let restored = session.return_to(position, thread, frame);
    outcome.and_then(|found| restored.map(|()| found))
}

/// Answers a question at the session's cursor. The session's callback hears of progress, and can
/// cancel.
pub fn why(
    session: &mut Session,
    question: &SliceQuestion,
    budget: Budget,
) -> Result<SliceExplanation, SessionError> {
    session.count_progress_back(true);
    let explanation = in_place(session, |lineage| {
        let (mut walk, subject) = question::begin(lineage.session, question, budget)?;
        walk.is_for_people = true;
        let slice = lineage.slice(&mut walk)?;
        let [chain, conditions] =
            StepChooser::new(&walk, &subject, &slice.inputs).choose(lineage)?;
        Ok(SliceExplanation {
            subject: subject.name,
            value: subject.text,
            chain,
            conditions,
            slice,
        })
    });
    session.count_progress_back(false);
    explanation
}

/// The slice alone, for a question at the session's cursor.
pub(crate) fn of(
    session: &mut Session,
    question: &SliceQuestion,
    budget: Budget,
) -> Result<Slice, SessionError> {
    in_place(session, |lineage| {
        let (mut walk, _) = question::begin(lineage.session, question, budget)?;
        lineage.slice(&mut walk)
    })
}

/// The inputs that some bytes at the session's cursor were copied or computed from, or looked up by
/// in a constant table. What only chose another address or a branch is left out.
pub(crate) fn inputs_of_value(
    session: &mut Session,
    span: Span,
) -> Result<Vec<SlicedInput>, SessionError> {
    let budget = Budget { instructions: 1_000_000, ..Budget::default() };
    let (mut walk, _) = question::begin(session, &SliceQuestion::Memory(span), budget)?;
    walk.follows_only_values = true;
    let mut inputs = Lineage { session, ancestors: Vec::new() }.slice(&mut walk)?.inputs;
    inputs.retain(|input| input.route == Dependence::Value);
    Ok(inputs)
}

/// The slice of the process's failure, wherever the cursor is.
pub(crate) fn of_failure(session: &mut Session, budget: Budget) -> Result<Slice, SessionError> {
    in_place(session, |lineage| {
        let question = SliceQuestion::Arrival(lineage.session.visit(&When::Failure, None)?.failure);
        let (mut walk, _) = question::begin(lineage.session, &question, budget)?;
        lineage.slice(&mut walk)
    })
}
