// The program may fill its whole descriptor table, and still map a file and fork.
#include "check.h"

enum { LIMIT = 1024 };

int main(void) {
    int file = create_file("file", 0);
    write_text(file, "mapped");
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}));
    for (int fd = file + 1; fd < LIMIT; fd++) CHECK_EQ(dup2(STDOUT_FILENO, fd), fd);
    FAILS(dup(0), EMFILE);
    CHECK_STR(map_file(file, 1, PROT_READ, MAP_PRIVATE), "mapped");
    pid_t child = OK(fork());
    if (child == 0) write_text(LIMIT - 1, "from the last descriptor\n"), _exit(7);
    CHECK_EXITS(child, 7);
    return passed();
}
