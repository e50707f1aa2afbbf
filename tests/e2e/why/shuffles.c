// Every byte of the input holds its offset in a block of 64, plus 1. Each instruction moves the
// bytes of a block about, and one byte of its result is kept. So the processor itself says which
// byte of the input that was. Prints their offsets.
#include <stdio.h>

unsigned char input[1 << 16], kept[1024];
int count;

#define EACH(length, code)                                                                         \
    for (int byte = 0; byte < length; byte += 3, count++) {                                        \
        unsigned char result[32] = {0};                                                            \
        __asm__ volatile("vmovdqu (%0), %%ymm0; vmovdqu 32(%0), %%ymm1; vmovdqu (%1), %%ymm2;"     \
                         "mov 8(%0), %%rax;" code "; vmovdqu %%ymm2, (%1); vzeroupper"             \
                         :                                                                         \
                         : "r"(input + 64 * count), "r"(result)                                    \
                         : "rax", "xmm0", "xmm1", "xmm2", "memory");                               \
        kept[count] = result[byte];                                                                \
    }
// The old encoding, whose destination is also its first source, and then that of AVX.
#define BOTH(name, constant)                                                                       \
    EACH(16, "movdqa %%xmm0, %%xmm2;" name constant " %%xmm1, %%xmm2")                             \
    EACH(32, "v" name constant " %%ymm1, %%ymm0, %%ymm2")
#define GENERAL(code) EACH(8, code "; movq %%rax, %%xmm2")

__attribute__((noipa)) void look(void) {}

int main(void) {
    fread(input, 1, sizeof input, stdin);
    BOTH("punpcklbw", "") BOTH("punpckhwd", "") BOTH("punpckldq", "") BOTH("punpckhqdq", "")
    BOTH("unpckhps", "") BOTH("unpcklpd", "")
    BOTH("shufps", " $0x9c,") BOTH("shufpd", " $6,") BOTH("palignr", " $5,")
    EACH(32, "vpshufd $0x1b, %%ymm1, %%ymm2") EACH(16, "pshuflw $0x72, %%xmm1, %%xmm2")
    EACH(32, "vpermq $0xd2, %%ymm1, %%ymm2") EACH(32, "vmovddup %%ymm1, %%ymm2")
    EACH(32, "vpsrldq $3, %%ymm1, %%ymm2") EACH(16, "movdqa %%xmm1, %%xmm2; pslldq $7, %%xmm2")
    EACH(32, "vpbroadcastw %%xmm1, %%ymm2") EACH(32, "vbroadcastss 4(%0), %%ymm2")
    EACH(32, "vinserti128 $1, %%xmm1, %%ymm0, %%ymm2") EACH(32, "vextracti128 $1, %%ymm1, %%xmm2")
    EACH(16, "vpinsrw $3, %%eax, %%xmm1, %%xmm2") EACH(32, "vpmovzxbw %%xmm1, %%ymm2")
    EACH(16, "vmovhlps %%xmm1, %%xmm0, %%xmm2") EACH(16, "vmovlhps %%xmm1, %%xmm0, %%xmm2")
    EACH(16, "vmovhps 40(%0), %%xmm0, %%xmm2") EACH(16, "movdqa %%xmm0, %%xmm2; movlps 40(%0), %%xmm2")
    EACH(16, "vmovss %%xmm1, %%xmm0, %%xmm2") EACH(16, "movdqa %%xmm0, %%xmm2; movsd 40(%0), %%xmm2")
    EACH(32, "vmovd %%eax, %%xmm2") EACH(32, "vmovq %%xmm1, %%xmm2")
    GENERAL("pextrw $5, %%xmm1, %%eax") GENERAL("pextrq $1, %%xmm1, %%rax")
    GENERAL("shr $24, %%rax") GENERAL("shl $8, %%eax") GENERAL("and $0xff000000, %%eax")
    GENERAL("movzbl %%ah, %%eax") GENERAL("mov 3(%0), %%ax") GENERAL("xchg %%al, %%ah")
    look();
    for (int index = 0; index < count; index++)
        if (kept[index])
            printf("%d\n", 64 * index + kept[index] - 1);
    return 0;
}
