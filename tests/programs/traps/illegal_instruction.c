// ud2 and undefined encodings raise SIGILL at their own address, after what came before has run.
#include "code.h"
#include "faults.h"

#define IS_ILLEGAL(bytes)                             \
    ({                                                \
        char *code = map_pages(1, RW);                \
        EMIT(code, "\x41\xbb\x07\0\0\0" bytes);       \
        OK(mprotect(code, PAGE, RX));                 \
        CHECK_FAULTS(call(code), SIGILL, ILL_ILLOPN); \
        CHECK_EQ(AT_FAULT(RIP), code + 6);            \
        CHECK_EQ(fault.address, code + 6);            \
        CHECK_EQ(AT_FAULT(R11), 7);                   \
        CHECK_EQ(AT_FAULT(TRAPNO), 6);                \
    })

int main(void) {
    catch_faults();
    IS_ILLEGAL("\x0f\x0b");     // ud2
    IS_ILLEGAL("\x0f\xb9\xc0"); // ud1
    IS_ILLEGAL("\x06");         // push %es
    IS_ILLEGAL("\xff\xff");     // no such opcode
    IS_ILLEGAL("\xf0\x90");     // lock nop
    IS_ILLEGAL("\xf0\xc3");     // lock ret
    return passed();
}
