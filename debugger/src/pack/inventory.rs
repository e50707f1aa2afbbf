//! What a trace gives away, gathered from the packed trace itself.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use schemars::JsonSchema;
use serde::Serialize;
use ttd_replayer::recording::{Error, Recording};
use ttd_syscalls::Sysno;
use ttd_trace_format::{BlobHash, Effect, Event, EventKind, Image, Stream};

#[derive(Default, Serialize, JsonSchema)]
pub struct Inventory {
    /// The size of each, by its path.
    pub programs: BTreeMap<String, u64>,
    /// Libraries, and any data that was mapped.
    pub mapped_files: BTreeMap<String, u64>,
    pub sources: BTreeMap<String, u64>,
    /// As the program named them.
    pub files_read: BTreeSet<String>,
    pub folders_listed: BTreeSet<String>,
    pub environment: BTreeSet<String>,
    pub standard_input_bytes: u64,
    /// From files, pipes and sockets.
    pub other_input_bytes: u64,
    /// What the runs should have printed, as given to `record`.
    pub expected_output_bytes: u64,
    pub used_sockets: bool,
    pub sizes: Sizes,
}

/// In bytes, as stored.
#[derive(Default, Serialize, JsonSchema)]
pub struct Sizes {
    pub total: u64,
    pub binaries: u64,
    pub debug_files: u64,
    pub sources: u64,
    pub events: u64,
    pub branches: u64,
    pub has_digests: bool,
}

fn text(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}

impl Inventory {
    /// The runs must be of one trace. `environment` has the names of their variables.
    pub fn of(runs: &[Recording], environment: BTreeSet<String>) -> Result<Self, Error> {
        let (mut inventory, mut counted) =
            (Self { environment, ..Self::default() }, HashSet::new());
        for recording in runs {
            inventory.sizes.total = recording.trace().size();
            let expected = recording.run().expected_output;
            let length = expected.and_then(|hash| recording.trace().blob_length(hash));
            inventory.expected_output_bytes += length.unwrap_or(0);
            inventory.add_stored_files(recording, &mut counted);
            for image in recording.run().images.values() {
                inventory.add_image(recording, image)?;
            }
        }
        Ok(inventory)
    }

    fn add_stored_files(&mut self, recording: &Recording, counted: &mut HashSet<BlobHash>) {
        let (trace, run) = (recording.trace(), recording.run());
        let mut count = |hash, total: &mut u64| {
            let size = trace.blob_size(hash).unwrap_or_default();
            *total += if counted.insert(hash) { size.packed } else { 0 };
            size.unpacked
        };
        let programs = run.images.keys().filter_map(|&image| recording.program_file(image));
        let programs: HashSet<_> = programs.map(|file| file.contents).collect();
        for file in run.files.values() {
            let is_program = programs.contains(&file.contents);
            let list = if is_program { &mut self.programs } else { &mut self.mapped_files };
            list.insert(text(&file.path), count(file.contents, &mut self.sizes.binaries));
            for supplement in trace.debug_supplements(file.contents) {
                count(supplement.contents, &mut self.sizes.debug_files);
            }
            let Some(info) = trace.debug_info(file.contents) else { continue };
            info.debug_file.map(|hash| count(hash, &mut self.sizes.debug_files));
            for source in &info.sources {
                let size = count(source.contents, &mut self.sizes.sources);
                self.sources.insert(source.path.clone(), size);
            }
        }
    }

    fn add_image(&mut self, recording: &Recording, image: &Image) -> Result<(), Error> {
        for chunk in &image.chunks {
            self.sizes.events += chunk.events_size().packed;
            self.sizes.branches += chunk.branches_size().unwrap_or_default().packed;
            self.sizes.has_digests |= chunk.branches_size().is_none();
        }
        let mut open = HashMap::new();
        recording.scan_events(image, |event, effects| {
            self.add_call(event, effects, &mut open);
            true
        })?;
        self.files_read.extend(open.into_values());
        Ok(())
    }

    /// `open` has the last file that each descriptor was opened on, unless it is listed elsewhere.
    fn add_call(&mut self, event: &Event, effects: &[Effect<'_>], open: &mut HashMap<u64, String>) {
        use Sysno as S;
        let EventKind::Syscall { number, arguments, result: result @ 0.., .. } = event.kind else {
            return;
        };
        let flags = match Sysno::new(number as usize) {
            Some(S::open) => arguments[1] as i32,
            Some(S::openat) => arguments[2] as i32,
            Some(S::openat2) => libc::O_RDONLY,
            Some(S::read | S::pread64 | S::readv | S::preadv | S::preadv2)
            | Some(S::recvfrom | S::recvmsg) => {
                let total = match effects.contains(&Effect::Reads { stream: Stream::Input }) {
                    true => &mut self.standard_input_bytes,
                    false => &mut self.other_input_bytes,
                };
                return *total = total.saturating_add(result as u64);
            }
            Some(S::connect | S::accept | S::accept4 | S::bind) => return self.used_sockets = true,
            Some(S::getdents | S::getdents64) => {
                return self.folders_listed.extend(open.remove(&arguments[0]));
            }
            // The loader reads the start of each library, which is in the list of mapped files.
            Some(S::mmap) if arguments[2] as i32 & libc::PROT_EXEC != 0 => {
                return drop(open.remove(&arguments[4]));
            }
            _ => return,
        };
        let path = effects.iter().find_map(|effect| match effect {
            Effect::Argument { text: path, .. } => Some(text(path)),
            _ => None,
        });
        let can_read = flags & libc::O_ACCMODE != libc::O_WRONLY && flags & libc::O_PATH == 0;
        self.files_read.extend(open.remove(&(result as u64)));
        open.extend(path.filter(|_| can_read).map(|path| (result as u64, path)));
    }
}
