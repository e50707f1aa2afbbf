//! The two address spaces: a file as it was linked, and a process in which it is loaded.
//!
//! Conversions wrap, because the numbers come from untrusted files.

use std::fmt;

use serde::{Deserialize, Serialize};
pub use ttd_trace_format::Address;

macro_rules! address_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "{:#x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, formatter)
            }
        }
    };
}

address_type! {
    /// A link-time address, as `nm` and `objdump` print it.
    FileAddress
}

address_type! {
    /// What the loader added to every link-time address of a module. Zero unless it is
    /// position-independent.
    LoadBias
}

impl LoadBias {
    pub fn to_runtime(self, address: FileAddress) -> Address {
        Address(address.0.wrapping_add(self.0))
    }

    pub fn to_file(self, address: Address) -> FileAddress {
        FileAddress(address.0.wrapping_sub(self.0))
    }
}
