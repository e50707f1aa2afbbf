// The stack holds real return addresses, and `ret` goes wherever they say.
#include "check.h"

extern char after_call[];

long own_address(void);
ASSEMBLY(own_address, "call after_call; after_call: pop %rax; ret");

long skip_trap(void);
ASSEMBLY(skip_trap, "call 1f; ud2; mov $1, %eax; ret; 1: addq $2, (%rsp); ret");

long return_twice_at_once(void);
ASSEMBLY(return_twice_at_once, "call 1f; ud2; 1: add $8, %rsp; mov $2, %eax; ret");

long retpoline(long (*target)(void));
ASSEMBLY(retpoline, "call 2f; 1: pause; lfence; jmp 1b; 2: mov %rdi, (%rsp); ret");

long push_and_return(long (*target)(void));
ASSEMBLY(push_and_return, "push %rdi; ret");

int main(void) {
    for (int i = 0; i < 1000; i++) {
        CHECK_EQ(own_address(), after_call);
        CHECK_EQ(skip_trap(), 1);
        CHECK_EQ(return_twice_at_once(), 2);
        CHECK_EQ(retpoline(i % 3 ? skip_trap : return_twice_at_once), i % 3 ? 1 : 2);
        CHECK_EQ(push_and_return(own_address), after_call);
    }
    return passed();
}
