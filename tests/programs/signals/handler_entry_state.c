// A handler starts with an aligned stack, a clear direction flag and a fresh floating-point state.
#include "check.h"
#include <xmmintrin.h>

static __thread volatile int handled;

static HANDLER(inspect) {
    short control;
    asm volatile("fnstcw %0" : "=m"(control));
    CHECK_EQ(control, 0x37f);
    CHECK_EQ(_mm_getcsr(), 0x1f80);
    CHECK_EQ(__builtin_ia32_readeflags_u64() & 0x400, 0);
    CHECK_EQ((long)__builtin_frame_address(0) % 16, 0);

    struct _libc_fpstate *saved = ((ucontext_t *)context)->uc_mcontext.fpregs;
    struct _fpx_sw_bytes *layout = (void *)((char *)saved + 464);
    CHECK_EQ((long)saved % 64, 0);
    CHECK(saved->mxcsr == 0x7f80 && saved->cwd == 0xf7f && SAVED(EFL) & 0x400);
    CHECK_EQ(layout->magic1, FP_XSTATE_MAGIC1);
    CHECK_EQ(*(uint32_t *)((char *)saved + layout->xstate_size), FP_XSTATE_MAGIC2);
    CHECK((long)saved + layout->extended_size <= SAVED(RSP) - 128);
    CHECK_EQ(SAVED(RAX), 0);
    CHECK_EQ(SAVED(RCX), SAVED(RIP));
    handled++;
}

int main(void) {
    short truncating = 0xf7f;
    long result = SYS_kill;
    on_signal(SIGUSR1, inspect, 0);
    _mm_setcsr(0x7f80);
    asm volatile("fldcw %3; std; syscall; cld"
                 : "+a"(result) : "D"(getpid()), "S"(SIGUSR1), "m"(truncating)
                 : "rcx", "r11", "memory");
    CHECK(handled == 1 && result == 0);
    CHECK_EQ(_mm_getcsr(), 0x7f80);
    return passed();
}
