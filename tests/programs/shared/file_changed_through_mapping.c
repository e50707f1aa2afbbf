// A file changed through a shared mapping, with no new mtime, is mapped privately again.
#include "check.h"

int main(void) {
    int writer = create_file("data", PAGE), reader = OK(open("data", O_RDONLY));
    volatile int *shared = (int *)map_file(writer, 1, RW, MAP_SHARED);
    *shared = 9;
    usleep(30000);
    for (int i = 1; i < 3; i++) {
        *shared = i;
        int *view = (int *)map_file(reader, 1, PROT_READ, MAP_PRIVATE);
        CHECK_EQ(*view, i);
        munmap(view, PAGE);
    }
    return passed();
}
