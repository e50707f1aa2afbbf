// `ret N` pops N more bytes, for N up to 65,535, and leaves the flags alone.
#include "check.h"

#define STACK_MOVES_BY(bytes)                                                        \
    ({                                                                               \
        long moved;                                                                  \
        bool carry;                                                                  \
        asm volatile("mov %%rsp, %%rdx; sub $0x10100, %%rsp; mov %%rsp, %%rcx;"      \
                     "stc; call 1f; jmp 2f; 1: ret $" #bytes "; 2: setc %1;"         \
                     "mov %%rsp, %0; sub %%rcx, %0; mov %%rdx, %%rsp"                \
                     : "=&r"(moved), "=&r"(carry) : : "rcx", "rdx", "cc", "memory"); \
        CHECK_EQ(moved, bytes);                                                      \
        CHECK(carry);                                                                \
    })

int main(void) {
    STACK_MOVES_BY(0);
    STACK_MOVES_BY(3);
    STACK_MOVES_BY(16);
    STACK_MOVES_BY(0x8000);
    STACK_MOVES_BY(0xffff);
    return passed();
}
