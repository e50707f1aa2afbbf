//! A scratch copy of an older revision, to which any of the hunks since can be made.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ttd_history::{HunkId, LineEdit};
use ttd_text::Untrusted;

use super::Revision;
use crate::documents::history::Hunk;

/// A change of more than this is refused, since it is all held in memory.
const LARGEST_CHANGE: u64 = 512 << 20;
/// A folder that holds one of these was made by a build.
const BUILD_MARKS: [&str; 2] = ["CMakeCache.txt", "CACHEDIR.TAG"];
const PRODUCT_STARTS: [&[u8]; 3] = [b"\x7fELF", b"!<arch>", b"\x89TTD"];
/// The files that may have to change for a test to be built.
const BUILD_FILES: [&str; 4] = ["CMakeLists.txt", "Cargo.toml", "Cargo.lock", "Makefile"];

#[derive(PartialEq)]
enum Entry {
    File { contents: Vec<u8>, is_executable: bool },
    Link(PathBuf),
}

struct ChangedFile {
    path: PathBuf,
    /// In the revision, and in the working tree.
    entries: [Option<Entry>; 2],
    edit: LineEdit,
    /// The hunks that the copy has.
    made: Vec<usize>,
}

pub struct ScratchTree {
    /// It stands for `/`, so that a relative path leads to the same place in the copy.
    pub base: PathBuf,
    top: PathBuf,
    files: Vec<ChangedFile>,
    /// Changes whenever the files do.
    pub version: u64,
}

impl Entry {
    fn read(path: &Path) -> Result<Option<Self>> {
        Ok(match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => Some(Self::Link(path.read_link()?)),
            Ok(found) if found.is_file() => {
                let contents =
                    fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
                Some(Self::File {
                    contents,
                    is_executable: found.permissions().mode() & 0o100 != 0,
                })
            }
            _ => None,
        })
    }

    fn contents(entry: &Option<Self>) -> &[u8] {
        match entry {
            Some(Self::File { contents, .. }) => contents,
            _ => &[],
        }
    }
}

/// For a file that git neither tracks nor ignores.
fn is_product(top: &Path, path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
    let mut start = [0; 8];
    let is_read = top.join(path).is_file()
        && fs::File::open(top.join(path))
            .and_then(|mut it| std::io::Read::read_exact(&mut it, &mut start))
            .is_ok();
    folders.any(|folder| BUILD_MARKS.iter().any(|mark| top.join(folder).join(mark).exists()))
        || is_read && PRODUCT_STARTS.iter().any(|it| start.starts_with(it))
}

impl ScratchTree {
    pub fn new(revision: &Revision, base: PathBuf) -> Result<Self> {
        let mut tree = Self { base, top: revision.top.clone(), files: Vec::new(), version: 0 };
        let (top, root) = (&revision.top, tree.place_of(&revision.top));
        revision.write_to(&root, &tree.base.join("index"))?;
        let [tracked, untracked] = revision.changed_files()?;
        let untracked = untracked.into_iter().filter(|path| !is_product(top, path));
        let mut size = 0;
        for path in std::collections::BTreeSet::from_iter(tracked.into_iter().chain(untracked)) {
            let places = [root.join(&path), top.join(&path)];
            size +=
                places.iter().filter_map(|it| Some(it.symlink_metadata().ok()?.len())).sum::<u64>();
            ensure!(
                size <= LARGEST_CHANGE,
                "the files that differ from {} take over {} MiB",
                revision.name,
                LARGEST_CHANGE >> 20
            );
            let entries = [Entry::read(&places[0])?, Entry::read(&places[1])?];
            if entries[0] != entries[1] {
                let edit =
                    LineEdit::between(Entry::contents(&entries[0]), Entry::contents(&entries[1]));
                tree.files.push(ChangedFile { path, entries, edit, made: Vec::new() });
            }
        }
        Ok(tree)
    }

    /// Where an absolute path of the user's is in the copy.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        self.base.join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// `word` with each of `folders`, wherever it begins a path, replaced by its place in the copy.
    pub fn moved(&self, word: &OsStr, folders: &[&Path]) -> OsString {
        let (mut moved, bytes) = (Vec::new(), word.as_bytes());
        for (index, &byte) in bytes.iter().enumerate() {
            let begins_path = index == 0
                || b"=:;, \"'".contains(&bytes[index - 1])
                || index == 2 && bytes[0] == b'-';
            let names = |folder: &&Path| {
                let rest = bytes[index..].strip_prefix(folder.as_os_str().as_bytes());
                rest.is_some_and(|rest| rest.first().is_none_or(|next| b"/:;, \"'".contains(next)))
            };
            if begins_path && folders.iter().any(names) {
                moved.extend(self.base.as_os_str().as_bytes());
            }
            moved.push(byte);
        }
        OsString::from_vec(moved)
    }

    pub fn hunks(&self) -> Vec<HunkId> {
        self.hunks_where(|_, _| true)
    }

    fn hunks_where(&self, is_wanted: impl Fn(&ChangedFile, usize) -> bool) -> Vec<HunkId> {
        let files = self.files.iter().enumerate();
        let all = files
            .flat_map(|(index, file)| (0..file.edit.hunks.len()).map(move |hunk| (index, hunk)));
        all.filter(|&(file, hunk)| is_wanted(&self.files[file], hunk)).collect()
    }

    /// What to try for a test that may be newer than the revision: no hunk, the hunks of the tests, and
    /// those with the hunks of the build's files.
    pub fn bases(&self) -> Vec<Vec<HunkId>> {
        let is_build =
            |file: &ChangedFile| BUILD_FILES.iter().any(|name| file.path.ends_with(name));
        let tests = self.hunks_where(ChangedFile::is_test);
        let mut bases = vec![
            Vec::new(),
            tests,
            self.hunks_where(|file, hunk| file.is_test(hunk) || is_build(file)),
        ];
        bases.dedup();
        bases
    }

    pub fn describe(&self, hunks: &[HunkId]) -> Vec<Hunk> {
        let describe = |&(file, hunk): &HunkId| {
            let ChangedFile { path, edit, .. } = &self.files[file];
            Hunk::of(Untrusted::from_bytes(path.as_os_str().as_bytes()), edit, hunk)
        };
        hunks.iter().map(describe).collect()
    }

    /// Leaves the copy with just these hunks. Only the files that change are written.
    pub fn apply(&mut self, hunks: &[HunkId]) -> Result<()> {
        let (root, hunks) =
            (self.place_of(&self.top), std::collections::BTreeSet::from_iter(hunks));
        for (index, file) in self.files.iter_mut().enumerate() {
            let wanted = Vec::from_iter(hunks.range((index, 0)..(index + 1, 0)).map(|hunk| hunk.1));
            if wanted != file.made {
                (file.made, self.version) = (wanted, self.version + 1);
                file.write(&root)
                    .with_context(|| format!("cannot write a copy of {}", file.path.display()))?;
            }
        }
        Ok(())
    }
}

impl ChangedFile {
    fn is_test(&self, hunk: usize) -> bool {
        let path = self.path.to_string_lossy().to_lowercase();
        let is_named =
            |word: &str| ["test", "tests", "testdata", "spec", "unittest"].contains(&word);
        let lines = || Entry::contents(&self.entries[1]).split(|&byte| byte == b'\n');
        let test_module = || lines().position(|line| line.starts_with(b"#[cfg(test)]"));
        path.split(|c: char| !c.is_alphanumeric()).any(is_named)
            || path.ends_with(".rs")
                && test_module().is_some_and(|line| self.edit.hunks[hunk][1].end > line)
    }

    fn write(&self, root: &Path) -> std::io::Result<()> {
        let place = root.join(&self.path);
        // Nothing may be written through a link, which could lead to the user's own files.
        for folder in self.path.ancestors().skip(1).map(|folder| root.join(folder)) {
            if folder.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                return Ok(());
            }
        }
        match place.symlink_metadata() {
            Ok(found) if found.is_dir() => fs::remove_dir_all(&place)?,
            Ok(_) => fs::remove_file(&place)?,
            Err(_) => fs::create_dir_all(place.parent().unwrap_or(root))?,
        }
        let is_partial = !self.made.is_empty() && self.made.len() < self.edit.hunks.len();
        match &self.entries[usize::from(!self.made.is_empty())] {
            None => Ok(()),
            Some(Entry::Link(target)) => symlink(target, &place),
            Some(Entry::File { contents, is_executable }) => {
                let partial = is_partial.then(|| self.edit.with(&self.made));
                fs::write(&place, partial.as_ref().unwrap_or(contents))?;
                fs::set_permissions(
                    &place,
                    fs::Permissions::from_mode(if *is_executable { 0o755 } else { 0o644 }),
                )
            }
        }
    }
}
