//! The check for a deadlock, in a run that was ended while it waited.
//!
//! `waits` finds what each thread waits for. The cause is then a cycle of threads that wait for each
//! other, a lock whose holder has ended, or a wake-up that came before its wait.

mod waits;

use ttd_replayer::recording::Recording;
use ttd_replayer::session::{ProgressCallback, Session, SessionError, SessionOptions};
use ttd_trace_format::{Ending, ImageId, ThreadId};

pub use self::waits::DeadlockJob;
use self::waits::{Awaited, Wait, Waits};
use crate::follow::Course;
use crate::thread_calls::ThreadedImage;
use crate::variable_names::name_of_object;
use crate::{Checked, Finding, FindingKind, Moment, Role};

const MOST_WAITS: usize = 4096;
const MOST_DESCRIBED: usize = 8;

/// Looks for a deadlock in one image. `reporter` makes the callback for each replay.
pub fn check_deadlock(
    recording: &Recording,
    image: ImageId,
    reporter: &dyn Fn() -> ProgressCallback,
) -> Result<Checked, SessionError> {
    let (ending, mut checked) = (recording.image(image)?.ending, Checked::default());
    if !matches!(ending, Ending::Deadlocked | Ending::TimedOut | Ending::Stopped) {
        return Ok(checked);
    }
    let threaded = ThreadedImage::open(recording, image)?;
    let (mut course, mut replay) = Course::to(recording, image, &SessionOptions::default())?;
    if course.code_map.is_go {
        checked.limits.push(format!(
            "{} is not checked for deadlocks, because it is in Go",
            recording.program_name(image)
        ));
        return Ok(checked);
    }
    threaded.add_routines_to(&mut course.code_map);
    replay.on_progress(Some(reporter()));
    let mut found = replay.run_in_worker(&DeadlockJob { course })?;
    found.waits.truncate(MOST_WAITS);
    // Another process may yet have woken them, through shared memory.
    let mut others = recording.run().images.values().filter(|it| it.id() != image);
    let are_all_waiting = found.waits.len() == found.living.len()
        && ending != Ending::Stopped
        && !others.any(|it| it.ending == Ending::TimedOut);
    let cause = found.cause(are_all_waiting);
    if cause.is_empty() {
        return Ok(checked);
    }

    let mut session = Session::open(recording, image, &SessionOptions::default())?;
    session.on_progress(Some(reporter()));
    let (mut clauses, mut moments) = (Vec::new(), Vec::new());
    for wait in cause.iter().take(MOST_DESCRIBED) {
        moments.push((Role::Waits, wait.began));
        let (clause, other) = found.describe(wait, &cause, &threaded, &mut session)?;
        clauses.push(clause);
        moments.extend(other);
    }
    clauses.extend(
        (cause.len() > MOST_DESCRIBED)
            .then(|| format!("{} more threads wait", cause.len() - MOST_DESCRIBED)),
    );
    checked.findings.push(Finding {
        kind: FindingKind::Deadlock,
        text: clauses.join("; "),
        moments,
        count: 1,
        is_in_system_code: false,
        damages_memory: false,
        is_proved_cause: false,
    });
    Ok(checked)
}

impl Wait {
    /// The threads that must go on before it can end, where that is known.
    fn blockers(&self) -> Vec<ThreadId> {
        match &self.awaited {
            Awaited::Lock(holders) => holders.iter().take(MOST_WAITS).map(|it| it.thread).collect(),
            Awaited::Thread(thread) => thread.iter().copied().collect(),
            _ => Vec::new(),
        }
    }
}

impl Waits {
    /// Each thread waits for the next, and the last for the first.
    fn cycle(&self) -> Option<Vec<&Wait>> {
        // A wait that no remaining wait blocks is in no cycle. Each that is left then leads to another.
        let mut left = Vec::from_iter(&self.waits);
        let next = |wait: &Wait, left: &[&Wait]| {
            wait.blockers()
                .iter()
                .find_map(|&thread| left.iter().position(|it| it.began.thread == thread))
        };
        loop {
            let blocked =
                Vec::from_iter(left.iter().copied().filter(|wait| next(wait, &left).is_some()));
            if blocked.len() == left.len() {
                break;
            }
            left = blocked;
        }
        let mut path = vec![0];
        loop {
            let following = next(left.get(*path.last()?)?, &left)?;
            if let Some(start) = path.iter().position(|&it| it == following) {
                return Some(path[start..].iter().map(|&index| left[index]).collect());
            }
            path.push(following);
        }
    }

    /// The waits that explain the deadlock. Those that only follow from them are left out.
    fn cause(&self, are_all_waiting: bool) -> Vec<&Wait> {
        if let Some(cycle) = self.cycle() {
            return cycle;
        }
        let mut waits = Vec::from_iter(self.waits.iter().filter(|wait| {
            let is_abandoned = wait.blockers().iter().any(|it| !self.living.contains(it));
            match wait.awaited {
                Awaited::Thread(_) => false,
                Awaited::Lock(_) => are_all_waiting || is_abandoned,
                _ => are_all_waiting,
            }
        }));
        waits.sort_by_key(|wait| match wait.awaited {
            Awaited::Lock(_) if wait.blockers().iter().any(|it| !self.living.contains(it)) => 0,
            Awaited::Condition(Some(_)) | Awaited::Futex(Some(_)) => 1,
            _ => 2,
        });
        waits
    }

    /// A clause, and the other moment that it speaks of.
    fn describe(
        &self,
        wait: &Wait,
        cause: &[&Wait],
        image: &ThreadedImage,
        session: &mut Session,
    ) -> Result<(String, Option<(Role, Moment)>), SessionError> {
        let thread = image.name_of(wait.began.thread);
        let mut name = |what| name_of_object(session, wait.began, wait.address, what);
        Ok(match &wait.awaited {
            Awaited::Lock(holders) => {
                let holder = holders
                    .iter()
                    .find(|it| cause.iter().any(|wait| wait.began.thread == it.thread))
                    .or(holders.first());
                let held = holder.map_or(String::new(), |it| match image.name_of(it.thread) {
                    _ if it.thread == wait.began.thread => ", which it holds itself".into(),
                    _ if it.position.image != wait.began.position.image => {
                        ", which was held when the process was forked".into()
                    }
                    other if self.living.contains(&it.thread) => format!(", which {other} holds"),
                    other => format!(", which {other} held when it ended"),
                });
                (
                    format!("{thread} waits for {}{held}", name("lock")?),
                    holder.map(|&it| (Role::Holds, it)),
                )
            }
            Awaited::Condition(signal) | Awaited::Futex(signal) => {
                let what =
                    if matches!(wait.awaited, Awaited::Futex(_)) { "futex" } else { "condition" };
                let early = signal.map(|it| {
                    format!(
                        ", which {} last signalled before the wait began",
                        image.name_of(it.thread)
                    )
                });
                (
                    format!("{thread} waits on {}{}", name(what)?, early.unwrap_or_default()),
                    signal.map(|it| (Role::Access, it)),
                )
            }
            Awaited::Semaphore => {
                (format!("{thread} waits for a post to {}", name("semaphore")?), None)
            }
            Awaited::Barrier => {
                (format!("{thread} waits for more threads at {}", name("barrier")?), None)
            }
            Awaited::Thread(other) => {
                let other = other.map_or("another thread".into(), |it| image.name_of(it));
                (format!("{thread} waits for {other} to end"), None)
            }
        })
    }
}
