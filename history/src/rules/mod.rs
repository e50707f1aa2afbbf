//! Which files belong in a snapshot.
//!
//! In order: what `.ttdignore` says; never a cache such as Cargo's `target`; always what git
//! tracks; never what git ignores, what editors and compilers leave behind, or a credential.

mod credentials;
mod git;
mod patterns;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gix_glob::pattern::Case;
use ttd_text::saved;

use crate::tree::RelativePath;
pub use credentials::is_private_key;
use git::Repository;
use patterns::Patterns;

pub const OWN_IGNORE_FILE: &str = ".ttdignore";
/// A change to one of these changes the rules for its folder.
pub const RULE_FILES: [&str; 3] = [git::IGNORE_FILE, OWN_IGNORE_FILE, CACHE_TAG];
const CACHE_TAG: &str = "CACHEDIR.TAG";

const LEFTOVERS: &str = r"
    *~ .*.sw[a-p] .*.swx .*.swpx 4913 .#* \#*# *.tmp *.tmp.* .goutputstream-* *.kate-swp *.crswap
    *___jb_*___ .nfs* .DS_Store .hg/ .svn/ .jj/ .idea/ .cache/ __pycache__/ CMakeFiles/
    CMakeCache.txt *.o *.gch *.gcda *.gcno *.ttd *.ttd.partial *.ttdh nohup.out";

#[derive(Clone, Copy, PartialEq)]
pub enum IgnoreDecision {
    /// Whatever is in it.
    Keep,
    /// Unless it is compiled, very large or a private key.
    Usual,
    /// It is left out for its name, which the user should hear of.
    Credential,
    LeaveOut,
}

struct Folder {
    own: Patterns,
    git: Patterns,
    /// It was entered only for the files in it that git tracks.
    is_ignored: bool,
}

pub struct IgnoreRules {
    root: PathBuf,
    folders: BTreeMap<RelativePath, Folder>,
    /// The root, and each submodule or other repository that has been entered.
    repositories: BTreeMap<RelativePath, Repository>,
    leftovers: Patterns,
    credentials: Patterns,
    warnings: Vec<String>,
    warned: BTreeSet<String>,
}

impl IgnoreRules {
    pub fn new(root: &Path) -> Self {
        let (folders, repositories, warnings, warned) = Default::default();
        let [leftovers, credentials] =
            [LEFTOVERS, credentials::NAMES].map(|words| Patterns::of_words(root, words));
        Self { root: root.into(), folders, repositories, leftovers, credentials, warnings, warned }
    }

    /// Each is given once.
    pub fn warn(&mut self, warning: String) {
        if self.warned.insert(warning.clone()) {
            self.warnings.push(warning);
        }
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Reads a folder's rules, before anything in it is asked about.
    pub fn enter(&mut self, folder: &RelativePath) {
        let place = self.root.join(folder.as_path());
        let own = place.join(OWN_IGNORE_FILE);
        let own = own.is_file().then(|| std::fs::read(own).ok()).flatten().unwrap_or_default();
        let own = Patterns::parse(&place, saved::decode(&own).as_bytes());
        let git = git::ignore_file_in(&place);
        if git.contains(&0) {
            let file = place.join(git::IGNORE_FILE);
            self.warn(format!(
                "git cannot read {}, which is UTF-16; save it as UTF-8",
                file.display()
            ));
        }
        let is_repository = folder.is_root() || place.join(".git").exists();
        let is_ignored = !is_repository
            && self.own_ruling(folder, true).is_none()
            && self.is_ignored(folder, true);
        let git = Patterns::parse(&place, &git);
        self.folders.insert(folder.clone(), Folder { own, git, is_ignored });
        if is_repository {
            self.ask_git(folder);
        }
    }

    /// Returns what git said before.
    fn ask_git(&mut self, folder: &RelativePath) -> Option<Repository> {
        let repository = Repository::read(&self.root, folder);
        if let Some(trouble) = &repository.trouble {
            let place = self.root.join(folder.as_path());
            self.warn(format!(
                "git does not say what it tracks in {}, so nothing there counts as tracked: {trouble}",
                place.display()
            ));
        }
        self.repositories.insert(folder.clone(), repository)
    }

    /// Forgets the folders at a path or below it. One that has come to be ignored, or has been
    /// moved away, still sends events.
    pub fn leave(&mut self, path: &RelativePath) {
        let left: Vec<_> = path.within(&self.folders).map(|(folder, _)| folder.clone()).collect();
        for folder in &left {
            self.folders.remove(folder);
            self.repositories.remove(folder);
        }
    }

    /// Catches up with git's index and settings, which send no events. Returns the paths whose
    /// rulings may have changed.
    pub fn refresh(&mut self) -> Vec<RelativePath> {
        let stale = self.repositories.iter().filter(|(_, it)| it.is_out_of_date());
        let mut changed = Vec::new();
        for folder in Vec::from_iter(stale.map(|(folder, _)| folder.clone())) {
            let Some(old) = self.ask_git(&folder) else { continue };
            let new = &self.repositories[&folder];
            if (&old.outer, old.case) != (&new.outer, new.case) {
                changed.push(folder);
                continue;
            }
            let either = old.tracked.keys().chain(new.tracked.keys());
            for path in either.filter(|it| old.tracked.get(it) != new.tracked.get(it)) {
                // Whether an ignored folder is entered depends on what is tracked in it.
                let is_ignored =
                    |it: &RelativePath| self.folders.get(it).is_none_or(|it| it.is_ignored);
                changed.push(path.folders().take_while(is_ignored).last().unwrap_or(path.clone()));
            }
        }
        changed
    }

    /// For a path in a folder that has been entered.
    pub fn decision(&self, path: &RelativePath, is_folder: bool) -> IgnoreDecision {
        let place = self.root.join(path.as_path());
        if !path.folders().take(1).all(|folder| self.folders.contains_key(&folder)) {
            IgnoreDecision::LeaveOut
        } else if let Some(decision) = self.own_ruling(path, is_folder) {
            decision
        } else if is_folder && is_cache(&place) {
            IgnoreDecision::LeaveOut
        } else if self.is_tracked(path, is_folder) {
            IgnoreDecision::Keep
        } else if self.is_ignored(path, is_folder) {
            IgnoreDecision::LeaveOut
        } else if !is_folder
            && self.credentials.ignores(
                &credentials::without_backup_ending(&place),
                false,
                Case::Fold,
            ) == Some(true)
        {
            IgnoreDecision::Credential
        } else {
            IgnoreDecision::Usual
        }
    }

    /// For any path, which need not exist any more.
    pub fn ruling_from_the_top(&mut self, path: &RelativePath, is_folder: bool) -> IgnoreDecision {
        let unentered = path.folders().take_while(|folder| !self.folders.contains_key(folder));
        for folder in Vec::from_iter(unentered).iter().rev() {
            if !folder.is_root() && self.decision(folder, true) == IgnoreDecision::LeaveOut {
                return IgnoreDecision::LeaveOut;
            }
            self.enter(folder);
        }
        self.decision(path, is_folder)
    }

    fn own_ruling(&self, path: &RelativePath, is_folder: bool) -> Option<IgnoreDecision> {
        let place = self.root.join(path.as_path());
        let mut folders = path.folders().filter_map(|folder| self.folders.get(&folder));
        let is_ignored =
            folders.find_map(|it| it.own.ignores(&place, is_folder, Case::Sensitive))?;
        Some(if is_ignored { IgnoreDecision::LeaveOut } else { IgnoreDecision::Keep })
    }

    fn is_tracked(&self, path: &RelativePath, is_folder: bool) -> bool {
        let repository = path.folders().find_map(|folder| self.repositories.get(&folder));
        repository.is_some_and(|it| match is_folder {
            true => path.within(&it.tracked).next().is_some(),
            false => it.tracked.contains_key(path),
        })
    }

    /// The rules of one repository stop at the next one inside it.
    fn is_ignored(&self, path: &RelativePath, is_folder: bool) -> bool {
        let place = self.root.join(path.as_path());
        let mut folders = Vec::new();
        let repository = path.folders().find_map(|folder| {
            folders.extend(self.folders.get(&folder));
            self.repositories.get(&folder)
        });
        let by_git = repository.and_then(|repository| {
            let nearest =
                folders.iter().find_map(|it| it.git.ignores(&place, is_folder, repository.case));
            nearest.or_else(|| repository.ignores(&place, is_folder))
        });
        folders.iter().any(|folder| folder.is_ignored)
            || by_git == Some(true)
            || self.leftovers.ignores(&place, is_folder, Case::Sensitive) == Some(true)
    }
}

/// Whether a folder holds only what a tool can make again.
pub fn is_cache(folder: &Path) -> bool {
    folder.join(CACHE_TAG).exists()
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
