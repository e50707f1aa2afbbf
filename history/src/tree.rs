//! The files of a project at one moment, by name and content.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use ttd_text::Untrusted;

/// A BLAKE3 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(pub(crate) [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    pub(crate) fn of_json(value: &impl Serialize) -> Self {
        Self::of(&serde_json::to_vec(value).unwrap_or_default())
    }

    /// See [`StoredSave::variant`](crate::StoredSave::variant).
    pub(crate) fn variant(self, number: u32) -> Self {
        if number == 0 { self } else { Self::of(&[&self.0[..], &number.to_le_bytes()].concat()) }
    }

    /// Enough of it to name a file by.
    pub fn short(&self) -> String {
        String::from(*self)[..12].into()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        blake3::Hash::from(digest.0).to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = blake3::HexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(blake3::Hash::from_hex(text)?.into()))
    }
}

/// A path that stays inside the folder that it is joined to, and out of any `.git` or `.ttd`,
/// whose contents programs obey. The default is the folder itself, which is never stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "Spelling", into = "Spelling")]
pub struct RelativePath(Vec<u8>);

impl RelativePath {
    pub fn new(path: impl AsRef<[u8]>) -> Option<Self> {
        let path = path.as_ref();
        path.split(|&byte| byte == b'/').all(is_plain_name).then(|| Self(path.into()))
    }

    /// As [`Self::new`], allowing for `./` and doubled slashes.
    pub(crate) fn typed(path: &str) -> Option<Self> {
        let names: Vec<&str> = path.split('/').filter(|name| !["", "."].contains(name)).collect();
        Self::new(names.join("/")).filter(|_| !path.starts_with('/'))
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn text(&self) -> Untrusted {
        Untrusted::from_bytes(&self.0)
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn name(&self) -> &[u8] {
        self.0.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub(crate) fn child(&self, name: &OsStr) -> Option<Self> {
        Self::new([&self.prefix().0, name.as_bytes()].concat())
    }

    /// The folders that hold it, innermost first and the root last.
    pub(crate) fn folders(&self) -> impl Iterator<Item = Self> {
        self.as_path().ancestors().skip(1).map(|path| Self(path.as_os_str().as_bytes().into()))
    }

    /// The entries of a map that are at this path or below it.
    pub(crate) fn within<'m, T>(
        &self,
        map: &'m BTreeMap<Self, T>,
    ) -> impl Iterator<Item = (&'m Self, &'m T)> + use<'m, T> {
        let prefix = self.prefix();
        let below = map.range(prefix.clone()..);
        let below = below.take_while(move |(path, _)| path.0.starts_with(&prefix.0));
        map.get_key_value(self).into_iter().chain(below)
    }

    fn prefix(&self) -> Self {
        if self.is_root() { Self::default() } else { Self([&self.0[..], b"/"].concat()) }
    }
}

fn is_plain_name(name: &[u8]) -> bool {
    let reserved = ["", ".", "..", ".git", ".ttd"];
    !name.contains(&0) && !reserved.iter().any(|word| name.eq_ignore_ascii_case(word.as_bytes()))
}

impl fmt::Display for RelativePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(formatter)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<RelativePath> for Spelling {
    fn from(path: RelativePath) -> Self {
        String::from_utf8(path.0).map_or_else(|error| Self::Bytes(error.into_bytes()), Self::Text)
    }
}

impl TryFrom<Spelling> for RelativePath {
    type Error = String;

    fn try_from(spelling: Spelling) -> Result<Self, String> {
        let bytes = match spelling {
            Spelling::Text(text) => text.into_bytes(),
            Spelling::Bytes(bytes) => bytes,
        };
        let refusal = || format!("`{}` is no file of a project", String::from_utf8_lossy(&bytes));
        Self::new(&bytes).ok_or_else(refusal)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileMode {
    /// The nine bits for reading, writing and executing.
    Known(u16),
    /// Format 1 says only whether a file is executable.
    Unknown { is_executable: bool },
}

impl FileMode {
    /// No set-user-id bit is kept, so that a stranger's history cannot give one.
    pub(crate) fn new(bits: u32) -> Self {
        Self::Known((bits & 0o777) as u16)
    }

    /// What may have been private stays so.
    pub(crate) fn bits(self) -> u32 {
        match self {
            Self::Known(bits) => bits.into(),
            Self::Unknown { is_executable: true } => 0o700,
            Self::Unknown { is_executable: false } => 0o600,
        }
    }

    fn may_equal(self, other: Self) -> bool {
        match (self, other) {
            (Self::Known(_), Self::Known(_)) => self == other,
            _ => self.bits() & 0o100 == other.bits() & 0o100,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "StoredEntry", into = "StoredEntry")]
pub enum TreeEntry {
    File(Digest, FileMode),
    /// The content is the link's target.
    Link(Digest),
    Folder(FileMode),
}

impl TreeEntry {
    /// One whose mode was never stored.
    pub(crate) const SOME_FOLDER: Self = Self::Folder(FileMode::Unknown { is_executable: true });

    pub fn content(self) -> Option<Digest> {
        match self {
            Self::File(digest, _) | Self::Link(digest) => Some(digest),
            Self::Folder(_) => None,
        }
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Folder(_))
    }

    /// Learning a mode that was not stored is no edit.
    pub(crate) fn is_edit(before: Option<Self>, after: Option<Self>) -> bool {
        match before.zip(after) {
            Some((Self::File(a, old), Self::File(b, new))) => a != b || !old.may_equal(new),
            Some((Self::Folder(old), Self::Folder(new))) => !old.may_equal(new),
            _ => before != after,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredEntry {
    File(Digest),
    Executable(Digest),
    Link(Digest),
    Folder,
    FileWithMode(Digest, u32),
    FolderWithMode(u32),
}

impl From<StoredEntry> for TreeEntry {
    fn from(stored: StoredEntry) -> Self {
        let unknown = |is_executable| FileMode::Unknown { is_executable };
        match stored {
            StoredEntry::File(digest) => Self::File(digest, unknown(false)),
            StoredEntry::Executable(digest) => Self::File(digest, unknown(true)),
            StoredEntry::Link(digest) => Self::Link(digest),
            StoredEntry::Folder => Self::SOME_FOLDER,
            StoredEntry::FileWithMode(digest, bits) => Self::File(digest, FileMode::new(bits)),
            StoredEntry::FolderWithMode(bits) => Self::Folder(FileMode::new(bits)),
        }
    }
}

impl From<TreeEntry> for StoredEntry {
    fn from(entry: TreeEntry) -> Self {
        match entry {
            TreeEntry::File(digest, FileMode::Known(bits)) => {
                Self::FileWithMode(digest, bits.into())
            }
            TreeEntry::File(digest, FileMode::Unknown { is_executable: true }) => {
                Self::Executable(digest)
            }
            TreeEntry::File(digest, FileMode::Unknown { is_executable: false }) => {
                Self::File(digest)
            }
            TreeEntry::Link(digest) => Self::Link(digest),
            TreeEntry::Folder(FileMode::Known(bits)) => Self::FolderWithMode(bits.into()),
            TreeEntry::Folder(FileMode::Unknown { .. }) => Self::Folder,
        }
    }
}

/// What is at a path now, if anything.
pub(crate) type PathChange = (RelativePath, Option<TreeEntry>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree {
    pub entries: BTreeMap<RelativePath, TreeEntry>,
}

impl Tree {
    pub(crate) fn apply<'c>(&mut self, changes: impl IntoIterator<Item = &'c PathChange>) {
        for (path, entry) in changes {
            match entry {
                Some(entry) => self.entries.insert(path.clone(), *entry),
                None => self.entries.remove(path),
            };
        }
    }

    /// Names the whole content. Folders do not count, as making one is not a save.
    pub fn digest(&self) -> Digest {
        let mut listing = Vec::new();
        for (path, entry) in &self.entries {
            let (kind, digest): (&[u8], _) = match *entry {
                TreeEntry::File(digest, FileMode::Known(bits)) => {
                    (&[b'm', bits as u8, (bits >> 8) as u8], digest)
                }
                TreeEntry::File(digest, FileMode::Unknown { is_executable: false }) => {
                    (b"f", digest)
                }
                TreeEntry::File(digest, FileMode::Unknown { is_executable: true }) => {
                    (b"x", digest)
                }
                TreeEntry::Link(digest) => (b"l", digest),
                TreeEntry::Folder(_) => continue,
            };
            listing.extend_from_slice(&path.0);
            listing.push(0);
            listing.extend_from_slice(kind);
            listing.extend_from_slice(&digest.0);
        }
        Digest::of(&listing)
    }

    pub fn files(&self) -> impl Iterator<Item = (&RelativePath, Digest)> {
        self.entries.iter().filter_map(|(path, entry)| Some((path, entry.content()?)))
    }

    /// The content of a regular file.
    pub(crate) fn file(&self, path: &str) -> Option<Digest> {
        match self.entries.get(&RelativePath::typed(path)?)? {
            TreeEntry::File(digest, _) => Some(*digest),
            TreeEntry::Link(_) | TreeEntry::Folder(_) => None,
        }
    }

    /// The file that a tool means by `path`, which may be relative to a folder that it ran in.
    pub(crate) fn resolve(&self, path: &str) -> Option<(&RelativePath, Digest)> {
        let tail = RelativePath::typed(path.trim_start_matches("../"))?;
        if let Some((path, entry)) = self.entries.get_key_value(&tail) {
            return Some((path, entry.content()?));
        }
        self.files().find(|(path, _)| path.as_path().ends_with(tail.as_path()))
    }
}
