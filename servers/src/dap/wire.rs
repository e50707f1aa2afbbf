//! The framing of the protocol: a `Content-Length` header, an empty line, and that many bytes of JSON.
//!
//! The crates that have its types refuse valid requests, such as one with a negative offset.

use std::fs::File;
use std::io::{BufRead, Read, Write};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const LONGEST_MESSAGE: u64 = 16 << 20;
const LONGEST_HEADER_LINE: u64 = 4096;
const LENGTH_HEADER: &str = "content-length:";

#[derive(Default)]
pub struct Request {
    pub seq: i64,
    pub command: String,
    /// An error if the message is no request.
    arguments: Option<Result<Value, String>>,
}

impl Request {
    fn refused(reason: String) -> Self {
        Self { arguments: Some(Err(reason)), ..Self::default() }
    }

    /// `None` for a response, since this server asks nothing.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut message: Value = match serde_json::from_slice(bytes) {
            Ok(message) => message,
            Err(error) => return Some(Self::refused(format!("the message is not JSON: {error}"))),
        };
        if message["type"] == "response" {
            return None;
        }
        let seq = message["seq"].as_i64().unwrap_or(0);
        let Some(command) = message["command"].as_str().map(String::from) else {
            return Some(Self { seq, ..Self::refused("the message has no command".into()) });
        };
        let arguments = message.get_mut("arguments").map(Value::take).filter(|it| !it.is_null());
        Some(Self { seq, command, arguments: arguments.map(Ok) })
    }

    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T> {
        let given = self.arguments.clone().unwrap_or(Ok(json!({}))).map_err(anyhow::Error::msg)?;
        serde_json::from_value(given)
            .with_context(|| format!("the arguments of {} are wrong", self.command))
    }
}

/// Gives `take` each request, until the input ends.
pub fn read_requests(mut input: impl BufRead, mut take: impl FnMut(Request)) {
    let (mut length, mut has_headers) = (None, false);
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(LONGEST_HEADER_LINE).read_until(b'\n', &mut line).unwrap_or(0) == 0 {
            return;
        }
        let line = String::from_utf8_lossy(&line).trim().to_lowercase();
        if !line.is_empty() {
            // What is left of a message whose length was wrong may stand before the next header.
            length = line
                .rsplit_once(LENGTH_HEADER)
                .map_or(length, |(_, it)| it.trim().parse::<u64>().ok());
            has_headers = true;
            continue;
        }
        let mut body = Vec::new();
        match (length.take(), std::mem::take(&mut has_headers)) {
            (_, false) => {}
            (Some(length @ ..=LONGEST_MESSAGE), _) => {
                let _ = input.by_ref().take(length).read_to_end(&mut body);
                Request::parse(&body).into_iter().for_each(&mut take);
            }
            _ => take(Request::refused(format!(
                "a message needs a Content-Length of at most {LONGEST_MESSAGE}"
            ))),
        }
    }
}

pub struct Sender {
    output: File,
    sent: i64,
}

impl Sender {
    pub fn new(output: File) -> Self {
        Self { output, sent: 0 }
    }

    /// If the client has gone, the end of its requests says so.
    fn send(&mut self, mut message: Value) {
        self.sent += 1;
        message["seq"] = self.sent.into();
        without_nulls(&mut message);
        let text = message.to_string();
        let _ = self
            .output
            .write_all(format!("Content-Length: {}\r\n\r\n{text}", text.len()).as_bytes());
    }

    pub fn event(&mut self, event: &str, body: Value) {
        self.send(json!({"type": "event", "event": event, "body": body}));
    }

    pub fn respond(&mut self, request: &Request, answer: Result<Value, String>) {
        let (success, message, body) = match answer {
            Ok(body) => (true, None, body),
            // Braces in a format name its variables, and an editor shows a failed launch only by this.
            Err(message) => {
                let shows = request.command == "launch";
                let error = json!({"id": 1, "format": "{_text}", "variables": {"_text": message}, "showUser": shows});
                (false, Some(message), json!({"error": error}))
            }
        };
        self.send(json!({
            "type": "response",
            "request_seq": request.seq,
            "command": request.command,
            "success": success,
            "message": message,
            "body": body,
        }));
    }
}

/// The protocol leaves out what is absent. Only `dataId` is null when there is none.
fn without_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, field| !field.is_null() || name == "dataId");
            fields.values_mut().for_each(without_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(without_nulls),
        _ => {}
    }
}
