// Dividing by zero, or overflowing, raises SIGFPE at the instruction with its operands intact.
#include "faults.h"

extern char the_division[];
long divide(long dividend, long divisor);
ASSEMBLY(divide, "mov %rdi, %rax; mov %rsi, %r11; cqo; the_division: idiv %r11; ret");

int main(void) {
    catch_faults();
    CHECK_FAULTS(divide(42, 0), SIGFPE, FPE_INTDIV);
    CHECK_EQ(fault.address, the_division);
    CHECK_EQ(AT_FAULT(RIP), the_division);
    CHECK(AT_FAULT(RAX) == 42 && AT_FAULT(R11) == 0);
    CHECK_FAULTS(divide(LONG_MIN, -1), SIGFPE, FPE_INTDIV);
    CHECK(AT_FAULT(RAX) == LONG_MIN && AT_FAULT(RDX) == -1 && AT_FAULT(R11) == -1);
    CHECK_EQ(divide(42, 6), 7);
    return passed();
}
