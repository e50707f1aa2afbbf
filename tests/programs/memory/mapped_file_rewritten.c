// A mapped file is emptied and written again, which drops even the pages that the program has copied.
// test-output: varies
// test-warning: was changed in place
#include "check.h"

int main(void) {
    write_file("data", "old", 0600);
    OK(utimensat(AT_FDCWD, "data", (struct timespec[]){{1, 0}, {1, 0}}, 0));
    const char *view = map_file(OK(open("data", O_RDONLY)), 1, PROT_READ, MAP_PRIVATE);
    CHECK_STR(view, "old");
    write_file("data", "newer", 0600);
    // POSIX allows either.
    CHECK(!strcmp(view, "old") || !strcmp(view, "newer"));
    say("%s", view);
    return 0;
}
