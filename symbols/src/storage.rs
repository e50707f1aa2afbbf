//! Where an object's bits are: in memory, or scattered over registers and constants, or lost.
//!
//! A place holds code that finds the bits, so it describes the object at every visit to one code
//! address. [`Storage::freeze`] runs that code, and leaves a place that needs no registers.

use std::sync::Arc;

use crate::machine::{BinaryOperator, BytecodeOperation, Numeric, Operations, low_bits};
use crate::{Address, NoValue, Target, TargetRegister};

/// The length of a piece that goes on for as long as the object does.
const WHOLE: u64 = u64::MAX;

#[derive(Debug, Clone)]
pub enum PieceSource {
    /// Code for an address.
    Memory(Operations),
    /// Code for up to 128 bits.
    Computed(Operations),
    Bytes(Arc<[u8]>),
    Missing(NoValue),
    /// A pointer that was optimised away, though what it pointed to was not.
    PointerTo(Arc<Storage>),
}

#[derive(Debug, Clone)]
pub struct StoragePiece {
    pub source: PieceSource,
    /// In bits, like `length`.
    pub offset: u64,
    pub length: u64,
}

#[derive(Debug, Clone)]
pub struct Storage {
    /// Runs first, leaves nothing, and fails if the object does not exist just now.
    guard: Operations,
    pieces: Vec<StoragePiece>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BitHolder {
    /// The 16 bytes from this address on, as a little-endian number.
    Memory(Address),
    Register(TargetRegister),
}

/// Gives the holder's bits that are in the mask new values.
#[derive(Debug, Clone, Copy)]
pub struct BitWrite {
    pub holder: BitHolder,
    pub mask: u128,
    pub bits: u128,
}

impl From<PieceSource> for Storage {
    fn from(source: PieceSource) -> Storage {
        Storage::from_pieces(vec![StoragePiece { source, offset: 0, length: WHOLE }])
    }
}

impl Storage {
    pub fn from_pieces(pieces: Vec<StoragePiece>) -> Storage {
        Storage { guard: Operations::default(), pieces }
    }

    pub fn guarded(mut self, condition: Operations, otherwise: NoValue) -> Storage {
        self.guard = self.guard.then(condition).op(BytecodeOperation::Require(otherwise));
        self
    }

    /// The only source, if there is one and it is used from its first bit.
    pub fn source(&self) -> Option<&PieceSource> {
        match &self.pieces[..] {
            [StoragePiece { source, offset: 0, .. }] => Some(source),
            _ => None,
        }
    }

    /// Code for the address, if the object is all in memory.
    pub fn address(&self) -> Option<Operations> {
        let PieceSource::Memory(address) = self.source()? else { return None };
        Some(self.guard.clone().then(address.clone()))
    }

    /// For a bit field in memory: code for the address of its first byte, and its offset in that.
    pub fn first_byte(&self) -> Option<(&Operations, u64)> {
        match &self.pieces[..] {
            [StoragePiece { source: PieceSource::Memory(address), offset, .. }] => {
                Some((address, *offset))
            }
            _ => None,
        }
    }

    /// Why none of the object is there, if so.
    pub fn fault(&self) -> Option<NoValue> {
        let missing = |piece: &StoragePiece| match piece.source {
            PieceSource::Missing(fault) => Some(fault),
            _ => None,
        };
        self.pieces.iter().map(missing).reduce(|first, next| next.and(first)).flatten()
    }

    /// With each piece missing for which `fault` gives a reason.
    pub fn without(&self, fault: impl Fn(&StoragePiece) -> Option<NoValue>) -> Storage {
        let check = |piece: &StoragePiece| match fault(piece) {
            Some(fault) => StoragePiece { source: PieceSource::Missing(fault), ..*piece },
            None => piece.clone(),
        };
        Storage { guard: self.guard.clone(), pieces: self.pieces.iter().map(check).collect() }
    }

    /// Those that it is in, or that its address is made from.
    pub fn registers(&self) -> impl Iterator<Item = TargetRegister> {
        let operations = self.pieces.iter().flat_map(|piece| match &piece.source {
            PieceSource::Memory(code) | PieceSource::Computed(code) => &code.0[..],
            _ => &[],
        });
        operations.filter_map(|op| {
            if let BytecodeOperation::Register(register) = op { Some(*register) } else { None }
        })
    }

    /// The operations in all its code.
    pub fn code_size(&self) -> usize {
        let size = |piece: &StoragePiece| match &piece.source {
            PieceSource::Memory(code) | PieceSource::Computed(code) => code.size(),
            _ => 1,
        };
        self.guard.size() + self.pieces.iter().map(size).sum::<usize>()
    }

    /// A part of the object, in bits. Memory stays open-ended, for arrays longer than declared.
    pub fn slice(&self, mut skip: u64, length: u64) -> Storage {
        let mut pieces = Vec::new();
        let mut wanted = length.max(1);
        for piece in &self.pieces {
            if wanted == 0 {
                break;
            }
            if skip >= piece.length {
                skip -= piece.length;
                continue;
            }
            let taken = wanted.min(piece.length - skip);
            let offset = piece.offset.saturating_add(skip);
            pieces.push(match &piece.source {
                PieceSource::Memory(address) => StoragePiece {
                    source: PieceSource::Memory(address.clone().offset(offset / 8)),
                    offset: offset % 8,
                    length: if piece.length == WHOLE { WHOLE } else { taken },
                },
                source => StoragePiece { source: source.clone(), offset, length: taken },
            });
            (skip, wanted) = (0, wanted - taken);
        }
        if wanted > 0 {
            pieces.push(StoragePiece {
                source: PieceSource::Missing(NoValue::OptimizedOut),
                offset: 0,
                length: wanted,
            });
        }
        Storage { guard: self.guard.clone(), pieces }
    }

    /// As [`Self::slice`], for a scalar of a big-endian struct. Its bits are counted from the most
    /// significant of each byte.
    pub fn big_endian_slice(&self, skip: u64, length: u64) -> Storage {
        let (mut pieces, mut end) = (Vec::new(), skip.saturating_add(length.min(128)));
        while end > skip {
            let byte = (end - 1) / 8 * 8;
            let start = skip.max(byte);
            let share = self.slice(byte + (8 - (end - byte)), end - start).pieces.into_iter();
            pieces.extend(
                share.map(|piece| StoragePiece { length: piece.length.min(end - start), ..piece }),
            );
            end = start;
        }
        Storage { guard: self.guard.clone(), pieces }
    }

    /// Code for the first `bits` bits, at most 128. Those above are junk.
    pub fn load(&self, bits: u32) -> Operations {
        let bits = u64::from(bits.clamp(1, 128));
        let mut code = self.guard.clone();
        let mut filled = 0;
        for piece in self.slice(0, bits).pieces {
            let length = piece.length.min(bits - filled);
            let mut part = piece.load(length);
            if filled + length < bits {
                let mask = Operations::constant(low_bits(u128::MAX, length as u32));
                part = part.binary(BinaryOperator::And, Numeric::CELL, mask);
            }
            code = match filled {
                0 => code.then(part),
                _ => {
                    let moved = part.binary(
                        BinaryOperator::ShiftLeft,
                        Numeric::CELL,
                        Operations::constant(filled),
                    );
                    code.binary(BinaryOperator::Or, Numeric::CELL, moved)
                }
            };
            filled += length;
        }
        code
    }

    /// What gives the first `width` bits a value. `None` unless all are in memory or in registers.
    pub fn writes(&self, value: u128, width: u32, target: &dyn Target) -> Option<Vec<BitWrite>> {
        let (mut writes, mut done) = (Vec::new(), 0);
        for piece in self.slice(0, width.into()).pieces {
            let holder = match &piece.source {
                PieceSource::Memory(code) => {
                    BitHolder::Memory(Address(code.run_for_word(target).ok()?))
                }
                PieceSource::Computed(code) => match code.0[..] {
                    [BytecodeOperation::Register(register)] => BitHolder::Register(register),
                    _ => return None,
                },
                _ => return None,
            };
            let length = piece.length.min((width - done).into());
            if length == 0 {
                continue;
            } else if piece.offset.checked_add(length)? > 128 {
                return None;
            }
            let mask = low_bits(u128::MAX, length as u32) << piece.offset;
            writes.push(BitWrite { holder, mask, bits: value >> done << piece.offset & mask });
            done += length as u32;
        }
        Some(writes)
    }

    pub fn freeze(&self, target: &dyn Target) -> Storage {
        if let Err(fault) = self.guard.run(target) {
            return PieceSource::Missing(fault).into();
        }
        let freeze = |piece: &StoragePiece| {
            let source = match &piece.source {
                PieceSource::Memory(code) => {
                    code.run(target).map(Operations::constant).map(PieceSource::Memory)
                }
                PieceSource::Computed(code) => {
                    code.run(target).map(Operations::constant).map(PieceSource::Computed)
                }
                PieceSource::PointerTo(place) => {
                    Ok(PieceSource::PointerTo(place.freeze(target).into()))
                }
                fixed => Ok(fixed.clone()),
            };
            StoragePiece { source: source.unwrap_or_else(PieceSource::Missing), ..*piece }
        };
        Storage::from_pieces(self.pieces.iter().map(freeze).collect())
    }
}

impl StoragePiece {
    fn load(&self, length: u64) -> Operations {
        let (code, shift) = match &self.source {
            PieceSource::Memory(address) => {
                let size = (self.offset + length).div_ceil(8) as u8;
                (address.clone().op(BytecodeOperation::Load(size)), self.offset)
            }
            PieceSource::Computed(_) if self.offset.saturating_add(length) > 128 => {
                return Operations::fail(NoValue::OptimizedOut);
            }
            PieceSource::Computed(code) => (code.clone(), self.offset),
            PieceSource::Bytes(bytes) => {
                let rest = bytes.get((self.offset / 8) as usize..).unwrap_or_default();
                let value =
                    rest.iter().take(16).rfold(0, |value, &byte| value << 8 | u128::from(byte));
                (Operations::constant(value), self.offset % 8)
            }
            PieceSource::Missing(fault) => return Operations::fail(*fault),
            PieceSource::PointerTo(_) => return Operations::fail(NoValue::OptimizedOut),
        };
        match shift {
            0 => code,
            _ => {
                code.binary(BinaryOperator::ShiftRight, Numeric::CELL, Operations::constant(shift))
            }
        }
    }
}
