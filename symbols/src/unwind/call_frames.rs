//! A module's call frame information (`.eh_frame` and `.debug_frame`), as rules for one address.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection,
};
use object::elf::PT_GNU_EH_FRAME;

use crate::dwarf::location::Translator;
use crate::dwarf::{Slice, covering};
use crate::machine::{Code, Op};
use crate::{FileAddress, LoadBias, Module, Register};

/// How to get from a frame to its caller.
pub struct Rules {
    /// The canonical frame address: the stack pointer as it was before the call.
    pub cfa: Code,
    /// Set if the CFA is simply a register plus an offset.
    pub simple_cfa: Option<(Register, i64)>,
    /// Each runs with the CFA on the stack. `None` means that the caller's value is lost.
    pub saved: Vec<(Register, Option<Code>)>,
    pub is_signal_frame: bool,
}

impl Rules {
    pub fn from_register(register: Register, offset: i64) -> Rules {
        Rules {
            cfa: Code::from(Op::Register(register)).offset(offset as u64),
            simple_cfa: Some((register, offset)),
            saved: Vec::new(),
            is_signal_frame: false,
        }
    }

    pub fn saving(mut self, register: Register, offset: i64) -> Rules {
        self.saved.push((register, Some(load_at(offset))));
        self
    }
}

fn load_at(offset: i64) -> Code {
    Code::default().offset(offset as u64).op(Op::Load(8))
}

/// The code that each entry of a section covers, sorted, with the entry's offset.
pub type EntryIndex = Vec<(Range<u64>, usize)>;

impl Module {
    pub(crate) fn unwind_rules(&self, address: FileAddress, bias: LoadBias) -> Option<Rules> {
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

fn index_entries<'a, S: UnwindSection<Slice<'a>>>(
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

fn rules<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry_offset: usize,
    address: FileAddress,
    bias: LoadBias,
) -> Option<Rules> {
    let entry = section.fde_from_offset(bases, entry_offset.into(), S::cie_from_offset).ok()?;
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address.0).ok()?;
    let translator = Translator { surroundings: &bias, unit: None };
    let translate = |expression: &UnwindExpression<usize>, inputs| {
        Some(translator.value(expression.get(section).ok()?.0, inputs))
    };
    let mut rules = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Rules::from_register(Register::from_dwarf(*register)?, *offset)
        }
        CfaRule::Expression(expression) => Rules {
            cfa: translate(expression, 0)?,
            simple_cfa: None,
            saved: Vec::new(),
            is_signal_frame: false,
        },
    };
    rules.is_signal_frame = entry.is_signal_trampoline();
    for (number, rule) in row.registers() {
        let Some(register) = Register::from_dwarf(*number) else { continue };
        let code = match rule {
            RegisterRule::Offset(offset) => Some(load_at(*offset)),
            RegisterRule::ValOffset(offset) => Some(Code::default().offset(*offset as u64)),
            RegisterRule::SameValue => Some(Op::Register(register).into()),
            RegisterRule::Register(other) => {
                Register::from_dwarf(*other).map(|r| Op::Register(r).into())
            }
            RegisterRule::Expression(address) => {
                translate(address, 1).map(|code| code.op(Op::Load(8)))
            }
            RegisterRule::ValExpression(value) => translate(value, 1),
            _ => None,
        };
        rules.saved.push((register, code));
    }
    Some(rules)
}
