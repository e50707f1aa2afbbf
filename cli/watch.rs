//! `ttd watch`: prints each save as it is stored, and again when it is judged.

use std::path::PathBuf;

use clap::Args;
use nix::sys::signal::Signal;
use ttd_children::on_signals;
use ttd_debugger::history::watch::{JudgedSave, WatchEvent, watch};
use ttd_history::{Level, Stored, clock};
use ttd_text::counted;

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
    // There is nothing to put in order first: the store survives a kill, and reapers end the tests.
    on_signals([Signal::SIGINT, Signal::SIGTERM], |_| std::process::exit(0))?;
    match watch(&arguments.project, !arguments.no_judge, print_event)? {}
}

fn print_event(event: WatchEvent<'_>) -> anyhow::Result<()> {
    match event {
        WatchEvent::Began { project, files, recipe } => {
            let (project, files) = (project.display(), counted(files, "file"));
            terminal::note(format_args!("watching {project} ({files}); Ctrl-C stops"));
            recipe.into_iter().for_each(terminal::note);
        }
        WatchEvent::Stored(Stored { id, time, files }) => {
            let files = words::files(files.iter());
            let line = format!("{}  save {id}  {files}", clock::time_of_day(*time));
            terminal::print(format_args!("{}\n", paint(FAINT, line)))?;
        }
        WatchEvent::Judged(judged) => print_judged(&judged)?,
        WatchEvent::Warning(text) => terminal::warn(text),
    }
    Ok(())
}

fn print_judged(judged: &JudgedSave<'_>) -> anyhow::Result<()> {
    let &JudgedSave { store, save, judgement, new_fault } = judged;
    let (level, summary) = match (&save.level, &judgement.build) {
        (Level::NoTests, None) => return Ok(()),
        (Level::NoTests, Some(_)) => ("builds".into(), "no tests".into()),
        (level, _) => (level.name(), judgement.summary()),
    };
    let level = paint(level_style(&save.level), level);
    let mut text = format!("{:10}save {}  {level} ({summary})\n", "", save.id);
    if let Some(error) = judgement.failed_build().and_then(|build| build.errors.first()) {
        text += &format!("{:12}{}\n", "", error.1);
    } else if let Some(fault) = new_fault {
        text += &format!("{:12}{}\n", "", words::symptom(store, fault));
        if fault.introduced.is_some() {
            let hint = format!("to see why: ttd history diff {}", save.id);
            text += &format!("{:12}{}\n", "", paint(FAINT, hint));
        }
    }
    terminal::print(text)
}
