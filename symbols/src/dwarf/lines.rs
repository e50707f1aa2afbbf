//! One unit's line program, run once into rows sorted by address.
//!
//! Optimised code has several rows at one address. All are kept, since each may be the only trace
//! of a statement, and all but the last cover no bytes.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, ColumnType, constants as dw};

use super::DwarfBytes;
use super::die::UnitReader;
use crate::{own_code, source_path};

#[derive(Debug, Clone, Copy)]
pub struct LineProgramRow {
    pub start: u64,
    pub length: u32,
    pub file: u32,
    /// Zero for code that belongs to no line.
    pub line: u32,
    pub column: u16,
    pub is_stmt: bool,
    pub ends_prologue: bool,
}

impl LineProgramRow {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.length.into())
    }
}

#[derive(Default)]
pub struct UnitLines {
    pub rows: Vec<LineProgramRow>,
    /// Those of functions that the linker folded into one of the others. Not sorted.
    pub folded_rows: Vec<LineProgramRow>,
}

fn line_program<'a>(
    unit: &Rc<UnitReader<'a>>,
) -> Option<gimli::IncompleteLineProgram<DwarfBytes<'a>>> {
    let AttributeValue::DebugLineRef(offset) = unit.root()?.attribute(dw::DW_AT_stmt_list)? else {
        return None;
    };
    unit.dwarf.debug_line.program(offset, unit.unit.address_size(), None, None).ok()
}

pub fn read_files(unit: &Rc<UnitReader<'_>>, go_root: Option<&str>) -> Option<Vec<Arc<str>>> {
    let program = line_program(unit)?;
    let header = program.header();
    let root = unit.root()?;
    let compilation_directory = unit.info.compilation_directory(unit.index).unwrap_or_default();
    let [producer, name] = [dw::DW_AT_producer, dw::DW_AT_name].map(|it| root.string(it));
    let library =
        own_code::c_library_root(&producer.unwrap_or_default(), &name.unwrap_or_default());
    let path_of = |file: &gimli::FileEntry<_>| {
        let name = unit.path(file.path_name())?;
        let directory = file.directory(header).and_then(|directory| unit.path(directory));
        let directory = directory.unwrap_or_default();
        // Directory 0 is the compilation directory itself, even where that is relative.
        let parts = match file.directory_index() {
            0 if !directory.is_empty() => [&*directory, "", &name],
            _ => [&*compilation_directory, &directory, &name],
        };
        let path = source_path::join(&parts);
        Some(match library.filter(|_| !path.starts_with('/')) {
            Some(library) => source_path::join(&[library, &source_path::typed_tail(&path)]),
            None => match go_root {
                Some(root) => own_code::marked_if_in_go_root(path, root),
                None => path,
            },
        })
    };
    let unused_number_zero = (header.version() < 5).then(Arc::default);
    let paths = header.file_names().iter().map(|file| path_of(file).unwrap_or_default().into());
    Some(unused_number_zero.into_iter().chain(paths).collect())
}

impl UnitLines {
    pub fn read(unit: &Rc<UnitReader<'_>>) -> Option<UnitLines> {
        let mut program = line_program(unit)?.rows();
        let mut rows: Vec<LineProgramRow> = Vec::new();
        let mut sequence_start = 0;
        let mut sequences = Vec::new();
        while let Ok(Some((_, row))) = program.next_row() {
            if let Some(previous) = rows[sequence_start..].last_mut() {
                let length = row.address().saturating_sub(previous.start);
                previous.length = length.try_into().unwrap_or(0);
            }
            if row.end_sequence() {
                // Rows at the very end would seem to belong to whichever function comes next.
                while rows[sequence_start..].last().is_some_and(|last| last.length == 0) {
                    rows.pop();
                }
                if rows.get(sequence_start).is_some_and(|first| unit.info.is_code(first.start)) {
                    sequences.push(sequence_start..rows.len());
                }
                sequence_start = rows.len();
                continue;
            }
            rows.push(LineProgramRow {
                start: row.address(),
                length: 0,
                file: row.file_index().try_into().unwrap_or(u32::MAX),
                line: row.line().map_or(0, |line| line.get().try_into().unwrap_or(0)),
                column: match row.column() {
                    ColumnType::Column(column) => column.get().try_into().unwrap_or(0),
                    ColumnType::LeftEdge => 0,
                },
                is_stmt: row.is_stmt(),
                ends_prologue: row.prologue_end(),
            });
        }
        sequences.sort_by_key(|sequence| rows[sequence.start].start);
        let mut sorted: Vec<LineProgramRow> = Vec::with_capacity(rows.len());
        let mut folded_rows = Vec::new();
        for sequence in sequences {
            // Functions that the linker folded into one leave several sequences for the same code.
            if sorted.last().is_none_or(|last| last.end() <= rows[sequence.start].start) {
                sorted.extend_from_slice(&rows[sequence]);
            } else {
                folded_rows.extend_from_slice(&rows[sequence]);
            }
        }
        Some(UnitLines { rows: sorted, folded_rows })
    }

    /// The row that describes an address. As in gdb, of several rows that start together, the
    /// last that begins a statement is preferred.
    pub fn row_at(&self, address: u64) -> Option<&LineProgramRow> {
        let before = &self.rows[..self.rows.partition_point(|row| row.start <= address)];
        let last = before.last().filter(|last| address < last.end())?;
        let mut together = before.iter().rev().take_while(|row| row.start == last.start);
        together.find(|row| row.is_stmt && row.file == last.file).or(Some(last))
    }

    /// The unbroken code around an address that has its line, and whether a statement begins there.
    pub fn line_around(&self, address: u64) -> Option<(Range<u64>, bool)> {
        let row = self.row_at(address)?;
        let same_line = |at: u64| {
            self.row_at(at).filter(|other| (other.file, other.line) == (row.file, row.line))
        };
        let mut code = row.start..row.start;
        while let Some(earlier) = code.start.checked_sub(1).and_then(same_line) {
            code.start = earlier.start.min(code.start - 1);
        }
        while same_line(code.end).is_some() {
            let after = self.rows.partition_point(|row| row.start <= code.end);
            code.end = self.rows[after - 1].end();
        }
        Some((code, row.is_stmt && row.start == address))
    }

    /// The rows that start at an address or later.
    pub fn rows_from(&self, address: u64) -> &[LineProgramRow] {
        &self.rows[self.rows.partition_point(|row| row.start < address)..]
    }
}
