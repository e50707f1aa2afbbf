// A system call's buffer may run from private memory into shared memory, or out of it.
#include "check.h"

static void use(char *buffer) {
    int ends[2];
    char copy[9] = {};
    OK(pipe(ends));
    write_text(ends[1], "in both\n");
    CHECK_EQ(read(ends[0], buffer, 8), 8);
    CHECK(!memcmp(buffer, "in both\n", 8));
    CHECK_EQ(write(STDOUT_FILENO, buffer, 8), 8);

    struct iovec whole = {buffer, 8}, other = {copy, 8};
    CHECK_EQ(writev(ends[1], &whole, 1), 8);
    memset(buffer, 0, 8);
    CHECK_EQ(readv(ends[0], &whole, 1), 8);
    CHECK_EQ(process_vm_readv(getpid(), &other, 1, &whole, 1, 0), 8);
    CHECK_STR(copy, "in both\n");
    CHECK_EQ(process_vm_writev(getpid(), &(struct iovec){"changed\n", 8}, 1, &whole, 1, 0), 8);
    CHECK(!memcmp(buffer, "changed\n", 8));
    CHECK_EQ(writev(STDOUT_FILENO, &whole, 1), 8);
}

int main(void) {
    char *pages = map_pages(3, RW);
    OK(mmap(pages + PAGE, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    use(pages + PAGE - 3);
    use(pages + 2 * PAGE - 3);
    return passed();
}
