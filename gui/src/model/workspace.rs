//! What the user has set up for one program: breakpoints, watches, stateful breakpoints and the places
//! visited. It outlasts a switch of runs, a new recording and the window.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use ttd_analysis::{Place, Side};
use ttd_debugger::cursor::Cursor;
use ttd_replayer::monitor::MonitorTable;
use ttd_replayer::recording::{PlaceFinder, Recording};
use ttd_replayer::session::Where;
use ttd_symbols::FileAddress;
use ttd_trace_format::{Address, BlobHash, ImageId, Position, ThreadId};

use super::AppState;
use super::visits::MOST_KEPT;
use crate::preferences::{PRIVATE, replace_file};

/// Of more programs than this, those that were opened longest ago are forgotten.
const MOST_PROGRAMS: usize = 200;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workspace {
    breakpoints: Vec<SavedBreakpoint>,
    watches: Vec<String>,
    monitors: Vec<SavedMonitor>,
    /// The earliest first, each with a cursor for each run.
    visits: Vec<Vec<SavedCursor>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct SavedBreakpoint {
    is_in_passing_run: bool,
    source: Option<(String, u32)>,
    /// For one on an instruction, its run and its address.
    instruction: Option<(String, Address)>,
    condition: String,
    is_enabled: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct SavedMonitor {
    table: MonitorTable,
    path: Option<String>,
    is_armed: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct SavedCursor {
    run: String,
    position: Position,
    thread: ThreadId,
    frame: usize,
}

/// A workspace as it is found for some runs, with the side and the place of each breakpoint that they have.
pub struct FoundWorkspace {
    program: String,
    saved: Workspace,
    places: Vec<Option<(Side, Place)>>,
}

/// Those of all programs, by a hash of the program's path.
#[derive(Clone, Default)]
pub struct Workspaces {
    pub folder: Option<PathBuf>,
    known: HashMap<String, Workspace>,
}

fn run_key(recording: &Recording) -> String {
    format!("{:?}:{}", recording.trace().identity(), recording.run_index())
}

impl Workspaces {
    /// It reads debug info, so it is for a task.
    pub fn find(&self, subjects: &[(Recording, ImageId)]) -> FoundWorkspace {
        let (recording, image) = &subjects[0];
        let program = BlobHash::of(recording.program_file(*image).map_or(&[], |file| &file.path));
        let program = format!("{program:?}");
        let stored = || {
            serde_json::from_slice(&std::fs::read(self.folder.as_ref()?.join(&program)).ok()?).ok()
        };
        let saved: Workspace =
            self.known.get(&program).cloned().or_else(stored).unwrap_or_default();
        let finders = Vec::from_iter(
            subjects.iter().map(|(recording, image)| PlaceFinder::new(recording, *image)),
        );
        let place = |breakpoint: &SavedBreakpoint| {
            let side = if breakpoint.is_in_passing_run && subjects.len() > 1 {
                Side::Passing
            } else {
                Side::Failing
            };
            if breakpoint
                .instruction
                .as_ref()
                .is_some_and(|(run, _)| *run != run_key(&subjects[side as usize].0))
            {
                return None;
            }
            let address =
                FileAddress(breakpoint.instruction.as_ref().map_or(0, |(_, address)| address.0));
            let mut place =
                Place { source: None, function: None, binary: None, address, is_changed: false };
            if let Some((file, line)) = &breakpoint.source {
                let found =
                    finders[side as usize].files(file).into_iter().find(|it| it.text == *file);
                (place.source, place.binary) =
                    (Some((file.as_str().into(), *line)), found.map(|it| it.binary));
            }
            (place.binary.is_some() || breakpoint.instruction.is_some()).then_some((side, place))
        };
        FoundWorkspace { places: saved.breakpoints.iter().map(place).collect(), program, saved }
    }

    /// What cannot be saved is still known until the window closes.
    pub fn keep(&mut self, app: &AppState) {
        let (program, workspace) = (&app.unshown.0, app.workspace());
        let is_new = self.known.insert(program.clone(), workspace.clone());
        let Some(folder) = self.folder.as_ref().filter(|_| is_new.as_ref() != Some(&workspace))
        else {
            return;
        };
        let save = || {
            std::fs::create_dir_all(folder)?;
            replace_file(&folder.join(program), &serde_json::to_vec(&workspace)?, PRIVATE)?;
            let mut files =
                Vec::from_iter(folder.read_dir()?.flatten().filter(|_| is_new.is_none()));
            files.sort_by_cached_key(|it| {
                std::cmp::Reverse(it.metadata().and_then(|it| it.modified()).ok())
            });
            files.iter().skip(MOST_PROGRAMS).try_for_each(|file| std::fs::remove_file(file.path()))
        };
        let _: std::io::Result<()> = save();
    }
}

impl AppState {
    pub(super) fn restore(&mut self, FoundWorkspace { program, saved, places }: FoundWorkspace) {
        let mut unshown = Workspace::default();
        for (saved, place) in saved.breakpoints.into_iter().zip(places) {
            let address = saved.instruction.as_ref().map(|(_, address)| Where::Address(*address));
            match place.and_then(|(side, place)| self.add_breakpoint(side, place, address)) {
                Some(added) => {
                    (added.condition, added.is_enabled) = (saved.condition, saved.is_enabled)
                }
                None => unshown.breakpoints.push(saved),
            }
        }
        self.inspection.watches = saved.watches;
        for SavedMonitor { table, path, is_armed } in saved.monitors {
            if self.monitors.all.iter().all(|it| it.table != table) {
                self.monitors.add(table, path.map(Into::into));
                is_armed.then(|| self.arm_monitor());
            }
        }
        let keys = Vec::from_iter(self.runs.iter().map(|run| run_key(&run.recording)));
        for visit in saved.visits {
            let cursor_in = |key: &String| {
                let &SavedCursor { position, thread, frame, .. } =
                    visit.iter().find(|it| it.run == *key)?;
                Some(Cursor { position, thread, frame, line: None, failure: None })
            };
            let view = Vec::from_iter(keys.iter().map(|key| (cursor_in(key), None)));
            match view.iter().any(|(cursor, _)| cursor.is_some()) {
                true => self.visits.leave(view),
                false => unshown.visits.push(visit),
            }
        }
        self.unshown = (program, unshown);
    }

    fn workspace(&self) -> Workspace {
        let mut workspace =
            Workspace { watches: self.inspection.watches.clone(), ..self.unshown.1.clone() };
        let keys = Vec::from_iter(self.runs.iter().map(|run| run_key(&run.recording)));
        workspace.breakpoints.extend(self.breakpoints.iter().map(|it| SavedBreakpoint {
            is_in_passing_run: it.side == Side::Passing,
            source: it.place.source.as_ref().map(|(file, line)| (file.to_string(), *line)),
            instruction: match it.sites[it.side] {
                Some(Where::Address(address)) => Some((keys[it.side as usize].clone(), address)),
                _ => None,
            },
            condition: it.condition.clone(),
            is_enabled: it.is_enabled,
        }));
        let written = self.monitors.all.iter().filter(|it| !it.table.rows.is_empty());
        workspace.monitors.extend(written.map(|it| SavedMonitor {
            table: it.table.clone(),
            path: it.path.as_ref().and_then(|path| path.to_str().map(Into::into)),
            is_armed: it.armed.is_some(),
        }));
        let here = self.here();
        let views = self.visits.behind().iter().chain((!self.is_untouched).then_some(&here));
        workspace.visits.extend(views.map(|view| {
            let cursors = view
                .iter()
                .zip(&keys)
                .filter_map(|((cursor, _), run)| Some((cursor.as_ref()?, run.clone())));
            cursors
                .map(|(&Cursor { position, thread, frame, .. }, run)| SavedCursor {
                    run,
                    position,
                    thread,
                    frame,
                })
                .collect()
        }));
        workspace.visits.drain(..workspace.visits.len().saturating_sub(MOST_KEPT));
        workspace
    }
}
