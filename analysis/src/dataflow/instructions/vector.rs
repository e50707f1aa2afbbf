//! Vector instructions, lane by lane. Libraries copy and compare text with them, and optimised code
//! keeps unrelated values side by side in one register.

use iced_x86::{EncodingKind, Register};

use super::vector_table::{Operation, Rearrangement, cancels_equal_sources};
use super::{Builder, DataPart, TransferRule};

impl Builder<'_> {
    pub(super) fn vector(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let operands = 0..instruction.op_count();
        let is_vector = |register: Register| register.is_vector_register() || register.is_k();
        operands.map(|operand| instruction.op_register(operand)).find(|&one| is_vector(one))?;
        let operation = Operation::of(instruction.mnemonic())?;
        let to = self.operand(0)?;
        let has_own_destination =
            instruction.encoding() != EncodingKind::Legacy && self.operand(2).is_some();
        let first = self.operand(has_own_destination.into())?;
        let last = self.operand(if has_own_destination { 2 } else { 1 }).unwrap_or(first);
        let memory_size = instruction.memory_size();

        match operation {
            Operation::Move if instruction.op_mask() != Register::None => {
                self.add(to, TransferRule::Copy, [last]);
                if instruction.merging_masking() {
                    self.add(to, TransferRule::Upkeep, [to]);
                }
                self.clear_from(to.length);
            }
            _ if instruction.op_mask() != Register::None => return None,
            _ if cancels_equal_sources(instruction.mnemonic()) && first == last => {
                self.add(to, TransferRule::Mix, []);
                self.clear_from(to.length);
            }
            Operation::Move => self.copy_low(to, last, u32::MAX),
            Operation::MoveLow => self.copy_low(to, last, (memory_size.size() as u32).max(1)),
            Operation::Signs => {
                self.add(to.within(0, last.length / 8), TransferRule::Signs, [last]);
                self.clear_from(last.length / 8);
            }
            Operation::Bitwise => self.lanes(to, 1)?,
            Operation::ShiftBits(size) if self.immediate().is_some() => self.lanes(to, size)?,
            Operation::ShiftBits(_) => return None,
            Operation::ByElement => self.lanes(to, (memory_size.element_size() as u32).max(1))?,
            Operation::Scalar(size) => self.scalar(to, Some(size), self.sources()),
            Operation::UnaryScalar(size) => self.scalar(to, Some(size), vec![last]),
            Operation::CompareScalars => self.scalar(to, None, self.sources()),
            Operation::Rearrange(how) => {
                let origins = self.origins(how, to, first, last)?;
                self.rearrange(to, &origins);
                self.clear_from(to.length);
            }
        }
        Some(())
    }

    /// Copies at most `most` bytes, and clears the rest.
    fn copy_low(&mut self, to: DataPart, from: DataPart, most: u32) {
        let length = most.min(to.length).min(from.length);
        self.add(to.within(0, length), TransferRule::Copy, [from.within(0, length)]);
        self.clear_from(length);
    }

    /// `None`, having added nothing, if a source is not as long as the result.
    fn lanes(&mut self, to: DataPart, size: u32) -> Option<()> {
        let sources = self.sources();
        sources.iter().all(|source| source.length == to.length).then_some(())?;
        self.add(to, TransferRule::Lanes(size as u8), sources);
        self.clear_from(to.length);
        Some(())
    }

    /// `written` is the size of the result, or `None` if only the flags are written.
    fn scalar(&mut self, to: DataPart, written: Option<u32>, sources: Vec<DataPart>) {
        let read = self.instruction.memory_size().size() as u32;
        let narrowed = |part: DataPart, length| match part.slot() {
            Some(slot) if !slot.is_general() => part.within(0, length),
            _ => part,
        };
        let sources: Vec<DataPart> = sources.into_iter().map(|part| narrowed(part, read)).collect();
        if let Some(size) = written {
            self.add(narrowed(to, size), TransferRule::Mix, sources.iter().copied());
            self.clear_from(to.length);
        }
        self.set_flags(&sources);
    }

    /// Where each byte of the result is from. A byte from `None` is zero.
    fn origins(
        &self,
        how: Rearrangement,
        to: DataPart,
        a: DataPart,
        b: DataPart,
    ) -> Option<Vec<Option<DataPart>>> {
        use Rearrangement::*;
        let choice = self.immediate().unwrap_or(0) as u32;
        let is_load = b.slot().is_none();
        let is_store = to.slot().is_none();
        let origin = |byte: u32| -> Option<(DataPart, u32)> {
            const ZERO: u32 = u32::MAX / 2;
            let (lane, at) = (byte & !15, byte % 16);
            let picked = |width: u32, bits: u32| {
                let field = choice >> (bits * (if bits == 1 { byte } else { at } / width % 4));
                lane + (field & ((1 << bits) - 1)) * width + at % width
            };
            let interleaved = |width: u32, half: u32| {
                let source = if (at / width).is_multiple_of(2) { a } else { b };
                (source, lane + half + at / width / 2 * width + at % width)
            };
            Some(match how {
                MoveScalar(element) if byte < element => (b, byte),
                MoveScalar(_) => (a, if is_load { ZERO } else { byte }),
                MoveLowHalf => (if byte < 8 { b } else { a }, byte),
                MoveHighHalf if is_store => (b, byte + 8),
                MoveHighHalf | MoveLowToHigh => (if byte < 8 { a } else { b }, byte % 8),
                MoveHighToLow => (if byte < 8 { b } else { a }, byte | 8),
                DuplicateLowHalf => (b, lane + at % 8),
                ShuffleDoublewords => (b, picked(4, 2)),
                ShuffleLowWords => (b, if at < 8 { picked(2, 2) } else { byte }),
                ShuffleSingles => (if at < 8 { a } else { b }, picked(4, 2)),
                ShuffleDoubles => (if at < 8 { a } else { b }, picked(8, 1)),
                PermuteQuadwords if self.immediate().is_some() => {
                    (b, (byte & !31) + (choice >> (byte / 8 % 4 * 2) & 3) * 8 + byte % 8)
                }
                PermuteQuadwords => return None,
                ShiftBytesRight => (b, if at + choice < 16 { byte + choice } else { ZERO }),
                ShiftBytesLeft => (b, if at >= choice { byte - choice } else { ZERO }),
                ShiftPairRight => match at + choice {
                    at @ ..16 => (b, lane + at),
                    at @ ..32 => (a, lane + at - 16),
                    _ => (a, ZERO),
                },
                Broadcast(element) => (b, byte % element),
                Insert(element) => {
                    let place = choice % (to.length / element).max(1);
                    if byte / element == place { (b, byte % element) } else { (a, byte) }
                }
                Extract(element) => {
                    let place = choice % (b.length / element).max(1);
                    (b, if byte < element { place * element + byte } else { ZERO })
                }
                ZeroExtend { narrow, wide } => {
                    let within = byte % wide;
                    (b, if within < narrow { byte / wide * narrow + within } else { ZERO })
                }
                InterleaveLow(width) => interleaved(width, 0),
                InterleaveHigh(width) => interleaved(width, 8),
            })
        };
        let bytes = (0..to.length).map(|byte| {
            let (source, offset) = origin(byte)?;
            Some((offset < source.length).then(|| source.within(offset, 1)))
        });
        bytes.collect()
    }

    fn rearrange(&mut self, to: DataPart, origins: &[Option<DataPart>]) {
        let adjoin = |left: &Option<DataPart>, right: &Option<DataPart>| {
            left.map(|left| DataPart { offset: left.offset + 1, ..left }) == *right
        };
        let mut offset = 0;
        for run in origins.chunk_by(adjoin) {
            let length = run.len() as u32;
            let (piece, from) =
                (to.within(offset, length), run[0].map(|from| DataPart { length, ..from }));
            match from {
                Some(from) if from == piece => {}
                Some(from) => self.add(piece, TransferRule::Copy, [from]),
                None => self.add(piece, TransferRule::Upkeep, []),
            }
            offset += length;
        }
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, InstructionInfoFactory};
    use ttd_replayer::transcript::Noted;

    use crate::dataflow::instructions::{DataFlow, RegisterSlot, TransferRule};

    #[test]
    fn a_broadcast_from_a_register_copies_whole_elements() {
        // `vbroadcastss ymm0, xmm1` and `vbroadcastsd ymm0, xmm1`.
        for (opcode, size) in [(0x18, 4), (0x19, 8)] {
            let instruction = Decoder::new(64, &[0xc4, 0xe2, 0x7d, opcode, 0xc1], 0).decode();
            let mut factory = InstructionInfoFactory::new();
            let flow = DataFlow::of(&instruction, factory.info(&instruction), &Noted::default());
            let copies = flow.transfers.into_iter().filter(|it| it.rule == TransferRule::Copy);
            let expected = (0..32).step_by(size as usize).map(|offset| {
                (
                    RegisterSlot::vector(0).part(offset, size),
                    vec![RegisterSlot::vector(1).part(0, size)],
                )
            });
            assert_eq!(Vec::from_iter(copies.map(|it| (it.to, it.from))), Vec::from_iter(expected));
        }
    }
}
