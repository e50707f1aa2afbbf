//! A session for each of the two runs, opened when first needed.

use std::sync::Arc;
use std::thread;

use ttd_replayer::session::{Session, SessionError, SessionOptions};
use ttd_trace_format::{ImageId, Position};

use crate::Error;
use crate::code::source_line::Globals;
use crate::compare::comparison::Comparison;
use crate::runs::parallel;
use crate::runs::progress::Progress;
use crate::runs::side::Side;

/// For the checkpoints of each. Nearly every move is forward, so few are of use.
const MEMORY: u64 = 256 << 20;

pub struct Replays<'a> {
    comparison: &'a Comparison,
    progress: &'a Progress,
    sessions: [Option<Session>; 2],
    pub globals: Arc<[Globals; 2]>,
}

impl<'a> Replays<'a> {
    pub fn new(comparison: &'a Comparison, progress: &'a Progress) -> Self {
        let globals = Side::BOTH.map(|side| Globals::of(comparison.pairing.program(side))).into();
        Self { comparison, progress, sessions: [None, None], globals }
    }

    pub fn session(&mut self, side: Side, image: ImageId) -> Result<&mut Session, Error> {
        let slot = &mut self.sessions[side];
        if let Some(session) = slot.take().filter(|session| session.start().image == image) {
            return Ok(slot.insert(session));
        }
        let options = SessionOptions { memory: Some(MEMORY), ..SessionOptions::default() };
        let mut session = Session::open(&self.comparison.subject(side).recording, image, &options)?;
        self.progress.cancel_with(&mut session);
        Ok(slot.insert(session))
    }

    /// Does the same work in both runs at once.
    pub fn both<R: Send>(
        &mut self,
        images: [ImageId; 2],
        work: impl Fn(Side, &mut Session) -> Result<R, Error> + Sync,
    ) -> Result<[R; 2], Error> {
        self.session(Side::Failing, images[0])?;
        self.session(Side::Passing, images[1])?;
        let [Some(failing), Some(passing)] = &mut self.sessions else {
            return Err(Error::Incomparable("bug in ttd: a session was not kept".into()));
        };
        thread::scope(|scope| {
            let passing = scope.spawn(|| work(Side::Passing, passing));
            let (failing, passing) = (work(Side::Failing, failing), parallel::join(passing));
            Ok([failing?, passing?])
        })
    }
}

/// False if the run never was exactly there, as when an event came between two instructions.
pub fn try_seek(session: &mut Session, position: Position) -> Result<bool, Error> {
    match session.seek(position) {
        Ok(()) => Ok(true),
        Err(SessionError::Missing(_)) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
