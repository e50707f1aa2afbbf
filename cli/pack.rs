//! `ttd pack`: one small file for a bug report.

use std::path::PathBuf;
use std::time::Duration;

use ttd_debugger::documents::pack::Role;
use ttd_debugger::pack::{Emphasis, Options, Report, pack};

use crate::terminal::{self, FAILING, FAINT, HEADING, PASSING};
use crate::trace_arguments::CodeOptions;

#[derive(clap::Args)]
pub struct Arguments {
    /// The runs, as for diff: the failing one first, or a trace or a folder of several
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Say what went wrong. `ttd gui` opens on it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Vec<String>,
    /// Include a stateful breakpoint, which `ttd monitor` then uses: a file, or a ready one's name
    #[arg(long, value_name = "FILE")]
    monitor: Vec<PathBuf>,
    /// Treat this as a credential: a variable, a file, stdin or arg:N
    #[arg(long, value_name = "NAME")]
    redact: Vec<String>,
    /// Send this as it is, even if it is a credential: a variable, a file, FILE:LINE, stdin, arg:N,
    /// generated-keys or session-keys
    #[arg(long, value_name = "NAME")]
    keep: Vec<String>,
    /// Overwrite a credential even if the program printed it, so that the output changes too
    #[arg(long)]
    allow_changed_output: bool,
    /// How long to look for input that is not needed. Credentials are always decided
    /// [default: 10, or the time of ten replays]
    #[arg(long, value_name = "SECONDS", value_parser = crate::record::seconds)]
    time: Option<Duration>,
    /// Leave the source files out
    #[arg(long, conflicts_with = "sources")]
    no_sources: bool,
    /// Keep one process of each run: its number, its id or its program's name
    #[arg(long, value_name = "WHICH")]
    process: Option<String>,
    /// Keep branch logs up to this size in all. The rest shrink to digests, from which replay
    /// regenerates them
    #[arg(long, value_name = "SIZE", default_value = "1M", value_parser = crate::size::parse)]
    branch_budget: u64,
    /// The zstd level [default: 19, or less for a very large trace]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..=22))]
    level: Option<i32>,
    /// List every run and file
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    code: CodeOptions,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let options = Options {
        traces: arguments.traces,
        output: arguments.output,
        notes: arguments.note,
        monitors: arguments.monitor,
        redact: arguments.redact,
        keep: arguments.keep,
        allow_changed_output: arguments.allow_changed_output,
        time: arguments.time,
        with_sources: !arguments.no_sources,
        process: arguments.process,
        branch_budget: arguments.branch_budget,
        level: arguments.level,
    };
    let pack = pack(&arguments.code.library()?, &options, &|text| terminal::warn(text))?;
    match arguments.json {
        true => terminal::print_json(&pack)?,
        false => terminal::print(Report { pack: &pack, lists_all: arguments.all, paint })?,
    }
    Ok(0)
}

fn paint(emphasis: Emphasis, text: &str) -> String {
    let style = match emphasis {
        Emphasis::Heading => HEADING,
        Emphasis::Faint => FAINT,
        Emphasis::Of(Role::Failing) => FAILING,
        Emphasis::Of(Role::Passing) => PASSING,
    };
    terminal::paint(style, text).to_string()
}
