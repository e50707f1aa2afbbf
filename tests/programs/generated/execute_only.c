// Code runs from a page that is executable but not readable.
#include "code.h"

int main(void) {
    char *code = map_pages(1, RW);
    emit_return(code, 7);
    OK(mprotect(code, PAGE, PROT_EXEC));
    CHECK_EQ(call(code), 7);
    return passed();
}
