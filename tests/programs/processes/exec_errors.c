// Each failing exec returns Linux's error, and the caller carries on unharmed.
#include "check.h"

static int try(const char *path) { return execl(path, path, NULL); }

int main(int argc, char **argv) {
    CHECK_EQ(argc, 1);
    int fd = OK(open(".", O_RDONLY | O_CLOEXEC));
    write_file("plain", "#!/bin/sh\n", 0600);
    write_file("garbage", "neither ELF nor a script\n", 0700);
    write_file("stub", "\177ELF\2\1\1", 0700);
    write_file("orphan", "#!/no/such/interpreter\n", 0700);
    write_file("circular", "#!./circular\n", 0700);
    FAILS(try("./missing"), ENOENT);
    FAILS(try(""), ENOENT);
    FAILS(try("./plain"), EACCES);
    FAILS(try("."), EACCES);
    FAILS(try("./plain/below"), ENOTDIR);
    FAILS(try("./garbage"), ENOEXEC);
    FAILS(try("./stub"), ENOEXEC);
    FAILS(try("./orphan"), ENOENT);
    FAILS(try("./circular"), ELOOP);

    char *huge = memset(map_pages(41, RW), 'x', 40 * PAGE), *bad = map_pages(1, PROT_NONE);
    FAILS(execl(argv[0], argv[0], huge, NULL), E2BIG);
    FAILS(syscall(SYS_execve, bad, argv, environ), EFAULT);
    FAILS(syscall(SYS_execve, argv[0], bad, environ), EFAULT);
    FAILS(execl(argv[0], argv[0], bad, NULL), EFAULT);
    OK(fcntl(fd, F_GETFD));
    return passed();
}
