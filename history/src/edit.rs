//! What changed between two saves, in hunks that can be made one without another.

use std::ops::{Deref, Range};

use imara_diff::sources::byte_lines;
use imara_diff::{Algorithm, Diff, InternedInput};
use ttd_text::Untrusted;

use crate::error::Result;
use crate::store::{SaveId, Store};
use crate::tree::{Digest, RelativePath, Tree, TreeEntry};

const CONTEXT: usize = 3;
/// A larger file changes as a whole.
const LARGEST_TEXT: usize = 4 << 20;
/// So do all the files of one edit after this many lines, or this many bytes.
const MOST_TEXT: (usize, usize) = (2_000_000, 128 << 20);

/// A file of an edit, and a hunk of that file.
pub type HunkId = (usize, usize);

pub struct SaveEdit {
    /// From the first to the second, which may be the older.
    pub saves: [SaveId; 2],
    pub files: Vec<FileEdit>,
}

pub struct FileEdit {
    pub path: RelativePath,
    /// Before and after, as is each pair here.
    pub entries: [Option<TreeEntry>; 2],
    line_edit: LineEdit,
}

/// What changed within one file.
pub struct LineEdit {
    /// With their endings. There are none if it is not text.
    lines: [Vec<Vec<u8>>; 2],
    /// Lines counted from 0. There is always one at least.
    pub hunks: Vec<[Range<usize>; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EditMark {
    Same,
    Removed,
    Added,
    /// Lines that are not shown.
    Gap,
}

/// A line of an edit as it is shown.
pub struct EditRow {
    pub mark: EditMark,
    /// From 1: in the old file if it was removed, and otherwise in the new one.
    pub number: usize,
    /// With tabs as spaces.
    pub text: Untrusted,
}

impl SaveEdit {
    pub fn between(store: &Store, saves: [SaveId; 2]) -> Result<Self> {
        let (mut files, mut room) = (Vec::new(), MOST_TEXT);
        for (path, entries) in store.differences(saves) {
            let file = FileEdit::new(store, path, entries, room.0 > 0 && room.1 > 0)?;
            for line in file.lines.iter().flatten() {
                room = (room.0.saturating_sub(1), room.1.saturating_sub(line.len()));
            }
            files.push(file);
        }
        Ok(Self { saves, files })
    }

    /// What one save changed. The first has no edit.
    pub fn of(store: &Store, id: SaveId) -> Result<Self> {
        Self::between(store, [store.previous(id).unwrap_or(id), id])
    }

    pub fn hunks(&self) -> Vec<HunkId> {
        let files = self.files.iter().enumerate();
        files.flat_map(|(index, file)| (0..file.hunks.len()).map(move |at| (index, at))).collect()
    }

    /// Makes some of the hunks to the first save's tree. `keep` stores a new content.
    pub(crate) fn apply(
        &self,
        base: &Tree,
        hunks: &[HunkId],
        mut keep: impl FnMut(&[u8]) -> Result<Digest>,
    ) -> Result<Tree> {
        let mut tree = base.clone();
        for (index, file) in self.files.iter().enumerate() {
            let chosen: Vec<usize> =
                hunks.iter().filter(|hunk| hunk.0 == index).map(|hunk| hunk.1).collect();
            let entry = match file.entries[1] {
                _ if chosen.is_empty() => continue,
                whole if chosen.len() == file.hunks.len() => whole,
                Some(TreeEntry::File(_, mode)) => {
                    Some(TreeEntry::File(keep(&file.with(&chosen))?, mode))
                }
                // Part of a link's target means nothing.
                whole => whole,
            };
            // A file may have taken a folder's place, or a folder a file's.
            let below: Vec<_> =
                file.path.within(&tree.entries).map(|old| (old.0.clone(), None)).collect();
            if entry.is_some() {
                tree.apply(&below);
                for folder in file.path.folders().filter(|folder| !folder.is_root()) {
                    let old = tree.entries.get(&folder).copied().filter(|old| old.is_folder());
                    tree.entries.insert(folder, old.unwrap_or(TreeEntry::SOME_FOLDER));
                }
            }
            tree.apply([&(file.path.clone(), entry)]);
        }
        Ok(tree)
    }
}

impl FileEdit {
    fn new(
        store: &Store,
        path: &RelativePath,
        entries: [Option<TreeEntry>; 2],
        by_line: bool,
    ) -> Result<Self> {
        let read = |entry: Option<TreeEntry>| {
            entry
                .and_then(TreeEntry::content)
                .filter(|_| by_line)
                .map_or(Ok(Vec::new()), |digest| store.blob(digest))
        };
        let line_edit = LineEdit::between(&read(entries[0])?, &read(entries[1])?);
        Ok(Self { path: path.clone(), entries, line_edit })
    }

    /// What happened to the file, where its rows do not say.
    pub fn remark(&self) -> Option<&'static str> {
        match self.entries {
            [None, _] => Some("new"),
            [_, None] => Some("removed"),
            [Some(old), Some(new)] if old.content() == new.content() => Some("mode changed"),
            _ if self.hunks == [[0..0, 0..0]] => Some("binary or very large"),
            _ => None,
        }
    }
}

impl Deref for FileEdit {
    type Target = LineEdit;

    fn deref(&self) -> &LineEdit {
        &self.line_edit
    }
}

impl LineEdit {
    pub fn between(before: &[u8], after: &[u8]) -> Self {
        let is_text = |bytes: &[u8]| bytes.len() <= LARGEST_TEXT && !bytes.contains(&0);
        let mut edit = Self { lines: Default::default(), hunks: vec![] };
        if is_text(before) && is_text(after) {
            let input = InternedInput::new(byte_lines(before), byte_lines(after));
            let mut diff = Diff::compute(Algorithm::Histogram, &input);
            diff.postprocess_lines(&input);
            let wide = |range: Range<u32>| range.start as usize..range.end as usize;
            edit.hunks = diff.hunks().map(|hunk| [wide(hunk.before), wide(hunk.after)]).collect();
            edit.lines = [before, after].map(|bytes| byte_lines(bytes).map(Vec::from).collect());
        }
        if edit.hunks.is_empty() {
            edit.hunks.push([0..0, 0..0]);
        }
        edit
    }

    /// The old text with some of the hunks made, which must be in order.
    pub fn with(&self, chosen: &[usize]) -> Vec<u8> {
        let [before, after] = &self.lines;
        let (mut lines, mut done) = (Vec::new(), 0);
        for [removed, added] in chosen.iter().map(|&hunk| self.hunks[hunk].clone()) {
            lines.extend(&before[done..removed.start]);
            lines.extend(&after[added]);
            done = removed.end;
        }
        lines.into_iter().chain(&before[done..]).flatten().copied().collect()
    }

    /// Lines of the old (0) or the new (1) file, without their endings.
    pub fn text(&self, side: usize, lines: Range<usize>) -> Vec<String> {
        let lines = self.lines[side][lines].iter().map(|line| String::from_utf8_lossy(line));
        lines.map(|line| line.trim_end_matches(['\r', '\n']).into()).collect()
    }

    /// Whether a hunk changes a line, counted from 1, of the old (0) or the new (1) file, or adds
    /// or removes lines just beside it.
    pub(crate) fn touches(&self, side: usize, line: u32) -> bool {
        let line = line as usize;
        self.hunks.iter().map(|hunk| &hunk[side]).any(|range| match range.is_empty() {
            true => (range.start..=range.start + 1).contains(&line),
            false => (range.start + 1..=range.end).contains(&line),
        })
    }

    /// The hunks for which `is_shown` holds, with the lines around them.
    pub fn rows(&self, is_shown: impl Fn(usize) -> bool) -> Vec<EditRow> {
        let row = |mark, index: usize| {
            let line = &self.lines[usize::from(mark != EditMark::Removed)][index];
            let text = String::from_utf8_lossy(line).trim_end().replace('\t', "    ");
            EditRow { mark, number: index + 1, text: text.into() }
        };
        let (mut rows, mut done) = (Vec::new(), 0);
        for (index, [removed, added]) in self.hunks.iter().cloned().enumerate() {
            if !is_shown(index) || removed.is_empty() && added.is_empty() {
                continue;
            }
            let floor = index.checked_sub(1).map_or(0, |before| self.hunks[before][1].end);
            let ceiling =
                self.hunks.get(index + 1).map_or(self.lines[1].len(), |next| next[1].start);
            let start = added.start.saturating_sub(CONTEXT).max(floor).max(done);
            if start > done && !rows.is_empty() {
                rows.push(EditRow { mark: EditMark::Gap, number: 0, text: Untrusted::default() });
            }
            done = ceiling.min(added.end + CONTEXT);
            rows.extend((start..added.start).map(|line| row(EditMark::Same, line)));
            rows.extend(removed.map(|line| row(EditMark::Removed, line)));
            rows.extend(added.clone().map(|line| row(EditMark::Added, line)));
            rows.extend((added.end..done).map(|line| row(EditMark::Same, line)));
        }
        rows
    }
}
