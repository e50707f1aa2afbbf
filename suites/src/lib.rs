//! Runs a test suite with its own runner, and says how to run each of its tests alone.
//!
//! [`runner_for`] picks the adapter for a command. The [`Runner`] runs it through a [`Launcher`], with
//! its usual output, and gives a [`Suite`]: each [`Test`] with its verdict, and the [`TestProgram`] that
//! holds it. Nothing here records or diagnoses.

mod arguments;
mod description;
mod harness;
mod invocation;
mod launcher;
mod relay;
mod runners;
mod suite;
mod xml;

pub use description::run_if_describer;
pub use harness::Harness;
pub use invocation::{Invocation, own_executable};
pub use launcher::Launcher;
pub use runners::{BuildTool, Detail, Runner, run_suite, runner_for, with_target_folder};
pub use suite::{PassRule, Suite, Test, TestProgram, TestVerdict};
