//! How a runtime and the supervisor talk.
//!
//! Each image has a [`Ring`] of shared memory, which carries all that it logs, and a socket, which
//! carries descriptors and whose closing says that the image has ended. Whatever is in the ring
//! outlives the process, so even one that is killed loses nothing up to its last event. One
//! [`Board`] is shared by the whole run. A [`Handoff`] crosses `execve`.

mod board;
mod handoff;
mod precedent;
mod record;
mod ring;
mod shared_page;
mod socket;

pub use board::Board;
pub(crate) use handoff::own_environment;
pub use handoff::{Handoff, Invocation, Limit, Settings, VIRTUAL_LIMITS};
pub use precedent::{NANOSECONDS, Pedigree, Precedent, Source, Supplies, true_time};
pub use record::{Close, Note, Progress, RawCall, Record};
pub use ring::{Ring, Stuck};
pub use shared_page::{wait, wake};
pub use socket::{
    BEQUEST_BYTES, FileIdentity, Message, no_descriptors, receive, send, socket_pair,
};
