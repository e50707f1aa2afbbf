// Timers land in loops made only of direct jumps, indirect jumps or calls.
#include "alarms.h"

void self_jump(void), two_jumps(void), indirect_jump(void), backward_call(void);
ASSEMBLY(self_jump, "1: jmp 1b");
ASSEMBLY(two_jumps, "1: jmp 2f; ud2; 2: jmp 1b");
ASSEMBLY(indirect_jump, "lea 1f(%rip), %rax; 1: jmp *%rax");
ASSEMBLY(backward_call, "push %rax; 1: pop %rax; call 1b");

static sigjmp_buf escaped;
static void (*volatile loop)(void);

static HANDLER(escape) {
    if ((uintptr_t)SAVED(RIP) - (uintptr_t)loop < 12) siglongjmp(escaped, 1);
}

int main(void) {
    void (*loops[])(void) = {self_jump, two_jumps, indirect_jump, backward_call};
    for (volatile int i = 0; i < COUNT(loops); i++) {
        loop = loops[i];
        if (!sigsetjmp(escaped, 1)) {
            start_alarms(escape, 0);
            loop();
        }
    }
    return passed();
}
