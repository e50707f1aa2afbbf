// Jumps and calls go through r11, and it keeps its value on the way.
#include "check.h"

long through_r11(long *slots);
ASSEMBLY(through_r11, R"(
    xor %eax, %eax
    lea 1f(%rip), %r11
    jmp *%r11
    ud2
1:  lea 1b(%rip), %rdx
    cmp %rdx, %r11
    jne 9f
    lea 8f(%rip), %r11
    mov %r11, 8(%rdi)
    call *%r11
    mov %rdi, %r11
    call *8(%r11)
    cmp %rdi, %r11
    jne 9f
    mov $1, %r11d
    call *(%rdi,%r11,8)
    lea 2f(%rip), %rdx
    mov %rdx, 8(%rdi)
    jmp *(%rdi,%r11,8)
    ud2
2:  add %r11, %rax
    ret
8:  add $10, %rax
    ret
9:  ud2
)");

int main(void) {
    long slots[2];
    for (int i = 0; i < 3; i++) CHECK_EQ(through_r11(slots), 31);
    return passed();
}
