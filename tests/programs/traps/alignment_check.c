// With the alignment-check flag set, only the program's own misaligned access raises SIGBUS.
#include "check.h"

extern char misaligned_load[];
void with_alignment_check(long rounds);
ASSEMBLY(with_alignment_check, R"(
    pushf
    orq $0x40000, (%rsp)
    popf
1:  call 2f
    dec %rdi
    jnz 1b
    mov $39, %eax           # getpid
    syscall
misaligned_load:
    mov -7(%rsp), %eax
2:  ret
)");

static volatile long faults, rip, code;

// The flag stays set in the handler, so it must not call libc.
static HANDLER(clear_flag) {
    faults++;
    rip = SAVED(RIP);
    code = info->si_code;
    SAVED(EFL) &= ~0x40000;
}

int main(void) {
    on_signal(SIGBUS, clear_flag, 0);
    with_alignment_check(MANY_BRANCHES);
    CHECK_EQ(faults, 1);
    CHECK_EQ(rip, misaligned_load);
    CHECK_EQ(code, BUS_ADRALN);
    return passed();
}
