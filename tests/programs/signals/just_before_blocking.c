// A signal that arrives just before a blocking call is not left waiting behind it.
#include "alarms.h"

static int ends[2];
static HANDLER(wake) { send_token(ends[1]); }

int main(void) {
    OK(pipe(ends));
    on_signal(SIGALRM, wake, SA_RESTART);
    for (int i = 0; i < 200; i++) {
        set_alarm_us(1 + i % 50 * (1 + i / 50));
        run_branches(1 + i * 37 % 2000);
        await_token(ends[0]);
    }
    return passed();
}
