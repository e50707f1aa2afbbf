//! Follows descriptors, paths and mappings through a run's calls, to learn what was done to each
//! file, and under which names the files were left. It needs no replay, and knows no bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rangemap::{RangeMap, RangeSet};
use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::WrittenBuffer;
use ttd_trace_format::{Address, ImageId, Position, Span, ThreadId};

use super::calls::{DescriptorOffset, FileAction, FileCall, PathArgument};
use crate::fingerprint;

/// An index into [`WrittenFiles::list`].
pub type WrittenFileIndex = usize;

#[derive(Default)]
pub struct WrittenFile {
    /// The path that it was first opened by.
    pub path: PathBuf,
    /// A device, or a descriptor that the run was given. Writes to it follow one another.
    is_sequential: bool,
    /// It was made with `O_EXCL`, as one with a random name is.
    pub was_exclusive: bool,
    is_changed: bool,
    /// Its size and version when the run first asked, if that was before the run changed it.
    pub original: Option<(u64, u64)>,
}

/// A shared mapping of a file that is open for writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SharedFileMapping {
    pub file: WrittenFileIndex,
    /// An address and this, wrapping, make an offset.
    pub shift: u64,
    is_writable: bool,
}

/// `None` for an offset stands for the file's end.
pub enum FileChange {
    Write {
        file: WrittenFileIndex,
        offset: Option<u64>,
        buffer: WrittenBuffer,
        length: u64,
    },
    /// From a file at an offset, or else from a pipe or a socket.
    Copy {
        file: WrittenFileIndex,
        offset: Option<u64>,
        from: Option<(WrittenFileIndex, u64)>,
        length: u64,
    },
    Rearrange {
        file: WrittenFileIndex,
        call: &'static str,
    },
    Truncate {
        file: WrittenFileIndex,
        length: u64,
    },
    Allocate {
        file: WrittenFileIndex,
        range: Range<u64>,
        zeroes: bool,
        extends: bool,
    },
    Map {
        span: Span,
        view: SharedFileMapping,
    },
    Import {
        span: Span,
        view: SharedFileMapping,
        spooled_at: u64,
    },
    /// What the image has stored through these views since the last such change.
    Stores(Vec<(Span, SharedFileMapping)>),
    Fork {
        parent: ImageId,
        child: ImageId,
    },
}

#[derive(Default)]
pub struct WrittenFiles {
    pub list: Vec<WrittenFile>,
    pub changes: Vec<(Position, FileChange)>,
    /// `None` for a path that is known to lead nowhere.
    pub names: BTreeMap<PathBuf, Option<WrittenFileIndex>>,
    /// A digest of all that the run learnt from outside itself by reading and by looking up paths.
    pub received: u64,
    /// It also read something that the digest lacks.
    pub has_unseen_input: bool,
}

#[derive(Clone, Copy)]
enum Object {
    File(WrittenFileIndex),
    /// A pipe or a socket; or something that keeps nothing, such as `/dev/null`.
    Channel {
        is_internal: bool,
    },
}

/// An open file, which several descriptors may share.
struct OpenFileState {
    object: Object,
    offset: u64,
    appends: bool,
    is_writable: bool,
}

#[derive(Clone, Default)]
struct ProcessFiles {
    folder: PathBuf,
    /// Indexes into [`FileCallFollower::descriptions`].
    descriptors: FxHashMap<i32, usize>,
}

#[derive(Default)]
struct FileCallFollower {
    files: WrittenFiles,
    descriptions: Vec<OpenFileState>,
    /// What the run was started with.
    inherited: FxHashMap<i32, usize>,
    start_folder: PathBuf,
    processes: FxHashMap<ThreadId, ProcessFiles>,
    forked: FxHashSet<ImageId>,
    views: FxHashMap<ImageId, RangeMap<Address, SharedFileMapping>>,
    /// The images whose replay has begun to notice stores, with when they were last collected.
    collected: FxHashMap<ImageId, Position>,
    /// The paths that were looked up in vain, with the errors.
    missed: BTreeSet<(PathBuf, i64)>,
    /// Wherever any image had a file mapped shared.
    mapped_files: RangeSet<Address>,
    /// Of the call in hand.
    position: Position,
    process: ThreadId,
}

impl WrittenFiles {
    pub fn follow(calls: Vec<FileCall>, folder: &Path) -> Self {
        let mut follower =
            FileCallFollower { start_folder: folder.into(), ..FileCallFollower::default() };
        for FileCall { position, process, action, .. } in calls {
            (follower.position, follower.process) = (position, process);
            follower.follow(action);
        }
        // A name that the run went on to use may be one that it made up.
        for (path, error) in std::mem::take(&mut follower.missed) {
            let is_made = |file: &Option<_>| {
                file.is_none_or(|it: WrittenFileIndex| follower.files.list[it].is_changed)
            };
            if !follower.files.names.get(&path).is_some_and(is_made) {
                follower.receive_from(&path, error);
            }
        }
        follower.files
    }
}

impl FileCallFollower {
    fn follow(&mut self, action: FileAction) {
        match action {
            FileAction::Fork { parent, child } if self.forked.insert(child.0) => {
                self.inherit(parent.1, child.1);
                if let Some(views) = self.views.get(&parent.0).cloned() {
                    self.position.image = parent.0;
                    self.collect_stores(|_, view| view.is_writable);
                    self.change(FileChange::Fork { parent: parent.0, child: child.0 });
                    self.views.insert(child.0, views);
                    let collected = self.collected.get(&parent.0).copied();
                    self.collected.extend(collected.map(|at| (child.0, at)));
                }
            }
            FileAction::Fork { .. } => {}
            FileAction::Vfork { child } => self.inherit(self.process, child),
            FileAction::End => self.collect_stores(|_, view| view.is_writable),

            FileAction::Open { target, flags, descriptor } => self.open(&target, flags, descriptor),
            FileAction::OpenChannel { descriptor, is_internal } => {
                self.add_descriptor(descriptor, Object::Channel { is_internal }, 0);
            }
            FileAction::OpenUnnamed { descriptor } => {
                let file = self.add_file("a file with no name".into());
                self.truncate(file, 0);
                self.add_descriptor(descriptor, Object::File(file), libc::O_RDWR);
            }
            FileAction::Duplicate { from, to } => {
                let description = self.description_index(from);
                self.own().descriptors.insert(to, description);
            }
            FileAction::Close(range) if range.start() == range.end() => {
                self.own().descriptors.remove(&(*range.start() as i32));
            }
            FileAction::Close(range) => {
                self.own().descriptors.retain(|&it, _| !range.contains(&(it as u32)))
            }
            FileAction::SetAppending { descriptor, appends } => {
                self.description(descriptor).appends = appends;
            }
            FileAction::Seek { descriptor, offset } => self.description(descriptor).offset = offset,

            FileAction::Read { from, length, digest } => {
                let (object, offset) = self.pass(from, length);
                match object {
                    Object::File(file) => self.receive_about(file, (digest, offset)),
                    Object::Channel { is_internal: false } => self.receive((digest, offset)),
                    Object::Channel { is_internal: true } => {}
                }
            }
            FileAction::ReadUnseen { from, to, length } => self.read_unseen(from, to, length),
            FileAction::Write { to, appends, buffer, length } => {
                if let Some((file, offset)) = self.pass_writing(to, appends, length) {
                    self.change_file(file, FileChange::Write { file, offset, buffer, length });
                }
            }
            FileAction::Copy { from, to, length } => self.copy(from, to, length),
            FileAction::Rearrange { descriptor, call } => {
                if let Some(file) = self.file_behind(descriptor) {
                    self.change_file(file, FileChange::Rearrange { file, call });
                }
            }
            FileAction::Truncate { target, length } => {
                self.file_at(&target).into_iter().for_each(|file| self.truncate(file, length));
            }
            FileAction::Allocate { descriptor, range, zeroes, extends } => {
                if let Some(file) = self.file_behind(descriptor) {
                    self.change_file(file, FileChange::Allocate { file, range, zeroes, extends });
                }
            }

            FileAction::Rename { from, to, exchanges } => {
                let [from, to] = [from, to].map(|target| self.path_of(&target));
                let (moved, replaced) = (self.take_tree(&from), self.take_tree(&to));
                if exchanges {
                    self.put_tree(&from, replaced);
                } else {
                    self.files.names.insert(from, None);
                }
                self.put_tree(&to, moved);
            }
            FileAction::Link { from, to } => {
                let (file, path) = (self.file_at(&from), self.path_of(&to));
                self.files.names.insert(path, file);
            }
            FileAction::Unlink(target) => {
                let path = self.path_of(&target);
                self.files.names.insert(path, None);
            }
            FileAction::ChangeFolder(target) => self.own().folder = self.path_of(&target),
            FileAction::Stat { target, size, version, access } => {
                // How long a log is says nothing about the program.
                let is_stream = target.path.is_empty() && (1..=2).contains(&target.descriptor);
                if let Some(index) = self.file_at(&target).filter(|_| !is_stream) {
                    let (file, original) =
                        (&mut self.files.list[index], version.map(|it| (size, it)));
                    file.original = file.original.or(original.filter(|_| !file.is_changed));
                    self.receive_about(index, (access, version.map(|_| size)));
                }
            }
            FileAction::Miss { target, error } => {
                let path = self.path_of(&target);
                self.missed.extend((!keeps_nothing(&path)).then_some((path, error)));
            }
            FileAction::Describe { target, digest } => {
                self.file_at(&target).into_iter().for_each(|file| self.receive_about(file, digest));
            }
            FileAction::Learn { digest } => self.receive(digest),

            FileAction::MapShared { span, descriptor, offset } => {
                self.unmap(span);
                self.mapped_files.extend((!span.is_empty()).then(|| span.range()));
                let file = self.file_behind(descriptor);
                if let Some(file) = file.filter(|_| self.description(descriptor).is_writable) {
                    let shift = offset.wrapping_sub(span.start.0);
                    self.map(span, SharedFileMapping { file, shift, is_writable: false });
                }
            }
            FileAction::Protect { span, is_writable } => self.protect(span, is_writable),
            FileAction::Remap { old, new } => {
                let parts = self.views_in(Span::new(old.start, old.length.max(1)));
                [old, new].into_iter().for_each(|span| self.unmap(span));
                if let Some(&(_, view)) = parts.first().filter(|it| it.0.start == old.start) {
                    let shift = view.shift.wrapping_add(old.start - new.start);
                    self.map(new, SharedFileMapping { shift, is_writable: false, ..view });
                }
                for (part, view) in parts.into_iter().filter(|_| !old.is_empty()) {
                    let moved = Span::new(new.start + (part.start - old.start), part.length);
                    self.protect(moved.intersection(new), view.is_writable);
                }
            }
            FileAction::Unmap(span) => self.unmap(span),
            FileAction::Import { span, spooled_at, digest } => {
                if self.mapped_files.contains(&span.start) {
                    self.receive((span.start, digest));
                }
                for (part, view) in self.views_in(span) {
                    let spooled_at = spooled_at + (part.start - span.start);
                    self.change(FileChange::Import { span: part, view, spooled_at });
                }
            }
        }
    }

    fn own(&mut self) -> &mut ProcessFiles {
        let first =
            || ProcessFiles { folder: self.start_folder.clone(), ..ProcessFiles::default() };
        self.processes.entry(self.process).or_insert_with(first)
    }

    fn inherit(&mut self, parent: ThreadId, child: ThreadId) {
        self.process = parent;
        let copy = self.own().clone();
        self.processes.insert(child, copy);
    }

    fn receive(&mut self, what: impl std::hash::Hash) {
        self.files.received = self.files.received.wrapping_add(fingerprint(what));
    }

    fn receive_from(&mut self, path: &Path, what: impl std::hash::Hash) {
        self.receive(fingerprint((path.strip_prefix(&self.start_folder).unwrap_or(path), what)));
    }

    /// What the run has changed is its own doing.
    fn receive_about(&mut self, file: WrittenFileIndex, what: impl std::hash::Hash) {
        let WrittenFile { path, is_changed, .. } = &self.files.list[file];
        if !is_changed {
            self.receive_from(&path.clone(), what);
        }
    }

    fn change(&mut self, change: FileChange) {
        self.files.changes.push((self.position, change));
    }

    fn change_file(&mut self, file: WrittenFileIndex, change: FileChange) {
        self.collect_stores(|_, view| view.file == file && view.is_writable);
        self.files.list[file].is_changed = true;
        self.change(change);
    }

    fn truncate(&mut self, file: WrittenFileIndex, length: u64) {
        if !self.files.list[file].is_sequential {
            self.change_file(file, FileChange::Truncate { file, length });
        }
    }

    fn copy(&mut self, from: DescriptorOffset, to: DescriptorOffset, length: Option<u64>) {
        let (source, offset) = self.pass(from, length.unwrap_or(0));
        let from = match source {
            Object::File(file) => Some((file, offset)),
            Object::Channel { .. } => None,
        };
        self.collect_stores(|_, view| view.is_writable && from.is_some_and(|it| it.0 == view.file));
        let original = from.map(|(file, _)| &self.files.list[file]).filter(|it| !it.is_changed);
        let length = length.or(original.and_then(|file| Some(file.original?.0)));
        if let Some((file, offset)) = self.pass_writing(to, false, length.unwrap_or(0)) {
            let change = match length {
                Some(length) => FileChange::Copy { file, offset, from, length },
                None => FileChange::Rearrange { file, call: "FICLONE" },
            };
            self.change_file(file, change);
        }
    }
}

/// Descriptors.
impl FileCallFollower {
    fn add_file(&mut self, path: PathBuf) -> WrittenFileIndex {
        let is_sequential = path.starts_with("/dev") && !path.starts_with("/dev/shm");
        self.files.list.push(WrittenFile { path, is_sequential, ..WrittenFile::default() });
        self.files.list.len() - 1
    }

    fn add_description(&mut self, object: Object, flags: i32) -> usize {
        let appends = flags & libc::O_APPEND != 0;
        let is_writable = flags & libc::O_ACCMODE != libc::O_RDONLY;
        self.descriptions.push(OpenFileState { object, offset: 0, appends, is_writable });
        self.descriptions.len() - 1
    }

    fn add_descriptor(&mut self, descriptor: i32, object: Object, flags: i32) {
        let description = self.add_description(object, flags);
        self.own().descriptors.insert(descriptor, description);
    }

    fn description_index(&mut self, descriptor: i32) -> usize {
        let own = self.own().descriptors.get(&descriptor).copied();
        own.or_else(|| self.inherited.get(&descriptor).copied()).unwrap_or_else(|| {
            let file = self.file_named(format!("/dev/fd/{descriptor}").into());
            let description = self.add_description(Object::File(file), libc::O_RDWR);
            *self.inherited.entry(descriptor).or_insert(description)
        })
    }

    fn description(&mut self, descriptor: i32) -> &mut OpenFileState {
        let index = self.description_index(descriptor);
        &mut self.descriptions[index]
    }

    fn file_behind(&mut self, descriptor: i32) -> Option<WrittenFileIndex> {
        match self.description(descriptor).object {
            Object::File(file) => Some(file),
            Object::Channel { .. } => None,
        }
    }

    /// Moves past some bytes, and says where they are.
    fn pass(&mut self, (descriptor, given): DescriptorOffset, length: u64) -> (Object, u64) {
        let description = self.description(descriptor);
        let offset = given.unwrap_or(description.offset);
        if given.is_none() {
            description.offset = offset.saturating_add(length);
        }
        (description.object, offset)
    }

    fn pass_writing(
        &mut self,
        to: DescriptorOffset,
        appends: bool,
        length: u64,
    ) -> Option<(WrittenFileIndex, Option<u64>)> {
        let (Object::File(file), offset) = self.pass(to, length) else { return None };
        let appends =
            appends || self.description(to.0).appends || self.files.list[file].is_sequential;
        Some((file, (!appends).then_some(offset)))
    }

    fn open(&mut self, target: &PathArgument, known_flags: Option<i32>, descriptor: i32) {
        // Without its flags, appending loses none of the bytes.
        let flags = known_flags.unwrap_or(libc::O_RDWR | libc::O_APPEND);
        let (path, has) = (self.path_of(target), |wanted| flags & wanted == wanted);
        let is_new =
            has(libc::O_CREAT | libc::O_EXCL) || self.files.names.get(&path) == Some(&None);
        let object = match descriptor_named(&path) {
            Some(original) => self.description(original).object,
            None if keeps_nothing(&path) => Object::Channel { is_internal: true },
            None if has(libc::O_TMPFILE) => Object::File(self.add_file(path)),
            None => {
                if is_new {
                    self.files.names.remove(&path);
                }
                Object::File(self.file_named(path))
            }
        };
        if let Object::File(file) = object {
            self.files.list[file].was_exclusive |= has(libc::O_CREAT | libc::O_EXCL);
            if is_new && has(libc::O_CREAT) || has(libc::O_TRUNC) || has(libc::O_TMPFILE) {
                self.truncate(file, 0);
            }
        }
        self.add_descriptor(descriptor, object, flags);
    }
}

/// Paths. Symbolic links are not known, so a file that is opened by two paths counts as two.
impl FileCallFollower {
    fn path_of(&mut self, target: &PathArgument) -> PathBuf {
        let given = Path::new(OsStr::from_bytes(&target.path));
        let mut path = match target.descriptor {
            _ if given.is_absolute() => PathBuf::new(),
            libc::AT_FDCWD => self.own().folder.clone(),
            folder => {
                let folder = self.file_behind(folder);
                folder.map_or("/proc".into(), |folder| self.files.list[folder].path.clone())
            }
        };
        for component in given.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = path.pop(),
                other => path.push(other),
            }
        }
        path
    }

    fn file_named(&mut self, path: PathBuf) -> WrittenFileIndex {
        self.files.names.get(&path).copied().flatten().unwrap_or_else(|| {
            let file = self.add_file(path.clone());
            self.files.names.insert(path, Some(file));
            file
        })
    }

    fn file_at(&mut self, target: &PathArgument) -> Option<WrittenFileIndex> {
        if target.path.is_empty() && target.descriptor != libc::AT_FDCWD {
            return self.file_behind(target.descriptor);
        }
        let path = self.path_of(target);
        match descriptor_named(&path) {
            Some(descriptor) => self.file_behind(descriptor),
            None => (!keeps_nothing(&path)).then(|| self.file_named(path)),
        }
    }

    /// Removes the files at and under a path, and returns them with their paths from there.
    fn take_tree(&mut self, root: &Path) -> Vec<(PathBuf, WrittenFileIndex)> {
        let paths = self.files.names.range(root.to_owned()..).map(|(path, _)| path);
        let paths = Vec::from_iter(paths.take_while(|path| path.starts_with(root)).cloned());
        let take = |path: PathBuf| {
            let file = self.files.names.remove(&path).flatten()?;
            Some((path.strip_prefix(root).ok()?.to_owned(), file))
        };
        paths.into_iter().filter_map(take).collect()
    }

    fn put_tree(&mut self, root: &Path, files: Vec<(PathBuf, WrittenFileIndex)>) {
        let whole = |rest: PathBuf| PathBuf::from_iter(root.components().chain(rest.components()));
        self.files.names.extend(files.into_iter().map(|(rest, file)| (whole(rest), Some(file))));
    }
}

fn descriptor_named(path: &Path) -> Option<i32> {
    let text = path.to_str()?;
    let standard = ["/dev/stdin", "/dev/stdout", "/dev/stderr"].iter().position(|it| *it == text);
    let lists = ["/dev/fd/", "/proc/self/fd/", "/proc/thread-self/fd/"];
    let listed = lists.iter().find_map(|list| text.strip_prefix(list)?.parse().ok());
    listed.or(standard.map(|number| number as i32))
}

fn keeps_nothing(path: &Path) -> bool {
    let roots = ["/proc", "/sys", "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];
    roots.iter().any(|root| path.starts_with(root))
}

/// Shared mappings. No event tells of a store, so the stores are collected whenever their order
/// with something else could matter.
impl FileCallFollower {
    fn views_in(&self, span: Span) -> Vec<(Span, SharedFileMapping)> {
        let Some(views) = self.views.get(&self.position.image) else { return Vec::new() };
        let parts = views
            .overlapping(span.range())
            .map(|(range, view)| (Span::between(range.start, range.end).intersection(span), *view));
        parts.filter(|(part, _)| !part.is_empty()).collect()
    }

    /// From all of the image's views, if any of them `is_affected`.
    fn collect_stores(&mut self, is_affected: impl Fn(Span, &SharedFileMapping) -> bool) {
        let Some(views) = self.views.get(&self.position.image) else { return };
        if views
            .iter()
            .any(|(range, view)| is_affected(Span::between(range.start, range.end), view))
        {
            self.collect_all_stores();
        }
    }

    fn collect_all_stores(&mut self) {
        if self.collected.insert(self.position.image, self.position) != Some(self.position) {
            let mut views = self.views_in(Span::new(Address(0), u64::MAX));
            views.retain(|(_, view)| view.is_writable);
            self.change(FileChange::Stores(views));
        }
    }

    fn map(&mut self, span: Span, view: SharedFileMapping) {
        if !span.is_empty() {
            self.views.entry(self.position.image).or_default().insert(span.range(), view);
            self.change(FileChange::Map { span, view });
        }
    }

    fn protect(&mut self, span: Span, is_writable: bool) {
        for (part, view) in self.views_in(span) {
            // The first collection finds nothing, but has the replay begin to notice stores.
            let is_first = is_writable && !self.collected.contains_key(&self.position.image);
            if is_first || view.is_writable && !is_writable {
                self.collect_all_stores();
            }
            let views = self.views.entry(self.position.image).or_default();
            views.insert(part.range(), SharedFileMapping { is_writable, ..view });
        }
    }

    /// To a mapped file, this is a copy by the kernel.
    fn read_unseen(&mut self, from: DescriptorOffset, to: Option<Address>, length: u64) {
        let (source, start) = self.pass(from, length);
        self.files.has_unseen_input = true;
        let everywhere = Span::new(Address(0), u64::MAX);
        for (part, SharedFileMapping { file, shift, is_writable }) in
            self.views_in(to.map_or(everywhere, |to| Span::new(to, length)))
        {
            let change = match (to, source) {
                _ if !is_writable => continue,
                (Some(to), Object::File(source)) => FileChange::Copy {
                    file,
                    offset: Some(part.start.0.wrapping_add(shift)),
                    from: Some((source, start.saturating_add(part.start - to))),
                    length: part.length,
                },
                _ => FileChange::Rearrange { file, call: "a read into its mapping" },
            };
            self.change_file(file, change);
        }
    }

    fn unmap(&mut self, span: Span) {
        self.collect_stores(|mapped, view| view.is_writable && mapped.overlaps(span));
        if let Some(views) = self.views.get_mut(&self.position.image).filter(|_| !span.is_empty()) {
            views.remove(span.range());
        }
    }
}
