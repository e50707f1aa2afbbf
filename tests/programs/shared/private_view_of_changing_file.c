// A private mapping follows its file until the program first writes to the page.
#include "check.h"

int main(void) {
    int fd = create_file("file", 2 * PAGE);
    volatile char *view = map_file(fd, 2, RW, MAP_PRIVATE);
    CHECK_EQ(view[0], 0);
    view[PAGE + 1] = 'p';
    CHECK_EQ(pwrite(fd, "f", 1, 0), 1);
    CHECK_EQ(pwrite(fd, "f", 1, PAGE), 1);
    CHECK_EQ(view[0], 'f');
    CHECK_EQ(view[PAGE], 0);
    return passed();
}
