// Very long runs with no branch, or with none taken, and long chains of forward jumps.
#include "check.h"

long no_branches(void), untaken_branches(void), forward_jumps(void);
ASSEMBLY(no_branches, "xor %r11d, %r11d\n.rept 50000\ninc %r11\n.endr\nmov %r11, %rax; ret");
ASSEMBLY(untaken_branches, "xor %eax, %eax\n.rept 10000\ninc %eax; jz 1f\n.endr\n1: ret");
ASSEMBLY(forward_jumps, "xor %eax, %eax\n.rept 10000\ninc %eax; jmp 1f; int3; 1:\n.endr\nret");

int main(void) {
    CHECK_EQ(no_branches(), 50000);
    for (int i = 0; i < 300; i++) CHECK_EQ(untaken_branches(), 10000);
    CHECK_EQ(forward_jumps(), 10000);
    return passed();
}
