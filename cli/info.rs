//! `ttd info`.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use ttd_debugger::documents::info::{Info, Process, Run, RunVerdict, StoredFiles};
use ttd_text::byte_size as bytes;
use ttd_text::{Untrusted, counted};

use crate::asking::Asking;
use crate::mcp::tool::{self, Page, Tool, ToolAnswer};
use crate::terminal::{self, FAILING, FAINT, HEADING, PASSING, paint};
use crate::trace_arguments::CodeOptions;

/// Beyond this many, only the processes that failed or that commands choose are listed.
const MOST_PROCESSES_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// List only this process: its number, its id or its program's name
    #[arg(long, value_name = "WHICH")]
    process: Option<String>,
    /// List every process and every stored file
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let opened = CodeOptions::default().library()?.open(&arguments.trace)?;
    let info =
        Info::read(opened.runs(), arguments.process.as_deref(), &|text| terminal::warn(text))?;
    match arguments.json {
        true => terminal::print_json(&info)?,
        false => terminal::print(fmt::from_fn(|f| describe(f, &info, arguments.all)))?,
    }
    Ok(0)
}

impl Tool for Arguments {
    fn answer(&self, asking: &mut Asking<'_>, _: Page) -> anyhow::Result<ToolAnswer> {
        let opened = asking.library(&CodeOptions::default())?.open(&self.trace)?;
        let info = Info::read(opened.runs(), self.process.as_deref(), asking.warn)?;
        tool::answer(&info, "runs", fmt::from_fn(|f| describe(f, &info, self.all)))
    }
}

pub fn describe(f: &mut Formatter<'_>, info: &Info, all: bool) -> fmt::Result {
    let mut has_begun = false;
    for run in &info.runs {
        for line in run.notes.iter().flat_map(|note| note.raw().lines()) {
            writeln!(f, "{} {}", paint(FAINT, ">"), Untrusted::from(line))?;
            has_begun = true;
        }
        if std::mem::replace(&mut has_begun, true) {
            writeln!(f)?;
        }
        describe_run(f, run, all)?;
    }
    Ok(())
}

fn describe_run(f: &mut Formatter<'_>, run: &Run, all: bool) -> fmt::Result {
    let file = format!("(format {}, {})", run.format, bytes(run.trace_size));
    writeln!(f, "{} {}", paint(HEADING, &run.trace), paint(FAINT, file))?;
    let mut row = |name: &str, value: &dyn Display| writeln!(f, "  {name:<10} {value}");
    row("command", &run.typed_command)?;
    row("folder", &run.exact_directory)?;
    let verdict = match run.verdict {
        RunVerdict::Pass => paint(PASSING, "pass"),
        RunVerdict::Fail => paint(FAILING, "fail"),
    };
    let time = run.seconds.map(|seconds| format!(" after {seconds:.2} s")).unwrap_or_default();
    let whole = if run.complete { "" } else { "; incomplete" };
    row("verdict", &format_args!("{verdict}: it {}{time}{whole}", run.ending))?;
    let counts = [
        counted(run.branches as usize, "branch"),
        counted(run.events as usize, "event"),
        counted(run.processes, "process"),
        counted(run.threads as usize, "thread"),
    ];
    row("recorded", &counts.join(", "))?;
    let chaos = run.chaos_seed.map(|seed| format!("--chaos --seed {seed}").into());
    let flags =
        Vec::from_iter(chaos.into_iter().chain(run.has_native_cpu.then(|| "--cpu native".into())));
    for (name, words) in
        [("with", &flags), ("CPU used", &run.cpu_features), ("redacted", &run.redacted)]
    {
        if !words.is_empty() {
            row(name, &Vec::from_iter(words.iter().map(Untrusted::to_string)).join(" "))?;
        }
    }
    let total = |sizes: &StoredFiles, what| {
        format!("{} ({})", counted(sizes.len(), what), bytes(sizes.values().sum()))
    };
    row(
        "stored",
        &format_args!(
            "{}, {}",
            total(&run.files, "mapped file"),
            total(&run.sources, "source file")
        ),
    )?;
    for (path, size) in run.files.iter().chain(&run.sources).filter(|_| all) {
        writeln!(f, "    {:>9}  {path}", bytes(*size))?;
    }
    if run.processes > 1 { list_processes(f, run, all) } else { Ok(()) }
}

fn list_processes(f: &mut Formatter<'_>, run: &Run, all: bool) -> fmt::Result {
    const LONGEST_COMMAND: usize = 60;
    let processes = &run.process_list;
    let is_chosen = |process: &Process| Some(process.number) == run.default_process;
    let matters = |process: &&Process| {
        all || processes.len() <= MOST_PROCESSES_LISTED
            || process.parent.is_none()
            || is_chosen(process)
            || process.has_failed
    };
    writeln!(f, "\n  {}", paint(FAINT, "  number  parent       id  command"))?;
    let listed: Vec<_> = processes.iter().filter(matters).collect();
    for process in &listed {
        let mut command = process.typed_command.to_string();
        if let Some((cut, _)) = command.char_indices().nth(LONGEST_COMMAND).filter(|_| !all) {
            command.replace_range(cut.., "...");
        }
        let mark = if is_chosen(process) { '*' } else { ' ' };
        let parent = process.parent.map(|number| number.to_string()).unwrap_or_default();
        let ending = paint(FAINT, format!("({})", process.ending));
        writeln!(
            f,
            "  {mark} {:>6}  {parent:>6}  {:>7}  {command} {ending}",
            process.number, process.pid
        )?;
    }
    if listed.len() < processes.len() {
        writeln!(f, "    and {} more, which --all lists", processes.len() - listed.len())?;
    }
    writeln!(f, "  {}", paint(FAINT, "* is the one that commands choose; --process picks another"))
}
