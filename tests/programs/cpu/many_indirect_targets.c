// A program can have more indirect targets than 16 bits can number.
#include "code.h"

enum { TARGETS = 70000 };

int main(void) {
    long pages = TARGETS * RETURN_SIZE / PAGE + 1;
    char *code = map_pages(pages, RW);
    for (int i = 0; i < TARGETS; i++) emit_return(code + i * RETURN_SIZE, i);
    OK(mprotect(code, pages * PAGE, RX));
    for (int i = 0; i < TARGETS; i++) CHECK_EQ(call(code + i * RETURN_SIZE), i);
    for (int i = TARGETS - 1; i >= 0; i--) CHECK_EQ(call(code + i * RETURN_SIZE), i);
    return passed();
}
