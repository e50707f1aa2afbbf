//! The check for data races: two accesses to the same bytes, one of them a write, that nothing orders.
//!
//! In the worker, the `checker` keeps `clocks` for the threads and `histories` of `record`s for the words
//! of memory. `compile` finds each passage's accesses by the `trust` that its code has, and `access` holds
//! them against the histories. The `library` and the `kernel` are judged by what they mean.
//!
//! A run with no race takes one pass. Otherwise a second has the racy words `watched`, and more follow
//! while `atomic_sources` finds accesses that only seemed plain. An `experiment` then says which race mattered.

mod access;
mod atomic_sources;
mod checker;
mod clocks;
mod compile;
mod experiment;
mod histories;
mod kernel;
mod library;
mod lost_updates;
mod record;
mod trust;
mod watched;
mod words;

use rustc_hash::FxHashSet;
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{ImageReplay, ProgressCallback, Session, SessionError, SessionOptions};
use ttd_trace_format::ImageId;

use self::atomic_sources::AtomicSources;
use self::checker::RaceAnswer;
pub use self::checker::RaceJob;
use self::experiment::FailedRun;
use self::kernel::MOST_THREADS;
use self::lost_updates::MOST_LOST_UPDATES;
use self::trust::TrustMap;
use self::watched::{MOST_INSTANCES, MOST_RACES};
use self::words::Describer;
use crate::follow::Course;
use crate::routines::Routine;
use crate::thread_calls::{ThreadCall, ThreadedImage};
use crate::{CheckOptions, Checked};

const MOST_PASSES: usize = 12;
const MOST_NEW_WORDS: usize = 1024;

/// What an experiment is about, by its indexes in the answer.
#[derive(Clone, Copy)]
enum Subject {
    Race { race: usize, instance: usize },
    LostUpdate(usize),
}

/// Looks for data races in one image. `reporter` makes the callback for each replay.
pub fn check_races(
    recording: &Recording,
    image: ImageId,
    options: &CheckOptions,
    reporter: &dyn Fn() -> ProgressCallback,
) -> Result<Checked, SessionError> {
    let (threaded, mut checked) = (ThreadedImage::open(recording, image)?, Checked::default());
    if threaded.threads().len() < 2 {
        return Ok(checked);
    }
    let (mut course, mut replay) = Course::to(recording, image, &SessionOptions::default())?;
    threaded.add_routines_to(&mut course.code_map);
    let (name, trust) =
        (recording.program_name(image), TrustMap::of(&threaded, options.system_code));
    let without_lines = threaded
        .binaries()
        .into_iter()
        .filter(|it| !it.1.is_systems() && it.2.missing_lines().is_some());
    let without_lines = Vec::from_iter(without_lines.map(|it| it.1.name()));
    let obstacle = match () {
        () if course.code_map.is_go => Some("it is in Go"),
        () if recording.run().lineage(image)[0].late_start.is_some() => {
            Some("its recording starts late, when threads may already be waiting for each other")
        }
        () if !course.code_map.has_routine(|it| {
            matches!(
                it,
                Routine::Thread(
                    ThreadCall::Transfer { .. } | ThreadCall::Lock { .. } | ThreadCall::Join
                )
            )
        }) =>
        {
            Some("the functions of its C library have no symbols")
        }
        () if trust.checks_anything() => None,
        () if without_lines.is_empty() => {
            Some("all its code is the system's; add --system to look there")
        }
        () => Some("it has no debug info; build it with -g"),
    };
    if let Some(obstacle) = obstacle {
        checked.limits.push(format!("{name} is not checked for races, because {obstacle}"));
        return Ok(checked);
    }
    let unchecked = without_lines.iter().map(|it| {
        format!("the code of {it} is not checked for races, because it has no debug info")
    });
    checked.limits.extend(unchecked);

    let mut session = Session::open(recording, image, &SessionOptions::default())?;
    session.on_progress(Some(reporter()));
    replay.on_progress(Some(reporter()));
    let failed = FailedRun::of(recording, image, session.end().tick, options.experiment_time)?;
    let (marked, watched) = Default::default();
    let mut job = RaceJob { course, trust, marked, watched, wants_lost_updates: failed.is_some() };
    let Some(answer) = settle(&mut job, &mut replay, &mut session)? else {
        checked.limits.push(format!("{name} is not checked for races, because {MOST_PASSES} passes did not find all its atomic accesses"));
        return Ok(checked);
    };
    if answer.is_cut_short {
        checked.limits.push(format!(
            "{name} is checked for races only until it starts thread {MOST_THREADS}"
        ));
    }
    if answer.races.len() >= MOST_RACES {
        checked.limits.push(format!("only the first {MOST_RACES} races of {name} are kept"));
    }

    let proved =
        failed.map(|it| what_mattered(&it, &answer, recording, reporter())).transpose()?.flatten();
    let mut describer = Describer { session: &mut session, image: &threaded };
    let mut races = Vec::from_iter(answer.races.iter().map(|race| (race, 0, false)));
    match proved {
        Some(Subject::LostUpdate(index)) => {
            checked.findings.push(describer.lost_update(&answer.lost_updates[index])?)
        }
        Some(Subject::Race { race, instance }) => {
            races[race] = (races[race].0, instance, true);
            races[..=race].rotate_right(1);
        }
        None => {}
    }
    for (race, instance, mattered) in races {
        checked.findings.push(describer.race(&race.instances[instance], race.count, mattered)?);
    }
    checked
        .findings
        .retain(|it| options.system_code || it.is_proved_cause || !it.is_in_system_code);
    Ok(checked)
}

/// Makes passes until one finds neither a new racy word nor a new atomic access.
fn settle(
    job: &mut RaceJob,
    replay: &mut ImageReplay,
    session: &mut Session,
) -> Result<Option<RaceAnswer>, SessionError> {
    let (mut sources, mut judged) = (AtomicSources::default(), FxHashSet::default());
    for _ in 0..MOST_PASSES {
        let mut answer = replay.run_in_worker(job)?;
        answer.races.retain(|race| (1..=MOST_INSTANCES).contains(&race.instances.len()));
        answer.races.truncate(MOST_RACES);
        answer.lost_updates.truncate(MOST_LOST_UPDATES);
        let known = job.marked.len();
        for access in answer.races.iter().flat_map(|race| &race.instances[0].accesses) {
            let pc = access.moment.position.pc;
            if judged.insert(pc) {
                job.marked.extend(sources.trust_of(session, access)?.map(|trust| (pc, trust)));
            }
        }
        if job.marked.len() == known
            && (answer.racy_words.is_empty() || answer.races.len() == MOST_RACES)
        {
            return Ok(Some(answer));
        }
        job.watched.extend(answer.racy_words.into_iter().take(MOST_NEW_WORDS));
    }
    Ok(None)
}

/// The latest are tried first, since an earlier change also alters the turns that the threads take after it.
fn what_mattered(
    failed: &FailedRun,
    answer: &RaceAnswer,
    recording: &Recording,
    on_progress: ProgressCallback,
) -> Result<Option<Subject>, SessionError> {
    let mut trials = Vec::new();
    for (race, instances) in answer.races.iter().map(|it| &it.instances).enumerate() {
        for (instance, it) in instances.iter().enumerate() {
            let (at, subject) = (it.accesses[0].moment.position, Subject::Race { race, instance });
            trials.extend(failed.trials_of_race(it).into_iter().map(|trial| (at, subject, trial)));
        }
    }
    for (index, update) in answer.lost_updates.iter().enumerate() {
        trials.extend(
            failed
                .trial_of_lost_update(update)
                .map(|it| (update.read.moment.position, Subject::LostUpdate(index), it)),
        );
    }
    trials.sort_by_key(|it| (matches!(it.1, Subject::LostUpdate(_)), std::cmp::Reverse(it.0)));
    let proof = failed.first_proof(
        recording,
        &Vec::from_iter(trials.iter().map(|it| &it.2)),
        on_progress,
    )?;
    Ok(proof.map(|index| trials[index].1))
}
