// The common fcntls and ioctls, with those that write a structure back.
#include "check.h"

int main(void) {
    int ends[2], queued = -1, fd = create_file("file", 100);
    OK(pipe2(ends, O_CLOEXEC));
    OK(ioctl(ends[0], FIONCLEX));
    CHECK(fcntl(ends[0], F_GETFD) == 0 && fcntl(ends[1], F_GETFD) == FD_CLOEXEC);
    OK(ioctl(ends[0], FIONBIO, &(int){1}));
    CHECK(fcntl(ends[0], F_GETFL) & O_NONBLOCK);
    FAILS(read(ends[0], &queued, 1), EAGAIN);
    write_text(ends[1], "abc");
    OK(ioctl(ends[0], FIONREAD, &queued));
    CHECK_EQ(queued, 3);
    CHECK(!isatty(fd) && errno == ENOTTY);

    struct flock held = {.l_type = F_WRLCK, .l_start = 10, .l_len = 5}, probe = {.l_type = F_RDLCK};
    OK(fcntl(fd, F_SETLK, &held));
    OK(fcntl(OK(open("file", O_RDWR)), F_OFD_GETLK, &probe));
    CHECK(probe.l_type == F_WRLCK && probe.l_start == 10 && probe.l_pid == getpid());

    struct f_owner_ex owner;
    OK(fcntl(ends[0], F_SETOWN, getpid()));
    OK(fcntl(ends[0], F_GETOWN_EX, &owner));
    CHECK_EQ(owner.pid, getpid());

    int sealed = OK(memfd_create("sealed", MFD_ALLOW_SEALING));
    OK(fcntl(sealed, F_ADD_SEALS, F_SEAL_GROW));
    FAILS(fallocate(sealed, 0, 0, 1), EPERM);
    return passed();
}
