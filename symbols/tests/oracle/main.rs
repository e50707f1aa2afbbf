//! The crate against independent tools, on programs from real compilers.

mod build;
mod calls;
mod core_dump;
mod damage;
mod inspection;
mod lines;
mod state;
