// LD_PRELOAD is loaded into the program once, and not into the recorder.
// test-library: preloaded.so -DLIBRARY
#include "check.h"

#ifdef LIBRARY
__attribute__((constructor)) static void announce(void) { say("preloaded"); }
pid_t getppid(void) { return -42; }
#else
int main(int argc, char **argv) {
    if (argc == 1)
        OK(execle(argv[0], argv[0], "again", NULL, (char *[]){"LD_PRELOAD=./preloaded.so", NULL}));
    CHECK_EQ(getppid(), -42);
    return passed();
}
#endif
