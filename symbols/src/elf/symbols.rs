//! The ELF symbols of a module: `.symtab`, `.dynsym`, those of its debug file, and PLT stubs.
//!
//! Each list is sorted by address, with the best-known name of an address last among its aliases.

use std::sync::OnceLock;

use object::read::elf::Sym;
use object::{LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget, elf};
use rustc_hash::FxHashMap;

use super::{Elf, ParsedElf};
use crate::demangle::name_matches;
use crate::{FileAddress, demangle};

/// No compiler writes a longer name, and many long ones in a damaged file would exhaust memory.
const LONGEST_NAME: usize = 16 << 10;

#[derive(Debug)]
pub struct Symbol {
    pub address: FileAddress,
    /// For a function that declares no size, the distance to the next one.
    pub size: u64,
    linkage_name: Box<str>,
    demangled: OnceLock<Option<String>>,
    pub(crate) is_global: bool,
    /// Other units could refer to it, though other modules cannot.
    pub(crate) is_hidden: bool,
    /// It is a resolver, which returns the address of the function that is to be used.
    pub is_indirect: bool,
}

impl Symbol {
    fn new(name: &[u8], suffix: &str, address: u64, size: u64) -> Symbol {
        let name = &name[..name.len().min(LONGEST_NAME)];
        let unversioned = name.split(|&byte| byte == b'@').next().unwrap_or(name);
        Symbol {
            address: FileAddress(address),
            size,
            linkage_name: (String::from_utf8_lossy(unversioned).into_owned() + suffix).into(),
            demangled: OnceLock::new(),
            is_global: false,
            is_hidden: false,
            is_indirect: false,
        }
    }

    /// The name for people: demangled, without parameters or a Rust hash.
    pub fn name(&self) -> &str {
        let demangled = self.demangled.get_or_init(|| match self.linkage_name.split_once('@') {
            Some((name, suffix)) => Some(format!("{}@{suffix}", demangle(name)?)),
            None => demangle(&self.linkage_name),
        });
        demangled.as_deref().unwrap_or(&self.linkage_name)
    }

    /// The name as the linker knows it.
    pub fn linkage_name(&self) -> &str {
        &self.linkage_name
    }

    /// Whether `query` is the linkage name or a tail of the demangled one.
    pub(crate) fn is_named(&self, query: &str) -> bool {
        // A mangled name contains its identifiers as they are, which saves demangling the rest.
        let last = query.rsplit("::").next().unwrap_or(query).trim_start_matches('~');
        let is_identifier = !last.contains(['<', '>', '{']) && !last.starts_with("operator");
        *self.linkage_name == *query
            || (!is_identifier || self.linkage_name.contains(last))
                && name_matches(self.name(), query)
    }

    pub fn is_plt_stub(&self) -> bool {
        self.linkage_name.ends_with("@plt")
    }

    pub fn contains(&self, address: FileAddress) -> bool {
        address.0.checked_sub(self.address.0).is_some_and(|offset| offset < self.size.max(1))
    }

    /// `malloc` beats `__libc_malloc`, which beats `__GI___libc_malloc`.
    fn order(&self) -> impl Ord + use<> {
        let underscores = self.linkage_name.bytes().take_while(|&byte| byte == b'_').count();
        let obscurity = (!self.is_global, underscores, self.linkage_name.len());
        (self.address, self.size > 0, std::cmp::Reverse(obscurity))
    }
}

#[derive(Default)]
pub struct Symbols {
    pub functions: Vec<Symbol>,
    pub data: Vec<Symbol>,
}

impl Symbols {
    pub fn read(main: &Elf, debug: Option<&Elf>) -> Symbols {
        let mut symbols = Symbols::default();
        if let Ok(file) = super::parse(main.bytes()) {
            symbols.add_tables(&file, main);
            symbols.add_plt_stubs(&file, main);
        }
        if let Some(file) = debug.and_then(|debug| super::parse(debug.bytes()).ok()) {
            symbols.add_tables(&file, main);
        }
        for list in [&mut symbols.functions, &mut symbols.data] {
            list.sort_by_cached_key(Symbol::order);
            list.dedup_by(|a, b| a.address == b.address && a.linkage_name == b.linkage_name);
        }
        symbols.size_bare_labels(main);
        symbols
    }

    fn add_tables(&mut self, file: &ParsedElf<'_>, layout: &Elf) {
        for symbol in file.symbols().chain(file.dynamic_symbols()) {
            let name = symbol.name_bytes().unwrap_or_default();
            if name.is_empty() || symbol.section_index().is_none() {
                continue;
            }
            let kind = symbol.elf_symbol().st_type();
            let list = match kind {
                elf::STT_FUNC | elf::STT_GNU_IFUNC => &mut self.functions,
                elf::STT_OBJECT => &mut self.data,
                elf::STT_NOTYPE
                    if symbol.is_global() && code_end(layout, symbol.address()).is_some() =>
                {
                    &mut self.functions
                }
                _ => continue,
            };
            list.push(Symbol {
                is_global: symbol.is_global(),
                is_hidden: symbol.elf_symbol().st_visibility() == elf::STV_HIDDEN,
                is_indirect: kind == elf::STT_GNU_IFUNC,
                ..Symbol::new(name, "", symbol.elf_symbol().st_value(LittleEndian), symbol.size())
            });
        }
    }

    /// Names each stub after the relocation of the slot that it jumps through. Looking for the
    /// jump, and not counting entries, works for every linker's layout.
    fn add_plt_stubs(&mut self, file: &ParsedElf<'_>, layout: &Elf) {
        const JUMP_THROUGH_RIP: [u8; 2] = [0xff, 0x25];
        const END_BRANCH: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
        let names = slot_names(file, &self.functions);
        for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
            let Some(section) = layout.section(name) else { continue };
            let code = layout.contents(section);
            let is_packed = code.starts_with(&JUMP_THROUGH_RIP)
                && code.get(6..8) == Some(&[0x66, 0x90])
                || name == ".plt.got" && !code.starts_with(&END_BRANCH);
            let stub_size = if is_packed { 8 } else { 16 };
            for (index, stub) in code.chunks_exact(stub_size).enumerate() {
                let address = section.addresses.start.wrapping_add((index * stub_size) as u64);
                let slot = stub.windows(6).enumerate().find_map(|(at, window)| {
                    let distance = window.strip_prefix(&JUMP_THROUGH_RIP)?.try_into().ok()?;
                    let next = address.wrapping_add(at as u64 + 6);
                    Some(next.wrapping_add_signed(i32::from_le_bytes(distance).into()))
                });
                if let Some(name) = slot.and_then(|slot| names.get(&slot)) {
                    self.functions.push(Symbol::new(name, "@plt", address, stub_size as u64));
                }
            }
        }
    }

    fn size_bare_labels(&mut self, layout: &Elf) {
        let mut next_start = u64::MAX;
        for aliases in self.functions.chunk_by_mut(|a, b| a.address == b.address).rev() {
            let start = aliases[0].address.0;
            for symbol in aliases.iter_mut().filter(|symbol| symbol.size == 0) {
                symbol.size = code_end(layout, start).unwrap_or(start).min(next_start) - start;
            }
            next_start = start;
        }
    }
}

/// The symbol of a sorted list that covers an address.
pub fn covering(list: &[Symbol], address: FileAddress) -> Option<&Symbol> {
    const ENCLOSED_SYMBOLS: usize = 8;
    let after = list.partition_point(|symbol| symbol.address <= address);
    list[..after].iter().rev().take(ENCLOSED_SYMBOLS).find(|symbol| symbol.contains(address))
}

fn code_end(layout: &Elf, address: u64) -> Option<u64> {
    let mut code = layout.sections.iter().filter(|section| section.executable);
    Some(code.find(|section| section.addresses.contains(&address))?.addresses.end)
}

/// The function that each slot of the global offset table will hold.
fn slot_names(file: &ParsedElf<'_>, functions: &[Symbol]) -> FxHashMap<u64, Vec<u8>> {
    let resolvers: FxHashMap<u64, &Symbol> = functions
        .iter()
        .filter(|symbol| symbol.is_indirect)
        .map(|symbol| (symbol.address.0, symbol))
        .collect();
    let table = file.dynamic_symbol_table();
    let name_of = |relocation: &object::Relocation| match relocation.target() {
        RelocationTarget::Symbol(index) => {
            let name = table.as_ref()?.symbol_by_index(index).ok()?.name_bytes().ok()?;
            Some(name[..name.len().min(LONGEST_NAME)].to_vec())
        }
        _ => Some(resolvers.get(&(relocation.addend() as u64))?.linkage_name.as_bytes().to_vec()),
    };
    let relocations = file.dynamic_relocations().into_iter().flatten();
    relocations.filter_map(|(slot, relocation)| Some((slot, name_of(&relocation)?))).collect()
}
