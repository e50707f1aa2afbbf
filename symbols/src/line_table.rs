//! A whole module's line table, for turning executed code into sets of statements.
//!
//! Rows are sorted by address and never overlap. In optimised code a statement may have no
//! instruction of its own: its row is empty, and it runs when the instruction at its address does.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::FileAddress;
use crate::dwarf::DwarfInfo;

/// A source file within one [`LineTable`]. Each path has exactly one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileIndex(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LineRow {
    pub start: FileAddress,
    pub end: FileAddress,
    pub file: FileIndex,
    /// Never zero: code that belongs to no line has no row.
    pub line: u32,
    /// Zero if unknown.
    pub column: u16,
    /// Whether the compiler recommends `start` as a place to stop for this line.
    pub is_stmt: bool,
}

#[derive(Debug, Default)]
pub struct LineTable {
    files: Vec<Arc<str>>,
    rows: Vec<LineRow>,
}

impl LineTable {
    pub(crate) fn read(info: &DwarfInfo) -> LineTable {
        let mut table = LineTable::default();
        let mut indexes: FxHashMap<&str, FileIndex> = FxHashMap::default();
        for unit in info.unit_indexes().filter(|&unit| info.unit(unit).has_code) {
            let paths = info.files(unit);
            let mut unit_indexes = vec![None; paths.len()];
            for row in &info.lines(unit).rows {
                let Some(path) = paths.get(row.file as usize) else { continue };
                // An inline function is described by every unit that uses it. One copy counts.
                if row.line == 0 || path.is_empty() || info.unit_at(row.start) != Some(unit) {
                    continue;
                }
                let file = *unit_indexes[row.file as usize].get_or_insert_with(|| {
                    *indexes.entry(path).or_insert_with(|| {
                        table.files.push(path.clone());
                        FileIndex(table.files.len() as u32 - 1)
                    })
                });
                table.rows.push(LineRow {
                    start: FileAddress(row.start),
                    end: FileAddress(row.end()),
                    file,
                    line: row.line,
                    column: row.column,
                    is_stmt: row.is_stmt,
                });
            }
        }
        table.rows.sort_by_key(|row| row.start);
        let mut next_start = FileAddress(u64::MAX);
        for row in table.rows.iter_mut().rev() {
            row.end = row.end.min(next_start);
            next_start = row.start;
        }
        table
    }

    /// The full paths of the files that have code, by [`FileIndex`].
    pub fn files(&self) -> &[Arc<str>] {
        &self.files
    }

    pub fn path(&self, file: FileIndex) -> &Arc<str> {
        &self.files[file.0 as usize]
    }

    pub fn rows(&self) -> &[LineRow] {
        &self.rows
    }

    /// The row whose bytes include an address.
    pub fn row_at(&self, address: FileAddress) -> Option<&LineRow> {
        let after = self.rows.partition_point(|row| row.start <= address);
        self.rows[..after].last().filter(|row| address < row.end)
    }

    /// The rows that run when this code does, empty ones included.
    pub fn rows_in(&self, code: Range<FileAddress>) -> &[LineRow] {
        let first =
            self.rows.partition_point(|row| row.start < code.start && row.end <= code.start);
        let rows = &self.rows[first..];
        &rows[..rows.partition_point(|row| row.start < code.end)]
    }
}
