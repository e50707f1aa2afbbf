// A tree of 31 processes runs at once, and their lines replay in the order that they were written.
// test-output: varies
#include "check.h"

// The lock makes the order of lines one that the program itself can observe.
static void announce(int id) {
    int lock = OK(open("lock", O_RDWR));
    OK(lockf(lock, F_LOCK, 0));
    say("process %d", id);
    OK(close(lock));
}

static int count_descendants(int id) {
    announce(id);
    if (id >= 16) return 1;
    pid_t children[2];
    for (int i = 0; i < 2; i++)
        if ((children[i] = OK(fork())) == 0) _exit(count_descendants(2 * id + i));
    return 1 + WEXITSTATUS(wait_status(children[0], 0)) + WEXITSTATUS(wait_status(children[1], 0));
}

int main(void) {
    create_file("lock", 0);
    CHECK_EQ(count_descendants(1), 31);
    return passed();
}
