//! Changing the scratch copy from one snapshot to another, so that a build redoes only what it
//! must, and yet never keeps what it should redo.
//!
//! Only files that differ are written, each with the time now. Makefiles seldom list every header
//! and never list themselves, so whatever includes a changed file is touched too, and a changed
//! makefile or a removed source starts the copy afresh. So does a build that was cut short.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::recipe::MAKEFILES;
use crate::error::{Attempt, Result};
use crate::rules::{is_cache, is_compiled};
use crate::store::Store;
use crate::tree::{Digest, RelativePath, Tree, TreeEntry};
use crate::unpack::place;

const C_FAMILY: [&str; 13] =
    ["c", "h", "cc", "cpp", "cxx", "C", "hh", "hpp", "hxx", "inc", "inl", "tcc", "S"];
/// Older than any source. make takes the very first second to mean a missing file.
const LONG_AGO: Duration = Duration::from_secs(365 * 24 * 3600);

/// The last names of the files that each content includes.
pub type Includes = HashMap<Digest, Vec<Vec<u8>>>;

/// Changes when anything but `ttd` writes, replaces or protects a file.
type CheckoutStamp = (u64, u32, i64, i64);

#[derive(Default, Serialize, Deserialize)]
struct Placed {
    build: Option<String>,
    entries: Vec<(RelativePath, TreeEntry, CheckoutStamp)>,
}

pub struct Checkout {
    pub root: PathBuf,
    project: PathBuf,
    /// Lists what was placed. It is absent while the copy is in use, and so after a kill.
    list: PathBuf,
    placed: Placed,
    /// What was there before the tests ran.
    built: Option<HashSet<PathBuf>>,
}

impl Checkout {
    pub fn new(project: &Path, root: PathBuf, list: PathBuf) -> Self {
        Self { root, project: project.into(), list, placed: Placed::default(), built: None }
    }

    pub fn fill(
        &mut self,
        store: &Store,
        tree: &Tree,
        build: Option<&str>,
        includes: &mut Includes,
    ) -> Result<()> {
        let listed = fs::read(&self.list).ok().and_then(|json| serde_json::from_slice(&json).ok());
        remove(&self.list)?;
        fs::create_dir_all(&self.root).to("create", &self.root)?;
        let listed = listed.filter(|old: &Placed| old.build.as_deref() == build);
        let mut old: BTreeMap<RelativePath, (TreeEntry, CheckoutStamp)> = listed
            .into_iter()
            .flat_map(|old| old.entries)
            .map(|(path, entry, stamp)| (path, (entry, stamp)))
            .collect();
        let is_changed =
            |path: &&RelativePath| old.get(*path).map(|old| &old.0) != tree.entries.get(*path);
        let changed: BTreeSet<RelativePath> =
            old.keys().chain(tree.entries.keys()).filter(is_changed).cloned().collect();
        let is_removed_source = |path| is_c_family(path) && !tree.entries.contains_key(path);
        let mut stale = BTreeSet::new();
        if old.is_empty() || changed.iter().any(|p| is_build_script(p) || is_removed_source(p)) {
            self.empty()?;
            old.clear();
        } else {
            stale = includers(store, tree, &changed, includes)?;
            stale.extend(&changed);
        }
        // Parents come first, so that nothing is removed through a link that a test has left.
        let mut kept = HashMap::new();
        for (path, (_, placed)) in &old {
            if !stale.contains(path) && stamp(&self.place_of(path)) == Some(*placed) {
                kept.insert(path, *placed);
            } else {
                remove(&self.place_of(path))?;
            }
        }
        let now = SystemTime::now();
        let mut entries = Vec::with_capacity(tree.entries.len());
        for (path, &entry) in &tree.entries {
            // The build overwrote one that has not changed, so it is a product, and out of date.
            let is_product = old.contains_key(path) && !stale.contains(path);
            let stamp = match kept.get(path) {
                Some(stamp) => *stamp,
                None => self.write(store, path, entry, Some(now).filter(|_| !is_product))?,
            };
            entries.push((path.clone(), entry, stamp));
        }
        self.placed = Placed { build: build.map(String::from), entries };
        self.built = None;
        Ok(())
    }

    fn place_of(&self, path: &RelativePath) -> PathBuf {
        self.root.join(path.as_path())
    }

    /// Cargo looks after its own folder, whatever has happened.
    fn empty(&self) -> Result<()> {
        let names = fs::read_dir(&self.root).to("read", &self.root)?.flatten();
        let is_cargos =
            |path: &Path| path.ends_with("target") && path.join("CACHEDIR.TAG").exists();
        names.map(|name| name.path()).filter(|path| !is_cargos(path)).try_for_each(|p| remove(&p))
    }

    fn write(
        &self,
        store: &Store,
        path: &RelativePath,
        entry: TreeEntry,
        time: Option<SystemTime>,
    ) -> Result<CheckoutStamp> {
        let target = self.place_of(path);
        let content = entry.content().map(|digest| store.blob(digest)).transpose()?;
        let mut content = content.unwrap_or_default();
        if let TreeEntry::Link(_) = entry {
            content = self.link_target(path, Path::new(OsStr::from_bytes(&content))).into_vec();
        }
        if !entry.is_folder() || !fs::symlink_metadata(&target).is_ok_and(|old| old.is_dir()) {
            remove(&target)?;
        }
        if let Some(file) = place(&self.root, path, entry, &content)? {
            let time = time.filter(|_| !is_compiled(path, &content));
            let time = time.unwrap_or(SystemTime::UNIX_EPOCH + LONG_AGO);
            file.set_modified(time).to("write", &target)?;
        }
        Ok(stamp(&target).unwrap_or_default())
    }

    /// A link into the project leads into the copy, and one out of it leads where it did.
    fn link_target(&self, link: &RelativePath, target: &Path) -> std::ffi::OsString {
        let mut whole = self.project.join(link.as_path());
        whole.pop();
        for part in target.components() {
            match part {
                Component::ParentDir => drop(whole.pop()),
                _ => whole.push(part),
            }
        }
        match whole.strip_prefix(&self.project) {
            Ok(_) if target.is_relative() => target.into(),
            Ok(inside) => self.root.join(inside).into(),
            Err(_) => whole.into(),
        }
    }

    /// Call it between the build and the tests.
    pub fn note_built(&mut self) {
        self.built = Some(self.files().into_iter().collect());
    }

    /// Removes what the tests wrote, so that no snapshot passes on another's output.
    pub fn remove_test_output(&self) {
        let Some(built) = &self.built else { return };
        for path in self.files().iter().rev().filter(|path| !built.contains(*path)) {
            // What stays is a compiled test, or a folder with one in it.
            let _ = match path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => fs::remove_dir(path),
                Ok(metadata) if is_compiled_file(path, &metadata) => Ok(()),
                _ => fs::remove_file(path),
            };
        }
    }

    /// Marks the copy as fit to be changed again.
    pub fn finish(&self) -> Result<()> {
        self.remove_test_output();
        let json = serde_json::to_vec(&self.placed).to("write", &self.list)?;
        fs::write(&self.list, json).to("write", &self.list)
    }

    /// Each folder comes before what is in it.
    fn files(&self) -> Vec<PathBuf> {
        let (mut files, mut folders) = (Vec::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            for name in fs::read_dir(folder).into_iter().flatten().flatten() {
                if name.file_type().is_ok_and(|kind| kind.is_dir()) && !is_cache(&name.path()) {
                    folders.push(name.path());
                }
                files.push(name.path());
            }
        }
        files
    }
}

fn stamp(path: &Path) -> Option<CheckoutStamp> {
    let metadata = path.symlink_metadata().ok()?;
    Some(match metadata.is_dir() {
        true => (0, metadata.mode(), 0, 0),
        false => (metadata.len(), metadata.mode(), metadata.mtime(), metadata.mtime_nsec()),
    })
}

fn is_compiled_file(path: &Path, metadata: &Metadata) -> bool {
    let mut start = Vec::new();
    metadata.is_file()
        && File::open(path).and_then(|file| file.take(512).read_to_end(&mut start)).is_ok()
        && RelativePath::new(path.file_name().unwrap_or_default().as_bytes())
            .is_some_and(|name| is_compiled(&name, &start))
}

fn has_extension(path: &RelativePath, extensions: &[&str]) -> bool {
    path.as_path().extension().is_some_and(|own| extensions.iter().any(|&other| own == other))
}

fn is_c_family(path: &RelativePath) -> bool {
    has_extension(path, &C_FAMILY)
}

fn is_build_script(path: &RelativePath) -> bool {
    MAKEFILES.iter().any(|name| name.as_bytes() == path.name()) || has_extension(path, &["mk"])
}

/// The files that include a changed one, however indirectly.
fn includers<'t>(
    store: &Store,
    tree: &'t Tree,
    changed: &'t BTreeSet<RelativePath>,
    includes: &mut Includes,
) -> Result<BTreeSet<&'t RelativePath>> {
    let sources: Vec<_> = tree.files().filter(|(path, _)| is_c_family(path)).collect();
    for &(_, digest) in &sources {
        if let std::collections::hash_map::Entry::Vacant(unread) = includes.entry(digest) {
            unread.insert(store.text(digest)?.lines().filter_map(included_name).collect());
        }
    }
    let mut names: HashSet<&[u8]> = changed.iter().map(RelativePath::name).collect();
    let mut found = BTreeSet::new();
    loop {
        let known = found.len();
        for (path, digest) in &sources {
            if includes[digest].iter().any(|name| names.contains(&name[..])) {
                names.insert(path.name());
                found.insert(*path);
            }
        }
        if found.len() == known {
            return Ok(found);
        }
    }
}

fn included_name(line: &str) -> Option<Vec<u8>> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    Some(rest.split(['"', '<', '>']).nth(1)?.rsplit('/').next()?.into())
}

/// Removes whatever is at a path, following no link. A test may have left folders read-only.
pub fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            fs::set_permissions(path, Permissions::from_mode(0o700)).to("remove", path)?;
            let mut names = fs::read_dir(path).to("remove", path)?.flatten();
            names.try_for_each(|name| remove(&name.path()))?;
            fs::remove_dir(path).to("remove", path)
        }
        Ok(_) => fs::remove_file(path).to("remove", path),
        Err(_) => Ok(()),
    }
}
