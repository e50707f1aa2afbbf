//! End-to-end tests: each module drives the built `ttd` binary as a user would.

#![allow(clippy::unwrap_used, reason = "a panic is how a test helper fails")]

mod harness;

mod ask;
mod assertions;
mod bad_input;
mod calls;
mod check;
mod copied_streams;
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
mod layout;
mod logging;
mod long_runs;
mod manual;
mod many_runs;
mod monitor;
mod protocols;
mod ranking_alone;
mod real_programs;
mod record_command;
mod regress;
mod replay_isolation;
mod replayed_output;
mod schemas;
mod search;
mod sharing;
mod show;
mod special_programs;
mod suite;
mod translation;
mod travel;
mod two_tests;
mod values;
mod waiting_threads;
mod what_if;
mod whole_traces;
mod why;
