// A static program at a fixed address.
// test-flags: -static
#include "linkage.h"

int main(void) { return check_linkage(ET_EXEC, false); }
