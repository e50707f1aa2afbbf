// Plain, positioned and vectored reads fill exactly the bytes that they report.
#include "check.h"

int main(void) {
    int fd = create_file("file", 0);
    CHECK_EQ(writev(fd, (struct iovec[]){{"0123", 4}, {NULL, 0}, {"456789", 6}}, 3), 10);
    CHECK_EQ(pwrite(fd, "ab", 2, 4), 2);

    char first[] = "....", second[] = "........";
    struct iovec parts[] = {{first, 3}, {second, 8}};
    CHECK_EQ(lseek(fd, 2, SEEK_SET), 2);
    CHECK_EQ(readv(fd, parts, 2), 8);
    CHECK_STR(first, "23a.");
    CHECK_STR(second, "b6789...");
    CHECK_EQ(read(fd, first, 4), 0);
    CHECK_EQ(pread(fd, first, 4, 8), 2);
    CHECK_STR(first, "89a.");
    CHECK_EQ(preadv2(fd, parts, 2, 6, 0), 4);
    CHECK_STR(second, "96789...");
    OK(fsync(fd));
    OK(fdatasync(fd));
    return passed();
}
