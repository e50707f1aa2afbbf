//! Decides what `execve` would run, as the kernel does, before anything is replaced.

mod binfmt;
mod privilege;
mod probe;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::Hasher;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, faccessat};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};
use ttd_engine::host::Errno;
use twox_hash::XxHash3_64;

pub(crate) use self::probe::try_executing;
use crate::link::FileIdentity;

/// The kernel's limits on a `#!` line and on how many may follow each other.
const SCRIPT_LINE: usize = 256;
const SCRIPT_DEPTH: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("not found; check the name, or give its path, as in ./PROGRAM")]
    NotFound,
    #[error("not executable; `chmod +x` makes it so")]
    NotExecutable,
    #[error("is a directory, not a program")]
    Directory,
    #[error("can be run but not read, and recording must read it; `chmod +r` allows that")]
    Unreadable,
    #[error(
        "neither an ELF program nor a script that starts with #!; run it through its interpreter"
    )]
    UnknownFormat,
    #[error("a damaged or truncated ELF file; build it again")]
    Damaged,
    #[error("an ELF file but not a program; link it first")]
    NotLinked,
    #[error("a 32-bit program, and ttd records x86-64 only; build it for x86-64")]
    Narrow,
    #[error("built for another architecture, and ttd records x86-64 only; build it for x86-64")]
    Foreign,
    #[error("the kernel hands it to {}, by binfmt_misc; record it through that", .0.display())]
    Registered(PathBuf),
    #[error("its interpreter {}: {cause}", .path.display())]
    Interpreter { path: PathBuf, cause: Box<ProgramError> },
    #[error("its #! lines nest too deeply; name a real interpreter")]
    TooDeep,
    #[error("{0}")]
    System(Errno),
}

impl ProgramError {
    /// What `execve` fails with.
    pub(crate) fn errno(&self) -> Errno {
        Errno(match self {
            Self::NotFound => libc::ENOENT,
            Self::NotExecutable | Self::Directory | Self::Unreadable => libc::EACCES,
            Self::UnknownFormat | Self::Damaged | Self::NotLinked => libc::ENOEXEC,
            Self::Narrow | Self::Foreign | Self::Registered(_) => libc::ENOEXEC,
            Self::TooDeep => libc::ELOOP,
            Self::Interpreter { cause, .. } => cause.errno().0,
            Self::System(errno) => errno.0,
        })
    }

    pub fn is_not_found(&self) -> bool {
        self.errno() == Errno(libc::ENOENT)
    }

    /// The kernel may be able to run it, though it cannot be recorded.
    pub(crate) fn may_run_natively(&self) -> bool {
        match self {
            Self::Interpreter { cause, .. } => cause.may_run_natively(),
            Self::Registered(_) => true,
            other => matches!(other, Self::Narrow | Self::Foreign | Self::Unreadable),
        }
    }

    /// Its contents are at fault, and the kernel may know more formats, or be more lenient.
    pub(crate) fn is_about_format(&self) -> bool {
        self.errno() == Errno(libc::ENOEXEC)
    }
}

impl From<std::io::Error> for ProgramError {
    fn from(error: std::io::Error) -> Self {
        match Errno::from(error) {
            Errno(libc::ENOENT) => Self::NotFound,
            other => Self::System(other),
        }
    }
}

/// Looks a name without a slash up in `PATH`, as `execvp` does.
pub fn find_program(name: &OsStr) -> Result<PathBuf, ProgramError> {
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let folders = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    let mut refusal = ProgramError::NotFound;
    for path in std::env::split_paths(&folders).map(|folder| folder.join(name)) {
        match check_executable(&path) {
            Ok(()) => return Ok(path),
            Err(ProgramError::NotExecutable) if path.is_file() => {
                refusal = ProgramError::NotExecutable
            }
            Err(_) => {}
        }
    }
    Err(refusal)
}

fn check_executable(path: &Path) -> Result<(), ProgramError> {
    let metadata = path.metadata()?;
    if metadata.is_dir() {
        return Err(ProgramError::Directory);
    }
    if !metadata.is_file()
        || faccessat(AT_FDCWD, path, AccessFlags::X_OK, AtFlags::AT_EACCESS).is_err()
    {
        return Err(ProgramError::NotExecutable);
    }
    Ok(())
}

pub(crate) fn open_executable(path: &Path) -> Result<File, ProgramError> {
    check_executable(path)?;
    File::open(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::PermissionDenied => ProgramError::Unreadable,
        _ => error.into(),
    })
}

type Opener<'a> = &'a mut dyn FnMut(&Path) -> Result<File, ProgramError>;

/// An ELF file that can be loaded, and the arguments that it gets.
pub(crate) struct Program {
    pub file: File,
    pub arguments: Vec<Vec<u8>>,
}

impl Program {
    /// Follows `#!` lines and `binfmt_misc` from `path`, which an interpreter is to know as `name`.
    pub fn resolve(
        path: &Path,
        name: &[u8],
        arguments: Vec<Vec<u8>>,
    ) -> Result<Self, ProgramError> {
        Self::resolve_with(path, name, arguments, &mut open_executable)
    }

    /// The same, with each file on the way opened by `open`.
    pub fn resolve_with(
        path: &Path,
        name: &[u8],
        arguments: Vec<Vec<u8>>,
        open: Opener<'_>,
    ) -> Result<Self, ProgramError> {
        Self::follow(path, name, arguments, 0, open)
    }

    fn follow(
        path: &Path,
        name: &[u8],
        arguments: Vec<Vec<u8>>,
        depth: usize,
        open: Opener<'_>,
    ) -> Result<Self, ProgramError> {
        let file = open(path)?;
        let mut start = [0; SCRIPT_LINE];
        file.read_at(&mut start, 0)?;
        let mut words = match (binfmt::handler_for(name, &start), start.strip_prefix(b"#!")) {
            (Some(handler), _) if handler.is_plain => vec![handler.interpreter],
            (Some(handler), _) => {
                return Err(ProgramError::Registered(
                    OsString::from_vec(handler.interpreter).into(),
                ));
            }
            (None, Some(line)) => script_words(line).ok_or(ProgramError::UnknownFormat)?,
            (None, None) => {
                if let Some(path) = Elf::read(&file)?.interpreter {
                    let checked = open(&path).and_then(|loader| Elf::read(&loader));
                    checked
                        .map_err(|cause| ProgramError::Interpreter { path, cause: cause.into() })?;
                }
                return Ok(Self { file, arguments });
            }
        };
        if depth == SCRIPT_DEPTH {
            return Err(ProgramError::TooDeep);
        }
        let interpreter = words[0].clone();
        words.push(name.to_vec());
        words.extend(arguments.into_iter().skip(1));
        let path = PathBuf::from(OsString::from_vec(interpreter.clone()));
        Self::follow(&path, &interpreter, words, depth + 1, open).map_err(|cause| match cause {
            ProgramError::TooDeep => cause,
            _ => ProgramError::Interpreter { path, cause: cause.into() },
        })
    }

    pub fn identity(&self) -> Option<FileIdentity> {
        FileIdentity::of(&self.file.metadata().ok()?)
    }

    /// The rights that it would have natively, and lacks while it is recorded.
    pub fn privilege(&self) -> Option<&'static str> {
        privilege::gained_from(&self.file)
    }
}

/// The interpreter of a `#!` line and, if there is one, all the rest as a single argument.
fn script_words(text: &[u8]) -> Option<Vec<Vec<u8>>> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let trim = |text: &'_ [u8]| -> Vec<u8> {
        let start = text.iter().position(|byte| !is_blank(byte)).unwrap_or(text.len());
        let end = text.iter().rposition(|byte| !is_blank(byte)).map_or(start, |last| last + 1);
        text[start..end].to_vec()
    };
    let end = text.iter().position(|byte| matches!(byte, b'\n' | 0));
    let line = trim(&text[..end.unwrap_or(text.len() - 1)]);
    match line.iter().position(is_blank) {
        Some(blank) => Some(vec![line[..blank].to_vec(), trim(&line[blank..])]),
        None => (end.is_some() && !line.is_empty()).then(|| vec![line]),
    }
}

/// What loading an ELF file needs to know.
pub(crate) struct Elf {
    pub header: FileHeader64<LE>,
    pub segments: Vec<ProgramHeader64<LE>>,
    pub interpreter: Option<PathBuf>,
}

impl Elf {
    pub fn read(file: &File) -> Result<Self, ProgramError> {
        let read = |offset: u64, length: usize| {
            let mut bytes = vec![0; length];
            file.read_exact_at(&mut bytes, offset)
                .map(|()| bytes)
                .map_err(|_| ProgramError::Damaged)
        };
        if read(0, 4).ok().as_deref() != Some(b"\x7fELF") {
            return Err(ProgramError::UnknownFormat);
        }
        let identity = read(0, 20)?;
        const X86: [u8; 2] = [3, 0];
        const X86_64: [u8; 2] = [62, 0];
        match (identity[4], [identity[18], identity[19]]) {
            (2, X86_64) => {}
            (1, X86 | X86_64) => return Err(ProgramError::Narrow),
            _ => return Err(ProgramError::Foreign),
        }
        let bytes = read(0, size_of::<FileHeader64<LE>>())?;
        let header: FileHeader64<LE> =
            *object::from_bytes(&bytes).map_err(|()| ProgramError::Damaged)?.0;
        if ![elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type.get(LE)) {
            return Err(ProgramError::NotLinked);
        }
        let count = usize::from(header.e_phnum.get(LE));
        let bytes = read(header.e_phoff.get(LE), count * size_of::<ProgramHeader64<LE>>())?;
        let segments = object::slice_from_all_bytes(&bytes).map_err(|()| ProgramError::Damaged)?;
        let mut elf = Self { header, segments: segments.to_vec(), interpreter: None };

        let length = file.metadata()?.len();
        let is_sound = |segment: &ProgramHeader64<LE>| {
            let (offset, address) = (segment.p_offset.get(LE), segment.p_vaddr.get(LE));
            let (stored, size) = (segment.p_filesz.get(LE), segment.p_memsz.get(LE));
            stored <= size
                && (stored == 0
                    || offset.saturating_add(stored) <= length && (offset ^ address) % 4096 == 0)
                && address.saturating_add(size) < 1 << 47
        };
        if elf.loads().next().is_none() || !elf.loads().all(is_sound) {
            return Err(ProgramError::Damaged);
        }
        if let Some(segment) =
            elf.segments.iter().find(|segment| segment.p_type.get(LE) == elf::PT_INTERP)
        {
            let mut path =
                read(segment.p_offset.get(LE), segment.p_filesz.get(LE).min(4096) as usize)?;
            path.truncate(path.iter().position(|&byte| byte == 0).ok_or(ProgramError::Damaged)?);
            elf.interpreter = Some(OsString::from_vec(path).into());
        }
        Ok(elf)
    }

    pub fn loads(&self) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.segments.iter().filter(|segment| segment.p_type.get(LE) == elf::PT_LOAD)
    }
}

/// A digest of the parts of an ELF file that are loaded, or 0 if they cannot be read. A write through
/// a shared mapping can change them and leave the file's time stamps as they were.
pub(crate) fn digest_of_segments(file: &File) -> u64 {
    let digest = || {
        let (mut hasher, mut buffer) = (XxHash3_64::new(), vec![0; 64 << 10]);
        for segment in Elf::read(file).ok()?.loads() {
            let start = segment.p_offset.get(LE);
            let end = start + segment.p_filesz.get(LE);
            for offset in (start..end).step_by(buffer.len()) {
                let length = buffer.len().min((end - offset) as usize);
                file.read_exact_at(&mut buffer[..length], offset).ok()?;
                hasher.write(&buffer[..length]);
            }
        }
        Some(hasher.finish())
    };
    digest().unwrap_or(0)
}
