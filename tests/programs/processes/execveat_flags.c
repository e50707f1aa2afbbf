// `execveat` executes nothing if it is only to check the file, or has a flag that is not known.
#include "check.h"

#define ONLY_CHECK 0x10000

static long try(const char *path, int flags) {
    return syscall(SYS_execveat, AT_FDCWD, path, (char *[]){"sh", "-c", "exit 7", NULL}, environ, flags);
}

int main(void) {
    FAILS(try("/bin/sh", 0x4000000), EINVAL);
    FAILS(try("/bin/sh", 0x4000000 | ONLY_CHECK), EINVAL);
    // Linux has had the flag since 6.14.
    bool can_check = try("/bin/sh", ONLY_CHECK) == 0;
    CHECK(can_check || errno == EINVAL);
    write_file("plain", "", 0600);
    FAILS(try("plain", ONLY_CHECK), can_check ? EACCES : EINVAL);
    return machine_has(can_check, "AT_EXECVE_CHECK") ? passed() : 0;
}
