// A dynamic, position-independent program with lazy binding.
// test-flags: -fPIE -pie -z lazy
#include "linkage.h"

int main(void) { return check_linkage(ET_DYN, true); }
