//! Cut, corrupt and forged traces give answers or errors: never a panic, a hang or a wrong replay.

use std::fs;

use fastrand::Rng;
use ttd_trace_format::{
    Address, Creator, ImageId, ImageKey, ImageStart, Origin, ThreadId, Tick, Trace, limits,
};

use super::forgery::Forgery;
use super::{rounds, stored_trace};
use crate::harness::{Outcome, Scratch};

const COMMANDS: [&str; 8] = [
    "replay damaged.ttd",
    "info damaged.ttd",
    "events damaged.ttd",
    "diff damaged.ttd whole.ttd",
    "show damaged.ttd end",
    "hits damaged.ttd call number",
    "monitor damaged.ttd use-after-close",
    "pack damaged.ttd --level 1 -o packed.ttd",
];

fn scratch_with_whole() -> (Scratch, Vec<u8>) {
    let (scratch, whole) = (Scratch::new(), fs::read(stored_trace()).unwrap());
    scratch.write("whole.ttd", &whole);
    (scratch, whole)
}

/// Returns the replay's outcome.
fn try_every_command(scratch: &Scratch, round: usize) -> Outcome {
    let outcomes = COMMANDS.map(|command| {
        let outcome = scratch.ttd(&Vec::from_iter(command.split(' '))).run();
        let is_orderly = match outcome.status {
            0 | 1 => true,
            status => status == 2 && !outcome.notices().is_empty(),
        };
        assert!(is_orderly && !outcome.stderr.contains("panicked"), "round {round}: {outcome}");
        outcome
    });
    outcomes.into_iter().next().unwrap()
}

#[test]
fn cut_and_corrupt_traces() {
    let (scratch, whole) = scratch_with_whole();
    let (expected, mut random) = (scratch.replay("whole.ttd").stdout, Rng::with_seed(1));
    for round in 0..rounds(24) {
        let (mut bytes, at) = (whole.clone(), random.usize(..whole.len()));
        match round % 3 {
            0 => bytes.truncate(at),
            1 => bytes[at] ^= 1 << random.u8(..8),
            _ => bytes.iter_mut().skip(at).take(512).for_each(|byte| *byte = 0),
        }
        scratch.write("damaged.ttd", bytes);
        let replayed = try_every_command(&scratch, round);
        let is_true = replayed.stdout.lines().all(|line| expected.lines().any(|it| it == line));
        let is_whole = replayed.status == 0 && replayed.stdout == expected;
        assert!(
            is_true && (is_whole || !replayed.notices().is_empty()),
            "round {round}: {replayed}"
        );
    }
}

fn spoil(bytes: &mut [u8], random: &mut Rng) {
    if !bytes.is_empty() {
        let at = random.usize(..bytes.len());
        bytes[at] = [0, 0x7f, 0xff, bytes[at] ^ 1, random.u8(..)][random.usize(..5)];
    }
}

/// Unlike accidental damage, these have valid hashes.
#[test]
fn forged_traces() {
    let (scratch, _) = scratch_with_whole();
    let (original, mut random) = (Forgery::of(&stored_trace()), Rng::with_seed(2));
    for round in 0..rounds(32) {
        let mut forgery = original.clone();
        let (summary, branches, events) = random.choice(&mut forgery.chunks).unwrap();
        let number = random.u64(..) >> random.u32(..64);
        match round % 8 {
            0 => summary.end_tick = summary.end_tick + number % 1000,
            1 => branches.iter_mut().for_each(|log| spoil(&mut log.outcomes, &mut random)),
            2 => branches.iter_mut().for_each(|log| log.new_targets.fill(Address(number))),
            3 => {
                let blob = random.choice(forgery.blobs.values_mut()).unwrap();
                (0..8).for_each(|_| spoil(blob, &mut random));
            }
            4 => {
                let image = random.choice(forgery.run.images.values_mut()).unwrap();
                image.start.process = ThreadId(number as u32);
                (image.start.program, image.start.arguments) = Default::default();
            }
            _ => spoil(&mut events.items, &mut random),
        }
        forgery.write(&scratch.path("damaged.ttd"));
        try_every_command(&scratch, round);
    }
}

#[test]
fn a_cut_trace_replays_as_far_as_it_goes_with_a_warning() {
    let scratch = Scratch::new();
    let whole = scratch.record("run.ttd", &["sh", "-c", "echo one; sleep 0.6; echo two"]).run();
    super::pack(&scratch, &["run.ttd"]).run().success();
    let bytes = fs::read(scratch.path("bug.ttd")).unwrap();
    let index = u64::from_le_bytes(*bytes[bytes.len() - 16..].first_chunk().unwrap()) as usize;
    scratch.write("cut.ttd", &bytes[..index - 400]);
    let replayed = scratch.replay("cut.ttd").expect_stderr("warning: cut.ttd is incomplete");
    assert!(replayed.stdout.starts_with("one") && whole.stdout.starts_with(&replayed.stdout));
}

#[test]
fn a_corrupt_part_is_named_even_if_nothing_needs_it() {
    let scratch = Scratch::new();
    let mut forgery = Forgery::of(&stored_trace());
    // Too short to be compressed, so that the test can find it.
    let source = forgery.debug_info[0].sources[0].contents;
    forgery.blobs.insert(source, b"FIND-ME".to_vec());
    forgery.write(&scratch.path("run.ttd"));
    let mut bytes = fs::read(scratch.path("run.ttd")).unwrap();
    let at = memchr::memmem::find(&bytes, b"FIND-ME").unwrap();
    bytes[at] ^= 1;
    scratch.write("run.ttd", bytes);
    for (command, status) in [("info run.ttd", 0), ("replay run.ttd", 0), ("pack run.ttd -o a", 2)]
    {
        let outcome = scratch.ttd(&Vec::from_iter(command.split(' '))).run().expect_status(status);
        outcome.expect_stderr("sample.c does not match its hash");
    }
}

#[test]
fn a_trace_past_a_limit_is_refused_on_opening() {
    let scratch = Scratch::new();
    let refusal = |forgery: Forgery| {
        forgery.write(&scratch.path("run.ttd"));
        Trace::open(&scratch.path("run.ttd")).err().unwrap().to_string()
    };
    let mut endless = Forgery::of(&stored_trace());
    endless.chunks.last_mut().unwrap().0.end_tick = Tick(1 << 50);
    assert!(refusal(endless).contains("ticks in a chunk"));

    let mut deep = Forgery::of(&stored_trace());
    for id in 2..limits::FORK_DEPTH + 2 {
        let mut image = deep.run.images[&ImageId(1)].clone();
        let creator = Creator { image: ImageId(id - 1), thread: ThreadId(1), tick: Tick(1) };
        let key = ImageKey { image: ImageId(id), ..image.start.key };
        image.start = ImageStart { key, origin: Origin::Fork(creator), ..image.start };
        deep.run.images.insert(ImageId(id), image);
    }
    assert!(refusal(deep).contains("nested forks"));
}
