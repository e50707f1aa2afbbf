// Touching a mapped page past the end of its file raises SIGBUS, on replay too.
#include "faults.h"

int main(void) {
    catch_faults();
    int fd = create_file("short", 0);
    write_text(fd, "abc");
    int kinds[] = {MAP_PRIVATE, MAP_SHARED};
    for (int i = 0; i < COUNT(kinds); i++) {
        char *map = map_file(fd, 2, RW, kinds[i]);
        CHECK(map[2] == 'c' && map[PAGE - 1] == 0);
        CHECK_FAULTS(load(map + PAGE + 5), SIGBUS, BUS_ADRERR);
        CHECK_EQ(fault.address, map + PAGE + 5);
    }
    return passed();
}
