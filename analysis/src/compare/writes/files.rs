//! Follows descriptors, paths and mappings through a run's calls, to learn what was done to each
//! file, and under which names the files were left. It needs no replay, and knows no bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rangemap::{RangeMap, RangeSet};
use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::Buffer;
use ttd_trace_format::{Address, ImageId, Position, Span, ThreadId};

use super::calls::{Action, Call, Cursor, Target};
use crate::fingerprint;

/// An index into [`Files::list`].
pub type FileIndex = usize;

#[derive(Default)]
pub struct File {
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
pub struct View {
    pub file: FileIndex,
    /// An address and this, wrapping, make an offset.
    pub shift: u64,
    is_writable: bool,
}

/// `None` for an offset stands for the file's end.
pub enum Change {
    Write {
        file: FileIndex,
        offset: Option<u64>,
        buffer: Buffer,
        length: u64,
    },
    /// From a file at an offset, or else from a pipe or a socket.
    Copy {
        file: FileIndex,
        offset: Option<u64>,
        from: Option<(FileIndex, u64)>,
        length: u64,
    },
    Rearrange {
        file: FileIndex,
        call: &'static str,
    },
    Truncate {
        file: FileIndex,
        length: u64,
    },
    Allocate {
        file: FileIndex,
        range: Range<u64>,
        zeroes: bool,
        extends: bool,
    },
    Map {
        span: Span,
        view: View,
    },
    Import {
        span: Span,
        view: View,
        spooled_at: u64,
    },
    /// What the image has stored through these views since the last such change.
    Stores(Vec<(Span, View)>),
    Fork {
        parent: ImageId,
        child: ImageId,
    },
}

#[derive(Default)]
pub struct Files {
    pub list: Vec<File>,
    pub changes: Vec<(Position, Change)>,
    /// `None` for a path that is known to lead nowhere.
    pub names: BTreeMap<PathBuf, Option<FileIndex>>,
    /// A digest of all that the run learnt from outside itself by reading and by looking up paths.
    pub received: u64,
    /// It also read something that the digest lacks.
    pub has_unseen_input: bool,
}

#[derive(Clone, Copy)]
enum Object {
    File(FileIndex),
    /// A pipe or a socket; or something that keeps nothing, such as `/dev/null`.
    Channel {
        is_internal: bool,
    },
}

/// An open file, which several descriptors may share.
struct Description {
    object: Object,
    offset: u64,
    appends: bool,
    is_writable: bool,
}

#[derive(Clone, Default)]
struct Process {
    folder: PathBuf,
    /// Indexes into [`Follower::descriptions`].
    descriptors: FxHashMap<i32, usize>,
}

#[derive(Default)]
struct Follower {
    files: Files,
    descriptions: Vec<Description>,
    /// What the run was started with.
    inherited: FxHashMap<i32, usize>,
    start_folder: PathBuf,
    processes: FxHashMap<ThreadId, Process>,
    forked: FxHashSet<ImageId>,
    views: FxHashMap<ImageId, RangeMap<Address, View>>,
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

impl Files {
    pub fn follow(calls: Vec<Call>, folder: &Path) -> Self {
        let mut follower = Follower { start_folder: folder.into(), ..Follower::default() };
        for Call { position, process, action, .. } in calls {
            (follower.position, follower.process) = (position, process);
            follower.follow(action);
        }
        // A name that the run went on to use may be one that it made up.
        for (path, error) in std::mem::take(&mut follower.missed) {
            let is_made = |file: &Option<_>| {
                file.is_none_or(|it: FileIndex| follower.files.list[it].is_changed)
            };
            if !follower.files.names.get(&path).is_some_and(is_made) {
                follower.receive_from(&path, error);
            }
        }
        follower.files
    }
}

impl Follower {
    fn follow(&mut self, action: Action) {
        match action {
            Action::Fork { parent, child } if self.forked.insert(child.0) => {
                self.inherit(parent.1, child.1);
                if let Some(views) = self.views.get(&parent.0).cloned() {
                    self.position.image = parent.0;
                    self.collect_stores(|_, view| view.is_writable);
                    self.change(Change::Fork { parent: parent.0, child: child.0 });
                    self.views.insert(child.0, views);
                    let collected = self.collected.get(&parent.0).copied();
                    self.collected.extend(collected.map(|at| (child.0, at)));
                }
            }
            Action::Fork { .. } => {}
            Action::Vfork { child } => self.inherit(self.process, child),
            Action::End => self.collect_stores(|_, view| view.is_writable),

            Action::Open { target, flags, descriptor } => self.open(&target, flags, descriptor),
            Action::OpenChannel { descriptor, is_internal } => {
                self.add_descriptor(descriptor, Object::Channel { is_internal }, 0);
            }
            Action::OpenUnnamed { descriptor } => {
                let file = self.add_file("a file with no name".into());
                self.truncate(file, 0);
                self.add_descriptor(descriptor, Object::File(file), libc::O_RDWR);
            }
            Action::Duplicate { from, to } => {
                let description = self.description_index(from);
                self.own().descriptors.insert(to, description);
            }
            Action::Close(range) if range.start() == range.end() => {
                self.own().descriptors.remove(&(*range.start() as i32));
            }
            Action::Close(range) => {
                self.own().descriptors.retain(|&it, _| !range.contains(&(it as u32)))
            }
            Action::SetAppending { descriptor, appends } => {
                self.description(descriptor).appends = appends;
            }
            Action::Seek { descriptor, offset } => self.description(descriptor).offset = offset,

            Action::Read { from, length, digest } => {
                let (object, offset) = self.pass(from, length);
                match object {
                    Object::File(file) => self.receive_about(file, (digest, offset)),
                    Object::Channel { is_internal: false } => self.receive((digest, offset)),
                    Object::Channel { is_internal: true } => {}
                }
            }
            Action::ReadUnseen { from, to, length } => self.read_unseen(from, to, length),
            Action::Write { to, appends, buffer, length } => {
                if let Some((file, offset)) = self.pass_writing(to, appends, length) {
                    self.change_file(file, Change::Write { file, offset, buffer, length });
                }
            }
            Action::Copy { from, to, length } => self.copy(from, to, length),
            Action::Rearrange { descriptor, call } => {
                if let Some(file) = self.file_behind(descriptor) {
                    self.change_file(file, Change::Rearrange { file, call });
                }
            }
            Action::Truncate { target, length } => {
                self.file_at(&target).into_iter().for_each(|file| self.truncate(file, length));
            }
            Action::Allocate { descriptor, range, zeroes, extends } => {
                if let Some(file) = self.file_behind(descriptor) {
                    self.change_file(file, Change::Allocate { file, range, zeroes, extends });
                }
            }

            Action::Rename { from, to, exchanges } => {
                let [from, to] = [from, to].map(|target| self.path_of(&target));
                let (moved, replaced) = (self.take_tree(&from), self.take_tree(&to));
                if exchanges {
                    self.put_tree(&from, replaced);
                } else {
                    self.files.names.insert(from, None);
                }
                self.put_tree(&to, moved);
            }
            Action::Link { from, to } => {
                let (file, path) = (self.file_at(&from), self.path_of(&to));
                self.files.names.insert(path, file);
            }
            Action::Unlink(target) => {
                let path = self.path_of(&target);
                self.files.names.insert(path, None);
            }
            Action::ChangeFolder(target) => self.own().folder = self.path_of(&target),
            Action::Stat { target, size, version, access } => {
                // How long a log is says nothing about the program.
                let is_stream = target.path.is_empty() && (1..=2).contains(&target.descriptor);
                if let Some(index) = self.file_at(&target).filter(|_| !is_stream) {
                    let (file, original) =
                        (&mut self.files.list[index], version.map(|it| (size, it)));
                    file.original = file.original.or(original.filter(|_| !file.is_changed));
                    self.receive_about(index, (access, version.map(|_| size)));
                }
            }
            Action::Miss { target, error } => {
                let path = self.path_of(&target);
                self.missed.extend((!keeps_nothing(&path)).then_some((path, error)));
            }
            Action::Describe { target, digest } => {
                self.file_at(&target).into_iter().for_each(|file| self.receive_about(file, digest));
            }
            Action::Learn { digest } => self.receive(digest),

            Action::MapShared { span, descriptor, offset } => {
                self.unmap(span);
                self.mapped_files.extend((!span.is_empty()).then(|| span.range()));
                let file = self.file_behind(descriptor);
                if let Some(file) = file.filter(|_| self.description(descriptor).is_writable) {
                    let shift = offset.wrapping_sub(span.start.0);
                    self.map(span, View { file, shift, is_writable: false });
                }
            }
            Action::Protect { span, is_writable } => self.protect(span, is_writable),
            Action::Remap { old, new } => {
                let parts = self.views_in(Span::new(old.start, old.length.max(1)));
                [old, new].into_iter().for_each(|span| self.unmap(span));
                if let Some(&(_, view)) = parts.first().filter(|it| it.0.start == old.start) {
                    let shift = view.shift.wrapping_add(old.start - new.start);
                    self.map(new, View { shift, is_writable: false, ..view });
                }
                for (part, view) in parts.into_iter().filter(|_| !old.is_empty()) {
                    let moved = Span::new(new.start + (part.start - old.start), part.length);
                    self.protect(moved.intersection(new), view.is_writable);
                }
            }
            Action::Unmap(span) => self.unmap(span),
            Action::Import { span, spooled_at, digest } => {
                if self.mapped_files.contains(&span.start) {
                    self.receive((span.start, digest));
                }
                for (part, view) in self.views_in(span) {
                    let spooled_at = spooled_at + (part.start - span.start);
                    self.change(Change::Import { span: part, view, spooled_at });
                }
            }
        }
    }

    fn own(&mut self) -> &mut Process {
        let first = || Process { folder: self.start_folder.clone(), ..Process::default() };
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
    fn receive_about(&mut self, file: FileIndex, what: impl std::hash::Hash) {
        let File { path, is_changed, .. } = &self.files.list[file];
        if !is_changed {
            self.receive_from(&path.clone(), what);
        }
    }

    fn change(&mut self, change: Change) {
        self.files.changes.push((self.position, change));
    }

    fn change_file(&mut self, file: FileIndex, change: Change) {
        self.collect_stores(|_, view| view.file == file && view.is_writable);
        self.files.list[file].is_changed = true;
        self.change(change);
    }

    fn truncate(&mut self, file: FileIndex, length: u64) {
        if !self.files.list[file].is_sequential {
            self.change_file(file, Change::Truncate { file, length });
        }
    }

    fn copy(&mut self, from: Cursor, to: Cursor, length: Option<u64>) {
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
                Some(length) => Change::Copy { file, offset, from, length },
                None => Change::Rearrange { file, call: "FICLONE" },
            };
            self.change_file(file, change);
        }
    }
}

/// Descriptors.
impl Follower {
    fn add_file(&mut self, path: PathBuf) -> FileIndex {
        let is_sequential = path.starts_with("/dev") && !path.starts_with("/dev/shm");
        self.files.list.push(File { path, is_sequential, ..File::default() });
        self.files.list.len() - 1
    }

    fn add_description(&mut self, object: Object, flags: i32) -> usize {
        let appends = flags & libc::O_APPEND != 0;
        let is_writable = flags & libc::O_ACCMODE != libc::O_RDONLY;
        self.descriptions.push(Description { object, offset: 0, appends, is_writable });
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

    fn description(&mut self, descriptor: i32) -> &mut Description {
        let index = self.description_index(descriptor);
        &mut self.descriptions[index]
    }

    fn file_behind(&mut self, descriptor: i32) -> Option<FileIndex> {
        match self.description(descriptor).object {
            Object::File(file) => Some(file),
            Object::Channel { .. } => None,
        }
    }

    /// Moves past some bytes, and says where they are.
    fn pass(&mut self, (descriptor, given): Cursor, length: u64) -> (Object, u64) {
        let description = self.description(descriptor);
        let offset = given.unwrap_or(description.offset);
        if given.is_none() {
            description.offset = offset.saturating_add(length);
        }
        (description.object, offset)
    }

    fn pass_writing(
        &mut self,
        to: Cursor,
        appends: bool,
        length: u64,
    ) -> Option<(FileIndex, Option<u64>)> {
        let (Object::File(file), offset) = self.pass(to, length) else { return None };
        let appends =
            appends || self.description(to.0).appends || self.files.list[file].is_sequential;
        Some((file, (!appends).then_some(offset)))
    }

    fn open(&mut self, target: &Target, known_flags: Option<i32>, descriptor: i32) {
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
impl Follower {
    fn path_of(&mut self, target: &Target) -> PathBuf {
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

    fn file_named(&mut self, path: PathBuf) -> FileIndex {
        self.files.names.get(&path).copied().flatten().unwrap_or_else(|| {
            let file = self.add_file(path.clone());
            self.files.names.insert(path, Some(file));
            file
        })
    }

    fn file_at(&mut self, target: &Target) -> Option<FileIndex> {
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
    fn take_tree(&mut self, root: &Path) -> Vec<(PathBuf, FileIndex)> {
        let paths = self.files.names.range(root.to_owned()..).map(|(path, _)| path);
        let paths = Vec::from_iter(paths.take_while(|path| path.starts_with(root)).cloned());
        let take = |path: PathBuf| {
            let file = self.files.names.remove(&path).flatten()?;
            Some((path.strip_prefix(root).ok()?.to_owned(), file))
        };
        paths.into_iter().filter_map(take).collect()
    }

    fn put_tree(&mut self, root: &Path, files: Vec<(PathBuf, FileIndex)>) {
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
impl Follower {
    fn views_in(&self, span: Span) -> Vec<(Span, View)> {
        let Some(views) = self.views.get(&self.position.image) else { return Vec::new() };
        let parts = views
            .overlapping(span.range())
            .map(|(range, view)| (Span::between(range.start, range.end).intersection(span), *view));
        parts.filter(|(part, _)| !part.is_empty()).collect()
    }

    /// From all of the image's views, if any of them `is_affected`.
    fn collect_stores(&mut self, is_affected: impl Fn(Span, &View) -> bool) {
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
            self.change(Change::Stores(views));
        }
    }

    fn map(&mut self, span: Span, view: View) {
        if !span.is_empty() {
            self.views.entry(self.position.image).or_default().insert(span.range(), view);
            self.change(Change::Map { span, view });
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
            views.insert(part.range(), View { is_writable, ..view });
        }
    }

    /// To a mapped file, this is a copy by the kernel.
    fn read_unseen(&mut self, from: Cursor, to: Option<Address>, length: u64) {
        let (source, start) = self.pass(from, length);
        self.files.has_unseen_input = true;
        let everywhere = Span::new(Address(0), u64::MAX);
        for (part, View { file, shift, is_writable }) in
            self.views_in(to.map_or(everywhere, |to| Span::new(to, length)))
        {
            let change = match (to, source) {
                _ if !is_writable => continue,
                (Some(to), Object::File(source)) => Change::Copy {
                    file,
                    offset: Some(part.start.0.wrapping_add(shift)),
                    from: Some((source, start.saturating_add(part.start - to))),
                    length: part.length,
                },
                _ => Change::Rearrange { file, call: "a read into its mapping" },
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
