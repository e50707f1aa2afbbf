//! Which text the editor shows for a source: its own file if that is unchanged, or else the trace's.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Value, json};
use ttd_replayer::recording::SourceText;
use ttd_replayer::session::{Session, Where};
use ttd_symbols::{file_name, path_on_disk};
use ttd_text::{Untrusted, printable_page};

use super::client::Client;
use super::{Adapter, Numbered};

/// A line of a source, as a session knows it.
#[derive(Clone)]
pub struct SourceLine {
    /// The path that it was compiled at.
    pub file: Arc<str>,
    pub line: u32,
    pub text: Option<Arc<SourceText>>,
}

impl SourceLine {
    /// For a line of which no address is known.
    pub fn find(session: &Session, file: &str, line: u32) -> Self {
        let sites = session.resolve(&Where::Line { file: file.into(), line }).unwrap_or_default();
        let text = sites.first().and_then(|(address, _)| session.source_at(*address, file));
        Self { file: file.into(), line, text }
    }
}

#[derive(Default)]
pub struct Sources {
    recorded: Numbered<Arc<SourceText>>,
    references: FxHashMap<Arc<str>, usize>,
    /// Whether each file had the recorded text, when it had last been written at that time.
    compared: FxHashMap<PathBuf, (SystemTime, bool)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    source_reference: usize,
}

impl Sources {
    /// The file that has this text: where it was compiled, or at some tail of that path from here.
    fn on_disk(&mut self, file: &str, text: &SourceText) -> Option<PathBuf> {
        let compiled = path_on_disk(file);
        let tails = (0..compiled.components().count())
            .map(|skipped| PathBuf::from_iter(compiled.components().skip(skipped)));
        tails.filter_map(|tail| std::path::absolute(tail).ok()).find(|path| {
            let Ok(written) = path.metadata().and_then(|it| it.modified()) else { return false };
            let known = self
                .compared
                .get(path)
                .filter(|(then, _)| *then == written)
                .map(|(_, is_same)| *is_same);
            let is_same = known.unwrap_or_else(|| text.is_at(path));
            self.compared.insert(path.clone(), (written, is_same));
            is_same
        })
    }

    /// The fields `source` and `line`. `None` if there is no text to show.
    pub fn place(
        &mut self,
        client: &Client,
        SourceLine { file, line, text }: &SourceLine,
    ) -> Option<Value> {
        let name = Untrusted::from(file_name(file)).to_string();
        let source = match text {
            Some(text) => match self.on_disk(file, text) {
                Some(path) => json!({"name": name, "path": path.to_string_lossy()}),
                None => {
                    let reference = self
                        .references
                        .entry(file.clone())
                        .or_insert_with(|| self.recorded.add(text.clone()));
                    json!({"name": name, "path": &**file, "sourceReference": reference, "origin": "as it was recorded"})
                }
            },
            // A trace does not store the system's headers.
            None if file.starts_with("/usr/") && path_on_disk(file).is_file() => {
                json!({"name": name, "path": &**file, "presentationHint": "deemphasize"})
            }
            None => return None,
        };
        Some(json!({"source": source, "line": client.line_to_client(*line)}))
    }
}

impl Adapter {
    pub(super) fn source_text(
        &mut self,
        Arguments { source_reference }: Arguments,
    ) -> Result<Value> {
        let text = self.run()?.0.sources.recorded.get(source_reference, "source")?;
        Ok(
            json!({"content": printable_page(&String::from_iter(text.lines().flat_map(|line| [line, "\n"])), &[])}),
        )
    }
}
