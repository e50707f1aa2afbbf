// All sixteen conditional jumps, short and near, go the right way for all flags.
#include "check.h"

// Bit 15 - N of the low half is set if short jump N was not taken; likewise near, in the high half.
unsigned not_taken(long flags);
ASSEMBLY(not_taken, R"(
    xor %eax, %eax
    push %rdi
    popf
    .irp size, {disp32}, {disp8}
    .irp condition, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g
    lea (%rax,%rax), %eax
    \size j\condition 1f
    lea 1(%rax), %eax
1:
    .endr
    .endr
    ret
)");

int main(void) {
    for (int bits = 0; bits < 32; bits++) {
        bool carry = bits & 1, parity = bits & 2, zero = bits & 4;
        bool sign = bits & 8, over = bits & 16;
        bool holds[] = {over, carry, zero, carry || zero, sign, parity, sign != over,
                        zero || sign != over};
        unsigned expected = 0;
        for (int i = 0; i < 8; i++) expected = expected << 2 | (holds[i] ? 1 : 2);
        long flags = carry | parity << 2 | zero << 6 | sign << 7 | over << 11;
        CHECK_EQ(not_taken(flags), expected << 16 | expected);
    }
    return passed();
}
