//! What a statement left different in two runs.
//!
//! A variable holds junk until it is written, and junk differs for no good reason. So a difference
//! counts only in what the statement updates or changed, in either run; in a function's arguments and result;
//! in a Rust variable that the statement brought into scope; and in one that it names and that the
//! optimiser keeps out of memory.

use ttd_text::Untrusted;

use super::Holder;
use super::probe::StatementProbe;
use super::reading::{Leaf, ReadVariable, VariablesReading};

pub struct Difference {
    pub holder: Holder,
    /// The variable that it is in, or the function that returned it.
    pub name: String,
    pub leaves: [Leaf; 2],
    pub values: [String; 2],
}

/// `is_initialised` says whether the declaration on a line gives its variable a value.
pub fn made_by(
    probe: &StatementProbe,
    before: &[VariablesReading; 2],
    after: &[VariablesReading; 2],
    is_initialised: impl Fn(u32) -> bool,
) -> Vec<Difference> {
    // Optimised code can go from one inlined function into another.
    let stays = [0, 1].iter().all(|&side| before[side].function == after[side].function);
    let mut differences = Vec::new();
    for ours in after[0].variables.iter().filter(|_| stays) {
        let Some(theirs) = after[1].find(&ours.name) else { continue };
        let is_argument = ours.is_parameter && probe.begins_call;
        let was_written = |side: usize, now: &ReadVariable, leaf: &Leaf| {
            let is_same = |it: &&ReadVariable| it.declared_line == now.declared_line;
            let Some(then) = before[side].find(&now.name).filter(is_same) else {
                let is_new = probe.is_rust && now.is_local && !probe.ends_block;
                return is_new && (side == 1 || now.declared_line.is_some_and(&is_initialised));
            };
            // `p->next` is another object once `p` has moved on.
            (now.is_local || then.address == now.address)
                && match then.leaves.iter().find(|it| it.path == leaf.path) {
                    Some(old) if leaf.bits.is_some() => old.bits != leaf.bits,
                    Some(old) => old.text != leaf.text,
                    None => !then.leaves.is_empty() || now.address.is_none() && leaf.bits.is_some(),
                }
        };
        // The optimiser gives a variable a register or a constant only once it has a value.
        let is_vouched_for = [ours, theirs].iter().all(|it| it.is_local && it.address.is_none())
            && probe.mentions.iter().any(|mention| mention.name() == ours.name);
        let is_updated = probe.mentions.iter().any(|it| it.is_updated && it.paths[0] == ours.name);
        let counts = |leaves: [&Leaf; 2]| {
            let is_known = before[1].find(&theirs.name).is_some();
            is_argument
                || is_updated
                || is_vouched_for
                || was_written(0, ours, leaves[0])
                || is_known && was_written(1, theirs, leaves[1])
        };
        let holder = if is_argument { Holder::Argument } else { Holder::Variable };

        differences.extend(first_between([ours, theirs], &ours.root, holder, counts));
    }
    differences.sort_by_key(|it| !matches!(it.holder, Holder::Argument(_)));
    differences
}

pub fn in_result(readings: &[VariablesReading; 2]) -> Option<Difference> {
    let variables = [readings[0].variables.first()?, readings[1].variables.first()?];
    let function = readings[0].function.as_deref().unwrap_or_default();
    let name = function.rsplit("::").next().unwrap_or(function);
    first_between(variables, name, |_| Holder::Result, |_| true)
}

fn first_between(
    variables: [&ReadVariable; 2],
    name: &str,
    holder: fn(Untrusted) -> Holder,
    counts: impl Fn([&Leaf; 2]) -> bool,
) -> Option<Difference> {
    let pairs = variables[0].leaves.iter().filter_map(|ours| {
        Some([ours, variables[1].leaves.iter().find(|theirs| theirs.path == ours.path)?])
    });
    let is_whole = |leaves: [&Leaf; 2]| leaves[0].path == variables[0].name;
    let leaves = { pairs }.find(|&leaves| differ(leaves, is_whole(leaves)) && counts(leaves))?;
    let (path, values) = match variables.map(|it| it.text.clone()) {
        [Some(ours), Some(theirs)] if ours != theirs => (&variables[0].name, [ours, theirs]),
        _ => (&leaves[0].path, leaves.map(|leaf| leaf.text.clone())),
    };
    let (holder, leaves) = (holder(path.into()), leaves.map(Leaf::clone));
    Some(Difference { holder, name: name.to_owned(), leaves, values })
}

fn differ(leaves: [&Leaf; 2], is_whole: bool) -> bool {
    let are_all = |test: fn(&Leaf) -> bool| leaves.into_iter().all(test);
    let are_null_and_not = (leaves[0].bits == Some(0)) != (leaves[1].bits == Some(0));
    leaves[0].text != leaves[1].text
        && !are_all(|leaf| leaf.is_address)
        && (is_whole || !are_all(|leaf| leaf.is_in_address))
        && (are_null_and_not || !leaves.into_iter().any(|leaf| leaf.is_garbled))
}
