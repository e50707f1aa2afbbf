//! What it takes a replay to see: where the values of two runs differ although their paths agree,
//! and the operands of the branches at which they part.
//!
//! Reading a variable stops a worker, which costs thousands of times more than running past it.
//! So `sampling` chooses statements within a budget, `probe` finds the points just before and
//! after each, `reading` takes the variables there, and `search` narrows down the first that
//! differs. `inputs` and `noise` tell a difference that matters from one that chance made.

mod difference;
mod inputs;
mod machine_operands;
mod noise;
mod operands;
mod probe;
mod reading;
mod replays;
mod sampling;
mod search;
mod tested;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ttd_replayer::session::{SessionError, When};
use ttd_text::Untrusted;
use ttd_trace_format::{Address, Position, Tick};

pub(crate) use inputs::{RunInputs, variable_name};
pub use noise::Noise;
pub use operands::BranchOperand;
pub(crate) use reading::ADDRESSES;
pub(crate) use replays::Replays;
use search::DifferenceSearch;

use crate::Error;
use crate::code::statement::Place;
use crate::compare::alignment::Region;
use crate::compare::comparison::{Comparison, ComparisonOptions};
use crate::compare::failure::FirstFault;
use crate::compare::writes::{self, WriteDestination};
use crate::runs::progress::{Progress, Stage};
use crate::runs::side::Side;

/// Once the paths have parted, each statement of the budget allows this many branches of replay.
pub(crate) const TICKS_PER_STATEMENT: u64 = 100_000;

#[derive(Default)]
pub struct ValueFindings {
    /// The first difference in values that is not noise.
    pub value: Option<ValueDivergence>,
    /// The first byte that differs in what the runs wrote. It is `value` too, if that is no earlier.
    pub output: Option<ValueDivergence>,
    /// What could not be compared, and so keeps the runs from being called the same. Each is a
    /// clause that is safe to print.
    pub doubts: Vec<String>,
    /// The first few differences before `value` that are noise.
    pub noise: Vec<ValueDivergence>,
    /// What the first region may come from alone, if the inputs give it no other cause.
    pub parting_noise: Option<Noise>,
    /// The last region to begin before the failure or, if the run did not fail, before its end.
    pub last: Option<Region>,
    pub first_fault: Option<FirstFault>,
    /// By region.
    pub operands: BTreeMap<u64, Vec<BranchOperand>>,
    /// At how many statements values were compared, and how many were allowed.
    pub examined: u64,
    pub budget: u64,
    /// Statements were left out, so there may be a difference, or an earlier one.
    pub ran_out: bool,
    /// Why the runs could not be replayed.
    pub trouble: Option<String>,
}

#[derive(Clone)]
pub struct ValueDivergence {
    /// The statement that made the value, in the failing run; or the function that received it.
    pub place: Place,
    /// For a byte written from the program's own buffer, the statement that had put it there.
    pub stored_by: Option<Place>,
    /// The row of that statement.
    pub row: Option<u64>,
    /// Where the two values can be seen, just after the statement.
    pub positions: [Position; 2],
    pub holder: Holder,
    pub values: [Untrusted; 2],
    pub noise: Option<Noise>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// With an expression for it, such as `order.items[2]`.
    Argument(Untrusted),
    Variable(Untrusted),
    Result,
    /// With the offset of the byte in the failing run and, in text, the number of its line from 1.
    Output {
        destination: WriteDestination,
        offset: u64,
        line: Option<u64>,
    },
}

impl Comparison {
    /// Empty until [`Self::inspect`] has returned.
    pub fn observations(&self) -> &ValueFindings {
        static NONE: LazyLock<ValueFindings> = LazyLock::new(ValueFindings::default);
        self.observations.get().unwrap_or(&NONE)
    }

    /// Replays both runs to make the observations, unless they are made already. If a run cannot be
    /// replayed, that is a finding and no error.
    pub fn inspect(
        &self,
        options: &ComparisonOptions,
        progress: &Progress,
    ) -> Result<&ValueFindings, Error> {
        if let Some(observations) = self.observations.get() {
            return Ok(observations);
        }
        let budget = options.value_budget;
        let mut observations =
            ValueFindings { budget, doubts: self.gaps(), ..ValueFindings::default() };
        let end = self.recording_end()?;
        observations.last = self.alignment.region_before(end)?;
        let outcome = match budget {
            0 => self.compare_writes(None, &mut observations, progress).map(drop),
            _ => self.replay_for(&mut observations, options, end, progress),
        };
        match outcome {
            Err(Error::Session(SessionError::Cancelled)) => return Err(Error::Cancelled),
            Err(Error::Session(error)) => {
                observations.trouble = Some(error.to_string());
                observations.doubts.push("they could not be replayed in full".into());
            }
            other => other?,
        }
        Ok(self.observations.get_or_init(|| observations))
    }

    /// Just before the failing image's last event, which may be its crash.
    fn recording_end(&self) -> Result<Position, Error> {
        let image = self.failing.image;
        let end = self.failing.recording.image(image)?.end_tick();
        Ok(Position { image, tick: Tick(end.0.saturating_sub(1)), pc: Address(0) })
    }

    /// Returns the first difference that is noise.
    fn compare_writes(
        &self,
        replays: Option<&mut Replays<'_>>,
        observations: &mut ValueFindings,
        progress: &Progress,
    ) -> Result<Option<ValueDivergence>, Error> {
        if self.failing.call.is_some() || self.two_tests.is_some() {
            return Ok(None);
        }
        progress.begin(Stage::Writes, 0);
        let writes::WriteFindings { difference, noise, doubts } =
            writes::compare(self, replays, progress)?;
        observations.doubts.extend(doubts);
        (observations.value, observations.output) = (difference.clone(), difference);
        Ok(noise)
    }

    fn replay_for(
        &self,
        observations: &mut ValueFindings,
        options: &ComparisonOptions,
        end: Position,
        progress: &Progress,
    ) -> Result<(), Error> {
        let mut replays = Replays::new(self, progress);
        let has_parted = self.divergence.is_some() || self.two_tests.is_some();
        let reach = match has_parted && self.failing.call.is_none() {
            true => options.value_budget.saturating_mul(TICKS_PER_STATEMENT),
            false => u64::MAX,
        };
        let written_noise = self.compare_writes(Some(&mut replays), observations, progress)?;
        progress.begin(Stage::Values, options.value_budget);
        DifferenceSearch::new(self, &mut replays, observations, reach, progress)?.run()?;
        if observations.noise.is_empty() {
            observations.noise.extend(written_noise);
        }
        let has_failed = self.failing.recording.image_failed(end.image);
        if has_failed && self.failing.call.is_none() && end.tick.0 <= reach {
            let session = replays.session(Side::Failing, end.image)?;
            match session.visit(&When::Failure, None) {
                Ok(arrival) => {
                    observations.first_fault = FirstFault::at(session, arrival)?;
                    let earlier = self.alignment.region_before(session.position())?;
                    observations.last = earlier.or(observations.last.take());
                }
                Err(SessionError::Missing(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.read_operands(&mut replays, observations, options, reach)
    }

    fn read_operands(
        &self,
        replays: &mut Replays<'_>,
        observations: &mut ValueFindings,
        options: &ComparisonOptions,
        reach: u64,
    ) -> Result<(), Error> {
        let mut regions = self.alignment.regions(0..options.operand_regions)?;
        regions.extend(observations.last.clone().filter(|last| last.index >= options.operand_regions));
        let is_in_reach = |it: &Region| it.starts.iter().flatten().all(|at| at.tick.0 <= reach);
        regions.retain(|region| region.index == 0 || is_in_reach(region));
        for region in regions {
            observations.operands.insert(region.index, operands::at(self, replays, &region)?);
        }
        Ok(())
    }
}
