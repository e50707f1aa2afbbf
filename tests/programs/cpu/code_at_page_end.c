// Code may end at the last byte before an unmapped or unreadable page.
#include "code.h"

#define RETURNS_7(bytes) run_at_end(bytes, sizeof(bytes) - 1)

static void run_at_end(const char *bytes, int length) {
    for (int unmap = 0; unmap < 2; unmap++) {
        char *page = map_pages(2, RW), *code = page + PAGE - length;
        memcpy(code, bytes, length);
        OK(mprotect(page, PAGE, RX));
        OK(unmap ? munmap(page + PAGE, PAGE) : mprotect(page + PAGE, PAGE, PROT_NONE));
        CHECK_EQ(call(code), 7);
    }
}

int main(void) {
    RETURNS_7("\x6a\x07\x58\xc3");                         // push $7; pop %rax; ret
    RETURNS_7("\x6a\x07\x58\xeb\x01\xc3\xf9\x72\xfc");     // a jc back to the ret comes last
    RETURNS_7("\x6a\x07\x58\xeb\x01\xc3\xf9\x72\xfc\xb8"); // then half an instruction
    RETURNS_7("\x6a\x07\x58\xf8\x72\x01\xc3");             // a jc over the edge, not taken
    return passed();
}
