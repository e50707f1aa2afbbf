//! Breakpoints. Each stops both runs, at whatever number its line has in each build.

use ttd_analysis::{Place, Side};
use ttd_debugger::task::{Fetch, TaskError};
use ttd_replayer::session::Where;

use super::run::ShownRun;

pub struct UserBreakpoint {
    /// The run that it was set in, and where.
    pub side: Side,
    pub place: Place,
    /// By side. `None` if that run has no such code.
    pub sites: [Option<Where>; 2],
    pub condition: String,
    pub is_enabled: bool,
    /// Whether it can be placed; and if its line has no code, the next line that has.
    check: Fetch<Option<u32>>,
}

impl UserBreakpoint {
    pub fn new(side: Side, place: Place, sites: [Option<Where>; 2]) -> Self {
        let (condition, check) = Default::default();
        Self { side, place, sites, condition, is_enabled: true, check }
    }

    pub fn condition(&self) -> Option<String> {
        Some(self.condition.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn set_condition(&mut self, condition: String) {
        (self.condition, self.check) = (condition, Fetch::Unasked);
    }

    pub fn is_at(&self, side: Side, site: &Where) -> bool {
        self.sites[side].as_ref() == Some(site)
    }

    /// Why it stops nothing.
    pub fn trouble(&self) -> Option<&str> {
        match &self.check {
            Fetch::Failed(TaskError::Failed(message)) => Some(message),
            _ => None,
        }
    }

    /// Has `run`, its own, check it. True when the answer has just come.
    pub fn poll(&mut self, run: &ShownRun) -> bool {
        let Some(site) = &self.sites[self.side] else { return false };
        let condition = self.condition();
        self.check.ask_once(|| {
            let site = site.clone();
            run.session_thread.ask("Placing a breakpoint", move |session, _| {
                session.breakpoint(&site, condition.as_deref())?;
                let Where::Line { file, line } = site else { return Ok(None) };
                let found = session.snapshot().program().find_line(&file, line).ok();
                Ok(found.map(|found| found.line).filter(|&found| found != line))
            })
        });
        self.check.poll()
    }

    /// Where it really stops, if that is further down.
    pub fn moved_to(&self) -> Option<Place> {
        let line = (*self.check.get()?)?;
        let source = self.place.source.clone().map(|(file, _)| (file, line));
        Some(Place { source, ..self.place.clone() })
    }
}

pub fn site_of(place: &Place) -> Option<Where> {
    place.source.as_ref().map(|(file, line)| Where::Line { file: file.to_string(), line: *line })
}
