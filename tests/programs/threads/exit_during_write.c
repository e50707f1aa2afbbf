// A process exits while another thread is writing, and replay gives all the output.
// test-output: varies
#include "check.h"

static THREAD(talk) {
    for (;;) write_text(STDOUT_FILENO, "x");
}

int main(void) {
    say("start");
    start_thread(talk, 0);
    usleep(3000);
    _exit(0);
}
