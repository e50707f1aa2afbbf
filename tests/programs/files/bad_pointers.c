// A bad pointer gets EFAULT, from the calls that a recorder passes on and those that it emulates.
#include "check.h"
#include <asm/prctl.h>
#include <linux/futex.h>

static void try_reading(void *bad, int file, int socket) {
    FAILS(syscall(SYS_open, bad, O_RDONLY), EFAULT);
    FAILS(syscall(SYS_readlink, bad, &(char){0}, 1), EFAULT);
    FAILS(syscall(SYS_write, STDOUT_FILENO, bad, 1), EFAULT);
    FAILS(syscall(SYS_readv, file, bad, 1), EFAULT);
    FAILS(syscall(SYS_recvmsg, socket, bad, MSG_DONTWAIT), EFAULT);
    FAILS(syscall(SYS_poll, bad, 1, 0), EFAULT);
    FAILS(syscall(SYS_nanosleep, bad, NULL), EFAULT);
    FAILS(syscall(SYS_futex, bad, FUTEX_WAIT_PRIVATE, 0, NULL), EFAULT);
    FAILS(syscall(SYS_rt_sigaction, SIGUSR1, bad, NULL, 8), EFAULT);
    FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, bad, NULL, 8), EFAULT);
    FAILS(syscall(SYS_rt_sigsuspend, bad, 8), EFAULT);
    FAILS(syscall(SYS_sigaltstack, bad, NULL), EFAULT);
}

static void try_writing(void *bad, int file) {
    FAILS(syscall(SYS_pread64, file, bad, 1, 0), EFAULT);
    FAILS(syscall(SYS_fstat, file, bad), EFAULT);
    FAILS(syscall(SYS_pipe, bad), EFAULT);
    FAILS(syscall(SYS_readlink, "/proc/self/exe", bad, 10), EFAULT);
    FAILS(syscall(SYS_clock_gettime, CLOCK_REALTIME, bad), EFAULT);
    FAILS(syscall(SYS_getrandom, bad, 8, 0), EFAULT);
    FAILS(syscall(SYS_getrlimit, RLIMIT_NOFILE, bad), EFAULT);
    FAILS(syscall(SYS_arch_prctl, ARCH_GET_FS, bad), EFAULT);
    FAILS(syscall(SYS_rt_sigaction, SIGUSR1, NULL, bad, 8), EFAULT);
    FAILS(syscall(SYS_rt_sigpending, bad, 8), EFAULT);
}

int main(void) {
    int file = create_file("file", 10), socket_fd = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
    void *unusable[] = {(void *)8, map_pages(1, PROT_NONE), (void *)-PAGE, (void *)(1L << 62)};
    for (int i = 0; i < COUNT(unusable); i++) {
        try_reading(unusable[i], file, socket_fd);
        try_writing(unusable[i], file);
    }
    try_writing(map_pages(1, PROT_READ), file);
    return passed();
}
