//! Text on its way into and out of `ttd`: files as people save them, and what is safe to print.

mod counts;
mod printable;
pub mod saved;
mod untrusted;

pub use counts::{byte_size, counted, grouped};
pub use printable::{
    clipped, is_dangerous, printable_bytes, printable_json, printable_page, shell_words,
};
pub use untrusted::Untrusted;
