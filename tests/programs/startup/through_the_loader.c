// The dynamic loader can be run as the program.
#include "check.h"

int main(int argc, char **argv) {
    const char *loader = "/lib64/ld-linux-x86-64.so.2";
    if (argc == 1) OK(execl(loader, loader, argv[0], "again", NULL));
    CHECK_STR(realpath("/proc/self/exe", NULL), realpath(loader, NULL));
    return passed();
}
