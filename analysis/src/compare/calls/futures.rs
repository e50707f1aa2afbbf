//! The calls of a Rust `async fn`. Each is all the polls of one future, in whichever threads.
//!
//! The path alone does not say which future is polled, so that is read from a replay.

use std::cmp::Reverse;

use ttd_replayer::session::Polls;

use super::{CallEnding, CallExtent, CallFinder, Cutting, LAST, no_other_call, too_few_calls};
use crate::Error;
use crate::paths::own_path::OwnPath;
use crate::runs::progress::Progress;
use crate::runs::scope::RunScope;

/// `None` if the function is not `async`.
pub fn polls_of(
    own_path: &OwnPath,
    scope: &RunScope,
    function: &str,
    progress: &Progress,
) -> Result<Option<Polls>, Error> {
    let bodies = ["{{closure}}", "{closure#0}"].map(|body| format!("{function}::{body}"));
    let has_run = |name: &String| {
        CallFinder::new(own_path, name, progress).entries.iter().any(Option::is_some)
    };
    if !function.ends_with('}') && !bodies.iter().any(has_run) {
        return Ok(None);
    }
    Ok(scope.replay(progress)?.polls(function)?)
}

/// The failing call and then the passing one.
pub fn choose(
    own_path: &OwnPath,
    polls: &Polls,
    (function, number): (&str, Option<u64>),
    run: &str,
    progress: &Progress,
) -> Result<[Cutting; 2], Error> {
    let finder = CallFinder::new(own_path, &polls.body, progress);
    let mut spans = Vec::new();
    finder.each_call(&[], |span| spans.push(span))?;
    spans.sort_by_key(|span| span.start.tick);
    let owners = polls.calls.as_ref().filter(|owners| owners.len() == spans.len());
    let owners = owners.ok_or_else(|| {
        Error::Incomparable(format!(
            "{function} is async, and optimisation hides which call each poll belongs to; record a \
             debug build"
        ))
    })?;
    let mut calls = vec![Vec::new(); polls.is_pending.len()];
    spans.into_iter().zip(owners).for_each(|(span, &call)| calls[call].push(span));
    for (call, _) in calls.iter_mut().zip(&polls.is_pending).filter(|(_, pending)| **pending) {
        call.last_mut()
            .into_iter()
            .for_each(|last| last.ending = last.ending.max(CallEnding::Unfinished));
    }

    let count = calls.len() as u64;
    let last_poll = |index: usize| calls[index].last().map(|poll| (poll.ending, poll.start.tick));
    let failing = match number {
        None => (0..calls.len()).max_by_key(|&index| last_poll(index)),
        Some(LAST) => calls.len().checked_sub(1),
        Some(number) => (number <= count).then(|| number as usize - 1),
    };
    let failing = failing.ok_or_else(|| too_few_calls(run, function, count))?;
    let (name, began) = (calls[failing][0].strand, calls[failing][0].start.tick);
    let cut = |index: usize| finder.cut(&calls[index], name, function, index as u64 + 1, count);
    let (cutting, marked) = cut(failing)?;
    let (mut latest_call, mut distances) = (vec![usize::MAX; marked.len()], Vec::new());
    for (index, call) in calls.iter().enumerate() {
        if index == failing
            || last_poll(index).is_none_or(|(ending, _)| ending != CallEnding::Returned)
        {
            continue;
        }
        let (mut statements, mut shared) = (0, 0);
        finder.each_statement(call, |site| {
            let is_new = std::mem::replace(&mut latest_call[site], index) != index;
            statements += usize::from(is_new);
            shared += usize::from(is_new && marked[site]);
        })?;
        distances.push((
            Reverse(shared),
            statements,
            call[0].start.tick.0.abs_diff(began.0),
            index,
        ));
    }
    let (.., passing) = distances.into_iter().min().ok_or_else(|| no_other_call(run, function))?;
    Ok([cutting, cut(passing)?.0])
}

impl CallFinder<'_> {
    /// The site of each statement that runs in the polls.
    fn each_statement(
        &self,
        polls: &[CallExtent],
        mut visit: impl FnMut(usize),
    ) -> Result<(), Error> {
        let token_table = &self.own_path.token_meanings.token_table;
        for poll in polls {
            let mut reader = self.own_path.reader_at(&poll.strand, poll.start)?;
            while reader.spot != poll.end && !reader.spot.is_end() {
                let token = reader.token();
                let atoms = &token_table.atoms[token.first as usize..token.end as usize];
                atoms.iter().filter(|it| it.is_row).for_each(|it| visit(it.mark.site.0 as usize));
                reader.next_token()?;
            }
            self.progress.advance(0)?;
        }
        Ok(())
    }
}
