//! Where calling conventions put arguments and results, which debug info does not say.
//!
//! Each convention sorts a type into a [`Passing`]. Debug info seldom says which convention a
//! function has, and never that the optimiser has changed it, so its machine code is consulted too.
//! Where that leaves a doubt there is no answer.

mod arguments;
mod calling;
mod contents;
mod microsoft;
mod result;
mod rust;
mod system_v;

use std::sync::Arc;

use gimli::constants as dw;

use crate::dwarf::Language;
use crate::dwarf::die::Die;
use crate::machine::{BytecodeOperation, Operations};
use crate::machine_code::{FunctionListing, RegisterSet};
use crate::storage::{PieceSource, Storage, StoragePiece};
use crate::types::Type;
use crate::{FileAddress, Module, NoValue, TargetRegister};
pub use arguments::{argument, may_be_misdescribed};
pub use calling::{ArgumentPlace, call_layout, may_have_other_signature};
pub use result::{ResultCache, result};

const MICROSOFT: gimli::DwCc = gimli::DwCc(0xc1);
const SYSTEM_V: gimli::DwCc = gimli::DwCc(0xc2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Integer,
    Vector,
    X87,
}

/// A scalar within a value, or a register's share of the value. In bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ScalarPart {
    offset: u64,
    length: u64,
    class: Class,
    /// A byte that is 0 or 1, of which rustc passes only the lowest bit.
    is_flag: bool,
}

impl ScalarPart {
    fn new(offset: u64, length: u64, class: Class) -> ScalarPart {
        ScalarPart { offset, length, class, is_flag: false }
    }
}

#[derive(Debug, Clone)]
enum Passing {
    Registers(Vec<ScalarPart>),
    /// Copied to the stack as an argument, and through a hidden pointer as a result.
    Memory,
    Pointer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Convention {
    SystemV,
    Microsoft,
    /// Rust's own, or `extern "C"`.
    Rust,
}

/// A real function, with what the conventions need to know of it.
struct Callee<'s, 'a> {
    module: &'s Arc<Module>,
    die: &'s Die<'a>,
    listing: FunctionListing,
}

impl<'s, 'a> Callee<'s, 'a> {
    fn new(module: &'s Arc<Module>, die: &'s Die<'a>) -> Option<Self> {
        let entry = FileAddress(die.unit.code_ranges(&die.entry).next()?.start);
        Some(Callee { module, die, listing: module.listing(entry)? })
    }

    fn result_type(&self) -> Option<Type> {
        self.die.inherited(dw::DW_AT_type).map(|_| Type::of(self.module, self.die))
    }

    fn parameters(&self) -> Vec<Die<'a>> {
        let mut declared = super::declared_in(self.die);
        declared.retain(|die| die.tag() == dw::DW_TAG_formal_parameter);
        declared
    }

    fn is_made_by_gcc(&self) -> bool {
        self.die.unit.info.unit(self.die.unit.index).made_by_gcc
    }

    fn stated_convention(&self) -> Option<gimli::DwCc> {
        let stated = self.die.inherited(dw::DW_AT_calling_convention)?;
        match stated.attribute(dw::DW_AT_calling_convention)? {
            gimli::AttributeValue::CallingConvention(convention) => Some(convention),
            _ => None,
        }
    }

    fn convention(&self) -> Option<Convention> {
        match self.stated_convention() {
            Some(MICROSOFT) => Some(Convention::Microsoft),
            None | Some(SYSTEM_V | dw::DW_CC_normal | dw::DW_CC_nocall) => Some(match () {
                _ if self.die.unit.language() == Language::Rust => Convention::Rust,
                _ if self.is_made_by_gcc() && microsoft::is_used_by(self) => Convention::Microsoft,
                _ => Convention::SystemV,
            }),
            Some(_) => None,
        }
    }
}

/// The parts of one value, each with its register.
#[derive(Debug, Clone)]
struct Shares(Vec<(TargetRegister, ScalarPart)>);

impl Shares {
    fn assign(
        parts: &[ScalarPart],
        mut next: impl FnMut(Class) -> Option<TargetRegister>,
    ) -> Option<Shares> {
        parts.iter().map(|part| Some((next(part.class)?, *part))).collect::<Option<_>>().map(Shares)
    }

    fn registers(&self) -> RegisterSet {
        self.0.iter().map(|(register, _)| *register).collect()
    }

    /// Whether both would read the same value, though one may take padding with it.
    fn is_like(&self, other: &Shares) -> bool {
        let start = |(register, part): &(TargetRegister, ScalarPart)| (*register, part.offset);
        self.0.iter().map(start).eq(other.0.iter().map(start))
    }

    fn place(&self) -> Storage {
        let (mut pieces, mut filled) = (Vec::new(), 0);
        let mut add = |source, length| pieces.push(StoragePiece { source, offset: 0, length });
        for (register, part) in &self.0 {
            if part.offset > filled {
                add(PieceSource::Missing(NoValue::OptimizedOut), part.offset - filled);
            }
            let mut bits = Operations::from(BytecodeOperation::Register(*register));
            if part.is_flag {
                bits = bits.word(crate::BinaryOperator::And, Operations::constant(1u8));
            }
            add(PieceSource::Computed(bits), part.length);
            filled = part.offset + part.length;
        }
        Storage::from_pieces(pieces)
    }
}
