//! Runs a program that may be faulty, with limits on its time, memory and output.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

const LIMITS: [&str; 4] = ["--cpu=1", "--as=268435456", "--fsize=1048576", "--core=0"];
/// For a program that waits without using the processor.
const DEADLINE: Duration = Duration::from_secs(20);
/// SIGKILL, SIGXCPU and SIGXFSZ.
const SIGNALS_OF_LIMITS: [i32; 3] = [9, 24, 25];

#[derive(PartialEq)]
pub struct Outcome {
    pub status: ExitStatus,
    pub output: Vec<u8>,
}

impl Outcome {
    pub fn hung(&self) -> bool {
        self.status.signal().is_some_and(|signal| SIGNALS_OF_LIMITS.contains(&signal))
    }
}

/// Runs `command` in `folder`, with no environment but `variables`.
pub fn run(folder: &Path, command: &[String], variables: &[(&str, &OsStr)]) -> Result<Outcome> {
    let output = folder.join("stdout");
    let mut child = Command::new("/usr/bin/prlimit")
        .args(LIMITS)
        .args(command)
        .current_dir(folder)
        .env_clear()
        .envs(variables.iter().copied())
        .stdin(Stdio::null())
        .stdout(File::create(&output)?)
        .stderr(Stdio::null())
        .spawn()
        .context("cannot run prlimit")?;
    let start = Instant::now();
    let status = loop {
        sleep(Duration::from_micros(500) + start.elapsed() / 8);
        match child.try_wait()? {
            Some(status) => break status,
            None if start.elapsed() > DEADLINE => child.kill()?,
            None => {}
        }
    };
    let outcome = Outcome { status, output: fs::read(&output)? };
    fs::remove_file(output)?;
    Ok(outcome)
}
