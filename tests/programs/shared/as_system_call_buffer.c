// System calls read from shared memory that the program never loaded, and write to it.
#include "check.h"

int main(void) {
    char *shared = map_shared_page();
    pid_t child = OK(fork());
    if (child == 0) {
        strcpy(shared, "from the child\n");
        strcpy(shared + 100, "/dev/null");
        _exit(0);
    }
    CHECK_EXITS(child, 0);
    CHECK_EQ(write(STDOUT_FILENO, shared, 15), 15);
    struct stat *status = (struct stat *)(shared + 200);
    OK(stat(shared + 100, status));
    CHECK(S_ISCHR(status->st_mode));
    return passed();
}
