//! The functions that a run entered, and which of them are test code.

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_symbols::FileAddress;

use crate::code::test_code::{self, SourceFunction, TestKind};
use crate::compare::subject::ComparedRun;
use crate::paths::marks::{Key, MarkKind, StatementSite};
use crate::paths::own_path::{OwnPath, TokenId};

pub struct EnteredFunctions<'a> {
    pub own_path: &'a OwnPath,
    run: &'a ComparedRun,
    functions: Vec<EnteredFunction<'a>>,
    /// By token: an index into `functions`, if a function begins in it.
    by_token: Vec<Option<u32>>,
}

pub struct EnteredFunction<'a> {
    /// What both runs call it.
    pub key: Key,
    pub is_test_code: bool,
    /// Its first statement.
    site: &'a StatementSite,
    address: FileAddress,
}

/// A test that only one of the two runs entered.
pub struct OwnTest {
    pub kind: TestKind,
    name: String,
    path: String,
}

/// What makes a function test code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TestCodeRule {
    FilesAndFunctions,
    /// For when the code under test is in the tests' own file or folder.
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
        Self { own_path, run, functions, by_token }
    }

    /// The function that a token calls, or enters by a tail call.
    pub fn entered_by(&self, token: TokenId) -> Option<&EnteredFunction<'a>> {
        Some(&self.functions[self.by_token[token.0 as usize]? as usize])
    }

    pub fn name(&self, key: Key) -> Option<String> {
        self.functions.iter().find(|it| it.key == key)?.site.place().short_function()
    }

    pub fn tests_not_in(&self, other: &Self) -> Vec<OwnTest> {
        let theirs = FxHashSet::from_iter(other.functions.iter().map(|it| it.key));
        let as_test = |it: &SourceFunction<'_>| {
            Some(OwnTest { kind: it.test_kind()?, name: it.name.into(), path: it.path.into() })
        };
        let own = self.functions.iter().filter(|it| !theirs.contains(&it.key));
        own.filter_map(|function| self.ask(function, as_test)?).collect()
    }

    pub fn mark_test_code(&mut self, tests: &[OwnTest], rule: TestCodeRule) {
        let names = FxHashSet::from_iter(tests.iter().map(|test| test.name.as_str()));
        // Rust keeps its unit tests in the file of the code that they test.
        let paths = tests.iter().map(|test| test.path.as_str());
        let paths = FxHashSet::from_iter(paths.filter(|path| !test_code::is_rust(path)));
        let is_test_code = |it: &SourceFunction<'_>| {
            let is_in_test_file = || paths.contains(it.path) || test_code::is_test_file(it.path);
            rule == TestCodeRule::FilesAndFunctions && is_in_test_file()
                || test_code::is_framework_file(it.path)
                || it.is_in_test_module()
                || it.name.match_indices("::").any(|(end, _)| names.contains(&it.name[..end]))
                || it.test_kind().is_some()
        };
        for index in 0..self.functions.len() {
            self.functions[index].is_test_code =
                self.ask(&self.functions[index], is_test_code).unwrap_or(false);
        }
    }

    /// `None` for a function without lines.
    fn ask<T>(
        &self,
        EnteredFunction { site, address, .. }: &EnteredFunction<'_>,
        question: impl Fn(&SourceFunction<'_>) -> T,
    ) -> Option<T> {
        let (path, line) = site.statement.line()?;
        let name = site.binary.portable_module()?.symbol_at(*address)?.name();
        let source = self.run.source_in(site.binary.hash(), path);
        Some(question(&SourceFunction { name, path, line, source: source.as_deref() }))
    }
}
