//! The layout of one ELF file: its segments and sections, found once and then read by range.
//!
//! Nothing here borrows from the bytes, so an [`Elf`] can own them.

mod compression;
pub mod symbols;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian, Object, elf};

/// The contents of an ELF file: a `Vec<u8>`, a memory map or a part of a trace.
pub type ElfBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

pub type ParsedElf<'a> = ElfFile64<'a, LittleEndian>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ElfError {
    #[error("not an ELF file")]
    NotElf,
    #[error("not an x86-64 ELF file")]
    Foreign,
    #[error("damaged ELF file: {0}")]
    Damaged(String),
    #[error("the debug file has build id {found}, but the program has {expected}")]
    WrongDebugFile { expected: BuildId, found: BuildId },
}

/// The linker's fingerprint of a build, which a binary shares with its separate debug file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct BuildId(pub Vec<u8>);

impl fmt::Display for BuildId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Segment {
    pub kind: elf::ProgramType,
    pub address: u64,
    pub memory_size: u64,
    pub offset: u64,
    pub file_size: u64,
    pub alignment: u64,
    pub executable: bool,
}

pub struct Section {
    pub name: String,
    pub addresses: Range<u64>,
    pub executable: bool,
    /// Empty if the section takes no room in the file.
    stored: Range<usize>,
    pub compressed: bool,
    inflated: OnceLock<Vec<u8>>,
}

pub struct Elf {
    bytes: ElfBytes,
    pub entry: u64,
    pub build_id: Option<BuildId>,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
}

pub fn parse(bytes: &[u8]) -> Result<ParsedElf<'_>, ElfError> {
    const CLASS_64_LITTLE_ENDIAN: [u8; 2] = [2, 1];
    let rest = bytes.strip_prefix(b"\x7fELF").ok_or(ElfError::NotElf)?;
    if !rest.starts_with(&CLASS_64_LITTLE_ENDIAN) {
        return Err(ElfError::Foreign);
    }
    let file = ParsedElf::parse(bytes).map_err(|error| ElfError::Damaged(error.to_string()))?;
    if file.elf_header().e_machine(LittleEndian) != elf::EM_X86_64 {
        return Err(ElfError::Foreign);
    }
    Ok(file)
}

pub fn build_id(file: &ParsedElf<'_>) -> Option<BuildId> {
    file.build_id().ok().flatten().map(|id| BuildId(id.to_vec()))
}

impl Elf {
    pub fn new(bytes: ElfBytes) -> Result<Elf, ElfError> {
        let file = parse((*bytes).as_ref())?;
        let segments = file.elf_program_headers().iter().map(read_segment).collect();
        let table = file.elf_section_table();
        let sections = table
            .iter()
            .map(|header| {
                let name = table.section_name(LittleEndian, header).unwrap_or_default();
                read_section(name, header)
            })
            .collect();
        let (entry, build_id) = (file.entry(), build_id(&file));
        Ok(Elf { bytes, entry, build_id, segments, sections })
    }

    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    pub fn is_executable(&self) -> bool {
        const ET_EXEC: [u8; 2] = [2, 0];
        const DT_FLAGS_1: u64 = 0x6fff_fffb;
        const DF_1_PIE: u64 = 0x0800_0000;
        let dynamic = self.segments.iter().find(|segment| segment.kind == elf::PT_DYNAMIC);
        let table = dynamic.and_then(|segment| self.bytes_at(segment.address)).unwrap_or_default();
        let entries = table.as_chunks::<16>().0.iter().map(|&entry| u128::from_le_bytes(entry));
        let mut entries = entries
            .map(|entry| (entry as u64, (entry >> 64) as u64))
            .take_while(|(tag, _)| *tag != 0);
        self.bytes().get(16..18) == Some(&ET_EXEC)
            || entries.any(|(tag, flags)| tag == DT_FLAGS_1 && flags & DF_1_PIE != 0)
    }

    /// The section of that name, if it has contents. `.zdebug_x` stands in for `.debug_x`.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| {
            let is_old_style = section.name.strip_prefix(".z") == name.strip_prefix('.');
            (section.name == name || is_old_style) && !section.stored.is_empty()
        })
    }

    /// A section's contents, decompressed. Empty if they are damaged.
    pub fn contents<'a>(&'a self, section: &'a Section) -> &'a [u8] {
        let stored = self.bytes().get(section.stored.clone()).unwrap_or_default();
        if !section.compressed {
            return stored;
        }
        section.inflated.get_or_init(|| compression::inflate(stored).unwrap_or_default())
    }

    /// The file's bytes from an address to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        self.loads().find_map(|segment| {
            let inside = address.checked_sub(segment.address).filter(|&n| n < segment.file_size)?;
            let start = segment.offset.checked_add(inside)? as usize;
            let end = segment.offset.checked_add(segment.file_size)? as usize;
            self.bytes().get(start..end)
        })
    }
}

fn read_segment(header: &elf::ProgramHeader64<LittleEndian>) -> Segment {
    Segment {
        kind: header.p_type(LittleEndian),
        address: header.p_vaddr(LittleEndian),
        memory_size: header.p_memsz(LittleEndian),
        offset: header.p_offset(LittleEndian),
        file_size: header.p_filesz(LittleEndian),
        alignment: header.p_align(LittleEndian),
        executable: header.p_flags(LittleEndian).contains(elf::PF_X),
    }
}

fn read_section(name: &[u8], header: &elf::SectionHeader64<LittleEndian>) -> Section {
    let flags = header.sh_flags(LittleEndian);
    let address = header.sh_addr(LittleEndian);
    let (offset, size) = header.file_range(LittleEndian).unwrap_or_default();
    Section {
        name: String::from_utf8_lossy(&name[..name.len().min(256)]).into_owned(),
        addresses: address..address.saturating_add(header.sh_size(LittleEndian)),
        executable: flags.contains(elf::SHF_EXECINSTR),
        stored: offset as usize..offset.saturating_add(size) as usize,
        compressed: flags.contains(elf::SHF_COMPRESSED) || name.starts_with(b".zdebug_"),
        inflated: OnceLock::new(),
    }
}
