//! A module's call frame information (`.eh_frame` and `.debug_frame`), as rules for one address.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection,
};
use object::elf::PT_GNU_EH_FRAME;

use crate::dwarf::location::LocationTranslator;
use crate::dwarf::{DwarfBytes, covering};
use crate::machine::{BytecodeOperation, Operations};
use crate::{FileAddress, LoadBias, Module, TargetRegister};

/// How to get from a frame to its caller.
pub struct UnwindRules {
    /// The canonical frame address: the stack pointer as it was before the call.
    pub cfa: Operations,
    /// Set if the CFA is simply a register plus an offset.
    pub simple_cfa: Option<(TargetRegister, i64)>,
    /// Each runs with the CFA on the stack. `None` means that the caller's value is lost.
    pub saved: Vec<(TargetRegister, Option<Operations>)>,
    pub is_signal_frame: bool,
}

impl UnwindRules {
    pub fn from_register(register: TargetRegister, offset: i64) -> UnwindRules {
        UnwindRules {
            cfa: Operations::from(BytecodeOperation::Register(register)).offset(offset as u64),
            simple_cfa: Some((register, offset)),
            saved: Vec::new(),
            is_signal_frame: false,
        }
    }

    pub fn saving(mut self, register: TargetRegister, offset: i64) -> UnwindRules {
        self.saved.push((register, Some(load_at(offset))));
        self
    }
}

fn load_at(offset: i64) -> Operations {
    Operations::default().offset(offset as u64).op(BytecodeOperation::Load(8))
}

/// The code that each entry of a section covers, sorted, with the entry's offset.
pub type EntryIndex = Vec<(Range<u64>, usize)>;

impl Module {
    pub(crate) fn unwind_rules(&self, address: FileAddress, bias: LoadBias) -> Option<UnwindRules> {
        let from_eh_frame = self.eh_frame().and_then(|(bytes, start)| {
            let section = EhFrame::new(bytes, LittleEndian);
            let bases = BaseAddresses::default().set_eh_frame(start);
            let index = self.eh_frame_index.get_or_init(|| index_entries(&section, &bases));
            rules(&section, &bases, *covering(index, address.0)?, address, bias)
        });
        from_eh_frame.or_else(|| {
            let elf = self.dwarf_elf();
            let section = DebugFrame::new(elf.contents(elf.section(".debug_frame")?), LittleEndian);
            let bases = BaseAddresses::default();
            let index = self.debug_frame_index.get_or_init(|| index_entries(&section, &bases));
            rules(&section, &bases, *covering(index, address.0)?, address, bias)
        })
    }

    fn eh_frame(&self) -> Option<(&[u8], u64)> {
        if let Some(section) = self.elf.section(".eh_frame") {
            return Some((self.elf.contents(section), section.addresses.start));
        }
        let segment = self.elf.segments.iter().find(|segment| segment.kind == PT_GNU_EH_FRAME)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.address);
        let header = EhFrameHdr::new(self.elf.bytes_at(segment.address)?, LittleEndian);
        let start = header.parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
        Some((self.elf.bytes_at(start)?, start))
    }
}

fn index_entries<'a, S: UnwindSection<DwarfBytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> EntryIndex {
    let mut index = EntryIndex::new();
    for entry in section.entries(bases).map_while(Result::ok) {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
            && entry.initial_address() != 0
        {
            index.push((entry.initial_address()..entry.end_address(), entry.offset()));
        }
    }
    index.sort_by_key(|(range, _)| range.start);
    index
}

fn rules<'a, S: UnwindSection<DwarfBytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry_offset: usize,
    address: FileAddress,
    bias: LoadBias,
) -> Option<UnwindRules> {
    let entry = section.fde_from_offset(bases, entry_offset.into(), S::cie_from_offset).ok()?;
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address.0).ok()?;
    let translator = LocationTranslator { surroundings: &bias, unit: None };
    let translate = |expression: &UnwindExpression<usize>, inputs| {
        Some(translator.value(expression.get(section).ok()?.0, inputs))
    };
    let mut rules = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            UnwindRules::from_register(TargetRegister::from_dwarf(*register)?, *offset)
        }
        CfaRule::Expression(expression) => UnwindRules {
            cfa: translate(expression, 0)?,
            simple_cfa: None,
            saved: Vec::new(),
            is_signal_frame: false,
        },
    };
    rules.is_signal_frame = entry.is_signal_trampoline();
    for (number, rule) in row.registers() {
        let Some(register) = TargetRegister::from_dwarf(*number) else { continue };
        let code = match rule {
            RegisterRule::Offset(offset) => Some(load_at(*offset)),
            RegisterRule::ValOffset(offset) => Some(Operations::default().offset(*offset as u64)),
            RegisterRule::SameValue => Some(BytecodeOperation::Register(register).into()),
            RegisterRule::Register(other) => {
                TargetRegister::from_dwarf(*other).map(|r| BytecodeOperation::Register(r).into())
            }
            RegisterRule::Expression(address) => {
                translate(address, 1).map(|code| code.op(BytecodeOperation::Load(8)))
            }
            RegisterRule::ValExpression(value) => translate(value, 1),
            _ => None,
        };
        rules.saved.push((register, code));
    }
    Some(rules)
}
