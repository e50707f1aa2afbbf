// A branch whose own load or push faults has changed no register.
#include "faults.h"

// Runs one instruction with rsp at `stack`, and rax, rcx and r11 at `bad`.
#define DEFINE(name, instruction)                                                    \
    extern char name##_at[];                                                         \
    void name(char *bad, char *stack);                                               \
    ASSEMBLY(name, "mov %rdi, %rax; mov %rdi, %rcx; mov %rdi, %r11; mov %rsi, %rsp;" \
                   "lea 1f(%rip), %rdx;" #name "_at: " instruction "; 1: ud2")

DEFINE(jump_through, "jmp *(%rax)");
DEFINE(call_through, "call *(%r11)");
DEFINE(direct_call, "call 1f");
DEFINE(indirect_call, "call *%rdx");
DEFINE(plain_return, "ret");
DEFINE(popping_return, "ret $16");

#define TRY(name, stack)                                      \
    ({                                                        \
        CHECK_FAULTS(name(bad, stack), SIGSEGV, SEGV_ACCERR); \
        CHECK_EQ(AT_FAULT(RIP), name##_at);                   \
        CHECK_EQ(AT_FAULT(RSP), stack);                       \
        CHECK_EQ(fault.address, bad);                         \
        CHECK_EQ(AT_FAULT(RAX), bad);                         \
        CHECK_EQ(AT_FAULT(RCX), bad);                         \
        CHECK_EQ(AT_FAULT(R11), bad);                         \
    })

int main(void) {
    catch_faults();
    char *bad = map_pages(1, PROT_NONE) + 64, *good = map_pages(1, RW) + PAGE;
    TRY(jump_through, good);
    TRY(call_through, good);
    TRY(direct_call, bad + 8);
    TRY(indirect_call, bad + 8);
    TRY(plain_return, bad);
    TRY(popping_return, bad);
    CHECK(all_bytes_are(good - PAGE, 0, PAGE));
    return passed();
}
