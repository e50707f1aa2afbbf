//! What a run executed of the program's own code, found from its branch log without running it.
//!
//! A `walk` turns the run's blocks into `marks`. Those make up its `own_path`, in order, and its
//! `coverage`, as counts.

pub(crate) mod coverage;
pub(crate) mod executed_code;
pub(crate) mod marks;
pub(crate) mod own_path;
pub(crate) mod walk;
