//! Says why a recording cannot go on, and ends the process.

use std::fmt::Display;
use std::os::fd::RawFd;

use ttd_without_baton::failure::{exit, say};

use crate::link::{self, Message};

pub fn fail(message: impl Display) -> ! {
    say(&format!("ttd: {message}\n"));
    exit()
}

/// As [`fail`], before there is a shared state to report to.
pub fn fail_to_start(socket: RawFd, message: impl Display) -> ! {
    let _ = link::send(socket, &Message::Failed, &[]);
    fail(message)
}
