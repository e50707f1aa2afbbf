//! The tree of a run's processes. A process is a chain of images: one from `fork`, then one for
//! each `execve`. A `vfork` child has no image of its own until it executes a program.

use rustc_hash::FxHashMap;
use ttd_trace_format::{Creator, Ending, ImageId, Origin, ThreadId};

use super::Recording;
use super::binary::is_system_path;

#[derive(Clone, Debug)]
pub struct Process {
    /// From 1, in order of creation: one more than its index in [`Recording::processes`].
    pub number: usize,
    pub pid: ThreadId,
    /// An index into [`Recording::processes`], below this process's own.
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// The event of the parent that made its first image.
    pub creator: Option<Creator>,
    /// In order. Never empty.
    pub images: Vec<ImageId>,
    pub ending: Ending,
}

impl Process {
    pub fn last_image(&self) -> ImageId {
        self.images[self.images.len() - 1]
    }
}

/// How likely a program is to be the one that the user works on. More likely is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Provenance {
    /// It came with the system or a compiler.
    System,
    Unknown,
    /// The trace holds sources of it, or of a library that it loaded.
    WithSources,
}

impl Recording {
    /// All the images of the process that `image` belongs to.
    pub fn images_of_process(&self, image: ImageId) -> Vec<ImageId> {
        let mut processes = self.processes().into_iter().map(|process| process.images);
        processes.find(|images| images.contains(&image)).unwrap_or_else(|| vec![image])
    }

    /// In order of creation.
    pub fn processes(&self) -> Vec<Process> {
        let mut processes: Vec<Process> = Vec::new();
        let mut owners: FxHashMap<ImageId, usize> = FxHashMap::default();
        for (&id, image) in &self.run().images {
            let (pid, creator) = (image.start.process, image.start.origin.creator());
            let parent = creator.and_then(|creator| owners.get(&creator.image).copied());
            let is_exec = matches!(image.start.origin, Origin::Exec(_));
            let index = parent.filter(|&parent| is_exec && processes[parent].pid == pid);
            let index = index.unwrap_or(processes.len());
            if index == processes.len() {
                let (number, ending) = (index + 1, image.ending);
                let (children, images) = Default::default();
                processes.push(Process { number, pid, parent, children, creator, images, ending });
                if let Some(parent) = parent {
                    processes[parent].children.push(index);
                }
            }
            processes[index].images.push(id);
            processes[index].ending = image.ending;
            owners.insert(id, index);
        }
        processes
    }

    /// Whether an image only runs scripts, with no code of the user's that has debug info.
    pub fn is_bare_interpreter(&self, image: ImageId) -> bool {
        const INTERPRETERS: &str = "awk bash bun dash deno gawk java julia lua luajit mawk node nodejs perl php \
            pypy python R ruby tclsh zsh";
        let program = self.program_file(image).and_then(|file| self.binary(file.id).ok());
        program.is_some_and(|program| {
            let name = program.name();
            let name = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
            INTERPRETERS.split(' ').any(|known| known == name)
                && self.provenance(image) < Provenance::WithSources
                && program.portable_module().is_none_or(|it| it.missing_lines().is_some())
        })
    }

    pub fn provenance(&self, image: ImageId) -> Provenance {
        let has_sources = self.files_of(image).any(|file| {
            let info = self.trace.debug_info(file.contents);
            info.is_some_and(|info| !info.sources.is_empty()) && !is_system_path(&file.path)
        });
        match self.run().images.get(&image) {
            _ if has_sources => Provenance::WithSources,
            Some(image) if !is_system_path(&image.start.program) => Provenance::Unknown,
            _ => Provenance::System,
        }
    }
}
