// New code takes an old address by munmap, MAP_FIXED, mremap and MADV_DONTNEED.
#include "code.h"

static int file_returning(int value) {
    char code[RETURN_SIZE];
    emit_return(code, value);
    int fd = OK(memfd_create("code", 0));
    CHECK_EQ(write(fd, code, RETURN_SIZE), RETURN_SIZE);
    return fd;
}

int main(void) {
    char *code = map_file(file_returning(1), 1, RX, MAP_PRIVATE);
    CHECK_EQ(call(code), 1);
    OK(munmap(code, PAGE));
    OK(mmap(code, PAGE, RX, MAP_PRIVATE | MAP_FIXED_NOREPLACE, file_returning(2), 0));
    CHECK_EQ(call(code), 2);
    OK(mmap(code, PAGE, RX, MAP_PRIVATE | MAP_FIXED, file_returning(3), 0));
    CHECK_EQ(call(code), 3);

    char *elsewhere = map_file(file_returning(4), 1, RX, MAP_PRIVATE);
    CHECK_EQ(call(elsewhere), 4);
    OK(mremap(elsewhere, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code));
    CHECK_EQ(call(code), 4);

    OK(mprotect(code, PAGE, RW));
    emit_return(code, 5);
    OK(mprotect(code, PAGE, RX));
    CHECK_EQ(call(code), 5);
    OK(madvise(code, PAGE, MADV_DONTNEED));
    CHECK_EQ(call(code), 4);
    return passed();
}
