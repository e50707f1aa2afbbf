// Parent and child take turns on standard output and error, and replay keeps the order.
#include "check.h"

int main(void) {
    int down[2], up[2];
    OK(pipe(down));
    OK(pipe(up));
    pid_t child = OK(fork());
    for (int i = 0; i < 10; i++) {
        if (child == 0) await_token(down[0]);
        say("%s %d", child ? "parent" : "child", i);
        dprintf(STDERR_FILENO, "%s %d\n", child ? "PARENT" : "CHILD", i);
        send_token(child ? down[1] : up[1]);
        if (child) await_token(up[0]);
    }
    if (child) CHECK_EXITS(child, 0);
    return 0;
}
