//! What a client and a worker say to each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use ttd_trace_format::{FileId, ImageId, Position, Span, StateHead, Stream, ThreadId, Tick};

use super::search::{SearchLeg, SearchResult, SearchTarget};
use super::{Footprint, ThreadState};
use crate::machine::{
    Amended, Check, DiversionRequest, Edit, ExpectedOutput, Experiment, Failure, Landmark,
    RecordedWhatIf, Wanted, WhatIfEnding, WhatIfOutcome,
};

/// The worker's only environment entry.
pub const WORKER_VARIABLE: &str = "TTD_REPLAY_WORKER";
/// The most memory that one [`Request::Read`] returns.
pub const LONGEST_READ: u64 = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// The first request, with the trace's descriptor. The answer comes with the sandbox's gate.
    Open {
        run: usize,
        sandbox_is_optional: bool,
    },
    /// With a socket, on which the copy says [`Reply::Done`] and then serves.
    Fork,
    /// Begin an image that began with `execve`. A worker has one at a time.
    Begin(ImageId),
    /// Begin any image at one of its stored states, by its index.
    BeginAtState {
        image: ImageId,
        state: usize,
    },
    /// The same, with a file of the cache.
    BeginAtCachedState {
        image: ImageId,
        length: u64,
    },
    /// A [`Request::Run`] to the image's end is to stop at this stored state instead, and check it.
    EndAtState(Option<usize>),
    /// Answered by any number of [`Reply::StatePages`], and then by [`Reply::State`].
    TakeState,
    /// Forget the image, but for its translations, so as to begin another of the same program.
    Renew,
    /// Go on as the child of the `fork` that is the next event.
    Follow(ImageId),
    /// Run until the clock would pass this tick, and answer [`Reply::At`].
    Run {
        limit: Tick,
        with_output: bool,
    },
    /// Run to the first position that is not before `bound`, or for about `time` if that is
    /// sooner, and answer [`Reply::At`].
    Advance {
        bound: Position,
        time: Duration,
    },
    /// Run to the end of the chunk that ends at this tick, and answer [`Reply::Branches`].
    Branches(Tick),
    /// At the start of an image, change its input, and say what memory to digest.
    Edit(Vec<Edit>, Vec<Check>),
    /// Run some way towards this tick with those edits, and answer [`Reply::Amended`].
    Amend {
        limit: Tick,
        wanted: Wanted,
    },
    /// Start or stop keeping a footprint.
    Summarise(bool),
    /// What has run and been written since this was last asked.
    TakeFootprint,
    Threads,
    Read(Span),
    /// Run to each of these in turn, and answer [`Reply::Gathered`].
    Gather(Vec<super::BufferPart>),
    /// Say what later searches look for.
    Aim(SearchTarget),
    Search(SearchLeg),
    Monitor(crate::monitor::MonitorRequest),
    /// At the start of an image, say what experiments should print.
    Expect(ExpectedOutput),
    /// Run the first few or all, and count their visits to the landmarks. The worker is then good
    /// only for experiments at later positions.
    Experiments {
        experiments: Vec<Experiment>,
        landmarks: Vec<Landmark>,
    },
    /// Run one, and answer [`Reply::RecordedWhatIf`]. The worker is of no further use.
    RecordWhatIf(Experiment),
    /// Answered by [`Reply::Diverted`]. The worker is then good only for more of these, and for
    /// looking at.
    Divert(DiversionRequest),
    /// With a file to write the transcript in: run to `bound`, and answer [`Reply::Transcribed`].
    /// About `expected` bytes will be needed. The worker is then good only for looking at.
    Transcribe {
        bound: Position,
        expected: u64,
    },
    /// For the [`super::WorkerJob`], whose answer comes as [`Reply::Bytes`]. The worker is of no
    /// further use.
    WorkerJob {
        name: String,
        #[serde(with = "byte_vector")]
        job: Vec<u8>,
    },
    /// The answer to [`Reply::StatePages`], and to a [`Reply::At`] with which a job says how far it has got.
    GoOn,
    /// The answer to [`Reply::NeedsFile`], with the file.
    File,
}

/// A request gets one answer. `NeedsFile` and `Output` may come before it.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    At {
        position: Position,
        ended: bool,
    },
    Footprint(Footprint),
    StatePages {
        spans: Vec<Span>,
        #[serde(with = "byte_vector")]
        bytes: Vec<u8>,
    },
    /// `None` if there can be no state here.
    State(Option<StateHead>),
    Threads {
        running: ThreadId,
        threads: Vec<ThreadState>,
    },
    Bytes(Vec<u8>),
    Gathered {
        places: Vec<Vec<Span>>,
        #[serde(with = "byte_vector")]
        bytes: Vec<u8>,
    },
    /// An archive of a chunk's log.
    Branches(#[serde(with = "byte_vector")] Vec<u8>),
    Amended(Amended),
    Found(SearchResult),
    Monitor(crate::monitor::MonitorFindings),
    Outcomes(Vec<WhatIfOutcome>),
    RecordedWhatIf(RecordedWhatIf),
    /// `None` if the request was carried out to its end.
    Diverted(Option<WhatIfEnding>),
    /// `None` if it did not fit.
    Transcribed(Option<super::transcribe::Transcribed>),
    Failed(Failure),
    NeedsFile(FileId),
    Output(Vec<Output>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    pub order: u64,
    pub stream: Stream,
    #[serde(with = "byte_vector")]
    pub bytes: Vec<u8>,
}

/// Serde would otherwise encode a vector one byte at a time.
pub mod byte_vector {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        <&[u8]>::deserialize(deserializer).map(<[u8]>::to_vec)
    }
}
