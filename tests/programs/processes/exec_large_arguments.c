// Megabyte argument lists and environments that are not NAME=value pass through an exec unchanged.
#include "check.h"

enum { ARGUMENTS = 10, LENGTH = 100000 };
static char *environment[] = {"no equals sign", "A=1", "A=2", "=", "", "B=\xff\n", NULL};

int main(int argc, char **argv) {
    if (argc == 1) {
        char *arguments[ARGUMENTS + 1] = {argv[0]};
        for (int i = 1; i < ARGUMENTS; i++)
            arguments[i] = memset(calloc(LENGTH + 1, 1), 0xf0 + i, LENGTH);
        OK(execve(argv[0], arguments, environment));
    }
    CHECK_EQ(argc, ARGUMENTS);
    for (int i = 1; i < argc; i++)
        CHECK(strlen(argv[i]) == LENGTH && all_bytes_are(argv[i], 0xf0 + i, LENGTH));
    for (int i = 0; environment[i]; i++) CHECK_STR(environ[i], environment[i]);
    CHECK_EQ(environ[COUNT(environment) - 1], NULL);
    return passed();
}
