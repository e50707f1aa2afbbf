// A change to a file that the trace has already stored is warned of.
// test-warning: was changed in place
#include "check.h"

int main(void) {
    int writer = create_file("data", PAGE);
    OK(futimens(writer, (struct timespec[]){{1, 0}, {1, 0}}));
    map_file(OK(open("data", O_RDONLY)), 1, PROT_READ, MAP_PRIVATE);
    write_text(writer, "new");
    return passed();
}
