//! Building, testing and analysing snapshots. This is all that runs the project's code.

mod cargo;
mod checkout;
mod narrow;
mod new_test;
mod pair;
mod recipe;
mod scratch;
mod verdict;
mod visit;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::config::{Analyser, Config};
use crate::error::{Error, Result};
use crate::results::Judgement;
use crate::store::{FOLDER, SaveId, Store, StoreRecord, StoreSettings};
use crate::tree::Digest;
use checkout::Includes;
pub use narrow::{Narrowing, minimise};
pub use pair::RecordedPair;
use recipe::{BuildRecipe, current_config, current_digest};
use scratch::ScratchCopy;
use visit::TreeJudging;

const TRACES: &str = "traces";

pub enum JudgeEvent<'p> {
    /// What is being done now. Each replaces the last.
    Status(String),
    /// A judgement has been stored, though its analysers may be still to run.
    Judged(&'p Store),
    Warning(String),
}

/// What one save still needs.
struct PendingSave {
    id: SaveId,
    needs_judgement: bool,
    analysers: Vec<Analyser>,
}

pub struct Judge {
    store: Store,
    project: PathBuf,
    includes: Includes,
    /// Contents to judge again, whatever is known of them.
    doubted: HashSet<Digest>,
    /// Contents that could not be judged, which are not tried again.
    hopeless: HashSet<Digest>,
    warned: HashSet<String>,
}

impl Judge {
    pub fn new(store: Store) -> Result<Self> {
        let Some(project) = store.project().map(PathBuf::from) else {
            return Err(Error::Refused(format!(
                "nothing in an exported history is run; if you trust it, write a save out with \
                 `ttd history export SAVE FOLDER --from {}` and build that",
                store.place().display()
            )));
        };
        let (includes, doubted, hopeless, warned) = Default::default();
        Ok(Self { store, project, includes, doubted, hopeless, warned })
    }

    /// Reports any mistake in a project's `ttd.toml` or test lists.
    pub fn check_settings(project: &Path) -> Result<()> {
        current_config(project).map(drop)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The store, with all that others have added to it.
    pub fn refreshed(&mut self) -> Result<&Store> {
        self.store.refresh().map(|_| &self.store)
    }

    pub fn into_store(self) -> Store {
        self.store
    }

    /// Says in a few words how the latest save is judged.
    pub fn describe(&mut self) -> Result<String> {
        let tree = self.refreshed()?.unchecked_tree(SaveId::MAX);
        Ok(BuildRecipe::of(&tree, &self.store, &self.project)?.describe())
    }

    /// From now on these are used besides those of `ttd.toml`, and besides any that were added
    /// before, unless `afresh`.
    pub fn add_analysers(&mut self, more: &[Analyser], afresh: bool) -> Result<()> {
        let mut settings = self.store.settings().clone();
        settings.added.retain(|old| !afresh && more.iter().all(|new| new.name != old.name));
        settings.added.extend_from_slice(more);
        self.store.change_settings(settings)
    }

    /// Has a save judged again, as after a flaky test or a missing tool.
    pub fn doubt(&mut self, id: SaveId) -> Result<()> {
        self.doubted.insert(self.store.snapshot(id)?.content);
        Ok(())
    }

    /// Does what the newest unfinished save needs. Returns false if there was nothing to do.
    pub fn step(&mut self, report: &mut dyn FnMut(JudgeEvent<'_>)) -> Result<bool> {
        if self.pending(report)?.is_empty() {
            return Ok(false);
        }
        let mut scratch = self.scratch(report)?;
        // Whoever had the copy may have done the work, and there may be a newer save.
        let pending = self.pending(report)?;
        let Some(work) = pending.first() else { return Ok(true) };
        let verb = if work.needs_judgement { "judging" } else { "analysing" };
        report(JudgeEvent::Status(format!("{verb} save {} ({} to go)", work.id, pending.len())));
        let content = self.store.snapshot(work.id)?.content;
        self.doubted.remove(&content);
        match self.work(work, &mut scratch, report) {
            Err(damage @ Error::Damaged { .. }) => {
                self.hopeless.insert(content);
                report(JudgeEvent::Warning(format!("save {} is not judged: {damage}", work.id)));
            }
            result => result?,
        }
        Ok(true)
    }

    fn scratch(&self, report: &mut dyn FnMut(JudgeEvent<'_>)) -> Result<ScratchCopy> {
        let waiting = "waiting for another ttd, which is judging a save";
        ScratchCopy::take(&self.project, || report(JudgeEvent::Status(waiting.into())))
    }

    fn work(
        &mut self,
        work: &PendingSave,
        scratch: &mut ScratchCopy,
        report: &mut dyn FnMut(JudgeEvent<'_>),
    ) -> Result<()> {
        let tree = self.store.tree(work.id)?;
        let recipe = BuildRecipe::of(&tree, &self.store, &self.project)?;
        if recipe.build.is_none() && !recipe.has_tests() && work.analysers.is_empty() {
            let (content, borrowed) = (tree.digest(), recipe.borrowed);
            let judgement = Judgement { content, borrowed, build: None, stages: Vec::new() };
            self.store.append(&StoreRecord::Judgement(judgement))?;
            report(JudgeEvent::Judged(&self.store));
            return Ok(());
        }
        let mut visit =
            TreeJudging::begin(&mut self.store, scratch, &mut self.includes, &tree, recipe)?;
        // A build that worked once and fails now changes the judgement too.
        if work.needs_judgement || !visit.is_built() {
            visit.judge()?;
            report(JudgeEvent::Judged(visit.store_ref()));
        }
        for analyser in work.analysers.iter() {
            if visit.is_built()
                && let Some(trouble) = visit.analyse(analyser)?
                && self.warned.insert(analyser.name.clone())
            {
                let name = &analyser.name;
                report(JudgeEvent::Warning(format!(
                    "{name} failed on save {}: {trouble}",
                    work.id
                )));
            }
        }
        visit.end()
    }

    /// Newest first, and once for each content.
    fn pending(&mut self, report: &mut dyn FnMut(JudgeEvent<'_>)) -> Result<Vec<PendingSave>> {
        self.store.refresh()?;
        let config = current_config(&self.project)?;
        let analysers = self.analysers(&config, report)?;
        let mut current: HashMap<&str, Digest> = HashMap::new();
        let mut seen = self.hopeless.clone();
        let mut pending = Vec::new();
        for snapshot in self.store.snapshots().iter().rev().filter(|s| seen.insert(s.content)) {
            let (id, is_doubted) = (snapshot.id, self.doubted.contains(&snapshot.content));
            let standing = self.store.judgement(id).filter(|judgement| {
                let mut borrowed = judgement.borrowed.iter();
                !is_doubted
                    && borrowed.all(|(name, digest)| {
                        let now = || current_digest(&self.project, &config, name);
                        *digest == *current.entry(name).or_insert_with(now)
                    })
            });
            let builds = standing.is_none_or(|judgement| judgement.failed_build().is_none());
            let is_due = |each: &&Analyser| is_doubted || self.store.analysis(id, each).is_none();
            let analysers: Vec<_> = analysers.iter().filter(is_due).cloned().collect();
            if standing.is_none() || builds && !analysers.is_empty() {
                pending.push(PendingSave { id, needs_judgement: standing.is_none(), analysers });
            }
        }
        Ok(pending)
    }

    /// Those that can be run.
    fn analysers(
        &mut self,
        config: &Config,
        report: &mut dyn FnMut(JudgeEvent<'_>),
    ) -> Result<Vec<Analyser>> {
        let mut analysers = config.analysers.clone();
        let added = self.store.settings().added.clone();
        analysers.retain(|own| added.iter().all(|other| other.name != own.name));
        analysers.extend(added.iter().cloned());
        self.store.change_settings(StoreSettings { analysers: analysers.clone(), added })?;
        analysers.retain(|analyser| {
            let missing = analyser.program().filter(|program| !scratch::is_installed(program));
            if let Some(program) = missing.filter(|&program| self.warned.insert(program.into())) {
                report(JudgeEvent::Warning(format!(
                    "{program} is not installed, so it is not run"
                )));
            }
            missing.is_none()
        });
        Ok(analysers)
    }

    /// Forgets the saves before `first`, and frees the recordings and the scratch copy too.
    pub fn prune(&mut self, first: SaveId, report: &mut dyn FnMut(JudgeEvent<'_>)) -> Result<()> {
        let scratch = self.scratch(report)?;
        self.store.prune(first)?;
        checkout::remove(&self.project.join(FOLDER).join(TRACES))?;
        scratch.clear()
    }
}
