// RIP-relative loads, stores and branches work in low, middle and high memory.
#include "code.h"

// Copied to the start of a page; its data is on the next.
extern char code_start[], code_end[];
ASSEMBLY(code_start, R"(
0:  lea 1f(%rip), %rax
    mov %rax, 0b+4096(%rip)
    call *0b+4096(%rip)
    lea 2f(%rip), %r11
    mov %r11, 0b+4096(%rip)
    jmp *0b+4096(%rip)
1:  addq $5, 0b+4104(%rip)
    ret
2:  mov 0b+4104(%rip), %rax
    ret
code_end:
)");

int main(void) {
    long hints[] = {0x100000, 0x7ffff000, 0xfffff000, 0x123456789000, 0};
    for (int i = 0; i < COUNT(hints); i++) {
        char *code = OK(mmap((void *)hints[i], 2 * PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        memcpy(code, code_start, code_end - code_start);
        OK(mprotect(code, PAGE, RX));
        CHECK_EQ(call(code), 5);
        CHECK_EQ(call(code), 10);
    }
    return passed();
}
