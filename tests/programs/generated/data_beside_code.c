// A hot loop stores to its own page without changing any code.
#include "code.h"

extern char code_start[], code_end[];
ASSEMBLY(code_start, R"(
    mov $20000, %ecx
1:  incq 2f(%rip)
    dec %ecx
    jnz 1b
    mov 2f(%rip), %rax
    ret
2:  .quad 0
code_end:
)");

int main(void) {
    char *code = memcpy(map_pages(1, RWX), code_start, code_end - code_start);
    CHECK_EQ(call(code), 20000);
    CHECK_EQ(call(code), 40000);
    return passed();
}
