//! The small records that describe a trace: its runs, images, chunks and stored files.

use std::fmt;

use rkyv::{Archive, Deserialize, Serialize};

use crate::{Address, FileId, ImageId, ThreadId, Tick};

/// The BLAKE3 hash of a stored file, which is also its name within a trace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize)]
pub struct BlobHash(pub [u8; 32]);

impl BlobHash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl fmt::Debug for BlobHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from(self.0).to_hex()[..16])
    }
}

/// Which processor the program was shown.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Archive,
    Serialize,
    Deserialize,
    serde::Serialize,
    serde::Deserialize,
)]
pub enum CpuModel {
    /// At most x86-64-v3, so that the trace replays on other machines.
    #[default]
    Portable,
    /// The recording machine's own, with AVX-512 if it has it.
    Native,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct RunStart {
    /// Identifies the run within its file. Users number runs by their order, from 1.
    pub run: u32,
    pub command: Vec<Vec<u8>>,
    pub directory: Vec<u8>,
    /// Seconds since 1970.
    pub started: u64,
    pub cpu: CpuModel,
    pub chaos_seed: Option<u64>,
    pub ttd_version: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Verdict {
    Pass,
    Fail,
}

/// How an image or a whole run came to its end.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Archive,
    Serialize,
    Deserialize,
    serde::Serialize,
    serde::Deserialize,
)]
pub enum Ending {
    Exited(u8),
    /// A signal ended it, at a recorded instruction.
    Signalled(u8),
    /// The process went on to another program.
    Executed,
    TimedOut,
    /// Every thread was waiting for another.
    Deadlocked,
    /// The recording was stopped while the process was still running.
    Stopped,
    /// It did something that cannot be recorded; a warning of the run names it.
    Unsupported,
    /// It was killed without notice, or the trace was cut: the record stops before its end.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct RunEnd {
    pub run: u32,
    /// How the first process ended, unless a timeout or a deadlock ended the run.
    pub ending: Ending,
    pub verdict: Verdict,
    pub complete: bool,
    pub milliseconds: u64,
    /// What could not be recorded, as the user was told at the time.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct ImageKey {
    pub run: u32,
    pub image: ImageId,
}

/// The event that made an image.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Archive,
    Serialize,
    Deserialize,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Creator {
    pub image: ImageId,
    pub thread: ThreadId,
    pub tick: Tick,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Archive,
    Serialize,
    Deserialize,
    serde::Serialize,
    serde::Deserialize,
)]
pub enum Origin {
    /// The program that `ttd record` started.
    Root,
    /// A fresh address space, whose clock starts at 0.
    Exec(Creator),
    /// A copy of the creator, just before its event at `tick`. The copy's first event has that
    /// same tick, and is the same call as the child saw it. Only the calling thread is copied.
    Fork(Creator),
}

impl Origin {
    pub fn creator(self) -> Option<Creator> {
        match self {
            Self::Root => None,
            Self::Exec(creator) | Self::Fork(creator) => Some(creator),
        }
    }

    pub fn first_tick(self) -> Tick {
        match self {
            Self::Fork(creator) => creator.tick,
            Self::Root | Self::Exec(_) => Tick(0),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct ImageStart {
    pub key: ImageKey,
    pub origin: Origin,
    /// The process id, which is also the id of the image's first thread.
    pub process: ThreadId,
    /// The path of the ELF file that runs: for a script, its interpreter.
    pub program: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
}

/// The record of an image begins in the middle of its life, at its first stored state.
///
/// Its first chunk is the one tick before that. It has a `Start` event whose effects name the mappings
/// and the threads, for those who only read events. Replay does not apply it.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct LateStart {
    pub key: ImageKey,
    pub first_tick: Tick,
    /// The files that are mapped by then, whichever image mapped them.
    pub files: Vec<FileId>,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct ImageEnd {
    pub key: ImageKey,
    pub ending: Ending,
}

/// The state in which a chunk ends, when it ends before a branch and not after an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ChunkEnd {
    pub pc: Address,
    /// A digest of the general registers.
    pub registers: u32,
}

/// What can be known of a chunk without opening it.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct ChunkSummary {
    pub key: ImageKey,
    pub first_tick: Tick,
    /// The tick at which the next chunk begins.
    pub end_tick: Tick,
    pub events: u64,
    /// Threads created in the image's own process.
    pub new_threads: u32,
    /// Processes created that share the image's memory, as by `vfork`.
    pub new_sharers: Vec<ThreadId>,
    /// See [`crate::Branches::digest`].
    pub branch_digest: u64,
    pub end: Option<ChunkEnd>,
}

/// The contents behind a [`FileId`].
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct MappedFile {
    /// The image that mapped it. Images forked from that one may use the id too.
    pub key: ImageKey,
    pub id: FileId,
    pub path: Vec<u8>,
    /// A program or a library is stored whole. Of any other, only the part that was mapped is stored, and
    /// offsets in [`crate::Backing::File`] count from the start of that part.
    pub contents: BlobHash,
}

/// What was stored with a binary so that it can be read as source.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct DebugInfo {
    pub binary: BlobHash,
    /// Its separate debug file, if it has one that is not the system's.
    pub debug_file: Option<BlobHash>,
    pub sources: Vec<SourceFile>,
}

/// The `.dwo`, `.dwp` and `dwz` files that hold parts of a binary's debug info.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct DebugSupplements {
    pub binary: BlobHash,
    pub files: Vec<StoredSupplement>,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct StoredSupplement {
    /// Where it was found.
    pub path: Vec<u8>,
    pub contents: BlobHash,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct SourceFile {
    /// As the binary's line table names it.
    pub path: String,
    pub contents: BlobHash,
    /// The file was saved after the binary was built, so its lines may not match.
    pub newer_than_binary: bool,
}

/// A monitor file, as it was found.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct StoredMonitor {
    /// The binary that it came with. Without one, it is for every run of the trace.
    pub binary: Option<BlobHash>,
    pub path: String,
    pub contents: Vec<u8>,
}

/// What a run needs of the processor that replays it. A run's records of this kind add up.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize, Deserialize)]
pub struct CpuUse {
    pub run: u32,
    /// The extensions whose instructions it executed, such as `avx2`.
    pub features: Vec<String>,
    /// If it executed `rcpps` or its kin, a stored file with the recording processor's answers:
    /// 4,096 reciprocals for the operands from 1 to 2, then 8,192 reciprocal roots for those from
    /// 1 to 4, each a little-endian `f32`. The low 11 bits of an operand do not count.
    pub reciprocals: Option<BlobHash>,
}

/// What the sender of a trace has to say about it.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
}

/// What someone has to say about one moment of a run. With no text, it is a bookmark.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct MomentNote {
    pub run: u32,
    pub image: ImageId,
    pub tick: Tick,
    pub pc: Address,
    /// The file and the line of that moment, so that notes are listed with no replay.
    pub source: Option<(String, u32)>,
    pub function: Option<String>,
    pub text: String,
}

impl MomentNote {
    pub fn position(&self) -> crate::Position {
        crate::Position { image: self.image, tick: self.tick, pc: self.pc }
    }
}

/// What packing did to a run.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Packing {
    pub run: u32,
    /// Takes the place of the recorded verdict: wrong output often exits 0.
    pub role: Verdict,
    /// Set if only this image's process was kept, with as much of its ancestors as it needs.
    pub focus: Option<ImageId>,
    /// The environment variables whose values were overwritten.
    pub redacted: Vec<String>,
}

/// What a run should have printed.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Expectation {
    pub run: u32,
    /// A stored file with the standard output that passes the run.
    pub output: BlobHash,
}

/// What a run is called, such as the name of its test. A run's last name holds.
#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct RunName {
    pub run: u32,
    pub name: String,
}
