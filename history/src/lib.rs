//! Save-by-save snapshots of a source tree, and their test results.
