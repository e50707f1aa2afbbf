// A return or jump to a non-canonical address faults at the branch, with nothing popped.
#include "faults.h"

#define WILD 0x4141414141414141

extern char the_return[], jump_to[];
void return_to(long target);
ASSEMBLY(return_to, "push %rdi; mov %rsp, %rax; mov $5, %ecx; the_return: ret");
ASSEMBLY(jump_to, "jmp *%rdi");

int main(void) {
    catch_faults();
    CHECK_FAULTS(return_to(WILD), SIGSEGV, SI_KERNEL);
    CHECK_EQ(AT_FAULT(RIP), the_return);
    CHECK_EQ(AT_FAULT(RSP), AT_FAULT(RAX));
    CHECK_EQ(AT_FAULT(RCX), 5);
    CHECK_FAULTS(((void (*)(long))jump_to)(WILD), SIGSEGV, SI_KERNEL);
    CHECK_EQ(AT_FAULT(RIP), jump_to);
    CHECK_FAULTS(load((void *)WILD), SIGSEGV, SI_KERNEL);
    return passed();
}
