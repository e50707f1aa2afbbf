// Folders are made, entered, listed in several batches, renamed and removed.
#include "check.h"
#include <dirent.h>

enum { FILES = 30 };

int main(void) {
    char name[PATH_MAX], batch[200];
    int top = OK(open(".", O_RDONLY | O_DIRECTORY));
    OK(mkdir("old", 0700));
    OK(chdir("old"));
    for (int i = 1; i <= FILES; i++) sprintf(name, "%d", i), OK(close(create_file(name, 0)));
    OK(renameat2(top, "old", top, "new", 0));
    CHECK_STR(basename(getcwd(name, sizeof name)), "new");
    FAILS(syscall(SYS_getcwd, name, 2), ERANGE);

    int folder = OK(open(".", O_RDONLY)), sum = 0;
    for (long length; (length = OK(getdents64(folder, batch, sizeof batch)));)
        for (char *at = batch; at < batch + length; at += ((struct dirent64 *)at)->d_reclen)
            sum += atoi(((struct dirent64 *)at)->d_name);
    CHECK_EQ(sum, FILES * (FILES + 1) / 2);

    OK(fchdir(top));
    FAILS(rmdir("new"), ENOTEMPTY);
    for (int i = 1; i <= FILES; i++) sprintf(name, "%d", i), OK(unlinkat(folder, name, 0));
    OK(rmdir("new"));
    return passed();
}
