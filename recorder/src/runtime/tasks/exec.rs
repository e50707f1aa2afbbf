//! `execve`: checks that it will succeed, then executes the runtime again to load the program.

use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ttd_engine::host::Errno;
use ttd_syscalls::{Signature, Sysno, Waits};
use ttd_trace_format::{Address, Creator, Effect, Ending, EventKind, ImageId, Origin};
use ttd_without_baton::work;

use crate::link::{Handoff, Invocation, Note};
use crate::program::{Program, try_executing};
use crate::runtime::limits::with_room;
use crate::runtime::procfs::{OWN_DESCRIPTORS, OWN_EXECUTABLE, mark_as_program};
use crate::runtime::raw::descriptors::{close, set_status_flags};
use crate::runtime::raw::process::kernel_knows_execveat_flags;
use crate::runtime::syscall::Call;
use crate::runtime::{Task, descriptors};

/// The kernel's limit on one string, and a bound on them all that is above its own.
const LONGEST_STRING: usize = 128 << 10;
const LONGEST_LIST: usize = 8 << 20;

struct Request {
    /// What to open.
    path: Vec<u8>,
    /// What the program is told it was called as.
    name: Vec<u8>,
    arguments: Vec<Vec<u8>>,
    environment: Vec<Vec<u8>>,
}

impl Task {
    /// Returns only if it fails.
    pub(in crate::runtime) fn execute(&mut self, call: &Call) -> Errno {
        let errno = self.try_to_execute(call);
        self.carry_on();
        errno
    }

    /// Answers an `execveat` with a flag that makes it something else: one that only checks the
    /// file, or one that is not known.
    pub(in crate::runtime) fn execute_with_flags(
        &mut self,
        call: &Call,
        signature: &Signature,
    ) -> Option<Result<u64, Errno>> {
        const AT_EXECVE_CHECK: i32 = 0x10000;
        let flags = call.arguments[4] as i32;
        match flags & !(libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW) {
            0 => return None,
            // A kernel that lacks the flag refuses it.
            AT_EXECVE_CHECK => return Some(self.perform(call, signature)),
            _ => {}
        }
        if kernel_knows_execveat_flags(flags) {
            self.warn(format!(
                "execveat with the flags {flags:#x} cannot be recorded, and was refused with EINVAL"
            ));
        }
        Some(Err(Errno(libc::EINVAL)))
    }

    fn try_to_execute(&mut self, call: &Call) -> Errno {
        let request = match self.read_exec_request(call) {
            Ok(request) => request,
            Err(errno) => return errno,
        };
        let path = Path::new(OsStr::from_bytes(&request.path));
        let shown = request.name.escape_ascii().to_string();
        let (name, arguments) = (&request.name, request.arguments.clone());
        let resolved = match self.may_serve_itself() {
            true => Program::resolve_with(path, name, arguments, &mut |it| self.open_unserved(it)),
            false => with_room(|| Program::resolve(path, name, arguments)),
        };
        let unrecorded = match resolved {
            Ok(program) => match program.privilege() {
                Some(privilege) => format!("it has {privilege}"),
                None => {
                    return self.execute_recorded(call, request, program).unwrap_or_else(|it| it);
                }
            },
            Err(error) if error.may_run_natively() => error.to_string(),
            Err(error) if error.is_about_format() => {
                if let Err(errno) = self.ask_kernel_about_format(&request.path) {
                    return errno.unwrap_or(error.errno());
                }
                "the kernel accepts a format that ttd does not, as binfmt_misc can make it".into()
            }
            Err(error) => return error.errno(),
        };
        self.warn(format!(
            "{shown} runs unrecorded: {unrecorded}. Its output is missing from a replay"
        ));
        self.execute_natively(call, request).unwrap_or_else(|errno| errno)
    }

    /// Succeeds if the kernel would execute the file. Otherwise gives its error, if it could be asked.
    fn ask_kernel_about_format(&mut self, path: &[u8]) -> Result<(), Option<Errno>> {
        let path = CString::new(path).map_err(|_| None)?;
        // A probe that succeeds ends with a SIGCHLD, which would start the call again.
        self.hold_off_signals()?;
        with_room(|| try_executing(&path)).map_err(|errno| {
            self.apply_signal_mask();
            (!matches!(errno.0, libc::EAGAIN | libc::ENOMEM | libc::EMFILE)).then_some(errno)
        })
    }

    fn read_exec_request(&mut self, call: &Call) -> Result<Request, Errno> {
        let at = call.name == Sysno::execveat;
        let [path, arguments, environment] =
            [0, 1, 2].map(|index| Address(call.arguments[index + usize::from(at)]));
        let (folder, flags) = if at {
            (call.arguments[0] as RawFd, call.arguments[4] as i32)
        } else {
            (libc::AT_FDCWD, 0)
        };
        let mut name = Vec::new();
        self.read_string(path, libc::PATH_MAX as usize, &mut name)?;
        self.effect(Effect::Argument { index: at.into(), text: &name });
        if name.is_empty() && flags & libc::AT_EMPTY_PATH == 0 {
            return Err(Errno(libc::ENOENT));
        }
        let mut path = name.clone();
        if let Some(link) = self.program_link(folder, &name) {
            path = link.into_bytes();
        } else if folder != libc::AT_FDCWD && !name.starts_with(b"/") {
            if self.is_hidden(folder) || crate::runtime::procfs::path_of(folder).is_empty() {
                return Err(Errno(libc::EBADF));
            }
            let within = |list: &str| {
                let separator = if name.is_empty() { "" } else { "/" };
                [format!("{list}/{folder}{separator}").as_bytes(), &name].concat()
            };
            (path, name) = (within(OWN_DESCRIPTORS), within("/dev/fd"));
        }
        if flags & (libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) == libc::AT_SYMLINK_NOFOLLOW
            && Path::new(OsStr::from_bytes(&path)).is_symlink()
        {
            return Err(Errno(libc::ELOOP));
        }
        let mut arguments = self.read_strings(arguments)?;
        if arguments.is_empty() {
            arguments.push(Vec::new());
        }
        Ok(Request { path, name, arguments, environment: self.read_strings(environment)? })
    }

    fn read_strings(&self, list: Address) -> Result<Vec<Vec<u8>>, Errno> {
        let too_long = Errno(libc::E2BIG);
        let (mut strings, mut total) = (Vec::new(), 0);
        while let Some([pointer @ (1..)]) =
            self.read_optional(if list.0 == 0 { list } else { list + 8 * strings.len() as u64 })?
        {
            let mut text = Vec::new();
            self.read_string(Address(pointer), LONGEST_STRING, &mut text).map_err(|errno| {
                if errno == Errno(libc::ENAMETOOLONG) { too_long } else { errno }
            })?;
            total += text.len() + 8;
            if total > LONGEST_LIST {
                return Err(too_long);
            }
            strings.push(text);
        }
        Ok(strings)
    }

    fn execute_recorded(
        &mut self,
        call: &Call,
        request: Request,
        program: Program,
    ) -> Result<Errno, Errno> {
        let identity = program.identity();
        let Program { file, arguments } = program;
        self.hold_off_signals()?;
        if self.owns_image() {
            self.wind_up_image(false);
        }
        let descriptors = descriptors::hide(file.as_raw_fd()).and_then(|program| {
            self.announce_image(identity)
                .map(|announced| (announced, program))
                .inspect_err(|_| close(program))
        });
        drop(file);
        let ((image, socket), program) = descriptors.inspect_err(|_| self.apply_signal_mask())?;
        mark_as_program(program);
        let handoff = Handoff {
            settings: self.rt.settings,
            start_at: Vec::new(),
            ancestry: self.rt.random_and_clock.next_child(),
            image,
            origin: Origin::Exec(Creator {
                image: self.rt.image,
                thread: self.id,
                tick: self.rt.engine.tick(),
            }),
            socket,
            program,
            name: request.name,
            signal_mask: self.signals.mask,
            ignored_signals: self.dispositions.borrow().ignored(),
            limits: Some(self.limits.borrow().0),
            streams: self.descriptors.borrow().streams_after_exec(),
        };
        let invocation = handoff.invocation(&arguments, &request.environment);
        // Nothing that is still allocated at the call is ever freed in a `vfork` parent's memory.
        drop((handoff, arguments, request.path, request.arguments, request.environment));
        // The new runtime unblocks signals once it can catch them.
        let errno = self.replace_process(call, Some(image), OWN_EXECUTABLE, invocation, u64::MAX);
        close(socket);
        close(program);
        if errno != Errno(libc::E2BIG) {
            self.warn(format!(
                "execve failed, because ttd cannot execute itself through /proc: {errno}"
            ));
        }
        Ok(errno)
    }

    fn execute_natively(&mut self, call: &Call, request: Request) -> Result<Errno, Errno> {
        let path = CString::new(request.path).map_err(|_| Errno(libc::ENOENT))?;
        self.hold_off_signals()?;
        if self.owns_image() {
            self.wind_up_image(false);
        }
        self.limits.borrow().make_real();
        let invocation =
            Invocation::new(request.arguments.into_iter(), request.environment.into_iter());
        Ok(self.replace_process(call, None, &path, invocation, self.signals.mask))
    }

    fn replace_process(
        &mut self,
        call: &Call,
        image: Option<ImageId>,
        path: &CStr,
        invocation: Invocation,
        mask: u64,
    ) -> Errno {
        let Call { number, arguments, before, .. } = *call;
        let sequence = self.rt.journal.next_sequence();
        self.commit(before, EventKind::Exec { sequence, number, arguments, image });
        self.save_cache();
        // The owner keeps the baton, for its other threads are about to be killed.
        let waits = if self.owns_image() { Waits::Never } else { Waits::Usually };
        if self.owns_image() {
            self.note(&Note::Ending(Ending::Executed));
        }
        let execute = work::execute(path, invocation.arguments(), invocation.environment(), mask);
        self.invocation = Some(invocation);
        // gVisor raises the socket's SIGKILL when this end closes too, as it is about to.
        let socket = self.owns_image().then(|| self.socket());
        let set_socket_flags = |flags: i32| socket.map(|socket| set_status_flags(socket, flags));
        set_socket_flags(0);
        let result = self.without_baton(Some(number), waits, execute);
        set_socket_flags(libc::O_ASYNC);
        self.invocation = None;
        if self.owns_image() {
            self.note(&Note::Ending(Ending::Lost));
        }
        self.apply_signal_mask();
        result.err().unwrap_or(Errno(libc::EINVAL))
    }
}
