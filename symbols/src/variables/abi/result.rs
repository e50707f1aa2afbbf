//! Where a function's result is as it returns.
//!
//! An optimiser that sees all the calls of a function drops whatever part of the result none of them
//! uses, or that is a constant, and moves the rest up. Such a function's result counts only if a
//! caller is seen to read every register of it.

use std::sync::{Arc, Mutex, PoisonError};

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::{Callee, Class, Convention, Passing, Shares, microsoft, rust, system_v};
use crate::dwarf::die::{Die, DieId};
use crate::machine::{BytecodeOperation, ComparisonOperator, Numeric, Operations};
use crate::machine_code::{Carried, FunctionListing, RegisterSet};
use crate::storage::{PieceSource, Storage};
use crate::types::Type;
use crate::{FileAddress, LoadedModule, Module, NoValue, TargetRegister};

const MOST_CALLERS: usize = 256;
/// How many functions may pass a result on before one of them is seen to use it.
const LONGEST_FORWARDING: u32 = 3;

/// By function. Working one out decodes it and its callers.
#[derive(Default)]
pub struct ResultCache(Mutex<FxHashMap<(DieId, u32), Option<ResultLocation>>>);

#[derive(Debug, Clone)]
enum ResultLocation {
    Registers(Shares),
    /// In memory, to which `rax` points.
    Memory,
    /// In memory, of which only the caller has the address. For each return address, that is a
    /// register and an offset.
    CallersMemory(Vec<(FileAddress, TargetRegister, u64)>),
}

/// One way in which the function may return its type.
struct ReturnConvention {
    /// `None` for memory.
    shares: Option<Shares>,
    /// rustc makes it by storing the value, and loading the registers from there.
    is_reloaded: bool,
    /// It needs `extern "C"` with a type that rustc warns against.
    is_unlikely: bool,
}

/// Where the result is at the function's `ret`, or else just after that.
pub fn result(loaded: &LoadedModule, function: &Die<'_>, is_at_ret: bool) -> Option<Storage> {
    let address = match locate(&loaded.module, function, LONGEST_FORWARDING)? {
        ResultLocation::Registers(shares) => return Some(shares.place()),
        ResultLocation::Memory => BytecodeOperation::Register(TargetRegister::RAX).into(),
        ResultLocation::CallersMemory(calls) => {
            let read = |register| Operations::from(BytecodeOperation::Register(register));
            let returns_to = if is_at_ret {
                read(TargetRegister::RSP).op(BytecodeOperation::Load(8))
            } else {
                read(TargetRegister::Rip)
            };
            calls.into_iter().fold(
                Operations::fail(NoValue::OptimizedOut),
                |others, (to, base, offset)| {
                    let popped = if is_at_ret && base == TargetRegister::RSP { 8 } else { 0 };
                    let to = Operations::constant(loaded.bias.to_runtime(to).0);
                    let is_it =
                        returns_to.clone().compare(ComparisonOperator::Equal, Numeric::WORD, to);
                    is_it.choose(read(base).offset(offset.wrapping_add(popped)), others)
                },
            )
        }
    };
    Some(PieceSource::Memory(address).into())
}

/// Of a Rust function, or else by System V. `Some(None)` for memory that the caller provides.
pub(super) fn place_for_caller(
    in_rust: Option<&Callee<'_, '_>>,
    ty: &Type,
) -> Option<Option<Storage>> {
    let Some(callee) = in_rust else {
        return Some(ReturnConvention::new(system_v::classify(ty)?)?.shares.map(|it| it.place()));
    };
    match locate(callee.module, callee.die, LONGEST_FORWARDING)? {
        ResultLocation::Registers(shares) => Some(Some(shares.place())),
        ResultLocation::Memory => Some(None),
        ResultLocation::CallersMemory(_) => None,
    }
}

pub(super) fn is_in_memory(callee: &Callee<'_, '_>) -> Option<bool> {
    let candidates = callee.candidates(&callee.result_type()?)?;
    let is_in_memory = candidates.first()?.shares.is_none();
    if candidates.iter().all(|it| it.shares.is_none() == is_in_memory) {
        return Some(is_in_memory);
    }
    Some(!matches!(locate(callee.module, callee.die, 0)?, ResultLocation::Registers(_)))
}

fn locate(module: &Arc<Module>, function: &Die<'_>, forwardings: u32) -> Option<ResultLocation> {
    let cache = || module.results.0.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (function.id(), forwardings);
    if let Some(known) = cache().get(&key) {
        return known.clone();
    }
    let found = Callee::new(module, function).and_then(|callee| callee.locate_result(forwardings));
    cache().insert(key, found.clone());
    found
}

impl ReturnConvention {
    fn new(passing: Passing) -> Option<ReturnConvention> {
        let mut integers = [TargetRegister::RAX, TargetRegister::RDX].into_iter();
        let (mut vectors, mut x87) =
            ((0..2).map(TargetRegister::Xmm), (0..2).map(TargetRegister::St));
        let shares = match passing {
            Passing::Registers(parts) => Some(Shares::assign(&parts, |class| match class {
                Class::Integer => integers.next(),
                Class::Vector => vectors.next(),
                Class::X87 => x87.next(),
            })?),
            Passing::Memory | Passing::Pointer => None,
        };
        Some(ReturnConvention { shares, is_reloaded: false, is_unlikely: false })
    }

    fn is_like(&self, other: &ReturnConvention) -> bool {
        match (&self.shares, &other.shares) {
            (Some(ours), Some(theirs)) => ours.is_like(theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        }
    }

    fn registers(&self) -> RegisterSet {
        self.shares.as_ref().map_or(TargetRegister::RAX.into(), Shares::registers)
    }

    fn bytes_in(&self, register: TargetRegister) -> u64 {
        let mut shares = self.shares.iter().flat_map(|shares| &shares.0);
        shares.find(|(it, _)| *it == register).map_or(8, |(_, part)| part.length.div_ceil(8))
    }

    /// Whether unoptimised code that sets these registers last is loading this.
    fn is_loaded_by(&self, set: &Carried) -> bool {
        let first = self.shares.iter().flat_map(|shares| shares.0.first());
        let mut sizes = first.map(|&(register, _)| (register, self.bytes_in(register)));
        set.registers.includes(self.registers())
            && sizes.all(|it| !it.1.is_power_of_two() || set.sizes.contains(&it))
    }
}

/// Drops the candidates that the signs speak against.
fn narrow(candidates: &mut Vec<ReturnConvention>, signs: &Carried, is_optimised: bool) {
    candidates.retain(|it| it.registers().includes(signs.registers));
    // An optimiser moves small values as 32 bits.
    let least = if is_optimised { 4 } else { 1 };
    let fits = |it: &ReturnConvention| {
        signs
            .sizes
            .iter()
            .all(|&(register, size)| size <= it.bytes_in(register).next_power_of_two().max(least))
    };
    if candidates.iter().any(fits) {
        candidates.retain(fits);
    }
}

impl Callee<'_, '_> {
    /// No two are alike.
    fn candidates(&self, ty: &Type) -> Option<Vec<ReturnConvention>> {
        let usual = || ReturnConvention::new(system_v::classify(ty)?);
        let possible = match self.convention()? {
            Convention::SystemV => return Some(vec![usual()?]),
            Convention::Microsoft => {
                return Some(vec![ReturnConvention::new(microsoft::result(ty)?)?]);
            }
            Convention::Rust => rust::classify(ty)?,
        };
        let reloaded =
            |it: ReturnConvention| ReturnConvention { is_reloaded: it.shares.is_some(), ..it };
        let all = [
            possible.as_scalars.and_then(ReturnConvention::new),
            possible.as_bytes.and_then(ReturnConvention::new).map(reloaded),
            usual()
                .map(|it| ReturnConvention { is_unlikely: !rust::is_like_c(ty), ..reloaded(it) }),
        ];
        let mut distinct: Vec<ReturnConvention> = Vec::new();
        for candidate in all.into_iter().flatten() {
            match distinct.iter_mut().find(|known| known.is_like(&candidate)) {
                // With `repr(align)`, `extern "C"` moves a lone scalar together with its padding.
                Some(known)
                    if ty.alignment() == 16 && known.registers() == TargetRegister::RAX.into() =>
                {
                    known.shares = candidate.shares;
                }
                Some(_) => {}
                None => distinct.push(candidate),
            }
        }
        let is_placed_alike = || {
            let theirs = microsoft::result(ty).and_then(ReturnConvention::new);
            ty.size() == Some(0)
                || theirs.is_some_and(|it| distinct.iter().all(|ours| ours.is_like(&it)))
        };
        if microsoft::may_be_used_in_rust(self) && !is_placed_alike() {
            return None;
        }
        Some(distinct)
    }

    fn locate_result(&self, forwardings: u32) -> Option<ResultLocation> {
        let ty = self.result_type()?;
        let mut candidates = self.candidates(&ty)?;
        let is_optimised = self.die.is_optimised();
        if candidates.len() > 1 {
            for ending in self.listing.endings() {
                narrow(&mut candidates, &ending.set, is_optimised);
                candidates.retain(|it| {
                    let is_made = match it.is_reloaded {
                        true => it.is_loaded_by(&ending.set),
                        false => it.shares.is_none() || ending.available.includes(it.registers()),
                    };
                    is_optimised || is_made
                });
            }
        }
        let may_be_changed = is_optimised && self.may_have_been_changed();
        let uses = match may_be_changed || candidates.len() > 1 {
            true => self.uses_of_result(&ty, forwardings),
            false => Vec::new(),
        };
        if candidates.len() > 1 {
            let mut signs = Carried::default();
            uses.iter().for_each(|it| signs.add(it));
            narrow(&mut candidates, &signs, is_optimised);
        }
        if candidates.iter().any(|it| !it.is_unlikely) {
            candidates.retain(|it| !it.is_unlikely);
        }
        let [ReturnConvention { shares, .. }] =
            <[ReturnConvention; 1]>::try_from(candidates).ok()?;
        let Some(shares) = shares else {
            return match may_be_changed {
                false => Some(ResultLocation::Memory),
                true if self.is_made_by_gcc() => None,
                true => Some(self.callers_memory()),
            };
        };
        let (registers, written) = (shares.registers(), self.listing.written());
        let is_there = if may_be_changed {
            // gcc lets a caller keep its own values in registers that the callee leaves alone.
            (!self.is_made_by_gcc() || written.includes(registers))
                && (registers.is_empty() || uses.iter().any(|it| it.registers.includes(registers)))
        } else {
            let arguments = RegisterSet::from_iter([
                TargetRegister::RDX,
                TargetRegister::Xmm(0),
                TargetRegister::Xmm(1),
            ]);
            let passed_on =
                if self.parameters().is_empty() { RegisterSet::default() } else { arguments };
            self.listing.instructions.iter().any(|it| self.listing.leaves_at(it))
                || written.with(passed_on).includes(registers)
        };
        is_there.then_some(ResultLocation::Registers(shares))
    }

    /// gcc renames a function whose signature it changes. LLVM changes, without a trace, any that
    /// is only called directly and from its own unit.
    pub(super) fn may_have_been_changed(&self) -> bool {
        let symbols = self.module.function_symbols_at(FileAddress(self.listing.entry));
        let is_named = |marks: &[&str]| {
            symbols.iter().any(|it| marks.iter().any(|mark| it.linkage_name().contains(mark)))
        };
        if symbols.is_empty()
            || self.stated_convention() == Some(dw::DW_CC_nocall)
            || is_named(&[".isra", ".constprop", ".part", ".specialized"])
        {
            return true;
        }
        let is_linkable = symbols.iter().any(|it| it.is_global || it.is_hidden);
        let keeps_to_convention = self.is_made_by_gcc()
            || is_linkable && !is_named(&[".llvm."])
            || self
                .module
                .callers(self.listing.entry)
                .is_some_and(|it| it.is_called_through_pointer());
        !keeps_to_convention
    }

    /// Each direct call and tail call, as an index into the listing of its function.
    fn each_call(&self, mut visit: impl FnMut(&FunctionListing, usize)) {
        let callers = self.module.callers(self.listing.entry);
        let mut listing: Option<FunctionListing> = None;
        for site in callers.iter().flat_map(|it| &it.sites).take(MOST_CALLERS) {
            if listing.as_ref().is_none_or(|it| it.index_of(site.0).is_none()) {
                listing = self.module.listing(*site);
            }
            if let Some((listing, index)) =
                listing.as_ref().and_then(|it| Some((it, it.index_of(site.0)?)))
            {
                visit(listing, index);
            }
        }
    }

    /// For each call, the registers that are read after it or passed on as the caller's own result.
    fn uses_of_result(&self, ty: &Type, forwardings: u32) -> Vec<Carried> {
        let mut uses = Vec::new();
        self.each_call(|caller, site| {
            let after = self.module.after_call(caller, site);
            uses.push(after.read);
            let forwarded = || {
                let outermost = *self.module.functions_at(FileAddress(caller.entry)).first()?;
                let function = self.module.debug_info().die(outermost)?;
                let is_same_type = Type::of(self.module, &function).name() == ty.name();
                let forwardings = forwardings.checked_sub(1).filter(|_| is_same_type)?;
                match locate(self.module, &function, forwardings)? {
                    ResultLocation::Registers(shares) => Some(shares.registers()),
                    _ => None,
                }
            };
            let registers = (!after.forwarded.is_empty()).then(forwarded).flatten();
            let registers = registers.filter(|it| after.forwarded.includes(*it));
            uses.extend(registers.map(|registers| Carried { registers, sizes: Vec::new() }));
        });
        uses
    }

    fn callers_memory(&self) -> ResultLocation {
        let mut calls = Vec::new();
        self.each_call(|caller, site| {
            let call = &caller.instructions[site];
            let pointer = caller.first_argument(site).filter(|_| call.is_call_near());
            calls.extend(pointer.map(|(base, offset)| (FileAddress(call.next_ip()), base, offset)));
        });
        ResultLocation::CallersMemory(calls)
    }
}
