// The main stack has the bounds that libc reports, and all of it can be used, by the kernel too.
#include "check.h"

int main(int argc, char **argv) {
    pthread_attr_t attributes;
    stack_t stack;
    struct rlimit limit;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    pthread_attr_getstack(&attributes, &stack.ss_sp, &stack.ss_size);
    OK(getrlimit(RLIMIT_STACK, &limit));
    CHECK(is_within(&argc, stack) && argv[0] > (char *)&argc);
    CHECK(stack.ss_size <= limit.rlim_cur && stack.ss_size > limit.rlim_cur / 4 * 3);

    char *deep = __builtin_alloca((char *)&argc - (char *)stack.ss_sp - 16 * PAGE);
    CHECK_EQ(read(OK(open(argv[0], O_RDONLY)), deep + 8 * PAGE, 4), 4);
    CHECK(!memcmp(deep + 8 * PAGE, "\177ELF", 4));
    return passed();
}
