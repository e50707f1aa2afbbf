//! Compares two different tests by the calls that they make to the code under test.
//!
//! Their whole paths would part in the harness, and never meet again. So `functions` finds which
//! code is a test's, `calls` lists the calls from there to the rest, and `matching` pairs those. Each
//! run's path is then cut down to its matched calls, which are aligned in the usual way.

mod calls;
mod functions;
mod matching;

use std::collections::BTreeMap;

use ttd_replayer::session::{Session, SessionError, When};
use ttd_text::{Untrusted, counted, grouped};
use ttd_trace_format::Position;

use self::calls::{CallList, Caller};
use self::functions::{EnteredFunctions, TestCodeRule};
use crate::Error;
use crate::code::pairing::Pairing;
use crate::compare::neighbours::input_of;
use crate::compare::subject::ComparedRun;
use crate::paths::own_path::{OwnPath, PageStore, PathMatching};
use crate::paths::walk::{Strand, StrandName};
use crate::runs::parallel;
use crate::runs::progress::{Progress, Stage};
use crate::runs::scope::ImageRole;
use crate::runs::side::Side;

/// How the calls of two different tests were matched.
#[derive(Clone, Debug)]
pub struct TwoTests {
    /// The calls that each made to the code under test. The failing test's end at its failure.
    pub calls: [u64; 2],
    /// If there are none, nothing is aligned, and there is no divergence.
    pub matched_calls: u64,
    /// The function of the failing test's last call, if that call has no match.
    pub unmatched_last_call: Option<String>,
}

/// A strand of each run, and which of their calls have a match.
struct MatchedLists<'a> {
    lists: [&'a CallList; 2],
    is_matched: [Vec<bool>; 2],
}

impl TwoTests {
    /// What is compared, in a sentence or two that are safe to print.
    pub fn describe(&self) -> String {
        if self.matched_calls == 0 {
            let [failing, passing] = self.calls.map(|calls| counted(calls as usize, "call"));
            return format!(
                "The two tests call no function in common, so there is no divergence to show. The \
                 failing test made {failing} to the code under test, and the passing test {passing}."
            );
        }
        let last = self.unmatched_last_call.as_deref().map(|function| {
            format!(" That test's last call, to {}, has no match.", Untrusted::from(function))
        });
        format!(
            "The tests differ, so only matching calls to the code under test are compared ({} of \
             {} in the failing test).{}",
            grouped(self.matched_calls),
            grouped(self.calls[Side::Failing]),
            last.unwrap_or_default()
        )
    }
}

/// If the runs are of different tests, cuts their paths down to the calls that match. The failing
/// run is replayed to find its failure if it has at most `reach` ticks.
pub(crate) fn match_calls(
    own_paths: &mut [OwnPath; 2],
    subjects: &[ComparedRun; 2],
    pairing: &Pairing,
    reach: u64,
    progress: &Progress,
) -> Result<Option<TwoTests>, Error> {
    if pairing.builds_differ() {
        return Ok(None);
    }
    let mut functions =
        Side::BOTH.map(|side| EnteredFunctions::of(&own_paths[side], &subjects[side]));
    let keys = functions.each_ref().map(EnteredFunctions::keys);
    let files = Side::BOTH.map(|side| functions[side].files_of_own_tests(&keys[side.other()]));
    // Two runs of one command are of one test, even if only one of them calls `test_failed`.
    let are_two_tests = pairing.binaries_differ()
        || files.iter().all(|files| !files.is_empty())
            && input_of(&subjects[0].scope)? != input_of(&subjects[1].scope)?;
    if !are_two_tests {
        return Ok(None);
    }
    let ends = [failure_of(&subjects[Side::Failing], reach, progress)?, None];
    progress.begin(Stage::Aligning, 0);
    let mut lists = [Vec::new(), Vec::new()];
    for rule in [TestCodeRule::FilesAndFunctions, TestCodeRule::Functions] {
        for side in Side::BOTH {
            functions[side].mark_test_code(&files[side], rule);
            lists[side] = CallList::all(&functions[side], ends[side], progress)?;
        }
        if lists.iter().any(|lists| call_count(lists) > 0) {
            break;
        }
    }

    let mut pairs = Vec::new();
    for lists in pair_strands(&lists) {
        let is_matched = matching::matched(lists.map(|list| &list.functions[..]), progress)?;
        pairs.push(MatchedLists { lists, is_matched });
    }
    let of_tests = || pairs.iter().filter(|pair| pair.lists[0].caller == Caller::Test);
    let latest = lists[0].iter().filter(|it| it.caller == Caller::Test).max_by_key(|it| it.last);
    let unmatched = latest.filter(|list| {
        !of_tests()
            .any(|it| it.lists[0].strand == list.strand && it.is_matched[0].ends_with(&[true]))
    });
    let tests = TwoTests {
        calls: lists.each_ref().map(|lists| call_count(lists)),
        matched_calls: of_tests().flat_map(|it| &it.is_matched[0]).filter(|it| **it).count() as u64,
        unmatched_last_call: unmatched.and_then(|list| functions[0].name(*list.functions.last()?)),
    };
    if tests.matched_calls == 0 {
        set_apart(own_paths);
    } else {
        *own_paths = parallel::both(|side| only_matched(&functions[side], &pairs, side, progress))?;
    }
    Ok(Some(tests))
}

/// A path of just the calls that have a match, in strands that have the failing run's names.
fn only_matched(
    functions: &EnteredFunctions<'_>,
    pairs: &[MatchedLists<'_>],
    side: Side,
    progress: &Progress,
) -> Result<OwnPath, Error> {
    let (whole, mut page_store) = (functions.own_path, PageStore::default());
    let (mut strands, mut new_names) = (BTreeMap::new(), BTreeMap::new());
    for MatchedLists { lists, is_matched } in pairs {
        let (list, name) = (lists[side], lists[Side::Failing].strand);
        let tokens = list.copy(functions, &is_matched[side], &mut page_store, progress)?;
        strands.insert(name, (Strand { name, ..whole.strands[&list.strand].0 }, tokens));
        new_names.insert(list.strand, name);
    }
    Ok(OwnPath {
        token_meanings: whole.token_meanings.clone(),
        strands,
        turns: whole.turns.clone(),
        names: whole.names.iter().map(|name| new_names.get(name.as_ref()?).copied()).collect(),
        page_store,
        flow_copies: whole.flow_copies.clone(),
        matching: PathMatching::CallByCall,
    })
}

/// Leaves both paths whole, for the window to show, but pairs nothing in them.
fn set_apart([failing, passing]: &mut [OwnPath; 2]) {
    let new_name =
        |strand: &Strand| StrandName { role: ImageRole::OnlyPassing(strand.image), ..strand.name };
    for name in passing.names.iter_mut().flatten() {
        *name = new_name(&passing.strands[name].0);
    }
    let renamed = std::mem::take(&mut passing.strands).into_values().map(|(strand, tokens)| {
        let name = new_name(&strand);
        (name, (Strand { name, ..strand }, tokens))
    });
    passing.strands = renamed.collect();
    (failing.matching, passing.matching) = (PathMatching::Never, PathMatching::Never);
}

fn call_count(lists: &[CallList]) -> u64 {
    let of_tests = lists.iter().filter(|list| list.caller == Caller::Test);
    of_tests.map(|list| list.functions.len() as u64).sum()
}

/// A test may go on after an assertion has failed, and its later calls say nothing of that.
fn failure_of(
    run: &ComparedRun,
    reach: u64,
    progress: &Progress,
) -> Result<Option<Position>, Error> {
    if !run.recording.image_failed(run.image) || run.scope.length() > reach {
        return Ok(None);
    }
    let visit = |mut session: Session| {
        session.visit(&When::Failure, None)?;
        Ok(session.position())
    };
    match run.scope.session(progress).and_then(visit) {
        Ok(position) => Ok(Some(position)),
        Err(Error::Session(SessionError::Cancelled)) => Err(Error::Cancelled),
        // A run that cannot be replayed is reported when its values are compared.
        Err(Error::Session(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Strands pair by name. A harness may run two tests in different threads, so the tests' other
/// strands pair in the order of their first calls.
fn pair_strands([ours, theirs]: &[Vec<CallList>; 2]) -> Vec<[&CallList; 2]> {
    let mut free = BTreeMap::from_iter(theirs.iter().map(|it| ((it.strand, it.caller), it)));
    let (mut pairs, mut unpaired) = (Vec::new(), Vec::new());
    for list in ours {
        match free.remove(&(list.strand, list.caller)) {
            Some(other) => pairs.push([list, other]),
            None => unpaired.push(list),
        }
    }
    let [ours, theirs] = [unpaired, free.into_values().collect()].map(|mut lists| {
        lists.retain(|list| list.caller == Caller::Test && list.strand.signal.is_none());
        lists.sort_by_key(|list| list.first);
        lists
    });
    pairs.extend(ours.into_iter().zip(theirs).map(<[_; 2]>::from));
    pairs
}
