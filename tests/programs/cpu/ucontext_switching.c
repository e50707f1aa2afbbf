// Coroutines switch stacks in the middle of nested calls.
#include "check.h"

static ucontext_t scheduler, coroutines[3];
static long total;

__attribute__((noipa)) static void descend(int id, int depth) {
    OK(swapcontext(&coroutines[id], &scheduler));
    if (depth > 0) descend(id, depth - 1);
    total = total * 3 + id;
    OK(swapcontext(&coroutines[id], &scheduler));
}

int main(void) {
    for (int id = 0; id < 3; id++) {
        OK(getcontext(&coroutines[id]));
        coroutines[id].uc_stack = (stack_t){.ss_sp = map_pages(16, RW), .ss_size = 16 * PAGE};
        coroutines[id].uc_link = &scheduler;
        makecontext(&coroutines[id], (void (*)(void))descend, 2, id, 4);
    }
    for (int turn = 0; turn < 3 * 11; turn++) OK(swapcontext(&scheduler, &coroutines[turn % 3]));
    long expected = 0;
    for (int i = 0; i < 15; i++) expected = expected * 3 + i % 3;
    CHECK_EQ(total, expected);
    return passed();
}
