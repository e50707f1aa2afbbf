//! A race as a finding, in words.

use ttd_replayer::session::{Session, SessionError};
use ttd_symbols::is_toolchain_source;
use ttd_text::{counted, grouped};
use ttd_trace_format::{Address, Span};

use super::lost_updates::LostUpdate;
use super::watched::{Access, Instance};
use crate::thread_calls::ThreadedImage;
use crate::variable_names::{name_of, name_of_object};
use crate::{Finding, FindingKind, Role};

const MOST_LOCKS_NAMED: usize = 3;

pub struct Describer<'a> {
    pub session: &'a mut Session,
    pub image: &'a ThreadedImage,
}

impl Describer<'_> {
    fn locks_of(&mut self, access: &Access) -> Result<String, SessionError> {
        let locks = access.locks.iter().take(MOST_LOCKS_NAMED);
        let names =
            locks.map(|lock| name_of_object(self.session, lock.taken, lock.address, "lock"));
        Ok(names.collect::<Result<Vec<_>, _>>()?.join(" and "))
    }

    /// `thread 2 writes it with memset while it holds `m``.
    fn deed(&mut self, access: &Access, object: &str) -> Result<String, SessionError> {
        let thread = self.image.name_of(access.moment.thread);
        let deed = match (&*access.routine, if access.writes { "writes" } else { "reads" }) {
            ("", verb) => format!("{verb} {object}"),
            ("free", _) => format!("frees {object}"),
            (routine, verb) => format!("{verb} {object} with {routine}"),
        };
        let locks = self.locks_of(access)?;
        Ok(if locks.is_empty() {
            format!("{thread} {deed}")
        } else {
            format!("{thread} {deed} while it holds {locks}")
        })
    }

    /// A library's headers may race on the library's own variables, as libstdc++'s do on their caches.
    fn is_in_system_code(&mut self, instance: &Instance) -> Result<bool, SessionError> {
        self.session.seek(instance.accesses[1].moment.position)?;
        let process = self.session.snapshot();
        let is_librarys = |access: &Access| {
            let pc = access.moment.position.pc;
            let line = process.program().location_at(pc).filter(|_| access.routine.is_empty());
            line.is_some_and(|at| is_toolchain_source(&at.file))
        };
        let variable = process
            .program()
            .module_at(instance.shared.start)
            .and_then(|(loaded, _)| process.binaries().find(|it| it.bias == loaded.bias));
        Ok(instance.accesses.iter().all(|it| it.own_pc == Address(0))
            || variable.is_some_and(|it| it.binary.is_systems())
                && instance.accesses.iter().all(is_librarys))
    }

    /// `mattered` says that an experiment has shown the failure to depend on it.
    pub fn race(
        &mut self,
        instance: &Instance,
        count: u64,
        mattered: bool,
    ) -> Result<Finding, SessionError> {
        let Instance { accesses: [first, second], shared, block } = instance;
        let name = name_of(self.session, &[first.moment, second.moment], *shared)?;
        let bytes = counted(shared.length as usize, "byte");
        let in_block = block.map(|it| {
            let offset = shared.start.0.wrapping_sub(it.start);
            format!(
                "{bytes} at offset {} of a block of {}",
                grouped(offset),
                counted(it.size as usize, "byte")
            )
        });
        let object = name.or(in_block).unwrap_or(format!("{bytes} at {}", shared.start));
        let proof = if mattered {
            ". The failure depends on it: with the two accesses in the other order, the run passes"
        } else {
            ""
        };
        let text = format!(
            "{}, then {}, and nothing orders the two{proof}",
            self.deed(first, &object)?,
            self.deed(second, "it")?
        );
        let accesses = [first, second].map(|it| (Role::Access, it.moment));
        let locks =
            [first, second].into_iter().flat_map(|it| it.locks.iter().take(MOST_LOCKS_NAMED));
        let moments = accesses
            .into_iter()
            .chain(locks.map(|it| (Role::Holds, it.taken)))
            .chain(block.map(|it| (Role::Allocated, it.allocated)));
        let is_in_system_code = self.is_in_system_code(instance)?;
        Ok(Finding {
            kind: FindingKind::Race,
            text,
            moments: moments.collect(),
            count,
            is_in_system_code,
            damages_memory: false,
            is_proved_cause: mattered,
        })
    }

    /// Only for one that an experiment has shown to matter.
    pub fn lost_update(
        &mut self,
        LostUpdate { read, lost, write }: &LostUpdate,
    ) -> Result<Finding, SessionError> {
        let span = Span::new(write.span.start, write.span.length.min(8));
        let name = name_of(self.session, &[write.moment, lost.moment], span)?;
        let object = name.unwrap_or(format!("the variable at {}", span.start));
        let [reader, other] = [read, lost].map(|it| self.image.name_of(it.moment.thread));
        let text = format!(
            "an update is lost: {}, and lets go of the lock before it writes it, so it overwrites what {other} wrote meanwhile. \
             The failure depends on it: when {other} writes before {reader} reads, the run passes",
            self.deed(read, &object)?
        );
        let locks =
            [read, write].into_iter().filter_map(|it| Some((Role::Holds, it.locks.first()?.taken)));
        let moments =
            [read, lost].map(|it| (Role::Access, it.moment)).into_iter().chain(locks).collect();
        Ok(Finding {
            kind: FindingKind::Race,
            text,
            moments,
            count: 1,
            is_in_system_code: false,
            damages_memory: false,
            is_proved_cause: true,
        })
    }
}
