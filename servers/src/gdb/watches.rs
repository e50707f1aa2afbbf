//! gdb's watchpoints. A stop names one address, and gdb looks only at the watchpoints that cover
//! it. So when one instruction or system call changes several, each of the others gets a stop of
//! its own, at the same position.

use ttd_replayer::session::{SessionError, Snapshot, WatchKind, Watchpoint};
use ttd_trace_format::{Address, Span};

/// Far more than gdb's own limit on the size of a value.
const LONGEST_COMPARED: u64 = 1 << 20;

#[derive(Default)]
pub struct Watches {
    pub inserted: Vec<Watchpoint>,
    /// Changed by the last move, though gdb has not been told.
    unreported: Vec<Watchpoint>,
}

/// What the watchpoints held at one position.
pub struct Values(Vec<(Watchpoint, Vec<u8>)>);

fn value(watchpoint: Watchpoint, snapshot: &Snapshot) -> Result<Vec<u8>, SessionError> {
    let Span { start, length } = watchpoint.span;
    snapshot.read(Span::new(start, length.min(LONGEST_COMPARED)))
}

impl Watches {
    pub fn values(&self, snapshot: &Snapshot) -> Result<Values, SessionError> {
        let may_be_missed =
            |it: &&Watchpoint| it.kind == WatchKind::Change && self.inserted.len() > 1;
        let values =
            self.inserted.iter().filter(may_be_missed).map(|&it| Ok((it, value(it, snapshot)?)));
        values.collect::<Result<_, _>>().map(Values)
    }

    /// Notes the changes that a stop for `reported` does not show.
    pub fn compare(
        &mut self,
        before: Values,
        snapshot: &Snapshot,
        reported: Address,
    ) -> Result<(), SessionError> {
        for (watchpoint, old) in before.0 {
            if !watchpoint.span.contains(reported) && value(watchpoint, snapshot)? != old {
                self.unreported.push(watchpoint);
            }
        }
        Ok(())
    }

    /// The address for the next such stop. The user may have deleted some watchpoints meanwhile.
    pub fn take_unreported(&mut self) -> Option<Address> {
        let address = self.unreported.iter().find(|it| self.inserted.contains(it))?.span.start;
        self.unreported.retain(|it| !it.span.contains(address));
        Some(address)
    }

    pub fn forget_unreported(&mut self) {
        self.unreported.clear();
    }
}
