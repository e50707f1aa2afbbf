//! Writes a what-if run as a trace: the record up to the intervention, and then the run's journal.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;

use ttd_trace_format::{
    Address, ChunkEnd, ChunkSummary, Effect, EncodedFrame, Ending, EventReader, Events, Image,
    ImageEnd, ImageId, ImageKey, Packing, Position, RunEnd, Tick, Verdict, Writer,
};

use crate::ReplayError;
use crate::machine::{
    ExpectedOutput, Experiment, Intervention, JournalChunk, RecordedWhatIf, WhatIfEnding,
};
use crate::recording::Recording;
use crate::session::ProgressCallback;
use crate::worker::{Reply, Request, Worker, WorkerPool, out_of_turn, with_retries};

/// Runs an experiment, and writes the changed run to an empty file as a trace of one run.
/// `on_progress` can cancel.
///
/// Each ancestor of the changed process stops where it started the next. Any other process is there,
/// whole, if one of those had started it by then.
pub fn record_what_if(
    recording: &Recording,
    experiment: &Experiment,
    file: File,
    on_progress: ProgressCallback,
) -> Result<WhatIfEnding, ReplayError> {
    let (at, run) = (experiment.intervention.at, recording.run());
    let expected = run.expected_output.map(|hash| recording.trace().blob(hash)).transpose();
    let expected = expected.map_err(|cause| recording.error(cause))?;
    let worker_pool = WorkerPool::new(recording.clone());
    worker_pool.listener.replace(Some(on_progress));
    let record = |experiment: &Experiment, expected: Option<&[u8]>| {
        with_retries(|| {
            let mut worker =
                Worker::start(&worker_pool)?.fork_into(experiment.intervention.at.image)?;
            if let Some(bytes) = expected {
                worker.ask(&Request::Expect(ExpectedOutput {
                    bytes: bytes.into(),
                    required: None,
                }))?;
            }
            match worker.ask(&Request::RecordWhatIf(experiment.clone()))? {
                Reply::RecordedWhatIf(recorded) => Ok(recorded),
                _ => Err(out_of_turn()),
            }
        })
    };
    let recorded = record(experiment, expected.as_ref().map(|bytes| &bytes[..]))?;
    let was_judged_by_status =
        (run.ending() == Ending::Exited(0)) == (run.verdict() == Verdict::Pass);
    let has_passed = match (&recorded.ending, &expected) {
        (WhatIfEnding::Exited(_), Some(expected)) => recorded.output.is_all_of(expected),
        (ending, _) => *ending == WhatIfEnding::Exited(0) && was_judged_by_status,
    };
    let verdict = if has_passed { Verdict::Pass } else { Verdict::Fail };
    let ending = recorded.ending.clone();
    // An ancestor is cut by a run that leaves the record, and is given no ticks.
    let (mut journals, cuts) = (BTreeMap::from([(at.image, recorded)]), cuts(recording, at));
    for (&image, &tick) in cuts.iter().filter(|(image, _)| **image != at.image) {
        if recording.image(image)?.chunks.last().is_some_and(|it| it.summary.end_tick > tick) {
            let cut = Intervention::none(Position { image, tick, pc: Address(0) });
            journals.insert(image, record(&Experiment::new(cut, 0), None)?);
        }
    }
    let mut frames =
        Frames { writer: Writer::new(file).map_err(ReplayError::Output)?, written: Ok(()) };
    let written = frames.write_run(recording, at.image, &cuts, journals, &ending, verdict);
    written.map_err(|cause| recording.error(cause))?;
    frames.written.and_then(|()| frames.writer.finish()).map_err(ReplayError::Output)?;
    Ok(ending)
}

/// It takes no more frames after an error.
struct Frames {
    writer: Writer,
    written: io::Result<()>,
}

/// For the changed image and each of its ancestors, the first tick that is not as recorded.
fn cuts(recording: &Recording, at: Position) -> BTreeMap<ImageId, Tick> {
    let images = &recording.run().images;
    let creator = |(image, _): &(ImageId, Tick)| {
        images.get(image)?.start.origin.creator().map(|it| (it.image, it.tick + 1))
    };
    let ancestry = std::iter::successors(Some((at.image, at.tick)), creator).take(images.len());
    ancestry.filter(|(image, _)| images.contains_key(image)).collect()
}

impl Frames {
    fn append(&mut self, frame: io::Result<EncodedFrame>) {
        if self.written.is_ok() {
            self.written = frame.and_then(|frame| self.writer.append(frame));
        }
    }

    fn write_run(
        &mut self,
        recording: &Recording,
        changed: ImageId,
        cuts: &BTreeMap<ImageId, Tick>,
        mut journals: BTreeMap<ImageId, RecordedWhatIf>,
        ending: &WhatIfEnding,
        verdict: Verdict,
    ) -> Result<(), ttd_trace_format::Error> {
        let (trace, run, mut stored) = (recording.trace(), recording.run(), HashSet::new());
        trace.copy_start_and_files(run, 0, |hash| stored.insert(hash), |it| self.append(it))?;
        if run.images.len() > 1 {
            let (focus, redacted) = (Some(changed), Vec::new());
            self.append(EncodedFrame::packing(&Packing { run: 0, role: verdict, focus, redacted }));
        }
        let (ending, warning) = match ending {
            WhatIfEnding::Exited(status) => (Ending::Exited(*status), None),
            WhatIfEnding::Signalled(signal) => (Ending::Signalled(*signal), None),
            WhatIfEnding::Deadlocked => (Ending::Deadlocked, None),
            WhatIfEnding::OutOfTicks | WhatIfEnding::WrongOutput => (Ending::TimedOut, None),
            WhatIfEnding::Inconclusive(what) => {
                (Ending::Stopped, Some(format!("the changed run stops where it needed {what}")))
            }
        };
        let mut kept = HashSet::new();
        for (&id, image) in &run.images {
            let has_started = image.start.origin.creator().is_some_and(|creator| {
                kept.contains(&creator.image)
                    && cuts.get(&creator.image).is_none_or(|cut| creator.tick < *cut)
            });
            if !has_started && !cuts.contains_key(&id) {
                continue;
            }
            kept.insert(id);
            let (key, journal) = (ImageKey { run: 0, image: id }, journals.remove(&id));
            trace.copy_image_start(image, key, |it| self.append(it))?;
            let mut first_tick = journal.as_ref().map_or(Tick(u64::MAX), |it| it.first_tick);
            for chunk in image.chunks.iter().take_while(|it| it.summary.end_tick <= first_tick) {
                self.append(trace.chunk_frame(chunk, key)?);
            }
            let ending = match journal {
                _ if id == changed => ending,
                Some(_) => Ending::Stopped,
                None => image.ending,
            };
            for chunk in journal.into_iter().flat_map(|it| it.chunks) {
                let summary = summary_of(&chunk, image, key, first_tick)?;
                first_tick = summary.end_tick;
                let events = Events { items: chunk.items, code: chunk.code };
                self.append(EncodedFrame::chunk(summary, None, &events));
            }
            self.append(EncodedFrame::image_end(&ImageEnd { key, ending }));
        }
        let earlier = run.end.iter().flat_map(|end| end.warnings.clone());
        self.append(EncodedFrame::run_end(&RunEnd {
            run: 0,
            ending,
            verdict,
            complete: ending != Ending::Stopped,
            milliseconds: run.end.as_ref().map_or(0, |end| end.milliseconds),
            warnings: earlier.chain(warning).collect(),
        }));
        Ok(())
    }
}

fn summary_of(
    chunk: &JournalChunk,
    image: &Image,
    key: ImageKey,
    first_tick: Tick,
) -> Result<ChunkSummary, ttd_trace_format::Error> {
    let (mut reader, mut events, mut new_threads, mut new_sharers) =
        (EventReader::new(&chunk.items), 0, 0, Vec::new());
    while reader.next_event()?.is_some() {
        events += 1;
        for effect in reader.effects() {
            match *effect {
                Effect::Spawn { process, .. } if process == image.start.process => new_threads += 1,
                Effect::Spawn { thread, process, .. } if thread == process => {
                    new_sharers.push(process)
                }
                _ => {}
            }
        }
    }
    let (end_tick, branch_digest) = (chunk.end_tick, chunk.branch_digest);
    let end = chunk.end.map(|(pc, registers)| ChunkEnd { pc, registers });
    Ok(ChunkSummary {
        key,
        first_tick,
        end_tick,
        events,
        new_threads,
        new_sharers,
        branch_digest,
        end,
    })
}
