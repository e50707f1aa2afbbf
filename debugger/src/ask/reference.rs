//! Answers in the user's place, from a run that is known to be right.

use anyhow::Result;
use ttd_analysis::dataflow::slice::OutputOfRun;
use ttd_replayer::session::Session;
use ttd_trace_format::{Effect, EventKind};

use super::conduct::Conduct;
use super::tree::Tree;
use crate::documents::ask::Answer;

/// Of the calls of the same function, this many with the same arguments are looked at.
const MOST_CANDIDATES: usize = 8;

pub struct Reference {
    pub tree: Tree,
    pub output: OutputOfRun,
}

/// The arguments, and the result of the first read of standard input. A run that crashes may not read the rest.
pub fn start_of_input(session: &Session) -> Result<(Vec<Vec<u8>>, Option<i64>)> {
    let (image, mut first_read) = (session.recording().image(session.start().image)?, None);
    session.recording().scan_events(image, |event, effects| {
        if let EventKind::Syscall { result, .. } = event.kind
            && effects.iter().any(|it| matches!(it, Effect::Reads { .. }))
        {
            first_read = Some(result);
        }
        first_read.is_none()
    })?;
    Ok((image.start.arguments.iter().skip(1).cloned().collect(), first_read))
}

impl Reference {
    /// The call that the same way down the tree leads to: the second call of `f` in the third of `g`, and so on.
    fn counterpart(&mut self, ours: &Tree, index: usize) -> Result<Option<usize>> {
        let mut way =
            Vec::from_iter(std::iter::successors(Some(index), |&it| ours.nodes[it].parent));
        let (mut caller, mut facing) = (way.pop().unwrap_or(0), 0);
        for &callee in way.iter().rev() {
            self.tree.read_callees(facing)?;
            let name = ours.name(callee);
            let turn = ours.nodes[caller]
                .call
                .calls
                .iter()
                .filter(|&&it| it < callee && ours.name(it) == name)
                .count();
            let Some(&next) = self.tree.nodes[facing]
                .call
                .calls
                .iter()
                .filter(|&&it| self.tree.name(it) == name)
                .nth(turn)
            else {
                return Ok(None);
            };
            (caller, facing) = (callee, next);
        }
        Ok(Some(facing))
    }

    /// It knows only of calls that it made too, with the same arguments and globals.
    pub fn judge(
        &mut self,
        ours: &Tree,
        index: usize,
        conduct: &Conduct,
    ) -> Result<(Answer, Option<Conduct>)> {
        let (counterpart, call) = (self.counterpart(ours, index)?, &ours.nodes[index].call);
        let is_alike = |&it: &usize| {
            let theirs = &self.tree.nodes[it].call;
            theirs.function == call.function
                && theirs
                    .arguments
                    .iter()
                    .map(|it| &it.1.text)
                    .eq(call.arguments.iter().map(|it| &it.1.text))
        };
        let others =
            Vec::from_iter((0..self.tree.nodes.len()).filter(is_alike).take(MOST_CANDIDATES));
        for candidate in counterpart.into_iter().chain(others) {
            let theirs = Conduct::of(&mut self.tree, candidate, &self.output)?;
            match (conduct.starts_like(&theirs), conduct.ends_like(&theirs)) {
                (true, true) => return Ok((Answer::Right, None)),
                // Any other call may have read other input, or a heap that differs.
                (true, false) if Some(candidate) == counterpart => {
                    return Ok((Answer::Wrong, Some(theirs)));
                }
                _ => {}
            }
        }
        Ok((Answer::Unknown, None))
    }
}
