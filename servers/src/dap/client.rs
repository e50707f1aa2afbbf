//! The conversation with the editor. Requests are answered in order, one at a time. While one waits for
//! its work, the editor hears of the progress, and can cancel it.

use std::collections::VecDeque;
use std::io::BufReader;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use ttd_debugger::task::{Job, Task, TaskError, Work};
use ttd_text::{Untrusted, printable_page};

use super::wire::{self, Request, Sender};
use crate::ClientStreams;

const PATIENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(200);
/// The protocol's own message for a request that was cancelled.
pub const CANCELLED: &str = "cancelled";

enum News {
    Request(Request),
    TaskEnded,
    InputEnded,
}

/// What the editor says of itself.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Preferences {
    #[serde(rename = "clientID")]
    pub editor: Option<String>,
    lines_start_at1: bool,
    columns_start_at1: bool,
    supports_progress_reporting: bool,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            editor: None,
            lines_start_at1: true,
            columns_start_at1: true,
            supports_progress_reporting: false,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancellation {
    request_id: Option<i64>,
    progress_id: Option<String>,
}

pub struct Client {
    pub sender: Sender,
    pub preferences: Preferences,
    pub work: Work,
    news: Receiver<News>,
    /// Each with whether it has been cancelled.
    waiting: VecDeque<(Request, bool)>,
    /// The number of the request that is being answered.
    present: i64,
    /// The present work is a move, which `pause` ends.
    pub is_moving: bool,
    has_gone: bool,
}

pub enum Turn {
    Request(Request),
    /// Some work in the background may have ended.
    Idle,
    End,
}

impl Client {
    pub fn new(ClientStreams { input, output }: ClientStreams) -> Self {
        let (tell, news) = mpsc::channel();
        let on_finish = tell.clone();
        std::thread::spawn(move || {
            wire::read_requests(BufReader::new(input), |request| {
                _ = tell.send(News::Request(request))
            });
            tell.send(News::InputEnded)
        });
        Self {
            sender: Sender::new(output),
            preferences: Preferences::default(),
            work: Work::new(move || _ = on_finish.send(News::TaskEnded)),
            news,
            waiting: VecDeque::new(),
            present: 0,
            is_moving: false,
            has_gone: false,
        }
    }

    pub fn next_turn(&mut self) -> Turn {
        if self.waiting.is_empty() && !self.has_gone {
            let news = self.news.recv().unwrap_or(News::InputEnded);
            self.hear(news, None);
        }
        match self.waiting.pop_front() {
            Some((request, true)) => self.sender.respond(&request, Err(CANCELLED.into())),
            Some((request, false)) => {
                self.present = request.seq;
                return Turn::Request(request);
            }
            None if self.has_gone => return Turn::End,
            None => {}
        }
        Turn::Idle
    }

    fn hear(&mut self, news: News, job: Option<&Job>) {
        let ends_job = match news {
            News::TaskEnded => false,
            // A script may send all of its requests, and then wait for the answers.
            News::InputEnded => {
                self.has_gone = true;
                self.waiting.is_empty()
            }
            News::Request(request) if request.command == "cancel" => {
                let asked = request.arguments::<Cancellation>();
                self.sender.respond(
                    &request,
                    asked.as_ref().map(|_| Value::Null).map_err(|it| format!("{it:#}")),
                );
                let Cancellation { request_id, progress_id } = asked.unwrap_or_default();
                self.waiting
                    .iter_mut()
                    .for_each(|(it, is_cancelled)| *is_cancelled |= Some(it.seq) == request_id);
                request_id == Some(self.present) || progress_id == Some(self.present.to_string())
            }
            News::Request(request) if request.command == "pause" && self.is_moving => {
                self.sender.respond(&request, Ok(Value::Null));
                true
            }
            News::Request(request) => {
                let ends_session = ["disconnect", "terminate"].contains(&&*request.command);
                let is_next = self.waiting.is_empty();
                self.waiting.push_back((request, false));
                ends_session && (is_next || self.is_moving)
            }
        };
        job.filter(|_| ends_job).inspect(|job| job.cancel());
    }

    pub fn wait<T>(&mut self, task: Task<T>) -> Result<T> {
        let (id, job, mut is_shown) = (self.present.to_string(), task.job.clone(), false);
        let outcome = loop {
            if let Some(outcome) = task.poll() {
                break outcome;
            }
            if let Ok(news) = self.news.recv_timeout(REFRESH) {
                self.hear(news, Some(&job));
            } else if self.preferences.supports_progress_reporting && job.age() > PATIENCE {
                let percentage = job.progress().fraction().map(|part| (100.0 * part) as u32);
                let message = Untrusted::from(job.activity()).to_string();
                let mut body =
                    json!({"progressId": id, "message": message, "percentage": percentage});
                if !is_shown {
                    (body["title"], body["cancellable"]) = ("ttd".into(), true.into());
                }
                self.sender.event(if is_shown { "progressUpdate" } else { "progressStart" }, body);
                is_shown = true;
            }
        };
        if is_shown {
            self.sender.event("progressEnd", json!({"progressId": id}));
        }
        outcome.map_err(|error| match error {
            TaskError::Cancelled => anyhow!(CANCELLED),
            TaskError::Failed(message) => anyhow!(message),
        })
    }

    /// Waits no longer than that for something to end in the background.
    pub fn wait_briefly(&mut self, time: Duration) {
        self.news.recv_timeout(time).into_iter().for_each(|news| self.hear(news, None));
    }

    /// Prints lines in the debug console. `place` has the `source` and `line` that they link to.
    pub fn print(&mut self, category: &str, text: &str, place: Option<Value>) {
        let mut body = place.unwrap_or(json!({}));
        (body["category"], body["output"]) =
            (category.into(), (printable_page(text, &[]) + "\n").into());
        self.sender.event("output", body);
    }

    pub fn say(&mut self, text: &str) {
        self.print("console", text, None);
    }

    pub fn line_to_client(&self, line: u32) -> u32 {
        line.saturating_sub(u32::from(!self.preferences.lines_start_at1))
    }

    pub fn line_from_client(&self, line: u32) -> u32 {
        line.saturating_add(u32::from(!self.preferences.lines_start_at1))
    }

    pub fn first_column(&self) -> u32 {
        self.preferences.columns_start_at1.into()
    }
}
