//! Looks for files, functions and text in a program's own code.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;
use ttd_symbols::FileAddress;
use ttd_trace_format::ImageId;

use super::{Binary, Recording, SourceText};

const MOST_FOUND: usize = 200;

pub struct PlaceFinder {
    recording: Recording,
    image: ImageId,
    files: OnceLock<Vec<FoundFile>>,
}

struct FoundFile {
    binary: Arc<Binary>,
    path: Arc<str>,
    source: OnceLock<Option<SourceText>>,
}

/// Something that was found. Its text is not yet safe to print.
pub struct FoundPlace {
    pub binary: Arc<Binary>,
    pub source: Option<(Arc<str>, u32)>,
    /// Known only for a function.
    pub address: FileAddress,
    /// The path, the function's name or the line.
    pub text: String,
}

/// How well a name answers a query, whose letters it must have in order. Less is better.
pub fn closeness(query: &str, name: &str) -> Option<(usize, usize)> {
    let (query, lower) = (query.to_lowercase(), name.to_lowercase());
    let last = lower.rsplit(['/', ':']).next().unwrap_or_default();
    let mut letters = lower.chars();
    if !query.chars().filter(|c| *c != ' ').all(|wanted| letters.any(|c| c == wanted)) {
        return None;
    }
    let tests = [last.starts_with(&query), last.contains(&query), lower.contains(&query)];
    Some((tests.iter().position(|&holds| holds).unwrap_or(tests.len()), name.len()))
}

fn best<T>(mut found: Vec<((usize, usize), T)>) -> impl Iterator<Item = T> {
    found.sort_by_key(|(closeness, _)| *closeness);
    found.into_iter().map(|(_, one)| one)
}

impl PlaceFinder {
    /// Reads nothing until it is asked.
    pub fn new(recording: &Recording, image: ImageId) -> Self {
        Self { recording: recording.clone(), image, files: OnceLock::new() }
    }

    /// The executable, and the libraries that did not come with the system.
    fn binaries(&self) -> Vec<Arc<Binary>> {
        let program = self.recording.program_file(self.image).map(|file| file.contents);
        let mapped: Vec<_> = self.recording.files_of(self.image).map(|it| it.contents).collect();
        let mut seen = FxHashSet::default();
        let files = self.recording.run().files.iter().filter(|(_, file)| {
            let is_own = Some(file.contents) == program || !super::is_system_path(&file.path);
            is_own && mapped.contains(&file.contents) && seen.insert(file.contents)
        });
        files.filter_map(|(&id, _)| self.recording.binary(id).ok()).collect()
    }

    fn own_files(&self) -> &[FoundFile] {
        self.files.get_or_init(|| {
            let mut files = Vec::new();
            for binary in self.binaries() {
                let paths = binary.module().map(|elf| elf.line_table().files()).unwrap_or_default();
                let own = paths.iter().filter(|it| self.recording.options().own_code.contains(it));
                files.extend(own.map(|path| FoundFile {
                    binary: binary.clone(),
                    path: path.clone(),
                    source: OnceLock::new(),
                }));
            }
            files
        })
    }

    /// Best first.
    pub fn files(&self, query: &str) -> Vec<FoundPlace> {
        let files = self.own_files().iter();
        let found = files.filter_map(|file| Some((closeness(query, &file.path)?, file)));
        best(found.collect()).take(MOST_FOUND).map(|file| file.spot(1, &file.path)).collect()
    }

    /// Best first.
    pub fn functions(&self, query: &str) -> Vec<FoundPlace> {
        let binaries = self.binaries();
        let mut found = Vec::new();
        for (binary, elf) in binaries.iter().filter_map(|it| Some((it, it.module()?))) {
            let symbols = elf.function_symbols().iter().filter(|symbol| !symbol.is_plt_stub());
            found.extend(
                symbols.filter_map(|it| Some((closeness(query, it.name())?, (binary, elf, it)))),
            );
        }
        let spots = best(found).filter_map(|(binary, elf, symbol)| {
            let source = elf.location_at(symbol.address).map(|at| (at.file, at.line));
            let is_own = source.as_ref().map_or(!elf.has_line_info(), |(file, _)| {
                self.recording.options().own_code.contains(file)
            });
            let (binary, address, text) = (binary.clone(), symbol.address, symbol.name().into());
            is_own.then_some(FoundPlace { binary, source, address, text })
        });
        spots.take(MOST_FOUND).collect()
    }

    /// The first lines that hold the query, beginning with those of the file `near`. Case matters
    /// only if the query has a capital.
    pub fn lines(&self, query: &str, near: Option<&str>) -> Vec<FoundPlace> {
        let minds_case = query.contains(char::is_uppercase);
        let holds = |line: &str| match minds_case {
            true => line.contains(query),
            false => line.to_lowercase().contains(query),
        };
        let mut files: Vec<&FoundFile> = self.own_files().iter().collect();
        files.sort_by_key(|file| Some(&*file.path) != near);
        let spots = files.into_iter().flat_map(|file| {
            let read = || self.recording.source(file.binary.hash(), &file.path).ok().flatten();
            let lines = (1..).zip(file.source.get_or_init(read).iter().flat_map(SourceText::lines));
            lines.filter(|(_, line)| holds(line)).map(|(at, line)| file.spot(at, line.trim()))
        });
        spots.take(MOST_FOUND).collect()
    }
}

impl FoundFile {
    fn spot(&self, line: u32, text: &str) -> FoundPlace {
        let source = Some((self.path.clone(), line));
        FoundPlace {
            binary: self.binary.clone(),
            source,
            address: FileAddress(0),
            text: text.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_of_a_name_beats_its_middle_its_folder_and_scattered_letters() {
        let names = ["src/Parse.c", "src/reparse.c", "parser/main.c", "pair/size.c"];
        let ranks = names.map(|name| closeness("parse", name).map(|(rank, _)| rank));
        assert_eq!(ranks, [0, 1, 2, 3].map(Some));
        assert_eq!(closeness("parse", "spare.c"), None);
    }
}
