// fnstenv never shows a code cache address, masks exceptions, and fldenv restores them.
#include "check.h"

struct environment { uint32_t control, status, tags, instruction, rest[3]; };
extern char last_x87[];

short save_environment(struct environment *environment);
ASSEMBLY(save_environment, R"(
    movw $0x37b, -2(%rsp)
    fldcw -2(%rsp)
last_x87:
    fldz
    fnstenv (%rdi)
    fnstcw -2(%rsp)
    mov -2(%rsp), %ax
    ret
)");

int main(void) {
    struct environment saved;
    short control;
    CHECK_EQ(save_environment(&saved), 0x37f);
    asm volatile("fldenv %1; fnstcw %0; fninit" : "=m"(control) : "m"(saved));
    CHECK_EQ(control, 0x37b);
    CHECK_EQ(saved.tags & 0xffff, 0x7fff);
    // AMD CPUs lose the pointer at a context switch, and the kernel then leaves one of its own.
    int good = 0;
    for (int i = 0; i < 20; i++) {
        save_environment(&saved);
        asm volatile("fninit");
        good += saved.instruction == (uint32_t)(long)last_x87 || saved.instruction == 0;
    }
    CHECK(good > 0);
    return passed();
}
