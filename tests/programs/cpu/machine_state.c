// The instructions that read descriptor tables, and those that show the flags, work as natively.
// test-chaos
#include "check.h"

int main(void) {
    unsigned long rights = 0, limit = 0, ax = -1, pushed;
    unsigned short stack, state[5] = {};
    bool found, writable;
    asm("mov %%ss, %0" : "=r"(stack));
    asm("lar %2, %k0" : "+r"(rights), "=@ccz"(found) : "m"(stack));
    asm("verw %1" : "=@ccz"(writable) : "r"(stack));
    CHECK(found && writable);
    asm("lsl %k2, %k0" : "+r"(limit), "=@ccz"(found) : "r"(0));
    CHECK(!found && !limit);
    asm volatile("sgdt %0" : "=m"(state));
    asm volatile("smsw %0" : "=r"(stack));
    say("rights %lx, a table of %d bytes, protected mode %d", rights, state[0], stack & 1);

    asm("lea -128(%%rsp), %%rsp; cmp $2, %2; lahf; pushfq; pop %1; lea 128(%%rsp), %%rsp"
        : "+a"(ax), "=r"(pushed) : "r"(1) : "cc");
    CHECK(ax == 0xffffffffffff97ff && pushed == 0x297);
    return passed();
}
