//! `ttd watch`: stores each save on one thread and judges it on another, so that a long build
//! never makes it miss one.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};

use clap::Args;
use nix::sys::signal::{SigSet, Signal};
use ttd_history::{Judge, JudgeEvent, Level, SaveId, Store, Stored, Timeline, Watcher, clock};
use ttd_text::{counted, printable};

use crate::history::words::{self, level_style};
use crate::terminal::{self, FAINT, paint};

const FORM: &str = "\
Cargo and Make projects need no settings. For others, or to test in stages, write a ttd.toml:

    build = \"make\"

    [[stage]]                    # in order, quick ones first
    name = \"easy\"
    tests = \"tests/easy.txt\"     # one command a line; exit 0 passes
    timeout = 10

    [[analyser]]                 # optional: gcc, cppcheck, clippy, or any name with a command
    name = \"cppcheck\"";

#[derive(Args)]
#[command(after_help = FORM)]
pub struct Arguments {
    /// The project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    project: PathBuf,
    /// Only store the saves, and leave them for `ttd history` to judge
    #[arg(long)]
    no_judge: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    exit_when_stopped()?;
    Judge::check_settings(&arguments.project)?;
    let mut watcher = Watcher::new(&arguments.project)?;
    watcher.store().warning().into_iter().for_each(terminal::warn);
    let mut stored = watcher.catch_up()?;
    let mut judge = Judge::new(Store::open(&arguments.project)?)?;
    let (project, files) =
        (watcher.store().place().display(), counted(watcher.file_count(), "file"));
    terminal::note(format_args!("watching {project} ({files}); Ctrl-C stops"));
    if !arguments.no_judge {
        terminal::note(judge.describe()?);
        if let Some(top) = workspace_around(watcher.store().place()) {
            let top = top.display();
            terminal::warn(format_args!(
                "only this folder is copied and built; if it needs its Cargo workspace, watch {top}"
            ));
        }
    }
    let (saves, to_judge) = mpsc::channel();
    if stored.is_none() {
        watcher.store().snapshots().last().into_iter().try_for_each(|last| saves.send(last.id))?;
    }
    std::thread::spawn(move || keep_judging(judge, &to_judge, !arguments.no_judge));
    loop {
        watcher.take_warnings().into_iter().for_each(terminal::warn);
        if let Some(Stored { id, time, files }) = stored {
            let files = words::files(files.iter());
            let line = format!("{}  save {id}  {}", clock::time_of_day(time), printable(&files));
            terminal::print(format_args!("{}\n", paint(FAINT, line)))?;
            saves.send(id)?;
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

/// There is nothing to put in order first: the store survives a kill, and reapers end the tests.
fn exit_when_stopped() -> anyhow::Result<()> {
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    std::thread::spawn(move || {
        if signals.wait().is_ok() {
            std::process::exit(0);
        }
    });
    Ok(())
}

/// Trouble here, such as a half-written `ttd.toml`, only delays the judging until the next save.
fn keep_judging(mut judge: Judge, saves: &Receiver<SaveId>, judges: bool) {
    let mut untold = Vec::new();
    let mut last_trouble = None;
    while let Ok(id) = saves.recv() {
        untold.push(id);
        let mut work = || {
            judge.store().sync()?;
            let mut has_more = judges;
            while has_more {
                untold.extend(saves.try_iter());
                // An undo is judged already, and need not wait for an older save.
                tell(judge.refreshed()?, &mut untold);
                has_more = judge.step(&mut |progress| match progress {
                    JudgeEvent::Judged(store) => tell(store, &mut untold),
                    JudgeEvent::Warning(text) => terminal::warn(text),
                    JudgeEvent::Status(_) => {}
                })?;
            }
            if judges {
                tell(judge.store(), &mut untold);
            }
            judge.store().sync()
        };
        let trouble = work().err().map(|error: ttd_history::Error| error.to_string());
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != last_trouble) {
            terminal::warn(format_args!("{trouble} (saves are still stored)"));
        }
        last_trouble = trouble;
    }
}

/// Prints the verdicts that have come in.
fn tell(store: &Store, untold: &mut Vec<SaveId>) {
    let judged: Vec<SaveId> = untold.extract_if(.., |id| store.judgement(*id).is_some()).collect();
    if judged.is_empty() {
        return;
    }
    let timeline = Timeline::of(store);
    for save in timeline.saves.iter().filter(|save| judged.contains(&save.id)) {
        let Some(judgement) = store.judgement(save.id) else { continue };
        let (level, summary) = match (&save.level, &judgement.build) {
            (Level::NoTests, None) => continue,
            (Level::NoTests, Some(_)) => ("builds".into(), "no tests".into()),
            (level, _) => (level.to_string(), judgement.summary()),
        };
        let level = paint(level_style(&save.level), printable(&level));
        let mut text = format!("{:10}save {}  {level} ({})\n", "", save.id, printable(&summary));
        let new = timeline.faults.iter().find(|fault| fault.first == save.id);
        if let Some(error) = judgement.failed_build().and_then(|build| build.errors.first()) {
            text += &format!("{:12}{}\n", "", printable(&error.1.to_string()));
        } else if let Some(fault) = new {
            text += &format!("{:12}{}\n", "", printable(&words::symptom(store, fault)));
            if fault.introduced.is_some() {
                let hint = format!("to see why: ttd history diff {}", save.id);
                text += &format!("{:12}{}\n", "", paint(FAINT, hint));
            }
        }
        // The watching thread meets the same trouble, and reports it.
        let _ = terminal::print(text);
    }
}
