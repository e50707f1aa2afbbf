//! What git says of a folder: which files it tracks, and the ignore rules from outside the folder.
//!
//! Only git knows all the places that its settings may be in, so it is asked. Nothing here changes
//! a repository, or refreshes its index.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gix_glob::pattern::Case;

use super::patterns::Patterns;
use crate::tree::RelativePath;

pub const IGNORE_FILE: &str = ".gitignore";
/// These name the repository around the project, and so not one inside it.
const PLACES: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// Changes whenever a file is written, replaced, made or removed.
type RulesStamp = Option<(u64, u64, i64, i64)>;

/// The project's own folder, or a repository inside it.
pub struct Repository {
    /// Relative to the project.
    pub tracked: BTreeMap<RelativePath, ()>,
    /// Most binding first.
    pub outer: Vec<Patterns>,
    pub case: Case,
    /// Why git could not be asked about a repository that is there.
    pub trouble: Option<String>,
    /// The files that all this rests on.
    sources: Vec<(PathBuf, RulesStamp)>,
}

impl Repository {
    pub fn read(root: &Path, folder: &RelativePath) -> Self {
        let place = &root.join(folder.as_path());
        let git = |words: &[&str]| ask(place, folder.is_root(), words);
        let path_from = |words: &[&str]| {
            let line = git(words)?;
            let line = line.strip_suffix(b"\n").unwrap_or(&line);
            Ok::<_, String>(PathBuf::from(OsStr::from_bytes(line)))
        };
        let inside = |name| Some(place.join(path_from(&["rev-parse", "--git-path", name]).ok()?));
        let (tracked, outer, sources) = Default::default();
        let mut this = Self { tracked, outer, case: Case::Sensitive, trouble: None, sources };

        this.depend_on(place.join(".git/HEAD"));
        let top = path_from(&["rev-parse", "--show-toplevel"]).map(Some).unwrap_or_else(|cause| {
            let top = place.ancestors().find(|above| above.join(".git").exists());
            this.trouble = top.map(|_| cause);
            top.map(PathBuf::from)
        });
        let settings = git(&["config", "--list", "--show-origin", "--name-only", "-z"]);
        let origins = settings.iter().flat_map(|list| list.split(|&byte| byte == 0));
        let origins = origins.filter_map(|origin| origin.strip_prefix(b"file:"));
        let base = top.as_ref().unwrap_or(place);
        let origins = origins.map(|origin| base.join(OsStr::from_bytes(origin)));
        let usual = [home().map(|home| home.join(".gitconfig")), user_file("config")];
        origins.chain(usual.into_iter().flatten()).for_each(|file| this.depend_on(file));
        if git(&["config", "--type=bool", "core.ignoreCase"]).is_ok_and(|it| it == b"true\n") {
            this.case = Case::Fold;
        }
        let named = path_from(&["config", "--type=path", "core.excludesFile"]).ok();
        let excludes = named.map(|file| base.join(file)).or_else(|| user_file("ignore"));
        let excludes = excludes.map(|file| this.text_of(file)).unwrap_or_default();

        if let Some(top) = &top {
            inside("index").into_iter().for_each(|index| this.depend_on(index));
            let listing = git(&["ls-files", "-z"]).unwrap_or_default();
            let names = listing.split(|&byte| byte == 0).filter(|name| !name.is_empty());
            let paths = names.filter_map(|name| folder.child(OsStr::from_bytes(name)));
            this.tracked = paths.map(|path| (path, ())).collect();
            for above in place.ancestors().skip(1).take_while(|above| above.starts_with(top)) {
                this.depend_on(above.join(IGNORE_FILE));
                this.outer.push(Patterns::parse(above, &ignore_file_in(above)));
            }
            let own = this.text_of(inside("info/exclude").unwrap_or(top.join(".git/info/exclude")));
            this.outer.extend([own, excludes.clone()].map(|text| Patterns::parse(top, &text)));
        }
        // A project that the repository around it ignores is no part of that repository.
        let mut between = place.ancestors().take_while(|&above| above != base);
        if top.is_none() || between.any(|above| this.ignores(above, true) == Some(true)) {
            this.outer = vec![Patterns::parse(place, &excludes)];
        }
        this
    }

    /// What the rules from outside say.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> Option<bool> {
        self.outer.iter().find_map(|list| list.ignores(path, is_folder, self.case))
    }

    pub fn is_out_of_date(&self) -> bool {
        self.sources.iter().any(|(file, then)| stamp(file) != *then)
    }

    fn depend_on(&mut self, file: PathBuf) {
        if self.sources.iter().all(|(known, _)| *known != file) {
            let stamp = stamp(&file);
            self.sources.push((file, stamp));
        }
    }

    fn text_of(&mut self, file: PathBuf) -> Vec<u8> {
        self.depend_on(file.clone());
        file.is_file().then(|| fs::read(file).ok()).flatten().unwrap_or_default()
    }
}

/// Empty if there is none. git does not follow a link to one.
pub fn ignore_file_in(folder: &Path) -> Vec<u8> {
    let file = folder.join(IGNORE_FILE);
    let is_plain = fs::symlink_metadata(&file).is_ok_and(|metadata| metadata.is_file());
    is_plain.then(|| fs::read(file).ok()).flatten().unwrap_or_default()
}

/// git's output, or else the first line of its complaint.
fn ask(place: &Path, is_project: bool, words: &[&str]) -> Result<Vec<u8>, String> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false"]).args(words).current_dir(place).stdin(Stdio::null());
    for name in PLACES.iter().filter(|_| !is_project) {
        git.env_remove(name);
    }
    let output = git.output().map_err(|cause| format!("it cannot be run: {cause}"))?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(String::from_utf8_lossy(&output.stderr).lines().take(1).collect()),
    }
}

fn stamp(file: &Path) -> RulesStamp {
    let metadata = fs::metadata(file).ok()?;
    Some((metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
}

fn home() -> Option<PathBuf> {
    std::env::var_os("HOME").map(PathBuf::from)
}

/// One of git's files in the user's folder of settings.
fn user_file(name: &str) -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
    let folder = named.map(PathBuf::from).or_else(|| Some(home()?.join(".config")))?;
    Some(folder.join("git").join(name))
}
