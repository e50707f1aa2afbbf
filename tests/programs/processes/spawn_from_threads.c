// Several threads run commands at once, as a test runner does.
// test-chaos
#include "check.h"

static THREAD(run_command) {
    char command[32];
    int number = -1;
    sprintf(command, "echo %ld; exit 3", (long)argument);
    FILE *output = popen(command, "re");
    CHECK_EQ(fscanf(output, "%d", &number), 1);
    CHECK_EQ(number, argument);
    CHECK_EQ(pclose(output), W_EXITCODE(3, 0));
    return NULL;
}

int main(void) {
    run_threads(run_command, 3);
    return passed();
}
