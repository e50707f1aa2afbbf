//! The first run of a trace, taken apart so that a test can change it and write it with valid hashes.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use ttd_trace_format::{
    BlobHash, Branches, ChunkSummary, DebugInfo, EncodedFrame, Events, ImageEnd, Run, Trace, Writer,
};

#[derive(Clone)]
pub struct Forgery {
    pub run: Run,
    pub blobs: BTreeMap<BlobHash, Vec<u8>>,
    pub debug_info: Vec<DebugInfo>,
    pub chunks: Vec<(ChunkSummary, Option<Branches>, Events)>,
}

impl Forgery {
    pub fn of(path: &Path) -> Self {
        let trace = Trace::open(path).unwrap();
        let run = trace.runs()[0].clone();
        let binaries = || run.files.values().map(|file| file.contents);
        let debug_info: Vec<_> =
            binaries().filter_map(|it| trace.debug_info(it)).cloned().collect();
        let sources =
            debug_info.iter().flat_map(|info| &info.sources).map(|source| source.contents);
        let debug_files = debug_info.iter().filter_map(|info| info.debug_file);
        let hashes = binaries().chain(sources).chain(debug_files).chain(run.cpu_use.reciprocals);
        let blobs = hashes.map(|hash| (hash, trace.blob(hash).unwrap().into_owned())).collect();
        let chunks = run.images.values().flat_map(|image| &image.chunks).map(|chunk| {
            let branches = trace.branches(chunk).unwrap().map(|log| log.to_native());
            (chunk.summary.clone(), branches, trace.events(chunk).unwrap().to_native())
        });
        Self { chunks: chunks.collect(), run, blobs, debug_info }
    }

    pub fn write(&self, path: &Path) {
        let mut writer = Writer::new(File::create(path).unwrap()).unwrap();
        let mut append =
            |frame: std::io::Result<EncodedFrame>| writer.append_unchecked(frame.unwrap()).unwrap();
        append(EncodedFrame::run_start(&self.run.start));
        append(EncodedFrame::cpu_use(&self.run.cpu_use));
        self.blobs.iter().for_each(|(hash, contents)| append(EncodedFrame::blob(*hash, contents)));
        self.debug_info.iter().for_each(|info| append(EncodedFrame::debug_info(info)));
        self.run.files.values().for_each(|file| append(EncodedFrame::mapped_file(file)));
        for image in self.run.images.values() {
            append(EncodedFrame::image_start(&image.start));
            append(EncodedFrame::image_end(&ImageEnd {
                key: image.start.key,
                ending: image.ending,
            }));
        }
        for (summary, branches, events) in &self.chunks {
            append(EncodedFrame::chunk(summary.clone(), branches.as_ref(), events));
        }
        self.run.end.iter().for_each(|end| append(EncodedFrame::run_end(end)));
        writer.finish().unwrap();
    }
}
