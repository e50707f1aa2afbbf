//! Every place in a module that calls a function, jumps to it or takes its address.

use iced_x86::Mnemonic;
use rustc_hash::{FxHashMap, FxHashSet};

use super::direct_target;
use crate::{FileAddress, Module};

#[derive(Default)]
pub struct CallerIndex(FxHashMap<u64, Callers>);

#[derive(Default)]
pub struct Callers {
    /// The direct calls, and the jumps from other functions.
    pub sites: Vec<FileAddress>,
    is_loaded_as_pointer: bool,
    /// A table of constants can hold such a number by chance.
    is_in_data: bool,
}

impl Callers {
    pub fn is_called_through_pointer(&self) -> bool {
        self.is_loaded_as_pointer || self.is_in_data && self.sites.is_empty()
    }
}

impl Module {
    /// The first question decodes all of the module's code.
    pub(crate) fn callers(&self, entry: u64) -> Option<&Callers> {
        self.caller_index.get_or_init(|| CallerIndex::read(self)).0.get(&entry)
    }
}

impl CallerIndex {
    fn read(module: &Module) -> CallerIndex {
        let functions = module.function_symbols();
        let entries: FxHashSet<u64> = functions.iter().map(|it| it.address.0).collect();
        let mut index = FxHashMap::<u64, Callers>::default();
        let mut decoded_to = FileAddress(0);
        for function in functions.iter().filter(|it| it.size > 0) {
            let end = FileAddress(function.address.0.saturating_add(function.size));
            for instruction in module.decode(function.address.max(decoded_to)..end) {
                let pointer = match instruction.mnemonic() {
                    Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                        Some(instruction.ip_rel_memory_address())
                    }
                    _ => None,
                };
                if let Some(target) = pointer.filter(|it| entries.contains(it)) {
                    index.entry(target).or_default().is_loaded_as_pointer = true;
                } else if let Some(target) = direct_target(&instruction)
                    && entries.contains(&target)
                    && (instruction.is_call_near() || target != function.address.0)
                {
                    index.entry(target).or_default().sites.push(FileAddress(instruction.ip()));
                }
            }
            decoded_to = decoded_to.max(end);
        }
        for segment in module.elf.loads().filter(|segment| !segment.executable) {
            let bytes = module.elf.bytes_at(segment.address.wrapping_add(7) & !7);
            let words = bytes.unwrap_or_default().as_chunks().0.iter();
            for word in
                words.map(|word| u64::from_le_bytes(*word)).filter(|it| entries.contains(it))
            {
                index.entry(word).or_default().is_in_data = true;
            }
        }
        CallerIndex(index)
    }
}
