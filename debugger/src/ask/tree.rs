//! The calls of one run. A tree that is too large to read at once is read in parts, as they are needed.

use anyhow::{Result, ensure};
use ttd_replayer::session::{Session, SessionError, TreeCall, When};
use ttd_symbols::Format;
use ttd_trace_format::Position;

/// Depths to try, each with the most calls that it may find.
const READINGS: [(usize, usize); 3] = [(64, 2_000), (2, 2_000), (1, 50_000)];

pub struct Node {
    /// Its `calls` are indexes into [`Tree::nodes`].
    pub call: TreeCall,
    pub parent: Option<usize>,
    /// For one that never returned, where its caller or the run ended.
    pub end: Position,
    /// Whether its callees have been looked for.
    pub is_read: bool,
}

pub struct Tree {
    pub session: Session,
    /// The root is first, and each call comes after its caller.
    pub nodes: Vec<Node>,
}

/// Addresses say nothing to the user, and differ between runs.
pub fn format() -> Format {
    Format { hide_addresses: true, ..Format::default() }
}

impl Tree {
    /// The root is the outermost call of the program's own code at a moment.
    pub fn at(mut session: Session, when: &When) -> Result<Self> {
        session.visit(when, None)?;
        let own = session.view()?.frames().enumerate().filter(|(_, it)| session.is_own(it)).last();
        session.select_frame(
            own.ok_or_else(|| {
                anyhow::anyhow!("none of the program's own code with debug info is running there")
            })?
            .0,
        )?;
        let call = session.call_tree(0, 1, &format())?.calls.remove(0);
        let end = call.end.unwrap_or(session.end());
        Ok(Self { session, nodes: vec![Node { call, parent: None, end, is_read: false }] })
    }

    /// At its first statement, with its frame selected.
    pub fn enter(&mut self, index: usize) -> Result<(), SessionError> {
        self.session.seek(self.nodes[index].call.position)?;
        let real = self.session.view()?.frames().position(|it| !it.inlined);
        self.session.select_frame(real.unwrap_or(0))
    }

    pub fn read_callees(&mut self, index: usize) -> Result<()> {
        if self.nodes[index].is_read {
            return Ok(());
        }
        for (depth, most) in READINGS {
            self.enter(index)?;
            let tree = self.session.call_tree(depth, most, &format())?;
            if !tree.is_cut_short {
                self.graft(index, tree.calls, depth);
                return Ok(());
            }
            ensure!(
                depth > 1,
                "{} makes over {} calls, too many to ask about; `ttd reduce` finds a smaller input",
                self.name(index),
                ttd_text::grouped(most as u64)
            );
        }
        Ok(())
    }

    /// The first of `calls` is the one at `root`.
    fn graft(&mut self, root: usize, calls: Vec<TreeCall>, depth: usize) {
        let offset = self.nodes.len() - 1;
        // For each of `calls`, its caller's node and its own depth.
        let mut places = vec![(root, 0); calls.len()];
        for (number, mut call) in calls.into_iter().enumerate() {
            let (index, (parent, level)) =
                (if number == 0 { root } else { offset + number }, places[number]);
            for callee in &mut call.calls {
                places[*callee] = (index, level + 1);
                *callee += offset;
            }
            if number == 0 {
                (self.nodes[root].call.calls, self.nodes[root].is_read) = (call.calls, true);
            } else {
                let end = call.end.unwrap_or(self.nodes[parent].end);
                self.nodes.push(Node { call, parent: Some(parent), end, is_read: level < depth });
            }
        }
    }

    pub fn name(&self, index: usize) -> &str {
        self.nodes[index].call.function.as_deref().unwrap_or("??")
    }

    /// The innermost call that has been read and was under way at a position.
    pub fn holding(&self, position: Position) -> usize {
        let mut index = 0;
        loop {
            let callees = &self.nodes[index].call.calls;
            let begun =
                &callees[..callees.partition_point(|&it| self.nodes[it].call.position <= position)];
            match begun.last().filter(|&&it| position <= self.nodes[it].end) {
                Some(&callee) => index = callee,
                None => return index,
            }
        }
    }
}
