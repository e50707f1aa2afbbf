// An unmasked SSE exception is raised at once; an x87 one waits for the next x87 instruction.
#include "faults.h"

extern char sse_division[], x87_wait[];
void sse_by_zero(void), x87_by_zero(long rounds);

ASSEMBLY(sse_by_zero, R"(
    push $0x1d80
    ldmxcsr (%rsp)
    cvtsi2sdl (%rsp), %xmm0
    pxor %xmm1, %xmm1
sse_division:
    divsd %xmm1, %xmm0
    ud2
)");

ASSEMBLY(x87_by_zero, R"(
    push $0x37b
    fldcw (%rsp)
    fldz
    fld1
    fdiv %st(1), %st
1:  dec %rdi
    jnz 1b
    mov $39, %eax           # getpid
    syscall
x87_wait:
    fwait
    ud2
)");

int main(void) {
    catch_faults();
    CHECK_FAULTS(sse_by_zero(), SIGFPE, FPE_FLTDIV);
    CHECK_EQ(AT_FAULT(RIP), sse_division);
    CHECK_EQ(fault.address, sse_division);
    CHECK_FAULTS(x87_by_zero(MANY_BRANCHES), SIGFPE, FPE_FLTDIV);
    CHECK_EQ(AT_FAULT(RIP), x87_wait);
    return passed();
}
