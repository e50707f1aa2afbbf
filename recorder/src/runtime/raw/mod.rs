//! The runtime's raw system calls, and all of its `unsafe` but for what runs without the baton,
//! which is in [`ttd_without_baton`].
//!
//! Most functions here take numbers, slices or references, and are sound whatever they are given.
//! The rest cannot be, because the guest shares this process, and only the runtime's own records say
//! which address or descriptor is whose. This is all that they trust their callers with:
//!
//! | Functions | The caller's part |
//! |---|---|
//! | [`mappings`]: `map_over`, `unmap`, `protect`, `advise`, `remap`, `move_pages` | Each span holds no Rust value. It is the guest's, was claimed for it, or is a view or a source of its memory |
//! | [`guest::call`] | Each pointer is the guest's own or leads to scratch memory, and no descriptor is a hidden one |
//! | [`guest::update_word`], [`guest::compare_exchange`] | The bytes are the guest's, and were found writable in this turn |
//! | [`descriptors`]: `close`, `close_range`, `replace` | No Rust value owns the descriptor |
//! | [`descriptors::borrow_file`] | The descriptor is not closed while the result lives |
//! | [`descriptors::write_at`] | An offset in this process's `/proc/PID/mem` is an address of the guest's |
//! | [`engine::fixed_header`] | An engine exists |
//! | [`engine::inherit`] | The file is the saved cache that the supervisor sent |
//! | [`process::report_failure_to`] | The shared state stays mapped until another is given |
//! | [`process::show_layout`] | `heap_start` gives the kernel's own figure |
//! | [`tasks::Held`] | No borrow of the runtime is kept while the baton is given up |
//! | [`tasks::start_thread`] | No thread is using the task's thread slot |
#![allow(unsafe_code)]

pub mod descriptors;
pub mod engine;
pub mod guest;
pub mod mappings;
pub mod process;
pub mod processor;
pub mod tasks;
