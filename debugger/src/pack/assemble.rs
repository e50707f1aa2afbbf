//! Writes the chosen runs as one trace, with each file once and the planned input overwritten.
//!
//! Each record is taken apart field by field, so that a new field cannot pass through unscrubbed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;

use anyhow::Result;
use ttd_replayer::machine::{Edit, EditedPart};
use ttd_replayer::recording::Recording;
use ttd_symbols::Supplement;
use ttd_trace_format::{
    BlobHash, Chunk, ChunkSummary, CpuUse, DebugInfo, DebugSupplements, EncodedFrame, Ending,
    Expectation, Image, ImageEnd, ImageKey, ImageStart, MappedFile, MomentNote, Note, Packing,
    RunEnd, RunName, RunStart, SourceFile, StoredMonitor, StoredSupplement,
};

use super::amend::{self, Amendments};
use super::compressor::Compressor;
use super::debug_info;
use super::inputs::InputId;
use super::outcome;
use super::plan::Plan;
use super::selection::Selected;

#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub plan: &'a Plan<'a>,
    pub notes: &'a [String],
    /// Those for all runs.
    pub monitors: &'a [StoredMonitor],
    /// For each run.
    pub amendments: &'a [Amendments],
    pub with_sources: bool,
    /// Of zstd.
    pub level: i32,
}

/// Returns the paths of the stored programs and sources that held a credential.
pub fn assemble(recipe: Recipe<'_>, file: File) -> Result<BTreeSet<String>> {
    let (hashes, blobs, described, scrubbed) = Default::default();
    let out = Compressor::new(file)?;
    let mut assembly = Assembly { recipe, out, hashes, blobs, described, scrubbed };
    for text in recipe.notes {
        assembly.out.append(EncodedFrame::note(&Note { text: assembly.text(text) }))?;
    }
    for monitor in recipe.monitors {
        assembly.monitor(monitor, None)?;
    }
    for (index, run) in recipe.plan.runs.iter().enumerate() {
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
        self.recipe.plan.overwrite_credentials(&mut bytes);
        bytes
    }

    fn words(&self, words: &[InputId]) -> Vec<Vec<u8>> {
        words.iter().map(|&word| self.recipe.plan.packed_input(word)).collect()
    }

    fn text(&self, text: impl AsRef<[u8]>) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_ref())).into_owned()
    }

    fn store(&mut self, contents: Vec<u8>) -> Result<BlobHash> {
        let (hash, level) = (BlobHash::of(&contents), Some(self.recipe.level));
        if self.blobs.insert(hash) {
            self.out.compress(move || EncodedFrame::blob_at(level, hash, &contents))?;
        }
        Ok(hash)
    }

    /// A source or a debug file, which no replay reads.
    fn store_unread(&mut self, path: &[u8], mut contents: Vec<u8>) -> Result<BlobHash> {
        if self.recipe.plan.overwrite_credentials(&mut contents) {
            self.scrubbed.insert(self.text(path));
        }
        self.store(contents)
    }

    fn store_mapped(&mut self, from: &Recording, file: &MappedFile) -> Result<BlobHash> {
        let (hash, plan) = (file.contents, self.recipe.plan);
        if let Some(&new) = self.hashes.get(&hash) {
            return Ok(new);
        }
        let mut contents = from.trace().blob(hash).map_err(|cause| from.error(cause))?.into_owned();
        let edits = plan.file_edits(hash, EditedPart::File(file.id), plan.units.len());
        if !edits.is_empty() && !plan.inputs.stored.contains_key(&hash) {
            self.scrubbed.insert(self.text(&file.path));
        }
        apply(edits, &mut contents);
        let new = self.store(contents)?;
        self.hashes.insert(hash, new);
        Ok(new)
    }

    fn monitor(&mut self, monitor: &StoredMonitor, binary: Option<BlobHash>) -> Result<()> {
        let StoredMonitor { binary: _, path, contents } = monitor;
        let (path, contents) = (self.text(path), self.bytes(contents));
        Ok(self.out.append(EncodedFrame::monitor(&StoredMonitor { binary, path, contents }))?)
    }

    fn run(&mut self, index: usize, selected: &Selected) -> Result<()> {
        let (recording, id) = (&selected.recording, index as u32);
        let run = recording.run();
        let RunStart { run: _, command: _, directory, started, cpu, chaos_seed, ttd_version } =
            run.start.clone();
        let plan = self.recipe.plan;
        let (command, directory) =
            (self.words(&plan.inputs.commands[index]), self.bytes(&directory));
        let start = RunStart { run: id, command, directory, started, cpu, chaos_seed, ttd_version };
        self.out.append(EncodedFrame::run_start(&start))?;

        let earlier = run.packing.iter().flat_map(|packing| packing.redacted.clone());
        let redacted: BTreeSet<_> =
            earlier.chain(outcome::overwritten_variables(plan, index)).collect();
        let (role, focus, redacted) = (selected.role, selected.focus, Vec::from_iter(redacted));
        self.out.append(EncodedFrame::packing(&Packing { run: id, role, focus, redacted }))?;

        let CpuUse { run: _, features, reciprocals } = run.cpu_use.clone();
        let table = reciprocals.map(|table| recording.trace().blob(table)).transpose();
        let table = table.map_err(|cause| recording.error(cause))?;
        let reciprocals = table.map(|table| self.store(table.into_owned())).transpose()?;
        self.out.append(EncodedFrame::cpu_use(&CpuUse { run: id, features, reciprocals }))?;
        if let Some(expected) = recording.expected_output()? {
            let output = self.store(self.bytes(&expected))?;
            self.out.append(EncodedFrame::expectation(&Expectation { run: id, output }))?;
        }
        for note in run
            .notes
            .iter()
            .filter(|it| selected.images().any(|(image, _)| image.start.key.image == it.image))
        {
            let source = note.source.as_ref().map(|(file, line)| (self.text(file), *line));
            let (function, text) =
                (note.function.as_ref().map(|it| self.text(it)), self.text(&note.text));
            self.out.append(EncodedFrame::moment_note(&MomentNote {
                run: id,
                source,
                function,
                text,
                ..*note
            }))?;
        }
        if let Some(name) = run.name.as_ref().map(|name| self.text(name)) {
            self.out.append(EncodedFrame::run_name(&RunName { run: id, name }))?;
        }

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
            self.out.append(EncodedFrame::run_end(&end))?;
        }
        Ok(())
    }

    fn mapped_file(&mut self, run: u32, recording: &Recording, file: &MappedFile) -> Result<()> {
        let MappedFile { key, id, path, contents } = file;
        let binary = self.store_mapped(recording, file)?;
        let (key, path) = (ImageKey { run, ..*key }, self.bytes(path));
        self.out.append(EncodedFrame::mapped_file(&MappedFile {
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
        let debug_file =
            debug_file.map(|bytes| self.store_unread(&file.path, bytes)).transpose()?;
        let mut files = Vec::new();
        for Supplement { path, file } in debug_info::supplements(recording, file)? {
            let path = path.to_string_lossy();
            let contents = self.store_unread(path.as_bytes(), file.bytes().into())?;
            files.push(StoredSupplement { path: self.text(&*path).into_bytes(), contents });
        }
        if !files.is_empty() {
            self.out
                .append(EncodedFrame::debug_supplements(&DebugSupplements { binary, files }))?;
        }
        let mut sources = Vec::new();
        if self.recipe.with_sources {
            debug_info::each_source(recording, file, &mut |path, bytes, newer_than_binary| {
                let contents = self.store_unread(path.as_bytes(), bytes)?;
                sources.push(SourceFile { path: self.text(path), contents, newer_than_binary });
                Ok(())
            })?;
        }
        if debug_file.is_some() || !sources.is_empty() {
            self.out.append(EncodedFrame::debug_info(&DebugInfo {
                binary,
                debug_file,
                sources,
            }))?;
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
        let ImageStart { key, origin, process, program, arguments: _ } = image.start.clone();
        let Recipe { plan, level, amendments, .. } = self.recipe;
        let key = ImageKey { run: index as u32, ..key };
        let program = self.bytes(&program);
        let arguments = self.words(&plan.inputs.arguments[&(index, key.image)]);
        self.out.append(EncodedFrame::image_start(&ImageStart {
            key,
            origin,
            process,
            program,
            arguments,
        }))?;

        let amendments = amendments[index].get(&key.image).map_or(&[][..], Vec::as_slice);
        let trace = selected.recording.trace();
        let damaged = |cause| selected.recording.error(cause);
        let mut edits = BTreeMap::<_, Vec<_>>::new();
        for edit in plan.event_edits((index, key.image), plan.units.len()) {
            if let EditedPart::Events(chunk) = edit.part {
                edits.entry(chunk).or_default().push(edit);
            }
        }
        for chunk in chunks {
            let mut summary = ChunkSummary { key, ..chunk.summary.clone() };
            let mut events = trace.events(chunk).map_err(damaged)?.to_native();
            apply(edits.remove(&summary.first_tick).unwrap_or_default(), &mut events.items);
            events.items =
                amend::chunk(&mut summary, &events.items, amendments).map_err(damaged)?;
            events.code.iter_mut().for_each(|code| _ = plan.overwrite_credentials(&mut code.bytes));
            let branches = match selected.keeps_branches(key.image) {
                true => trace.branches(chunk).map_err(damaged)?.map(|log| log.to_native()),
                false => None,
            };
            self.out.compress(move || {
                EncodedFrame::chunk_at(Some(level), summary, branches.as_ref(), &events)
            })?;
        }
        let ending = if chunks.len() < image.chunks.len() { Ending::Stopped } else { image.ending };
        Ok(self.out.append(EncodedFrame::image_end(&ImageEnd { key, ending }))?)
    }
}

fn apply(edits: Vec<Edit>, to: &mut [u8]) {
    for Edit { offset, bytes, .. } in edits {
        to[offset..][..bytes.len()].copy_from_slice(&bytes);
    }
}
