//! The crate against independent tools, on programs from real compilers.

mod build;
mod lines;
