// int3, its two-byte form and int1 trap with rip after the instruction, and execution goes on.
#include "check.h"

extern char after_int3[], after_int_3[], after_int1[];
void three_traps(void);
ASSEMBLY(three_traps, "int3; after_int3: .byte 0xcd, 3; after_int_3: .byte 0xf1; after_int1: ret");

static volatile long rips[3], codes[3], numbers[3], count;

static HANDLER(note_trap) {
    rips[count] = SAVED(RIP);
    numbers[count] = SAVED(TRAPNO);
    codes[count++] = info->si_code;
}

int main(void) {
    on_signal(SIGTRAP, note_trap, 0);
    three_traps();
    CHECK_EQ(count, 3);
    CHECK_EQ(rips[0], after_int3);
    CHECK_EQ(rips[1], after_int_3);
    CHECK_EQ(rips[2], after_int1);
    CHECK(codes[0] == SI_KERNEL && numbers[0] == 3);
    CHECK(codes[1] == SI_KERNEL && numbers[1] == 3);
    return passed();
}
