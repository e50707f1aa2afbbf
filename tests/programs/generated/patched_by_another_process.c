// A child rewrites shared code that its parent has run; its private code changes only for itself.
#include "code.h"

int main(void) {
    char *shared = OK(mmap(NULL, PAGE, RWX, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    char *private = map_pages(1, RWX);
    emit_return(shared, 1);
    emit_return(private, 1);
    CHECK_EQ(call(shared) + call(private), 2);
    pid_t child = OK(fork());
    if (child == 0) {
        emit_return(shared, 20);
        emit_return(private, 30);
        _exit(call(shared) + call(private));
    }
    CHECK_EXITS(child, 50);
    CHECK_EQ(call(shared), 20);
    CHECK_EQ(call(private), 1);
    return passed();
}
