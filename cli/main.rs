//! The `ttd` command. Each subcommand is a module with an `Arguments` struct and a `run` function.
//! An error from one becomes a single line on standard error, and exit status 2.

// Rust's own start-up ignores SIGPIPE and opens closed standard streams, and a recorded program
// would inherit both.
#![no_main]

mod ask;
mod asking;
mod calls;
mod check;
mod dap;
mod demo;
mod diff;
mod events;
mod gdb;
mod gui;
mod help;
mod history;
mod hits;
mod info;
mod logging;
mod manual;
mod markdown;
mod mcp;
mod monitor;
mod note;
mod pack;
mod progress;
mod record;
mod regress;
mod replay;
mod screened;
mod search;
mod show;
mod size;
mod terminal;
mod test;
mod trace_arguments;
mod translation;
mod travel_arguments;
mod watch;
mod what_if;
mod why;

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Run a test suite, and find the line at fault for each test that fails. Exits 1 if one does
    Test(test::Arguments),
    /// Run a program and record it. Ends as the program does
    Record(record::Arguments),
    /// Run a recording again, check it, and write its output. Exits 0 if it matched
    Replay(replay::Arguments),
    /// Say what a trace holds
    Info(info::Arguments),
    /// List a run's system calls and signals, each with its position
    Events(events::Arguments),
    /// Show where a failing run left a passing one. Exits 0 if they are the same, 1 if not
    Diff(diff::Arguments),
    /// Find heap errors, data races and deadlocks in a recording. Exits 1 if there are any
    Check(check::Arguments),
    /// Show the source, stack and variables at one moment
    Show(show::Arguments),
    /// List every time that a line or a function ran: a print statement added afterwards
    Hits(hits::Arguments),
    /// List the calls that one call made, with their arguments and results
    Calls(calls::Arguments),
    /// Add a note to a moment of a recording, or list its notes
    Note(note::Arguments),
    /// Say where a value came from, or what led to a moment, back to the input
    Why(why::Arguments),
    /// Find the faulty function by asking whether calls are right. Exits 1 if none is to blame
    Ask(ask::Arguments),
    /// Change a value, a condition or a result at one moment, and see how the run would go on
    Try(what_if::Arguments),
    /// Open the window: two runs side by side, or a debugger for one
    #[command(mut_arg("failing", |argument| argument.required(false)))]
    Gui(diff::RunArguments),
    /// Debug a recording in gdb, forward and backward. Exits as gdb does
    Gdb(gdb::Arguments),
    /// Serve an editor, by the Debug Adapter Protocol on standard input and output
    Dap(dap::Arguments),
    /// Serve a coding agent, by the Model Context Protocol on standard input and output
    Mcp,
    /// Find where a pattern of events matches, such as a read after close. Exits 1 if it does
    Monitor(monitor::Arguments),
    /// Make one small file for a bug report, with all input that it does not need overwritten
    Pack(pack::Arguments),
    /// Explain a regression by what the old version always did. Exits 1 if there are anomalies
    Regress(regress::Arguments),
    /// Find an input next to a failing one that passes, and the branch that parts them. Exits 1 if none
    Explain(search::explain::Arguments),
    /// Find an input that gets a program to a line. Exits 1 unless it does
    Reach(search::reach::Arguments),
    /// Cut a failing input down to the smallest that fails in the same way. Exits 1 if it does not fail
    Reduce(search::reduce::Arguments),
    /// Feed a reactive program generated input that obeys constraints. Exits 1 if its oracle fails
    Drive(search::drive::Arguments),
    /// Snapshot a project at every save, and build and test each snapshot
    Watch(watch::Arguments),
    /// List which save brought in each fault and which removed it, and debug one
    History(history::Arguments),
    /// Record and compare a failing and a passing run of a small built-in program
    Demo(demo::Arguments),
    /// Print a shell's completions for ttd
    Completions(manual::CompletionArguments),
    /// Write the man pages into a folder
    #[command(hide = true)]
    ManPages(manual::PageArguments),
    /// For maintainers of ttd: show how the code at a position is translated
    #[command(hide = true)]
    Translation(translation::Arguments),
}

fn run(command: Command) -> anyhow::Result<u8> {
    match command {
        Command::Test(arguments) => test::run(arguments),
        Command::Record(arguments) => Ok(record::run(arguments)),
        Command::Replay(arguments) => replay::run(arguments),
        Command::Info(arguments) => info::run(arguments),
        Command::Events(arguments) => events::run(arguments),
        Command::Diff(arguments) => diff::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Show(arguments) => show::run(arguments),
        Command::Hits(arguments) => hits::run(arguments),
        Command::Note(arguments) => note::run(arguments),
        Command::Calls(arguments) => calls::run(arguments),
        Command::Dap(arguments) => dap::run(arguments),
        Command::Mcp => mcp::run(),
        Command::Why(arguments) => why::run(arguments),
        Command::Ask(arguments) => ask::run(arguments),
        Command::Try(arguments) => what_if::run(arguments),
        Command::Gui(arguments) => gui::run(arguments),
        Command::Gdb(arguments) => gdb::run(arguments),
        Command::Monitor(arguments) => monitor::run(arguments),
        Command::Pack(arguments) => pack::run(arguments),
        Command::Explain(arguments) => search::explain::run(arguments),
        Command::Reach(arguments) => search::reach::run(arguments),
        Command::Reduce(arguments) => search::reduce::run(arguments),
        Command::Drive(arguments) => search::drive::run(arguments),
        Command::Regress(arguments) => regress::run(arguments),
        Command::Completions(arguments) => manual::print_completions(arguments),
        Command::ManPages(arguments) => manual::write_pages(arguments),
        Command::Translation(arguments) => translation::run(arguments),
        Command::Watch(arguments) => watch::run(arguments),
        Command::History(arguments) => history::run(arguments),
        Command::Demo(arguments) => demo::run(arguments),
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
        Err(usage) => {
            // Laying out the groups takes time, so it waits until there is help to print.
            let usage =
                help::with_groups(CommandLine::command()).try_get_matches().err().unwrap_or(usage);
            let _ = usage.print();
            match usage.use_stderr() {
                false => 0,
                // Any lower status could be the program's own.
                true if std::env::args_os().nth(1).is_some_and(|word| word == "record") => {
                    record::FAILED
                }
                true => TROUBLE,
            }
        }
    }
}

/// Keeps the numbers of closed standard streams from going to files that ttd opens. The stopgaps
/// close on `execve`, so a recorded program finds them closed.
fn fill_closed_streams() {
    use std::os::fd::AsRawFd;
    while let Some(stopgap) =
        std::fs::File::open("/dev/null").ok().filter(|file| file.as_raw_fd() <= 2)
    {
        std::mem::forget(stopgap);
    }
}

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    ttd_debugger::run_if_helper();
    fill_closed_streams();
    ttd_recorder::note_inherited_signals();
    let _ = nix::sys::signal::SigSet::from(nix::sys::signal::SIGPIPE).thread_block();
    logging::start();
    let status = std::panic::catch_unwind(exit_status).unwrap_or_else(|_| {
        terminal::error("that is a bug in ttd; please report it, with the command that you ran");
        TROUBLE
    });
    std::process::exit(status.into())
}
