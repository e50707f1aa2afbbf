// A process is killed while its vfork child runs, and neither is left waiting for the other.
#include "check.h"

int main(void) {
    int status;
    pid_t parent = OK(fork());
    if (parent == 0) {
        if (vfork() == 0) {
            kill(getppid(), SIGKILL);
            usleep(2000);
            _exit(0);
        }
        _exit(1);
    }
    CHECK_EQ(waitpid(parent, &status, 0), parent);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    return passed();
}
