//! Puts a machine in a stored state, takes one from it, and holds it against one.

use rangemap::RangeSet;
use ttd_engine::{Cpu, PageBatch, pages_of};
use ttd_trace_format::{
    Address, Effect, PAGE_SIZE, Position, Span, StateHead, StateThread, StoredState, Trace,
};

use super::{Failure, Machine, Outside, Thread};

/// A state, with those that it tells only the changes from.
pub struct StateChain<'a> {
    trace: &'a Trace,
    /// The latest first.
    links: Vec<(&'a StoredState, StateHead)>,
}

impl<'a> StateChain<'a> {
    /// Of the last of `states`, which must be those of an image from its first on.
    pub fn read(trace: &'a Trace, states: &'a [StoredState]) -> Result<Self, Failure> {
        let whole = states.iter().rposition(|state| state.is_whole).ok_or_else(malformed)?;
        let links = states[whole..].iter().rev().map(|it| Ok((it, trace.state_head(it)?)));
        Ok(Self { trace, links: links.collect::<Result<_, Failure>>()? })
    }

    fn head(&self) -> &StateHead {
        &self.links[0].1
    }

    pub fn position(&self) -> Position {
        self.head().position
    }

    fn targets(&self) -> impl Iterator<Item = Address> {
        self.links.iter().rev().flat_map(|(_, head)| head.new_targets.iter().copied())
    }

    /// Shows `visit` the latest bytes of every page once.
    fn each_span(
        &self,
        mut visit: impl FnMut(Address, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut settled = RangeSet::new();
        for (state, head) in &self.links {
            for pages in &state.pages {
                let (mut offset, mut wanted) = (0, Vec::new());
                for span in &pages.spans {
                    let at = |address: Address| (offset + (address - span.start)) as usize;
                    wanted.extend(
                        settled.gaps(&span.range()).map(|gap| (at(gap.start)..at(gap.end), gap)),
                    );
                    settled.insert(span.range());
                    offset += span.length;
                }
                if !wanted.is_empty() {
                    let bytes = self.trace.state_pages(state, pages)?;
                    for (within, gap) in wanted {
                        visit(gap.start, &bytes[within])?;
                    }
                }
            }
            settled.extend(head.reverted.iter().filter(|it| !it.is_empty()).map(|it| it.range()));
        }
        Ok(())
    }
}

fn malformed() -> Failure {
    Failure::Damaged("a stored state is malformed".into())
}

impl Machine {
    pub(crate) fn starts_late(&self) -> bool {
        self.script.image.late_start.is_some()
    }

    /// The chain of one of the image's own states.
    pub(crate) fn state_chain(&self, index: usize) -> Result<StateChain<'static>, Failure> {
        let states = self.script.image.states().get(..=index).ok_or_else(malformed)?;
        StateChain::read(self.trace, states)
    }

    /// For a machine in which nothing has happened.
    pub(crate) fn enter_state(
        &mut self,
        chain: &StateChain<'_>,
        outside: &mut dyn Outside,
    ) -> Result<(), Failure> {
        let head = chain.head();
        for &(span, mapping) in head.mappings.iter().filter(|(span, _)| !span.is_empty()) {
            self.change_layout(&Effect::Map { span, mapping }, outside)?;
        }
        chain.each_span(|address, bytes| self.write(address, bytes))?;
        let thread = |&StateThread { id, process, waiting_in, ref registers }| {
            Some((id, Thread { waiting_in, ..Thread::new(Cpu::from_bytes(registers)?, process) }))
        };
        self.threads =
            head.threads.iter().map(thread).collect::<Option<_>>().ok_or_else(malformed)?;
        self.thread = head.running;
        self.cpu = self.threads.get(&self.thread).ok_or_else(malformed)?.cpu.clone();
        self.engine.resume_log(head.position.tick, chain.targets(), head.branches.clone());
        let chunk_start = self.script.seek(head.position.tick)?;
        if self.position() != head.position
            || head.position.tick - chunk_start != head.branches.ticks
        {
            return Err(malformed());
        }
        Ok(())
    }

    fn state_head(&mut self) -> StateHead {
        let threads = self.threads.iter().map(|(&id, thread)| {
            let cpu = if id == self.thread { &self.cpu } else { &thread.cpu };
            let Thread { process, waiting_in, .. } = *thread;
            StateThread { id, process, waiting_in, registers: cpu.to_bytes() }
        });
        StateHead {
            position: self.position(),
            is_whole: true,
            running: self.thread,
            threads: threads.collect(),
            mappings: self.engine.space.mappings.iter().collect(),
            reverted: Vec::new(),
            new_targets: self.engine.known_targets().to_vec(),
            branches: self.engine.branches().clone(),
        }
    }

    /// A whole state, whose pages go to `take`. `None` if there can be none here.
    pub(crate) fn take_state(&mut self, mut take: impl FnMut(PageBatch)) -> Option<StateHead> {
        if self.has_ended() || self.threads.values().any(|thread| thread.gone) {
            return None;
        }
        let mut batch = PageBatch::default();
        self.scanner.touched_pages(&self.engine.space)?.read(|address, page| {
            if batch.add(address, page) {
                take(std::mem::take(&mut batch));
            }
        });
        if !batch.bytes.is_empty() {
            take(batch);
        }
        Some(self.state_head())
    }

    /// Fails unless the machine is in that state.
    pub(crate) fn check_state(&mut self, chain: &StateChain<'_>) -> Result<(), Failure> {
        let (ours, theirs) = (self.state_head(), chain.head());
        let is_alike = |thread: &StateThread| {
            ours.threads.iter().find(|it| it.id == thread.id).is_some_and(|own| {
                let [own_cpu, cpu] = [own, thread].map(|it| Cpu::from_bytes(&it.registers));
                (own.process, own.waiting_in) == (thread.process, thread.waiting_in)
                    && own_cpu.zip(cpu).is_some_and(|(own, cpu)| own.is_like(&cpu))
            })
        };
        let mut difference = match () {
            () if (ours.position, ours.running) != (theirs.position, theirs.running) => {
                Some("its position".to_owned())
            }
            () if ours.threads.len() != theirs.threads.len()
                || !theirs.threads.iter().all(is_alike) =>
            {
                Some("its registers".into())
            }
            () if ours.mappings != theirs.mappings => Some("its mappings".into()),
            () if ours.branches != theirs.branches || !chain.targets().eq(ours.new_targets) => {
                Some("its branches".into())
            }
            () => None,
        };
        let mut digests = std::collections::BTreeMap::new();
        if let Some(pages) = self.scanner.touched_pages(&self.engine.space) {
            pages.read(|address, page| _ = digests.insert(address, digest(page)));
        }
        let mut differs_at = |page: Address| {
            difference.get_or_insert_with(|| format!("its memory at {page}"));
        };
        chain.each_span(|start, bytes| {
            let pages = pages_of(Span::new(start, bytes.len() as u64));
            for (page, stored) in pages.zip(bytes.chunks(PAGE_SIZE as usize)) {
                // A page of a file that was writable before the last state may be none of this machine's.
                let own = digests
                    .remove(&page)
                    .unwrap_or_else(|| digest(&self.read(Span::new(page, PAGE_SIZE))));
                if own != digest(stored) {
                    differs_at(page);
                }
            }
            Ok(())
        })?;
        digests.into_keys().take(1).for_each(differs_at);
        difference.map_or(Ok(()), |what| {
            Err(self.diverged(format!("the state that is stored there differs in {what}")))
        })
    }
}

fn digest(page: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(page)
}
