//! The calls whose arguments always mean the same. Sizes are those of the x86-64 kernel's
//! structures, which are not always libc's.

use syscalls::Sysno;

use super::Argument::{self, Descriptor as Fd, *};
use super::Size::*;
use super::{Signature, in_out, out};

/// As many bytes as the call returns, with room given by argument `index`.
const fn filled(index: u8) -> Argument {
    Out(Returned(index, 1))
}

const INT: Argument = out(4);
const TIME: Argument = out(16);
const TIMER: Argument = out(32);
const STAT: Argument = out(144);
const USAGE: Argument = out(144);
const SIGNAL_INFO: Argument = out(128);
const OFFSET: Argument = in_out(8);
const LENGTH: Argument = in_out(4);
const SET: Argument = InOut(DescriptorSet);
const POLLED: Argument = InOut(Count(1, 8));
const READY: Argument = Out(Returned(2, 12));

#[inline]
#[rustfmt::skip]
pub(super) fn signature(call: Sysno) -> Option<Signature> {
    use Sysno::*;
    macro_rules! takes {
        ($($argument:expr),*) => { const { Signature::new([$($argument),*]) } };
    }
    Some(match call {
        // Reading and writing.
        read => takes!(Fd, filled(2), Long).may_wait(),
        pread64 => takes!(Fd, filled(2), Long, Long).may_wait(),
        readv => takes!(Fd, Scatter, Int).may_wait(),
        preadv => takes!(Fd, Scatter, Int, Long, Long).may_wait(),
        preadv2 => takes!(Fd, Scatter, Int, Long, Long, Hex).may_wait(),
        write => takes!(Fd, In, Long).may_wait(),
        pwrite64 => takes!(Fd, In, Long, Long).may_wait(),
        writev => takes!(Fd, Gather, Int).may_wait(),
        pwritev => takes!(Fd, Gather, Int, Long, Long).may_wait(),
        pwritev2 => takes!(Fd, Gather, Int, Long, Long, Hex).may_wait(),
        sendfile => takes!(Fd, Fd, OFFSET, Long).may_wait(),
        splice | copy_file_range => takes!(Fd, OFFSET, Fd, OFFSET, Long, Hex).may_wait(),
        tee => takes!(Fd, Fd, Long, Hex).may_wait(),
        vmsplice => takes!(Fd, Gather, Int, Hex).may_wait(),
        lseek => takes!(Fd, Long, Int),
        getdents | getdents64 => takes!(Fd, filled(2), Int),
        readahead => takes!(Fd, Long, Long),
        cachestat => takes!(Fd, In, out(40), Hex),
        fadvise64 => takes!(Fd, Long, Long, Int),
        fsync | fdatasync | syncfs => takes!(Fd).may_wait(),
        sync => takes!().waits(),
        sync_file_range => takes!(Fd, Long, Long, Hex).may_wait(),

        // Descriptors.
        open => takes!(Path, Hex, Mode).may_wait().opens(),
        creat => takes!(Path, Mode).may_wait().opens(),
        openat => takes!(Fd, Path, Hex, Mode).may_wait().opens(),
        openat2 => takes!(Fd, Path, In, Long).may_wait().opens(),
        close => takes!(Fd).may_wait(),
        close_range => takes!(Int, Int, Hex),
        dup => takes!(Fd).opens(),
        dup2 => takes!(Fd, Int),
        dup3 => takes!(Fd, Int, Hex),
        pipe => takes!(out(8)).opens(),
        pipe2 => takes!(out(8), Hex).opens(),
        memfd_create => takes!(Text, Hex).opens(),
        eventfd => takes!(Int).opens(),
        eventfd2 => takes!(Int, Hex).opens(),
        flock => takes!(Fd, Int).may_wait(),

        // Files and directories.
        stat => takes!(Path, STAT),
        lstat => takes!(Text, STAT),
        fstat => takes!(Fd, STAT),
        newfstatat => takes!(Fd, Path, STAT, Hex),
        statx => takes!(Fd, Path, Hex, Hex, out(256)),
        statfs => takes!(Path, out(120)),
        fstatfs => takes!(Fd, out(120)),
        access => takes!(Path, Hex),
        faccessat => takes!(Fd, Path, Hex),
        faccessat2 => takes!(Fd, Path, Hex, Hex),
        readlink => takes!(Text, filled(2), Int),
        readlinkat => takes!(Fd, Text, filled(3), Int),
        getcwd => takes!(filled(1), Long),
        chdir | chroot => takes!(Path),
        fchdir => takes!(Fd),
        rmdir | unlink => takes!(Text),
        unlinkat => takes!(Fd, Text, Hex),
        mkdir => takes!(Text, Mode),
        mkdirat => takes!(Fd, Text, Mode),
        mknod => takes!(Text, Mode, Hex),
        mknodat => takes!(Fd, Text, Mode, Hex),
        rename | link | symlink => takes!(Text, Text),
        renameat => takes!(Fd, Text, Fd, Text),
        renameat2 | linkat => takes!(Fd, Text, Fd, Text, Hex),
        symlinkat => takes!(Text, Fd, Text),
        chmod => takes!(Path, Mode),
        fchmod => takes!(Fd, Mode),
        fchmodat => takes!(Fd, Path, Mode),
        fchmodat2 => takes!(Fd, Path, Mode, Hex),
        chown | lchown => takes!(Text, Int, Int),
        fchown => takes!(Fd, Int, Int),
        fchownat => takes!(Fd, Text, Int, Int, Hex),
        umask => takes!(Mode),
        truncate => takes!(Path, Long).may_wait(),
        ftruncate => takes!(Fd, Long),
        fallocate => takes!(Fd, Hex, Long, Long),
        utime | utimes => takes!(Path, In),
        futimesat => takes!(Fd, Path, In),
        utimensat => takes!(Fd, Path, In, Hex),
        getxattr | lgetxattr => takes!(Text, Text, filled(3), Long),
        fgetxattr => takes!(Fd, Text, filled(3), Long),
        listxattr | llistxattr => takes!(Text, filled(2), Long),
        flistxattr => takes!(Fd, filled(2), Long),
        setxattr | lsetxattr => takes!(Text, Text, In, Long, Hex),
        fsetxattr => takes!(Fd, Text, In, Long, Hex),
        removexattr | lremovexattr => takes!(Text, Text),
        fremovexattr => takes!(Fd, Text),
        listxattrat => takes!(Fd, Text, Hex, filled(4), Long),
        setxattrat => takes!(Fd, Text, Hex, Text, In, Long),
        removexattrat => takes!(Fd, Text, Hex, Text),
        name_to_handle_at => takes!(Fd, Text, in_out(136), in_out(8), Hex),
        open_by_handle_at => takes!(Fd, In, Hex).may_wait().opens(),
        inotify_init => takes!().opens(),
        inotify_init1 => takes!(Hex).opens(),
        inotify_add_watch => takes!(Fd, Path, Hex),
        inotify_rm_watch => takes!(Fd, Int),

        // Mounts.
        mount => takes!(Text, Text, Text, Hex, In),
        umount2 => takes!(Text, Hex),
        pivot_root => takes!(Text, Text),
        fsopen => takes!(Text, Hex).opens(),
        fspick | open_tree => takes!(Fd, Text, Hex).opens(),
        fsconfig => takes!(Fd, Int, Text, In, Int),
        fsmount => takes!(Fd, Hex, Hex).opens(),
        move_mount => takes!(Fd, Text, Fd, Text, Hex),
        mount_setattr => takes!(Fd, Text, Hex, In, Long),
        statmount => takes!(In, InOut(Count(2, 1)), Long, Hex),
        listmount => takes!(In, Out(Returned(2, 8)), Long, Hex),

        // Sockets.
        socket => takes!(Int, Hex, Int).opens(),
        // The numbers are written before the sockets are made, which may fail.
        socketpair => takes!(Int, Hex, Int, in_out(8)).opens(),
        bind => takes!(Fd, In, Int),
        connect => takes!(Fd, In, Int).may_wait(),
        listen | shutdown => takes!(Fd, Int),
        accept => takes!(Fd, Out(Stored(2)), LENGTH).may_wait().opens(),
        accept4 => takes!(Fd, Out(Stored(2)), LENGTH, Hex).may_wait().opens(),
        getsockname | getpeername => takes!(Fd, Out(Stored(2)), LENGTH),
        sendto => takes!(Fd, In, Long, Hex, In, Int).may_wait(),
        recvfrom => takes!(Fd, filled(2), Long, Hex, Out(Stored(5)), LENGTH).may_wait(),
        sendmsg => takes!(Fd, Messages { receives: false, many: false }, Hex).may_wait(),
        recvmsg => takes!(Fd, Messages { receives: true, many: false }, Hex).may_wait(),
        sendmmsg => takes!(Fd, Messages { receives: false, many: true }, Int, Hex).may_wait(),
        recvmmsg => takes!(Fd, Messages { receives: true, many: true }, Int, Hex, in_out(16)).may_wait(),

        // Polling.
        poll => takes!(POLLED, Int, Int).may_wait(),
        ppoll => takes!(POLLED, Int, in_out(16), In, Long).may_wait(),
        select => takes!(Int, SET, SET, SET, in_out(16)).may_wait(),
        pselect6 => takes!(Int, SET, SET, SET, in_out(16), In).may_wait(),
        epoll_create | epoll_create1 => takes!(Int).opens(),
        epoll_ctl => takes!(Fd, Int, Fd, In),
        epoll_wait => takes!(Fd, READY, Int, Int).may_wait(),
        epoll_pwait => takes!(Fd, READY, Int, Int, In, Long).may_wait(),
        epoll_pwait2 => takes!(Fd, READY, Int, In, In, Long).may_wait(),

        // Time.
        time => takes!(out(8)),
        gettimeofday => takes!(TIME, out(8)),
        settimeofday => takes!(In, In),
        clock_gettime | clock_getres => takes!(Int, TIME),
        clock_settime => takes!(Int, In),
        adjtimex => takes!(in_out(208)),
        clock_adjtime => takes!(Int, in_out(208)),
        nanosleep => takes!(In, TIME).waits(),
        clock_nanosleep => takes!(Int, Hex, In, TIME).waits(),
        times => takes!(out(32)),
        alarm => takes!(Int),
        getitimer | timer_gettime => takes!(Int, TIMER),
        setitimer => takes!(Int, In, TIMER),
        // The id is written before the clock is asked, which may refuse.
        timer_create => takes!(Int, In, in_out(4)),
        timer_settime => takes!(Int, Hex, In, TIMER),
        timer_getoverrun | timer_delete => takes!(Int),
        timerfd_create => takes!(Int, Hex).opens(),
        timerfd_settime => takes!(Fd, Hex, In, TIMER),
        timerfd_gettime => takes!(Fd, TIMER),

        // Memory.
        brk => takes!(Hex),
        mmap => takes!(Hex, Long, Hex, Hex, Fd, Hex),
        munmap => takes!(Hex, Long),
        mprotect => takes!(Hex, Long, Hex),
        pkey_mprotect => takes!(Hex, Long, Hex, Int),
        mremap => takes!(Hex, Long, Long, Hex, Hex),
        madvise => takes!(Hex, Long, Int),
        msync | mlock2 => takes!(In, Long, Hex),
        mlock | munlock => takes!(In, Long),
        mlockall => takes!(Hex),
        munlockall => takes!(),
        // It answers for the pages before a hole, and then fails.
        mincore => takes!(In, Long, InOut(PerPage)),
        membarrier => takes!(Int, Hex, Int),
        mbind => takes!(In, Long, Int, In, Long, Hex),
        set_mempolicy => takes!(Int, In, Long),
        set_mempolicy_home_node => takes!(In, Long, Long, Hex),
        migrate_pages => takes!(Int, Long, In, In),
        move_pages => takes!(Int, Long, In, In, InOut(Count(1, 4)), Hex),
        process_vm_readv => takes!(Int, Scatter, Long, In, Long, Hex),
        process_vm_writev => takes!(Int, Gather, Long, In, Long, Hex),

        // Signals.
        rt_sigaction => takes!(Signal, In, out(32), Long),
        rt_sigprocmask => takes!(Int, In, out(8), Long),
        rt_sigpending => takes!(out(8), Long),
        rt_sigsuspend => takes!(In, Long).waits(),
        rt_sigtimedwait => takes!(In, SIGNAL_INFO, In, Long).waits(),
        rt_sigreturn => takes!(),
        sigaltstack => takes!(In, out(24)),
        pause => takes!().waits(),
        kill | tkill => takes!(Int, Signal),
        tgkill => takes!(Int, Int, Signal),
        rt_sigqueueinfo => takes!(Int, Signal, In),
        rt_tgsigqueueinfo => takes!(Int, Int, Signal, In),
        signalfd => takes!(Fd, In, Long).opens(),
        signalfd4 => takes!(Fd, In, Long, Hex).opens(),
        pidfd_send_signal => takes!(Fd, Signal, In, Hex),

        // Threads and processes.
        fork | vfork => takes!(),
        clone => takes!(Hex, Hex, Hex, Hex, Hex),
        clone3 => takes!(In, Long),
        execve => takes!(Path, In, In),
        execveat => takes!(Fd, Path, In, In, Hex),
        exit | exit_group => takes!(Int),
        wait4 => takes!(Int, INT, Hex, USAGE).waits(),
        waitid => takes!(Int, Int, in_out(128), Hex, USAGE).waits(),
        set_tid_address => takes!(Hex),
        set_robust_list => takes!(Hex, Long),
        get_robust_list => takes!(Int, out(8), out(8)),
        arch_prctl => takes!(Hex, Hex),
        ptrace => takes!(Int, Int, Hex, Hex),
        pidfd_open => takes!(Int, Hex).opens(),
        pidfd_getfd => takes!(Fd, Int, Hex).opens(),
        kcmp => takes!(Int, Int, Int, Long, Long),
        unshare => takes!(Hex),
        setns => takes!(Fd, Hex),
        getpid | getppid | gettid | getpgrp | setsid | sched_yield => takes!(),
        getpgid | getsid => takes!(Int),
        setpgid => takes!(Int, Int),

        // Identity, limits and scheduling.
        getuid | geteuid | getgid | getegid => takes!(),
        setuid | setgid | setfsuid | setfsgid => takes!(Int),
        setreuid | setregid => takes!(Int, Int),
        setresuid | setresgid => takes!(Int, Int, Int),
        getresuid | getresgid => takes!(INT, INT, INT),
        getgroups => takes!(Int, Out(Returned(0, 4))),
        setgroups => takes!(Int, In),
        capget => takes!(in_out(8), out(24)),
        capset => takes!(in_out(8), In),
        getrlimit => takes!(Int, out(16)),
        setrlimit => takes!(Int, In),
        prlimit64 => takes!(Int, Int, In, out(16)),
        getrusage => takes!(Int, USAGE),
        getpriority | ioprio_get => takes!(Int, Int),
        setpriority | ioprio_set => takes!(Int, Int, Int),
        sched_getaffinity => takes!(Int, Int, filled(1)),
        sched_setaffinity | sched_setscheduler => takes!(Int, Int, In),
        sched_getparam => takes!(Int, INT),
        sched_setparam => takes!(Int, In),
        sched_getscheduler | sched_get_priority_max | sched_get_priority_min => takes!(Int),
        sched_rr_get_interval => takes!(Int, TIME),
        sched_getattr => takes!(Int, Out(Count(2, 1)), Int, Hex),
        sched_setattr => takes!(Int, in_out(56), Hex),
        getcpu => takes!(INT, INT),

        // The machine.
        uname => takes!(out(390)),
        sysinfo => takes!(out(112)),
        sethostname | setdomainname => takes!(In, Int),
        getrandom => takes!(filled(1), Long, Hex),

        // System V and POSIX communication.
        shmget => takes!(Hex, Long, Mode),
        shmat => takes!(Int, Hex, Hex),
        shmdt => takes!(Hex),
        semget => takes!(Hex, Int, Mode),
        semop => takes!(Int, In, Int).may_wait(),
        semtimedop => takes!(Int, In, Int, In).may_wait(),
        msgget => takes!(Hex, Mode),
        msgsnd => takes!(Int, In, Long, Hex).may_wait(),
        msgrcv => takes!(Int, Out(Message(2)), Long, Long, Hex).may_wait(),
        mq_open => takes!(Text, Hex, Mode, In).opens(),
        mq_unlink => takes!(Text),
        mq_timedsend => takes!(Fd, In, Long, Int, In).may_wait(),
        mq_timedreceive => takes!(Fd, filled(2), Long, INT, In).may_wait(),
        mq_notify => takes!(Fd, In),
        mq_getsetattr => takes!(Fd, In, out(64)),

        _ => return None,
    })
}
