// Children killed while spinning or blocked leave a trace that replays, with what they printed.
#include "check.h"

int main(void) {
    int ready[2], numbers[] = {SIGTERM, SIGKILL};
    OK(pipe(ready));
    for (int i = 0; i < COUNT(numbers); i++) {
        for (int spin = 0; spin < 2; spin++) {
            pid_t child = OK(fork());
            if (child == 0) {
                say("child for signal %d", numbers[i]);
                send_token(ready[1]);
                for (;;)
                    if (!spin) pause();
            }
            await_token(ready[0]);
            OK(kill(child, numbers[i]));
            CHECK_KILLED(child, numbers[i]);
        }
    }
    return passed();
}
