//! What one call was given, and all that it did: its result, what it changed and what it printed.

use anyhow::Result;
use ttd_analysis::dataflow::slice::OutputOfRun;
use ttd_replayer::session::Session;
use ttd_symbols::Value;
use ttd_trace_format::{Address, Span};

use super::tree::{Tree, format};

const MOST_GLOBALS: usize = 200;
/// A pointer may be to the first of many. This many are looked at.
const MOST_ELEMENTS: u64 = 64;
const LARGEST_COMPARED: u64 = 1 << 20;
/// Where glibc's `FILE` has the start and the end of what it has yet to write.
const UNWRITTEN: u64 = 0x20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Change {
    pub name: String,
    pub before: String,
    pub after: String,
}

/// Its texts come from the trace, and are not yet safe to print.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Conduct {
    pub function: String,
    /// A pointer has what it points to, after a `&`.
    pub arguments: Vec<(String, String)>,
    /// The program's globals, as the call found them.
    globals: Vec<(String, String)>,
    pub has_returned: bool,
    pub result: Option<String>,
    pub changes: Vec<Change>,
    pub printed: Vec<u8>,
}

/// Something that the call could change, as it was at the start.
struct Watched {
    name: String,
    value: Value,
    text: String,
    bytes: Vec<u8>,
}

fn bytes_of(session: &Session, value: &Value) -> Option<Vec<u8>> {
    let memory = value.memory().filter(|it| it.end.0 - it.start.0 <= LARGEST_COMPARED)?;
    session.snapshot().read(Span::between(memory.start, memory.end)).ok()
}

fn watch(session: &Session, name: String) -> Option<Watched> {
    let view = session.view().ok()?;
    let value = view.evaluate(&session.frame().ok()?, &name).ok()?;
    let (bytes, printed) = (bytes_of(session, &value)?, view.print(&value, &format()).ok()?);
    printed.is_available.then_some(Watched { name, value, text: printed.text, bytes })
}

/// What `printf` has taken, but not yet given to the kernel.
fn buffered_output(session: &Session) -> Option<Vec<u8>> {
    let snapshot = session.snapshot();
    let stream = snapshot.binaries().find_map(|loaded| {
        let mut symbols = loaded.binary.portable_module()?.data_symbols().iter();
        Some(loaded.to_runtime(symbols.find(|it| it.linkage_name() == "_IO_2_1_stdout_")?.address))
    })?;
    let pointers = snapshot.read(Span::new(stream + UNWRITTEN, 16)).ok()?;
    let &[start, end] = pointers.as_chunks().0 else { return None };
    let [start, end] = [start, end].map(u64::from_le_bytes);
    snapshot
        .read(Span::new(
            Address(start),
            end.checked_sub(start).filter(|&it| it <= LARGEST_COMPARED)?,
        ))
        .ok()
}

impl Conduct {
    pub fn of(tree: &mut Tree, index: usize, output: &OutputOfRun) -> Result<Self> {
        tree.enter(index)?;
        let (node, session) = (&tree.nodes[index], &mut tree.session);
        let (mut arguments, mut watched) = (Vec::new(), Vec::new());
        for (name, printed) in &node.call.arguments {
            let is_pointer =
                session.view()?.evaluate(&session.frame()?, name).is_ok_and(|it| it.is_pointer());
            let target = is_pointer.then(|| watch(session, format!("*{name}"))).flatten();
            let shown = target
                .as_ref()
                .filter(|_| !printed.text.contains('"'))
                .map(|it| format!("&{}", it.text));
            arguments.push((name.clone(), shown.unwrap_or_else(|| printed.text.clone())));
            let later = (1..MOST_ELEMENTS)
                .take_while(|_| target.is_some())
                .map_while(|at| watch(session, format!("{name}[{at}]")));
            let later = Vec::from_iter(later);
            watched.extend(target.into_iter().chain(later));
        }
        let own = session
            .snapshot()
            .binaries()
            .filter(|it| !it.binary.is_systems())
            .filter_map(|it| it.binary.portable_module());
        let names = own
            .flat_map(|it| it.data_symbols())
            .map(|it| it.name())
            .filter(|name| !name.starts_with(['_', '<']) && !name.contains(['.', '@']));
        let is_local = |name: &&str| node.call.arguments.iter().any(|(known, _)| known == name);
        let is_static = |it: &Watched| {
            it.value
                .memory()
                .is_some_and(|memory| session.snapshot().binary_at(memory.start).is_some())
        };
        let found = Vec::from_iter(
            names
                .filter(|it| !is_local(it))
                .take(MOST_GLOBALS)
                .filter_map(|name| watch(session, name.into()))
                .filter(is_static),
        );
        let globals = found.iter().map(|it| (it.name.clone(), it.text.clone())).collect();
        let buffered = buffered_output(session).unwrap_or_default().len();

        session.seek(node.end)?;
        let (view, mut changes, mut seen) = (session.view()?, Vec::new(), Vec::new());
        for Watched { name, value, text, bytes } in found.into_iter().chain(watched) {
            let (memory, after) =
                (value.memory().unwrap_or_default(), view.print(&value, &format())?.text);
            let is_known = seen.iter().any(|it: &std::ops::Range<Address>| {
                it.start < memory.end && memory.start < it.end
            });
            if !is_known
                && (after != text || bytes_of(session, &value).is_some_and(|now| now != bytes))
            {
                changes.push(Change { name, before: text, after });
                seen.push(memory);
            }
        }
        let mut printed = output.written_within(node.call.position..node.end);
        printed.extend(buffered_output(session).unwrap_or_default());
        printed.drain(..buffered.min(printed.len()));
        session.snapshot().check()?;
        let (function, result) = (
            node.call.function.clone().unwrap_or("??".into()),
            node.call.result.as_ref().map(|it| it.text.clone()),
        );
        Ok(Self {
            function,
            arguments,
            globals,
            has_returned: node.call.has_returned,
            result,
            changes,
            printed,
        })
    }

    pub fn starts_like(&self, other: &Self) -> bool {
        let agrees = |(name, text): &(String, String)| {
            other.globals.iter().all(|it| it.0 != *name || it.1 == *text)
        };
        (&self.function, &self.arguments) == (&other.function, &other.arguments)
            && self.globals.iter().all(agrees)
    }

    /// What a variable held before may be chance, as in one that was not yet set.
    pub fn ends_like(&self, other: &Self) -> bool {
        let is_matched = |ours: &Self, theirs: &Self| {
            ours.changes.iter().all(|change| {
                match theirs.changes.iter().find(|it| it.name == change.name) {
                    Some(facing) => facing.after == change.after,
                    None => change.before == change.after,
                }
            })
        };
        (self.has_returned, &self.result, &self.printed)
            == (other.has_returned, &other.result, &other.printed)
            && is_matched(self, other)
            && is_matched(other, self)
    }
}
