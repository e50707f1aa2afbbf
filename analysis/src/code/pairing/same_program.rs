//! Tells two builds of one program from two programs.
//!
//! Any two programs have a `main`, lines such as `return 0;`, and perhaps a library in common, and
//! many are called `a.out`. So this goes by the text of the file that holds `main`, or without that
//! by the names of the functions.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;
use ttd_replayer::recording::SourceText;

use super::{Pairing, text_of};
use crate::code::program::OwnBinary;
use crate::fingerprint;

/// Texts are compared by their phrases, which are runs of this many tokens.
const PHRASE: usize = 4;
/// With fewer phrases, a text can be within another by accident, or change wholly in one edit.
const LEAST_TELLING: usize = 40;
/// The shares that two builds have in common: in general, if they were made from one path, and of
/// the shorter text if code was moved out of it.
const ALIKE: f64 = 0.4;
const ALIKE_IN_PLACE: f64 = 0.1;
const ALIKE_WITHIN: f64 = 0.7;

impl Pairing {
    /// True where there is nothing to tell by, and for two executables that test the same code.
    pub fn is_one_program(&self) -> bool {
        self.shared_code.is_some()
            || *self.is_one_program.get_or_init(|| self.compare_executables().unwrap_or(true))
    }

    fn compare_executables(&self) -> Option<bool> {
        let [ours, theirs] = self.programs.each_ref().map(|it| it.find(it.executable?));
        let executables = [ours?, theirs?];
        if executables.iter().any(|own| self.is_shared(own.binary.hash())) {
            return None;
        }
        let [ours, theirs] = [0, 1].map(|side| {
            let files = self.files[side].iter();
            let mut files = files.filter(|file| file.binary == executables[side].binary.hash());
            let file =
                files.find(|it| it.function_starts.keys().any(|it| last_part(it) == "main"))?;
            let text = text_of(&self.programs[side], file).filter(|it| !it.newer_than_binary)?;
            Some((&file.path, phrases(&text)))
        });
        let Some((ours, theirs)) = ours.zip(theirs) else {
            let [ours, theirs] = executables.map(function_names);
            return Some(share_in_common(&ours, &theirs)? >= ALIKE);
        };
        let share = share_in_common(&ours.1, &theirs.1)?;
        let (fewest, shared) = (ours.1.len().min(theirs.1.len()), ours.1.intersection(&theirs.1));
        // A `main` that only calls the rest of the program may be the same in any two.
        if fewest < LEAST_TELLING && ours.0 != theirs.0 {
            let [our_rest, their_rest] = [0, 1]
                .map(|side| self.phrases_beside(side, executables[side], [ours.0, theirs.0][side]));
            if !our_rest.is_empty() && !their_rest.is_empty() {
                return Some(share_in_common(&our_rest, &their_rest)? >= ALIKE);
            }
        }
        Some(match ours.0 == theirs.0 {
            true => share >= ALIKE_IN_PLACE || fewest < LEAST_TELLING,
            false => {
                share >= ALIKE
                    || fewest >= LEAST_TELLING
                        && shared.count() as f64 >= ALIKE_WITHIN * fewest as f64
            }
        })
    }

    /// Those of an executable's other source files.
    fn phrases_beside(&self, side: usize, own: &OwnBinary, main: &str) -> FxHashSet<u64> {
        let files = self.files[side]
            .iter()
            .filter(|file| file.binary == own.binary.hash() && *file.path != *main);
        files
            .filter_map(|file| text_of(&self.programs[side], file))
            .flat_map(|it| phrases(&it))
            .collect()
    }
}

/// From 0 to 1. `None` if both are empty.
fn share_in_common(ours: &FxHashSet<u64>, theirs: &FxHashSet<u64>) -> Option<f64> {
    let total = ours.len() + theirs.len();
    (total > 0).then(|| 2.0 * ours.intersection(theirs).count() as f64 / total as f64)
}

/// The modules around a function are named after the crate, which may be `old` and `new`.
fn last_part(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

fn function_names(own: &OwnBinary) -> FxHashSet<u64> {
    let symbols = own.binary.portable_module().into_iter().flat_map(|it| it.function_symbols());
    let own_symbols = symbols.filter(|symbol| match own.lines() {
        Some(table) => table.row_at(symbol.address).is_some_and(|row| own.owns_row(row)),
        None => own.owns_function_at(symbol.address),
    });
    let names = own_symbols.map(|symbol| last_part(symbol.name()));
    names.filter(|&name| name != "main").map(fingerprint).collect()
}

/// Without comments, imports, and what every program has.
fn phrases(text: &SourceText) -> FxHashSet<u64> {
    const COMMON: &str = r"(?s:/\*.*?\*/)|//.*|(?m:^\s*(#\s*include|use |using ).*)|(int|fn)\s+main\s*\([^)]*\)|return\s+0\s*;";
    static TOKENS: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!(r"{COMMON}|(?<token>\w+|[^\s{{}}])")).ok());
    let text = Vec::from_iter(text.lines()).join("\n");
    let found = TOKENS.iter().flat_map(|pattern| pattern.captures_iter(&text));
    let tokens = Vec::from_iter(found.filter_map(|it| Some(it.name("token")?.as_str())));
    tokens.windows(PHRASE).map(fingerprint).collect()
}
