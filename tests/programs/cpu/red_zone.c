// The 128 bytes below the stack pointer survive branches, system calls and emulated instructions.
#include "check.h"

void with_red_zone(char *copy, long rounds);
ASSEMBLY(with_red_zone, R"(
    push %rbx
    mov %rdi, %r8
    lea -128(%rsp), %rdi
    mov $128, %ecx
    mov $0x5a, %al
    rep stosb
1:  lea 2f(%rip), %r11
    jmp *%r11
2:  dec %rsi
    jnz 1b
    mov $39, %eax           # getpid
    syscall
    rdtsc
    xor %eax, %eax
    cpuid
    mov $2, %ecx
3:  loop 3b
    lea -128(%rsp), %rsi
    mov %r8, %rdi
    mov $128, %ecx
    rep movsb
    pop %rbx
    ret
)");

int main(void) {
    char copy[128];
    with_red_zone(copy, MANY_BRANCHES);
    CHECK(all_bytes_are(copy, 0x5a, sizeof copy));
    return passed();
}
