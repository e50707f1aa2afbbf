// write, and the calls like it, show through a mapping of the file, and stores show in the file.
#include "check.h"

int main(void) {
    int fd = create_file("file", PAGE), other = OK(open("file", O_RDWR));
    char *view = map_file(fd, 1, PROT_READ, MAP_SHARED), text[8] = "";
    CHECK_STR(view, "");
    write_text(other, "one");
    CHECK_STR(view, "one");
    CHECK_EQ(pwritev(fd, &(struct iovec){"two", 3}, 1, 3), 3);
    CHECK_STR(view, "onetwo");
    OK(ftruncate(fd, 2));
    CHECK_STR(view, "on");

    OK(mprotect(view, PAGE, RW));
    view[0] = 'i';
    OK(msync(view, PAGE, MS_SYNC));
    CHECK_EQ(pread(other, text, sizeof text, 0), 2);
    CHECK_STR(text, "in");
    return passed();
}
