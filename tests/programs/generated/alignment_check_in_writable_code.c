// Writable code runs with the alignment-check flag set, as the JVM's processor probe does.
#include "check.h"

int main(void) {
    // pushf; xorl $0x40000, (%rsp); popf; nop; mov $7, %eax; then the same flip again, and ret.
    static const char code[] = "\x9c\x81\x34\x24\x00\x00\x04\x00\x9d\x90\xb8\x07\x00\x00\x00"
                               "\x9c\x81\x34\x24\x00\x00\x04\x00\x9d\xc3";
    char *page = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
    for (int offset = 0; offset < 4; offset++) {
        memcpy(page + offset, code, sizeof code);
        CHECK_EQ(((int (*)(void))(page + offset))(), 7);
    }
    return passed();
}
