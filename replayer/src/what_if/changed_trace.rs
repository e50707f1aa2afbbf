//! Writes a what-if run as a trace: the record up to the intervention, and then the run's journal.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;

use ttd_trace_format::{
    ChunkEnd, ChunkSummary, Effect, EncodedFrame, Ending, EventReader, Events, Image, ImageEnd,
    ImageId, ImageKey, ImageStart, Packing, RunEnd, Tick, Verdict, Writer,
};

use crate::ReplayError;
use crate::machine::{ExpectedOutput, Experiment, JournalChunk, RecordedWhatIf, WhatIfEnding};
use crate::recording::Recording;
use crate::session::ProgressCallback;
use crate::worker::{Reply, Request, Worker, WorkerPool, out_of_turn, with_retries};

/// Runs an experiment, and writes the changed run to an empty file as a trace of one run.
/// `on_progress` can cancel.
///
/// Of the other processes, the trace has those that the changed one had started by then, and as
/// much of its ancestors as it needs.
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
    let recorded = with_retries(|| {
        let mut worker = Worker::start(&worker_pool)?.fork_into(at.image)?;
        if let Some(bytes) = &expected {
            worker
                .ask(&Request::Expect(ExpectedOutput { bytes: bytes.to_vec(), required: None }))?;
        }
        match worker.ask(&Request::RecordWhatIf(experiment.clone()))? {
            Reply::RecordedWhatIf(recorded) => Ok(recorded),
            _ => Err(out_of_turn()),
        }
    })?;
    let was_judged_by_status =
        (run.ending() == Ending::Exited(0)) == (run.verdict() == Verdict::Pass);
    let has_passed = match (&recorded.ending, &expected) {
        (WhatIfEnding::Exited(_), Some(expected)) => recorded.output.is_all_of(expected),
        (ending, _) => *ending == WhatIfEnding::Exited(0) && was_judged_by_status,
    };
    let verdict = if has_passed { Verdict::Pass } else { Verdict::Fail };
    let ending = recorded.ending.clone();
    let mut frames =
        Frames { writer: Writer::new(file).map_err(ReplayError::Output)?, written: Ok(()) };
    let written =
        frames.write_run(recording, recording.image(at.image)?, at.tick, recorded, verdict);
    written.map_err(|cause| recording.error(cause))?;
    frames.written.and_then(|()| frames.writer.finish()).map_err(ReplayError::Output)?;
    Ok(ending)
}

/// It takes no more frames after an error.
struct Frames {
    writer: Writer,
    written: io::Result<()>,
}

/// For each other image that is kept, how many of its chunks are.
fn other_images(recording: &Recording, changed: ImageId, at: Tick) -> BTreeMap<ImageId, usize> {
    let (run, mut kept) = (recording.run(), BTreeMap::new());
    for (&id, image) in &run.images {
        let is_earlier_descendant = image.start.origin.creator().is_some_and(|creator| {
            kept.contains_key(&creator.image) || creator.image == changed && creator.tick < at
        });
        kept.extend(is_earlier_descendant.then_some((id, image.chunks.len())));
    }
    for pair in run.lineage(changed).windows(2) {
        let needed =
            pair[0].chunks.partition_point(|it| it.summary.first_tick <= pair[1].first_tick());
        kept.insert(pair[0].id(), needed);
    }
    kept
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
        changed: &Image,
        at: Tick,
        mut recorded: RecordedWhatIf,
        verdict: Verdict,
    ) -> Result<(), ttd_trace_format::Error> {
        let (trace, run, mut stored) = (recording.trace(), recording.run(), HashSet::new());
        trace.copy_start_and_files(run, 0, |hash| stored.insert(hash), |it| self.append(it))?;
        if run.images.len() > 1 {
            let (focus, redacted) = (Some(changed.id()), Vec::new());
            self.append(EncodedFrame::packing(&Packing { run: 0, role: verdict, focus, redacted }));
        }
        let (ending, warning) = match &recorded.ending {
            WhatIfEnding::Exited(status) => (Ending::Exited(*status), None),
            WhatIfEnding::Signalled(signal) => (Ending::Signalled(*signal), None),
            WhatIfEnding::Deadlocked => (Ending::Deadlocked, None),
            WhatIfEnding::OutOfTicks | WhatIfEnding::WrongOutput => (Ending::TimedOut, None),
            WhatIfEnding::Inconclusive(what) => {
                (Ending::Stopped, Some(format!("the changed run stops where it needed {what}")))
            }
        };
        let mut kept = other_images(recording, changed.id(), at);
        kept.insert(
            changed.id(),
            changed.chunks.partition_point(|it| it.summary.end_tick <= recorded.first_tick),
        );
        for (id, count) in kept {
            let (image, key) = (&run.images[&id], ImageKey { run: 0, image: id });
            self.append(EncodedFrame::image_start(&ImageStart { key, ..image.start.clone() }));
            for chunk in &image.chunks[..count] {
                self.append(trace.chunk_frame(chunk, key)?);
            }
            let ending = if id == changed.id() {
                let mut first_tick = recorded.first_tick;
                for chunk in std::mem::take(&mut recorded.chunks) {
                    let summary = summary_of(&chunk, changed, key, first_tick)?;
                    first_tick = summary.end_tick;
                    self.append(EncodedFrame::chunk(
                        summary,
                        None,
                        &Events { items: chunk.items, code: chunk.code },
                    ));
                }
                ending
            } else if count < image.chunks.len() {
                Ending::Stopped
            } else {
                image.ending
            };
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
