// An asynchronous handler sees the program's own registers, and cannot harm flags or the red zone.
#include "alarms.h"

extern char spin_start[], spin_end[];

// Spins until a handler clears rcx; returns the flags, or 0 if the red zone changed.
long spin(void);
ASSEMBLY(spin, R"(
    mov $0x1111, %r11d
    mov $0x2222, %ecx
    lea spin_start(%rip), %rax
    push $0xcd5
    popf
    mov %r11, -8(%rsp)
    mov %r11, -128(%rsp)
spin_start:
    jrcxz spin_end
    jmp *%rax
spin_end:
    mov -8(%rsp), %rdx
    mov -128(%rsp), %rsi
    pushf
    pop %rax
    cld
    cmp %r11, %rdx
    cmovne %rcx, %rax
    cmp %r11, %rsi
    cmovne %rcx, %rax
    ret
)");

static HANDLER(inspect) {
    static int landed;
    if (SAVED(RIP) < (long)spin_start || SAVED(RIP) >= (long)spin_end) return;
    CHECK_EQ(SAVED(R11), 0x1111);
    CHECK_EQ(SAVED(RAX), spin_start);
    CHECK_EQ(SAVED(EFL) & 0xdd5, 0xcd5);
    if (landed < 5) CHECK_EQ(SAVED(RCX), 0x2222);
    if (++landed == 5) SAVED(RCX) = 0;
}

int main(void) {
    start_alarms(inspect, 0);
    CHECK_EQ(spin() & 0xcd5, 0xcd5);
    stop_alarms();
    return passed();
}
