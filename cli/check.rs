//! `ttd check`: heap errors, data races and deadlocks.

use std::fmt::{self, Formatter};
use std::path::PathBuf;

use ttd_debugger::CheckOptions;
use ttd_debugger::documents::blocks::Block;
use ttd_debugger::documents::check::{Event, Finding, Findings};
use ttd_debugger::documents::failure_findings::FailureFinding;
use ttd_text::{counted, grouped};

use crate::asking::{Asking, with_progress};
use crate::mcp::tool::{self, Page, Tool, ToolAnswer};
use crate::progress;
use crate::terminal::{self, FAILING, FAINT, HEADING, next_command, paint};
use crate::trace_arguments::{CodeOptions, ProcessChoice};

const MOST_SHOWN: usize = 10;
const MOST_LEADING: usize = 2;
const MOST_CALLERS: usize = 4;
const WIDEST_CODE: usize = 120;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// Also list the blocks that nothing points to when the program exits
    #[arg(long)]
    leaks: bool,
    /// Also report what lies wholly in system libraries
    #[arg(long)]
    system: bool,
    /// List every finding, and every frame of their stacks
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    process: ProcessChoice,
    #[command(flatten)]
    code: CodeOptions,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let (checked, trace) =
        progress::show_or_log_during(|it| with_progress(it, |asking| arguments.check(asking)))?;
    match arguments.json {
        true => terminal::print_json(&checked)?,
        false => terminal::print(fmt::from_fn(|f| {
            write_all(f, &checked.findings, &trace, arguments.all)
        }))?,
    }
    Ok(u8::from(!checked.findings.is_empty()))
}

impl Arguments {
    /// Also returns the run's name.
    fn check(&self, asking: &mut Asking<'_>) -> anyhow::Result<(Findings, String)> {
        let recording = asking.open_one(&self.code, &self.trace)?;
        let options =
            CheckOptions { leaks: self.leaks, system_code: self.system, ..CheckOptions::default() };
        let checked =
            Findings::of(&recording, self.process.process.as_deref(), &options, asking.progress)?;
        checked.limits.iter().for_each(|limit| (asking.warn)(limit.raw()));
        Ok((checked, recording.name()))
    }
}

impl Tool for Arguments {
    fn answer(&self, asking: &mut Asking<'_>, _: Page) -> anyhow::Result<ToolAnswer> {
        let (checked, trace) = self.check(asking)?;
        tool::answer(
            &checked,
            "findings",
            fmt::from_fn(|f| write_all(f, &checked.findings, &trace, self.all)),
        )
    }
}

fn write_all(
    f: &mut Formatter<'_>,
    findings: &[Finding],
    trace: &str,
    is_full: bool,
) -> fmt::Result {
    let Some(first) = findings.first() else { return writeln!(f, "Nothing was found.") };
    let shown = if is_full { findings.len() } else { findings.len().min(MOST_SHOWN) };
    for finding in &findings[..shown] {
        write_finding(f, finding, is_full)?;
        writeln!(f)?;
    }
    let more = if shown < findings.len() {
        format!(", of which {shown} are shown (see --all)")
    } else {
        String::new()
    };
    writeln!(f, "{}{more}.", counted(findings.len(), "finding"))?;
    let mut events = first.events.iter().take(1);
    events.try_for_each(|event| {
        f.write_str(&next_command(&["ttd", "show", trace, &event.position.to_string()]))
    })
}

/// The first of the findings that a failure depends on, and a sentence on the rest.
pub fn leading(findings: &[FailureFinding]) -> (impl Iterator<Item = &Finding>, Option<String>) {
    let count = findings.iter().take(MOST_LEADING).filter(|it| it.leads_to_failure).count();
    let noun = if count == 0 { "finding" } else { "more finding" };
    let rest = (count < findings.len()).then(|| {
        format!("`ttd check` has {} in the failing run.", counted(findings.len() - count, noun))
    });
    (findings[..count].iter().map(|it| &it.finding), rest)
}

pub fn write_leading(f: &mut Formatter<'_>, findings: &[FailureFinding]) -> fmt::Result {
    let (shown, rest) = leading(findings);
    for finding in shown {
        writeln!(f)?;
        write_finding(f, finding, false)?;
    }
    rest.iter().try_for_each(|rest| writeln!(f, "\n{}", paint(FAINT, rest)))
}

pub fn write_leading_in_markdown(
    f: &mut Formatter<'_>,
    findings: &[FailureFinding],
) -> fmt::Result {
    let (mut shown, rest) = leading(findings);
    shown
        .try_for_each(|it| writeln!(f, "\n**{}:** {}", it.kind, crate::markdown::span(&it.text)))?;
    rest.iter().try_for_each(|rest| writeln!(f, "\n{rest}"))
}

pub fn write_blocks(f: &mut Formatter<'_>, blocks: &[Block]) -> fmt::Result {
    for block in blocks {
        writeln!(f, "{}  {}", if block.replaced { "" } else { "\n" }, block.describe())?;
        let moments =
            Vec::from_iter(block.events.iter().map(|it| format!("{} at {}", it.role, it.position)));
        writeln!(f, "    {}", paint(FAINT, moments.join(", ")))?;
    }
    Ok(())
}

fn write_finding(f: &mut Formatter<'_>, finding: &Finding, is_full: bool) -> fmt::Result {
    let times = if finding.count > 1 {
        format!(" ({} times)", grouped(finding.count))
    } else {
        String::new()
    };
    writeln!(
        f,
        "{} {}{}",
        paint(FAILING.bold(), format_args!("{}:", finding.kind)),
        finding.summary,
        paint(FAINT, times)
    )?;
    let has_threads = finding.events.iter().any(|event| event.thread != 1);
    finding.events.iter().try_for_each(|event| write_event(f, event, has_threads, is_full))
}

fn write_event(
    f: &mut Formatter<'_>,
    event: &Event,
    has_threads: bool,
    is_full: bool,
) -> fmt::Result {
    let code =
        event.code().map(|code| format!("  {}", code.clipped(WIDEST_CODE))).unwrap_or_default();
    writeln!(f, "  {:10} {}{code}", event.role, paint(HEADING, event.place()))?;
    let named = |call: &ttd_debugger::documents::show::Call| {
        let function = call
            .location
            .function
            .as_ref()
            .map_or(call.address.to_string(), |it| it.clipped(WIDEST_CODE));
        call.location.short().map_or(function.clone(), |place| format!("{function} ({place})"))
    };
    let thread = if has_threads { format!(", thread {}", event.thread) } else { String::new() };
    if is_full {
        event
            .stack
            .iter()
            .try_for_each(|call| writeln!(f, "{:13}{}", "", paint(FAINT, named(call))))?;
        return writeln!(
            f,
            "{:13}{}",
            "",
            paint(FAINT, format_args!("at {}{thread}", event.position))
        );
    }
    let function = event
        .location
        .function
        .as_ref()
        .map(|it| format!("in {}, ", it.clipped(WIDEST_CODE)))
        .unwrap_or_default();
    let callers =
        String::from_iter(event.callers().take(MOST_CALLERS).map(|it| format!("from {it}, ")));
    writeln!(
        f,
        "{:13}{}",
        "",
        paint(FAINT, format_args!("{function}{callers}at {}{thread}", event.position))
    )
}
