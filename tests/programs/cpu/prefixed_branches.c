// Branches carry the prefixes that compilers and linkers add: bnd, notrack, rep, hints, padding.
#include "check.h"

long prefixed(void);
ASSEMBLY(prefixed, R"(
    endbr64
    xor %eax, %eax
    .byte 0x3e; jz 1f
    ud2
1:  .byte 0x2e; jnz 9f
    bnd jz 2f
    ud2
2:  bnd call 7f
    .byte 0x66, 0x66, 0x48; call 8f     # a call to __tls_get_addr
    .byte 0x67; call 8f                 # a relaxed call through the GOT
    lea 3f(%rip), %rdx
    notrack jmp *%rdx
    ud2
3:  lea 7f(%rip), %rdx
    notrack call *%rdx
    xor %edx, %edx
    rdsspq %rdx                         # a no-op without a shadow stack
    add %rdx, %rax
    .byte 0x66, 0x66, 0x66, 0x66, 0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0
    bnd jmp 7f
7:  inc %eax
    rep ret
8:  inc %eax
    bnd ret
9:  ud2
)");

int main(void) {
    CHECK_EQ(prefixed(), 5);
    return passed();
}
