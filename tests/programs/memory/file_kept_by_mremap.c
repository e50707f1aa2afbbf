// MREMAP_DONTUNMAP of a file leaves the file at the old address, or fails. It never leaves zeros.
// test-warning: MREMAP_DONTUNMAP of a file
#include "check.h"

int main(void) {
    write_file("data", "text", 0600);
    char *old = map_file(OK(open("data", O_RDONLY)), 1, PROT_READ, MAP_PRIVATE);
    char *new = mremap(old, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
    if (new == MAP_FAILED)
        CHECK_EQ(errno, EINVAL);
    else
        CHECK_STR(new, "text");
    CHECK_STR(old, "text");
    return passed();
}
