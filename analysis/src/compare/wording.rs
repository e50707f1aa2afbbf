//! A comparison in plain words, the same on the command line and in the window. Everything here
//! is safe to print.

use std::path::Path;

use ttd_replayer::recording::describe_ending;
use ttd_text::Untrusted;

use crate::code::statement::Place;
use crate::compare::calls::{CallEnding, ComparedCall};
use crate::compare::comparison::Comparison;
use crate::compare::divergence::{DepartureWay, Divergence, DivergenceCause};
use crate::compare::subject::ComparedRun;
use crate::compare::values::{BranchOperand, Holder, ValueDivergence, ValueFindings};
use crate::runs::side::Side;

impl ComparedRun {
    /// As [`Place::with_function`], with the path as an editor in the run's folder would take it.
    pub fn full_name(&self, place: &Place) -> String {
        let Some((file, line)) = &place.source else { return place.to_string() };
        let folder = String::from_utf8_lossy(&self.recording.run().start.directory);
        let path = Path::new(&**file);
        let path = path.strip_prefix(&*folder).ok().filter(|_| folder != "/").unwrap_or(path);
        let function = place.function.as_ref().map(|name| format!(" in {name}"));
        Untrusted::from(format!("{}:{line}{}", path.display(), function.unwrap_or_default()))
            .to_string()
    }

    /// The command, without the program's folder if it is longer than `room` characters: the
    /// arguments are what tell two runs apart.
    pub fn command_within(&self, room: usize) -> String {
        let line = self.recording.command_line();
        let program = self.recording.typed_program();
        match program.rfind('/').filter(|&slash| slash > 1 && line.chars().count() > room) {
            Some(slash) => format!("…{}", &line[slash..]),
            None => line,
        }
    }

    /// Names the process too, unless it is simply the recorded command.
    pub fn describe_ending(&self) -> String {
        if let Some(ComparedCall { function, number, count, ending, .. }) = &self.call {
            let ending = match ending {
                CallEnding::Returned => "returned".into(),
                CallEnding::Unfinished => "never returned".into(),
                CallEnding::Unwound => "was unwound".into(),
                CallEnding::Crashed => describe_ending(self.ending),
            };
            return format!("{}#{number} of {count} {ending}", Untrusted::from(function));
        }
        let (name, ending) =
            (self.recording.program_name(self.image), describe_ending(self.ending));
        match self.image.0 {
            0 => ending.into(),
            _ => format!("process {}, {name}, {ending}", self.process),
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
        let name = |place: &Place| place.short_function().unwrap_or_else(|| place.to_string());
        let is_renumbered = departure.place.as_ref().is_some_and(|here| {
            !self.is_apart && (here.file(), here.line()) != (self.place.file(), self.place.line())
        });
        let way = match (&departure.way, &self.cause) {
            (DepartureWay::WentTo(place), _) => match place.line() {
                Some(line) if is_near(place) && is_renumbered => {
                    format!("went on to its line {line}")
                }
                Some(line) if is_near(place) => format!("went on to line {line}"),
                _ => format!("went on to {place}"),
            },
            (DepartureWay::Called(place), DivergenceCause::Callback { library }) => {
                let library = library.as_deref().map_or("a library".into(), Untrusted::from);
                format!("had {library} call {}", name(place))
            }
            (DepartureWay::Called(place), _) => format!("called {}", name(place)),
            (DepartureWay::Stayed, _) if self.place.source.is_none() => {
                "ran this code again".into()
            }
            (DepartureWay::Stayed, _) => "ran more of this line".into(),
            (DepartureWay::Branched { taken }, _) if self.place.source.is_some() => {
                format!("{} the next part of this line", if *taken { "skipped" } else { "ran" })
            }
            (DepartureWay::Branched { taken: true }, _) => "took a branch here".into(),
            (DepartureWay::Branched { taken: false }, _) => "did not take a branch here".into(),
            (DepartureWay::LeftCall { has_returned: true }, _) => "returned to the test".into(),
            (DepartureWay::LeftCall { has_returned: false }, _) => "was unwound to the test".into(),
            (DepartureWay::Ended(Some(ending)), _) => describe_ending(*ending).into(),
            (DepartureWay::Ended(None), _) => "ran nothing more in this thread".into(),
            (DepartureWay::NeverRan, _) => {
                "never ran this thread, process or signal handler".into()
            }
        };
        match &departure.place {
            Some(place) if self.is_apart && side != self.side => format!("{way} from {place}"),
            _ => way,
        }
    }
}

impl ValueDivergence {
    /// `total`, `the argument n`, `byte 40 of out.bin`.
    pub fn describe_holder(&self) -> String {
        match &self.holder {
            Holder::Argument(name) => format!("the argument {name}"),
            Holder::Variable(name) => name.to_string(),
            Holder::Result => "the value returned".into(),
            Holder::Output { destination, offset, line } => match line {
                Some(line) => {
                    format!("line {line} of {destination} (at byte {offset})")
                }
                None => format!("byte {offset} of {destination}"),
            },
        }
    }

    pub fn printable_values(&self) -> [String; 2] {
        self.values.each_ref().map(Untrusted::to_string)
    }
}

impl BranchOperand {
    /// `n = 3`, or `compared 3 with 5`.
    pub fn describe(&self, side: Side) -> String {
        let value = &self.values[side];
        match &self.name {
            Some(name) => format!("{name} = {value}"),
            None => format!("compared {value}"),
        }
    }
}

impl Comparison {
    /// One sentence on what differed, and another on what the runs wrote if that is later.
    pub fn summary(&self) -> String {
        if let Some(tests) = self.two_tests.as_ref().filter(|tests| tests.matched_calls == 0) {
            return tests.describe();
        } else if let Some(divergence) = &self.divergence {
            return self.describe(divergence);
        }
        let (noun, observations) = (self.noun(), self.observations());
        let same_path = format!("The {noun}s take the same path through the program's own code");
        if self.two_tests.is_some() {
            let value = observations.value.as_ref().map(|it| format!(", but at {}", self.contrast(it)));
            format!(
                "The matched calls of the two tests take the same path{}.",
                value.unwrap_or_default()
            )
        } else if let Some(value) = &observations.value {
            let later = self.later_output().map(|it| format!(" Then at {}.", self.contrast(it)));
            let (first, later) = (self.contrast(value), later.unwrap_or_default());
            format!("The {noun}s take the same path, but at {first}.{later}")
        } else if self.ran_changed_code() {
            "The runs take the same path through the code that both builds have; they differ in \
             the changed lines that they executed."
                .into()
        } else if let Some(ending) = self.other_ending() {
            format!("{same_path}, but end differently: {ending}.")
        } else if self.observations.get().is_none() {
            format!("{same_path}; their data has not been compared yet.")
        } else if !observations.doubts.is_empty() {
            format!("The {noun}s are not known to be the same: {}.", observations.doubts.join("; "))
        } else {
            same_path + "."
        }
    }

    /// The first difference in what the runs wrote, unless that is the first differing value.
    pub fn later_output(&self) -> Option<&ValueDivergence> {
        let ValueFindings { value, output, .. } = self.observations();
        output.as_ref().filter(|it| value.as_ref().is_none_or(|value| value.holder != it.holder))
    }

    fn contrast(&self, value: &ValueDivergence) -> String {
        let (noun, [failing, passing]) = (self.noun(), value.printable_values());
        format!(
            "{}, {} is {failing} in the failing {noun} and {passing} in the passing {noun}",
            value.place.with_function(),
            value.describe_holder()
        )
    }

    /// One sentence on any of its divergences.
    pub fn describe(&self, divergence: &Divergence) -> String {
        let [failing, passing] = Side::BOTH.map(|side| divergence.describe_way(side));
        let (noun, place) = (self.noun(), divergence.place.with_function());
        format!("At {place}, the failing {noun} {failing}, but the passing {noun} {passing}.")
    }

    /// What the two things compared are.
    pub fn noun(&self) -> &'static str {
        if self.failing.call.is_some() { "call" } else { "run" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_keep_types_and_the_owners_of_closures() {
        for (name, short) in [
            ("time::civil::Date::new", "Date::new"),
            ("app::main::{{closure}}", "main::{{closure}}"),
            ("<app::Cart as core::fmt::Debug>::fmt", "<Cart as Debug>::fmt"),
        ] {
            let (source, binary, address, is_changed) = Default::default();
            let place = Place { function: Some(name.into()), source, binary, address, is_changed };
            assert_eq!(place.short_function().as_deref(), Some(short));
        }
    }
}
