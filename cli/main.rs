//! The `ttd` command. Each subcommand is a module with an `Arguments` struct and a `run` function.
//! An error from one becomes a single line on standard error, and exit status 2.

mod diff;
#[allow(dead_code)]
mod terminal;
#[allow(dead_code)]
mod trace_arguments;

use clap::{Parser, Subcommand};

/// The exit status for any trouble that a command does not give its own status to.
const TROUBLE: u8 = 2;

/// A time-travel debugger: record a program, replay it, and see where a failing run left a
/// passing one.
#[derive(Parser)]
#[command(name = "ttd", version, max_term_width = 100)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show where a failing run left a passing one. Exits 0 if they are the same, 1 if not
    Diff(diff::Arguments),
}

fn run(command: Command) -> anyhow::Result<u8> {
    match command {
        Command::Diff(arguments) => diff::run(arguments),
    }
}

fn exit_status() -> u8 {
    let command_line = CommandLine::try_parse().map(|line| line.command);
    match command_line.map(run) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            terminal::error(format_args!("{error:#}"));
            TROUBLE
        }
        Err(usage) => usage.exit(),
    }
}

fn main() -> std::process::ExitCode {
    exit_status().into()
}
