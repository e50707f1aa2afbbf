// ymm and x87 registers are restored after a handler that wipes them.
#include "alarms.h"

void hold_until(const char *in, char *out, volatile int *counter);
ASSEMBLY(hold_until, R"(
    .irp i, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    vmovdqu 32*\i(%rdi), %ymm\i
    .endr
    fildq 512(%rdi)
    mov (%rdx), %eax
    add $3, %eax
1:  cmp (%rdx), %eax
    jg 1b
    .irp i, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    vmovdqu %ymm\i, 32*\i(%rsi)
    .endr
    fistpq 512(%rsi)
    vzeroupper
    ret
)");

static HANDLER(wipe) { asm volatile("vzeroall; fninit"); }

int main(void) {
    char in[520], out[520];
    for (int i = 0; i < COUNT(in); i++) in[i] = i % 251;
    start_alarms(wipe, 0);
    hold_until(in, out, &alarms);
    stop_alarms();
    CHECK(!memcmp(in, out, sizeof in));
    return passed();
}
