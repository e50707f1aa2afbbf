//! How many branches and calls lie between each instruction of the program and the goal, at the least.
//! It only steers, so an edge that is missing or false costs time and nothing else.

use std::collections::VecDeque;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};
use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::session::Snapshot;
use ttd_trace_format::{Address, Span};

pub struct Distances(FxHashMap<u64, u32>);

impl Distances {
    /// `process` is at its end, when its tables of addresses are filled in.
    pub fn to(goal: impl Iterator<Item = Address>, process: &Snapshot) -> Self {
        let mut edges = edges(process);
        edges.sort_unstable();
        let (mut distances, mut pending) =
            (FxHashMap::default(), VecDeque::from_iter(goal.map(|it| (it.0, 0))));
        while let Some((address, distance)) = pending.pop_front() {
            if distances.contains_key(&address) {
                continue;
            }
            distances.insert(address, distance);
            let into = edges[edges.partition_point(|it| it.0 < address)..]
                .iter()
                .take_while(|it| it.0 == address);
            for &(_, from, counts) in into {
                if counts {
                    pending.push_back((from, distance + 1))
                } else {
                    pending.push_front((from, distance))
                }
            }
        }
        Self(distances)
    }

    pub fn from(&self, address: Address) -> Option<u32> {
        self.0.get(&address.0).copied()
    }
}

/// To, from, and whether it counts. Taking a function's address is as good as calling it.
fn edges(process: &Snapshot) -> Vec<(u64, u64, bool)> {
    let mut functions = Vec::new();
    for loaded in process.binaries().filter(|it| !it.binary.is_systems()) {
        let Some(module) = loaded.binary.portable_module() else { continue };
        for symbol in module.function_symbols() {
            let code =
                module.bytes_at(symbol.address).and_then(|it| it.get(..symbol.size as usize));
            functions.extend(code.map(|code| (loaded.to_runtime(symbol.address).0, code)));
        }
    }
    functions.dedup_by_key(|it| it.0);
    let entries = FxHashSet::from_iter(functions.iter().map(|it| it.0));
    let (mut edges, mut slots) = (Vec::new(), FxHashMap::default());
    for (entry, code) in functions {
        let (mut dispatches, mut landings) = (Vec::new(), Vec::new());
        for instruction in Decoder::with_ip(64, code, entry, DecoderOptions::NONE) {
            let (here, next, flow) =
                (instruction.ip(), instruction.next_ip(), instruction.flow_control());
            if instruction.is_ip_rel_memory_operand() {
                let address = instruction.ip_rel_memory_address();
                let word = || {
                    process
                        .read(Span::new(Address(address), 8))
                        .ok()?
                        .try_into()
                        .ok()
                        .map(u64::from_le_bytes)
                };
                let target = if instruction.mnemonic() == Mnemonic::Lea {
                    Some(address)
                } else {
                    *slots.entry(address).or_insert_with(word)
                };
                edges.extend(target.filter(|it| entries.contains(it)).map(|it| (it, here, true)));
            } else if flow == FlowControl::IndirectBranch {
                dispatches.push(here);
            }
            if instruction.near_branch_target() != 0 {
                edges.push((
                    instruction.near_branch_target(),
                    here,
                    flow != FlowControl::UnconditionalBranch,
                ));
            }
            match flow {
                FlowControl::UnconditionalBranch
                | FlowControl::IndirectBranch
                | FlowControl::Return
                | FlowControl::Exception => landings.push(next),
                _ => edges.push((next, here, flow == FlowControl::ConditionalBranch)),
            }
        }
        landings.pop();
        // Any code that nothing falls into may be a case of a switch. One hub stands for them all.
        let hub = !entry;
        edges.extend(dispatches.iter().map(|it| (hub, *it, true)));
        edges
            .extend(landings.iter().filter(|_| !dispatches.is_empty()).map(|it| (*it, hub, false)));
    }
    edges
}
