// A store changes an instruction just ahead of it, with no branch between.
#include "code.h"

extern char code_start[], code_end[];
ASSEMBLY(code_start, R"(
    incl 1f+1(%rip)
1:  mov $0, %eax
    movw $0x9090, 2f(%rip)
2:  ud2
    movw $0x0b0f, 2b(%rip)
    ret
code_end:
)");

int main(void) {
    char *code = memcpy(map_pages(1, RWX), code_start, code_end - code_start);
    for (int i = 1; i <= 20; i++) CHECK_EQ(call(code), i);
    return passed();
}
