//! ELF and DWARF: lines, frames and variables.
