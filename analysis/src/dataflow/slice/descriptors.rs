//! Which file each descriptor stood for, and how far it had been read, going by the system calls.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use syscalls::Sysno;
use ttd_text::printable_bytes;
use ttd_trace_format::{Effect, Event, EventKind, Stream};

use super::InputOrigin;

/// An open file, which several descriptors may share.
pub struct OpenInput {
    pub source: InputOrigin,
    offset: std::cell::Cell<u64>,
}

#[derive(Default)]
pub struct InputDescriptors(FxHashMap<i32, Rc<OpenInput>>);

impl InputDescriptors {
    fn get(&mut self, number: i32, effects: &[Effect<'_>]) -> Rc<OpenInput> {
        let is_standard = effects.contains(&Effect::Reads { stream: Stream::Input });
        let source =
            if is_standard { InputOrigin::StandardInput } else { InputOrigin::Descriptor(number) };
        let known = self.0.entry(number);
        let known = known.or_insert_with(|| OpenInput { source, offset: 0.into() }.into());
        if is_standard && known.source != InputOrigin::StandardInput {
            *known = OpenInput { source: InputOrigin::StandardInput, offset: known.offset.clone() }
                .into();
        }
        known.clone()
    }

    /// Follows a system call. If it read or mapped, says what, and from which offset.
    pub fn follow(
        &mut self,
        event: &Event,
        effects: &[Effect<'_>],
    ) -> Option<(Rc<OpenInput>, u64)> {
        use Sysno::*;
        let EventKind::Syscall { number, arguments, result: result @ 0.., .. } = event.kind else {
            return None;
        };
        let (first, name) = (arguments[0] as i32, Sysno::new(number as usize)?);
        let is_duplication =
            [libc::F_DUPFD, libc::F_DUPFD_CLOEXEC].contains(&(arguments[1] as i32));
        match name {
            open | openat | openat2 | creat => {
                let path = effects.iter().find_map(|effect| match effect {
                    Effect::Argument { text, .. } => Some(printable_bytes(text)),
                    _ => None,
                });
                let opened = OpenInput { source: InputOrigin::File(path?), offset: 0.into() };
                self.0.insert(result as i32, opened.into());
            }
            dup | dup2 | dup3 | fcntl if name != fcntl || is_duplication => {
                let original = self.get(first, effects);
                self.0.insert(result as i32, original);
            }
            close => _ = self.0.remove(&first),
            lseek => self.get(first, effects).offset.set(result as u64),
            mmap if arguments[4] as i32 >= 0 => {
                return Some((self.get(arguments[4] as i32, effects), arguments[5]));
            }
            pread64 | preadv | preadv2 if arguments[3] as i64 >= 0 => {
                return Some((self.get(first, effects), arguments[3]));
            }
            read | readv | preadv2 | recvfrom | recvmsg => {
                let file = self.get(first, effects);
                let flags = if name == recvfrom { arguments[3] } else { arguments[2] };
                let peeks =
                    matches!(name, recvfrom | recvmsg) && flags as i32 & libc::MSG_PEEK != 0;
                let offset = file.offset.get();
                file.offset.set(offset.saturating_add(if peeks { 0 } else { result as u64 }));
                return Some((file, offset));
            }
            _ => {}
        }
        None
    }
}
