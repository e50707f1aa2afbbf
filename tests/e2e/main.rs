//! End-to-end tests: each module drives the built `ttd` binary as a user would.

#![allow(clippy::unwrap_used, reason = "a panic is how a test helper fails")]

mod harness;

mod harness_checks;
