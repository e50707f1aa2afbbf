//! The `vFile` packets, by which a gdb elsewhere reads the binaries. They reach only what the trace
//! holds, and never this machine's files.

use std::borrow::Cow;
use std::fmt::Write;

use ttd_trace_format::{Backing, Role};

use super::packet::{from_hex, number, numbers, window};
use super::{Answer, Refusal, Server};

/// The protocol's own numbers for errors.
const NO_SUCH_FILE: &[u8] = b"F-1,2";
const BAD_DESCRIPTOR: &[u8] = b"F-1,9";
const READ_ONLY: &[u8] = b"F-1,1e";
const MOST_OPEN: usize = 1 << 16;

/// The path behind each descriptor.
#[derive(Default)]
pub struct OpenFiles(Vec<Option<Vec<u8>>>);

impl OpenFiles {
    pub fn answer(&mut self, server: &Server, request: &str) -> Answer {
        let (operation, arguments) = request.split_once(':').ok_or(Refusal::Malformed)?;
        let (first, rest) = arguments.split_once(',').unwrap_or((arguments, ""));
        let with_bytes = |bytes: &[u8]| [format!("F{:x};", bytes.len()).as_bytes(), bytes].concat();
        Ok(match operation {
            "setfs" => b"F0".into(),
            "open" if numbers::<2>(rest)?[0] != 0 => READ_ONLY.into(),
            "open" => self.open(server, from_hex(first)?),
            "pwrite" | "unlink" => READ_ONLY.into(),
            "readlink"
                if from_hex(first)? == format!("/proc/{}/exe", server.process).as_bytes() =>
            {
                with_bytes(server.files.executable.as_bytes())
            }
            "readlink" => NO_SUCH_FILE.into(),
            "close" | "pread" | "fstat" => {
                let slot = self.0.get_mut(number(first)? as usize);
                let Some((bytes, slot)) =
                    slot.and_then(|slot| Some((contents(server, slot.as_ref()?)?, slot)))
                else {
                    return Ok(BAD_DESCRIPTOR.into());
                };
                match operation {
                    "pread" => numbers(rest)
                        .map(|[length, offset]| with_bytes(window(&bytes, offset, length)))?,
                    "fstat" => with_bytes(&status(bytes.len() as u64)),
                    _ => {
                        *slot = None;
                        b"F0".into()
                    }
                }
            }
            _ => Vec::new(),
        })
    }

    fn open(&mut self, server: &Server, path: Vec<u8>) -> Vec<u8> {
        if self.0.len() < MOST_OPEN && !self.0.contains(&None) {
            self.0.push(None);
        }
        let free = self.0.iter().position(Option::is_none);
        let Some(descriptor) = free.filter(|_| contents(server, &path).is_some()) else {
            return NO_SUCH_FILE.into();
        };
        self.0[descriptor] = Some(path);
        format!("F{descriptor:x}").into()
    }
}

fn contents<'a>(server: &'a Server, path: &[u8]) -> Option<Cow<'a, [u8]>> {
    match path.strip_prefix(b"/proc/") {
        Some(rest) if rest.ends_with(b"/maps") => Some(maps(server)?.into_bytes().into()),
        _ => server.files.get(path).map(Cow::Borrowed),
    }
}

/// The protocol's `struct stat`, for a plain file that anyone may read.
fn status(size: u64) -> [u8; 64] {
    let mut status = [0; 64];
    status[8..12].copy_from_slice(&0o100_444_u32.to_be_bytes());
    status[28..36].copy_from_slice(&size.to_be_bytes());
    status
}

/// For `info proc mappings`.
fn maps(server: &Server) -> Option<String> {
    let recording = server.session.recording();
    let mut text = String::new();
    for (span, mapping) in recording.layout_at(server.session.position()).ok()?.mappings.iter() {
        let (offset, name) = match (mapping.backing, mapping.role) {
            (Backing::File { id, base }, _) => (
                span.start - base,
                ttd_text::printable_bytes(&recording.run().files.get(&id)?.path),
            ),
            (_, Role::Stack) => (0, "[stack]".into()),
            (_, Role::Heap) => (0, "[heap]".into()),
            (_, Role::Vdso) => (0, "[vdso]".into()),
            _ => (0, String::new()),
        };
        let allowed =
            |(bit, letter)| if mapping.protection.0 >> bit & 1 == 1 { letter } else { '-' };
        let rights: String = "rwx".chars().enumerate().map(allowed).collect();
        let sharing = if mapping.role == Role::Shared { 's' } else { 'p' };
        writeln!(
            text,
            "{:x}-{:x} {rights}{sharing} {offset:08x} 00:00 0 {name}",
            span.start.0,
            span.end().0
        )
        .ok()?;
    }
    Some(text)
}
