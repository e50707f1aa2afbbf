// A function rewrites the code that it is about to return to, as a deoptimiser does.
#include "code.h"

static char *code;
static int version;

static void rewrite_caller(void) { emit_return(code + 4, ++version); }

int main(void) {
    code = map_pages(1, RWX);
    EMIT(code, "\x50\xff\xd7\x58"); // push %rax; call *%rdi; pop %rax
    emit_return(code + 4, 0);
    for (int i = 1; i <= 20; i++) CHECK_EQ(((int (*)(void (*)(void)))code)(rewrite_caller), i);
    return passed();
}
