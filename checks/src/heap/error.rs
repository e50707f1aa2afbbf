//! An error as the worker finds it, and its words.

use serde::{Deserialize, Serialize};
use ttd_text::{counted, grouped};
use ttd_trace_format::Address;

use super::HeapChecker;
use super::blocks::Block;
use super::operation::Access;
use crate::code_map::CodeOwner;
use crate::{Finding, FindingKind, Moment, Role};

/// Beyond so many places, a program's errors only follow from each other.
pub const MOST_ERRORS: usize = 500;

/// Who does something to memory.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub moment: Moment,
    pub own_pc: Address,
    pub owner: CodeOwner,
    /// That of a routine or a system call. It is empty for an instruction.
    pub name: &'a str,
}

/// What depends on a value that was never written.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Use {
    Branch,
    Address,
    /// By its number, from 1.
    Argument(u8),
    /// A routine or the kernel looks at the byte.
    Contents,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Wrong {
    Access {
        address: u64,
        size: u64,
        writes: bool,
    },
    /// With the address of the unwritten byte, if that is known.
    Unwritten(Use, Option<u64>),
    Free {
        address: u64,
    },
    Guard {
        is_return_address: bool,
    },
    Leak {
        bytes: u64,
        held_bytes: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeapError {
    pub wrong: Wrong,
    pub moment: Moment,
    pub name: String,
    pub block: Option<Block>,
    pub own_pc: Address,
    pub owner: CodeOwner,
    pub count: u64,
}

/// Errors are counted and folded within each class. Branches are apart, since the client drops some.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ErrorClass {
    Branch,
    Other(FindingKind),
}

impl HeapError {
    pub fn class(&self) -> ErrorClass {
        match self.wrong {
            Wrong::Unwritten(Use::Branch, _) => ErrorClass::Branch,
            _ => ErrorClass::Other(self.kind()),
        }
    }

    pub fn new(wrong: Wrong, block: Option<Block>, actor: Actor<'_>) -> Self {
        let Actor { moment, own_pc, owner, name } = actor;
        Self { wrong, moment, name: name.into(), block, own_pc, owner, count: 1 }
    }

    pub fn overwritten_guard(actor: Actor<'_>) -> Self {
        Self::new(Wrong::Guard { is_return_address: false }, None, actor)
    }

    pub fn of_guard(self, is_return_address: bool) -> Self {
        Self { wrong: Wrong::Guard { is_return_address }, ..self }
    }

    pub fn kind(&self) -> FindingKind {
        let is_freed = self.block.is_some_and(|block| block.freed.is_some());
        match self.wrong {
            Wrong::Access { .. } if is_freed => FindingKind::UseAfterFree,
            Wrong::Access { .. } | Wrong::Guard { .. } => FindingKind::Overflow,
            Wrong::Unwritten(..) => FindingKind::Uninitialised,
            Wrong::Free { address }
                if is_freed && self.block.is_some_and(|it| it.start == address) =>
            {
                FindingKind::DoubleFree
            }
            Wrong::Free { .. } => FindingKind::InvalidFree,
            Wrong::Leak { .. } => FindingKind::Leak,
        }
    }

    /// A library may do as it likes with its own blocks, and the loader with any.
    pub fn is_in_system_code(&self) -> bool {
        let is_programs = self.block.is_some_and(|block| block.allocator == CodeOwner::Program);
        match self.owner {
            _ if self.own_pc == Address(0) => true,
            CodeOwner::Program | CodeOwner::StandardLibrary => false,
            CodeOwner::OtherLibrary => !is_programs,
            CodeOwner::Loader | CodeOwner::Generated => true,
        }
    }

    fn text(&self) -> String {
        let name = &self.name;
        let block = self.block.map_or(String::new(), |block| {
            let fate = match block.freed {
                Some(_) if block.was_moved => " that was moved by a resize",
                Some(_) => " that was freed",
                None => "",
            };
            format!("{}{fate}", sized(block.size))
        });
        let within =
            |address: u64| self.block.map(|it| format!("{} {block}", place_in(&it, address)));
        match self.wrong {
            Wrong::Access { address, size, writes } => {
                let bytes = counted(size as usize, "byte");
                let deed = match (name.is_empty(), writes) {
                    (true, true) => format!("a write of {bytes}"),
                    (true, false) => format!("a read of {bytes}"),
                    (false, true) => format!("{name} writes {bytes}"),
                    (false, false) => format!("{name} reads {bytes}"),
                };
                let live = self
                    .block
                    .filter(|it| it.freed.is_none() && address.wrapping_sub(it.start) < it.size);
                let excess = live.map(|it| {
                    format!(
                        ", which is {} too many",
                        grouped(size.saturating_sub(it.size - (address - it.start)))
                    )
                });
                format!(
                    "{deed}, {}{}",
                    within(address).unwrap_or_default(),
                    excess.unwrap_or_default()
                )
            }
            Wrong::Unwritten(usage, address) => {
                let deed = match usage {
                    Use::Branch => "a branch depends on".into(),
                    Use::Address => "an address depends on".into(),
                    Use::Argument(number) => format!("argument {number} of {name} depends on"),
                    Use::Contents => format!("{name} reads"),
                };
                let place =
                    address.and_then(within).map(|it| format!(", {it}")).unwrap_or_default();
                format!("{deed} memory that was never written{place}")
            }
            Wrong::Free { .. } if self.kind() == FindingKind::DoubleFree => {
                format!("{name} is given {block}")
            }
            Wrong::Free { address } => match within(address) {
                Some(place) => format!("{name} is given an address {place}"),
                None => format!("{name} is given {address:#x}, which was never allocated"),
            },
            Wrong::Guard { is_return_address } => {
                let what = if is_return_address {
                    "a return address"
                } else {
                    "the end of a frame, where its return address is"
                };
                format!("{} overwrites {what}", if name.is_empty() { "a write" } else { name })
            }
            Wrong::Leak { bytes, held_bytes } => {
                let held = (held_bytes > 0).then(|| {
                    format!(", with {} more that only they point to", grouped(held_bytes))
                });
                format!(
                    "{} in {} can no longer be reached{}",
                    counted(bytes as usize, "byte"),
                    counted(self.count as usize, "block"),
                    held.unwrap_or_default()
                )
            }
        }
    }
}

/// `a 24-byte block`.
pub fn sized(size: u64) -> String {
    let number = grouped(size);
    let first_group = number.split(',').next().unwrap_or_default();
    let article =
        if number.starts_with('8') || ["11", "18"].contains(&first_group) { "an" } else { "a" };
    format!("{article} {number}-byte block")
}

/// `8 bytes into`, to be followed by the block.
pub fn place_in(block: &Block, address: u64) -> String {
    let bytes = |count: u64| counted(count as usize, "byte");
    match address.checked_sub(block.start) {
        None => format!("{} before", bytes(block.start - address)),
        Some(offset) if offset == block.size => "just past the end of".into(),
        Some(offset) if offset > block.size => {
            format!("{} past the end of", bytes(offset - block.size))
        }
        Some(0) => "at the start of".into(),
        Some(offset) => format!("{} into", bytes(offset)),
    }
}

impl From<HeapError> for Finding {
    fn from(error: HeapError) -> Self {
        let kind = error.kind();
        let access = (kind != FindingKind::Leak).then_some((Role::Access, error.moment));
        let allocated = error.block.map(|block| (Role::Allocated, block.allocated));
        let freed = error.block.and_then(|block| Some((Role::Freed, block.freed?)));
        let moments = [access, allocated, freed].into_iter().flatten().collect();
        let count = if kind == FindingKind::Leak { 1 } else { error.count };
        Self {
            kind,
            text: error.text(),
            moments,
            count,
            damages_memory: matches!(
                error.wrong,
                Wrong::Access { writes: true, .. } | Wrong::Free { .. } | Wrong::Guard { .. }
            ),
            is_in_system_code: error.is_in_system_code(),
            is_proved_cause: false,
        }
    }
}

impl HeapChecker {
    /// Errors of one kind that the program's own code led to at one place are repeats.
    #[cold]
    pub(super) fn report(&mut self, error: HeapError) {
        let is_system = error.is_in_system_code();
        let key = (error.class(), if is_system { error.moment.position.pc } else { error.own_pc });
        if let Some(&index) = self.places.get(&key) {
            self.errors[index].count += 1;
        } else if is_system && !self.wants_system_code {
        } else if let count @ ..MOST_ERRORS = self.error_counts.entry(key.0).or_default() {
            *count += 1;
            self.places.insert(key, self.errors.len());
            self.errors.push(error);
        }
    }

    /// For an instruction's access that is not within its block.
    #[cold]
    pub(super) fn check_instruction(
        &mut self,
        tag: u64,
        address: u64,
        access: &Access,
        actor: Actor<'_>,
    ) {
        let size = u64::from(access.size);
        // An aligned word cannot cross into another page, so optimised code may load one that ends outside.
        let is_partial =
            size >= 4 && address.is_multiple_of(size) && self.blocks.allows(tag, address, 1);
        let is_library_scan = size >= 16 && actor.owner != CodeOwner::Program;
        if access.writes || !is_partial && !is_library_scan {
            self.check_range((address, tag), size, access.writes, actor);
        }
    }

    /// Returns whether the range is within the block that its pointer came from.
    pub(super) fn check_range(
        &mut self,
        (address, tag): (u64, u64),
        size: u64,
        writes: bool,
        actor: Actor<'_>,
    ) -> bool {
        let is_allowed = size == 0
            || self.blocks.allows(tag, address, size)
            || self.blocks.tagged(tag).is_some_and(|it| !self.blocks.could_reach(it, address));
        if !is_allowed {
            let block = self.blocks.tagged(tag).copied();
            self.report(HeapError::new(Wrong::Access { address, size, writes }, block, actor));
        }
        is_allowed
    }

    /// The memory that the value came from is named only if no other unwritten value was loaded since the last branch.
    #[cold]
    pub(super) fn report_use(&mut self, usage: Use, actor: Actor<'_>) {
        let source =
            Some(self.source).filter(|source| source.loads_at(actor.moment.position.tick) == 1);
        let block = source.and_then(|source| self.blocks.tagged(source.tag)).copied();
        self.report(HeapError::new(
            Wrong::Unwritten(usage, source.map(|it| it.address)),
            block,
            actor,
        ));
    }

    /// For memory whose every byte a routine or the kernel looks at.
    pub(super) fn check_contents(
        &mut self,
        (address, tag): (u64, u64),
        size: u64,
        actor: Actor<'_>,
    ) {
        if self.check_range((address, tag), size, false, actor)
            && let Some(offset) = self.memory.first_unwritten(address, size)
        {
            let block = self.blocks.tagged(tag).copied();
            self.report(HeapError::new(
                Wrong::Unwritten(Use::Contents, Some(address + offset)),
                block,
                actor,
            ));
        }
    }
}
