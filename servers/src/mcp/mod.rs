//! A server for the Model Context Protocol, by which coding agents use tools.
//!
//! The front end supplies the [`Tools`], which are its commands. They run one at a time on the thread
//! that called [`serve`], and another thread keeps up the conversation meanwhile.

mod page;

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value};
use tokio::sync::oneshot;
use ttd_debugger::Progress;

pub use self::page::{Page, ToolAnswer};
use crate::ClientStreams;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub type Arguments = Map<String, Value>;

/// What a tool can do to the user's machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It replays in the sandbox, if at all.
    OnlyReads,
    /// The same, but it can be asked to write a new trace.
    WritesTrace,
    RunsProgram,
}

pub struct ToolDescription {
    pub name: &'static str,
    pub description: String,
    /// A JSON Schema for each argument.
    pub arguments: Arguments,
    pub required: Vec<String>,
    pub effect: Effect,
}

pub trait Tools {
    /// How to use them together.
    const INSTRUCTIONS: &str;

    fn describe(&self) -> Vec<ToolDescription>;

    /// The answer may hold more than the page.
    fn call(
        &mut self,
        name: &str,
        arguments: Arguments,
        page: Page,
        progress: &Progress,
    ) -> Result<ToolAnswer>;
}

struct Call {
    name: String,
    arguments: Arguments,
    progress: Progress,
    answer: oneshot::Sender<CallToolResult>,
}

struct Handler {
    instructions: &'static str,
    tools: Vec<Tool>,
    calls: Sender<Call>,
}

/// Serves one client until it leaves.
pub fn serve<T: Tools>(ClientStreams { input, output }: ClientStreams, mut tools: T) -> Result<()> {
    let (calls, asked) = mpsc::channel();
    let listed = tools.describe().into_iter().map(listed).collect();
    let handler = Handler { instructions: T::INSTRUCTIONS, tools: listed, calls };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let conversation = std::thread::spawn(move || {
        let streams = (tokio::fs::File::from_std(input), tokio::fs::File::from_std(output));
        let ended = runtime.block_on(async {
            anyhow::Ok(handler.serve(streams).await?.waiting().await.map(drop)?)
        });
        runtime.shutdown_background();
        ended
    });
    for Call { name, mut arguments, progress, answer } in
        asked.into_iter().filter(|it| !it.progress.is_cancelled())
    {
        let called = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let page = Page::take_from(&mut arguments)?;
            Ok(page.cut(tools.call(&name, arguments, page, &progress)?))
        }));
        let called = called
            .unwrap_or_else(|_| Err(anyhow::anyhow!("that is a bug in ttd; please report it")));
        let _ = answer.send(match called {
            Ok((text, document)) => {
                let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
                result.structured_content = Some(document);
                result
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(page::error_text(&error))]),
        });
    }
    conversation.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn listed(
    ToolDescription { name, description, mut arguments, required, effect }: ToolDescription,
) -> Tool {
    arguments.extend(Page::arguments());
    let schema = [
        ("type", "object".into()),
        ("properties", arguments.into()),
        ("required", required.into()),
    ];
    let annotations = ToolAnnotations::new()
        .read_only(effect == Effect::OnlyReads)
        .destructive(effect == Effect::RunsProgram)
        .idempotent(effect != Effect::RunsProgram)
        .open_world(effect == Effect::RunsProgram);
    let schema =
        Arguments::from_iter(schema.map(|(key, value): (&str, Value)| (key.to_owned(), value)));
    Tool::new(name, description, schema).with_annotations(annotations)
}

/// The work ends when nobody waits for it any more.
struct CancelOnDrop(Progress);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ttd", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if self.tools.iter().all(|tool| tool.name != request.name) {
            let names = Vec::from_iter(self.tools.iter().map(|tool| &*tool.name)).join(", ");
            return Err(ErrorData::invalid_params(
                format!("there is no such tool; there are {names}"),
                None,
            ));
        }
        let (work, (answer, mut answered)) =
            (CancelOnDrop(Progress::default()), oneshot::channel());
        let (name, arguments) = (request.name.into(), request.arguments.unwrap_or_default());
        let _ = self.calls.send(Call { name, arguments, progress: work.0.clone(), answer });
        let cancelled = || ErrorData::internal_error("cancelled", None);
        for seconds in 1u32.. {
            tokio::select! {
                result = &mut answered => return result.map(Into::into).map_err(|_| cancelled()),
                () = context.ct.cancelled() => break,
                () = tokio::time::sleep(PROGRESS_INTERVAL) => {}
            }
            // Each stage has a measure of its own, and the protocol's must only rise.
            if let Some(token) = context.meta.get_progress_token() {
                let part = work
                    .0
                    .fraction()
                    .map(|part| format!(", {:.0}%", 100.0 * part))
                    .unwrap_or_default();
                let mut report = ProgressNotificationParam::new(token, seconds.into());
                report.message = Some(format!("{}{part}", ttd_text::Untrusted::of(work.0.stage())));
                let _ = context.peer.notify_progress(report).await;
            }
        }
        Err(cancelled())
    }
}
