// Privileged instructions, closed interrupt gates and misaligned SSE are general protection faults.
#include "code.h"
#include "faults.h"

#define IS_REFUSED(bytes)                             \
    ({                                                \
        char *code = map_pages(1, RW);                \
        EMIT(code, "\x90" bytes);                     \
        OK(mprotect(code, PAGE, RX));                 \
        CHECK_FAULTS(call(code), SIGSEGV, SI_KERNEL); \
        CHECK_EQ(AT_FAULT(RIP), code + 1);            \
        CHECK_EQ(fault.address, NULL);                \
        CHECK_EQ(AT_FAULT(TRAPNO), 13);               \
    })

int main(void) {
    catch_faults();
    IS_REFUSED("\xf4");                   // hlt
    IS_REFUSED("\xfa");                   // cli
    IS_REFUSED("\x0f\x32");               // rdmsr
    IS_REFUSED("\xcd\x21");               // int $0x21
    IS_REFUSED("\x0f\x28\x05\x01\0\0\0"); // movaps 1(%rip), %xmm0
    return passed();
}
