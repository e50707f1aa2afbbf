//! Back and forward through the places visited, as in a browser.

use ttd_analysis::Place;
use ttd_debugger::cursor::Cursor;

pub const MOST_KEPT: usize = 500;

/// For each run, its cursor and the line in view.
pub type VisitedView = Vec<(Option<Cursor>, Option<Place>)>;

#[derive(Default)]
pub struct Visits {
    behind: Vec<VisitedView>,
    ahead: Vec<VisitedView>,
}

fn is_same(one: &VisitedView, other: &VisitedView) -> bool {
    let line = |place: &Option<Place>| place.as_ref().map(|place| place.source.clone());
    one.iter().zip(other).all(|(a, b)| a.0 == b.0 && line(&a.1) == line(&b.1))
}

impl Visits {
    /// Call on leaving `here` for somewhere new.
    pub fn leave(&mut self, here: VisitedView) {
        self.ahead.clear();
        let has_been = here.iter().any(|(cursor, _)| cursor.is_some());
        if has_been && !self.behind.last().is_some_and(|last| is_same(last, &here)) {
            self.behind.push(here);
        }
        self.behind.drain(..self.behind.len().saturating_sub(MOST_KEPT));
    }

    pub fn behind(&self) -> &[VisitedView] {
        &self.behind
    }

    pub fn can_go_back(&self) -> bool {
        !self.behind.is_empty()
    }

    pub fn can_go_forward(&self) -> bool {
        !self.ahead.is_empty()
    }

    pub fn back(&mut self, here: VisitedView) -> Option<VisitedView> {
        // A move that failed left the place where it began.
        self.behind.pop_if(|last| is_same(last, &here));
        self.behind.pop().inspect(|_| self.ahead.push(here))
    }

    pub fn forward(&mut self, here: VisitedView) -> Option<VisitedView> {
        self.ahead.pop().inspect(|_| self.behind.push(here))
    }
}
