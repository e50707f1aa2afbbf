//! The [`Operation`]s of any instruction, from the table of what it does to data that `why` uses.

use iced_x86::{Mnemonic, OpAccess};
use ttd_analysis::dataflow::instructions::{
    DataFlow, DataHolder, DataPart, DataTransfer, RegisterSlot, TransferRule,
};

use super::compile::Compiler;
use super::operation::Operation::{self, *};
use super::operation::{
    DISCARDED, FLAGS, LOADED, Lane, PLAIN, RESULT_COUNT, RESULTS, SCRAMBLE, SCRATCH, STORED,
    VECTORS, X87,
};
use super::shadow::mask;
use crate::follow::OperandAddress;

/// The legacy area, the header and the upper halves of AVX.
const XSAVE_LENGTH: u16 = 832;

/// The lane that holds a byte. `None` for one whose shadow is not kept.
fn lane_at(holder: DataHolder, byte: u32, memory: Option<Lane>) -> Option<Lane> {
    let index = u8::try_from(byte / 8).ok().filter(|index| *index < 4)?;
    match holder {
        DataHolder::Memory(_) => memory.map(|first| first + index),
        DataHolder::Register(RegisterSlot::FLAGS) => Some(FLAGS),
        DataHolder::Register(RegisterSlot::X87) => Some(X87),
        DataHolder::Register(RegisterSlot(number @ ..16)) => Some(number),
        DataHolder::Register(RegisterSlot(number @ ..32)) => {
            Some(VECTORS + 4 * (number - 16) + index)
        }
        DataHolder::Register(_) => None,
    }
}

/// The transfers of one instruction. They happen at once, so each result is put aside until the end.
struct Transfers {
    out: Vec<Operation>,
    /// Set if the instruction's memory was loaded.
    loaded: Option<Lane>,
    /// The lanes that have a result, in the order of their places from [`RESULTS`] on.
    results: Vec<Lane>,
    /// Its known bits may decide the result, as those of a mask do.
    is_logic: bool,
}

impl Transfers {
    fn source(&self, part: &DataPart, offset: u32) -> Lane {
        lane_at(part.holder, part.offset + offset, self.loaded).unwrap_or(PLAIN)
    }

    fn result_of(&mut self, lane: Lane, is_whole: bool) -> Lane {
        let known = self.results.iter().position(|&it| it == lane);
        let index = known.unwrap_or(self.results.len()) as u8;
        if index >= RESULT_COUNT {
            return DISCARDED;
        }
        if known.is_none() {
            self.results.push(lane);
            let from = if (STORED..STORED + 4).contains(&lane) { PLAIN } else { lane };
            self.out.extend((!is_whole).then_some(Move { to: RESULTS + index, from }));
        }
        RESULTS + index
    }

    /// Copies some bytes within one lane to some within another.
    fn put(&mut self, (lane, offset): (Lane, u32), (from, from_offset): (Lane, u32), length: u32) {
        let (to, taken) = (self.result_of(lane, length == 8), mask(length as u8) << (8 * offset));
        let rotation = (8 * (offset + 8 - from_offset) % 64) as u8;
        self.out.push(match length {
            8 => Move { to, from },
            // Clearing the upper half of a register leaves what was known of the lower.
            _ if from == PLAIN && offset > 0 => {
                Bits { to, from: to, rotation: 0, kept: 0, taken: !taken, factor: SCRAMBLE[0] }
            }
            _ => Bits { to, from, rotation, kept: !taken, taken, factor: SCRAMBLE[0] },
        });
    }

    /// Leaves in [`SCRATCH`] whether the start of any source is unwritten. That of a whole vector says little.
    fn mix(&mut self, sources: &[DataPart]) -> Lane {
        let mut mixed = PLAIN;
        for part in sources.iter().filter(|part| part.length < 16) {
            let mut from = self.source(part, 0);
            if part.offset % 8 != 0 && from != FLAGS {
                let rotation = (64 - 8 * (part.offset % 8)) as u8;
                self.out.push(Bits {
                    to: SCRATCH + 1,
                    from,
                    rotation,
                    kept: 0,
                    taken: 0xff,
                    factor: 0,
                });
                from = SCRATCH + 1;
            }
            self.out.push(Mix { to: SCRATCH, from: [mixed, from], size: 8 });
            mixed = SCRATCH;
        }
        mixed
    }

    fn add(&mut self, DataTransfer { to, from, rule }: &DataTransfer) {
        if to.slot() == Some(RegisterSlot::FLAGS) {
            let mixed = self.mix(from);
            return self.put((FLAGS, 0), (mixed, 0), 8);
        }
        let is_aligned =
            from.iter().all(|part| part.length == to.length && part.offset % 8 == to.offset % 8);
        let mixed = match rule {
            TransferRule::Mix if to.length <= 8 => self.mix(from),
            _ => PLAIN,
        };
        let mut done = 0;
        while done < to.length.min(32) {
            let offset = (to.offset + done) % 8;
            let mut length = (8 - offset).min(to.length - done);
            let source = match (rule, &from[..]) {
                (TransferRule::Copy | TransferRule::Upkeep, [part])
                    if part.slot() != Some(RegisterSlot::FLAGS) =>
                {
                    let within = done % part.length;
                    let from_offset = (part.offset + within) % 8;
                    length = length.min(8 - from_offset).min(part.length - within);
                    (self.source(part, within), from_offset)
                }
                (TransferRule::Lanes(_), [part]) if is_aligned => (self.source(part, done), offset),
                (TransferRule::Lanes(_), [first, second]) if is_aligned => {
                    let from = [first, second].map(|part| self.source(part, done));
                    self.out.push(match self.is_logic {
                        true => Logic { to: SCRATCH, from, size: 8 },
                        false => Sum { to: SCRATCH, from, size: 8, factors: SCRAMBLE },
                    });
                    (SCRATCH, offset)
                }
                _ => (mixed, offset),
            };
            if let Some(lane) = lane_at(to.holder, to.offset + done, Some(STORED)) {
                self.put((lane, offset), source, length);
            }
            done += length;
        }
    }
}

impl Compiler<'_> {
    pub(super) fn general_rule(&mut self) {
        use Mnemonic::*;
        let (instruction, info) = (self.instruction, self.info);
        // A masked access may reach past a block, and touch nothing there.
        let is_masked = instruction.op_mask() != iced_x86::Register::None
            || matches!(
                instruction.mnemonic(),
                Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq | Maskmovdqu | Vmaskmovdqu
            );
        let (mut loaded, mut stores) = (None, Vec::new());
        for used in info.used_memory() {
            let access =
                self.access(used).filter(|_| !is_masked && !ttd_engine::is_repeated(instruction));
            let reads = !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite);
            let writes = !matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
            match (access, OperandAddress::of(used, self.noted)) {
                (Some(access), _) => {
                    if reads {
                        self.load(LOADED, access);
                        loaded = Some(LOADED);
                    }
                    stores.extend(writes.then_some(access));
                }
                (None, Some(address)) if writes => {
                    let length = Some(used.memory_size().size() as u16)
                        .filter(|&it| it > 0)
                        .unwrap_or(XSAVE_LENGTH);
                    self.out.push(MarkWritten { address, length });
                }
                (None, _) => {}
            }
        }
        let name = instruction.mnemonic();
        let is_logic = matches!(
            name,
            And | Or
                | Andn
                | Pand
                | Pandn
                | Por
                | Vpand
                | Vpandn
                | Vpor
                | Andps
                | Andpd
                | Andnps
                | Andnpd
                | Orps
                | Orpd
                | Vandps
                | Vandpd
                | Vandnps
                | Vandnpd
                | Vorps
                | Vorpd
                | Pminub
                | Vpminub
        );
        let mut transfers = Transfers { out: Vec::new(), loaded, results: Vec::new(), is_logic };
        DataFlow::of(instruction, info, self.noted)
            .transfers
            .iter()
            .for_each(|transfer| transfers.add(transfer));
        self.out.append(&mut transfers.out);
        for lane in (STORED..STORED + 4)
            .filter(|lane| !stores.is_empty() && !transfers.results.contains(lane))
        {
            self.out.push(Move { to: lane, from: PLAIN });
        }
        self.out
            .extend(transfers.results.iter().zip(RESULTS..).map(|(&to, from)| Move { to, from }));
        stores.into_iter().for_each(|access| self.store(STORED, access));
        // Whatever the dynamic linker saved, the registers are the caller's again.
        if matches!(name, Xrstor | Xrstor64 | Fxrstor | Fxrstor64) {
            self.out.extend((VECTORS..VECTORS + 64).map(|to| Move { to, from: PLAIN }));
        }
    }
}
