//! A comparison in plain words, the same on the command line and in the window. Everything here
//! is safe to print.

use ttd_replayer::printable;
use ttd_replayer::recording::describe_ending;

use crate::{Cause, Comparison, Divergence, Place, Side, Way};

/// `1 statement`, `12,034 statements`.
pub fn counted(count: usize, noun: &str) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", groups.collect::<Vec<_>>().join(","))
}

impl Place {
    /// `parse.c:12 in parse_number`.
    pub fn with_function(&self) -> String {
        match (&self.source, &self.function) {
            (Some(_), Some(function)) => format!("{self} in {}", printable(function)),
            _ => self.to_string(),
        }
    }
}

impl Divergence {
    /// What one run did, as a phrase that follows "the failing run".
    pub fn describe_way(&self, side: Side) -> String {
        let departure = self.departure(side);
        let is_near = |place: &Place| {
            departure.place.as_ref().is_some_and(|here| here.file() == place.file())
        };
        let name = |place: &Place| {
            place.function.as_deref().map_or_else(|| place.to_string(), |it| printable(it).into())
        };
        match (&departure.way, &self.cause) {
            (Way::WentTo(place), _) => match place.line() {
                Some(line) if is_near(place) => format!("went on to line {line}"),
                _ => format!("went on to {place}"),
            },
            (Way::Called(place), Cause::Callback { library }) => {
                let library = library.as_deref().map_or("a library".into(), printable);
                format!("had {library} call {}", name(place))
            }
            (Way::Called(place), _) => format!("called {}", name(place)),
            (Way::Stayed, _) => "ran more of this line".into(),
            (Way::Branched { taken: true }, _) => "took a branch here".into(),
            (Way::Branched { taken: false }, _) => "did not take a branch here".into(),
            (Way::Ended(Some(ending)), _) => describe_ending(*ending).into(),
            (Way::Ended(None), _) => "ran nothing more in this thread".into(),
            (Way::NeverRan, _) => "never ran this thread, process or signal handler".into(),
        }
    }
}

impl Comparison {
    /// One sentence on what differed.
    pub fn summary(&self) -> String {
        let Some(divergence) = &self.divergence else {
            return if self.ran_changed_code() {
                "The runs take the same path through the code that both builds have; they differ \
                 in the changed lines that they executed."
            } else if self.failing.ending != self.passing.ending {
                "The runs take the same path through the program's own code, but end differently: \
                 they differ only in data, or inside a library."
            } else {
                "The runs take the same path through the program's own code."
            }
            .into();
        };
        let [failing, passing] = Side::BOTH.map(|side| divergence.describe_way(side));
        let place = divergence.place.with_function();
        format!("At {place}, the failing run {failing}, but the passing run {passing}.")
    }
}
