//! Where values come from: what each instruction does to data, and the slices that follow from that.

pub mod instructions;
pub mod slice;
