//! The integer and x87 instructions that need more than "everything from everything".
//! Each function gives `None`, having added nothing, for an instruction that is not its own.

use iced_x86::{CpuidFeature, Mnemonic};

use super::{Builder, DataPart, RegisterSlot, TransferRule, flag_parts};

impl Builder<'_> {
    pub(super) fn general(&mut self) -> Option<()> {
        use Mnemonic::*;
        let (first, second) = (self.operand(0), self.operand(1));
        match self.instruction.mnemonic() {
            _ if self.instruction.is_string_instruction() => self.string()?,
            _ if self.flow.condition.is_some() => {
                self.flow.deciders = flag_parts(self.instruction.rflags_read()).collect();
                self.widen(first?, second, false);
            }
            Mov | Movzx | Movnti => self.widen(first?, second, false),
            Movsx | Movsxd => self.widen(first?, second, true),
            Cwde => self.extend_accumulator(2),
            Cdqe => self.extend_accumulator(4),
            Push => self.add(self.access(true)?, TransferRule::Copy, first),
            Pop => self.add(first?, TransferRule::Copy, self.access(false)),
            Leave => self.add(RegisterSlot::RBP.part(0, 8), TransferRule::Copy, self.access(false)),
            Xchg => {
                let (first, second) = first.zip(second)?;
                for (to, from) in [(first, second), (second, first)] {
                    self.add(to, TransferRule::Copy, [from]);
                    if let Some(slot) = to.slot().filter(|_| to.length == 4) {
                        self.add(slot.part(4, 4), TransferRule::Upkeep, []);
                    }
                }
            }
            Xor | Sub | Sbb if first == second => {
                let carry: Vec<DataPart> = flag_parts(self.instruction.rflags_read()).collect();
                self.add(first?, TransferRule::Mix, carry.iter().copied());
                self.clear_from(first?.length);
                self.set_flags(&carry);
            }
            And | Or | Xor | Not | Test => self.bitwise(first?, second),
            Shl | Sal | Shr | Sar => self.shift(first?)?,
            // The decoder has these keep their destination, as they do for a source of zero.
            Bsf | Bsr => {
                self.add(first?, TransferRule::Mix, second);
                self.clear_from(first?.length);
                self.set_flags(second.as_slice());
            }
            Xsave | Xsave64 | Xsaveopt | Xsaveopt64 | Fxsave | Fxsave64 => {
                self.saved_vectors(self.access(true)?, true);
            }
            Xrstor | Xrstor64 | Fxrstor | Fxrstor64 => {
                self.saved_vectors(self.access(false)?, false);
            }
            _ => self.x87()?,
        }
        Some(())
    }

    /// A copy into something at least as wide.
    fn widen(&mut self, to: DataPart, from: Option<DataPart>, is_signed: bool) {
        let length = from.map_or(to.length, |from| from.length.min(to.length));
        self.add(to.within(0, length), TransferRule::Copy, from);
        if is_signed {
            let sign = from.map(|from| from.within(length - 1, 1));
            self.add(to.within(length, u32::MAX), TransferRule::Upkeep, sign);
        }
        self.clear_from(if is_signed { to.length } else { length });
    }

    fn extend_accumulator(&mut self, length: u32) {
        let sign = RegisterSlot::RAX.part(length - 1, 1);
        self.add(RegisterSlot::RAX.part(length, length), TransferRule::Upkeep, [sign]);
        self.add(RegisterSlot::RAX.part(2 * length, 8 - 2 * length), TransferRule::Upkeep, []);
    }

    /// A byte that a constant masks out depends on nothing.
    fn bitwise(&mut self, to: DataPart, other: Option<DataPart>) {
        let mnemonic = self.instruction.mnemonic();
        let fixed = match mnemonic {
            Mnemonic::And | Mnemonic::Test => Some(0),
            Mnemonic::Or => Some(0xff),
            _ => None,
        };
        let constant = self.immediate().map(u64::to_le_bytes);
        let matters = |&byte: &u32| {
            constant.zip(fixed).is_none_or(|(bytes, fixed)| bytes[byte as usize] != fixed)
        };
        let start = (0..to.length).find(matters).unwrap_or(to.length);
        let end = (0..to.length).rfind(matters).map_or(start, |last| last + 1);
        let kept = to.within(start, end - start);
        let sources: Vec<DataPart> =
            [kept].into_iter().chain(other).filter(DataPart::is_data).collect();
        if mnemonic != Mnemonic::Test {
            self.add(to.within(0, start), TransferRule::Mix, []);
            self.add(kept, TransferRule::Lanes(1), sources.iter().copied());
            self.add(to.within(end, u32::MAX), TransferRule::Mix, []);
            self.clear_from(to.length);
        }
        self.set_flags(&sources);
    }

    /// By a constant. Compilers pack and unpack small structures so.
    fn shift(&mut self, to: DataPart) -> Option<()> {
        let bits = self.immediate()? as u32 % if to.length == 8 { 64 } else { 32 };
        if bits == 0 || bits >= 8 * to.length {
            return None;
        }
        let mnemonic = self.instruction.mnemonic();
        let is_left = matches!(mnemonic, Mnemonic::Shl | Mnemonic::Sal);
        for distance in bits / 8..=bits.div_ceil(8) {
            let (low, high) = (to.within(0, to.length - distance), to.within(distance, u32::MAX));
            let (to, from) = if is_left { (high, low) } else { (low, high) };
            self.add(to, TransferRule::Lanes(1), [from]);
        }
        let emptied = to.within(if is_left { 0 } else { to.length - bits / 8 }, bits / 8);
        let sign = (mnemonic == Mnemonic::Sar).then(|| to.within(to.length - 1, 1));
        self.add(emptied, TransferRule::Upkeep, sign);
        self.clear_from(to.length);
        self.set_flags(&[to]);
        Some(())
    }

    fn string(&mut self) -> Option<()> {
        let (to, from) = (self.access(true), self.access(false));
        let is_repeated = self.instruction.has_rep_prefix() || self.instruction.has_repne_prefix();
        let count = is_repeated.then(|| RegisterSlot::RCX.part(0, 8));
        // A comparison stops where the data says.
        let compared = match to {
            Some(to) => {
                self.add(to, TransferRule::Copy, from.or(self.operand(1)));
                Vec::new()
            }
            None if self.instruction.rflags_modified() != 0 => self.sources(),
            None => {
                self.widen(self.operand(0)?, from, false);
                Vec::new()
            }
        };
        let pointers = self.info.used_memory().iter().filter_map(|used| DataPart::of(used.base()));
        for register in pointers.chain(count) {
            let sources = [register].into_iter().chain(count).chain(compared.iter().copied());
            self.add(register, TransferRule::Mix, sources);
        }
        self.set_flags(&compared);
        Some(())
    }

    /// The dynamic linker saves a call's arguments so, while it looks for the function.
    fn saved_vectors(&mut self, area: DataPart, is_saving: bool) {
        const LOW_HALVES: u32 = 160;
        const HIGH_HALVES: u32 = 576;
        for number in 0..16 {
            for (offset, start) in [(0, LOW_HALVES), (16, HIGH_HALVES)] {
                let saved = area.within(start + 16 * u32::from(number), 16);
                let register = RegisterSlot::vector(number).part(offset, saved.length);
                let (to, from) = if is_saving { (saved, register) } else { (register, saved) };
                self.add(to, TransferRule::Upkeep, [from]);
            }
        }
    }

    /// A push or a pop gives every register another name.
    fn x87(&mut self) -> Option<()> {
        use CpuidFeature::{FPU, FPU287, FPU387};
        let features = self.instruction.cpuid_features();
        features.iter().find(|feature| matches!(feature, FPU | FPU287 | FPU387))?;
        let popped = self.instruction.fpu_stack_increment_info().increment();
        let sources = self.sources();
        let (on_stack, elsewhere): (Vec<_>, Vec<_>) = self
            .destinations()
            .into_iter()
            .partition(|(to, _)| to.slot() == Some(RegisterSlot::X87));
        for after in 0..8 {
            let (to, before) = (RegisterSlot::X87.part(after, 1), after.checked_add_signed(popped));
            match before.filter(|&before| on_stack.iter().all(|(to, _)| to.offset != before)) {
                None => self.add(to, TransferRule::Mix, sources.iter().copied()),
                Some(before @ ..8) if before != after => {
                    self.add(to, TransferRule::Upkeep, [RegisterSlot::X87.part(before, 1)]);
                }
                Some(_) => {}
            }
        }
        for (to, _) in elsewhere {
            self.add(to, TransferRule::Mix, sources.iter().copied());
        }
        self.set_flags(&sources);
        Some(())
    }
}
