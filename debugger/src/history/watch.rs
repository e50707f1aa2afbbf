//! Stores each save of a project on one thread and judges it on another, so that a long build never
//! makes it miss one.

use std::convert::Infallible;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};

use anyhow::Result;
use ttd_history::{
    Fault, Judge, JudgeEvent, Judgement, Save, SaveId, SaveTimeline, Store, Stored, Watcher,
};

/// What a watch has to say. Both of its threads report.
pub enum WatchEvent<'a> {
    Began {
        project: &'a Path,
        files: usize,
        /// How saves are judged, in a few words, if they are.
        recipe: Option<&'a str>,
    },
    Stored(&'a Stored),
    Judged(JudgedSave<'a>),
    Warning(&'a str),
}

pub struct JudgedSave<'a> {
    pub store: &'a Store,
    pub save: &'a Save,
    pub judgement: &'a Judgement,
    /// A fault that this save is the first to have.
    pub new_fault: Option<&'a Fault>,
}

/// It ends only with an error in storing, or one that `report` returns for a stored save. The
/// process may exit at any time: the store survives a kill, and no test is left running.
pub fn watch<R>(project: &Path, judges: bool, report: R) -> Result<Infallible>
where
    R: Fn(WatchEvent<'_>) -> Result<()> + Clone + Send + 'static,
{
    let warn = |warning: String| report(WatchEvent::Warning(&warning));
    Judge::check_settings(project)?;
    let mut watcher = Watcher::new(project)?;
    watcher.store().warning().into_iter().try_for_each(warn)?;
    let mut stored = watcher.catch_up()?;
    let mut judge = Judge::new(Store::open(project)?)?;
    let recipe = judges.then(|| judge.describe()).transpose()?;
    let (project, files) = (watcher.store().place(), watcher.file_count());
    report(WatchEvent::Began { project, files, recipe: recipe.as_deref() })?;
    if let Some(top) = workspace_around(project).filter(|_| judges) {
        warn(format!(
            "only this folder is copied and built; if it needs its Cargo workspace, watch {}",
            top.display()
        ))?;
    }
    let (saves, to_judge) = mpsc::channel();
    if stored.is_none() {
        watcher.store().snapshots().last().into_iter().try_for_each(|last| saves.send(last.id))?;
    }
    let their_report = report.clone();
    // If reports cannot be made, this thread meets the same trouble, and returns it.
    std::thread::spawn(move || keep_judging(judge, &to_judge, judges, &|it| _ = their_report(it)));
    loop {
        watcher.take_warnings().into_iter().try_for_each(warn)?;
        if let Some(stored) = &stored {
            report(WatchEvent::Stored(stored))?;
            saves.send(stored.id)?;
        }
        stored = watcher.next_save()?;
    }
}

fn workspace_around(project: &Path) -> Option<&Path> {
    let manifest = |folder: &Path| std::fs::read_to_string(folder.join("Cargo.toml")).ok();
    manifest(project)?;
    let is_top = |folder: &&Path| manifest(folder).is_some_and(|text| text.contains("[workspace"));
    project.ancestors().find(is_top).filter(|&top| top != project)
}

/// Trouble here, such as a half-written `ttd.toml`, only delays the judging until the next save.
fn keep_judging(
    mut judge: Judge,
    saves: &Receiver<SaveId>,
    judges: bool,
    report: &dyn Fn(WatchEvent<'_>),
) {
    let mut unreported = Vec::new();
    let mut last_trouble = None;
    while let Ok(id) = saves.recv() {
        unreported.push(id);
        let mut work = || {
            judge.store().sync()?;
            let mut has_more = judges;
            while has_more {
                unreported.extend(saves.try_iter());
                // An undo is judged already, and need not wait for an older save.
                report_judged(judge.refreshed()?, &mut unreported, report);
                has_more = judge.step(&mut |event| match event {
                    JudgeEvent::Judged(store) => report_judged(store, &mut unreported, report),
                    JudgeEvent::Warning(text) => report(WatchEvent::Warning(&text)),
                    JudgeEvent::Status(_) => {}
                })?;
            }
            if judges {
                report_judged(judge.store(), &mut unreported, report);
            }
            judge.store().sync()
        };
        let trouble = work().err().map(|error: ttd_history::Error| error.to_string());
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != last_trouble) {
            report(WatchEvent::Warning(&format!("{trouble} (saves are still stored)")));
        }
        last_trouble = trouble;
    }
}

fn report_judged(store: &Store, unreported: &mut Vec<SaveId>, report: &dyn Fn(WatchEvent<'_>)) {
    let judged = Vec::from_iter(unreported.extract_if(.., |id| store.judgement(*id).is_some()));
    if judged.is_empty() {
        return;
    }
    let timeline = SaveTimeline::of(store);
    for save in timeline.saves.iter().filter(|save| judged.contains(&save.id)) {
        let Some(judgement) = store.judgement(save.id) else { continue };
        let new_fault = timeline.faults.iter().find(|fault| fault.first == save.id);
        report(WatchEvent::Judged(JudgedSave { store, save, judgement, new_fault }));
    }
}
