//! The decisions that bear on one: those that share a variable with it, or with another such. The rest
//! stay true because their bytes are left alone.

use rustc_hash::FxHashMap;

use crate::path::Path;
use crate::term::{InputVariable, Term, TermShape};

const NONE: u32 = u32::MAX;

/// Sets of related variables, by union and find.
struct RelatedVariables<'a> {
    path: &'a Path,
    /// By node: one of its variables, once it has been visited.
    members: Vec<Option<u32>>,
    numbers: FxHashMap<InputVariable, u32>,
    parents: Vec<u32>,
}

impl RelatedVariables<'_> {
    fn root(&mut self, mut member: u32) -> u32 {
        while let Some(&parent) = self.parents.get(member as usize).filter(|it| **it != member) {
            self.parents[member as usize] = self.parents[parent as usize];
            member = parent;
        }
        member
    }

    fn unite(&mut self, a: u32, b: u32) -> u32 {
        let (a, b) = (self.root(a), self.root(b));
        if a != NONE && b != NONE {
            self.parents[a.max(b) as usize] = a.min(b);
        }
        a.min(b)
    }

    fn add(&mut self, term: Term) -> u32 {
        let mut pending = vec![term];
        while let Some(&term) = pending.last() {
            let (shape, before) = (self.path.nodes[term.0 as usize].shape, pending.len());
            pending.extend(shape.operands().filter(|it| self.members[it.0 as usize].is_none()));
            if pending.len() > before {
                continue;
            }
            pending.pop();
            self.members[term.0 as usize] = Some(match shape {
                TermShape::Variable(variable) => {
                    *self.numbers.entry(variable).or_insert_with(|| {
                        self.parents.push(self.parents.len() as u32);
                        self.parents.len() as u32 - 1
                    })
                }
                _ => shape.operands().fold(NONE, |all, it| {
                    self.unite(all, self.members[it.0 as usize].unwrap_or(NONE))
                }),
            });
        }
        self.members[term.0 as usize].unwrap_or(NONE)
    }
}

/// Those of `others` that are related to any of `wanted`. All are indexes of decisions.
pub fn related(path: &Path, wanted: &[usize], others: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut related = RelatedVariables {
        path,
        members: vec![None; path.nodes.len()],
        numbers: FxHashMap::default(),
        parents: Vec::new(),
    };
    let others =
        Vec::from_iter(others.map(|index| (index, related.add(path.decisions[index].term))));
    let members =
        Vec::from_iter(wanted.iter().map(|&index| related.add(path.decisions[index].term)));
    let family = members.into_iter().fold(NONE, |all, member| related.unite(all, member));
    others
        .into_iter()
        .filter(|(_, member)| family != NONE && related.root(*member) == family)
        .map(|it| it.0)
        .collect()
}

/// The nodes of some terms, operands first.
pub fn cone(path: &Path, terms: impl Iterator<Item = Term>) -> Vec<Term> {
    let (mut is_seen, mut pending, mut cone) =
        (vec![false; path.nodes.len()], Vec::from_iter(terms), Vec::new());
    while let Some(term) = pending.pop() {
        if !std::mem::replace(&mut is_seen[term.0 as usize], true) {
            cone.push(term);
            pending.extend(path.nodes[term.0 as usize].shape.operands());
        }
    }
    cone.sort_unstable_by_key(|it| it.0);
    cone
}
