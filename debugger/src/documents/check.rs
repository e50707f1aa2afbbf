//! `ttd check`: the heap errors, data races and deadlocks of a run.

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use ttd_checks::{CheckOptions, Checked, Moment};
use ttd_replayer::recording::{Provenance, Recording};
use ttd_replayer::session::{Session, SessionError, SessionOptions};
use ttd_text::Untrusted;
use ttd_trace_format::{Ending, ImageId, Origin, Position};

use super::show::{Call, Thread};
use super::{AsText, Location};
use crate::{Progress, ThreadNumbers};

const MOST_FRAMES: usize = 64;
/// Each takes a replay of its parent up to the fork as well.
const MOST_FORKS: usize = 32;

#[derive(Default, Serialize, JsonSchema)]
pub struct Findings {
    /// In the order in which they happened in each process.
    pub findings: Vec<Finding>,
    /// What could not be looked at.
    pub limits: Vec<Untrusted>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Finding {
    /// `use-after-free`, `double-free`, `invalid-free`, `overflow`, `uninitialised`, `leak`, `race` or `deadlock`.
    pub kind: &'static str,
    /// What happened, and where.
    pub text: Untrusted,
    /// The one that it is chiefly about comes first.
    pub events: Vec<Event>,
    /// How often it happened at that place.
    pub count: u64,
    /// `text` without its places.
    #[serde(skip)]
    pub summary: Untrusted,
    /// An experiment has shown that the failure depends on it, as `text` says.
    #[serde(skip)]
    pub is_proved_cause: bool,
    /// It is a stray write or a wrong free.
    #[serde(skip)]
    pub damages_memory: bool,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Event {
    /// `access`, `allocated`, `freed`, `holds` or `waits`.
    pub role: &'static str,
    pub position: AsText<Position>,
    /// From 1, in order of creation.
    pub thread: usize,
    /// The innermost frame of the program's own code, or else the innermost.
    #[serde(flatten)]
    pub location: Location,
    /// Innermost first.
    pub stack: Vec<Call>,
}

/// A session for each image that a finding has a moment in.
pub(super) struct Sessions<'a> {
    recording: &'a Recording,
    progress: &'a Progress,
    open: FxHashMap<ImageId, Session>,
}

impl<'a> Sessions<'a> {
    pub fn new(recording: &'a Recording, progress: &'a Progress) -> Self {
        Self { recording, progress, open: FxHashMap::default() }
    }

    pub fn event(
        &mut self,
        role: ttd_checks::Role,
        Moment { position, thread }: Moment,
    ) -> Result<Event, SessionError> {
        let session = match self.open.entry(position.image) {
            std::collections::hash_map::Entry::Occupied(open) => open.into_mut(),
            std::collections::hash_map::Entry::Vacant(place) => {
                let session = place.insert(Session::open(
                    self.recording,
                    position.image,
                    &SessionOptions::default(),
                )?);
                session.on_progress(Some(self.progress.replay_reporter()));
                session
            }
        };
        session.seek(position)?;
        let Thread { number, stack, .. } = Thread::read(
            session,
            &ThreadNumbers::of(session),
            session.snapshot().thread(thread)?,
            MOST_FRAMES,
        );
        let location =
            stack.iter().find(|call| call.own).or(stack.first()).map(|call| call.location.clone());
        Ok(Event {
            role: role.name(),
            position: AsText(position),
            thread: number,
            location: location.unwrap_or_default(),
            stack,
        })
    }
}

impl Event {
    /// The text of its line.
    pub fn code(&self) -> Option<&Untrusted> {
        self.stack.iter().find_map(|call| call.code.as_ref())
    }

    /// `parse.c:40`, or else the function, or else the address and its binary.
    pub fn place(&self) -> String {
        let function = || self.location.function.as_ref().map(ToString::to_string);
        let address = || {
            let Call { address, binary, .. } = self.stack.first()?;
            Some(format!("{address} in {}", binary.as_ref()?))
        };
        self.location
            .short()
            .or_else(function)
            .or_else(address)
            .unwrap_or(self.position.to_string())
    }

    /// The lines of the program's own code that led to its place, innermost first.
    pub fn callers(&self) -> impl Iterator<Item = String> {
        self.stack.iter().filter(|call| call.own).skip(1).filter_map(|call| call.location.short())
    }
}

impl Finding {
    fn of(found: ttd_checks::Finding, sessions: &mut Sessions<'_>) -> anyhow::Result<Self> {
        let events = found.moments.iter().map(|&(role, moment)| sessions.event(role, moment));
        let events = events.collect::<Result<Vec<_>, _>>()?;
        let places = events.iter().map(|event| match event.role {
            "access" => format!("at {}", event.place()),
            role => format!("{role} at {}", event.place()),
        });
        let text = format!("{} ({})", found.text, Vec::from_iter(places).join(", "));
        Ok(Self {
            kind: found.kind.name(),
            text: text.into(),
            events,
            count: found.count,
            damages_memory: found.damages_memory,
            summary: found.text.into(),
            is_proved_cause: found.is_proved_cause,
        })
    }

    /// Two findings of one kind at the same lines are one. So are all uses of one block after it was freed.
    fn is_repeat_of(&self, other: &Self) -> bool {
        let places = |it: &Self| {
            let main = it.events.iter().filter(|event| event.role == it.events[0].role);
            std::collections::BTreeSet::from_iter(main.map(|it| {
                (it.location.file.as_ref().map(|file| file.raw().to_owned()), it.place())
            }))
        };
        let freed =
            |it: &Self| Some(it.events.iter().find(|event| event.role == "freed")?.position);
        let is_same_block = freed(self).is_some() && freed(self) == freed(other);
        self.kind == other.kind && (places(self) == places(other) || is_same_block)
    }
}

/// The process that the user named, or else all that run the user's programs.
fn images_to_check(
    recording: &Recording,
    process: Option<&str>,
    limits: &mut Vec<Untrusted>,
) -> anyhow::Result<Vec<ImageId>> {
    let chosen = recording.choose_image(process)?;
    let others = recording.run().images.values().filter(|image| {
        let is_passing_through =
            matches!(image.start.origin, Origin::Fork(_)) && image.ending == Ending::Executed;
        process.is_none()
            && image.id() != chosen
            && !is_passing_through
            && recording.provenance(image.id()) > Provenance::System
    });
    let (mut forks, executed): (Vec<_>, Vec<_>) =
        others.partition(|image| matches!(image.start.origin, Origin::Fork(_)));
    if forks.len() > MOST_FORKS {
        limits.push(format!("only {MOST_FORKS} of the {} forked processes are checked; choose another with --process", forks.len()).into());
        forks.truncate(MOST_FORKS);
    }
    Ok([chosen]
        .into_iter()
        .chain(executed.into_iter().chain(forks).map(|image| image.id()))
        .collect())
}

impl Findings {
    pub fn of(
        recording: &Recording,
        process: Option<&str>,
        options: &CheckOptions,
        progress: &Progress,
    ) -> anyhow::Result<Self> {
        let mut all = Self::default();
        let mut errors = Vec::new();
        for image in images_to_check(recording, process, &mut all.limits)? {
            errors.extend(all.check(recording, image, options, progress));
        }
        // What was found is worth telling even so. That nothing was found is not.
        if !errors.is_empty() && (all.findings.is_empty() || progress.is_cancelled()) {
            return Err(errors.remove(0));
        }
        all.limits
            .extend(errors.iter().map(|it| format!("a check is not complete: {it:#}").into()));
        all.limits.dedup();
        Ok(all)
    }

    /// Returns the error of each check that could not be made. The others' findings are kept.
    pub(super) fn check(
        &mut self,
        recording: &Recording,
        image: ImageId,
        options: &CheckOptions,
        progress: &Progress,
    ) -> Vec<anyhow::Error> {
        let (sessions, reporter) =
            (&mut Sessions::new(recording, progress), || progress.replay_reporter());
        let checks: [&dyn Fn() -> Result<Checked, SessionError>; 3] = [
            &|| ttd_checks::check_deadlock(recording, image, &reporter),
            &|| ttd_checks::check_heap(recording, image, options, reporter()),
            &|| ttd_checks::check_races(recording, image, options, &reporter),
        ];
        checks
            .into_iter()
            .filter_map(|check| {
                check().map_err(Into::into).and_then(|it| self.add(it, sessions)).err()
            })
            .collect()
    }

    fn add(&mut self, checked: Checked, sessions: &mut Sessions<'_>) -> anyhow::Result<()> {
        self.limits.extend(checked.limits.into_iter().map(Into::into));
        for found in checked.findings {
            let finding = Finding::of(found, sessions)?;
            match self.findings.iter_mut().find(|earlier| finding.is_repeat_of(earlier)) {
                Some(earlier) => {
                    earlier.count += finding.count;
                    earlier.damages_memory |= finding.damages_memory;
                }
                None => self.findings.push(finding),
            }
        }
        self.findings.sort_by_key(|finding| !finding.is_proved_cause);
        Ok(())
    }
}
