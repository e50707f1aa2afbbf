//! The two ends of a driven program's standard streams. A step is one line in and one line out.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

use crate::{Error, refuse};

const LONGEST_LINE: usize = 1 << 16;
const TOO_MANY_LINES: &str = "the program printed more answers than it was given lines";

pub struct Conversation {
    input: PipeWriter,
    output: File,
    unread: Vec<u8>,
    patience: Duration,
}

impl Conversation {
    /// With the program's own ends. Its output is a terminal, so that `printf` sends each line at once.
    pub fn open(patience: Duration) -> io::Result<(Self, [Stdio; 2])> {
        let ((theirs, input), terminal) = (io::pipe()?, nix::pty::openpty(None, None)?);
        let mut modes = tcgetattr(&terminal.slave)?;
        cfmakeraw(&mut modes);
        tcsetattr(&terminal.slave, SetArg::TCSANOW, &modes)?;
        for end in [&terminal.master, &terminal.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        fcntl(&input, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok((
            Self { input, output: terminal.master.into(), unread: Vec::new(), patience },
            [theirs.into(), terminal.slave.into()],
        ))
    }

    /// The values of the outputs, or `None` if the program has ended.
    pub fn exchange(
        &mut self,
        step: usize,
        inputs: &[i64],
        outputs: &[String],
    ) -> Result<Option<Vec<i64>>, Error> {
        if self.unread.contains(&b'\n') {
            return refuse(format!("{TOO_MANY_LINES} by step {step}"));
        }
        if self
            .input
            .write_all(input_line(inputs).as_bytes())
            .is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
        {
            return refuse(format!("at step {step} the program has stopped reading its input"));
        }
        let deadline = Instant::now() + self.patience;
        let end = loop {
            match self.unread.iter().position(|&byte| byte == b'\n') {
                Some(end) => break end + 1,
                None if self.unread.len() > LONGEST_LINE => break self.unread.len(),
                None => match read_some(&self.output, &mut self.unread, deadline)? {
                    Some(0) => return Ok(None),
                    Some(_) => {}
                    None => {
                        return refuse(format!(
                            "the program printed no line for step {step} within --timeout; it must answer each line of input with one line"
                        ));
                    }
                },
            }
        };
        let line = String::from_utf8_lossy(self.unread.drain(..end).as_slice()).into_owned();
        match values_of(&line, outputs) {
            Some(values) => Ok(Some(values)),
            None => refuse(format!(
                "at step {step} the program printed \"{:.200}\", which is not a whole number for each of {}",
                line.trim_end(),
                outputs.join(", ")
            )),
        }
    }

    /// Ends its input, and waits for it to end.
    pub fn close(self, outputs: &[String]) -> Result<(), Error> {
        let Self { input, output, mut unread, patience } = self;
        drop(input);
        let deadline = Instant::now() + patience;
        loop {
            unread.truncate(LONGEST_LINE);
            match read_some(&output, &mut unread, deadline)? {
                Some(0) => break,
                Some(_) => {}
                None => {
                    return refuse(
                        "the program did not exit within --timeout of the end of its input",
                    );
                }
            }
        }
        // A last word is harmless. An answer that is left over means that others were taken for the wrong step.
        let has_answer =
            String::from_utf8_lossy(&unread).lines().any(|line| values_of(line, outputs).is_some());
        if has_answer { refuse(TOO_MANY_LINES) } else { Ok(()) }
    }
}

fn values_of(line: &str, outputs: &[String]) -> Option<Vec<i64>> {
    let words = Vec::from_iter(
        line.split(|it: char| it.is_whitespace() || it == ',').filter(|it| !it.is_empty()),
    );
    let value = |(word, name): (&&str, &String)| match &*word
        .strip_prefix(&format!("{name}="))
        .unwrap_or(word)
        .to_lowercase()
    {
        "true" | "on" => Some(1),
        "false" | "off" => Some(0),
        number => number.parse().ok(),
    };
    (words.len() == outputs.len()).then(|| words.iter().zip(outputs).map(value).collect())?
}

pub fn input_line(inputs: &[i64]) -> String {
    Vec::from_iter(inputs.iter().map(i64::to_string)).join(" ") + "\n"
}

/// How many bytes came, which is 0 at the end. `None` at the deadline.
fn read_some(
    mut output: &File,
    into: &mut Vec<u8>,
    deadline: Instant,
) -> io::Result<Option<usize>> {
    let left = deadline.saturating_duration_since(Instant::now());
    let ready = &mut [PollFd::new(output.as_fd(), PollFlags::POLLIN)];
    if left.is_zero() || poll(ready, PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX))? == 0
    {
        return Ok(None);
    }
    let mut buffer = [0; 4096];
    // A terminal whose other end is closed gives an error.
    let count = output.read(&mut buffer).unwrap_or(0);
    into.extend(&buffer[..count]);
    Ok(Some(count))
}
