//! Replays changes to the address space. All of the guest's memory is private here, so that a
//! `fork` of the worker is a checkpoint, and no effect may touch anything but that memory.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;

use ttd_engine::host::{self, Errno};
use ttd_engine::{Engine, memory};
use ttd_trace_format::{Address, Backing, Effect, Span};

use super::{Failure, Machine, Outside};

pub(super) fn system(errno: Errno) -> Failure {
    Failure::System(format!("cannot lay out the program's memory: {errno}"))
}

impl Machine {
    fn parts(&self, span: Span) -> Vec<Span> {
        self.engine.space.mappings.within(span).map(|(part, _)| part).collect()
    }

    /// Makes sure that all of `span` is the guest's, or held for it.
    fn claim(&self, span: Span) -> Result<(), Failure> {
        self.engine.space.mappings.gaps(span).into_iter().try_for_each(|gap| {
            match host::claim(gap, libc::PROT_NONE) {
                Err(Errno(libc::EEXIST)) => Err(Failure::Collision(gap)),
                result => result.map_err(system),
            }
        })
    }

    /// Ends the image, and leaves the engine ready for another.
    pub fn into_engine(mut self) -> Result<Engine, Failure> {
        let mapped: Vec<_> = self.engine.space.mappings.iter().map(|(span, _)| span).collect();
        self.engine.renew();
        // SAFETY: they were the guest's.
        mapped.into_iter().try_for_each(|span| unsafe { host::unmap(span) }).map_err(system)?;
        Ok(self.engine)
    }

    pub(super) fn change_layout(
        &mut self,
        effect: &Effect<'_>,
        outside: &mut dyn Outside,
    ) -> Result<(), Failure> {
        let replaced = match *effect {
            Effect::Map { span, .. } | Effect::Unmap { span } | Effect::Discard { span } => {
                [Some(span), None]
            }
            Effect::Move { span, to } => [Some(span), Some(Span::new(to, span.length))],
            _ => [None; 2],
        };
        if let Some(savepoint) = &mut self.savepoint {
            let protected =
                if let Effect::Protect { span, .. } = *effect { Some(span) } else { None };
            for span in replaced.into_iter().flatten().chain(protected) {
                savepoint.before_remapping(&self.engine.space.mappings, span)?;
            }
        }
        for span in replaced.into_iter().flatten() {
            self.before_write(span);
            self.engine.note_replaced(span);
        }
        // SAFETY: every span is either a part of the guest's mappings, or has just been claimed.
        unsafe {
            match *effect {
                Effect::Map { span, mapping } => {
                    self.claim(span)?;
                    let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE;
                    let protection = host::protection(mapping.protection);
                    let mapped = match mapping.backing {
                        Backing::Zeros => {
                            host::map(span, protection, flags | libc::MAP_ANONYMOUS, -1, 0)
                        }
                        Backing::File { id, base } => host::map(
                            span,
                            protection,
                            flags,
                            outside.file(id)?.as_raw_fd(),
                            span.start - base,
                        ),
                    };
                    mapped.map_err(system)?;
                    if let Backing::File { id, .. } = mapping.backing
                        && let Some(file) = self.trace.runs()[self.run].files.get(&id)
                    {
                        self.engine.contents.insert(id, file.contents.0);
                    }
                }
                Effect::Unmap { span } => {
                    self.parts(span)
                        .into_iter()
                        .try_for_each(|part| host::unmap(part))
                        .map_err(system)?;
                }
                Effect::Protect { span, protection } => {
                    let protect = |part| host::protect(part, host::protection(protection));
                    self.parts(span).into_iter().try_for_each(protect).map_err(system)?;
                }
                Effect::Discard { span } => {
                    self.parts(span)
                        .into_iter()
                        .try_for_each(|part| host::advise(part, libc::MADV_DONTNEED))
                        .map_err(system)?;
                }
                Effect::Move { span, to } => {
                    let target = Span::new(to, span.length);
                    if target.overlaps(span) || !self.engine.space.mappings.gaps(span).is_empty() {
                        return Err(Failure::Damaged(
                            "it moves memory that cannot be moved".into(),
                        ));
                    }
                    self.claim(target)?;
                    host::move_pages(span, to).map_err(system)?;
                }
                _ => {}
            }
        }
        self.engine.note(effect);
        Ok(())
    }

    /// Writes whatever the protection, as the kernel can.
    #[inline]
    pub(super) fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), Failure> {
        let span = Span::new(address, bytes.len() as u64);
        self.before_write(span);
        let mut at = address;
        while at < span.end() {
            let Some((extent, mapping)) = self.engine.space.mappings.at(at) else {
                return Err(Failure::Damaged(format!(
                    "it writes to {at}, where nothing is mapped"
                )));
            };
            let part = extent.intersection(span);
            let piece = &bytes[(at - address) as usize..][..part.length as usize];
            let forced = !mapping.protection.writable();
            // SAFETY: the pages are the guest's, and get their protection back.
            let protect =
                |protection| unsafe { host::protect(part.pages(), protection) }.map_err(system);
            if forced {
                protect(libc::PROT_READ | libc::PROT_WRITE)?;
            }
            let written = memory::write(at, piece);
            if forced {
                protect(host::protection(mapping.protection))?;
                self.engine.note(&Effect::Write { address: at, bytes: piece });
            }
            if written.is_err() {
                return Err(self.diverged(format!(
                    "the record writes to {at}, past the end of a stored file"
                )));
            }
            at = part.end();
        }
        self.engine.note_write(span);
        Ok(())
    }
}
