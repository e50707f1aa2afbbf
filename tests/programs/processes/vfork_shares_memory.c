// A vfork child writes its parent's memory and mappings, but has its own descriptors and handlers.
// test-chaos
#include "check.h"

static volatile int written, handled;
static char *volatile mapped;
static HANDLER(count) { handled++; }

int main(void) {
    int fd = create_file("file", 0);
    on_signal(SIGUSR1, count, 0);
    pid_t child = vfork();
    if (child == 0) {
        usleep(2000);
        run_branches(MANY_BRANCHES);
        written = getpid();
        mapped = map_pages(1, RW);
        mapped[0] = 'c';
        close(fd);
        signal(SIGUSR1, SIG_IGN);
        mask_signal(SIG_BLOCK, SIGUSR1);
        say("child");
        _exit(7);
    }
    CHECK(written == child && mapped[0] == 'c');
    OK(fcntl(fd, F_GETFD));
    raise(SIGUSR1);
    CHECK_EQ(handled, 1);
    CHECK_EXITS(child, 7);
    return passed();
}
