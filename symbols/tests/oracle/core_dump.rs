//! A [`Target`] over a core file that gdb wrote, standing in for a replayed thread.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use object::LittleEndian as LE;
use object::read::elf::{ElfFile64, ProgramHeader};
use ttd_symbols::{Address, ElfBytes, LoadedModule, Module, Program, Target, TargetRegister};

/// Each general register's slot in `user_regs_struct`.
const GENERAL_SLOTS: [usize; 16] = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0];
const REGISTERS_IN_STATUS: usize = 112;

#[derive(Default)]
pub struct CoreDump {
    pub program: Program,
    /// The core's own segments first, then the mapped files that it leaves out.
    pub memory: Vec<(u64, Vec<u8>)>,
    status: Vec<u8>,
    floating: Vec<u8>,
}

fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u128::from(byte))
}

impl CoreDump {
    /// The first thread in the file is the one that stopped.
    pub fn open(path: &Path) -> CoreDump {
        let bytes = fs::read(path).expect("gdb wrote a core file");
        let file = ElfFile64::<LE>::parse(&*bytes).expect("a core is ELF");
        let mut core = CoreDump::default();
        let mut mapped_files = Vec::new();
        for segment in file.elf_program_headers() {
            if segment.p_type(LE) == object::elf::PT_LOAD {
                core.memory
                    .push((segment.p_vaddr(LE), segment.data(LE, &*bytes).expect("data").to_vec()));
            }
            let Ok(Some(mut notes)) = segment.notes(LE, &*bytes) else { continue };
            while let Ok(Some(note)) = notes.next() {
                match note.n_type(LE) {
                    object::elf::NT_PRSTATUS if core.status.is_empty() => {
                        core.status = note.desc().to_vec()
                    }
                    object::elf::NT_PRFPREG if core.floating.is_empty() => {
                        core.floating = note.desc().to_vec()
                    }
                    object::elf::NT_FILE => mapped_files = note.desc().to_vec(),
                    _ => {}
                }
            }
        }
        core.map_files(&mapped_files);
        core
    }

    fn map_files(&mut self, note: &[u8]) {
        let word = |index: usize| little_endian(&note[index * 8..][..8]) as u64;
        let (count, page_size) = (word(0) as usize, word(1));
        let names = note[(2 + 3 * count) * 8..].split(|&byte| byte == 0).take(count);
        let mut modules: Vec<LoadedModule> = Vec::new();
        for (index, name) in names.map(String::from_utf8_lossy).enumerate() {
            let [start, end, page] = [2, 3, 4].map(|field| word(field + 3 * index));
            let Ok(bytes) = fs::read(&*name) else { continue };
            let offset = page * page_size;
            let shown = bytes.iter().skip(offset as usize).take((end - start) as usize);
            self.memory.push((start, shown.copied().collect()));
            if modules.iter().all(|known| *known.name != *name)
                && let Ok(module) = Module::new(Arc::new(bytes) as ElfBytes)
            {
                let bias = module.load_bias(Address(start), offset, false).expect("a bias");
                modules.push(LoadedModule { name: name.into(), module: module.into(), bias });
            }
        }
        self.program = Program::new(modules);
    }
}

impl Target for CoreDump {
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        let byte_at = |address: u64| {
            self.memory
                .iter()
                .find_map(|(start, bytes)| bytes.get(address.checked_sub(*start)? as usize))
        };
        let mut bytes = buffer.iter_mut().zip(0..);
        bytes.all(|(byte, offset)| {
            byte_at(address.0.wrapping_add(offset)).map(|found| *byte = *found).is_some()
        })
    }

    fn register(&self, register: TargetRegister) -> Option<u128> {
        let slot = |index: usize| &self.status[REGISTERS_IN_STATUS + index * 8..][..8];
        Some(little_endian(match register {
            TargetRegister::General(number) => slot(GENERAL_SLOTS[usize::from(number)]),
            TargetRegister::Rip => slot(16),
            TargetRegister::Flags => slot(18),
            TargetRegister::FsBase => slot(21),
            TargetRegister::GsBase => slot(22),
            TargetRegister::St(number) => &self.floating[32 + 16 * usize::from(number)..][..10],
            TargetRegister::Xmm(number) => &self.floating[160 + 16 * usize::from(number)..][..16],
        }))
    }
}
