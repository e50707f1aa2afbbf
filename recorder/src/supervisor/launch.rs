//! Starts the first runtime, with everything that this process inherited.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use ttd_trace_format::{ImageId, Origin, Stream};

use super::run::Run;
use super::{collector, signals};
use crate::link::{self, Handoff, Settings, own_environment};
use crate::program::Program;
use crate::runtime::hide;

pub fn launch(
    run: &Arc<Run>,
    settings: Settings,
    name: Vec<u8>,
    program: Program,
    options: &super::Options,
) -> io::Result<Pid> {
    keep_freed_memory();
    run.shared_state.note_streams();
    let (ours, theirs) = link::socket_pair()?;
    // SAFETY: each is a fresh duplicate.
    let inherited = |descriptor| hide(descriptor).map(|copy| unsafe { OwnedFd::from_raw_fd(copy) });
    let (socket, file) = (inherited(theirs.as_raw_fd())?, inherited(program.file.as_raw_fd())?);
    let (signal_mask, ignored_signals) = signals::inherited();
    // One that was closed is open here only as a stopgap, which closes on `execve`.
    let streams = [
        (0, Stream::Input, fcntl(io::stdin(), FcntlArg::F_GETFD)),
        (1, Stream::Output, fcntl(io::stdout(), FcntlArg::F_GETFD)),
        (2, Stream::Error, fcntl(io::stderr(), FcntlArg::F_GETFD)),
    ];
    let streams = streams.into_iter().filter(|(.., flags)| *flags == Ok(0));
    let handoff = Handoff {
        settings,
        image: ImageId(0),
        origin: Origin::Root,
        ancestry: Default::default(),
        socket: socket.as_raw_fd(),
        program: file.as_raw_fd(),
        name,
        signal_mask,
        ignored_signals,
        limits: None,
        start_at: options.start_at.clone(),
        streams: streams.map(|(descriptor, stream, _)| (descriptor, stream)).collect(),
    };
    let mut variables = own_environment();
    for (name, value) in &options.environment {
        let start = [name.as_bytes(), b"="].concat();
        variables.retain(|variable| !variable.starts_with(&start));
        variables.push([&start, value.as_bytes()].concat());
    }
    let invocation = handoff.invocation(&program.arguments, &variables);

    // The program gets the limit on descriptors that the user had. The supervisor, which holds one
    // for each live process, takes all that it can.
    static USERS_LIMIT: std::sync::OnceLock<(u64, u64)> = std::sync::OnceLock::new();
    let now = getrlimit(Resource::RLIMIT_NOFILE)?;
    let (soft, hard) = *USERS_LIMIT.get_or_init(|| now);
    setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
    let mut process = 0;
    let (arguments, environment) = (invocation.arguments().cast(), invocation.environment().cast());
    let (path, none) = (c"/proc/self/exe".as_ptr(), std::ptr::null());
    // SAFETY: both arrays are terminated, and outlive the call.
    let error = unsafe {
        libc::posix_spawn(&raw mut process, path, none, std::ptr::null(), arguments, environment)
    };
    let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    if error != 0 {
        return Err(io::Error::from_raw_os_error(error));
    }
    collector::start(run, ours, program.identity(), Default::default())?;
    Ok(Pid::from_raw(process))
}

/// Makes room for the high numbers that a runtime's descriptors get. Once a process has a second
/// thread, the kernel takes over ten milliseconds to do that.
pub fn widen_descriptor_table(any: &impl AsRawFd) {
    // SAFETY: it is a fresh duplicate.
    drop(hide(any.as_raw_fd()).map(|copy| unsafe { OwnedFd::from_raw_fd(copy) }));
}

/// Each chunk needs a few buffers of a megabyte, which glibc would get afresh from the kernel.
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only tune the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_ARENA_MAX, 4);
    }
}

/// Those that this process opened itself are all marked to close on `execve`.
pub fn let_go_of_inherited_descriptors() {
    let (Ok(nothing), Ok(open)) =
        (std::fs::File::open("/dev/null"), std::fs::read_dir("/proc/self/fd"))
    else {
        return;
    };
    let numbers: Vec<i32> =
        open.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for number in numbers.into_iter().filter(|number| *number != libc::STDERR_FILENO) {
        // SAFETY: nothing here owns an inherited descriptor, and its number stays taken.
        unsafe {
            if libc::fcntl(number, libc::F_GETFD) == 0 {
                libc::dup3(nothing.as_raw_fd(), number, libc::O_CLOEXEC);
            }
        }
    }
}

/// Undoes, for a command that is not recorded, what this process has done to its signal mask.
pub fn with_inherited_signals(command: &mut Command) -> &mut Command {
    let (mask, _) = signals::inherited();
    // SAFETY: the closure makes one raw system call.
    unsafe {
        command.pre_exec(move || {
            ttd_engine::host::set_signal_mask(mask);
            Ok(())
        })
    }
}
