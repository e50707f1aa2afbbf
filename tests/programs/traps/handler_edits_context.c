// Execution resumes with the registers, flags and address that a fault handler wrote.
#include "check.h"

extern char resume_here[];
long load_null(void);
ASSEMBLY(load_null, R"(
    xor %eax, %eax
    mov (%rax), %r11
    ud2
resume_here:
    adc %r11, %rax
    add %rcx, %rax
    movq %xmm4, %rcx
    add %rcx, %rax
    ret
)");

static HANDLER(emulate) {
    SAVED(RIP) = (long)resume_here;
    SAVED(EFL) |= 1;
    SAVED(RAX) = 20;
    SAVED(R11) = 300;
    SAVED(RCX) = 4000;
    struct _libc_fpstate *vectors = ((ucontext_t *)context)->uc_mcontext.fpregs;
    vectors->_xmm[4] = (struct _libc_xmmreg){{50000}};
    ((struct _xstate *)vectors)->xstate_hdr.xstate_bv |= 2;
}

int main(void) {
    on_signal(SIGSEGV, emulate, 0);
    for (int i = 0; i < 50; i++) CHECK_EQ(load_null(), 54321);
    return passed();
}
