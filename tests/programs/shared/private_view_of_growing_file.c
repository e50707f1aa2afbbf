// A private mapping shows the pages that its file gains later.
#include "check.h"

int main(void) {
    int writer = create_file("data", PAGE);
    char *view = map_file(OK(open("data", O_RDONLY)), 2, PROT_READ, MAP_PRIVATE);
    CHECK_EQ(pwrite(writer, "x", 1, PAGE), 1);
    CHECK_EQ(view[PAGE], 'x');
    return passed();
}
