// A script's interpreter may be a script, and each `#!` line adds its one argument.
#include "check.h"
#include <sys/auxv.h>

int main(int argc, char **argv) {
    if (argc == 1) {
        write_file("inner", "#! ./nested_interpreters  one  argument \t\nignored\n", 0700);
        write_file("middle", "#!./inner", 0700);
        write_file("outer", "#!./middle -x\n", 0700);
        OK(execl("./outer", "dropped", "last", NULL));
    }
    char *expected[] = {"./nested_interpreters", "one  argument", "./inner", "./middle", "-x",
                        "./outer", "last"};
    char name[16];
    CHECK_EQ(argc, COUNT(expected));
    for (int i = 0; i < argc; i++) CHECK_STR(argv[i], expected[i]);
    CHECK_STR((char *)getauxval(AT_EXECFN), "./outer");
    OK(prctl(PR_GET_NAME, name));
    CHECK_STR(name, "outer");
    CHECK_STR(basename(realpath("/proc/self/exe", NULL)), "nested_interpreters");
    return passed();
}
