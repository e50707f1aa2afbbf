//! What is written is read back, and no damage to a file is taken for a whole trace.
#![allow(clippy::unwrap_used)]

use std::io::{Read, Seek, Write};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ttd_trace_format::*;

const KEY: ImageKey = ImageKey { run: 7, image: ImageId(0) };
const CHUNKS: u64 = 3;

fn event(tick: u64) -> Event {
    Event {
        tick: Tick(tick),
        thread: ThreadId(42),
        pc: Address(0x40_1000),
        resume: Address(0x40_1002),
        flags: 0x246,
        registers: 0xfeed,
        repeats_left: None,
        memory: None,
        kind: EventKind::Syscall { sequence: tick, number: 0, arguments: [3; 6], result: 5 },
    }
}

const EFFECT: Effect<'static> = Effect::Write { address: Address(0x5000), bytes: b"hello" };

fn contents() -> Vec<u8> {
    b"a stored file ".repeat(50)
}

fn sample() -> Vec<u8> {
    let mut writer = Writer::new(tempfile::tempfile().unwrap()).unwrap();
    let mut append = |frame: std::io::Result<EncodedFrame>| writer.append(frame.unwrap()).unwrap();
    append(EncodedFrame::run_start(&RunStart {
        run: KEY.run,
        command: vec![b"true".to_vec()],
        directory: b"/".to_vec(),
        started: 0,
        cpu: CpuModel::Portable,
        chaos_seed: None,
        ttd_version: "0".into(),
    }));
    append(EncodedFrame::image_start(&ImageStart {
        key: KEY,
        origin: Origin::Root,
        process: ThreadId(42),
        program: b"/bin/true".to_vec(),
        arguments: Vec::new(),
    }));
    append(EncodedFrame::blob(BlobHash::of(&contents()), &contents()));
    for first in (0..CHUNKS).map(|chunk| chunk * 800) {
        let mut branches = Branches::default();
        branches.push_outcomes(&[0x5a; 100], 800);
        let mut events = Events::default();
        Item::Effect(EFFECT).append_to(&mut events.items);
        Item::Event(event(first)).append_to(&mut events.items);
        let summary = ChunkSummary {
            key: KEY,
            first_tick: Tick(first),
            end_tick: Tick(first + 800),
            events: 1,
            new_threads: 0,
            new_sharers: Vec::new(),
            branch_digest: branches.digest(),
            end: None,
        };
        append(EncodedFrame::chunk(summary, Some(&branches), &events));
    }
    let mut file = writer.finish().unwrap();
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    bytes
}

fn open(bytes: &[u8]) -> Result<Trace, Error> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Trace::from_file(file)
}

/// Reads every part, asserts that what can be read is what was written, and counts the chunks.
fn read_all(trace: &Trace) -> Result<u64, Error> {
    let chunks: Vec<_> = trace.runs()[0].images.values().flat_map(|image| &image.chunks).collect();
    for chunk in &chunks {
        assert_eq!(trace.branches(chunk)?.unwrap().outcomes.as_slice(), [0x5a; 100]);
        let events = trace.events(chunk)?;
        let mut reader = events.reader();
        assert_eq!(reader.next_event()?, Some(event(chunk.summary.first_tick.0)));
        assert_eq!(reader.effects(), [EFFECT]);
        assert_eq!(reader.next_event()?, None);
        assert_eq!(*trace.blob(BlobHash::of(&contents()))?, contents());
    }
    Ok(chunks.len() as u64)
}

#[test]
fn a_trace_reads_back() {
    let trace = open(&sample()).unwrap();
    assert_eq!((read_all(&trace).unwrap(), trace.damage()), (CHUNKS, None));
    assert_eq!(trace.runs()[0].branches(), CHUNKS * 799);
}

#[test]
fn a_cut_trace_opens_up_to_its_last_whole_chunk() {
    let bytes = sample();
    let mut most = 0;
    for length in 0..bytes.len() {
        let Ok(trace) = open(&bytes[..length]) else {
            assert_eq!(most, 0, "cut at {length}");
            continue;
        };
        let chunks = read_all(&trace).unwrap();
        assert!(chunks >= most && trace.damage().is_some(), "cut at {length}");
        most = chunks;
    }
    assert_eq!(most, CHUNKS);
}

#[test]
fn a_changed_byte_never_changes_what_is_read() {
    let bytes = sample();
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 0x10;
        if let Ok(trace) = open(&changed)
            && let Ok(chunks) = read_all(&trace)
        {
            assert!(chunks == CHUNKS || trace.damage().is_some(), "byte {at}");
        }
    }
}

#[test]
fn a_newer_format_says_to_upgrade() {
    let mut bytes = sample();
    bytes[8] = FORMAT_VERSION as u8 + 1;
    assert!(open(&bytes).err().unwrap().to_string().contains("upgrade"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn outcomes_join_at_any_bit(pieces: Vec<Vec<bool>>) {
        let mut branches = Branches::default();
        for piece in &pieces {
            let pack = |bits: &[bool]| bits.iter().rev().fold(0, |byte, &bit| byte << 1 | u8::from(bit));
            branches.push_outcomes(&piece.chunks(8).map(pack).collect::<Vec<_>>(), piece.len() as u64);
        }
        let mut reader = branches.reader();
        prop_assert_eq!(std::iter::from_fn(|| reader.outcome()).collect::<Vec<_>>(), pieces.concat());
    }

    #[test]
    fn target_ids_read_back(ids in prop::collection::vec(65_000..66_000u32, 0..50)) {
        let targets = ids.iter().flat_map(|&id| TargetId(id).words()).flat_map(u16::to_le_bytes);
        let branches = Branches { targets: targets.collect(), ..Branches::default() };
        let mut reader = branches.reader();
        prop_assert_eq!(std::iter::from_fn(|| Some(reader.target().ok()?.0)).collect::<Vec<_>>(), ids);
    }

    #[test]
    fn positions_read_back(image in 0..3u32, tick: u64, pc: u64) {
        let position = Position { image: ImageId(image), tick: Tick(tick), pc: Address(pc) };
        prop_assert_eq!(position.to_string().parse(), Ok(position));
    }
}
