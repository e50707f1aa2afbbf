//! The path that one run took through the program's own code, in a form that can be read from
//! any point, one strand at a time.
//!
//! The `token_writer` turns each block that runs into a token of the `token_table`, which grows
//! only with the code. A strand's tokens form a `token_stream`, whose pages are compressed onto a
//! `page_store`.

mod flow_copies;
mod page_store;
mod reader;
mod token_stream;
mod token_sums;
mod token_table;
mod token_writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_trace_format::{ImageId, Position, Tick};

pub use flow_copies::FlowCopies;
pub use page_store::PageStore;
pub use reader::{PathReader, TokenIndex};
pub use token_stream::{OUTERMOST, TokenStream, TokenStreamWriter};
pub use token_sums::{TokenSum, TokenSums};
pub use token_table::{Atom, TokenId, TokenTable};
pub use token_writer::{ExecutedBlock, SequenceStart, TokenUsage, TokenWriter, Use};

use crate::Error;
use crate::code::pairing::Pairing;
use crate::paths::coverage::ExecutionCounts;
use crate::paths::marks::{BlockMarks, MarkMaker, StatementSite};
use crate::paths::walk::{PathWalk, Strand, StrandName};
use crate::runs::progress::Progress;
use crate::runs::scope::RunScope;
use crate::runs::side::Side;

/// What the tokens of one run mean.
pub struct TokenMeanings {
    pub sites: Vec<StatementSite>,
    pub plans: Vec<BlockMarks>,
    pub token_table: TokenTable,
}

/// How a path is matched with the other run's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PathMatching {
    ByControlFlow,
    /// Each strand is a series of calls, and its nth is the other run's nth.
    CallByCall,
    /// The two have no strand in common, and that is no divergence.
    Never,
}

pub struct OwnPath {
    pub token_meanings: Arc<TokenMeanings>,
    pub strands: BTreeMap<StrandName, (Strand, TokenStream)>,
    /// For each image, the strands that ran and from when.
    pub turns: FxHashMap<ImageId, Vec<(Tick, u32)>>,
    /// By the numbers in `turns`. `None` for a strand that was left out.
    pub names: Vec<Option<StrandName>>,
    pub page_store: PageStore,
    pub flow_copies: Arc<FlowCopies>,
    pub matching: PathMatching,
}

impl OwnPath {
    /// Without `keeps_token_streams`, only the table of counts is of use.
    pub fn trace(
        scope: &RunScope,
        pairing: &Pairing,
        side: Side,
        keeps_token_streams: bool,
        progress: &Progress,
    ) -> Result<(Self, ExecutionCounts), Error> {
        let (marker, token_writer) =
            (MarkMaker::new(pairing, side), TokenWriter::new(keeps_token_streams));
        let PathWalk { marker, token_writer, strands, .. } =
            PathWalk::run(scope, marker, token_writer, progress)?;
        let written = token_writer.finish()?;
        let token_meanings = TokenMeanings {
            sites: marker.sites,
            plans: marker.plans,
            token_table: written.token_table,
        };
        let execution_counts = ExecutionCounts::from_usage(&token_meanings, &written.usage);
        let own_path = Self {
            token_meanings: token_meanings.into(),
            names: strands.iter().map(|strand| Some(strand.name)).collect(),
            strands: strands
                .into_iter()
                .zip(written.token_streams)
                .map(|it| (it.0.name, it))
                .collect(),
            turns: written.turns,
            page_store: written.page_store,
            flow_copies: written.flow_copies.into(),
            matching: PathMatching::ByControlFlow,
        };
        Ok((own_path, execution_counts))
    }

    /// At the start of a strand, or at the end of nothing if the run lacks it.
    pub fn reader(&self, name: &StrandName) -> Result<PathReader<'_>, Error> {
        let token_stream =
            self.strands.get(name).map_or(TokenStream::EMPTY, |(_, token_stream)| token_stream);
        PathReader::new(&self.token_meanings.token_table, &self.page_store, token_stream)
    }

    pub fn reader_at(&self, name: &StrandName, spot: TokenIndex) -> Result<PathReader<'_>, Error> {
        let token_stream =
            self.strands.get(name).map_or(TokenStream::EMPTY, |(_, token_stream)| token_stream);
        PathReader::at(&self.token_meanings.token_table, &self.page_store, token_stream, spot)
    }

    /// Whether a spot comes just after one of the matched calls, or before the first.
    pub fn is_between_calls(&self, spot: TokenIndex) -> bool {
        self.matching == PathMatching::CallByCall && spot.depth < OUTERMOST
    }

    pub fn strand_at(&self, position: Position) -> Option<StrandName> {
        let turns = self.turns.get(&position.image)?;
        let begun = turns.partition_point(|(from, _)| *from <= position.tick);
        turns.get(begun.saturating_sub(1)).and_then(|&(_, strand)| self.names[strand as usize])
    }
}
