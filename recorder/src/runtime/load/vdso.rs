//! A vDSO whose functions make real system calls. The kernel's own reads the time from memory that
//! changes with no event to log.

use object::elf;

const FUNCTIONS: [(&str, i64); 5] = [
    ("__vdso_clock_gettime", libc::SYS_clock_gettime),
    ("__vdso_clock_getres", libc::SYS_clock_getres),
    ("__vdso_gettimeofday", libc::SYS_gettimeofday),
    ("__vdso_time", libc::SYS_time),
    ("__vdso_getcpu", libc::SYS_getcpu),
];

const PROGRAM_HEADERS: u64 = 0x40;
const DYNAMIC: u64 = 0xc0;
const HASH: u64 = 0x180;
const SYMBOL_VERSIONS: u64 = 0x1b0;
const VERSIONS: u64 = 0x1c0;
const SYMBOLS: u64 = 0x200;
const NAMES: u64 = 0x300;
const CODE: u64 = 0x400;
const SECTION_NAMES: u64 = 0x500;
const SECTION_HEADERS: u64 = 0x580;
const LENGTH: u64 = SECTION_HEADERS + 64 * SECTION_COUNT;
/// With the empty one that comes first. The last holds their names.
const SECTION_COUNT: u64 = 9;
const FUNCTION_LENGTH: u64 = 8;

/// The kernel's, with its ELF hash. Go's loader insists on it.
const VERSION: (&str, u32) = ("LINUX_2.6", 0x03ae_75f6);

/// A minimal shared object.
pub fn image() -> Vec<u8> {
    let mut image = vec![0; LENGTH as usize];
    let mut put =
        |at: u64, bytes: &[u8]| image[at as usize..][..bytes.len()].copy_from_slice(bytes);
    let words =
        |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();

    put(0, b"\x7fELF\x02\x01\x01");
    // A shared object for x86-64, with two program headers.
    let counts = (SECTION_COUNT - 1) << 48 | SECTION_COUNT << 32 | 64 << 16 | 2;
    let (kind, sizes) = (1 << 32 | 62 << 16 | 3, 56 << 48 | 64 << 32);
    put(0x10, &words(&[kind, 0, PROGRAM_HEADERS, SECTION_HEADERS, sizes, counts]));
    let segment = |kind: elf::ProgramType, flags: u64, at: u64, length: u64, alignment: u64| {
        words(&[flags << 32 | u64::from(kind.0), at, at, at, length, length, alignment])
    };
    put(PROGRAM_HEADERS, &segment(elf::PT_LOAD, 5, 0, LENGTH, 4096));
    put(PROGRAM_HEADERS + 56, &segment(elf::PT_DYNAMIC, 4, DYNAMIC, HASH - DYNAMIC, 8));

    let mut names = b"\0linux-vdso.so.1\0".to_vec();
    // One bucket, whose chain runs from the last symbol down to the first.
    let count = FUNCTIONS.len() as u32;
    let mut hash = vec![1, count + 1, count, 0];
    for (index, (name, number)) in (0..).zip(FUNCTIONS) {
        const GLOBAL_FUNCTION_IN_SECTION_1: u64 = 0x0001_0012 << 32;
        let at = CODE + 16 * index;
        put(
            SYMBOLS + 24 * (index + 1),
            &words(&[GLOBAL_FUNCTION_IN_SECTION_1 | names.len() as u64, at, FUNCTION_LENGTH]),
        );
        names.extend(name.bytes().chain([0]));
        hash.push(index as u32);
        // mov eax, number; syscall; ret
        put(at, &[0xb8, number as u8, (number >> 8) as u8, 0, 0, 0x0f, 0x05, 0xc3]);
    }
    put(HASH, &hash.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>());
    // Two definitions, each with one name: the object itself, and the version of every symbol.
    let versions =
        [0x1_0001, 0x1_0001, 0, 20, 28, 1, 0, 1, 0x1_0002, VERSION.1, 20, 0, names.len() as u32, 0];
    names.extend(VERSION.0.bytes().chain([0]));
    put(VERSIONS, versions.map(u32::to_le_bytes).as_flattened());
    put(SYMBOL_VERSIONS + 2, [[2, 0]; FUNCTIONS.len()].as_flattened());
    put(NAMES, &names);
    let dynamic = [
        (elf::DT_SONAME, 1),
        (elf::DT_HASH, HASH),
        (elf::DT_SYMTAB, SYMBOLS),
        (elf::DT_SYMENT, 24),
        (elf::DT_VERSYM, SYMBOL_VERSIONS),
        (elf::DT_VERDEF, VERSIONS),
        (elf::DT_VERDEFNUM, 2),
        (elf::DT_STRTAB, NAMES),
        (elf::DT_STRSZ, names.len() as u64),
    ];
    put(DYNAMIC, &words(dynamic.map(|(tag, value)| [tag.0 as u64, value]).as_flattened()));

    let (symbols, dynamic_length) = (u64::from(count) + 1, 16 * (dynamic.len() as u64 + 1));
    const LOADED: u64 = 2;
    const EXECUTABLE: u64 = 4;
    const DYNSTR: u64 = 2;
    const DYNSYM: u64 = 3;
    // Each with its type, flags, place and length, then its link, its info and its entries' size.
    let sections: [_; SECTION_COUNT as usize - 1] = [
        (".text", elf::SHT_PROGBITS, LOADED | EXECUTABLE, CODE, 16 * (symbols - 1), [0; 3]),
        (".dynstr", elf::SHT_STRTAB, LOADED, NAMES, names.len() as u64, [0; 3]),
        (".dynsym", elf::SHT_DYNSYM, LOADED, SYMBOLS, 24 * symbols, [DYNSTR, 1, 24]),
        (".hash", elf::SHT_HASH, LOADED, HASH, 4 * (3 + symbols), [DYNSYM, 0, 4]),
        (".gnu.version", elf::SHT_GNU_VERSYM, LOADED, SYMBOL_VERSIONS, 2 * symbols, [DYNSYM, 0, 2]),
        (".gnu.version_d", elf::SHT_GNU_VERDEF, LOADED, VERSIONS, 56, [DYNSTR, 2, 0]),
        (".dynamic", elf::SHT_DYNAMIC, LOADED, DYNAMIC, dynamic_length, [DYNSTR, 0, 16]),
        (".shstrtab", elf::SHT_STRTAB, 0, SECTION_NAMES, SECTION_HEADERS - SECTION_NAMES, [0; 3]),
    ];
    let mut name_at = 1;
    for (index, (name, kind, flags, at, length, [link, info, entry])) in (1..).zip(sections) {
        let (first, address) = (u64::from(kind.0) << 32 | name_at, if flags == 0 { 0 } else { at });
        let header = [first, flags, address, at, length, info << 32 | link, 8, entry];
        put(SECTION_HEADERS + 64 * index, &words(&header));
        put(SECTION_NAMES + name_at, name.as_bytes());
        name_at += name.len() as u64 + 1;
    }
    image
}
