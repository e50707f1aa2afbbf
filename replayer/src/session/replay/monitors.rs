//! Stateful breakpoints as stops. Their matches are found once, and are then [`Stops::marks`].
//!
//! [`Stops::marks`]: crate::session::Stops::marks

use super::ImageReplay;
use crate::monitor::{Monitor, MonitorReport, MonitorSearch, SearchError};

const MOST_MATCHES: usize = 100_000;

impl ImageReplay {
    /// The matches in this image, in order.
    pub fn monitor(&mut self, monitors: &[Monitor]) -> Result<MonitorReport, SearchError> {
        let images = [self.start().image];
        let search = MonitorSearch {
            recording: &self.recording,
            monitors,
            images: Some(&images),
            most_matches: MOST_MATCHES,
        };
        search.run(&mut |progress| self.timeline.tell(progress))
    }
}
