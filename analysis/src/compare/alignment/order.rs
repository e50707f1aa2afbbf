//! Which of two points in a function comes first.
//!
//! The control flow that either run took is put in a weak topological order (Bourdoncle, 1993): a
//! node comes before all that it leads to, and a loop is kept together, its head first. Going back
//! to the head counts as a point of its own, after the rest of the loop. So of two runs in one call,
//! the one that is further on can wait for the other, which cannot slip past a point that they share.

use rustc_hash::FxHashMap;

use crate::paths::marks::FlowPoint;
use crate::paths::own_path::{Atom, TokenTable};

/// Places in the order, for one run's token table. An atom with no key has 0, and so waits for nothing.
pub struct Ranks {
    pub of_atoms: Vec<u32>,
    /// The highest of each token's atoms, leaving out those of a function that it enters.
    pub of_tokens: Vec<u32>,
}

pub fn ranks(token_tables: [&TokenTable; 2]) -> [Ranks; 2] {
    let keyed =
        || token_tables.iter().flat_map(|it| &it.atoms).filter(|atom| atom.mark.key.is_some());
    let mut indexes: FxHashMap<FlowPoint, u32> = FxHashMap::from_iter([(FlowPoint::default(), 0)]);
    for atom in keyed() {
        let next = indexes.len() as u32;
        indexes.entry(atom.mark.node).or_insert(next);
    }
    let edge = |atom: &Atom| (indexes[&atom.after] as usize, indexes[&atom.mark.node]);
    let mut successors = vec![Vec::new(); indexes.len()];
    keyed().map(edge).for_each(|(from, to)| successors[from].push(to));
    for list in &mut successors {
        list.sort_unstable();
        list.dedup();
    }
    let places = arrange(&successors);
    let rank = |atom: &Atom| match atom.mark.key.map(|_| edge(atom)) {
        Some((from, to)) if places[to as usize].head <= places[from].head => {
            places[to as usize].turn
        }
        Some((_, to)) => places[to as usize].head,
        None => 0,
    };
    token_tables.map(|token_table| {
        let of_atoms: Vec<u32> = token_table.atoms.iter().map(rank).collect();
        let of_tokens = token_table.tokens.iter().map(|token| {
            let end = if token.calls > 0 { token.first + 1 } else { token.end };
            of_atoms[token.first as usize..end as usize].iter().copied().max().unwrap_or(0)
        });
        Ranks { of_tokens: of_tokens.collect(), of_atoms }
    })
}

#[derive(Clone, Copy, Debug, Default)]
struct LoopPlace {
    head: u32,
    /// Of going back to the node.
    turn: u32,
}

enum OrderingTask {
    /// A strongly connected part, the node that it is entered by first.
    Part(Vec<u32>),
    Turn(u32),
}

/// Node 0 leads to all the others.
fn arrange(successors: &[Vec<u32>]) -> Vec<LoopPlace> {
    let mut places = vec![LoopPlace::default(); successors.len()];
    let mut splitter = Splitter { successors, numbers: vec![DONE; successors.len()] };
    let mut tasks = vec![OrderingTask::Part((0..successors.len() as u32).collect())];
    let mut next = 0;
    while let Some(task) = tasks.pop() {
        match task {
            OrderingTask::Turn(node) => places[node as usize].turn = next,
            OrderingTask::Part(nodes) => {
                places[nodes[0] as usize].head = next;
                tasks.push(OrderingTask::Turn(nodes[0]));
                tasks.extend(
                    splitter.split(nodes[0], &nodes[1..]).into_iter().map(OrderingTask::Part),
                );
            }
        }
        next += 1;
    }
    places
}

const UNSEEN: u32 = u32::MAX - 1;
/// Also for a node outside the part being split.
const DONE: u32 = u32::MAX;

/// Tarjan's algorithm, without recursion, since a function can have any number of nodes.
struct Splitter<'a> {
    successors: &'a [Vec<u32>],
    /// By node: its height on the stack of nodes that are in no part yet.
    numbers: Vec<u32>,
}

impl Splitter<'_> {
    /// The strongly connected parts of a loop's body, the last first.
    fn split(&mut self, head: u32, body: &[u32]) -> Vec<Vec<u32>> {
        body.iter().for_each(|&node| self.numbers[node as usize] = UNSEEN);
        let (mut parts, mut open) = (Vec::new(), vec![head]);
        let mut path = vec![(0, self.successors[head as usize].iter(), 0)];
        while let Some((number, rest, lowest)) = path.last_mut() {
            match rest.next() {
                Some(&node) if self.numbers[node as usize] == UNSEEN => {
                    let number = open.len() as u32;
                    self.numbers[node as usize] = number;
                    open.push(node);
                    path.push((number, self.successors[node as usize].iter(), number));
                }
                Some(&node) => *lowest = self.numbers[node as usize].min(*lowest),
                None => {
                    let (number, lowest) = (*number, *lowest);
                    path.pop();
                    let Some((.., outer)) = path.last_mut() else { break };
                    *outer = lowest.min(*outer);
                    if lowest == number {
                        let part = open.split_off(number as usize);
                        part.iter().for_each(|&node| self.numbers[node as usize] = DONE);
                        parts.push(part);
                    }
                }
            }
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loops_stay_together_and_end_with_their_turn() {
        // 1 heads a loop with a choice of 2 or 3. 3 repeats by itself, and 2 may break out by 4.
        let graph = [vec![1], vec![5, 2, 3], vec![4, 1], vec![3, 1], vec![5], vec![]];
        let at = arrange(&graph);
        for inside in [2, 3] {
            assert!(at[1].head < at[inside].head && at[inside].turn < at[1].turn);
        }
        assert!(at[3].head < at[3].turn && at[1].turn < at[4].head && at[4].turn < at[5].head);
    }
}
