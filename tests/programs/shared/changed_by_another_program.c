// A mapped file is changed by a separate program, which opens it by name.
#include "check.h"

int main(void) {
    char *view = map_file(create_file("file", PAGE), 1, PROT_READ, MAP_SHARED);
    CHECK_STR(view, "");
    CHECK_EQ(system("printf changed 1<>file"), 0);
    CHECK_STR(view, "changed");
    return passed();
}
