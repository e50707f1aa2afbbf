//! The functions that a run entered, and which of them are test code.

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_symbols::FileAddress;

use crate::code::test_functions::{FileRole, TestFunctions, is_rust};
use crate::compare::subject::ComparedRun;
use crate::paths::marks::{Key, MarkKind, StatementSite};
use crate::paths::own_path::{OwnPath, TokenId};

pub struct EnteredFunctions<'a> {
    pub own_path: &'a OwnPath,
    run: &'a ComparedRun,
    functions: Vec<EnteredFunction<'a>>,
    /// By token: an index into `functions`, if a function begins in it.
    by_token: Vec<Option<u32>>,
    /// By path, for the files that have been asked about.
    files: FxHashMap<&'a str, TestFunctions>,
}

#[derive(Clone, Copy)]
pub struct EnteredFunction<'a> {
    /// What both runs call it.
    pub key: Key,
    pub is_test_code: bool,
    /// Its first statement.
    site: &'a StatementSite,
    address: FileAddress,
}

/// What the source says of a function.
struct FunctionSource<'a> {
    path: &'a str,
    role: FileRole,
    is_test: bool,
}

/// What makes a function test code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TestCodeRule {
    FilesAndFunctions,
    /// For when the code under test is in the tests' own file or folder, or is a dependency.
    Functions,
}

impl<'a> EnteredFunctions<'a> {
    pub fn of(own_path: &'a OwnPath, run: &'a ComparedRun) -> Self {
        let meanings = &*own_path.token_meanings;
        let (table, mut functions) = (&meanings.token_table, Vec::new());
        let mut indexes = FxHashMap::default();
        let by_token = table.tokens.iter().zip(&table.plans).map(|(token, plan)| {
            let plan = &meanings.plans[(*plan)?.index()];
            let (key, first) = plan.function.zip(plan.marks.first())?;
            if token.calls == 0 && first.kind != MarkKind::Entry {
                return None;
            }
            Some(*indexes.entry((key, first.site)).or_insert_with(|| {
                let site = &meanings.sites[first.site.0 as usize];
                let address = plan.bias.to_file(first.pc);
                functions.push(EnteredFunction { key, is_test_code: false, site, address });
                functions.len() as u32 - 1
            }))
        });
        let by_token = by_token.collect();
        Self { own_path, run, functions, by_token, files: FxHashMap::default() }
    }

    /// The function that a token calls, or enters by a tail call.
    pub fn entered_by(&self, token: TokenId) -> Option<&EnteredFunction<'a>> {
        Some(&self.functions[self.by_token[token.0 as usize]? as usize])
    }

    pub fn name(&self, key: Key) -> Option<String> {
        self.functions.iter().find(|it| it.key == key)?.site.place().short_function()
    }

    pub fn keys(&self) -> FxHashSet<Key> {
        self.functions.iter().map(|function| function.key).collect()
    }

    /// The files of the tests that are not among the functions of the other run.
    pub fn files_of_own_tests(&mut self, others: &FxHashSet<Key>) -> FxHashSet<&'a str> {
        let own =
            Vec::from_iter(self.functions.iter().copied().filter(|it| !others.contains(&it.key)));
        let sources = own.into_iter().filter_map(|function| self.source_of(function));
        sources.filter(|source| source.is_test).map(|source| source.path).collect()
    }

    pub fn mark_test_code(&mut self, files_of_tests: &FxHashSet<&str>, rule: TestCodeRule) {
        let is_test_code = |FunctionSource { path, role, is_test }| {
            // Rust keeps its unit tests in the file of the code that they test.
            let is_beside_test = files_of_tests.contains(path) && !is_rust(path);
            is_test
                || role == FileRole::Framework
                || rule == TestCodeRule::FilesAndFunctions
                    && (role != FileRole::UnderTest || is_beside_test)
        };
        for index in 0..self.functions.len() {
            self.functions[index].is_test_code =
                self.source_of(self.functions[index]).is_some_and(is_test_code);
        }
    }

    /// `None` for a function without lines.
    fn source_of(&mut self, function: EnteredFunction<'a>) -> Option<FunctionSource<'a>> {
        let (binary, (path, line)) = (&function.site.binary, function.site.statement.line()?);
        let name = binary.portable_module()?.symbol_at(function.address)?.name();
        let read = || TestFunctions::of(path, self.run.source_in(binary.hash(), path));
        let tests = self.files.entry(path).or_insert_with(read);
        Some(FunctionSource { path, role: tests.role, is_test: tests.contains(name, line) })
    }
}
