//! Compares two runs, or two calls in one run.
//!
//! The `alignment` matches their paths, and `divergence` puts where they part in the user's terms. So
//! far nothing has been run. Only `values` and `writes` replay the two, after which `sameness` gives
//! the verdict. Of `two_tests`, only the calls to the code under test are aligned.

pub(crate) mod alignment;
pub(crate) mod calls;
pub(crate) mod changes;
pub(crate) mod comparison;
pub(crate) mod divergence;
pub(crate) mod excerpt;
pub(crate) mod failure;
pub(crate) mod neighbours;
pub(crate) mod sameness;
pub(crate) mod similar_runs;
pub(crate) mod subject;
pub(crate) mod two_tests;
pub(crate) mod values;
pub(crate) mod wording;
pub(crate) mod writes;
