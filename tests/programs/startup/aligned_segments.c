// Segments that ask for 2 MiB alignment get it, and the program is stripped.
// test-flags: -fPIE -pie -z max-page-size=0x200000 -z noseparate-code -s
#include "linkage.h"

int main(void) {
    CHECK_EQ((long)&__ehdr_start % 0x200000, 0);
    return check_linkage(ET_DYN, true);
}
