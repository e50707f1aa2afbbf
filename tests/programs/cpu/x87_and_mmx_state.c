// The x87 stack, its control word and the MMX registers survive trips through the recorder.
#include "check.h"

#define LEAVE_GUEST "1: dec %%rdx; jnz 1b; mov $39, %%eax; syscall; rdtsc;"

int main(void) {
    short truncating = 0x0f7f, control;
    int values[8];
    long rounds = MANY_BRANCHES, mmx = 0x0123456789abcdef;
    asm volatile("fldcw %3; fldpi\n.rept 7\nfld %%st; fadd %%st\n.endr\n" LEAVE_GUEST
                 "fnstcw %0\n.irp i,0,1,2,3,4,5,6,7\nfistpl 4*\\i(%2)\n.endr\nfninit"
                 : "=m"(control), "+d"(rounds) : "r"(values), "m"(truncating)
                 : "rax", "rcx", "r11", "memory");
    CHECK_EQ(control, truncating);
    for (int i = 0; i < 8; i++) CHECK_EQ(values[i], (int)(3.14159265 * (128 >> i)));

    rounds = MANY_BRANCHES;
    asm volatile("movq %0, %%mm5; xor %0, %0;" LEAVE_GUEST "movq %%mm5, %0; emms"
                 : "+r"(mmx), "+d"(rounds) : : "rax", "rcx", "r11");
    CHECK_EQ(mmx, 0x0123456789abcdef);
    return passed();
}
