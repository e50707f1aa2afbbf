//! The two tools that run a program outside the sandbox: `record` and `test`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::json;
use ttd_children::Cleanup;
use ttd_children::reaper::last_lines;
use ttd_debugger::documents::info::Info;
use ttd_debugger::record::{Launch, new_trace_path};
use ttd_servers::mcp::Arguments;

use super::tool::{self, ToolAnswer};
use crate::asking::Asking;
use crate::trace_arguments::CodeOptions;

/// An agent cannot press Ctrl-C.
const USUAL_TIMEOUT: Duration = Duration::from_secs(120);
const SHOWN_LINES: usize = 20;

/// What a shell would be asked for, and so is no flag.
#[derive(Deserialize)]
pub struct Surroundings {
    cwd: Option<PathBuf>,
    env: Option<BTreeMap<String, Option<String>>>,
    stdin: Option<PathBuf>,
}

impl Surroundings {
    pub fn arguments(tool: &str) -> Arguments {
        let all = [
            (
                "cwd",
                json!({"type": "string", "description": "The folder to run in. Other relative paths of this call start there"}),
            ),
            (
                "env",
                json!({"type": "object", "additionalProperties": {"type": "string"}, "description": "More environment variables"}),
            ),
            (
                "stdin",
                json!({"type": "string", "description": "A file for standard input, which is otherwise empty"}),
            ),
        ];
        let count = match tool {
            "record" => all.len(),
            "test" => 1,
            _ => 0,
        };
        all.into_iter().take(count).map(|(name, schema)| (name.into(), schema)).collect()
    }

    pub fn take_from(tool: &str, given: &mut Arguments) -> Result<Self> {
        let own =
            Self::arguments(tool).into_iter().filter_map(|(name, _)| given.remove_entry(&name));
        serde_json::from_value(Arguments::from_iter(own).into())
            .context("`cwd` and `stdin` take paths, and `env` an object of texts")
    }

    /// Tools run one at a time, so the whole process can change its folder meanwhile.
    pub fn within<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(folder) = &self.cwd else { return work() };
        let before = File::open(".")?;
        std::env::set_current_dir(folder)
            .with_context(|| format!("cannot enter {}", folder.display()))?;
        let result = work();
        nix::unistd::fchdir(before)?;
        result
    }
}

/// `flags` and `command` have been checked.
pub fn record(
    surroundings: &Surroundings,
    arguments: &crate::record::Arguments,
    [mut flags, command]: [Vec<String>; 2],
    asking: &mut Asking<'_>,
    cleanup: &Cleanup,
) -> Result<ToolAnswer> {
    flags.retain(|flag| !flag.starts_with("--output=") && !flag.starts_with("--timeout="));
    let trace =
        std::path::absolute(new_trace_path(arguments.output.as_deref(), command[0].as_ref())?)?;
    let launch = Launch {
        command: command.into_iter().map(Into::into).collect(),
        folder: None,
        ttd: None,
        environment: surroundings.env.clone().into_iter().flatten().collect(),
        input: surroundings.stdin.clone(),
        flags: flags.into_iter().map(Into::into).collect(),
    };
    let (finished, is_kept) = launch.record(
        &trace,
        arguments.timeout.unwrap_or(USUAL_TIMEOUT),
        cleanup,
        asking.progress,
    )?;
    let runs = is_kept
        .then(|| asking.library(&CodeOptions::default())?.open(&trace).map_err(anyhow::Error::from))
        .transpose()?;
    let info = Info::read(runs.as_ref().map_or(&[], |it| it.runs()), None, asking.warn)?;
    let described = std::fmt::from_fn(|f| crate::info::describe(f, &info, false));
    let printed = finished.last_lines(SHOWN_LINES);
    let report = match is_kept {
        true => format!("{described}\nThe end of what it printed:\n{printed}"),
        false => format!("No trace was kept. The end of what it printed:\n{printed}"),
    };
    let mut answer = tool::answer(&info, "runs", report)?;
    let [stdout, stderr] = finished.streams.map(|text| last_lines(&text, SHOWN_LINES));
    let more = [
        ("trace", json!(is_kept.then(|| trace.to_string_lossy()))),
        ("status", json!(finished.status)),
        ("stdout", json!(stdout)),
        ("stderr", json!(stderr)),
    ];
    more.into_iter().for_each(|(name, value)| answer.document[name] = value);
    Ok(answer)
}

/// A suite shows its output on standard error, which an agent does not see. So an error quotes the end of it.
pub fn test(
    arguments: &crate::test::Arguments,
    asking: &mut Asking<'_>,
    cleanup: &Cleanup,
) -> Result<ToolAnswer> {
    let (mut log, before) = (tempfile::tempfile()?, io::stderr().as_fd().try_clone_to_owned()?);
    nix::unistd::dup2_stderr(&log)?;
    let answer = arguments.answer(asking, cleanup);
    nix::unistd::dup2_stderr(before)?;
    answer.or_else(|error| {
        let (mut end, length) = (Vec::new(), log.stream_position()?);
        log.seek(io::SeekFrom::Start(length.saturating_sub(1 << 16)))
            .and_then(|_| io::copy(&mut log, &mut end))?;
        Err(anyhow!(
            "{error:#}\n{}",
            last_lines(&tool::plain(String::from_utf8_lossy(&end)), SHOWN_LINES)
        ))
    })
}
