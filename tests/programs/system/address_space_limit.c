// Under a limit on its address space, the program's large requests fail and its small ones do not.
#include "check.h"

int main(int argc, char **argv) {
    if (argc == 1) OK(setrlimit(RLIMIT_AS, &(struct rlimit){200 << 20, 200 << 20}));
    FAILS(mmap(NULL, 300 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ENOMEM);
    OK(munmap(map_pages((100 << 20) / PAGE, PROT_NONE), 100 << 20));
    run_branches(MANY_BRANCHES);
    if (argc == 1) OK(execl(argv[0], argv[0], "again", NULL));
    return passed();
}
