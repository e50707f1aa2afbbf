//! The text of source files. It comes from the trace; the disk is read only under a folder that
//! the user named with `--sources`, because the paths in a trace are a stranger's choice.

use std::path::{Component, Path};

use ttd_symbols::path_on_disk;
use ttd_trace_format::BlobHash;

use super::{Error, Recording, debuginfod};

const LARGEST_COMPARED: u64 = 64 << 20;

pub struct SourceText {
    text: String,
    line_starts: Vec<usize>,
    /// The file was saved after the binary was built, so its lines may not match.
    pub newer_than_binary: bool,
}

impl SourceText {
    pub fn new(bytes: &[u8], newer_than_binary: bool) -> Self {
        let text = String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned();
        let after_newlines = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = [0].into_iter().chain(after_newlines).filter(|&at| at < text.len());
        Self { line_starts: line_starts.collect(), text, newer_than_binary }
    }

    pub fn line_count(&self) -> u32 {
        self.line_starts.len() as u32
    }

    /// A line without its ending, counting from 1. It is not yet safe to print.
    pub fn line(&self, number: u32) -> Option<&str> {
        let start = *self.line_starts.get((number as usize).checked_sub(1)?)?;
        self.text[start..].lines().next()
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.lines()
    }

    /// Whether a file of this machine has the same lines.
    pub fn is_at(&self, path: &Path) -> bool {
        // Files that block or never end, as some in /proc do, claim to be empty.
        path.metadata().is_ok_and(|it| it.is_file() && (1..LARGEST_COMPARED).contains(&it.len()))
            && std::fs::read(path)
                .is_ok_and(|bytes| Self::new(&bytes, false).lines().eq(self.lines()))
    }
}

impl Recording {
    /// A source file of a binary, by the path in its line table. Each call reads it afresh.
    pub fn source(&self, binary: BlobHash, path: &str) -> Result<Option<SourceText>, Error> {
        let mut stored = self.trace.debug_info(binary).into_iter().flat_map(|info| &info.sources);
        if let Some(file) = stored.find(|file| file.path == path) {
            let bytes = self.trace.blob(file.contents).map_err(|cause| self.error(cause))?;
            return Ok(Some(SourceText::new(&bytes, file.newer_than_binary)));
        }
        let found = self.given_source(path).or_else(|| self.served_source(binary, path));
        Ok(found.map(|bytes| SourceText::new(&bytes, false)))
    }

    /// For a binary of the user's whose debug info the trace lacks too.
    fn served_source(&self, binary: BlobHash, path: &str) -> Option<Vec<u8>> {
        let is_wanted = debuginfod::is_on() && self.options().own_code.contains(path);
        let file = self.run().files.values().find(|file| is_wanted && file.contents == binary)?;
        let binary = self.binary(file.id).ok().filter(|it| it.given_debug_file().is_some())?;
        debuginfod::source(binary.module()?.build_id()?, path)
    }

    /// A source file from a folder that the user named with `--sources`.
    pub fn given_source(&self, path: &str) -> Option<Vec<u8>> {
        self.options().source_folders.iter().find_map(|(old, new)| {
            let path = path_on_disk(path);
            let rest = path.strip_prefix(path_on_disk(old)).ok()?;
            let stays_inside = rest.components().all(|part| matches!(part, Component::Normal(_)));
            let path = if rest.as_os_str().is_empty() { new.clone() } else { new.join(rest) };
            (stays_inside && path.is_file()).then(|| std::fs::read(path).ok())?
        })
    }
}
