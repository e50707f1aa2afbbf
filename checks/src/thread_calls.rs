//! The library functions with which threads wait for each other, which are judged by their meaning.

use serde::{Deserialize, Serialize};
use ttd_replayer::recording::{Binary, Recording};
use ttd_replayer::session::{ImageReplay, SessionError, SessionOptions};
use ttd_symbols::{Module, Symbol};
use ttd_trace_format::{FileId, ImageId, ThreadId};

use crate::code_map::{CodeMap, RoutineEntry};
use crate::routines::Routine;

/// The first argument is the object, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ThreadCall {
    /// Of a mutex, a spin lock, or a read-write lock. A shared one is for reading.
    Lock {
        is_shared: bool,
    },
    Unlock,
    /// For a condition. The second argument is the mutex.
    Wait,
    Signal,
    Post,
    /// From a semaphore.
    Take,
    Barrier,
    Once,
    Join,
    /// The kernel fills or sends the buffer that the second and the third argument give.
    Transfer {
        fills: bool,
    },
    /// The part of Rust's `Mutex::lock` that waits.
    RustLockContended,
    /// Rust's library takes locks of its own or counts threads here, which orders nothing for the program.
    RustBookkeeping,
}

fn c_call(name: &str) -> Option<ThreadCall> {
    use ThreadCall::*;
    let name = name.split('@').next().filter(|_| !name.ends_with("@plt"))?;
    let (family, verb) =
        name.strip_prefix("pthread_").unwrap_or(name).split_once('_').unwrap_or(("", name));
    let verb =
        ["try", "timed", "clock"].iter().find_map(|it| verb.strip_prefix(it)).unwrap_or(verb);
    let is_posix = name.starts_with("pthread_");
    Some(match (is_posix, family, verb) {
        (true, "mutex" | "spin", "lock") | (true, "rwlock", "wrlock") | (false, "mtx", "lock") => {
            Lock { is_shared: false }
        }
        (true, "rwlock", "rdlock") => Lock { is_shared: true },
        (true, "mutex" | "spin" | "rwlock", "unlock") | (false, "mtx", "unlock") => Unlock,
        (false, "", "flockfile" | "ftrylockfile") => Lock { is_shared: false },
        (false, "", "funlockfile") => Unlock,
        (true, "cond", "wait") | (false, "cnd", "wait") => Wait,
        (true, "cond", "signal" | "broadcast") | (false, "cnd", "signal" | "broadcast") => Signal,
        (false, "sem", "post") => Post,
        (false, "sem", "wait") => Take,
        (true, "barrier", "wait") => Barrier,
        (true, "", "pthread_once") | (false, "call", "once") => Once,
        (true, "", "pthread_join")
        | (true, "tryjoin" | "timedjoin" | "clockjoin", "np")
        | (false, "thrd", "join") => Join,
        (false, "", "read" | "pread" | "pread64" | "recv" | "recvfrom") => Transfer { fills: true },
        (false, "", "write" | "pwrite" | "pwrite64" | "send" | "sendto") => {
            Transfer { fills: false }
        }
        _ => return None,
    })
}

fn rust_call(symbol: &Symbol) -> Option<ThreadCall> {
    let linked = symbol.linkage_name();
    let is_worth_demangling = ["stdio", "stack_overflow", "lock_contended", "ScopeData"]
        .iter()
        .any(|it| linked.contains(it));
    let name = is_worth_demangling.then(|| symbol.name())?.trim_start_matches('<');
    let last = name.strip_prefix("std::")?.rsplit("::").next()?;
    match last {
        "lock_contended" if name.contains("Mutex") => Some(ThreadCall::RustLockContended),
        "_print"
        | "_eprint"
        | "make_handler"
        | "drop_handler"
        | "set_current_info"
        | "delete_current_info"
        | "increment_num_running_threads" => Some(ThreadCall::RustBookkeeping),
        _ => None,
    }
}

/// Whether a binary is the C library, or has it linked in.
pub fn has_c_library(binary: &Binary, module: &Module) -> bool {
    binary.name().starts_with("libpthread")
        || module.function_symbols().iter().any(|it| it.linkage_name() == "__libc_start_main")
}

/// What a check of threads needs to know of an image, beside its course.
pub struct ThreadedImage {
    replays: Vec<ImageReplay>,
}

impl ThreadedImage {
    pub fn open(recording: &Recording, image: ImageId) -> Result<Self, SessionError> {
        recording.image(image)?;
        let (lineage, options) = (recording.run().lineage(image), SessionOptions::default());
        let replays = lineage.iter().map(|it| ImageReplay::open(recording, it.id(), &options));
        Ok(Self { replays: replays.collect::<Result<_, _>>()? })
    }

    /// In order of creation.
    pub fn threads(&self) -> &[ThreadId] {
        self.replays.last().map_or(&[], ImageReplay::all_threads)
    }

    /// `thread 2`, by the number that users know.
    pub fn name_of(&self, thread: ThreadId) -> String {
        let index = self.threads().iter().position(|it| *it == thread);
        index.map_or("another thread".into(), |index| format!("thread {}", index + 1))
    }

    /// Each of them once.
    pub fn binaries(&self) -> Vec<(FileId, &Binary, &Module)> {
        let loaded = self.replays.iter().flat_map(ImageReplay::binaries_ever_loaded);
        let mut all = Vec::from_iter(
            loaded.filter_map(|it| Some((it.file, &*it.binary, it.binary.portable_module()?))),
        );
        all.sort_by_key(|it| it.0);
        all.dedup_by_key(|it| it.0);
        all
    }

    pub fn add_routines_to(&self, map: &mut CodeMap) {
        for (file, binary, module) in self.binaries() {
            let is_c_library = has_c_library(binary, module);
            let entries = module.function_symbols().iter().filter_map(|symbol| {
                let call = is_c_library.then(|| c_call(symbol.linkage_name())).flatten();
                let routine = Routine::Thread(call.or_else(|| rust_call(symbol))?);
                let offset = module.offset_of_address(symbol.address)?;
                Some(RoutineEntry {
                    offset,
                    name: symbol.name().into(),
                    routine,
                    is_resolver: false,
                })
            });
            map.add_routines(file, entries);
        }
    }
}
