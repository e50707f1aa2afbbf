// With the host's own CPU on show, the widest registers that it has survive and replay.
// test-record: --cpu native
#include "check.h"

void hold_avx512(const char *in, char *out, long rounds);
ASSEMBLY(hold_avx512, R"(
    mov %rdi, %r11
    vmovdqu64 (%r11), %zmm1
    vmovdqu64 64(%r11), %zmm31
    kmovw 128(%rdi), %k3
1:  dec %rdx
    jnz 1b
    mov $39, %eax           # getpid
    syscall
    vmovdqu64 %zmm1, (%rsi)
    vmovdqu64 %zmm31, 64(%rsi)
    kmovw %k3, 128(%rsi)
    vzeroupper
    ret
)");

int main(void) {
    char in[130], out[130];
    for (int i = 0; i < COUNT(in); i++) in[i] = i + 1;
    if (CPU_HAS("avx512f")) {
        hold_avx512(in, out, MANY_BRANCHES);
        CHECK(!memcmp(in, out, sizeof in));
    }
    return passed();
}
