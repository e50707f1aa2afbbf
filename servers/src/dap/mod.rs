//! A server for the Debug Adapter Protocol, by which editors debug.
//!
//! The editor believes that it drives a live program which has stopped. Each process of the run has a
//! cursor of its own, and a move takes that of the thread which the editor names.

mod breakpoints;
mod client;
mod console;
mod launch;
mod memory;
mod moves;
mod output;
mod processes;
mod sources;
mod stack;
mod variables;
mod wire;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use ttd_children::Cleanup;
use ttd_debugger::Library;
use ttd_replayer::session::{Direction, Step};
use ttd_text::printable_page;

use self::breakpoints::{Breakpoints, EXCEPTION_FILTERS};
use self::client::{Client, Turn};
use self::launch::Launched;
use self::wire::Request;
use crate::ClientStreams;

struct Adapter {
    client: Client,
    library: Library,
    cleanup: Cleanup,
    breakpoints: Breakpoints,
    launched: Option<Launched>,
    is_configured: bool,
}

/// What is left to do for a request once it has been answered.
type Sequel = Box<dyn FnOnce(&mut Adapter)>;

struct Answer {
    body: Value,
    sequel: Option<Sequel>,
}

impl From<Value> for Answer {
    fn from(body: Value) -> Self {
        Self { body, sequel: None }
    }
}

impl Answer {
    fn and_then(body: Value, sequel: impl FnOnce(&mut Adapter) + 'static) -> Self {
        Self { body, sequel: Some(Box::new(sequel)) }
    }
}

/// Serves one editor until it leaves.
pub fn serve(streams: ClientStreams, library: Library, cleanup: Cleanup) {
    let (client, breakpoints) = (Client::new(streams), Breakpoints::default());
    let mut adapter =
        Adapter { client, library, cleanup, breakpoints, launched: None, is_configured: false };
    loop {
        match adapter.client.next_turn() {
            Turn::Request(request) => {
                let (body, sequel) = match adapter.answer(&request) {
                    Ok(Answer { body, sequel }) => (Ok(body), sequel),
                    Err(error) => (Err(printable_page(&format!("{error:#}"), &[])), None),
                };
                adapter.client.sender.respond(&request, body);
                sequel.into_iter().for_each(|sequel| sequel(&mut adapter));
                if request.command == "disconnect" {
                    return;
                }
            }
            Turn::Idle => {}
            Turn::End => return,
        }
        adapter.print_finished_work();
    }
}

fn capabilities() -> Value {
    let filters = EXCEPTION_FILTERS.map(
        |(filter, label, default)| json!({"filter": filter, "label": label, "default": default}),
    );
    let mut all = json!({"exceptionBreakpointFilters": filters});
    for feature in [
        "CancelRequest",
        "ClipboardContext",
        "ConditionalBreakpoints",
        "ConfigurationDoneRequest",
        "DataBreakpoints",
        "DelayedStackTraceLoading",
        "DisassembleRequest",
        "EvaluateForHovers",
        "ExceptionInfoRequest",
        "FunctionBreakpoints",
        "InstructionBreakpoints",
        "LogPoints",
        "ReadMemoryRequest",
        "RestartFrame",
        "StepBack",
        "SteppingGranularity",
        "TerminateRequest",
    ] {
        all[format!("supports{feature}")] = true.into();
    }
    all
}

impl Adapter {
    fn answer(&mut self, request: &Request) -> Result<Answer> {
        use Direction::{Backward, Forward};
        Ok(match &*request.command {
            "initialize" => {
                self.client.preferences = request.arguments()?;
                Answer::and_then(capabilities(), |it| {
                    it.client.sender.event("initialized", Value::Null)
                })
            }
            "launch" => self.launch(request.arguments()?)?,
            "configurationDone" => {
                self.is_configured = true;
                Answer::and_then(Value::Null, Self::begin_if_ready)
            }
            "disconnect" | "pause" => Value::Null.into(),
            "terminate" => {
                self.launched = None;
                Answer::and_then(Value::Null, |it| {
                    it.client.sender.event("terminated", Value::Null)
                })
            }
            "setBreakpoints" => self.set_line_breakpoints(request.arguments()?)?.into(),
            "setFunctionBreakpoints" => self.set_function_breakpoints(request.arguments()?)?.into(),
            "setInstructionBreakpoints" => {
                self.set_instruction_breakpoints(request.arguments()?)?.into()
            }
            "setExceptionBreakpoints" => {
                self.set_exception_breakpoints(request.arguments()?)?.into()
            }
            "dataBreakpointInfo" => self.describe_data(request.arguments()?)?.into(),
            "setDataBreakpoints" => self.set_data_breakpoints(request.arguments()?)?.into(),
            "continue" => self.resume(request.arguments()?, Forward)?,
            "reverseContinue" => self.resume(request.arguments()?, Backward)?,
            "next" => self.step(request.arguments()?, Step::Over, Forward)?,
            "stepBack" => self.step(request.arguments()?, Step::Over, Backward)?,
            "stepIn" => self.step(request.arguments()?, Step::Into, Forward)?,
            "stepOut" => self.step(request.arguments()?, Step::Out, Forward)?,
            "restartFrame" => self.restart_frame(request.arguments()?)?,
            "exceptionInfo" => self.describe_exception()?.into(),
            "threads" => self.threads()?.into(),
            "stackTrace" => self.stack(request.arguments()?)?.into(),
            "source" => self.source_text(request.arguments()?)?.into(),
            "scopes" => self.scopes(request.arguments()?)?.into(),
            "variables" => self.variables(request.arguments()?)?.into(),
            "evaluate" => self.evaluate(request.arguments()?)?,
            "readMemory" => self.read_memory(request.arguments()?)?.into(),
            "disassemble" => self.disassemble(request.arguments()?)?.into(),
            "attach" => {
                bail!("ttd debugs recordings, so there is nothing to attach to; use `launch`")
            }
            "setVariable" | "setExpression" | "writeMemory" => {
                bail!("a recording cannot be changed; `ttd try` runs a changed copy")
            }
            command => {
                request.arguments::<Value>()?;
                bail!("ttd does not know the request `{command}`")
            }
        })
    }

    /// The client too, since work on the run is waited for through it.
    fn run(&mut self) -> Result<(&mut Launched, &mut Client)> {
        Ok((self.launched.as_mut().context("nothing has been launched")?, &mut self.client))
    }
}

/// Gives things the numbers by which the editor knows them, from 1.
struct Numbered<T> {
    /// How many were forgotten. Their numbers are not given out again.
    forgotten: usize,
    items: Vec<T>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { forgotten: 0, items: Vec::new() }
    }
}

impl<T> Numbered<T> {
    fn add(&mut self, item: T) -> usize {
        self.items.push(item);
        self.forgotten + self.items.len()
    }

    fn get(&self, number: usize, what: &str) -> Result<&T> {
        let item = number.checked_sub(self.forgotten + 1).and_then(|index| self.items.get(index));
        item.with_context(|| format!("there is no {what} {number} at this stop"))
    }

    fn forget_all(&mut self) {
        self.forgotten += std::mem::take(&mut self.items).len();
    }
}
