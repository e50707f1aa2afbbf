//! Makes translations when they are missed, and retires them when their source changes.

use std::num::NonZeroU64;

use ttd_trace_format::{Address, CodeVersion, Effect, Span};
use twox_hash::XxHash3_64;

use super::{Engine, Stop};
use crate::switch;
use crate::translate::{BLOCK_BYTES, TranslationVariant, Translator};

fn hash_of(source: &[u8]) -> NonZeroU64 {
    NonZeroU64::MIN | XxHash3_64::oneshot(source)
}

impl Engine {
    /// Takes note of an effect that the caller has carried out on the address space. A write
    /// needs noting only where the guest itself could not have made it.
    pub fn note(&mut self, effect: &Effect<'_>) {
        match *effect {
            Effect::Map { span, .. } | Effect::Unmap { span } | Effect::Discard { span } => {
                self.retire(span);
            }
            Effect::Protect { span, protection } => {
                let changes =
                    |(_, old): (_, ttd_trace_format::Mapping)| old.protection != protection;
                if self.space.mappings.within(span).any(changes) {
                    self.retire(span);
                    self.page_table.remove(&mut self.region, span);
                }
            }
            Effect::Move { span, to } => {
                self.retire(span);
                self.retire(Span::new(to, span.length));
            }
            Effect::Write { address, bytes } => self.retire(Span::new(address, bytes.len() as u64)),
            _ => {}
        }
        self.space.apply(effect);
        if matches!(effect, Effect::Map { .. } | Effect::Protect { .. } | Effect::Move { .. }) {
            self.settle_dormant();
        }
    }

    /// Forgets the translations of any code in `span`.
    pub fn retire(&mut self, span: Span) {
        if self.space.holds_code(span) && !self.cache.retire(&mut self.region, span, |_, _| false) {
            self.flush();
        }
    }

    /// Makes all code that no stored file holds come to `code_versions` again when it next runs.
    pub fn forget_generated_code(&mut self) {
        let spans = self.space.changeable().into_iter().map(|(span, _)| span);
        spans.for_each(|span| self.retire(span));
    }

    /// Forgets the translations near `pc` whose source has changed.
    pub(super) fn retire_stale(&mut self, pc: Address) {
        if self.space.shared.contains_key(&pc) {
            return self.retire(Span::new(pc, 1));
        }
        self.retire_changed(Span::new(pc, 1));
    }

    fn retire_changed(&mut self, span: Span) {
        let mut bytes = [0; BLOCK_BYTES];
        let unchanged = |source: Span, hash: Option<NonZeroU64>| {
            hash.is_none_or(|hash| {
                let bytes = &mut bytes[..source.length as usize];
                self.space.fetch(source.start, bytes).length == bytes.len()
                    && hash_of(bytes) == hash
            })
        };
        if !self.cache.retire(&mut self.region, span, unchanged) {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        self.summariser.forget_translations(&mut self.region);
        self.cache.flush(&mut self.region);
    }

    pub(super) fn make_room(&mut self) {
        if !self.cache.make_room() {
            self.flush();
        }
    }

    pub(super) fn translate(
        &mut self,
        pc: Address,
        variant: TranslationVariant,
    ) -> Result<u32, Stop> {
        let mut bytes = [0; BLOCK_BYTES];
        if self.space.shared.contains_key(&pc) && self.synchronised.take() != Some(pc) {
            self.synchronised = Some(pc);
            return Err(Stop::SharedCode);
        }
        let fetched = self.space.fetch(pc, &mut bytes);
        if fetched.beyond.is_some() {
            self.instruction_at(pc).map_err(Stop::Fault)?;
        }
        if fetched.volatile.is_some() {
            // An old block could pass its comparison again if the code changed back, while the
            // trace's last version of those bytes is the one stored below.
            self.retire_changed(Span::new(pc, fetched.length as u64));
        }
        self.make_room();
        let placement = self.cache.placement(pc, variant);
        let (out, factory) = (&mut self.translation, &mut self.factory);
        Translator::new(out, factory, &self.instrumentation, placement, variant).block(
            &mut self.ordinary,
            pc,
            &bytes[..fetched.length],
            fetched,
        );

        let source = &bytes[..self.translation.length];
        if let Some(versions) = &mut self.code_versions
            && !self.space.is_pristine(Span::new(pc, source.len() as u64))
        {
            let tick = self.log.now(&mut self.region);
            versions.push(CodeVersion { tick, address: pc, bytes: source.to_vec() });
        }
        if let Some(instruction) = &self.translation.novelty {
            self.new_features.extend(self.instrumentation.unused.take(instruction));
        }
        switch::carry_also(&mut self.region, self.translation.state);
        self.summariser.add(&self.translation);
        if let Some(passages) = &mut self.instrumentation.passages {
            passages.append(&mut self.translation.passages);
        }
        let hash = fetched.volatile.map(|_| hash_of(source));
        Ok(self.cache.install(&mut self.region, (pc, variant), &mut self.translation, hash))
    }
}
