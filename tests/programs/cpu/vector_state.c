// All sixteen ymm registers survive new code, a full branch log, system calls and cpuid.
#include "check.h"

void hold_vectors(const char *in, char *out, long rounds);
ASSEMBLY(hold_vectors, R"(
    push %rbx
    .irp i, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    vmovdqu 32*\i(%rdi), %ymm\i
    .endr
1:  dec %rdx
    jnz 1b
    mov $12, %eax           # brk(0)
    xor %edi, %edi
    syscall
    xor %eax, %eax
    cpuid
    .irp i, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    vmovdqu %ymm\i, 32*\i(%rsi)
    .endr
    vzeroupper
    pop %rbx
    ret
)");

int main(void) {
    char in[512], out[512];
    for (int i = 0; i < 512; i++) in[i] = i % 251;
    hold_vectors(in, out, MANY_BRANCHES);
    CHECK(!memcmp(in, out, sizeof in));
    return passed();
}
