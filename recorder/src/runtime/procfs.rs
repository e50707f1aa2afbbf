//! The parts of `/proc` that would describe the runtime, made to describe the program.

use std::ffi::OsStr;
use std::fs::{DirEntry, File, read_dir, read_link, read_to_string};
use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use nix::sys::memfd::{MFdFlags, memfd_create};
use ttd_engine::host::Errno;
use ttd_trace_format::{Address, Role, Span};
use ttd_without_baton::fuse;

use super::Task;
use super::descriptors::{Kind, Overrun, Traits};
use super::limits::with_room;
use super::raw::descriptors as raw;

/// Through the thread, because `/proc/self` loses these once the first thread has exited.
pub const OWN_DESCRIPTORS: &str = "/proc/thread-self/fd";
pub const OWN_EXECUTABLE: &std::ffi::CStr = c"/proc/thread-self/exe";
/// The file offset by which other processes know the descriptor of a runtime's program.
const PROGRAM_MARK: u64 = 0x7474_6421;

#[derive(Default)]
pub struct Identity {
    pub program: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
    pub environment: Option<Span>,
    pub auxiliary_vector: Vec<u8>,
}

pub fn path_of(descriptor: RawFd) -> Vec<u8> {
    let link = read_link(format!("{OWN_DESCRIPTORS}/{descriptor}"));
    link.map(|path| path.into_os_string().into_vec()).unwrap_or_default()
}

/// Whether a path, as the kernel gives it, is a `/proc/PID/mem`.
pub fn is_process_memory(path: &[u8]) -> bool {
    path.starts_with(b"/proc/") && path.ends_with(b"/mem") && path[6].is_ascii_digit()
}

fn last_part(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').find(|part| !part.is_empty()).unwrap_or_default()
}

fn number(text: &[u8]) -> Option<u32> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// Call for the descriptor of the program that a runtime runs, which is never read by its offset.
pub fn mark_as_program(descriptor: RawFd) {
    let _ = raw::seek(descriptor, PROGRAM_MARK, libc::SEEK_SET);
}

/// Needs no more rights over the other process than its `exe` link does.
#[cold]
fn program_link_of_other(exe: &str) -> Option<String> {
    let folder = exe.strip_suffix("/exe").filter(|folder| folder.starts_with("/proc/"))?;
    if read_link(exe).ok()? != read_link(OsStr::from_bytes(OWN_EXECUTABLE.to_bytes())).ok()? {
        return None;
    }
    let mark = format!("pos:\t{PROGRAM_MARK}\n");
    let is_marked =
        |entry: &DirEntry| read_to_string(entry.path()).is_ok_and(|it| it.starts_with(&mark));
    let found = with_room(|| read_dir(format!("{folder}/fdinfo")).ok()?.flatten().find(is_marked))?;
    Some(format!("{folder}/fd/{}", found.file_name().display()))
}

impl Task {
    /// What follows this process's folder in a path under `/proc`.
    pub(super) fn own_entry<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        let split = |path: &'a [u8]| {
            let slash = path.iter().position(|&byte| byte == b'/')?;
            Some((&path[..slash], &path[slash + 1..]))
        };
        let (process, rest) = split(path.strip_prefix(b"/proc/")?)?;
        let is_own = matches!(process, b"self" | b"thread-self")
            || number(process)
                .is_some_and(|id| self.rt.task_table.has(ttd_trace_format::ThreadId(id)));
        let in_thread = rest.strip_prefix(b"task/").and_then(split);
        is_own.then_some(in_thread.map_or(rest, |(_, rest)| rest))
    }

    /// If a path, relative to the descriptor `folder`, is the `exe` link of a recorded process, the link
    /// that stands in for it.
    #[inline]
    pub(super) fn program_link(&self, folder: RawFd, path: &[u8]) -> Option<String> {
        if !path.ends_with(b"exe") || last_part(path) != b"exe" {
            return None;
        }
        let whole = match (path[0], folder) {
            (b'/', _) => path.to_vec(),
            (_, libc::AT_FDCWD) => std::path::absolute(OsStr::from_bytes(path))
                .map(|path| path.into_os_string().into_vec())
                .unwrap_or_default(),
            _ => [&path_of(folder)[..], b"/", path].concat(),
        };
        match self.own_entry(&whole) {
            Some(b"exe") => {
                Some(format!("{OWN_DESCRIPTORS}/{}", self.descriptors.borrow().program))
            }
            Some(_) => None,
            None => program_link_of_other(str::from_utf8(&whole).ok()?),
        }
    }

    /// Whether a path is a hidden descriptor's entry in `/proc`.
    pub(super) fn is_hidden_entry(&self, path: &[u8]) -> bool {
        self.descriptor_named(path).is_some_and(|descriptor| self.is_hidden(descriptor))
    }

    fn descriptor_named(&self, path: &[u8]) -> Option<RawFd> {
        let digits = match path {
            b"/dev/stdin" => b"0",
            b"/dev/stdout" => b"1",
            b"/dev/stderr" => b"2",
            _ => path
                .strip_prefix(b"/dev/fd/")
                .or_else(|| self.own_entry(path)?.strip_prefix(b"fd/"))?,
        };
        number(digits).map(|number| number as RawFd)
    }

    /// Call when the program has opened `path`, relative to `folder`, with these flags.
    pub(super) fn opened(&mut self, descriptor: RawFd, folder: RawFd, path: &[u8], flags: u64) {
        let mut kind = match self.descriptor_named(path) {
            Some(same) => self.kind_of(same as u64),
            // Only output is worth a system call for each file.
            None if flags as i32 & (libc::O_ACCMODE | libc::O_PATH) == libc::O_RDONLY => None,
            None => self.stream_opened(descriptor, folder, path).map(Kind::Stream),
        };
        if matches!(path, b"/dev/urandom" | b"/dev/random") {
            kind = Some(Kind::Random);
        }
        if last_part(path) == b"fuse" && fuse::is_device(descriptor) {
            fuse::note_device_opened();
        }
        let names: [&[u8]; 6] = [b"maps", b"environ", b"auxv", b"fd", b"fdinfo", b"mem"];
        if names.contains(&last_part(path)) {
            let real = path_of(descriptor);
            let contents = match self.own_entry(&real) {
                Some(b"maps") => Some(self.describe_mappings()),
                Some(b"auxv") => Some(self.rt.identity.auxiliary_vector.clone()),
                Some(b"environ") => self.rt.identity.environment.map(|span| {
                    let mut bytes = Vec::new();
                    ttd_engine::memory::read_prefix(span, &mut bytes);
                    bytes
                }),
                Some(b"fd" | b"fdinfo") => {
                    kind = Some(Kind::DescriptorList);
                    None
                }
                own if is_process_memory(&real) => {
                    kind = Some(Kind::Memory(own.map(|_| self.rt.image)));
                    None
                }
                _ => None,
            };
            if let Some(Err(error)) =
                contents.map(|contents| with_room(|| replace(descriptor, &contents)))
            {
                self.damage(format!(
                    "{} shows ttd and not the program: {error}",
                    path.escape_ascii()
                ));
            }
        }
        self.descriptors
            .borrow_mut()
            .set(descriptor, Traits { kind, overrun: Overrun::of_flags(flags) });
    }

    fn describe_mappings(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for (span, mapping) in self.guest_mappings() {
            let letter =
                |bit: u8, letter: char| if mapping.protection.0 & bit == 0 { '-' } else { letter };
            let label = self.rt.layout.labels.get(&span.start);
            let (offset, device, inode) = label
                .map_or((0, 0, 0), |label| (span.start - label.base, label.device, label.inode));
            let line = format!(
                "{:08x}-{:08x} {}{}{}{} {offset:08x} {:02x}:{:02x} {inode} ",
                span.start.0,
                span.end().0,
                letter(1, 'r'),
                letter(2, 'w'),
                letter(4, 'x'),
                if mapping.role == Role::Shared { 's' } else { 'p' },
                libc::major(device),
                libc::minor(device),
            );
            let name: &[u8] = match (label, mapping.role) {
                (Some(label), _) => &label.path,
                (None, Role::Stack) => b"[stack]",
                (None, Role::Heap) => b"[heap]",
                (None, Role::Vdso) => b"[vdso]",
                (None, Role::Shared) => b"/dev/zero (deleted)",
                (None, Role::Plain) => b"",
            };
            let width = if name.is_empty() { 0 } else { 73 };
            text.extend(
                format!("{line:width$}").bytes().chain(name.iter().copied()).chain([b'\n']),
            );
        }
        text
    }

    /// `getdents64` on `/proc/self/fd`.
    pub(super) fn list_descriptors(
        &mut self,
        [folder, buffer, room, ..]: [u64; 6],
    ) -> Result<u64, Errno> {
        const NAME: usize = 19;

        let mut entries = vec![0u8; (room as u32).min(1 << 16) as usize];
        loop {
            let length = raw::read_entries(folder as RawFd, &mut entries)?;
            let (mut rest, mut shown) = (&entries[..length], Vec::new());
            while rest.len() > NAME {
                let (entry, after) =
                    rest.split_at(usize::from(u16::from_le_bytes([rest[16], rest[17]])));
                let name = entry[NAME..].split(|&byte| byte == 0).next();
                if !name
                    .and_then(number)
                    .is_some_and(|descriptor| self.is_hidden(descriptor as RawFd))
                {
                    shown.extend_from_slice(entry);
                }
                rest = after;
            }
            if length == 0 || !shown.is_empty() {
                self.write_guest(Address(buffer), &shown)?;
                return Ok(shown.len() as u64);
            }
        }
    }
}

/// Makes `descriptor` read `contents`.
fn replace(descriptor: RawFd, contents: &[u8]) -> std::io::Result<()> {
    let mut file = File::from(memfd_create(c"proc", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(contents)?;
    let readable = File::open(format!("{OWN_DESCRIPTORS}/{}", file.as_raw_fd()))?;
    Ok(raw::replace(descriptor, readable.as_raw_fd(), raw::closes_on_exec(descriptor)?)?)
}
