//! The `.ttd` container and its records.
