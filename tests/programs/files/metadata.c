// stat and its relatives, links, permissions and times.
#include "check.h"
#include <sys/statfs.h>
#include <sys/xattr.h>

int main(void) {
    struct stat status;
    struct statx extended;
    struct statfs filesystem;
    char text[16] = "........";
    int fd = create_file("file", 123);
    OK(fchmod(fd, 0640));
    OK(fchown(fd, getuid(), -1));
    OK(link("file", "hard"));
    OK(symlink("hard", "soft"));
    OK(utimensat(AT_FDCWD, "soft", (struct timespec[]){{1, 2}, {300, 0}}, 0));

    OK(syscall(SYS_stat, "soft", &status));
    CHECK(status.st_size == 123 && status.st_nlink == 2 && status.st_mode == (S_IFREG | 0640));
    OK(syscall(SYS_lstat, "soft", &status));
    CHECK(S_ISLNK(status.st_mode));
    OK(syscall(SYS_fstat, fd, &status));
    OK(statx(AT_FDCWD, "file", 0, STATX_BASIC_STATS, &extended));
    CHECK(extended.stx_ino == status.st_ino && extended.stx_mtime.tv_sec == 300);
    CHECK_EQ(readlink("soft", text, sizeof text), 4);
    CHECK_STR(text, "hard....");
    OK(fstatfs(fd, &filesystem));
    CHECK(filesystem.f_bsize >= 512);
    OK(faccessat(AT_FDCWD, "file", R_OK, AT_EACCESS));
    FAILS(access("file", X_OK), EACCES);

    if (machine_has(fsetxattr(fd, "user.note", "value", 6, 0) == 0, "extended attributes")) {
        CHECK_EQ(getxattr("file", "user.note", NULL, 0), 6);
        CHECK_EQ(getxattr("file", "user.note", text, sizeof text), 6);
        CHECK_STR(text, "value");
    }
    return passed();
}
