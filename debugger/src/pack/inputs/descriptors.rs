//! Which open file each descriptor stands for, going by the system calls of a whole run.

use rustc_hash::FxHashMap;
use ttd_syscalls::{Signature, Sysno};
use ttd_trace_format::{Effect, Event, EventKind, ImageId, ThreadId};

use super::Source;

/// An index into [`Descriptors::files`].
pub type OpenFileId = usize;
type Table = FxHashMap<i32, OpenFileId>;

pub struct OpenFile {
    /// `None` for a timer, a counter or the like, which holds only the kernel's own numbers.
    pub source: Option<Source>,
    pub is_terminal: bool,
    /// It was mapped as code, so what was read from it is the start of a library.
    pub is_code: bool,
}

impl OpenFile {
    /// Whether what is written to it lasts, as a pipe's or a socket's bytes do not.
    pub fn is_stored(&self) -> bool {
        match &self.source {
            Some(Source::File(path)) => {
                path.starts_with(b"/dev/shm/")
                    || !path.starts_with(b"/dev/") && !path.starts_with(b"/proc/")
            }
            source => matches!(source, Some(Source::Descriptor(_))),
        }
    }
}

#[derive(Default)]
pub struct Descriptors {
    pub files: Vec<OpenFile>,
    others: FxHashMap<Source, OpenFileId>,
    /// Of each image that has not been followed yet.
    inherited: FxHashMap<ImageId, Table>,
    /// Of the present image. A `vfork` child has one of its own.
    tables: Vec<Table>,
    table_of: FxHashMap<ThreadId, usize>,
}

impl Descriptors {
    /// Call for each image in order, before following its events.
    pub fn begin(&mut self, image: ImageId) {
        self.tables = vec![self.inherited.remove(&image).unwrap_or_default()];
        self.table_of.clear();
    }

    fn table(&mut self, thread: ThreadId) -> &mut Table {
        &mut self.tables[self.table_of.get(&thread).copied().unwrap_or(0)]
    }

    /// The one file that stands for all of this source, whatever descriptors it has.
    pub fn other(&mut self, source: Source) -> OpenFileId {
        let known = self.others.get(&source).copied();
        let file = known.unwrap_or_else(|| self.add(Some(source.clone())));
        self.others.insert(source, file);
        file
    }

    fn add(&mut self, source: Option<Source>) -> OpenFileId {
        let is_terminal = matches!(&source, Some(Source::File(path))
            if path.starts_with(b"/dev/tty") || path.starts_with(b"/dev/pts/"));
        self.files.push(OpenFile { source, is_terminal, is_code: false });
        self.files.len() - 1
    }

    fn open(&mut self, thread: ThreadId, number: i32, source: Option<Source>) -> OpenFileId {
        let file = self.add(source);
        self.table(thread).insert(number, file);
        file
    }

    pub fn get(&mut self, thread: ThreadId, number: u64) -> OpenFileId {
        let number = number as i32;
        match self.table(thread).get(&number) {
            Some(&file) => file,
            None => self.open(thread, number, Some(Source::Descriptor(number))),
        }
    }

    pub fn follow(&mut self, event: &Event, effects: &[Effect<'_>]) {
        let thread = event.thread;
        for effect in effects {
            match *effect {
                Effect::Fork { image } => self.pass_on(thread, image),
                Effect::Spawn { thread: child, process, .. } => {
                    let mut table = self.table_of.get(&thread).copied().unwrap_or(0);
                    if process == child {
                        self.tables.push(self.tables[table].clone());
                        table = self.tables.len() - 1;
                    }
                    self.table_of.insert(child, table);
                }
                _ => {}
            }
        }
        match event.kind {
            EventKind::Exec { image: Some(image), .. } => self.pass_on(thread, image),
            EventKind::Syscall { number, arguments, result: result @ 0.., .. } => {
                if let Some(call) = Sysno::new(number as usize) {
                    self.follow_call(thread, call, arguments, result as i32, effects);
                }
            }
            _ => {}
        }
    }

    fn pass_on(&mut self, thread: ThreadId, image: ImageId) {
        let table = self.table(thread).clone();
        self.inherited.insert(image, table);
    }

    fn follow_call(
        &mut self,
        thread: ThreadId,
        call: Sysno,
        arguments: [u64; 6],
        result: i32,
        effects: &[Effect<'_>],
    ) {
        use Sysno as S;
        let opens = || Signature::of(call, &arguments).is_some_and(|signature| signature.opens);
        let source = match call {
            S::close => {
                self.table(thread).remove(&(arguments[0] as i32));
                return;
            }
            S::dup | S::dup2 | S::dup3 | S::fcntl if call != S::fcntl || opens() => {
                let file = self.get(thread, arguments[0]);
                self.table(thread).insert(result, file);
                return;
            }
            S::pipe | S::pipe2 | S::socketpair => {
                for effect in effects {
                    let Effect::Write { bytes, .. } = effect else { continue };
                    for number in bytes.as_chunks().0.iter().take(2) {
                        self.open(thread, i32::from_le_bytes(*number), Some(Source::Pipe));
                    }
                }
                return;
            }
            S::open | S::creat | S::openat | S::openat2 => {
                let folder = matches!(call, S::openat | S::openat2).then_some(arguments[0] as i32);
                Some(Source::File(self.path(thread, folder, effects)))
            }
            // The current folder is kept as the descriptor that stands for it in calls.
            S::chdir => {
                let folder = Source::File(self.path(thread, None, effects));
                self.open(thread, libc::AT_FDCWD, Some(folder));
                return;
            }
            S::fchdir => {
                let folder = self.get(thread, arguments[0]);
                self.table(thread).insert(libc::AT_FDCWD, folder);
                return;
            }
            S::socket | S::accept | S::accept4 => Some(Source::Socket),
            S::memfd_create | S::memfd_secret => Some(Source::SharedMemory),
            S::pidfd_getfd | S::open_by_handle_at => Some(Source::Descriptor(result)),
            _ if opens() => None,
            _ => return,
        };
        self.open(thread, result, source);
    }

    fn path(&mut self, thread: ThreadId, folder: Option<i32>, effects: &[Effect<'_>]) -> Vec<u8> {
        let path = effects.iter().find_map(|effect| match effect {
            Effect::Argument { text, .. } => Some(*text),
            _ => None,
        });
        let path = path.unwrap_or_default();
        let folder = self.table(thread).get(&folder.unwrap_or(libc::AT_FDCWD)).copied();
        match folder.and_then(|folder| self.files[folder].source.as_ref()) {
            Some(Source::File(folder))
                if !path.starts_with(b"/") && folder.len() < libc::PATH_MAX as usize =>
            {
                [folder, &b"/"[..], path.strip_prefix(b"./").unwrap_or(path)].concat()
            }
            _ => path.to_vec(),
        }
    }
}
