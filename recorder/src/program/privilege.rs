//! The rights that the kernel gives a program because of its file. A runtime cannot have them,
//! since the file that it executes is `ttd`.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::unistd::{getegid, geteuid};

/// What executing `file` would give this process, in words that follow "has" or "without".
pub fn gained_from(file: &File) -> Option<&'static str> {
    const SETS_GROUP: u32 = libc::S_ISGID | libc::S_IXGRP;
    let metadata = file.metadata().ok()?;
    let gained = if metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != geteuid().as_raw() {
        "the rights of its owner"
    } else if metadata.mode() & SETS_GROUP == SETS_GROUP && metadata.gid() != getegid().as_raw() {
        "the rights of its group"
    } else if !geteuid().is_root() && has_capabilities(file) {
        "the capabilities of its file"
    } else {
        return None;
    };
    let is_ignored = nix::sys::prctl::get_no_new_privs() == Ok(true)
        || fstatvfs(file).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOSUID));
    (!is_ignored).then_some(gained)
}

fn has_capabilities(file: &File) -> bool {
    let name = c"security.capability".as_ptr();
    // SAFETY: with no room, the call only measures the value.
    unsafe { libc::fgetxattr(file.as_raw_fd(), name, std::ptr::null_mut(), 0) > 0 }
}
