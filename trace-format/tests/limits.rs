//! Whatever a writer accepts, a reader opens and reads whole, on both sides of each limit.
#![allow(clippy::unwrap_used)]

use std::io;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ttd_trace_format::*;

/// One kind of record, with the number that a limit bounds.
#[derive(Clone, Copy, Debug)]
enum Piece {
    Runs(u32),
    Forks(u32),
    ChunkTicks(u64),
    ChunkTargets(usize),
    /// One event with that many of the smallest effects, which is split as the recorder splits it.
    Effects(usize),
    LabelBytes(usize),
    Monitors(usize),
    Notes(usize),
    NoteBytes(usize),
    Features(usize),
    /// A chunk that does not follow the last.
    Gap,
}

struct Builder {
    writer: Writer,
    image: u32,
    tick: u64,
}

fn run_start(run: u32) -> io::Result<EncodedFrame> {
    let (command, directory, started, cpu, chaos_seed, ttd_version) = Default::default();
    EncodedFrame::run_start(&RunStart {
        run,
        command,
        directory,
        started,
        cpu,
        chaos_seed,
        ttd_version,
    })
}

impl Builder {
    fn key(&self) -> ImageKey {
        ImageKey { run: 0, image: ImageId(self.image) }
    }

    fn image(&mut self, origin: Origin, program: Vec<u8>) -> io::Result<()> {
        self.image += 1;
        let (key, process, arguments) = (self.key(), ThreadId(1), Vec::new());
        self.tick = origin.first_tick().0;
        let start = ImageStart { key, origin, process, program, arguments };
        self.writer.append(EncodedFrame::image_start(&start)?)
    }

    fn chunk(&mut self, ticks: u64, targets: usize, items: Vec<u8>) -> io::Result<()> {
        let outcomes = vec![0; ticks.div_ceil(8) as usize];
        let branches = Branches { ticks, outcomes, targets: vec![0; targets], new_targets: vec![] };
        let (first_tick, end_tick) = (Tick(self.tick), Tick(self.tick + ticks));
        let (events, new_threads, new_sharers, branch_digest, end) = Default::default();
        let key = self.key();
        let summary = ChunkSummary {
            key,
            first_tick,
            end_tick,
            events,
            new_threads,
            new_sharers,
            branch_digest,
            end,
        };
        self.tick += ticks;
        self.writer.append(EncodedFrame::chunk(
            summary,
            Some(&branches),
            &Events { items, code: vec![] },
        )?)
    }

    fn effects(&mut self, count: usize) -> io::Result<()> {
        let (mut effects, mut groups) = (Vec::new(), Vec::new());
        (0..count).for_each(|_| Item::Effect(Effect::LeaveHandler).append_to(&mut effects));
        if !fits_one_event(&effects) {
            effects = split_effects(&effects, |group| groups.push(group));
        }
        let (flags, registers, repeats_left, memory) = Default::default();
        let (tick, thread, pc, kind) = (Tick(0), ThreadId(1), Address(0), EventKind::MemoryChanged);
        let event =
            Event { tick, thread, pc, resume: pc, flags, registers, repeats_left, memory, kind };
        groups.push(effects);
        groups.iter_mut().for_each(|group| Item::Event(event).append_to(group));
        self.chunk(groups.len() as u64, 0, groups.concat())
    }

    fn add(&mut self, piece: Piece) -> io::Result<()> {
        let mut repeat = |count: usize, frame: &dyn Fn(usize) -> io::Result<EncodedFrame>| {
            (0..count).try_for_each(|index| self.writer.append(frame(index)?))
        };
        let monitor = StoredMonitor { binary: None, path: String::new(), contents: Vec::new() };
        let feature = CpuUse { features: vec![String::new()], ..CpuUse::default() };
        match piece {
            Piece::Runs(count) => repeat(count as usize - 1, &|index| run_start(index as u32 + 1)),
            Piece::Monitors(count) => repeat(count, &|_| EncodedFrame::monitor(&monitor)),
            Piece::Notes(count) => {
                repeat(count, &|_| EncodedFrame::note(&Note { text: String::new() }))
            }
            Piece::NoteBytes(bytes) => {
                repeat(1, &|_| EncodedFrame::note(&Note { text: "n".repeat(bytes) }))
            }
            Piece::Features(count) => repeat(count, &|_| EncodedFrame::cpu_use(&feature)),
            Piece::Forks(depth) => (0..depth).try_for_each(|_| {
                let (image, thread, tick) = (ImageId(self.image), ThreadId(1), Tick(self.tick));
                self.image(Origin::Fork(Creator { image, thread, tick }), Vec::new())
            }),
            Piece::LabelBytes(bytes) => self.image(Origin::Root, vec![0; bytes]),
            Piece::ChunkTicks(ticks) => self.chunk(ticks, 0, Vec::new()),
            Piece::ChunkTargets(bytes) => self.chunk(1, bytes, Vec::new()),
            Piece::Effects(count) => self.effects(count),
            Piece::Gap => {
                self.tick += 1;
                self.chunk(1, 0, Vec::new())
            }
        }
    }
}

/// Whether the writer took all the pieces. Either way, all that it did take is read back.
fn is_accepted(pieces: &[Piece]) -> bool {
    let file = tempfile::tempfile().unwrap();
    let writer = Writer::new(file.try_clone().unwrap()).unwrap();
    let mut builder = Builder { writer, image: 0, tick: 0 };
    builder.writer.append(run_start(0).unwrap()).unwrap();
    builder.image(Origin::Root, Vec::new()).unwrap();
    let added = pieces.iter().try_for_each(|piece| builder.add(*piece));
    match &added {
        Ok(()) => _ = builder.writer.finish().unwrap(),
        Err(refusal) => assert_eq!(refusal.kind(), io::ErrorKind::InvalidData),
    }
    let trace = Trace::from_file(file).unwrap();
    assert_eq!(trace.damage().is_none(), added.is_ok());
    for chunk in trace.runs()[0].images.values().flat_map(|image| &image.chunks) {
        trace.branches(chunk).unwrap();
        let events = trace.events(chunk).unwrap();
        let mut reader = events.reader();
        while reader.next_event().unwrap().is_some() {}
    }
    added.is_ok()
}

#[test]
fn each_limit_binds_the_writer_exactly_or_nearly() {
    use Piece::*;
    use limits::*;
    for (within, past) in [
        (Runs(RUNS as u32), Runs(RUNS as u32 + 1)),
        (Forks(FORK_DEPTH), Forks(FORK_DEPTH + 1)),
        (ChunkTicks(TICKS_IN_CHUNK), ChunkTicks(TICKS_IN_CHUNK + 1)),
        (ChunkTargets((64 << 20) - 100), ChunkTargets(64 << 20)),
        (LabelBytes(LABEL_BYTES - 100), LabelBytes(LABEL_BYTES)),
        (Monitors(MONITORS), Monitors(MONITORS + 1)),
        (Notes(NOTES), Notes(NOTES + 1)),
        (NoteBytes(NOTE_BYTES), NoteBytes(NOTE_BYTES + 1)),
        (Features(CPU_FEATURES), Features(CPU_FEATURES + 1)),
        (Effects(1 << 20), Gap),
    ] {
        assert!(is_accepted(&[within]), "{within:?}");
        assert!(!is_accepted(&[past]), "{past:?}");
    }
}

#[test]
fn a_trace_of_no_run_is_not_finished() {
    assert!(Writer::new(tempfile::tempfile().unwrap()).unwrap().finish().is_err());
}

/// Two or three of one kind add up to more than its limit.
fn piece() -> impl Strategy<Value = Piece> {
    prop_oneof![
        (1..4u32).prop_map(Piece::Runs),
        (0..limits::FORK_DEPTH).prop_map(Piece::Forks),
        (0..3u64).prop_map(Piece::ChunkTicks),
        (0..6usize << 20).prop_map(Piece::ChunkTargets),
        (0..200_000usize).prop_map(Piece::Effects),
        (0..1000usize).prop_map(Piece::LabelBytes),
        (0..limits::MONITORS).prop_map(Piece::Monitors),
        (0..limits::NOTES).prop_map(Piece::Notes),
        (0..limits::NOTE_BYTES * 5 / 4).prop_map(Piece::NoteBytes),
        (0..limits::CPU_FEATURES).prop_map(Piece::Features),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_is_read(pieces in prop::collection::vec(piece(), 1..12)) {
        is_accepted(&pieces);
    }
}
