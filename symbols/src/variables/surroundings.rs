//! One code address in one loaded module: what DWARF locations there are relative to.

use std::cell::{Cell, OnceCell};

use gimli::constants as dw;
use object::elf::PT_TLS;

use crate::dwarf::die::{Die, DieId};
use crate::dwarf::location::{LocationInputs, LocationTranslator, constant_bytes, expression_at};
use crate::machine::{BytecodeOperation, Numeric, Operations, ThreadStorage};
use crate::operand::Operand;
use crate::storage::{PieceSource, Storage};
use crate::types::{Length, Type, TypeKind};
use crate::unwind::call_frames::UnwindRules;
use crate::{FileAddress, LoadBias, LoadedModule, NoValue, Program, TargetRegister};

/// How many other variables one variable's location may refer to.
const MOST_REFERENCES: u32 = 32;

pub struct VariableSite<'a> {
    program: &'a Program,
    pub loaded: &'a LoadedModule,
    pub pc: FileAddress,
    /// The real function there, never an inlined one.
    pub function: Option<Die<'a>>,
    /// Its first instruction, and the first after its prologue.
    prologue: (FileAddress, FileAddress),
    rules: OnceCell<Option<UnwindRules>>,
    frame_base: OnceCell<Result<Operations, NoValue>>,
    references_left: Cell<u32>,
}

impl<'a> VariableSite<'a> {
    pub fn new(
        program: &'a Program,
        loaded: &'a LoadedModule,
        pc: FileAddress,
    ) -> VariableSite<'a> {
        let module = &loaded.module;
        let function = module.functions_at(pc).first().and_then(|&id| module.debug_info().die(id));
        let code = function.as_ref().and_then(|die| die.unit.code_ranges(&die.entry).next());
        let entry = code.map(|code| FileAddress(code.start));
        let prologue = entry.map(|entry| (entry, module.after_prologue(entry))).unwrap_or_default();
        let (rules, frame_base, references_left) = Default::default();
        VariableSite { program, loaded, pc, function, prologue, rules, frame_base, references_left }
    }

    /// For variables whose place does not depend on where the program is.
    pub fn global(program: &'a Program, loaded: &'a LoadedModule) -> VariableSite<'a> {
        VariableSite::new(program, loaded, FileAddress(u64::MAX))
    }

    pub fn entry(&self) -> FileAddress {
        self.prologue.0
    }

    pub fn is_in_prologue(&self) -> bool {
        (self.prologue.0..self.prologue.1).contains(&self.pc)
    }

    pub fn is_at_entry(&self) -> bool {
        self.function.is_some() && self.pc == self.entry()
    }

    pub fn translator<'s>(&'s self, die: &'s Die<'a>) -> LocationTranslator<'s, 'a> {
        LocationTranslator { surroundings: self, unit: Some(&die.unit) }
    }

    pub fn operand(&self, variable: &Die<'a>) -> Operand {
        self.references_left.set(MOST_REFERENCES);
        let mut operand =
            Operand::new(Type::of(&self.loaded.module, variable), self.place(variable));
        if let TypeKind::Array { length: Length::Variable(subrange), .. } = operand.ty.kind() {
            operand.length = Some(
                self.array_length(*subrange).unwrap_or(Operations::fail(NoValue::OptimizedOut)),
            );
        }
        operand
    }

    fn place(&self, variable: &Die<'a>) -> Storage {
        let located = variable.origins().find_map(|die| {
            if let Some(bytes) = constant_bytes(&die, dw::DW_AT_const_value) {
                return Some(PieceSource::Bytes(bytes.into()).into());
            }
            Some(self.translator(&die).place(expression_at(&die, dw::DW_AT_location, self.pc.0)?))
        });
        located.unwrap_or_else(|| PieceSource::Missing(NoValue::OptimizedOut).into())
    }

    fn array_length(&self, subrange: DieId) -> Option<Operations> {
        let die = self.loaded.module.debug_info().die(subrange)?;
        let (name, extra) = if die.has(dw::DW_AT_count) {
            (dw::DW_AT_count, 0)
        } else {
            (dw::DW_AT_upper_bound, 1)
        };
        let bound = match die.follow(name) {
            Some(variable) => {
                let ty = Type::of(&self.loaded.module, &variable);
                Operand::new(ty, self.place(&variable)).load_as(Numeric::WORD)?
            }
            None => self.translator(&die).value(expression_at(&die, name, self.pc.0)?, 0),
        };
        Some(bound.offset(extra))
    }

    fn rules(&self) -> Option<&UnwindRules> {
        self.rules
            .get_or_init(|| self.loaded.module.unwind_rules(self.pc, self.loaded.bias))
            .as_ref()
    }

    fn find_frame_base(&self) -> Result<Operations, NoValue> {
        let (_, body) = self.prologue;
        if self.is_in_prologue() {
            return Err(NoValue::InPrologue);
        }
        let function = self.function.as_ref().ok_or(NoValue::Damaged)?;
        let expression = expression_at(function, dw::DW_AT_frame_base, self.pc.0)
            .ok_or(NoValue::OptimizedOut)?;
        let translator =
            LocationTranslator { surroundings: &FrameBase(self), unit: Some(&function.unit) };
        let base = translator.value(expression, 0);

        // LLVM names a register, which the epilogue then changes. Its distance from the CFA stays.
        let in_body = self
            .loaded
            .module
            .unwind_rules(body, self.loaded.bias)
            .and_then(|rules| rules.simple_cfa);
        if let Some((register, distance)) = in_body
            && base == BytecodeOperation::Register(register).into()
            && let Some((current_register, current_distance)) =
                self.rules().and_then(|rules| rules.simple_cfa)
            && (current_register != register || current_distance < distance)
        {
            return Ok(self.cfa()?.offset(distance.wrapping_neg() as u64));
        }
        Ok(base)
    }

    fn thread_storage(&self) -> Option<ThreadStorage> {
        let module = &self.loaded.module;
        if module.is_executable() {
            let block = module.elf.segments.iter().find(|segment| segment.kind == PT_TLS)?;
            let end = block.address.checked_add(block.memory_size)?;
            let aligned_end = end.checked_next_multiple_of(block.alignment.max(1))?;
            return Some(ThreadStorage::Executable { below: aligned_end - block.address });
        }
        // Each descriptor is three 32-bit words: a size in bits, a count and an offset.
        let field = |descriptor| {
            let (loaded, symbol) = self.program.exported_data(descriptor)?;
            let offset = loaded.module.bytes_at(symbol.address)?.get(8..)?.first_chunk()?;
            Some(u32::from_le_bytes(*offset).into())
        };
        let (loader, r_debug) = self.program.exported_data("_r_debug")?;
        Some(ThreadStorage::Library {
            r_debug: loader.bias.to_runtime(r_debug.address).0,
            bias: self.loaded.bias.0,
            static_offset_field: field("_thread_db_link_map_l_tls_offset")?,
            module_id_field: field("_thread_db_link_map_l_tls_modid")?,
        })
    }
}

impl Program {
    /// Where a module's thread-local variables begin, for one thread.
    pub fn thread_storage_of(
        &self,
        loaded: &LoadedModule,
        thread: &dyn crate::Target,
    ) -> Result<crate::Address, NoValue> {
        let storage =
            VariableSite::global(self, loaded).thread_storage().ok_or(NoValue::NoThreadStorage)?;
        storage.block(thread).map(crate::Address)
    }
}

impl LocationInputs for VariableSite<'_> {
    fn bias(&self) -> LoadBias {
        self.loaded.bias
    }

    fn frame_base(&self) -> Result<Operations, NoValue> {
        self.frame_base.get_or_init(|| self.find_frame_base()).clone()
    }

    fn cfa(&self) -> Result<Operations, NoValue> {
        Ok(self.rules().ok_or(NoValue::OptimizedOut)?.cfa.clone())
    }

    fn thread_local(&self) -> Result<BytecodeOperation, NoValue> {
        Ok(BytecodeOperation::ThreadLocal(
            self.thread_storage().ok_or(NoValue::NoThreadStorage)?.into(),
        ))
    }

    fn register_on_entry(&self, register: TargetRegister) -> BytecodeOperation {
        if self.is_at_entry() {
            BytecodeOperation::Register(register)
        } else {
            BytecodeOperation::RegisterOnEntry(register)
        }
    }

    fn variable(&self, die: DieId) -> Option<Storage> {
        self.references_left.set(self.references_left.get().checked_sub(1)?);
        Some(self.place(&self.loaded.module.debug_info().die(die)?))
    }
}

/// What a frame base may refer to, which does not include itself.
struct FrameBase<'s, 'a>(&'s VariableSite<'a>);

impl LocationInputs for FrameBase<'_, '_> {
    fn cfa(&self) -> Result<Operations, NoValue> {
        self.0.cfa()
    }
}
