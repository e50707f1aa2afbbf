// A thread spins in a jump to itself until another thread patches it away.
// test-chaos
#include "code.h"

static volatile bool entered;

static THREAD(run) { return (void *)((long (*)(volatile bool *))argument)(&entered); }

int main(void) {
    char *code = map_pages(1, RWX);
    EMIT(code, "\xc6\x07\x01\x90\xeb\xfe"); // movb $1, (%rdi); nop; jmp .
    emit_return(code + 6, 7);
    pthread_t thread = start_thread(run, (long)code);
    while (!entered) sched_yield();
    usleep(1000);
    *(volatile char *)(code + 5) = 0;
    CHECK_EQ(join_thread(thread), 7);
    return passed();
}
