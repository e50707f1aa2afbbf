// The same bytes decode differently from different entries, and data after a branch never runs.
#include "code.h"

extern char whole[], garbage_after_branch[];

// From its third byte, the immediate is: push $9; pop %rax; ret.
ASSEMBLY(whole, "movabs $0xc358096a, %rax; ret");

ASSEMBLY(garbage_after_branch, R"(
    xor %eax, %eax
    jz 1f
    .byte 0x06, 0x0f, 0x04, 0xea, 0xff, 0xff, 0xe8
1:  ret
)");

void increment(int *counter, bool locked);
ASSEMBLY(increment, "test %sil, %sil; jz 1f; .byte 0xf0; 1: incl (%rdi); ret");

int main(void) {
    int counter = 0;
    for (int i = 0; i < 4; i++) {
        CHECK_EQ(call(whole), 0xc358096a);
        CHECK_EQ(call(whole + 2), 9);
        CHECK_EQ(call(garbage_after_branch), 0);
        increment(&counter, i % 2);
    }
    CHECK_EQ(counter, 4);
    return passed();
}
