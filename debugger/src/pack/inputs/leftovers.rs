//! Text that the record of a system call holds by accident.
//!
//! A call is recorded with all of the memory that it may write. What the kernel left as it was, such
//! as the padding of a folder's entries, is whatever the program last kept there.

use ttd_syscalls::Sysno;

/// Numbers and addresses often look like shorter text.
const SHORTEST_TEXT: usize = 5;
/// Of `d_reclen` and `d_name` in a `linux_dirent64`.
const ENTRY_LENGTH: usize = 16;
const ENTRY_NAME: usize = 19;

/// The parts that may be such text, of what a call that reads no data wrote.
pub fn leftovers(call: Sysno, bytes: &[u8]) -> Vec<&[u8]> {
    match call {
        Sysno::getdents64 => padding_of_entries(bytes),
        // These write all that they return.
        Sysno::readlink
        | Sysno::readlinkat
        | Sysno::getcwd
        | Sysno::getrandom
        | Sysno::uname
        | Sysno::stat
        | Sysno::lstat
        | Sysno::fstat
        | Sysno::newfstatat
        | Sysno::statx
        | Sysno::clock_gettime
        | Sysno::rt_sigaction => Vec::new(),
        _ => {
            let texts = bytes.split(|byte| !byte.is_ascii_graphic());
            texts.filter(|text| text.len() >= SHORTEST_TEXT).collect()
        }
    }
}

fn padding_of_entries(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut all = Vec::new();
    while let Some(length) = bytes.get(ENTRY_LENGTH..).and_then(<[u8]>::first_chunk)
        && let Some((entry, rest)) = bytes.split_at_checked(u16::from_le_bytes(*length).into())
        && let Some(name) = entry.get(ENTRY_NAME..)
    {
        let padding = name.splitn(2, |&byte| byte == 0).nth(1);
        all.extend(padding.filter(|padding| padding.iter().any(u8::is_ascii_alphanumeric)));
        bytes = rest;
    }
    all
}
