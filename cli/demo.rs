//! `ttd demo`: records a failing and a passing run of a program that is built into `ttd`, and
//! compares them, showing each command as a user would type it.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use clap::Args;
use ttd_children::Cleanup;

use crate::progress;
use crate::terminal::{self, FAINT, HEADING, paint};

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tomorrow"));
const SOURCE: &[u8] = include_bytes!("../samples/tomorrow.c");

#[derive(Args)]
pub struct Arguments {
    /// Leave the program, its source and the traces in this folder
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Do not open the window
    #[arg(long)]
    no_window: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let temporary;
    let folder = match &arguments.keep {
        Some(folder) => folder,
        None => {
            temporary = Cleanup::on_interruption(progress::hide_without_waiting)?
                .temporary_folder("ttd-demo-")
                .context("cannot make a temporary folder; set TMPDIR, or give --keep DIR")?;
            temporary.path()
        }
    };
    // The source comes first, or it would look as if it was edited after the build.
    unpack(folder, "tomorrow.c", SOURCE, 0o666)?;
    unpack(folder, "tomorrow", PROGRAM, 0o777)?;
    let introduction = "`tomorrow` works out the day after a date. It gets one date wrong.";
    terminal::print(format_args!("{}\n", paint(FAINT, introduction)))?;
    ttd(folder, "record -o failing.ttd -- ./tomorrow 2000-02-28 2000-02-29", 1)?;
    ttd(folder, "record -o passing.ttd -- ./tomorrow 2024-02-28 2024-02-29", 0)?;
    ttd(folder, "diff failing.ttd passing.ttd", 1)?;
    // The demo has done its job by now, and `gui` says for itself why a window would not open.
    if !arguments.no_window
        && crate::gui::is_available()
        && ttd(folder, "gui failing.ttd passing.ttd", 0).is_err()
    {
        terminal::note("the demo is complete without its window");
    }
    Ok(0)
}

/// Never replaces a file of the user's own.
fn unpack(folder: &Path, name: &str, contents: &[u8], mode: u32) -> anyhow::Result<()> {
    let path = folder.join(name);
    if fs::read(&path).is_ok_and(|present| present == contents) {
        return Ok(());
    }
    let write = || {
        fs::create_dir_all(folder)?;
        OpenOptions::new().write(true).create_new(true).mode(mode).open(&path)?.write_all(contents)
    };
    write().with_context(|| format!("cannot create {}; give --keep a new folder", path.display()))
}

fn ttd(folder: &Path, words: &str, expected_status: i32) -> anyhow::Result<()> {
    terminal::print(format_args!("\n{}\n", paint(HEADING, format_args!("$ ttd {words}"))))?;
    let mut command = Command::new(std::env::current_exe().context("cannot find ttd itself")?);
    command.args(words.split(' ')).current_dir(folder).stdin(Stdio::null());
    let status = ttd_recorder::with_inherited_signals(&mut command)
        .status()
        .context("cannot run ttd again")?;
    if status.code() != Some(expected_status) {
        bail!("the demo stopped, because `ttd {words}` ended with {status}");
    }
    Ok(())
}
