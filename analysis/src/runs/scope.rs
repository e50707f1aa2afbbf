//! Which images of two runs are compared, and which with which.
//!
//! Processes pair by how they were created: under paired parents, by program, arguments, creating
//! thread and order. So a compiler that ran in only one of two `cargo test`s shifts nothing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashMap;
use ttd_replayer::recording::{Process, Provenance, Recording};
use ttd_replayer::session::{ImageReplay, Session, SessionOptions};
use ttd_trace_format::{Image, ImageId, Origin};

use crate::runs::progress::Progress;
use crate::runs::thread_names::{ThreadName, ThreadNames};
use crate::{Error, fingerprint};

/// What an image is called in both runs of a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ImageRole {
    /// This image of the failing run, or its counterpart.
    Failing(ImageId),
    OnlyPassing(ImageId),
}

#[derive(Clone)]
pub struct RunScope {
    pub recording: Recording,
    /// The image that the report is about.
    pub focus: ImageId,
    pub images: BTreeMap<ImageId, ImageRole>,
    /// The user chose the process.
    pub was_named: bool,
    is_wide: bool,
}

impl RunScope {
    /// Just the process that the user named. Otherwise the default one with its forks and the
    /// user's programs that they start; and if that one did not fail, all the user's programs.
    pub fn of_failing(recording: &Recording, wanted: Option<&str>) -> Result<Self, Error> {
        let focus = recording.choose_image(wanted)?;
        let mut images = BTreeSet::from([focus]);
        if wanted.is_none() {
            images.extend(family(recording, executed_ancestor(recording, focus)));
            let provenance = recording.provenance(focus);
            if provenance > Provenance::System && !recording.image_failed(focus) {
                let all = recording.run().images.keys().copied();
                images.extend(all.filter(|&image| recording.provenance(image) == provenance));
            }
        }
        let images = images.into_iter().map(|image| (image, ImageRole::Failing(image))).collect();
        let (recording, was_named) = (recording.clone(), wanted.is_some());
        Ok(Self { recording, focus, images, was_named, is_wide: false })
    }

    /// The images of the user's programs that it lacks, unless the user chose the process.
    pub fn left_out(&self) -> Vec<ImageId> {
        let least = self.recording.provenance(self.focus).max(Provenance::Unknown);
        let others = self.recording.run().images.keys().filter(|it| !self.images.contains_key(it));
        others
            .copied()
            .filter(|&it| !self.was_named && self.recording.provenance(it) >= least)
            .collect()
    }

    /// With those, in its counterparts too.
    pub fn widened(mut self) -> Self {
        self.images
            .extend(self.left_out().into_iter().map(|image| (image, ImageRole::Failing(image))));
        Self { is_wide: true, ..self }
    }

    /// How many ticks there are to walk.
    pub fn length(&self) -> u64 {
        let images = self.images.keys().filter_map(|&image| self.recording.image(image).ok());
        images.map(|image| image.end_tick() - image.first_tick()).sum()
    }

    /// A session on the focus, which ends its work when `progress` is cancelled.
    pub fn session(&self, progress: &Progress) -> Result<Session, Error> {
        let mut session = Session::open(&self.recording, self.focus, &SessionOptions::default())?;
        progress.cancel_with(&mut session);
        Ok(session)
    }

    /// The same with no cursor.
    pub fn replay(&self, progress: &Progress) -> Result<ImageReplay, Error> {
        let options = SessionOptions::default();
        let mut replay = ImageReplay::open(&self.recording, self.focus, &options)?;
        replay.on_progress(Some(progress.callback()));
        Ok(replay)
    }

    /// The same part of another run.
    pub fn counterpart(&self, other: &Recording) -> Result<Self, Error> {
        let failing = &self.recording;
        let anchor = executed_ancestor(failing, self.focus);
        let name = failing.program_name(anchor);
        let trees = [ProcessTree::new(failing), ProcessTree::new(other)];
        let by_name = other.choose_image(Some(&name)).ok();
        let default = other.choose_image(None)?;
        let mut pairs = pair_subtrees(&trees, [0, 0])?;
        let is_users = |run: &Recording, image| run.provenance(image) > Provenance::System;
        let is_plausible = |image: &ImageId| {
            other.program_name(*image) == name
                || by_name.is_none() && is_users(failing, anchor) == is_users(other, *image)
        };
        let other_anchor = match pairs.get(&anchor).copied().filter(is_plausible) {
            Some(image) => image,
            // The two were started in different ways, say one by cargo and one by hand.
            None => {
                let image = executed_ancestor(other, by_name.unwrap_or(default));
                pairs = pair_subtrees(&trees, [trees[0].owner(anchor), trees[1].owner(image)])?;
                pairs.retain(|_, paired| *paired != image);
                pairs.insert(anchor, image);
                image
            }
        };
        let paired = self.images.iter().filter_map(|(id, role)| Some((*pairs.get(id)?, *role)));
        let mut images: BTreeMap<ImageId, ImageRole> = paired.collect();
        if !self.was_named {
            for image in family(other, other_anchor) {
                images.entry(image).or_insert(ImageRole::OnlyPassing(image));
            }
        } else if images.is_empty() {
            return Err(Error::Incomparable(format!(
                "{} never created that process; leave out --process to see why",
                other.name()
            )));
        }
        let focus = pairs.get(&self.focus).copied().unwrap_or(other_anchor);
        let mut scope = Self { recording: other.clone(), focus, images, ..*self };
        if self.is_wide {
            scope
                .images
                .extend(scope.left_out().into_iter().map(|it| (it, ImageRole::OnlyPassing(it))));
        }
        Ok(scope)
    }
}

/// The image itself, or the one that it was ultimately forked from.
fn executed_ancestor(recording: &Recording, image: ImageId) -> ImageId {
    recording.run().lineage(image).first().map_or(image, |first| first.id())
}

/// An image, and those of its descendants that run the same program or another of the user's.
fn family(recording: &Recording, root: ImageId) -> Vec<ImageId> {
    let least = recording.provenance(root).max(Provenance::Unknown);
    let name = recording.program_name(root);
    let mut descendants = BTreeSet::from([root]);
    for (&id, image) in recording.run().images.range(root..) {
        if image.start.origin.creator().is_some_and(|at| descendants.contains(&at.image)) {
            descendants.insert(id);
        }
    }
    let belongs = |&image: &ImageId| {
        recording.program_name(image) == name || recording.provenance(image) >= least
    };
    descendants.into_iter().filter(belongs).collect()
}

struct ProcessTree<'a> {
    recording: &'a Recording,
    processes: Vec<Process>,
}

/// What can be said of a process without naming an id.
struct Features<'a> {
    name: String,
    arguments: &'a [Vec<u8>],
    creator: ThreadName,
    kind: (bool, Provenance),
}

impl<'a> ProcessTree<'a> {
    fn new(recording: &'a Recording) -> Self {
        Self { recording, processes: recording.processes() }
    }

    fn owner(&self, image: ImageId) -> usize {
        self.processes.iter().position(|process| process.images.contains(&image)).unwrap_or(0)
    }

    fn is_fork(&self, image: ImageId) -> bool {
        let is_fork = |image: &Image| matches!(image.start.origin, Origin::Fork(_));
        self.recording.image(image).is_ok_and(is_fork)
    }

    fn children(&self, parent: usize) -> Result<Vec<(usize, Features<'a>)>, Error> {
        let Process { children, images, pid, .. } = &self.processes[parent];
        let mut children = children.clone();
        // Processes start in parallel, so their numbers need not follow their parent's calls.
        children.sort_by_key(|&child| self.processes[child].creator.map(|at| (at.image, at.tick)));
        let creator = |child: usize| self.processes[child].creator.map_or(*pid, |at| at.thread);
        let mut thread_names = ThreadNames::default();
        if children.iter().any(|&child| creator(child) != *pid) {
            for &image in images {
                self.recording.scan_events(self.recording.image(image)?, |event, effects| {
                    thread_names.follow(event, effects);
                    true
                })?;
            }
        }
        let describe = |child: usize| {
            let image = self.recording.main_image(&self.processes[child]);
            let features = Features {
                name: self.recording.program_name(image),
                arguments: &self.recording.image(image)?.start.arguments,
                creator: thread_names.of(creator(child)),
                kind: (self.is_fork(image), self.recording.provenance(image)),
            };
            Ok((child, features))
        };
        children.into_iter().map(describe).collect()
    }
}

/// From the first run's images to the second's, for two processes and their descendants.
fn pair_subtrees(
    trees: &[ProcessTree<'_>; 2],
    roots: [usize; 2],
) -> Result<BTreeMap<ImageId, ImageId>, Error> {
    const LIKENESSES: [fn(&Features<'_>) -> u64; 6] = [
        |it| fingerprint((it.kind, &it.name, it.arguments, it.creator)),
        |it| fingerprint((it.kind, &it.name, it.arguments)),
        |it| fingerprint((it.kind, &it.name, it.creator)),
        |it| fingerprint((it.kind, &it.name)),
        |it| fingerprint((it.kind, it.creator)),
        |it| fingerprint(it.kind),
    ];
    let mut images = BTreeMap::new();
    let mut pending = vec![roots];
    while let Some([left, right]) = pending.pop() {
        images.extend(pair_images(trees, [left, right]));
        let (mut lefts, mut rights) = (trees[0].children(left)?, trees[1].children(right)?);
        for likeness in LIKENESSES {
            let mut waiting: FxHashMap<u64, VecDeque<usize>> = FxHashMap::default();
            for (child, features) in &rights {
                waiting.entry(likeness(features)).or_default().push_back(*child);
            }
            let mut taken = BTreeSet::new();
            lefts.retain(|(child, features)| {
                let partner = waiting.get_mut(&likeness(features)).and_then(VecDeque::pop_front);
                pending.extend(partner.map(|partner| [*child, partner]));
                taken.extend(partner);
                partner.is_none()
            });
            rights.retain(|(child, _)| !taken.contains(child));
        }
    }
    Ok(images)
}

/// The main images of two processes pair, and the others by program.
fn pair_images(trees: &[ProcessTree<'_>; 2], processes: [usize; 2]) -> Vec<(ImageId, ImageId)> {
    let [(left_main, lefts), (right_main, mut rights)] = [0, 1].map(|side| {
        let (tree, process) = (&trees[side], &trees[side].processes[processes[side]]);
        let main = tree.recording.main_image(process);
        let others = process.images.iter().filter(|&&image| image != main);
        let name = |image| (!tree.is_fork(image)).then(|| tree.recording.program_name(image));
        (main, others.map(|&image| (image, name(image))).collect::<Vec<_>>())
    });
    let others = lefts.into_iter().filter_map(|(image, name)| {
        let at = rights.iter().position(|(_, other)| *other == name)?;
        Some((image, rights.remove(at).0))
    });
    others.chain([(left_main, right_main)]).collect()
}
