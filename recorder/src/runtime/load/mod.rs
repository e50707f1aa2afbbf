//! Does the kernel's part of `execve`: maps the program and its loader, and builds the stack.

mod stack;
mod vdso;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;

use object::LittleEndian as LE;
use object::elf;
use ttd_engine::RESERVED;
use ttd_engine::host::Errno;
use ttd_trace_format::{Address, Ending, EventKind, Origin, PAGE_SIZE, Protection, Role, Span};
use ttd_without_baton::failure::RECORDER_FAILED;

use super::limits::with_room;
use super::memory::{PROGRAM_BASE, Request};
use super::raw::descriptors::borrow_file;
use super::{Task, procfs};
use crate::link::{Handoff, Note, StartPoint};
use crate::program::Elf;

type Failure = Box<dyn std::error::Error>;

/// Where an ELF file was put.
struct Loaded {
    bias: u64,
    entry: Address,
    headers: Address,
    header_count: u64,
    end: Address,
}

impl Task {
    pub(super) fn start(&mut self, handoff: Handoff, environment: Vec<Vec<u8>>) {
        // The runtime before this one left the descriptor open for it, and it stays open.
        let file = borrow_file(handoff.program);
        let arguments: Vec<_> = std::env::args_os().map(OsStringExt::into_vec).collect();
        self.rt.identity.program = procfs::path_of(file.as_raw_fd());
        self.rt.identity.arguments.clone_from(&arguments);
        self.note(&Note::Start {
            image: handoff.image,
            origin: handoff.origin,
            process: self.process,
            program: self.rt.identity.program.clone(),
            arguments: arguments.clone(),
            starts_late: self.rt.states.is_awaited,
        });
        if handoff.origin == Origin::Root {
            procfs::mark_as_program(handoff.program);
        }
        self.adopt_inherited(handoff.origin == Origin::Root);
        let before = self.moment();
        if let Err(error) = self.load(&file, &handoff, &arguments, &environment) {
            self.effects.clear();
            self.warn(format!("{} cannot be loaded: {error}", handoff.name.escape_ascii()));
            self.note(&Note::Ending(Ending::Unsupported));
            ttd_engine::host::exit(RECORDER_FAILED);
        }
        self.commit(before, EventKind::Start);
    }

    fn load(
        &mut self,
        file: &File,
        handoff: &Handoff,
        arguments: &[Vec<u8>],
        environment: &[Vec<u8>],
    ) -> Result<(), Failure> {
        let elf = Elf::read(file)?;
        let program = self.map_elf(file, &elf, Some(PROGRAM_BASE))?;
        self.rt.engine.set_probes(handoff.start_at.iter().map(|point| match *point {
            StartPoint::InProgram(address) => Address(address.wrapping_add(program.bias)),
            StartPoint::At(address) => address,
        }));
        self.rt.layout.start_heap(program.end.page_end());
        let loader = match &elf.interpreter {
            Some(path) => {
                let file = with_room(|| File::open(path))?;
                Some(self.map_elf(&file, &Elf::read(&file)?, None)?)
            }
            None => None,
        };
        let vdso = vdso::image();
        let request = Request::zeros(vdso.len() as u64, Protection::READ_WRITE, Role::Vdso);
        let vdso_at = self.map(request, None)?;
        self.write_guest(vdso_at, &vdso)?;
        self.protect(Span::new(vdso_at, vdso.len() as u64).pages(), Protection::READ_EXECUTE)?;

        let executable_stack = elf.segments.iter().any(|segment| {
            segment.p_type.get(LE) == elf::PT_GNU_STACK && protection_of(segment).executable()
        });
        let facts = [
            (libc::AT_SYSINFO_EHDR, vdso_at.0),
            (libc::AT_PHDR, program.headers.0),
            (libc::AT_PHENT, size_of::<elf::ProgramHeader64<LE>>() as u64),
            (libc::AT_PHNUM, program.header_count),
            (libc::AT_BASE, loader.as_ref().map_or(0, |loader| loader.bias)),
            (libc::AT_ENTRY, program.entry.0),
        ];
        self.build_stack(executable_stack, &handoff.name, arguments, environment, &facts)?;
        self.cpu.pc = loader.unwrap_or(program).entry;
        Ok(())
    }

    /// A position-independent file goes at `base` if given, and otherwise where `mmap` would put it.
    fn map_elf(
        &mut self,
        file: &File,
        elf: &Elf,
        base: Option<Address>,
    ) -> Result<Loaded, Failure> {
        let starts = elf.loads().map(|segment| Address(segment.p_vaddr.get(LE)));
        let ends =
            elf.loads().map(|segment| Address(segment.p_vaddr.get(LE)) + segment.p_memsz.get(LE));
        let extent =
            Span::between(starts.min().unwrap_or_default(), ends.max().unwrap_or_default());
        let pages = extent.pages();
        let start = match base {
            _ if elf.header.e_type.get(LE) == elf::ET_EXEC => pages.start,
            Some(base) => base,
            None => self.find_room(pages.length, None).ok_or(Errno(libc::ENOMEM))?,
        };
        if Span::new(start, pages.length).overlaps(RESERVED) {
            let at = RESERVED.start;
            return Err(format!(
                "it needs the addresses at {at}, which ttd uses; build it with -pie"
            )
            .into());
        }
        let bias = start - pages.start;
        let mut headers = Address(0);
        for segment in elf.loads() {
            let (address, offset) =
                (Address(segment.p_vaddr.get(LE)) + bias, segment.p_offset.get(LE));
            let stored = Span::new(address, segment.p_filesz.get(LE));
            let protection = protection_of(segment);
            let mut zeros = Span::new(address, segment.p_memsz.get(LE)).pages();
            if !stored.is_empty() {
                let pages = stored.pages();
                let request = Request::file(
                    pages.length,
                    protection,
                    file.as_raw_fd(),
                    offset & !(PAGE_SIZE - 1),
                );
                self.map(request, Some(pages.start))?;
                zeros = Span::between(pages.end(), zeros.end());
                if segment.p_memsz.get(LE) > stored.length && protection.writable() {
                    self.write_guest(
                        stored.end(),
                        &vec![0; (pages.end() - stored.end()) as usize],
                    )?;
                }
            }
            if !zeros.is_empty() {
                self.map(Request::zeros(zeros.length, protection, Role::Plain), Some(zeros.start))?;
            }
            if let Some(within) = elf
                .header
                .e_phoff
                .get(LE)
                .checked_sub(offset)
                .filter(|within| *within < stored.length)
            {
                headers = address + within;
            }
        }
        Ok(Loaded {
            bias,
            entry: Address(elf.header.e_entry.get(LE)) + bias,
            headers,
            header_count: elf.segments.len() as u64,
            end: extent.end() + bias,
        })
    }
}

fn protection_of(segment: &elf::ProgramHeader64<LE>) -> Protection {
    let flags = segment.p_flags.get(LE).0;
    // ELF has the read and execute bits the other way round.
    Protection((flags >> 2 & 1 | flags & 2 | flags << 2 & 4) as u8)
}
