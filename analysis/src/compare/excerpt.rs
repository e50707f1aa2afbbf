//! The few marks around the start of a divergent region, from which it is put in words.

use ttd_trace_format::{Position, Tick};

use crate::Error;
use crate::paths::marks::{Mark, MarkKind};
use crate::paths::own_path::{OwnPath, TokenIndex};
use crate::paths::walk::{Strand, StrandName};

/// The marks kept after the decision, and again after the first difference.
const LOOKAHEAD: usize = 256;

#[derive(Clone, Copy)]
pub struct TimedMark {
    pub mark: Mark,
    pub tick: Tick,
}

/// One run's side of a parting.
pub struct PathExcerpt<'a> {
    pub own_path: &'a OwnPath,
    /// `None` if the run had no such thread or process.
    pub strand: Option<Strand>,
    /// The first is the decision, if there was one.
    pub visits: Vec<TimedMark>,
    pub is_decided: bool,
    /// The first visit that differs, or the number of visits if the strand ends instead.
    pub differs_at: usize,
    /// How a matched call was left, if the visits end with it: `Return` or `Unwind`.
    pub call_exit: Option<MarkKind>,
}

impl<'a> PathExcerpt<'a> {
    pub fn new(
        own_path: &'a OwnPath,
        name: &StrandName,
        decider: Option<TokenIndex>,
        start: TokenIndex,
    ) -> Result<Self, Error> {
        let (mut reader, mut visits) = (own_path.reader(name)?, Vec::new());
        let mut latest = None;
        let mut read =
            |from: TokenIndex, until: Option<TokenIndex>, visits: &mut Vec<TimedMark>| {
                reader.seek(from)?;
                let limit = visits.len() + LOOKAHEAD;
                while Some(reader.spot) != until
                    && !reader.spot.is_end()
                    && !own_path.is_between_calls(reader.spot)
                    && visits.len() < limit
                {
                    let mark = reader.atom().mark;
                    latest = Some(mark.kind);
                    let is_of_stack =
                        matches!(mark.kind, MarkKind::Call | MarkKind::Return | MarkKind::Unwind);
                    if !is_of_stack || Some(reader.spot) == decider {
                        visits.push(TimedMark { mark, tick: reader.spot.tick });
                    }
                    reader.next_atom()?;
                }
                Ok::<_, Error>(())
            };
        decider.map_or(Ok(()), |decider| read(decider, Some(start), &mut visits))?;
        let differs_at = visits.len();
        read(start, None, &mut visits)?;
        let strand = own_path.strands.get(name).map(|(strand, _)| *strand);
        let call_exit = match latest {
            _ if !own_path.is_between_calls(reader.spot) => None,
            Some(MarkKind::Return | MarkKind::Unwind) => latest,
            // A tail call to a library returns with no mark.
            _ => (!reader.spot.is_end()).then_some(MarkKind::Return),
        };
        Ok(Self { own_path, strand, visits, is_decided: decider.is_some(), differs_at, call_exit })
    }

    pub fn position(&self, visit: &TimedMark) -> Option<Position> {
        self.strand.map(|strand| Position {
            image: strand.image,
            tick: visit.tick,
            pc: visit.mark.pc,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.differs_at == self.visits.len() && self.call_exit.is_none()
    }
}
