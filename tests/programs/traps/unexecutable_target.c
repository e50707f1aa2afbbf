// A call to null, unmapped or unexecutable memory completes, then faults at its target.
#include "code.h"
#include "faults.h"

enum { INSTRUCTION_FETCH = 0x10 };

static void call_faults(char *target, int code) {
    CHECK_FAULTS(call(target), SIGSEGV, code);
    CHECK_EQ(AT_FAULT(RIP), target);
    CHECK_EQ(fault.address, target);
    CHECK_EQ(AT_FAULT(TRAPNO), 14);
    CHECK(AT_FAULT(ERR) & INSTRUCTION_FETCH);
    CHECK_EQ(AT_FAULT(RSP) % 16, 8);
}

int main(void) {
    catch_faults();
    char *page = map_pages(1, RW), on_stack[RETURN_SIZE];
    emit_return(page, 1);
    emit_return(on_stack, 1);
    call_faults(NULL, SEGV_MAPERR);
    call_faults(on_stack, SEGV_ACCERR);
    call_faults(page, SEGV_ACCERR);
    OK(mprotect(page, PAGE, RX));
    CHECK_EQ(call(page), 1);
    OK(mprotect(page, PAGE, PROT_READ));
    call_faults(page, SEGV_ACCERR);
    OK(munmap(page, PAGE));
    call_faults(page, SEGV_MAPERR);
    return passed();
}
