// /proc shows the program's own name, arguments and environment, and follows a changed title.
#include "check.h"

int main(int argc, char **argv) {
    if (argc == 1) OK(execle(argv[0], "name", "a b", "", NULL, (char *[]){"K=v", "L=w", NULL}));
    char text[1024];
    CHECK_EQ(read_file("/proc/self/cmdline", text, sizeof text), 10);
    CHECK(!memcmp(text, "name\0a b\0\0", 10));
    CHECK_EQ(read_file("/proc/self/environ", text, sizeof text), 8);
    CHECK(!memcmp(text, "K=v\0L=w\0", 8));
    read_file("/proc/self/comm", text, sizeof text);
    CHECK_STR(text, "proc_self_cmdli\n");
    read_file("/proc/self/stat", text, sizeof text);
    CHECK(strstr(text, " (proc_self_cmdli) "));
    argv[0][0] = 'g';
    read_file("/proc/self/cmdline", text, sizeof text);
    CHECK_STR(text, "game");
    return passed();
}
