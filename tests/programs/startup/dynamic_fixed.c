// A dynamic program at a fixed address.
// test-flags: -fno-PIE -no-pie
#include "linkage.h"

int main(void) { return check_linkage(ET_EXEC, true); }
