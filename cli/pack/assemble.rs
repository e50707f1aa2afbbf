//! Writes the chosen runs as one trace, with each file once and every secret overwritten.
//!
//! Each record is taken apart field by field, so that a new field cannot pass through unscrubbed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;

use anyhow::Result;
use ttd_replayer::recording::Recording;
use ttd_trace_format::{
    BlobHash, Chunk, ChunkSummary, CpuUse, DebugInfo, Ending, Frame, Image, ImageEnd, ImageKey,
    ImageStart, MappedFile, Note, Packing, RunEnd, RunStart, SourceFile, StoredMonitor,
};

use super::amend::{self, Amendments};
use super::compressor::Compressor;
use super::debug_info;
use super::secrets::{self, Secret};
use super::selection::Selected;
use super::split_reads;

#[derive(Clone, Copy, Default)]
pub struct Recipe<'a> {
    pub runs: &'a [Selected],
    pub notes: &'a [String],
    /// Those for all runs.
    pub monitors: &'a [StoredMonitor],
    pub secrets: &'a [Secret],
    /// For each run, or for none.
    pub amendments: &'a [Amendments],
    pub with_sources: bool,
    /// Of zstd. Without one, it is as quick as recording.
    pub level: Option<i32>,
}

/// Returns the paths of the stored files that held a secret.
pub fn assemble(recipe: Recipe<'_>, file: File) -> Result<BTreeSet<String>> {
    let (hashes, blobs, described, scrubbed) = Default::default();
    let out = Compressor::new(file)?;
    let mut assembly = Assembly { recipe, out, hashes, blobs, described, scrubbed };
    for text in recipe.notes {
        assembly.out.append(Frame::note(&Note { text: assembly.text(text) }))?;
    }
    for monitor in recipe.monitors {
        assembly.monitor(monitor, None)?;
    }
    for (index, run) in recipe.runs.iter().enumerate() {
        assembly.run(index, run)?;
    }
    assembly.out.finish()?;
    Ok(assembly.scrubbed)
}

struct Assembly<'a> {
    recipe: Recipe<'a>,
    out: Compressor,
    /// What each stored file is called now that it has been scrubbed.
    hashes: HashMap<BlobHash, BlobHash>,
    blobs: HashSet<BlobHash>,
    /// The binaries whose debug info has been written.
    described: HashSet<BlobHash>,
    scrubbed: BTreeSet<String>,
}

impl Assembly<'_> {
    fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        secrets::scrub(self.recipe.secrets, &mut bytes);
        bytes
    }

    fn words(&self, words: &[Vec<u8>]) -> Vec<Vec<u8>> {
        words.iter().map(|word| self.bytes(word)).collect()
    }

    fn text(&self, text: impl AsRef<[u8]>) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_ref())).into_owned()
    }

    fn store(&mut self, path: &[u8], mut contents: Vec<u8>) -> Result<BlobHash> {
        if secrets::scrub(self.recipe.secrets, &mut contents) {
            self.scrubbed.insert(self.text(path));
        }
        let (hash, level) = (BlobHash::of(&contents), self.recipe.level);
        if self.blobs.insert(hash) {
            self.out.compress(move || Frame::blob_at(level, hash, &contents))?;
        }
        Ok(hash)
    }

    fn copy(&mut self, from: &Recording, path: &[u8], hash: BlobHash) -> Result<BlobHash> {
        if let Some(&new) = self.hashes.get(&hash) {
            return Ok(new);
        }
        let contents = from.trace().blob(hash).map_err(|cause| from.error(cause))?;
        let new = self.store(path, contents.into_owned())?;
        self.hashes.insert(hash, new);
        Ok(new)
    }

    fn monitor(&mut self, monitor: &StoredMonitor, binary: Option<BlobHash>) -> Result<()> {
        let StoredMonitor { binary: _, path, contents } = monitor;
        let (path, contents) = (self.text(path), self.bytes(contents));
        Ok(self.out.append(Frame::monitor(&StoredMonitor { binary, path, contents }))?)
    }

    fn run(&mut self, index: usize, selected: &Selected) -> Result<()> {
        let (recording, id) = (&selected.recording, index as u32);
        let run = recording.run();
        let RunStart { run: _, command, directory, started, cpu, chaos_seed, ttd_version } =
            run.start.clone();
        let (command, directory) = (self.words(&command), self.bytes(&directory));
        let start = RunStart { run: id, command, directory, started, cpu, chaos_seed, ttd_version };
        self.out.append(Frame::run_start(&start))?;

        let earlier = run.packing.iter().flat_map(|packing| packing.redacted.clone());
        let redacted: BTreeSet<_> = earlier.chain(secrets::names(self.recipe.secrets)).collect();
        let (role, focus, redacted) = (selected.role, selected.focus, Vec::from_iter(redacted));
        self.out.append(Frame::packing(&Packing { run: id, role, focus, redacted }))?;

        let CpuUse { run: _, features, reciprocals } = run.cpu_use.clone();
        let reciprocals = reciprocals.map(|table| self.copy(recording, b"", table)).transpose()?;
        self.out.append(Frame::cpu_use(&CpuUse { run: id, features, reciprocals }))?;

        for file in selected.files() {
            self.mapped_file(id, recording, file)?;
        }
        for (image, chunks) in selected.images() {
            self.image(index, selected, image, chunks)?;
        }
        if let Some(RunEnd { run: _, ending, verdict, complete, milliseconds, warnings }) =
            run.end.clone()
        {
            let warnings = warnings.iter().map(|warning| self.text(warning)).collect();
            let end = RunEnd { run: id, ending, verdict, complete, milliseconds, warnings };
            self.out.append(Frame::run_end(&end))?;
        }
        Ok(())
    }

    fn mapped_file(&mut self, run: u32, recording: &Recording, file: &MappedFile) -> Result<()> {
        let MappedFile { key, id, path, contents } = file;
        let binary = self.copy(recording, path, *contents)?;
        let (key, path) = (ImageKey { run, ..*key }, self.bytes(path));
        self.out.append(Frame::mapped_file(&MappedFile {
            key,
            id: *id,
            path,
            contents: binary,
        }))?;
        if !self.described.insert(binary) {
            return Ok(());
        }
        let monitors = recording.trace().monitors_of(recording.run());
        for monitor in monitors.filter(|monitor| monitor.binary == Some(*contents)) {
            self.monitor(monitor, Some(binary))?;
        }
        let debug_file = debug_info::debug_file(recording, file)?;
        let debug_file = debug_file.map(|bytes| self.store(&file.path, bytes)).transpose()?;
        let mut sources = Vec::new();
        if self.recipe.with_sources {
            debug_info::each_source(recording, file, &mut |path, bytes, newer_than_binary| {
                let contents = self.store(path.as_bytes(), bytes)?;
                sources.push(SourceFile { path: self.text(path), contents, newer_than_binary });
                Ok(())
            })?;
        }
        if debug_file.is_some() || !sources.is_empty() {
            self.out.append(Frame::debug_info(&DebugInfo { binary, debug_file, sources }))?;
        }
        Ok(())
    }

    fn image(
        &mut self,
        index: usize,
        selected: &Selected,
        image: &Image,
        chunks: &[Chunk],
    ) -> Result<()> {
        let ImageStart { key, origin, process, program, arguments } = image.start.clone();
        let key = ImageKey { run: index as u32, ..key };
        let (program, arguments) = (self.bytes(&program), self.words(&arguments));
        self.out.append(Frame::image_start(&ImageStart {
            key,
            origin,
            process,
            program,
            arguments,
        }))?;

        let Recipe { secrets, level, amendments, .. } = self.recipe;
        let amendments = amendments.get(index).and_then(|all| all.get(&key.image));
        let trace = selected.recording.trace();
        let damaged = |cause| selected.recording.error(cause);
        let split = split_reads::find(trace, chunks, secrets).map_err(damaged)?;
        for (chunk, split) in chunks.iter().zip(split) {
            let mut summary = ChunkSummary { key, ..chunk.summary.clone() };
            let mut events = trace.events(chunk).map_err(damaged)?.to_native();
            if !secrets.is_empty() {
                secrets::scrub(secrets, &mut events.items);
                split.into_iter().for_each(|at| secrets::overwrite(&mut events.items[at..=at]));
                events
                    .code
                    .iter_mut()
                    .for_each(|code| _ = secrets::scrub(secrets, &mut code.bytes));
                let amendments = amendments.map_or(&[][..], Vec::as_slice);
                events.items =
                    amend::chunk(&mut summary, &events.items, amendments).map_err(damaged)?;
            }
            let branches = match selected.keeps_branches(key.image) {
                true => trace.branches(chunk).map_err(damaged)?.map(|log| log.to_native()),
                false => None,
            };
            self.out
                .compress(move || Frame::chunk_at(level, summary, branches.as_ref(), &events))?;
        }
        let ending = if chunks.len() < image.chunks.len() { Ending::Stopped } else { image.ending };
        Ok(self.out.append(Frame::image_end(&ImageEnd { key, ending }))?)
    }
}
