// Code that runs into an unexecutable page faults there; a straddling instruction, at its start.
#include "code.h"
#include "faults.h"

int main(void) {
    catch_faults();
    for (int inside = 0; inside < 5; inside += 2) {
        char *edge = map_pages(2, RW) + PAGE, *code = edge - inside - 3;
        EMIT(code, "\x6a\x09\x58"); // push $9; pop %rax
        emit_return(code + 3, 1);
        OK(mprotect(edge - PAGE, PAGE, RX));
        CHECK_FAULTS(call(code), SIGSEGV, SEGV_ACCERR);
        CHECK_EQ(AT_FAULT(RIP), edge - inside);
        CHECK_EQ(fault.address, edge);
        CHECK_EQ(AT_FAULT(RAX), 9);
        OK(mprotect(edge, PAGE, RX));
        CHECK_EQ(call(code), 1);
    }
    return passed();
}
