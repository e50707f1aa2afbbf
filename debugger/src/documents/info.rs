//! `ttd info`: what a trace holds.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use ttd_replayer::recording::{self, Error, Recording, describe_ending};
use ttd_text::{Untrusted, printable_bytes, shell_words};
use ttd_trace_format::{CpuModel, Image, Verdict};

use super::fields::untrusted;

/// A trace up to this size is checked for damage throughout, which then takes no time to speak of.
const LARGEST_CHECKED: u64 = 256 << 20;

/// What one trace, or a folder of them, holds.
#[derive(Serialize, JsonSchema)]
pub struct Info {
    /// The newest version of the trace format among them.
    pub format: Option<u32>,
    /// What the sender wrote with `ttd pack --note`.
    pub notes: Vec<Untrusted>,
    pub runs: Vec<Run>,
}

#[derive(Serialize, JsonSchema)]
pub struct Run {
    /// The name by which commands take this run.
    pub trace: Untrusted,
    pub command: Vec<Untrusted>,
    pub directory: Untrusted,
    pub verdict: RunVerdict,
    pub ending: Untrusted,
    /// False if the recording stops before the run's end.
    pub complete: bool,
    /// True if it lacks the beginning of the run, as with `--keep-last` and `--start-at`.
    pub starts_late: bool,
    pub branches: u64,
    pub events: u64,
    pub processes: usize,
    pub threads: u64,
    pub seconds: Option<f64>,
    pub chaos_seed: Option<u64>,
    /// The features that a processor needs to replay it.
    pub cpu_features: Vec<Untrusted>,
    /// The variables that `ttd pack` overwrote.
    pub redacted: Vec<Untrusted>,
    pub warnings: Vec<Untrusted>,
    /// The number of the process that commands choose.
    pub default_process: Option<usize>,
    pub process_list: Vec<Process>,
    /// The programs, libraries and other mapped files that are stored.
    #[serde(serialize_with = "paths")]
    #[schemars(with = "Vec<String>")]
    pub files: StoredFiles,
    #[serde(serialize_with = "paths")]
    #[schemars(with = "Vec<String>")]
    pub sources: StoredFiles,
    /// Those of its trace, if this is the trace's first run.
    #[serde(skip)]
    pub notes: Vec<Untrusted>,
    #[serde(skip)]
    pub format: u32,
    #[serde(skip)]
    pub trace_size: u64,
    /// The command as one would type it.
    #[serde(skip)]
    pub typed_command: Untrusted,
    /// With an escape for each byte that is not UTF-8.
    #[serde(skip)]
    pub exact_directory: Untrusted,
    #[serde(skip)]
    pub has_native_cpu: bool,
}

/// The size of each, by its path.
pub type StoredFiles = BTreeMap<Untrusted, u64>;

fn paths<S: Serializer>(files: &StoredFiles, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(files.keys())
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunVerdict {
    Pass,
    Fail,
}

#[derive(Serialize, JsonSchema)]
pub struct Process {
    /// From 1. `--process` takes it.
    pub number: usize,
    pub pid: u32,
    /// The parent's number.
    pub parent: Option<usize>,
    pub command: Vec<Untrusted>,
    pub ending: Untrusted,
    pub branches: u64,
    #[serde(skip)]
    pub typed_command: Untrusted,
    #[serde(skip)]
    pub has_failed: bool,
}

impl Info {
    /// With `process`, only that one of each run is listed. `warn` is told of any damage.
    pub fn read(
        recordings: &[Recording],
        process: Option<&str>,
        warn: &dyn Fn(&str),
    ) -> Result<Self, Error> {
        let (mut runs, mut last_trace) = (Vec::new(), None);
        for recording in recordings {
            recording.warnings().iter().for_each(|warning| warn(warning));
            let is_first_of_trace = last_trace.replace(recording.path()) != Some(recording.path());
            if is_first_of_trace && recording.trace().size() <= LARGEST_CHECKED {
                recording.check().unwrap_or_else(|damage| warn(&damage.to_string()));
            }
            let notes = untrusted(recording.notes().filter(|_| is_first_of_trace));
            runs.push(Run::read(recording, process, notes)?);
        }
        let notes = runs.iter().flat_map(|run| run.notes.clone()).collect();
        Ok(Self { format: runs.iter().map(|run| run.format).max(), notes, runs })
    }
}

impl Run {
    fn read(
        recording: &Recording,
        asked: Option<&str>,
        notes: Vec<Untrusted>,
    ) -> Result<Self, Error> {
        let (trace, run) = (recording.trace(), recording.run());
        let chosen = match asked {
            Some(_) => Some(recording.choose_image(asked)?),
            None => recording.choose_image(None).ok(),
        };
        let processes = recording.processes();
        let chosen =
            chosen.and_then(|image| processes.iter().find(|it| it.images.contains(&image)));
        let default_process = chosen.map(|process| process.number);
        let listed =
            processes.iter().filter(|it| asked.is_none() || Some(it.number) == default_process);
        let size = |hash| trace.blob_length(hash).unwrap_or(0);
        let debug_infos = run.files.values().filter_map(|file| trace.debug_info(file.contents));
        let sources = debug_infos.flat_map(|info| &info.sources);
        let files = run.files.values();
        Ok(Self {
            trace: recording.name().into(),
            command: run.start.command.iter().map(Untrusted::from_bytes).collect(),
            directory: Untrusted::from_bytes(&run.start.directory),
            verdict: if run.verdict() == Verdict::Pass {
                RunVerdict::Pass
            } else {
                RunVerdict::Fail
            },
            ending: describe_ending(run.ending()).into(),
            complete: run.is_complete(),
            starts_late: run.starts_late(),
            branches: run.branches(),
            events: run.images.values().map(Image::events).sum(),
            processes: run.processes(),
            threads: run.threads(),
            seconds: run.end.as_ref().map(|end| end.milliseconds as f64 / 1000.0),
            chaos_seed: run.start.chaos_seed,
            cpu_features: untrusted(&run.cpu_use.features),
            redacted: untrusted(run.packing.iter().flat_map(|packing| &packing.redacted)),
            warnings: untrusted(run.end.iter().flat_map(|end| &end.warnings)),
            default_process,
            process_list: listed.map(|process| Process::of(recording, process)).collect(),
            files: files.map(|it| (Untrusted::from_bytes(&it.path), size(it.contents))).collect(),
            sources: sources.map(|it| (it.path.as_str().into(), size(it.contents))).collect(),
            notes,
            format: trace.format(),
            trace_size: trace.size(),
            typed_command: recording.command_line().into(),
            exact_directory: printable_bytes(&run.start.directory).into(),
            has_native_cpu: run.start.cpu == CpuModel::Native,
        })
    }
}

impl Process {
    fn of(recording: &Recording, process: &recording::Process) -> Self {
        let images = &recording.run().images;
        let words = images.get(&process.last_image()).map_or(&[][..], |it| &it.start.arguments);
        Self {
            number: process.number,
            pid: process.pid.0,
            parent: process.parent.map(|index| index + 1),
            command: words.iter().map(Untrusted::from_bytes).collect(),
            ending: describe_ending(process.ending).into(),
            branches: process
                .images
                .iter()
                .filter_map(|it| images.get(it))
                .map(Image::branches)
                .sum(),
            typed_command: shell_words(words).into(),
            has_failed: recording.image_failed(process.last_image()),
        }
    }
}
