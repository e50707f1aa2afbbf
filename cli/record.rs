//! `ttd record`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use ttd_children::ChildRecording;
use ttd_debugger::record::{self, Series, VerdictRule, create_trace, earlier_readings_of};
use ttd_recorder::{Exit, Notice, Options, Outcome, RecordError};
use ttd_replayer::recording::describe_ending;
use ttd_replayer::session::Where;
use ttd_trace_format::{CpuModel, Ending, Verdict};

use crate::terminal;

/// As `env` exits when it fails itself.
pub const FAILED: u8 = 125;
/// They need all of a run, or record several.
const WHOLE_RUN_FLAGS: [&str; 4] = ["each", "until_failure", "check", "expect"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace file, or FOLDER/ for a new file in it [default: PROGRAM-N.ttd]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Record one run for each line of FILE, all in one trace. A line holds more arguments, quoted
    /// as in a shell, and perhaps `< INPUT` and `=> EXPECTED`. Exits 0 if all were recorded
    #[arg(long, value_name = "FILE", conflicts_with = "until_failure")]
    each: Option<PathBuf>,
    /// Give the program the random bytes and wall-clock readings of that run
    #[arg(long, value_name = "TRACE")]
    like: Option<PathBuf>,
    /// Let each run of --each have random bytes and clock readings of its own
    #[arg(long, requires = "each", conflicts_with = "like")]
    fresh: bool,
    /// Mark the run as passing or failing, whatever its exit status
    #[arg(long, conflicts_with_all = ["check", "until_failure"])]
    verdict: Option<GivenVerdict>,
    /// Judge each run by a shell command, which reads the run's output and exits 0 to pass it. It
    /// gets the run's arguments as $1, $2 and so on, its number as $TTD_RUN, and the name of its
    /// `< INPUT` as $TTD_STDIN
    #[arg(long, value_name = "COMMAND")]
    check: Option<OsString>,
    /// Pass the run if its standard output equals FILE, which the trace keeps for `ttd diff`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["check", "verdict"])]
    expect: Option<PathBuf>,
    /// Schedule threads with hostility, to bring out races
    #[arg(long)]
    chaos: bool,
    /// The seed for --chaos [default: a random one]
    #[arg(long, value_name = "N", requires = "chaos")]
    seed: Option<u64>,
    /// Try up to N times, and keep the first failing run with one passing run. Exits 1 if a run failed
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    until_failure: Option<u32>,
    /// End a run that takes longer than this, as a failure
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Keep only the last SECONDS of the run, or up to twice that. Send ttd SIGUSR1 to get a trace
    /// while the program goes on
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with_all = WHOLE_RUN_FLAGS)]
    keep_last: Option<Duration>,
    /// Keep nothing until PROGRAM first comes to FILE:LINE, FUNCTION or *0xADDRESS
    #[arg(long, value_name = "WHERE", conflicts_with_all = WHOLE_RUN_FLAGS)]
    start_at: Option<Where>,
    /// Keep no trace if the run passes
    #[arg(long, conflicts_with_all = ["each", "until_failure"])]
    only_if_failed: bool,
    /// Which processor the program is shown
    #[arg(long, value_name = "MODEL", default_value = "portable")]
    cpu: Cpu,
    /// Once the trace is this large, keep only digests of the branches, which replay regenerates
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = crate::size::parse)]
    budget: u64,
    /// Also checksum all writable memory, for replay to check. Slow: it is for testing ttd
    #[arg(long)]
    checksum: bool,
    /// Let the program write only in this folder, and open no socket
    #[arg(long, value_name = "DIR", hide = true)]
    confine: Option<PathBuf>,
    /// Write the reason here if nothing can be recorded
    #[arg(long, value_name = "FILE", hide = true)]
    failure_file: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Cpu {
    /// x86-64-v3 at most, so that the trace replays on other machines
    Portable,
    /// This machine's own, AVX-512 included
    Native,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum GivenVerdict {
    Pass,
    Fail,
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero())
        .ok_or_else(|| "give a number of seconds above 0, such as 10 or 0.5".into())
}

pub fn run(arguments: Arguments) -> u8 {
    let failure_file = arguments.failure_file.clone();
    if let Some(file) = failure_file.clone() {
        std::panic::set_hook(Box::new(move |panic| {
            let _ = ChildRecording::report_failure(&file, &format!("a bug in ttd: {panic}"));
        }));
    }
    match record(arguments) {
        Ok(Exit::Status(status)) => status,
        Ok(Exit::Signal(signal)) => ttd_recorder::die_of(signal),
        Err(error) => {
            let message = format!("{error:#}");
            terminal::error(&message);
            if let Some(file) = failure_file {
                // Without it the parent still sees that there is no trace.
                let _ = ChildRecording::report_failure(&file, &message);
            }
            if ttd_recorder::is_terminated() {
                ttd_recorder::die_of(nix::libc::SIGTERM as u8);
            }
            error.downcast_ref().map_or(FAILED, RecordError::status)
        }
    }
}

fn record(arguments: Arguments) -> Result<Exit> {
    if let Some(Err(cause)) = arguments.confine.as_deref().map(ttd_symbolic::confine) {
        anyhow::bail!(
            "cannot confine the program ({cause}); if no input can make it do harm, add --no-sandbox"
        );
    }
    let mut options = Options {
        command: arguments.command,
        environment: Vec::new(),
        cpu: match arguments.cpu {
            Cpu::Portable => CpuModel::Portable,
            Cpu::Native => CpuModel::Native,
        },
        chaos_seed: arguments
            .chaos
            .then(|| arguments.seed.unwrap_or_else(|| fastrand::u32(..).into())),
        checksum_memory: arguments.checksum,
        timeout: arguments.timeout,
        keep_last: arguments.keep_last,
        start_at: Vec::new(),
        earlier_readings: arguments
            .like
            .as_deref()
            .map(earlier_readings_of)
            .transpose()?
            .unwrap_or_default(),
        is_only_run: arguments.until_failure.is_none() && arguments.each.is_none(),
    };
    options.check()?;
    if let Some(place) = &arguments.start_at {
        options.start_at = record::start_points(&options.command[0], place)?;
    }
    let verdict_rule = match (arguments.verdict, arguments.check) {
        (Some(GivenVerdict::Pass), _) => VerdictRule::Given(Verdict::Pass),
        (Some(GivenVerdict::Fail), _) => VerdictRule::Given(Verdict::Fail),
        (None, Some(command)) => VerdictRule::Check(command),
        (None, None) => match &arguments.expect {
            Some(path) => VerdictRule::expecting(path)?,
            None => VerdictRule::ExitStatus,
        },
    };
    let entries = arguments.each.as_deref().map(record::read_list).transpose()?;
    let file = create_trace(arguments.output.as_deref(), &options)?;
    file.set_budget(arguments.budget);
    if let Some(tries) = arguments.until_failure {
        return record::until_failure(&options, &verdict_rule, tries, file, notify);
    }
    if let Some(entries) = entries {
        let series = Series {
            options,
            verdict_rule: &verdict_rule,
            notify,
            shares_chance: !arguments.fresh,
        };
        return series.record(&entries, file);
    }
    let outcome = match verdict_rule.record(&options, 1, None, &file, notify) {
        Ok(outcome) => outcome,
        Err(error) if error.is::<RecordError>() => {
            file.discard();
            return Err(error);
        }
        Err(error) => {
            let kept = file.finish()?;
            anyhow::bail!("{error:#}; {} holds the run, judged by its exit status", kept.display());
        }
    };
    let is_unwanted =
        arguments.only_if_failed && outcome.verdict == Verdict::Pass && !outcome.is_damaged;
    if let Some(place) = arguments.start_at.filter(|_| !outcome.has_started && !is_unwanted) {
        file.discard();
        anyhow::bail!(
            "the run {} and never came to {place}, so nothing was recorded",
            describe_ending(outcome.ending)
        );
    }
    if is_unwanted {
        file.discard();
        return Ok(outcome.exit);
    }
    let named_by_user = arguments.output.as_deref() == Some(file.path());
    report(&outcome, &file.finish()?, named_by_user);
    Ok(outcome.exit)
}

fn notify(notice: Notice<'_>) {
    match notice {
        Notice::Warning(text) => terminal::warn(text),
        Notice::Note(text) => terminal::note(text),
    }
}

/// Standard error is the program's, so where a script may be reading it, only trouble is told.
fn report(outcome: &Outcome, path: &Path, named_by_user: bool) {
    let ended_by_ttd = outcome.is_damaged
        || matches!(outcome.ending, Ending::TimedOut | Ending::Deadlocked | Ending::Unsupported);
    if !ended_by_ttd && !std::io::stderr().is_terminal() {
        return;
    }
    let (path, ending) = (path.display(), describe_ending(outcome.ending));
    match outcome.ending {
        _ if outcome.is_damaged && outcome.ending != Ending::Unsupported => {
            terminal::note(format_args!("the run {ending}, but {path} does not hold all of it"))
        }
        Ending::Exited(0) if named_by_user => {}
        Ending::Exited(0) => terminal::note(format_args!("recorded {path}")),
        _ if outcome.complete => terminal::note(format_args!("the run {ending}; recorded {path}")),
        _ => terminal::note(format_args!(
            "the run {ending}; {path} holds it up to its last system call"
        )),
    }
}
