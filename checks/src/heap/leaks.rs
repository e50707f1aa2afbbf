//! The blocks that nothing points to when the program ends.

use rustc_hash::FxHashMap;
use ttd_engine::{memory, reg};
use ttd_replayer::machine::Machine;
use ttd_trace_format::{Address, Span};

use super::HeapChecker;
use super::blocks::Block;
use super::error::{Actor, HeapError, Wrong};
use super::shadow::Shadow;

struct Search<'a> {
    checker: &'a mut HeapChecker,
    /// In order of address.
    blocks: Vec<Block>,
    is_reached: Vec<bool>,
}

impl Search<'_> {
    /// The allocator keeps addresses that lie in the last bytes of blocks, so a pointer to the middle of
    /// one counts only if the program made it.
    fn target_of(&self, value: u64, shadow: Shadow) -> Option<usize> {
        let index = self.blocks.partition_point(|block| block.start <= value).checked_sub(1)?;
        let offset = value - self.blocks[index].start;
        (shadow.unwritten == 0
            && (offset == 0 || offset <= self.blocks[index].size && shadow.tag != 0))
            .then_some(index)
    }

    /// The blocks that the words of a range point to.
    fn targets_in(&mut self, start: u64, end: u64) -> Vec<usize> {
        let (start, mut bytes) = (start.next_multiple_of(8), Vec::new());
        memory::read_prefix(Span::between(Address(start), Address(end)), &mut bytes);
        let words =
            (start..).step_by(8).zip(bytes.as_chunks().0).filter(|(_, word)| **word != [0; 8]);
        let target = |(address, word): (u64, &[u8; 8])| {
            let shadow = self.checker.memory.word(address).get();
            self.target_of(u64::from_le_bytes(*word), shadow)
        };
        words.filter_map(target).collect()
    }

    /// Marks all that can be reached from `targets`, and returns the bytes that were not marked before.
    fn mark(&mut self, mut targets: Vec<usize>) -> u64 {
        let mut bytes = 0;
        while let Some(index) = targets.pop() {
            if !std::mem::replace(&mut self.is_reached[index], true) {
                let Block { start, size, .. } = self.blocks[index];
                bytes += size;
                targets.extend(self.targets_in(start, start + size));
            }
        }
        bytes
    }

    /// The memory that the program has used, without the blocks and the dead part of each stack.
    fn mark_from_roots(&mut self, machine: &Machine) {
        let mut holes =
            Vec::from_iter(self.blocks.iter().map(|block| block.start..block.start + block.size));
        for (&id, thread) in &machine.threads {
            let cpu = if id == machine.thread { &machine.cpu } else { &thread.cpu };
            let targets = cpu
                .general
                .iter()
                .filter_map(|&value| self.target_of(value, Shadow { unwritten: 0, tag: 1 }));
            self.mark(targets.collect());
            let top = cpu.general[reg::RSP];
            let stack = machine
                .engine
                .space
                .mappings
                .at(Address(top))
                .filter(|_| self.target_of(top, Shadow { unwritten: 0, tag: 1 }).is_none());
            holes.extend(stack.map(|(span, _)| span.start.0..top));
        }
        holes.sort_by_key(|hole| hole.start);
        for used in self.checker.memory.used_ranges() {
            let mapped = machine
                .engine
                .space
                .mappings
                .within(Span::between(Address(used.start), Address(used.end)));
            for (span, _) in Vec::from_iter(mapped.filter(|it| it.1.protection.writable())) {
                let (mut at, end) = (span.start.0, span.end().0);
                let first = holes.partition_point(|hole| hole.end <= at);
                for hole in
                    holes[first..].iter().take_while(|hole| hole.start < end).chain([&(end..end)])
                {
                    let targets = self.targets_in(at, hole.start.max(at));
                    self.mark(targets);
                    at = at.max(hole.end.min(end));
                }
            }
        }
    }
}

impl HeapChecker {
    /// A block that only another lost one points to is counted with that one.
    pub(super) fn report_leaks(&mut self, machine: &Machine) {
        let mut blocks = Vec::from_iter(self.blocks.live().copied());
        blocks.sort_by_key(|block| block.start);
        let mut search = Search { is_reached: vec![false; blocks.len()], blocks, checker: self };
        search.mark_from_roots(machine);
        let mut lost =
            Vec::from_iter((0..search.blocks.len()).filter(|&index| !search.is_reached[index]));
        let mut is_held = vec![false; search.blocks.len()];
        for &index in &lost {
            let Block { start, size, .. } = search.blocks[index];
            search
                .targets_in(start, start + size)
                .into_iter()
                .for_each(|target| is_held[target] = true);
        }
        lost.sort_by_key(|&index| (is_held[index], search.blocks[index].allocated.position));
        let mut leaks: FxHashMap<Address, HeapError> = FxHashMap::default();
        for index in lost {
            if search.is_reached[index] {
                continue;
            }
            let (block, all) = (search.blocks[index], search.mark(vec![index]));
            let actor = Actor {
                moment: block.allocated,
                own_pc: block.site,
                owner: block.allocator,
                name: "",
            };
            let new = || HeapError {
                count: 0,
                ..HeapError::new(Wrong::Leak { bytes: 0, held_bytes: 0 }, Some(block), actor)
            };
            if let HeapError { wrong: Wrong::Leak { bytes, held_bytes }, count, .. } =
                leaks.entry(block.site).or_insert_with(new)
            {
                (*bytes, *held_bytes, *count) =
                    (*bytes + block.size, *held_bytes + all - block.size, *count + 1);
            }
        }
        let mut leaks = Vec::from_iter(leaks.into_values());
        leaks.sort_by_key(|leak| leak.moment.position);
        leaks.into_iter().for_each(|leak| self.report(leak));
    }
}
