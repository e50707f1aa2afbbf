// With the trap flag set there is one SIGTRAP for each of the program's instructions.
#include "check.h"

extern char step1[], step2[], step3[], step4[], step5[], step6[], step7[], step8[], step9[];
void single_step(void);
ASSEMBLY(single_step, R"(
        pushf
        orq $0x100, (%rsp)
        popf
        xor %eax, %eax
step1:  jz step2
        ud2
step2:  jnz step1
step3:  call step4
step5:  lea step7(%rip), %r11
step6:  jmp *%r11
step4:  ret
step7:  nop
step8:  nop
step9:  ret
)");

static char *const expected[] = {step1, step2, step3, step4, step5, step6, step7, step8, step9};
static volatile int steps;

static HANDLER(check_step) {
    CHECK_EQ(info->si_code, TRAP_TRACE);
    CHECK_EQ(SAVED(RIP), expected[steps]);
    CHECK_EQ(info->si_addr, expected[steps]);
    CHECK(SAVED(EFL) & 0x100);
    if (++steps == COUNT(expected)) SAVED(EFL) &= ~0x100;
}

int main(void) {
    on_signal(SIGTRAP, check_step, 0);
    single_step();
    CHECK_EQ(steps, COUNT(expected));
    return passed();
}
