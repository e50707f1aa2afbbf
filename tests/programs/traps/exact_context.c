// A fault shows every register exactly, also at instructions that use r11 or are RIP-relative.
#include "faults.h"

__attribute__((used)) const long read_only = 1;

// Register N of the signal context holds N + 1, and the carry flag is set.
#define DEFINE(name, instruction)                                                        \
    extern char name##_at[];                                                             \
    void name(void);                                                                     \
    ASSEMBLY(name, ".set value, 1\n"                                                     \
                   ".irp r, r8,r9,r10,r11,r12,r13,r14,r15,rdi,rsi,rbp,rbx,rdx,rax,rcx\n" \
                   "mov $value, %\\r\n.set value, value + 1\n.endr\n"                    \
                   "stc; jnc 1f;" #name "_at: " instruction "; 1: ud2")

DEFINE(plain, "add (%rax), %rcx");
DEFINE(through_r11, "mov 4(%r11), %r11");
DEFINE(relative, "addq $1, read_only(%rip)");
DEFINE(relative_r11, "xchg %r11, read_only(%rip)");

#define TRY(name, code, expected_address, is_write)                                  \
    ({                                                                               \
        CHECK_FAULTS(name(), SIGSEGV, code);                                         \
        CHECK_EQ(AT_FAULT(RIP), name##_at);                                          \
        CHECK_EQ(fault.address, expected_address);                                   \
        CHECK_EQ(AT_FAULT(CR2), expected_address);                                   \
        CHECK_EQ(AT_FAULT(ERR) >> 1 & 1, is_write);                                  \
        CHECK_EQ(AT_FAULT(EFL) & 0x301, 0x201);                                      \
        CHECK_EQ(AT_FAULT(CSGSFS) & 0xffff, 0x33);                                   \
        for (int i = REG_R8; i <= REG_RCX; i++) CHECK_EQ(fault.registers[i], i + 1); \
    })

int main(void) {
    catch_faults();
    TRY(plain, SEGV_MAPERR, REG_RAX + 1, false);
    TRY(through_r11, SEGV_MAPERR, REG_R11 + 1 + 4, false);
    TRY(relative, SEGV_ACCERR, &read_only, true);
    TRY(relative_r11, SEGV_ACCERR, &read_only, true);
    return passed();
}
