//! Which process a command is about: the one that the user names, or else the one to blame.
//!
//! Blame passes down from the first process, through children whose failure explains their
//! parent's. Shells, compilers and build tools start many children that fail harmlessly; what
//! gives one away is that its parent went on to start others after collecting its status.

use rustc_hash::FxHashMap;
use ttd_trace_format::{Ending, EventKind, ImageId, Origin, Tick};

use super::{Error, Process, Provenance, Recording, last_component};

/// A moment in a process, whose images follow each other in order of id.
type ImageTick = (ImageId, Tick);

fn has_failed(ending: Ending) -> bool {
    match ending {
        Ending::Exited(status) => status != 0,
        // A pipeline ends its writers this way as a matter of course.
        Ending::Signalled(number) => i32::from(number) != libc::SIGPIPE,
        Ending::TimedOut | Ending::Deadlocked | Ending::Unsupported => true,
        Ending::Executed | Ending::Stopped | Ending::Lost => false,
    }
}

fn was_killed_by(ending: Ending, signals: &[i32]) -> bool {
    matches!(ending, Ending::Signalled(number) if signals.contains(&number.into()))
}

fn has_faulted(ending: Ending) -> bool {
    was_killed_by(ending, &[libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL])
}

fn has_crashed(ending: Ending) -> bool {
    has_faulted(ending) || was_killed_by(ending, &[libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS])
}

impl Recording {
    /// The image that `--process` means: a process's number, its id, or a program's name.
    pub fn choose_image(&self, wanted: Option<&str>) -> Result<ImageId, Error> {
        let processes = self.processes();
        if processes.is_empty() {
            return Err(self.error(ttd_trace_format::Error::Missing("its program".into())));
        }
        let focus = self.run().packing.as_ref().and_then(|packing| packing.focus);
        let default = match focus.filter(|focus| self.run().images.contains_key(focus)) {
            Some(focus) => focus,
            None => self.default_image(&processes)?,
        };
        log::info!(
            "the default among {} processes is image {default} ({})",
            processes.len(),
            self.program_name(default)
        );
        let Some(wanted) = wanted else { return Ok(default) };
        let numbered = wanted.parse::<usize>().ok().and_then(|number| {
            let by_pid = || processes.iter().find(|process| process.pid.0 as usize == number);
            processes.iter().find(|process| process.number == number).or_else(by_pid)
        });
        let image = numbered.map(|process| self.main_image(process));
        let image = image.or_else(|| self.image_named(wanted, default));
        image.inspect(|image| log::info!("--process chooses image {image}")).ok_or_else(|| {
            const LISTED: usize = 8;
            let describe = |process: &Process| {
                format!("{} ({})", process.number, self.program_name(process.last_image()))
            };
            let known: Vec<String> = processes.iter().take(LISTED).map(describe).collect();
            let more = if processes.len() > LISTED { " and more: see `ttd info`" } else { "" };
            let (name, known) = (self.name(), known.join(", "));
            Error::NotFound(format!("{name} has no process `{wanted}`; it has {known}{more}"))
        })
    }

    /// Of a process's images, the last of those most likely to hold the user's code. An image
    /// that only led from `fork` to `execve` does not count.
    pub fn main_image(&self, process: &Process) -> ImageId {
        let was_executed =
            |id: &ImageId| !matches!(self.run().images[id].start.origin, Origin::Fork(_));
        let executed = process.images.iter().copied().filter(was_executed);
        executed.max_by_key(|&id| self.provenance(id)).unwrap_or(process.last_image())
    }

    /// Whether an image ended as a failing program does.
    pub fn image_failed(&self, image: ImageId) -> bool {
        self.run().images.get(&image).is_some_and(|image| has_failed(image.ending))
    }

    fn image_named(&self, wanted: &str, default: ImageId) -> Option<ImageId> {
        let wanted = wanted.as_bytes();
        let named = self.run().images.values().filter(|image| {
            let names = [&image.start.program].into_iter().chain(image.start.arguments.first());
            names.into_iter().any(|path| {
                // Cargo calls a test binary `name-0123456789abcdef`.
                let rest = last_component(path).strip_prefix(wanted);
                let is_hash = |rest: &[u8]| rest.len() == 17 && rest[0] == b'-';
                path == wanted || rest.is_some_and(|rest| rest.is_empty() || is_hash(rest))
            })
        });
        let best = named.min_by_key(|image| {
            let is_fork = matches!(image.start.origin, Origin::Fork(_));
            (image.id() != default, is_fork, !has_failed(image.ending))
        });
        best.map(|image| image.id())
    }

    fn default_image(&self, processes: &[Process]) -> Result<ImageId, Error> {
        let provenances: Vec<Provenance> =
            processes.iter().map(|process| self.provenance(self.main_image(process))).collect();
        let mut best_below = provenances.clone();
        for (index, process) in processes.iter().enumerate().rev() {
            if let Some(parent) = process.parent {
                best_below[parent] = best_below[parent].max(best_below[index]);
            }
        }
        let mut blamed = 0;
        while let Some(child) = self.culprit(processes, blamed, &best_below)? {
            // The user's own program is to blame for how it took a tool's failure.
            if best_below[child] == Provenance::System && provenances[blamed] > Provenance::System {
                break;
            }
            if self.may_be_death_test(&processes[blamed], &processes[child]) {
                break;
            }
            log::debug!(
                "process {} ({:?}) explains the failure of process {}",
                processes[child].number,
                processes[child].ending,
                processes[blamed].number
            );
            blamed = child;
        }
        // A tool that merely exits with an error, as `cmp` does, is judging another's work.
        let ending = processes[blamed].ending;
        let is_users = provenances[blamed] > Provenance::System;
        if has_failed(ending) && (is_users || has_crashed(ending)) {
            return Ok(self.main_image(&processes[blamed]));
        }
        while best_below[blamed] < best_below[0]
            && let Some(parent) = processes[blamed].parent
        {
            blamed = parent;
        }
        while provenances[blamed] < best_below[blamed] {
            let children = processes[blamed].children.iter().copied();
            let Some(child) = children.max_by_key(|&child| best_below[child]) else { break };
            blamed = child;
        }
        Ok(self.main_image(&processes[blamed]))
    }

    /// googletest runs a copy of itself for each statement that should kill it, and judges the result.
    fn may_be_death_test(&self, parent: &Process, child: &Process) -> bool {
        let program = |process| self.program_file(self.main_image(process)).map(|it| it.contents);
        let is_parents = |contents| Some(contents) == program(parent);
        let file = self.run().files.iter().find(|(_, file)| is_parents(file.contents));
        let is_googletest =
            || {
                let binary = self.binary(*file?.0).ok()?;
                let mut symbols = binary.module()?.function_symbols().iter();
                Some(symbols.any(|it| {
                    it.linkage_name().starts_with("_ZN7testing8internal9DeathTest6Create")
                }))
            };
        program(child).is_some_and(is_parents) && is_googletest() == Some(true)
    }

    /// The child whose failure explains that of a process.
    fn culprit(
        &self,
        processes: &[Process],
        parent: usize,
        best_below: &[Provenance],
    ) -> Result<Option<usize>, Error> {
        let Process { children, ending, .. } = &processes[parent];
        let could_explain = |&child: &usize| {
            let childs = processes[child].ending;
            has_failed(childs) && (childs == *ending || !has_faulted(*ending))
        };
        if !has_failed(*ending) || !children.iter().any(could_explain) {
            return Ok(None);
        }
        let collected = self.collections(&processes[parent])?;
        let started = |child: usize| processes[child].creator.map(|at| (at.image, at.tick));
        let last_start = |least: Provenance| {
            let eligible = children.iter().filter(|&&child| best_below[child] >= least);
            eligible.filter_map(|&child| started(child)).max()
        };
        let (last_of_all, last_of_users) =
            (last_start(Provenance::System), last_start(Provenance::Unknown));
        let explains = |&child: &usize| {
            let Process { pid, ending: childs, .. } = processes[child];
            let is_cut_off = matches!(childs, Ending::TimedOut | Ending::Deadlocked);
            let ended = collected.get(&pid.0.into()).copied().or(started(child));
            let is_passed_on = childs == *ending && childs != Ending::Exited(1);
            let was_dismissed =
                was_killed_by(childs, &[libc::SIGTERM, libc::SIGKILL, libc::SIGHUP, libc::SIGINT]);
            let is_users = best_below[child] > Provenance::System;
            is_cut_off
                || is_passed_on
                || has_crashed(childs)
                || !was_dismissed && ended >= last_of_all
                || !was_dismissed && is_users && ended >= last_of_users
        };
        let candidates = children.iter().copied().filter(could_explain).filter(explains);
        Ok(candidates.max_by_key(|&child| {
            let childs = processes[child].ending;
            (has_crashed(childs), best_below[child], childs == *ending)
        }))
    }

    /// When a process collected the status of each child, by the child's id.
    fn collections(&self, process: &Process) -> Result<FxHashMap<i64, ImageTick>, Error> {
        let mut collected = FxHashMap::default();
        for &id in &process.images {
            self.scan_events(self.image(id)?, |event, _| {
                if let EventKind::Syscall { number, arguments, result, .. } = event.kind {
                    let child = match i64::from(number) {
                        libc::SYS_wait4 => Some(result),
                        libc::SYS_waitid if arguments[0] == u64::from(libc::P_PID) => {
                            Some(arguments[1].cast_signed())
                        }
                        _ => None,
                    };
                    collected.extend(child.map(|child| (child, (id, event.tick))));
                }
                true
            })?;
        }
        Ok(collected)
    }
}
