//! The program's own code: which it is, how its statements are named, and which statement of one
//! build is which of another. Nothing here follows a run.

pub(crate) mod foreign_symbols;
pub(crate) mod pairing;
pub(crate) mod program;
pub(crate) mod source_line;
pub(crate) mod statement;
pub(crate) mod test_functions;
