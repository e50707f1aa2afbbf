// exit
#include <stdio.h>
#include <stdlib.h>

static void farewell(void) { puts("bye"); }

int main(int argc, char **argv) {
    atexit(farewell);
    if (argc < 2)
        exit(4); // @failure
    return 0;
}
