//! Any bytes, read as a trace and as each of the parts that a trace compresses.
#![cfg_attr(fuzzing, no_main)]

use std::io::Write;
use std::path::Path;

use ttd_replayer::recording::{Library, Recording};
use ttd_trace_format::{Archived, Branches, EventReader, Events, Mappings, Position, Trace};

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    accepts(bytes);
});

pub fn accepts(bytes: &[u8]) -> bool {
    read_events(EventReader::new(bytes));
    if let Some(events) = Archived::<Events>::validate(bytes.to_vec()) {
        read_events(EventReader::new(&events.to_native().items));
    }
    if let Some(log) = Archived::<Branches>::validate(bytes.to_vec()) {
        read_branches(&log);
    }
    let mut file = tempfile::tempfile().expect("a temporary file");
    file.write_all(bytes).expect("room for it");
    let Ok(trace) = Trace::from_file(file) else { return false };
    let is_whole = trace.check().is_ok();
    Library::default().runs_of(trace, Path::new("fuzzed")).iter().for_each(read_run);
    is_whole
}

fn read_events(mut reader: EventReader<'_>) {
    let mut mappings = Mappings::default();
    while let Ok(Some(_)) = reader.next_event() {
        reader.effects().iter().for_each(|effect| mappings.apply(effect));
    }
    assert!(mappings.iter().is_sorted_by(|a, b| a.0.end() <= b.0.start));
}

fn read_branches(log: &Archived<Branches>) {
    assert_eq!(log.digest(), log.to_native().digest());
    let mut reader = log.reader();
    while reader.outcome().is_some() || reader.target().is_ok() {}
}

/// All that can be learnt without running anything.
fn read_run(recording: &Recording) {
    let (trace, run) = (recording.trace(), recording.run());
    let _ = (recording.warnings(), recording.command_line(), recording.notes().count());
    let _ = (run.branches(), run.threads(), run.verdict(), trace.monitors_of(run).count());
    let _ = (recording.choose_image(None), recording.choose_image(Some("2")));
    let _ = trace.copy_run(recording.run_index(), 0, |_| true, drop);
    for file in run.files.values() {
        let sources = trace.debug_info(file.contents).into_iter().flat_map(|info| &info.sources);
        sources.for_each(|source| _ = recording.source(file.contents, &source.path));
    }
    for (&id, image) in &run.images {
        let end = Position { image: id, tick: image.end_tick(), ..Position::default() };
        let _ = recording.layout_at(end).and_then(|layout| layout.program());
        for chunk in &image.chunks {
            trace.branches(chunk).iter().flatten().for_each(read_branches);
            trace.events(chunk).iter().for_each(|events| read_events(events.reader()));
        }
    }
}
