//! The editor's breakpoints of every kind, and what they come to in one process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use ttd_debugger::cursor::StopConditions;
use ttd_debugger::documents::events::Events;
use ttd_replayer::session::{
    Breakpoint, Session, SessionError, Unwinding, WatchKind, Watchpoint, When, Where,
};
use ttd_symbols::Format;
use ttd_text::Untrusted;
use ttd_trace_format::{Address, ImageId, Position, Span};

use super::Adapter;
use super::memory::address_of;
use super::output::LogPoint;

/// Each with its label, and whether it is on at first.
pub const EXCEPTION_FILTERS: [(&str, &str, bool); 4] = [
    ("failure", "The failure", true),
    ("throw", "C++: every throw", false),
    ("panic", "Rust and Go: every panic", false),
    ("signal", "Every signal", false),
];

#[derive(Deserialize)]
pub struct Source {
    path: Option<String>,
    name: Option<String>,
}

#[derive(Deserialize)]
pub struct LineArguments {
    source: Source,
    #[serde(default)]
    breakpoints: Vec<Asked>,
}

#[derive(Deserialize)]
pub struct ListArguments {
    breakpoints: Vec<Asked>,
}

#[derive(Deserialize)]
pub struct ExceptionArguments {
    filters: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataArguments {
    name: String,
    variables_reference: Option<usize>,
    frame_id: Option<usize>,
}

/// The fields of all kinds of breakpoint.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Asked {
    line: Option<u32>,
    name: Option<String>,
    instruction_reference: Option<String>,
    offset: Option<i64>,
    data_id: Option<String>,
    access_type: Option<String>,
    condition: Option<String>,
    log_message: Option<String>,
}

/// The editor sends all the breakpoints of one of these at once.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    File(String),
    Functions,
    Instructions,
}

#[derive(Clone)]
struct Wanted {
    id: usize,
    place: Where,
    condition: Option<String>,
    log_message: Option<String>,
}

/// The `reason` of a stop, and the id of its breakpoint if it has one.
pub type Cause = (&'static str, Option<usize>);

/// What stops a move in one process, or prints on its way.
#[derive(Default)]
pub struct Placed {
    pub stops: StopConditions,
    /// For each of its breakpoints, and for each of its watchpoints.
    pub causes: Vec<Cause>,
    pub data_ids: Vec<usize>,
    pub log_points: Vec<LogPoint>,
    pub failure: Option<Position>,
    /// By id: the line that it is at, or why it is nowhere.
    outcomes: BTreeMap<usize, Result<Option<u32>, String>>,
}

pub struct Breakpoints {
    groups: BTreeMap<Group, Vec<Wanted>>,
    data: Vec<(usize, ImageId, Watchpoint)>,
    filters: Vec<String>,
    count: usize,
    placed: Option<(ImageId, Arc<Placed>)>,
    /// Of each image that has been asked, since finding it takes a search.
    failures: BTreeMap<ImageId, Option<Position>>,
}

impl Default for Breakpoints {
    fn default() -> Self {
        let filters = EXCEPTION_FILTERS.iter().filter(|it| it.2).map(|it| it.0.into()).collect();
        let (groups, data, count, placed, failures) = Default::default();
        Self { groups, data, filters, count, placed, failures }
    }
}

/// A file that was compiled at another path is known by the end of its path, and by its text.
fn in_recorded_file(session: &Session, place: &Where) -> Result<Where, SessionError> {
    let (Where::Line { file, line }, Err(error)) = (place, session.resolve(place)) else {
        return Ok(place.clone());
    };
    let path = Path::new(file);
    let tails = (1..path.components().count())
        .map(|skipped| PathBuf::from_iter(path.components().skip(skipped)));
    let mut places =
        tails.map(|tail| Where::Line { file: tail.to_string_lossy().into(), line: *line });
    let has_its_text = |place: &Where| {
        let (address, site) = session.resolve(place).ok()?.into_iter().next()?;
        Some(session.source_at(address, &site.location?.file)?.is_at(path))
    };
    places.find(|place| has_its_text(place) == Some(true)).ok_or(error)
}

impl Placed {
    fn add(
        &mut self,
        session: &Session,
        group: &Group,
        wanted: &Wanted,
    ) -> Result<Option<u32>, SessionError> {
        let (place, condition) =
            (in_recorded_file(session, &wanted.place)?, wanted.condition.clone());
        let breakpoint = session.breakpoint(&place, condition.as_deref())?;
        let line =
            session.resolve(&place)?.into_iter().find_map(|(_, site)| Some(site.location?.line));
        let reason = match group {
            Group::File(_) => "breakpoint",
            Group::Functions => "function breakpoint",
            Group::Instructions => "instruction breakpoint",
        };
        match &wanted.log_message {
            Some(message) => self.log_points.push(LogPoint::new(place, condition, message)),
            None => self.stop_at(breakpoint, (reason, Some(wanted.id))),
        }
        Ok(line.filter(|_| matches!(group, Group::File(_))))
    }

    fn stop_at(&mut self, breakpoint: Breakpoint, cause: Cause) {
        self.stops.placed.push(breakpoint);
        self.causes.push(cause);
    }

    fn add_exceptions(
        &mut self,
        session: &Session,
        filters: &[String],
    ) -> Result<(), SessionError> {
        let is_on = |filter: &str| filters.iter().any(|it| it == filter);
        for (filter, unwinding) in [("throw", Unwinding::Throw), ("panic", Unwinding::Panic)] {
            if is_on(filter) {
                self.stop_at(session.breakpoint_at(unwinding)?, ("exception", None));
            }
        }
        let mut marks =
            Vec::from_iter(self.failure.filter(|_| is_on("failure")).map(|it| (it, String::new())));
        if is_on("signal") {
            let events = Events::read(session.recording(), &[session.start().image])?.events;
            let signals = events.into_iter().filter(|event| event.kind == "signal");
            marks.extend(
                signals.map(|it| (it.position.0, format!("The program gets {}.", it.name))),
            );
        }
        marks.sort();
        self.stops.matches = marks.into();
        Ok(())
    }
}

impl Adapter {
    pub(super) fn placed(&mut self, image: ImageId) -> Result<Arc<Placed>> {
        if let Some((_, placed)) = self.breakpoints.placed.as_ref().filter(|(it, _)| *it == image) {
            return Ok(placed.clone());
        }
        let Breakpoints { groups, filters, data, failures, .. } = &self.breakpoints;
        let (groups, filters, failure) =
            (groups.clone(), filters.clone(), failures.get(&image).copied());
        let data =
            data.iter().filter(|it| it.1 == image).map(|&(id, _, watchpoint)| (id, watchpoint));
        let mut placed = Placed::default();
        (placed.data_ids, placed.stops.watchpoints) = data.unzip();
        let (launched, client) = self.run()?;
        let at_failure = launched.processes.known_cursor(image).filter(|it| it.failure.is_some());
        let failure = failure.or(at_failure.map(|cursor| Some(cursor.position)));
        let placed =
            launched.processes.ask(client, image, "Placing breakpoints", move |session, _| {
                placed.failure = match failure.ok_or(()).or_else(|()| {
                    session.visit(&When::Failure, None).map(|_| Some(session.position()))
                }) {
                    Err(SessionError::Missing(_)) => None,
                    found => found?,
                };
                for (group, wanted) in
                    groups.iter().flat_map(|(group, all)| all.iter().map(move |it| (group, it)))
                {
                    let outcome =
                        placed.add(session, group, wanted).map_err(|error| error.to_string());
                    placed.outcomes.insert(wanted.id, outcome);
                }
                placed.add_exceptions(session, &filters).map(|()| Arc::new(placed))
            })?;
        self.breakpoints.failures.insert(image, placed.failure);
        Ok(self.breakpoints.placed.insert((image, placed)).1.clone())
    }

    fn describe_breakpoint(&self, id: usize, placed: Option<&Placed>) -> Value {
        match placed.and_then(|it| it.outcomes.get(&id)) {
            None => json!({"id": id, "verified": false, "reason": "pending"}),
            Some(Ok(line)) => {
                json!({"id": id, "verified": true, "line": line.map(|it| self.client.line_to_client(it))})
            }
            Some(Err(why)) => {
                let message = Untrusted::from(why.lines().next().unwrap_or_default()).to_string();
                json!({"id": id, "verified": false, "reason": "failed", "message": message})
            }
        }
    }

    /// Tells the editor where all of them are in the present process.
    pub(super) fn place_pending_breakpoints(&mut self) {
        let ids = Vec::from_iter(self.breakpoints.groups.values().flatten().map(|it| it.id));
        let Some(image) =
            self.launched.as_ref().map(|it| it.processes.present).filter(|_| !ids.is_empty())
        else {
            return;
        };
        let Ok(placed) = self.placed(image) else { return };
        for id in ids {
            let breakpoint = self.describe_breakpoint(id, Some(&placed));
            self.client
                .sender
                .event("breakpoint", json!({"reason": "changed", "breakpoint": breakpoint}));
        }
    }

    fn new_id(&mut self) -> usize {
        self.breakpoints.count += 1;
        self.breakpoints.count
    }

    fn replace(
        &mut self,
        group: Group,
        asked: Vec<Asked>,
        place_of: impl Fn(&Self, &Asked) -> Result<Where>,
    ) -> Result<Value> {
        let (mut kept, mut ids) = (Vec::new(), Vec::new());
        for asked in asked {
            let (id, place) = (self.new_id(), place_of(self, &asked));
            let [condition, log_message] = [asked.condition, asked.log_message]
                .map(|it| it.filter(|text| !text.trim().is_empty()));
            ids.push((
                id,
                place.map(|place| kept.push(Wanted { id, place, condition, log_message })),
            ));
        }
        self.breakpoints.groups.insert(group, kept);
        self.breakpoints.placed = None;
        let image =
            self.launched.as_ref().map(|it| it.processes.present).filter(|_| !ids.is_empty());
        let placed = image.map(|image| self.placed(image)).transpose()?;
        let described = ids.into_iter().map(|(id, outcome)| match outcome {
            Ok(()) => self.describe_breakpoint(id, placed.as_deref()),
            Err(why) => refused(id, &why),
        });
        Ok(json!({"breakpoints": Vec::from_iter(described)}))
    }

    pub(super) fn set_line_breakpoints(
        &mut self,
        LineArguments { source, breakpoints }: LineArguments,
    ) -> Result<Value> {
        let file = source.path.or(source.name).context("the source has no path")?;
        self.replace(Group::File(file.clone()), breakpoints, |adapter, asked| {
            let line = asked
                .line
                .map(|line| adapter.client.line_from_client(line))
                .filter(|line| *line > 0);
            Ok(Where::Line { file: file.clone(), line: line.context("it has no line")? })
        })
    }

    pub(super) fn set_function_breakpoints(
        &mut self,
        ListArguments { breakpoints }: ListArguments,
    ) -> Result<Value> {
        self.replace(Group::Functions, breakpoints, |_, asked| {
            asked
                .name
                .as_deref()
                .context("it has no name")?
                .parse()
                .map_err(|why: String| anyhow!(why))
        })
    }

    pub(super) fn set_instruction_breakpoints(
        &mut self,
        ListArguments { breakpoints }: ListArguments,
    ) -> Result<Value> {
        self.replace(Group::Instructions, breakpoints, |_, asked| {
            address_of(asked.instruction_reference.as_deref().unwrap_or_default(), asked.offset)
                .map(Where::Address)
        })
    }

    pub(super) fn set_exception_breakpoints(
        &mut self,
        ExceptionArguments { filters }: ExceptionArguments,
    ) -> Result<Value> {
        let is_known = |filter: &String| json!({"verified": EXCEPTION_FILTERS.iter().any(|it| it.0 == filter)});
        let body = json!({"breakpoints": Vec::from_iter(filters.iter().map(is_known))});
        (self.breakpoints.filters, self.breakpoints.placed) = (filters, None);
        Ok(body)
    }

    /// The id of some data is its image, its address and its length.
    pub(super) fn describe_data(
        &mut self,
        DataArguments { name, variables_reference, frame_id }: DataArguments,
    ) -> Result<Value> {
        let (frame, node) = match variables_reference.filter(|it| *it > 0) {
            Some(list) => self.named_part(list, &name)?,
            None => {
                let frame = self.frame(frame_id)?;
                let node = self.evaluate_in(&frame, &name, Format::brief());
                (frame, node)
            }
        };
        let node = match node {
            Ok(node) => node,
            Err(why) => {
                return Ok(json!({"dataId": null, "description": Untrusted::of(why).to_string()}));
            }
        };
        let name = Untrusted::from(node.expression);
        Ok(match node.memory.filter(|it| it.length > 0) {
            Some(Span { start, length }) => json!({
                "dataId": format!("{}/{}/{length}", frame.cursor.position.image.0, start.0),
                "description": format!("{name} ({length} bytes at {start})"),
                "accessTypes": ["write", "read", "readWrite"],
            }),
            None => {
                json!({"dataId": null, "description": format!("{name} is not in memory here; try `why {name}` in the console")})
            }
        })
    }

    pub(super) fn set_data_breakpoints(
        &mut self,
        ListArguments { breakpoints }: ListArguments,
    ) -> Result<Value> {
        (self.breakpoints.data, self.breakpoints.placed) = Default::default();
        let described = breakpoints.iter().map(|asked| {
            let id = self.new_id();
            match watchpoint_of(asked) {
                Ok((image, watchpoint)) => self.breakpoints.data.push((id, image, watchpoint)),
                Err(why) => return refused(id, &why),
            }
            json!({"id": id, "verified": true})
        });
        Ok(json!({"breakpoints": Vec::from_iter(described)}))
    }
}

fn refused(id: usize, why: &anyhow::Error) -> Value {
    json!({"id": id, "verified": false, "reason": "failed", "message": Untrusted::of(why).to_string()})
}

fn watchpoint_of(asked: &Asked) -> Result<(ImageId, Watchpoint)> {
    ensure!(
        asked.condition.as_deref().is_none_or(str::is_empty),
        "a data breakpoint cannot have a condition"
    );
    let numbers =
        asked.data_id.iter().flat_map(|id| id.split('/')).map(|it| it.parse::<u64>().ok());
    let [Some(image), Some(start), Some(length @ 1..)] = Vec::from_iter(numbers)[..] else {
        bail!("that `dataId` did not come from `dataBreakpointInfo`")
    };
    let kind = match asked.access_type.as_deref() {
        Some("read") => WatchKind::Read,
        Some("readWrite") => WatchKind::Access,
        _ => WatchKind::Write,
    };
    let span = Span::new(Address(start), length.min(u64::MAX - start));
    Ok((ImageId(image.try_into()?), Watchpoint { span, kind }))
}
