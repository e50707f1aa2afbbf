//! Where in the program's own code each decision of a path was made, or called for.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_replayer::flow::Flow;
use ttd_replayer::recording::MappedBinaries;
use ttd_symbols::{FileAddress, SourceFrame};
use ttd_trace_format::{Address, BlobHash};

use crate::path::Decision;
use crate::{Error, Trial};

const MOST_CALLS: usize = 32;

#[derive(Clone, Debug)]
pub struct DecisionSite {
    pub frame: SourceFrame,
    pub binary: BlobHash,
    pub address: Address,
}

#[derive(Clone, Debug)]
pub struct DecisionContext {
    /// The decision itself, if it `is_own`, or else the innermost call that is.
    pub site: Option<Arc<DecisionSite>>,
    pub is_own: bool,
    /// The instructions of the calls that it was made in, innermost first.
    pub calls: Vec<Address>,
}

#[derive(Default)]
pub struct Locator(FxHashMap<(BlobHash, FileAddress), Option<Arc<DecisionSite>>>);

impl Locator {
    pub fn contexts(
        &mut self,
        trial: &Trial,
        decisions: &[Decision],
    ) -> Result<Vec<DecisionContext>, Error> {
        let (mut flow, mut contexts) = (Flow::open(&trial.recording, trial.image)?, Vec::new());
        for decision in decisions {
            flow.advance_to(decision.position)?;
            let calls = Vec::from_iter(flow.stack().iter().rev().take(MOST_CALLS).map(|it| it.pc));
            let mut site = self.site(flow.layout(), decision.position.pc)?;
            let (is_own, mut outer) = (site.is_some(), calls.iter());
            while let Some(&call) = outer.next().filter(|_| site.is_none()) {
                site = self.site(flow.layout(), call)?;
            }
            contexts.push(DecisionContext { site, is_own, calls });
        }
        Ok(contexts)
    }

    fn site(
        &mut self,
        layout: &MappedBinaries,
        address: Address,
    ) -> Result<Option<Arc<DecisionSite>>, Error> {
        let Some(loaded) = layout.binary_at(address)?.filter(|it| !it.binary.is_systems()) else {
            return Ok(None);
        };
        let find = || {
            let has_lines = loaded.binary.module().is_some_and(|it| it.has_line_info());
            let own_code = &layout.recording().options().own_code;
            let is_own = |it: &SourceFrame| {
                it.location.as_ref().map_or(!has_lines, |at| own_code.contains(&at.file))
            };
            let frame = loaded.frames_at(address).into_iter().find(is_own)?;
            Some(Arc::new(DecisionSite { frame, binary: loaded.binary.hash(), address }))
        };
        Ok(self
            .0
            .entry((loaded.binary.hash(), loaded.to_file(address)))
            .or_insert_with(find)
            .clone())
    }
}
