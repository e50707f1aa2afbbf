//! Which files belong in a snapshot.
//!
//! In order: what `.ttdignore` says; never a cache such as Cargo's `target`; always what git
//! tracks; never what git ignores, or what editors and compilers leave behind.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::saved_text;
use crate::tree::RelativePath;

pub const OWN_IGNORE_FILE: &str = ".ttdignore";
pub const GIT_IGNORE_FILE: &str = ".gitignore";

const LEFTOVERS: &str = r"
    *~ .*.sw[a-p] .*.swx .*.swpx 4913 .#* \#*# *.tmp *.tmp.* .goutputstream-* *.kate-swp *.crswap
    *___jb_*___ .nfs* .DS_Store .hg/ .svn/ .jj/ .idea/ .cache/ __pycache__/ CMakeFiles/
    CMakeCache.txt *.o *.gch *.gcda *.gcno *.ttd *.ttd.partial *.ttdh nohup.out";

#[derive(Clone, Copy, PartialEq)]
pub enum Ruling {
    /// Whatever is in it.
    Keep,
    /// Unless it is compiled or very large.
    Usual,
    LeaveOut,
}

struct Folder {
    own: Gitignore,
    git: Gitignore,
    /// It was entered only for the files in it that git tracks.
    is_ignored: bool,
}

pub struct Rules {
    root: PathBuf,
    tracked: BTreeMap<RelativePath, ()>,
    folders: BTreeMap<RelativePath, Folder>,
    /// From above the root, most binding first.
    outer: Vec<Gitignore>,
    leftovers: Gitignore,
}

impl Rules {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.into(),
            tracked: tracked(root),
            folders: BTreeMap::new(),
            outer: outer(root),
            leftovers: patterns(root, LEFTOVERS.split_whitespace()),
        }
    }

    /// Reads a folder's rules, before anything in it is asked about.
    pub fn enter(&mut self, folder: &RelativePath) {
        let place = self.root.join(folder.as_path());
        let [own, git] = [OWN_IGNORE_FILE, GIT_IGNORE_FILE].map(|name| read(&place, name));
        let is_ignored = !folder.is_root()
            && self.own_ruling(folder, true).is_none()
            && self.is_ignored(folder, true);
        self.folders.insert(folder.clone(), Folder { own, git, is_ignored });
    }

    /// Forgets the folders at a path or below it. One that has come to be ignored, or has been
    /// moved away, still sends events.
    pub fn leave(&mut self, path: &RelativePath) {
        let left: Vec<_> = path.within(&self.folders).map(|(folder, _)| folder.clone()).collect();
        left.iter().for_each(|folder| drop(self.folders.remove(folder)));
    }

    pub fn ruling(&self, path: &RelativePath, is_folder: bool) -> Ruling {
        if !path.folders().take(1).all(|folder| self.folders.contains_key(&folder)) {
            Ruling::LeaveOut
        } else if let Some(ruling) = self.own_ruling(path, is_folder) {
            ruling
        } else if is_folder && is_cache(&self.root.join(path.as_path())) {
            Ruling::LeaveOut
        } else if path.within(&self.tracked).next().is_some() {
            Ruling::Keep
        } else if self.is_ignored(path, is_folder) {
            Ruling::LeaveOut
        } else {
            Ruling::Usual
        }
    }

    fn around(&self, path: &RelativePath) -> impl Iterator<Item = &Folder> {
        path.folders().filter_map(|folder| self.folders.get(&folder))
    }

    fn own_ruling(&self, path: &RelativePath, is_folder: bool) -> Option<Ruling> {
        let lists = self.around(path).map(|folder| &folder.own);
        let is_ignored = first_match(lists, &self.root.join(path.as_path()), is_folder)?;
        Some(if is_ignored { Ruling::LeaveOut } else { Ruling::Keep })
    }

    fn is_ignored(&self, path: &RelativePath, is_folder: bool) -> bool {
        let place = self.root.join(path.as_path());
        let lists = self.around(path).map(|folder| &folder.git).chain(&self.outer);
        self.around(path).any(|folder| folder.is_ignored)
            || first_match(lists, &place, is_folder) == Some(true)
            || self.leftovers.matched(&place, is_folder).is_ignore()
    }
}

/// Whether the first list with a pattern for the path ignores it.
fn first_match<'l>(
    mut lists: impl Iterator<Item = &'l Gitignore>,
    path: &Path,
    is_folder: bool,
) -> Option<bool> {
    lists.find_map(|list| match list.matched(path, is_folder) {
        Match::None => None,
        found => Some(found.is_ignore()),
    })
}

fn patterns<'t>(folder: &Path, lines: impl Iterator<Item = &'t str>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in lines {
        // git passes over a malformed pattern too.
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

fn read(folder: &Path, name: &str) -> Gitignore {
    let path = folder.join(name);
    match path.is_file().then(|| std::fs::read(path)) {
        Some(Ok(bytes)) => patterns(folder, saved_text::decode(&bytes).lines()),
        _ => Gitignore::empty(),
    }
}

fn outer(root: &Path) -> Vec<Gitignore> {
    let mut lists = Vec::new();
    if let Some(top) = root.ancestors().find(|folder| folder.join(".git").exists()) {
        let above = root.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
        lists.extend(above.map(|folder| read(folder, GIT_IGNORE_FILE)));
        lists.push(read(top, ".git/info/exclude"));
        // A project that the repository around it ignores is no part of that repository.
        let mut inside = root.ancestors().take_while(|&folder| folder != top);
        if inside.any(|folder| {
            let lists = lists.iter().filter(|list| folder.starts_with(list.path()));
            first_match(lists, folder, true) == Some(true)
        }) {
            lists.clear();
        }
    }
    lists.push(GitignoreBuilder::new(root).build_global().0);
    lists
}

/// Empty without git or a repository. This reads the index and does not refresh it.
fn tracked(root: &Path) -> BTreeMap<RelativePath, ()> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "ls-files", "-z"]).current_dir(root);
    let listing = git.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    listing.split(|&byte| byte == 0).filter_map(RelativePath::new).map(|path| (path, ())).collect()
}

/// Whether a folder holds only what a tool can make again.
pub fn is_cache(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists()
        || folder.ends_with("target") && folder.with_file_name("Cargo.toml").exists()
}

/// Whether a file that begins so is a compiler's work. In a scratch copy, one made from other
/// sources would pass for up to date.
pub fn is_compiled(path: &RelativePath, start: &[u8]) -> bool {
    // `.d` is also the language D, but no program in it begins `target: source.c`.
    let is_dependency_list = path.name().ends_with(b".d") && {
        let text = String::from_utf8_lossy(&start[..start.len().min(512)]);
        let rule = text.lines().next().and_then(|line| line.split_once(": "));
        let source = rule.and_then(|(_, sources)| sources.split_whitespace().next());
        let endings = ["\\", ".c", ".cc", ".cpp", ".cxx", ".S", ".rs"];
        source.is_some_and(|source| endings.iter().any(|ending| source.ends_with(ending)))
    };
    start.starts_with(b"\x7fELF") || start.starts_with(b"!<arch>\n") || is_dependency_list
}
