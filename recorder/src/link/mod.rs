//! How a runtime and the supervisor talk.
//!
//! Each image has a [`Ring`] of shared memory, which carries all that it logs, and a socket, which
//! carries descriptors and whose closing says that the image has ended. Whatever is in the ring
//! outlives the process, so even one that is killed loses nothing up to its last event. One
//! [`SharedState`] is shared by the whole run. A [`Handoff`] crosses `execve`.

mod earlier_readings;
mod handoff;
mod record;
mod ring;
mod shared_page;
mod shared_state;
mod socket;

pub use earlier_readings::{Ancestry, EarlierReadings, NANOSECONDS, Source, Supplies, true_time};
pub(crate) use handoff::own_environment;
pub use handoff::{Handoff, Invocation, Limit, Settings, StartPoint, StateSpacing, VIRTUAL_LIMITS};
pub use record::{Close, Note, Progress, RawCall, Record};
pub use ring::{Ring, Stuck};
pub use shared_state::SharedState;
pub use socket::{
    FileIdentity, Message, SAVED_CACHE_BYTES, no_descriptors, receive, send, socket_pair,
};
