// A thread inherits its creator's rounding mode, then keeps its own vector state across switches.
#include "check.h"
#include <xmmintrin.h>

static _Atomic int arrived;

// Holds `value` in r11 and the top of ymm9 until all three threads are here; returns their sum.
long hold(long value, _Atomic int *arrived);
ASSEMBLY(hold, R"(
    mov %rdi, %r11
    vmovq %rdi, %xmm9
    vinsertf128 $1, %xmm9, %ymm9, %ymm9
    lock incl (%rsi)
1:  cmpl $3, (%rsi)
    jl 1b
    vextractf128 $1, %ymm9, %xmm0
    vmovq %xmm0, %rax
    add %r11, %rax
    vzeroupper
    ret
)");

static THREAD(keep_state) {
    long id = (long)argument;
    CHECK_EQ(_mm_getcsr(), 0x7f80);
    _mm_setcsr(0x1f80 | id << 13);
    CHECK_EQ(hold(1000 + id, &arrived), 2 * (1000 + id));
    CHECK_EQ(_mm_getcsr(), 0x1f80 | id << 13);
    return NULL;
}

int main(void) {
    _mm_setcsr(0x7f80);
    run_threads(keep_state, 3);
    return passed();
}
