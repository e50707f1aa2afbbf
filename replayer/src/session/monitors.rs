//! Stateful breakpoints as stops. Their matches are found once, and are then [`Stops::marks`].
//!
//! [`Stops::marks`]: super::Stops::marks

use super::Session;
use crate::monitor::{Monitor, Report, Search, SearchError};

const MOST_MATCHES: usize = 100_000;

impl Session {
    /// The matches in this image, in order. The cursor stays where it is.
    pub fn monitor(&mut self, monitors: &[Monitor]) -> Result<Report, SearchError> {
        let images = [self.start().image];
        let search = Search {
            recording: &self.recording,
            monitors,
            images: Some(&images),
            most_matches: MOST_MATCHES,
        };
        search.run(&mut |progress| self.timeline.tell(progress))
    }
}
