//! Probes stop the guest before an instruction, by its address or by the memory that it touches.
//! They never tick, so they can be set and cleared at will during a replay.

use ttd_trace_format::{Address, Span};

use super::{Engine, Stop};
use crate::access::{self, Access};
use crate::cpu::Cpu;
use crate::layout::{EXACT_FILTER, EXACT_FILTER_LENGTH, FILTER, FILTER_LENGTH};
use crate::summary::{FootprintBuffers, Summariser};

/// The filter sees only where an access starts, and this is the longest that it is asked about.
const LONGEST_ACCESS: u64 = 64;
/// To change more probes than this, starting the cache afresh is quicker than searching it.
const MOST_RETIRED: usize = 8192;

impl Engine {
    /// Replaces the set of instructions before which a run stops with [`Stop::Probe`].
    pub fn set_probes(&mut self, addresses: impl IntoIterator<Item = Address>) {
        let new = addresses.into_iter().collect();
        let old = std::mem::replace(&mut self.instrumentation.probes, new);
        let changed: Vec<_> =
            old.symmetric_difference(&self.instrumentation.probes).copied().collect();
        if changed.len() > MOST_RETIRED {
            self.flush();
        } else {
            changed.into_iter().for_each(|address| self.retire(Span::new(address, 1)));
        }
        self.probed = None;
    }

    pub fn add_probe(&mut self, address: Address) {
        if self.instrumentation.probes.insert(address) {
            self.retire(Span::new(address, 1));
        }
    }

    pub fn clear_probe(&mut self, address: Address) {
        if self.instrumentation.probes.remove(&address) {
            self.retire(Span::new(address, 1));
        }
    }

    /// Replaces the memory before whose writes, and perhaps `reads`, a run stops with
    /// [`Stop::Probe`].
    pub fn set_watched(&mut self, spans: Vec<Span>, reads: bool) {
        if (&spans, reads) == (&self.instrumentation.watched, self.instrumentation.watch_reads) {
            return;
        }
        let filter = self.region.bytes(FILTER, FILTER_LENGTH as usize);
        filter.fill(0);
        for span in &spans {
            let reach = span.length.saturating_add(LONGEST_ACCESS - 1).min(FILTER_LENGTH.into());
            for offset in 0..reach {
                filter[usize::from((span.start - (LONGEST_ACCESS - 1) + offset).0 as u16)] = 1;
            }
        }
        let exact = self.region.bytes(EXACT_FILTER, EXACT_FILTER_LENGTH as usize);
        exact.fill(0);
        for span in &spans {
            for offset in 0..span.length.min(FILTER_LENGTH.into()) {
                exact[usize::from((span.start + offset).0 as u16)] = 1;
            }
        }
        exact.copy_within(..(EXACT_FILTER_LENGTH - FILTER_LENGTH) as usize, FILTER_LENGTH as usize);
        (self.instrumentation.watched, self.instrumentation.watch_reads) = (spans, reads);
        self.probed = None;
        self.flush();
    }

    /// Lets the instruction at `pc` reach shared memory from translated code, and any such
    /// instruction the page at `address`.
    pub fn expect_shared_access(&mut self, pc: Address, address: Address) {
        if self.page_table.add(&mut self.region, &self.space, address)
            && self.instrumentation.shared_users.insert(pc)
        {
            self.retire(Span::new(pc, 1));
        }
    }

    /// Call after changing `span` of `space.shared`.
    pub fn shared_memory_changed(&mut self, span: Span) {
        self.page_table.remove(&mut self.region, span);
    }

    /// The memory that the instruction at `cpu.pc` is about to touch.
    pub fn accesses(&mut self, cpu: &Cpu) -> Vec<Access> {
        match self.instruction_at(cpu.pc) {
            Ok(instruction) => {
                access::accesses(&mut self.factory, &instruction, cpu, self.features)
            }
            Err(_) => Vec::new(),
        }
    }

    /// The instruction's only access, if [`Self::step_redirected`] can stand in for it.
    pub fn plain_access(
        &mut self,
        instruction: &iced_x86::Instruction,
        cpu: &Cpu,
    ) -> Option<Access> {
        use iced_x86::Mnemonic::*;
        let used = access::used_memory(&mut self.factory, instruction);
        let size = access::plain_size(instruction, used)? as u64;
        let masked = instruction.op_mask() != iced_x86::Register::None
            || matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq);
        let span = Span::new(cpu.operand_address(instruction)?, size);
        (!masked && crate::flow_of(instruction) == crate::InstructionFlow::Straight).then(|| {
            Access { span, reads: access::reads(&used[0]), writes: access::writes(&used[0]) }
        })
    }

    /// Starts or stops gathering a [`FootprintBuffers`]. False if this processor cannot.
    pub fn summarise(&mut self, on: bool) -> bool {
        if on && !(is_x86_feature_detected!("bmi2") && Summariser::map_memory().is_ok()) {
            return false;
        }
        if std::mem::replace(&mut self.instrumentation.summarise, on) != on {
            self.flush();
        }
        true
    }

    /// What has run and been written since the last call.
    pub fn take_summary(&mut self) -> Option<FootprintBuffers> {
        self.instrumentation.summarise.then(|| self.summariser.take(&mut self.region))
    }

    /// Adds to the summary a write that the guest's code did not make.
    pub fn note_write(&mut self, span: Span) {
        if self.instrumentation.summarise {
            self.summariser.note_write(&mut self.region, span);
        }
    }

    /// Adds to the summary that `span` was mapped, unmapped or discarded.
    pub fn note_replaced(&mut self, span: Span) {
        if self.instrumentation.summarise {
            self.summariser.note_replaced(span);
        }
    }

    /// Adds to the summary an instruction that the caller carried out.
    pub fn note_executed(&mut self, pc: Address) {
        if self.instrumentation.summarise {
            self.summariser.note_executed(pc);
        }
    }

    pub(super) fn note_intricate_writes(&mut self, cpu: &Cpu) {
        if self.instrumentation.summarise {
            for access in self.accesses(cpu).into_iter().filter(|access| access.writes) {
                self.note_write(access.span);
            }
        }
    }

    /// Decides whether an exit for a probe or an access is one that the caller must hear of.
    pub(super) fn examine(&mut self, cpu: &Cpu) -> Option<Stop> {
        if self.instrumentation.shared_users.contains(&cpu.pc) {
            return Some(Stop::SharedAccess);
        }
        self.note_intricate_writes(cpu);
        self.probed = Some((self.log.now(&mut self.region), cpu.pc));
        self.is_probed(cpu).then_some(Stop::Probe)
    }

    /// Whether a run would stop here with [`Stop::Probe`], for a caller that is about to step.
    /// Like a run, it says so once for each position.
    pub fn meets_probe(&mut self, cpu: &Cpu) -> bool {
        let here = Some((self.log.tick, cpu.pc));
        let meets = self.probed != here && self.is_probed(cpu);
        if meets {
            self.probed = here;
        }
        meets
    }

    fn is_probed(&mut self, cpu: &Cpu) -> bool {
        let reads = self.instrumentation.watch_reads;
        self.instrumentation.probes.contains(&cpu.pc)
            || !self.instrumentation.watched.is_empty()
                && self.accesses(cpu).iter().any(|access| {
                    let mut watched = self.instrumentation.watched.iter();
                    (access.writes || reads) && watched.any(|span| span.overlaps(access.span))
                })
    }
}
