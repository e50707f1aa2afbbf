//! Plays the kernel for a what-if run: captures writes, lets threads wait for each other, and
//! otherwise answers as the real one did when it was asked the same.

use syscalls::Sysno;
use ttd_engine::{memory, reg};
use ttd_trace_format::{Address, Span, ThreadId};

use super::{Next, WhatIf, WhatIfEnding};

const LONGEST_OUTPUT: usize = 1 << 20;
const MOST_VECTORS: u64 = 1024;

pub(super) fn error(code: i32) -> i64 {
    -i64::from(code)
}

impl WhatIf<'_> {
    pub(super) fn system_call(&mut self) -> Next {
        use Sysno::*;
        self.calls += 1;
        let number = self.machine.cpu.general[reg::RAX] as u32;
        let unanswered = || {
            let name = Sysno::new(number as usize).map_or("an unknown call", |call| call.name());
            WhatIfEnding::Inconclusive(name.to_owned())
        };
        let call = Sysno::new(number as usize).ok_or_else(unanswered)?;
        let arguments = self.machine.cpu.syscall_arguments();
        let [first, second, third, ..] = arguments;
        let is_output = |descriptor: u64| [1, 2].contains(&descriptor);
        let result = match call {
            exit if self.machine.threads.len() > 1 => return self.end_thread(),
            exit | exit_group => return Err(WhatIfEnding::Exited(first as u8)),
            kill | tkill if second != 0 => return Err(WhatIfEnding::Signalled(second as u8)),
            tgkill if third != 0 => return Err(WhatIfEnding::Signalled(third as u8)),
            futex => match self.futex(arguments).ok_or_else(unanswered)? {
                Some(result) => result,
                None => return self.wait(),
            },
            write | pwrite64 => self.capture(first, Span::new(Address(second), third))?,
            writev if third <= MOST_VECTORS => {
                let mut written = 0;
                for vector in (0..third).map(|index| Address(second) + 16 * index) {
                    let [start, length] = [vector, vector + 8].map(memory::read_word);
                    let (start, length) = start.ok().zip(length.ok()).ok_or_else(unanswered)?;
                    written += self.capture(first, Span::new(Address(start), length))?.max(0);
                }
                written
            }
            gettid => self.machine.thread.0.into(),
            getpid => self.machine.threads[&self.machine.thread].process.0.into(),
            sched_yield | nanosleep | clock_nanosleep => {
                self.machine.cpu.finish_syscall(0);
                return self.give_way();
            }
            _ => match (self.change_memory(call, arguments)?, call) {
                (Some(result), _) => result,
                (None, clone | clone3 | fork | vfork | rt_sigreturn) => return Err(unanswered()),
                (None, _) => match (self.answer_as_recorded(call, arguments)?, call) {
                    (Some(result), _) => result,
                    // No signal comes, and nothing is really open.
                    (None, close | fsync | fdatasync) => 0,
                    (None, rt_sigprocmask | rt_sigaction) if third == 0 => 0,
                    (None, sigaltstack) if second == 0 => 0,
                    // libc asks these only to choose a buffer for its first output, or a cookie.
                    (None, fstat | newfstatat | ioctl) if is_output(first) => error(libc::EBADF),
                    (None, getrandom) if third as u32 == libc::GRND_NONBLOCK => error(libc::EAGAIN),
                    (None, _) => return Err(unanswered()),
                },
            },
        };
        self.idle_turns = 0;
        self.machine.cpu.finish_syscall(result);
        Ok(())
    }

    fn capture(&mut self, descriptor: u64, span: Span) -> Result<i64, WhatIfEnding> {
        if span.length > (LONGEST_OUTPUT - self.output.len()) as u64 {
            return Err(WhatIfEnding::Inconclusive("a great deal of output".into()));
        }
        let mut bytes = self.machine.read(span);
        while let unread = span.start + bytes.len() as u64
            && unread < span.end()
            && self.is_closed(unread)
        {
            self.open_page(unread)?;
            bytes.extend(self.machine.read(Span::between(unread, span.end())));
        }
        if bytes.is_empty() && !span.is_empty() {
            return Ok(error(libc::EFAULT));
        }
        if descriptor == 1 {
            self.output.extend(&bytes);
        }
        Ok(bytes.len() as i64)
    }

    /// The result, or `Some(None)` if the thread must wait. A waiter looks at its word again at
    /// each of its turns, so a wake-up has nothing to do.
    fn futex(&mut self, arguments: [u64; 6]) -> Option<Option<i64>> {
        let [word, operation, expected, timeout, ..] = arguments;
        match operation as i32 & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => Some(Some(0)),
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
                let value = u32::from_le_bytes(memory::read_array(Address(word)).ok()?);
                if value != expected as u32 {
                    return Some(Some(error(libc::EAGAIN)));
                }
                // A join waits on a word that holds the id, which the kernel clears at the exit.
                if self.ended_threads.contains(&ThreadId(value)) {
                    self.machine.write(Address(word), &[0; 4]).ok()?;
                    return Some(Some(0));
                }
                let all_wait = self.idle_turns >= self.machine.threads.len();
                Some((timeout != 0 && all_wait).then_some(error(libc::ETIMEDOUT)))
            }
            _ => None,
        }
    }

    fn wait(&mut self) -> Next {
        self.idle_turns += 1;
        if self.idle_turns > 3 * self.machine.threads.len() {
            return Err(WhatIfEnding::Unending);
        }
        self.give_way()
    }

    fn end_thread(&mut self) -> Next {
        let thread = self.machine.thread;
        self.machine.threads.entry(thread).and_modify(|running| running.gone = true);
        self.ended_threads.push(thread);
        self.idle_turns = 0;
        self.give_way()
    }
}
