//! Finds the atomic loads and stores among the accesses that seem to race.
//!
//! On x86 they are plain moves. C has no header that makes them, so only the source text or the variable's type tells.

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_analysis::dataflow::slice::variable_at;
use ttd_replayer::session::{Session, SessionError};
use ttd_symbols::{SourceFrame, SourceLocation, is_toolchain_source};
use ttd_trace_format::{Address, FileId};

use super::trust::Trust;
use super::watched::Access;

const MOST_SOURCES: usize = 2000;
/// How deep macros that use other macros are followed.
const DEEPEST_MACRO: usize = 3;
/// How many lines a statement is followed back.
const LONGEST_STATEMENT: u32 = 3;

fn words(text: &str) -> impl Iterator<Item = &str> {
    let code = text.split("//").next().unwrap_or(text);
    code.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

fn is_atomic_operation(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let is_access = ["load", "store", "clear", "read", "write", "get", "set"]
        .iter()
        .any(|it| word.contains(it));
    word.contains("atomic") && is_access
        || ["__sync_lock_release", "read_once", "write_once"].contains(&&*word)
}

/// Each macro's name, and its text with the lines that continue it.
fn macros_in<'a>(mut lines: impl Iterator<Item = &'a str>) -> Vec<(String, String)> {
    let mut macros = Vec::new();
    while let Some(line) = lines.next() {
        let definition = line
            .trim_start()
            .strip_prefix('#')
            .and_then(|it| it.trim_start().strip_prefix("define"));
        let Some(mut text) = definition.map(str::to_owned) else { continue };
        while text.trim_end().ends_with('\\')
            && let Some(more) = lines.next()
        {
            text.push_str(more);
        }
        let name = words(&text).next().map(str::to_owned);
        macros.extend(name.map(|name| (name, text)));
    }
    macros
}

fn is_atomic_function(frame: &SourceFrame) -> bool {
    let name = frame.function.as_deref().unwrap_or_default();
    ["core::sync::atomic::", "std::atomic", "std::__atomic", "std::__1::__cxx_atomic"]
        .iter()
        .any(|it| name.starts_with(it))
}

#[derive(Default)]
pub struct AtomicSources {
    /// For each binary, the macros of its sources that make atomic accesses.
    macros: FxHashMap<FileId, FxHashSet<String>>,
}

impl AtomicSources {
    fn macros_at(&mut self, session: &Session, pc: Address) -> Option<&FxHashSet<String>> {
        let loaded = session.snapshot().binary_at(pc)?;
        let paths = || loaded.binary.module().into_iter().flat_map(|it| it.source_paths());
        Some(self.macros.entry(loaded.file).or_insert_with(|| {
            let own = paths().filter(|path| !is_toolchain_source(path) && !path.ends_with(".rs"));
            let sources = own.take(MOST_SOURCES).filter_map(|path| session.source_at(pc, &path));
            let all = Vec::from_iter(sources.flat_map(|source| macros_in(source.lines())));
            (0..DEEPEST_MACRO).fold(FxHashSet::default(), |known, _| {
                let is_atomic = |text: &str| {
                    words(text).any(|it| is_atomic_operation(it) || known.contains(it))
                };
                all.iter().filter(|it| is_atomic(&it.1)).map(|it| it.0.clone()).collect()
            })
        }))
    }

    fn is_atomic_statement(&mut self, session: &Session, pc: Address, at: &SourceLocation) -> bool {
        let Some((source, macros)) =
            session.source_at(pc, &at.file).zip(self.macros_at(session, pc))
        else {
            return false;
        };
        let earlier =
            (1..=LONGEST_STATEMENT).map_while(|back| source.line(at.line.checked_sub(back)?));
        let continued = earlier.take_while(|line| {
            line.trim_end().ends_with(['(', ',', '=']) || line.contains("omp atomic")
        });
        source.line(at.line).into_iter().chain(continued).any(|line| {
            line.contains("omp atomic")
                || words(line).any(|it| is_atomic_operation(it) || macros.contains(it))
        })
    }

    /// How the instruction of an access should be judged, if not as a plain one.
    pub fn trust_of(
        &mut self,
        session: &mut Session,
        access: &Access,
    ) -> Result<Option<Trust>, SessionError> {
        session.seek(access.moment.position)?;
        let (pc, program) = (access.moment.position.pc, session.snapshot().program());
        let frames = program.frames_at(pc);
        // Rust's lock-free containers read a slot that may be changing in this way, and then check whether it was.
        let is_volatile = |frame: &SourceFrame| {
            let name = frame.function.as_deref().unwrap_or_default();
            name.starts_with("core::ptr::read_volatile")
                || name.starts_with("core::ptr::write_volatile")
        };
        if access.routine.is_empty() && frames.iter().any(is_volatile) {
            return Ok(Some(Trust::Trusted));
        }
        let is_guard = program
            .symbol_at(access.span.start)
            .is_some_and(|it| it.0.linkage_name().starts_with("_ZGV"));
        let is_atomic = access.routine.is_empty()
            && (is_guard
                || frames.iter().any(is_atomic_function)
                || frames
                    .first()
                    .and_then(|it| it.location.as_ref())
                    .is_some_and(|at| self.is_atomic_statement(session, pc, at))
                || variable_at(session, access.moment.thread, access.span)
                    .is_some_and(|it| it.1.is_atomic()));
        Ok(is_atomic.then_some(Trust::Atomic))
    }
}
