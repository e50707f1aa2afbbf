// A timer handler switches stacks, so signal frames are returned from out of order.
#include "alarms.h"

static ucontext_t contexts[2];
static volatile int running, turns[2];

static HANDLER(switch_coroutine) {
    int from = running;
    running = !from;
    set_alarm_us(alarm_delay_us += alarm_delay_us / 4);
    OK(swapcontext(&contexts[from], &contexts[!from]));
}

static void take_turns(int self) {
    mask_signal(SIG_UNBLOCK, SIGALRM);
    while (self == 1 || turns[0] < 4) {
        CHECK_EQ(running, self);
        if (turns[self] < turns[!self] + (self == 0)) turns[self]++;
    }
}

int main(void) {
    mask_signal(SIG_BLOCK, SIGALRM);
    OK(getcontext(&contexts[1]));
    contexts[1].uc_stack = (stack_t){.ss_sp = map_pages(32, RW), .ss_size = 32 * PAGE};
    makecontext(&contexts[1], (void (*)(void))take_turns, 1, 1);
    on_signal(SIGALRM, switch_coroutine, 0);
    set_alarm_us(alarm_delay_us = 500);
    take_turns(0);
    stop_alarms();
    CHECK(turns[1] >= 3);
    return passed();
}
