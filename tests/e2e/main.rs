//! End-to-end tests: each module drives the built `ttd` binary as a user would.

#![allow(clippy::unwrap_used, reason = "a panic is how a test helper fails")]

mod harness;

mod bad_input;
mod diff;
mod divergence;
mod flaky_runs;
mod gdb;
#[cfg(feature = "gui")]
mod gui;
mod harness_checks;
mod history;
mod info_and_events;
mod interruptions;
mod many_runs;
mod monitor;
mod real_programs;
mod record_command;
mod regress;
mod replay_isolation;
mod replayed_output;
mod search;
mod sharing;
mod show;
mod travel;
mod values;
mod why;
