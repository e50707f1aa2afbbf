//! Reads where the code of each source line is in a program.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gimli::{Dwarf, EndianSlice, LittleEndian};
use object::{Object, ObjectSection};

/// A line of the `file`th of some files.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Line {
    pub file: usize,
    pub number: u32,
}

/// The addresses at which statements of `files` start.
pub fn statements(program: &Path, files: &[PathBuf]) -> Result<Vec<(u64, Line)>> {
    let bytes = fs::read(program)?;
    let elf = object::File::parse(&*bytes)?;
    let code = elf.section_by_name(".text").context("the program has no code")?.address();
    let dwarf = Dwarf::load(|id| {
        let data = elf.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| EndianSlice::new(data, LittleEndian))
    })?;
    let (mut statements, mut headers) = (Vec::new(), dwarf.units());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let (Some(lines), Some(folder)) = (unit.line_program.clone(), unit.comp_dir) else {
            continue;
        };
        let folder = PathBuf::from(folder.to_string()?);
        if !files.iter().any(|file| file.starts_with(&folder)) {
            continue;
        }
        let mut file_of_index = Vec::new();
        for index in 0..=lines.header().file_names().len() {
            let mut path = folder.clone();
            if let Some(entry) = lines.header().file(index as u64) {
                for part in entry.directory(lines.header()).into_iter().chain([entry.path_name()]) {
                    path.push(dwarf.attr_string(&unit, part)?.to_string()?);
                }
            }
            file_of_index.push(files.iter().position(|file| *file == path));
        }
        // The linker leaves the rows of a discarded function in a sequence that starts at 0.
        let (mut rows, mut sequence_start) = (lines.rows(), None);
        while let Some((_, row)) = rows.next_row()? {
            let is_linked = *sequence_start.get_or_insert(row.address()) >= code;
            if row.end_sequence() {
                sequence_start = None;
            } else if let (true, Some(number), Some(&Some(file))) = (
                is_linked && row.is_stmt(),
                row.line(),
                file_of_index.get(row.file_index() as usize),
            ) {
                statements.push((row.address(), Line { file, number: number.get() as u32 }));
            }
        }
    }
    Ok(statements)
}
