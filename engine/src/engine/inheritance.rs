//! Passes translations from one image to a later one, which saves time and changes nothing else.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use ttd_trace_format::{Backing, Mapping, Role, Span};

use super::Engine;
use crate::cache::UnchangedCode;
use crate::switch;

impl Engine {
    /// What `span` of a mapping holds, if that is code which only an effect can change.
    fn source(&self, span: Span, mapping: Mapping) -> Option<UnchangedCode> {
        let Mapping { protection, backing: Backing::File { id, base }, role } = mapping else {
            return None;
        };
        let is_fixed = !protection.writable() && role != Role::Shared;
        let contents = *self.contents.get(&id)?;
        (protection.executable() && is_fixed && self.space.is_pristine(span))
            .then_some(UnchangedCode { span, contents, base })
    }

    /// Wakes or retires the dormant translations at whose addresses there is now code.
    pub(super) fn settle_dormant(&mut self) {
        for dormant in self.cache.take_dormant(|span| self.space.holds_code(span)) {
            let mut parts = self.space.mappings.within(dormant.span);
            let found = parts.next().and_then(|(span, mapping)| self.source(span, mapping));
            drop(parts);
            if found != Some(dormant) {
                self.retire(dormant.span);
            }
        }
    }

    /// Keeps only the translations that another image can use, and returns their sources.
    fn prune(&mut self) -> Vec<UnchangedCode> {
        let mappings = self.space.mappings.iter();
        let mapped = mappings.filter_map(|(span, mapping)| self.source(span, mapping)).collect();
        let is_plain = self.instrumentation.is_off();
        let kept = is_plain.then(|| self.cache.prune(&mut self.region, mapped)).flatten();
        kept.unwrap_or_else(|| {
            self.flush();
            Vec::new()
        })
    }

    /// Whether it has translated so much more than it inherited that [`Self::save_cache`] pays.
    pub fn is_worth_saving(&self) -> bool {
        let inherited = self.inherited_blocks;
        self.instrumentation.is_off() && self.cache.block_count() > inherited + inherited / 16 + 256
    }

    /// Writes the translations to an empty file, unless they take more than `room` bytes. Those of
    /// files that are not in `contents` are left out.
    pub fn save_cache(&mut self, file: &File, room: u64) -> io::Result<()> {
        let sources = self.prune();
        self.cache.write(file, &sources, self.region.slots().carry, room)
    }

    /// Starts with another process's translations, if they can be read. Call before anything is
    /// mapped.
    ///
    /// # Safety
    /// This same build of ttd must have written the file by [`Self::save_cache`], and it must never
    /// change.
    pub unsafe fn inherit(&mut self, file: &File) {
        // SAFETY: passed on to the caller.
        match unsafe { self.cache.read(&mut self.region, file) } {
            Ok(state) => switch::carry_also(&mut self.region, state),
            Err(_) => self.flush(),
        }
        self.inherited_blocks = self.cache.block_count();
    }

    /// Forgets the image, but for its translations, so that another can begin in this process. The
    /// caller must unmap the guest's memory.
    pub fn renew(&mut self) {
        let sources = self.prune();
        self.cache.put_to_sleep(&mut self.region, sources);
        (self.space, self.log, self.probed, self.synchronised) = Default::default();
        self.instrumentation.shared_users.clear();
        self.page_table.clear(&mut self.region);
    }
}
