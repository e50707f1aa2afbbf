//! One instruction, undone: the wanted bytes that it wrote give way to those that it read.

use ttd_replayer::transcript::InstructionFlow;
use ttd_trace_format::Span;

use super::Dependence;
use super::block::DecodedInstruction;
use super::code::CodeOwner;
use super::demand::Demand;
use super::function::FunctionRole;
use super::graph::{Act, LastAction};
use super::walk::{BackwardWalk, BlockExecution};
use crate::dataflow::instructions::{DataHolder, DataPart, DataTransfer, TransferRule, note};

/// A saved register is followed through the stack this often, in case something overwrote it
/// there. After that it is taken on trust, which lets calls in a loop be passed over.
const SAVES_FOLLOWED: u32 = 1000;
/// The most of one access that is wanted at once.
const LONGEST_SOURCE: u64 = 1 << 20;

/// A wanted byte that an instruction wrote.
#[derive(Clone, Copy)]
pub struct WrittenByte {
    transfer: usize,
    /// In the transfer's destination.
    offset: u64,
    demand: Demand,
}

fn closest(hits: &[WrittenByte]) -> Option<Demand> {
    hits.iter().map(|hit| hit.demand).reduce(Demand::merge)
}

impl BackwardWalk {
    fn span_of(
        &self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
        access: u8,
        part: DataPart,
    ) -> Span {
        let whole = op.data.accesses[usize::from(access)].span(visit.notes, self.thread.fs_base);
        match part.length {
            u32::MAX => whole,
            length => {
                whole.intersection(Span::new(whole.start + part.offset.into(), length.into()))
            }
        }
    }

    fn want(
        &mut self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
        part: DataPart,
        (offset, length): (u64, u64),
        demand: Demand,
    ) {
        match part.holder {
            _ if self.follows_only_values && demand.route != Dependence::Value => {}
            DataHolder::Register(slot) => {
                let length = length.min(u64::from(part.length).saturating_sub(offset)) as u32;
                self.thread.registers.add(slot, part.offset + offset as u32, length, demand);
            }
            DataHolder::Memory(access) => {
                let whole = self.span_of(visit, op, access, part);
                let piece = Span::new(whole.start + offset, length.min(LONGEST_SOURCE));
                self.memory.add(whole.intersection(piece), demand);
            }
        }
    }

    pub(super) fn want_all(
        &mut self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
        part: DataPart,
        demand: Demand,
    ) {
        self.want(visit, op, part, (0, part.length.into()), demand);
    }

    pub(super) fn undo(&mut self, visit: BlockExecution<'_>, op: &DecodedInstruction) {
        let mut hits = std::mem::take(&mut self.hits);
        hits.clear();
        for (transfer, DataTransfer { to, .. }) in op.data.transfers.iter().enumerate() {
            let see = |offset, demand| hits.push(WrittenByte { transfer, offset, demand });
            match to.holder {
                DataHolder::Register(slot) => {
                    self.thread.registers.visit(slot, to.offset, to.length, see)
                }
                DataHolder::Memory(access) => {
                    self.memory.take(self.span_of(visit, op, access, *to), see)
                }
            }
        }
        // Memory is taken as it is seen, so a second transfer to the same bytes finds nothing.
        if let [first, second] = &op.data.transfers[..]
            && first.to.slot().is_none()
            && first.to == second.to
        {
            hits.extend(hits.clone().into_iter().map(|hit| WrittenByte { transfer: 1, ..hit }));
        }
        if let Some(demand) = closest(&hits) {
            self.meet(visit, op, &hits, demand);
        }
        self.hits = hits;
    }

    fn meet(
        &mut self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
        hits: &[WrittenByte],
        closest: Demand,
    ) {
        let transfers = &op.data.transfers;
        let has_moved =
            op.data.condition.is_none_or(|index| note(visit.notes, Some(index)) & 1 != 0);
        for to in transfers.iter().map(|transfer| transfer.to).filter(|_| has_moved) {
            if let Some(slot) = to.slot() {
                self.thread.registers.remove(slot, to.offset, to.length);
            }
        }
        if op.is_plumbing && self.holds_for_caller(visit, op, hits) || self.lets_go(op, closest) {
            return;
        }
        self.work += hits.len() as u64 / 16;
        let is_upkeep = |hit: &&WrittenByte| transfers[hit.transfer].rule == TransferRule::Upkeep;
        let is_silent = op.is_plumbing || visit.block.function.role == FunctionRole::Loader;
        let Some(&first) = hits.iter().find(|hit| !is_upkeep(hit)).filter(|_| !is_silent) else {
            if has_moved {
                self.want_sources(visit, op, hits, |_, demand| demand);
            }
            return;
        };

        let is_closest =
            |hit: &&WrittenByte| hit.demand.rank() == closest.rank() && !is_upkeep(hit);
        let first = hits.iter().find(is_closest).copied().unwrap_or(first);
        let act = self.act_of(visit, op, hits, first, has_moved);
        let line = self.line_of(visit, op);
        let joined = self.graph.join(closest, line, &act);
        if has_moved {
            // Bytes that are copied side by side may be wanted for different reasons.
            let mut last = (closest, joined);
            self.want_sources(visit, op, hits, |walk, demand| {
                if demand != last.0 {
                    last = (demand, walk.graph.join(demand, line, &act));
                }
                last.1
            });
        }
        for &part in &op.data.deciders {
            self.want_all(visit, op, part, joined.through(Dependence::Control));
        }
        if !self.is_opaque(visit) {
            // As when `printf` looks up the character for a digit.
            let sees_through_tables = self.follows_only_values
                || self.is_for_people && self.author_of(visit, op) == CodeOwner::Library;
            for access in &op.data.accesses {
                let is_table =
                    || self.code.holds_stored(access.span(visit.notes, self.thread.fs_base).start);
                let link = match access.writes {
                    true => Dependence::Target,
                    false if sees_through_tables && is_table() => Dependence::Value,
                    false => Dependence::Index,
                };
                for &part in &access.registers {
                    self.want_all(visit, op, part, joined.through(link));
                }
            }
        }
        self.want_governor(visit, op, joined);
    }

    /// Hands the caller a register that is being restored for it, if that happens often.
    fn holds_for_caller(
        &mut self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
        hits: &[WrittenByte],
    ) -> bool {
        let restored = op.data.transfers.first().filter(|transfer| !transfer.from.is_empty());
        let Some(slot) = restored.and_then(|transfer| transfer.to.slot()) else { return false };
        op.repeats.set(op.repeats.get().saturating_add(1));
        let is_trusted =
            op.repeats.get() > SAVES_FOLLOWED && visit.block.ending == InstructionFlow::Return;
        let Some(caller) = self.thread.callers.last_mut().filter(|_| is_trusted) else {
            return false;
        };
        caller.held.extend(hits.iter().map(|hit| (slot, hit.offset as u32, hit.demand)));
        true
    }

    fn act_of(
        &self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
        hits: &[WrittenByte],
        first: WrittenByte,
        has_moved: bool,
    ) -> Act {
        let DataTransfer { to, from, rule } = &op.data.transfers[first.transfer];
        let is_like =
            |hit: &&WrittenByte| (hit.transfer, hit.demand) == (first.transfer, first.demand);
        let last = hits.iter().rfind(is_like).unwrap_or(&first);
        let action = match to.holder {
            _ if !has_moved => LastAction::Branch { is_taken: false },
            // Several transfers may make up one number.
            DataHolder::Register(slot) if slot.is_general() && *rule == TransferRule::Lanes(1) => {
                LastAction::Set(slot.part(0, 8))
            }
            DataHolder::Register(_) => LastAction::Set(*to),
            DataHolder::Memory(access) => {
                let whole = self.span_of(visit, op, access, *to);
                let wanted = Span::new(whole.start + first.offset, last.offset - first.offset + 1);
                let is_on_stack = op.data.accesses[usize::from(access)].is_on_stack;
                LastAction::Store {
                    span: if whole.length <= 8 { whole } else { wanted },
                    is_on_stack,
                }
            }
        };
        let accesses = op.data.accesses.iter();
        Act {
            computes: *rule != TransferRule::Copy || from.is_empty() || op.data.condition.is_some(),
            loads: accesses.filter(|access| !access.writes).any(|access| !access.is_on_stack),
            ..self.act(op.pc, action)
        }
    }

    /// `pass` turns the demand on a byte that was written into that on its sources.
    fn want_sources(
        &mut self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
        hits: &[WrittenByte],
        mut pass: impl FnMut(&mut Self, Demand) -> Demand,
    ) {
        let copies_only = self.is_opaque(visit);
        let together = |left: &WrittenByte, right: &WrittenByte| {
            left.transfer == right.transfer
                && (op.data.transfers[left.transfer].rule == TransferRule::Mix
                    || left.offset + 1 == right.offset && left.demand == right.demand)
        };
        for run in hits.chunk_by(together) {
            let DataTransfer { from, rule, .. } = &op.data.transfers[run[0].transfer];
            let is_copy = matches!(rule, TransferRule::Copy | TransferRule::Upkeep);
            let Some(demand) = closest(run).filter(|_| is_copy || !copies_only) else { continue };
            let (start, length) = (run[0].offset, run.len() as u64);
            let demand = pass(self, demand);
            for &source in from {
                let size = if source.length == u32::MAX { u64::MAX } else { source.length.into() };
                let piece = match *rule {
                    TransferRule::Copy | TransferRule::Upkeep if start % size + length <= size => {
                        (start % size, length)
                    }
                    TransferRule::Copy | TransferRule::Upkeep | TransferRule::Mix => (0, size),
                    TransferRule::Lanes(width) => {
                        let first = start - start % u64::from(width);
                        (first, (start + length).next_multiple_of(width.into()) - first)
                    }
                    TransferRule::Signs => {
                        match op.scan.filter(|_| self.author_of(visit, op) == CodeOwner::Library) {
                            Some(scan) => scan.extent(visit.notes),
                            None => (8 * start, 8 * length),
                        }
                    }
                };
                self.want(visit, op, source, piece, demand);
            }
        }
    }
}
