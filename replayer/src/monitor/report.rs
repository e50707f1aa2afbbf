//! What a search found, in the program's own terms.

use ttd_symbols::{Format, SourceFrame};
use ttd_trace_format::{Address, Position, ThreadId};

use super::Monitor;
use super::definition::Trigger;
use super::placing::{NoProcess, SiteNotes};
use super::protocol::{MonitorEvent, ObservedEvent};
use crate::recording::{Provenance, Recording};
use crate::session::{Session, SessionError, SessionOptions};

/// Each costs a seek.
const MOST_UNWOUND: usize = 256;

#[derive(Debug, Default)]
pub struct MonitorReport {
    /// Process by process, and within each in order of time.
    pub matches: Vec<Match>,
    /// False if the search stopped at its limit.
    pub is_complete: bool,
    /// What the user must know to trust the result. Safe to print.
    pub warnings: Vec<String>,
}

/// None of its text is safe to print yet.
#[derive(Clone, Debug)]
pub struct Match {
    /// An index into the monitors that were searched for.
    pub monitor: usize,
    /// That of the last event.
    pub position: Position,
    /// Each parameter that the events bind, with its value.
    pub bindings: Vec<(String, String)>,
    pub events: Vec<MatchedEvent>,
    /// How many more events came before the last, in a very long match.
    pub omitted: u64,
}

#[derive(Clone, Debug)]
pub struct MatchedEvent {
    pub label: String,
    pub position: Position,
    pub thread: ThreadId,
    /// Where it happened. For a call into a library, that is the caller.
    pub frame: SourceFrame,
}

impl MonitorReport {
    /// Gives the first events that happened deep in a library, as system calls do, the innermost
    /// frame of the program's own code instead.
    pub fn find_own_frames(&mut self, recording: &Recording) -> Result<(), SessionError> {
        let events = self.matches.iter_mut().flat_map(|found| &mut found.events);
        let foreign = events.filter(|event| {
            !is_own(recording, &event.frame)
                && recording.provenance(event.position.image) == Provenance::WithSources
        });
        let mut events: Vec<_> = foreign.take(MOST_UNWOUND).collect();
        events.sort_by_key(|event| event.position);
        for events in events.chunk_by_mut(|a, b| a.position.image == b.position.image) {
            let mut session =
                Session::open(recording, events[0].position.image, &SessionOptions::default())?;
            for event in events {
                // The `fork` that makes an image comes just before its start.
                session.seek_near(event.position)?;
                if let Some(frame) = session.view()?.frames().find(|frame| session.is_own(frame)) {
                    event.frame = SourceFrame {
                        function: frame.function,
                        location: frame.location,
                        inlined: frame.inlined,
                    };
                }
            }
        }
        Ok(())
    }
}

fn is_own(recording: &Recording, frame: &SourceFrame) -> bool {
    frame.location.as_ref().is_some_and(|at| recording.options().own_code.contains(&at.file))
}

/// `None` if the worker spoke of a site that does not exist.
pub(super) fn describe(
    recording: &Recording,
    monitors: &[Monitor],
    sites: &[SiteNotes],
    sighting: &ObservedEvent,
) -> Option<Match> {
    let notes =
        sighting.events.iter().map(|event| sites.get(event.site.0)).collect::<Option<Vec<_>>>()?;
    let index = notes.last()?.trigger.monitor;
    let monitor = &monitors[index];
    let bindings = monitor.parameters.iter().zip(&sighting.binding).enumerate();
    let bindings = bindings.filter_map(|(parameter, (name, bits))| {
        let bits = (*bits)?;
        let text = notes.iter().rev().find_map(|site| {
            let value = site.values.iter().find(|(bound, _)| *bound == parameter)?.1.value(bits);
            // It is the address of a string that is bound, and not its text.
            (!value.is_pointer()).then(|| value.text(&site.program, &NoProcess, &Format::brief()))
        });
        Some((name.clone(), text.unwrap_or_else(|| format!("{bits:#x}"))))
    });
    let events = sighting.events.iter().zip(&notes).map(|(happening, site)| {
        let monitor = &monitors[site.trigger.monitor];
        let rule = &monitor.events[site.trigger.rule];
        MatchedEvent {
            label: monitor.labels[rule.label.0].clone(),
            position: happening.position,
            thread: happening.thread,
            frame: frame_of(recording, site, &rule.triggers[site.trigger.trigger].value, happening),
        }
    });
    Some(Match {
        monitor: index,
        position: sighting.events.last()?.position,
        bindings: bindings.collect(),
        events: events.collect(),
        omitted: sighting.omitted,
    })
}

fn frame_of(
    recording: &Recording,
    site: &SiteNotes,
    trigger: &Trigger,
    happening: &MonitorEvent,
) -> SourceFrame {
    let mut frames = Vec::new();
    if !matches!(trigger, Trigger::Return(_)) {
        let here = site.program.frames_at(happening.position.pc);
        frames.extend(here.into_iter().skip(site.inline_depth));
    }
    if let Some(caller) = happening.caller {
        frames.extend(site.program.frames_at(Address((caller - 1).0)));
    }
    frames
        .iter()
        .find(|frame| is_own(recording, frame))
        .or(frames.first())
        .cloned()
        .unwrap_or_default()
}
